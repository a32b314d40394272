"""Several data files as blocks, and `spinn evaluate` on a later cohort."""

import json
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from sksurv.metrics import brier_score
from sksurv.util import Surv

from spinn_keras import SpinnCox, SpinnRegressor, load
from spinn_keras.cli.main import main
from spinn_keras.cli.parser import parse
from spinn_keras.cli.training_data import read_training_data
from spinn_keras.runs.training_rows import digests, refuse_training_rows

QUICK = "--hidden-units 0 --shrinkage 0 --concavity 0 --strength 0.03 --cv 3 --nested 0"


def write_cohort(folder, seed, shift=0.0):
    """The protein file is transposed, is in another order, and lacks five samples."""
    rng, ids = np.random.default_rng(seed), pd.Index([f"{seed}-{n:02}" for n in range(80)])
    rna = pd.DataFrame(rng.normal(size=(80, 3)), ids, ["TP53", "MYC", "EGFR"]).round(4)
    protein = pd.DataFrame(rng.normal(size=(80, 2)), ids, ["TP53", "AKT"]).round(4)
    is_ill = 2 * rna.MYC + 2 * protein.TP53 + rng.logistic(size=80) > 0
    clinical = pd.DataFrame(
        {"status": np.where(is_ill, "ill", "well"), "age": 40 + np.arange(80) % 7}
    )
    folder.mkdir()
    rna.assign(MYC=rna.MYC + shift).to_csv(folder / "rna.csv.gz", index_label="sample")
    protein[:4:-1].T.to_csv(folder / "protein.tsv", sep="\t", index_label="antibody")
    clinical.set_axis(ids).to_csv(folder / "clinical.csv", index_label="sample")
    return rna, protein


def files(folder, *names):
    listed = " ".join(str(folder / name) for name in names or ("rna.csv.gz", "protein.tsv"))
    return f"{listed} --labels {folder / 'clinical.csv'}"


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    home = tmp_path_factory.mktemp("study")
    write_cohort(home / "first", 1), write_cohort(home / "later", 2, shift=1.5)
    flags = f"--target status --positive ill --metric auc --out {home / 'run'} {QUICK}"
    assert not main(f"fit {files(home / 'first')} {flags}".split())
    return home


def read(flags):
    return read_training_data(parse(f"fit {flags} --target status --out unused".split()))


def test_files_are_joined_by_id_whichever_way_they_lie(tmp_path):
    rna, protein = write_cohort(folder := tmp_path / "first", 1)
    data = read(files(folder))
    assert data.blocks == {
        "rna": ["rna:TP53", "MYC", "EGFR"],
        "protein": ["protein:TP53", "AKT"],
        "clinical": ["age"],
    }
    expected = pd.concat([rna, protein[5:]], axis=1)
    np.testing.assert_array_equal(data.X.iloc[:, :5], expected)
    assert data.X.index.tolist() == rna.index.tolist() and "lacks 5 samples" in " ".join(data.notes)
    # The outcome may be in a data file, and a sample may be missing from the first.
    other = read(f"{folder}/protein.tsv {folder}/clinical.csv {folder}/rna.csv.gz")
    pd.testing.assert_frame_equal(other.X.loc[data.X.index, data.X.columns], data.X)
    write_cohort(later := tmp_path / "later", 2)
    pd.concat([pd.read_csv(f / "clinical.csv") for f in (folder, later)]).to_csv(
        folder / "clinical.csv", index=False
    )
    tested = read(f"{files(folder)} --test {later}/protein.tsv {later}/rna.csv.gz").test
    assert tested.X.columns.equals(data.X.columns) and len(tested.X) == 80


@pytest.mark.parametrize(
    ("second", "cause"),
    [("later/protein.tsv", "no ID in common"), ("first/rna.csv.gz", "both be the block 'rna'")],
)
def test_files_that_do_not_go_together_are_refused(home, second, cause):
    with pytest.raises(ValueError, match=cause):
        read(files(home / "first", "rna.csv.gz", f"../{second}"))


def test_a_later_cohort_is_scored_by_the_saved_model_and_the_run_stays(home, capsys):
    run, out = home / "run", home / "scored"
    before = {path: path.read_bytes() for path in run.rglob("*") if path.is_file()}
    assert not main(f"evaluate {run} {files(home / 'later')} --out {out}".split())
    assert before == {path: path.read_bytes() for path in run.rglob("*") if path.is_file()}
    assert "Moved since training: 'MYC'." in capsys.readouterr().out

    table, data = pd.read_csv(out / "held_out.csv"), read(files(home / "later"))
    np.testing.assert_allclose(table.network, load(run).predict_proba(data.X)[:, 0])
    found = json.loads((out / "evaluation.json").read_text())["evaluation"]["metrics"]
    cases, threshold = table.status == "ill", json.loads((run / "summary.json").read_text())
    calls = table.network >= threshold["threshold"]["from"]
    assert found[0]["network"] == pytest.approx(metrics.roc_auc_score(cases, table.network))
    (sensitivity,) = (each["network"] for each in found if each["name"] == "Sensitivity")
    assert sensitivity == pytest.approx(metrics.recall_score(cases, calls))
    assert {path.stem for path in out.glob("figures/*")} == {"roc", "calibration"}
    page = (out / "report.html").read_text()
    assert "<bdi>MYC</bdi>" in page and "Lasso" not in page
    own = threshold["evaluation"]["metrics"][0]["network"]
    assert f"<b>{own:.3f}</b>" in page.partition("In the run")[2] and "optimistic" in page


