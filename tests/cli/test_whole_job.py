"""Each kind of table and outcome, from `spinn fit` to `spinn predict`."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from spinn_keras import load
from spinn_keras.cli.main import main

QUICK = ["--group-ratio", "1", "--ridge", "0.01", "--hidden-units", "8", "--concavity", "20"]
QUICK += ["--direct", "no", "--shrinkage", "0"]
QUICK += ["--start", "sparse", "--cv", "3", "--n-restarts", "1", "--out", "run"]


@pytest.fixture
def genes(signal, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = ["=1+1", "<script>alert(1)</script>", *(f"gene {j}" for j in range(2, 20))]
    return pd.DataFrame(signal[0], pd.Index([f"{row:03}" for row in range(90)], name="id"), names)


def predictions(*arguments):
    assert main(["predict", "run", *arguments, "--out", "out.csv"]) == 0
    return pd.read_csv("out.csv", dtype={"id": str}, index_col="id").drop(columns="filled_share")


def test_a_matrix_and_a_clinical_sheet(genes, signal, capsys):
    clinical = pd.DataFrame(
        {"sex": ["F", "M", None] * 30, "patient": np.arange(90) // 2}, genes.index
    )
    clinical["status"] = np.where(signal[1] > 0.5, "ill", "well")
    clinical.loc["004", "status"] = None
    genes.T.rename_axis("probe").to_csv("matrix.tsv.gz", sep="\t")
    clinical[::-1].to_excel("clinical.xlsx")
    Path("groups.csv").write_text("feature,group\n=1+1,a\ngene 7,a\n")
    tables = ["matrix.tsv.gz", "--transpose", "--labels", "clinical.xlsx"]
    flags = ["--target", "status", "--keep", "sex", "--group-by", "patient", "--stability", "4"]
    flags += ["--feature-groups", "groups.csv", "--class-weight", "ill=2"]
    flags += ["--positive", "ill", "--metric", "auc"]
    # A convex fit at one strength, whose list no luck of a start can change.
    convex = ["--hidden-units", "0", "--concavity", "0", "--strength", "0.1"]
    assert main(["fit", *tables, *flags, *QUICK, *convex]) == 0
    printed = capsys.readouterr().out
    assert all(text in printed for text in ("Left out 1 row", "sex (kept)", "Stable features"))

    fit = load("run")
    assert set(fit.get_feature_names_out()) == {*genes.columns[:2], "gene 7", "sex"}
    assert (fit.class_weight, fit.groups) == ({"ill": 2.0}, {"=1+1": "a", "gene 7": "a"})
    expected = fit.predict_proba(genes.join(clinical))[:, 0]
    np.testing.assert_allclose(predictions(*tables).probability_ill[genes.index], expected)
    held_out = pd.read_csv("run/held_out.csv", dtype={"id": str}, index_col="id")
    assert held_out.status.equals(clinical.status.dropna()) and set(held_out.basis) == {"nested"}
    assert "Left out: 1 row" in Path("run/report.html").read_text()
    assert "<script>" not in Path("run/report.html").read_text()
    for name in ("features.csv", "stability.csv", "path.csv", "effects.csv"):
        text = Path("run", name).read_text()
        assert text.count("=1+1") == text.count("'=1+1") == 1


def test_survival_with_a_test_file(genes, signal, capsys):
    times = np.random.default_rng(0).exponential(100 * np.exp(-signal[1])).round() + 1
    table = genes.assign(days=np.minimum(times, 400), dead=times <= 400)
    table[:70].to_parquet("train.parquet")
    table[70:].to_csv("test.csv")
    flags = ["--time", "days", "--event", "dead", "--id", "id", "--test", "test.csv"]
    assert main(["fit", "train.parquet", *flags, *QUICK]) == 0
    assert "20 test rows" in capsys.readouterr().out

    fit, summary = load("run"), json.loads(Path("run/summary.json").read_text())
    score = fit.score(genes[70:], table[70:][["days", "dead"]])
    assert summary["evaluation"]["metrics"][0]["network"] == pytest.approx(score) and score > 0.6
    table = predictions("test.csv", "--times", "30", "365")
    assert table.columns.tolist() == ["prediction", "survival_30", "survival_365"]
    np.testing.assert_allclose(table.iloc[:, 1:], fit.predict_survival(genes[70:], [30, 365]))


def test_several_responses(genes, signal):
    genes.assign(a=signal[1], b=100 * genes["gene 2"] + genes["gene 3"]).to_csv(
        "data.csv", sep=";", decimal=","
    )
    assert main(["fit", "data.csv", "--id", "id", "--target", "a", "b", *QUICK]) == 0
    table = predictions("data.csv")
    assert table.columns.tolist() == ["prediction_a", "prediction_b"]
    assert table.prediction_b.corr(genes["gene 2"]) > 0.95