def test_files_of_other_names_are_known_by_their_features(home, tmp_path):
    for old, new in (("rna.csv.gz", "b.csv.gz"), ("protein.tsv", "a.tsv")):
        (tmp_path / new).write_bytes((home / "later" / old).read_bytes())
    flags = f"{tmp_path}/a.tsv {tmp_path}/b.csv.gz --labels {home}/later/clinical.csv"
    assert not main(f"predict {home}/run {flags} --out {tmp_path}/p.csv".split())
    found, X = pd.read_csv(tmp_path / "p.csv", index_col=0), read(files(home / "later")).X
    expected = load(home / "run").predict_proba(X)[:, 0]
    np.testing.assert_allclose(found.probability_ill[X.index], expected)


@pytest.mark.parametrize(
    ("cohort", "names", "out", "cause"),
    [
        ("first", (), "refused", "fitted on 80 IDs of these rows"),
        ("later", ("rna.csv.gz",), "refused", "without that of 'protein'"),
        ("later", (), "run/later", "overlaps the run"),
        ("later", (), "first", "holds other files"),
    ],
)
def test_evaluate_refuses_and_writes_nothing(home, capsys, cohort, names, out, cause):
    assert main(f"evaluate {home}/run {files(home / cohort, *names)} --out {home / out}".split())
    assert cause in capsys.readouterr().err and not (home / out / "held_out.csv").exists()


def test_some_training_rows_under_new_ids_are_refused(home, tmp_path, capsys):
    mixed = [read(files(home / cohort)) for cohort in ("first", "later")]
    table = pd.concat(
        [mixed[0].X.assign(status=mixed[0].y)[:3], mixed[1].X.assign(status=mixed[1].y)]
    )
    table.set_axis([f"new{n}" for n in range(83)]).to_csv(tmp_path / "t.csv", index_label="sample")
    assert main(f"evaluate {home}/run {tmp_path}/t.csv --out {tmp_path}/out".split())
    errors = capsys.readouterr().err
    assert "fitted on 3 of these 83 rows" in errors and "sample 'new0', 'new1', 'new2'." in errors


def test_a_row_that_chance_made_equal_on_a_short_list_is_no_training_row(tmp_path):
    rows = np.random.default_rng(0).normal(size=(200, 2)).round(2)
    rows[-1] = rows[0]
    digests(range(100), rows[:100]).to_csv(tmp_path / "training_rows.csv")
    no_means = SimpleNamespace(means=None)
    refuse_training_rows(tmp_path, no_means, None, rows[100:], pd.RangeIndex(100))
    with pytest.raises(ValueError, match="fitted on 15 of"):
        refuse_training_rows(tmp_path, no_means, None, rows[85:185], pd.RangeIndex(100))


def test_survival_is_scored_with_the_saved_baseline_of_a_run_from_python(tmp_path, capsys):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(200, 2)), columns=["a", "b"])
    y = pd.DataFrame({"days": rng.exponential(np.exp(-X.a)), "died": rng.random(200) < 0.8})
    fit = SpinnCox(hidden_units=(), strength=0.02, cv=3).fit(X[:100], y[["days", "died"]][:100] * 1)
    fit.save(tmp_path / "run")
    for name, rows in (("old", slice(100)), ("new", slice(100, None))):
        X.join(y * 1)[rows].to_csv(tmp_path / f"{name}.csv", index=False)
    command = f"evaluate {tmp_path}/run {tmp_path}/new.csv --out {tmp_path}/out --times 0.5"
    assert main(command.split()) and "Give --time" in capsys.readouterr().err
    command += " --time days --event died --metric brier"
    assert main(command.replace("new.csv", "old.csv").split())
    assert "fitted on" in capsys.readouterr().err and not main(command.split())
    tested = Surv.from_arrays(y.died[100:], y.days[100:])
    expected = brier_score(tested, tested, fit.predict_survival(X[100:], [0.5]), [0.5])[1][0]
    found = json.loads((tmp_path / "out" / "evaluation.json").read_text())["evaluation"]
    assert found["metrics"][0]["network"] == pytest.approx(expected)


def test_a_model_without_names_is_scored_by_position(tmp_path):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(100, 3))
    y = X[:, 0] + rng.normal(size=100)
    fit = SpinnRegressor(hidden_units=(), strength=0.05, cv=3).fit(X[:60], y[:60])
    fit.save(tmp_path / "run")
    table = pd.DataFrame(X[60:], columns=list("abc")).assign(y=y[60:])
    table.to_csv(tmp_path / "t.csv", index=False)
    assert not main(
        f"evaluate {tmp_path}/run {tmp_path}/t.csv --target y --out {tmp_path}/o".split()
    )
    found = json.loads((tmp_path / "o" / "evaluation.json").read_text())["evaluation"]
    assert found["metrics"][0]["network"] == pytest.approx(fit.score(X[60:], y[60:]))
