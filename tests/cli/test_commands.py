import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from spinn_keras import SpinnRegressor, load
from spinn_keras.cli.main import main

QUICK = ["--group-ratio", "1", "--ridge", "0.01", "--hidden-units", "8", "--concavity", "20"]
QUICK += ["--direct", "no", "--shrinkage", "0"]
QUICK += ["--start", "sparse", "--cv", "3", "--n-restarts", "1"]
FIT = ["--target", "y", "--id", "sample", "--out", "run", *QUICK]


@pytest.fixture
def table(signal, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = pd.DataFrame(signal[0], columns=[f"gene_{j}" for j in range(20)])
    table.insert(0, "y", signal[1])
    table.insert(0, "sample", [f"{row:04}" for row in range(90)])
    table.to_csv("data.csv", index=False)
    return table


def error_of(arguments, capsys):
    capsys.readouterr()
    try:
        status = main(arguments)
    except SystemExit as stop:
        status = stop.code
    lines = capsys.readouterr().err.splitlines()
    assert status != 0 and len(lines) == 1
    return lines[0]


def test_the_installed_command_is_quiet_and_predicts_by_name(table, own_lines, monkeypatch, capsys):
    monkeypatch.delenv("TF_CPP_MIN_LOG_LEVEL")
    monkeypatch.delenv("TF_ENABLE_ONEDNN_OPTS")
    table.to_csv("data.tsv.gz", sep="\t", index=False)
    command = [Path(sys.executable).with_name("spinn"), "fit", "data.tsv.gz", *FIT]
    command += ["--max-features", "2"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert own_lines(done.stderr) == []
    assert all(text in done.stdout for text in ("beats having no features", "gene_0", "gene_1"))

    table[["gene_1", "sample", "gene_0"]].to_csv("new.csv", index=False)
    assert main(["predict", "run", "new.csv", "--out", "out.csv"]) == 0
    predictions = pd.read_csv("out.csv", dtype={"sample": str})
    assert predictions.columns.tolist() == ["sample", "prediction", "filled_share"]
    assert predictions["sample"].tolist() == table["sample"].tolist()
    np.testing.assert_allclose(predictions.prediction, load("run").predict(table.iloc[:, 2:]))

    table.drop(columns="gene_1").to_csv("new.csv", index=False)
    assert "no column 'gene_1'" in error_of(["predict", "run", "new.csv"], capsys)
    assert "overwrite" in error_of(["predict", "run", "data.csv", "--out", "data.csv"], capsys)
    summary = Path("run/summary.json").read_bytes()
    assert "Too few rows" in error_of(["fit", "data.csv", *FIT, "--cv", "200"], capsys)
    assert Path("run/summary.json").read_bytes() == summary


def test_each_listed_value_of_a_setting_is_searched(table):
    flags = "--hidden-units 0 4 --direct yes no --shrinkage 0 0.5 --strength 0.1"
    assert main(["fit", "data.csv", *FIT, *flags.split(), "--nested", "0"]) == 0
    rows = load("run").cv_results_["params"]
    tried = {(row["hidden_units"], row["direct"], row["shrinkage"]) for row in rows}
    assert tried >= {(4, direct, share) for direct in (True, False) for share in (0, 0.5)}
    assert {(units, share) for units, _, share in tried if units != 4} == {((), 0), ((), 0.5)}


def test_no_output_calls_a_model_without_hidden_units_a_network(table, capsys):
    assert main(["fit", "data.csv", *FIT, "--hidden-units", "0"]) == 0
    summary = json.loads(Path("run/summary.json").read_text())
    texts = [Path("run", name).read_text() for name in ("report.html", "methods.txt")]
    assert summary["model"]["kind"] == "additive"
    for text in (capsys.readouterr().out, summary["model"]["description"], *texts):
        assert "additive model with no hidden units" in text
        assert not re.search(r"\bnetworks?\b|Feng and", text, re.IGNORECASE)


@pytest.mark.parametrize("labels", [("=low", "high"), ("00", "01")])
def test_labels_come_back_as_written_and_as_text(table, capsys, labels):
    table.assign(y=np.where(table.y > 0, labels[1], labels[0])).to_csv("data.csv", index=False)
    assert main(["fit", "data.csv", *FIT]) == 0
    assert "Accuracy" in capsys.readouterr().out
    assert main(["predict", "run", "data.csv"]) == 0
    header, *rows = [line.split(",") for line in capsys.readouterr().out.splitlines()]
    assert header[:-1] == ["sample", "prediction", *(f"probability_{label}" for label in labels)]
    assert {row[1] for row in rows} == {label.replace("=", "'=") for label in labels}


@pytest.mark.parametrize(
    ("column", "cell", "cause"),
    [
        ("gene_3", "-inf", "infinite value (-inf) in column 'gene_3', line 7"),
        ("gene_3", "high", "'high', which is not a number, in column 'gene_3', line 7"),
        ("y", "oops", "'oops', which is not a number, in column 'y', line 7"),
    ],
)
def test_a_bad_cell_is_reported_by_its_place(table, capsys, column, cell, cause):
    table = table.astype(str)
    table.loc[5, column] = cell
    table.to_csv("data.csv", index=False)
    assert cause in error_of(["fit", "data.csv", *FIT], capsys)
    assert not Path("run").exists()


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda t: t.assign(y="a").to_csv(index=False), "only one class"),
        (lambda t: t.assign(y=["yes", "Yes", "no"] * 30).to_csv(index=False), "'yes' and 'Yes'"),
        (lambda t: t.head(2).to_csv(index=False), "Too few rows"),
        (lambda t: t.head(0).to_csv(index=False), "no rows"),
        (lambda t: "", "no header"),
        (lambda t: t.rename(columns={"y": "z"}).to_csv(index=False), "has no column 'y'"),
        (lambda t: t.rename(columns={"gene_1": "y"}).to_csv(index=False), "more than one"),
        (lambda t: t.assign(**{"": 0.5}).to_csv(index=False), "has no name"),
    ],
)
def test_a_bad_table_gets_one_line(table, capsys, spoil, cause):
    Path("data.csv").write_text(spoil(table))
    assert cause in error_of(["fit", "data.csv", *FIT], capsys)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["fit", "data.csv", *FIT, "--group-ratio", "2"], "--group-ratio"),
        (["fit", "data.csv", *FIT, "--hidden-units", "a"], "--hidden-units"),
        (["fit", "data.csv", *FIT, "--hidden-units", "8,0"], "--hidden-units"),
        (["fit", "data.csv", *FIT, "--direct", "maybe"], "neither yes nor no"),
        (["fit", "data.csv", *FIT, "--shrinkage", "1.5"], "--shrinkage"),
        (["fit", "data.csv", "--out", "run"], "--target"),
        (["fit", "absent.csv", *FIT], "absent.csv"),
        (["fit", "data.csv", *FIT, "--out", "data.csv"], "is a file"),
        (["fit", "data.csv", *FIT, "--class-weight", "balanced"], "needs classes"),
        (["fit", "data.csv", *FIT, "--nested", "3", "--test", "data.csv"], "not both"),
        (["fit", "data.csv", *FIT, "--max-false", "2"], "need --stability"),
        (["predict", "absent", "data.csv"], "not a run folder"),
    ],
)
def test_a_bad_argument_gets_one_line(table, capsys, arguments, cause):
    assert cause in error_of(arguments, capsys)


def test_help_imports_nothing_slow():
    command = [sys.executable, "-X", "importtime", "-m", "spinn_keras.cli", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "predict" in done.stdout
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "argparse" in imported and not imported & {"tensorflow", "keras", "pandas", "numpy"}


def test_the_demo_beats_the_lasso(capsys):
    assert main(["demo"]) == 0
    ours, lasso = (line.split() for line in capsys.readouterr().out.splitlines()[-2:])
    assert float(ours[2].rstrip(",")) < 0.010 < float(lasso[2].rstrip(","))


def test_a_model_without_names_takes_columns_by_position(table, signal, quick, capsys):
    fit = SpinnRegressor(**quick, strength=0.3).fit(*signal)
    fit.save("run")
    pd.DataFrame(signal[0], columns=[f"x{j + 1}" for j in range(20)]).to_csv(
        "x.tab.csv", index=False
    )
    assert main(["predict", "run", "x.tab.csv", "--out", "out.csv"]) == 0
    np.testing.assert_allclose(pd.read_csv("out.csv").prediction, fit.predict(signal[0]))
    assert "has 22 columns" in error_of(["predict", "run", "data.csv"], capsys)


@pytest.mark.parametrize(
    "flags", ["--stability 5", "--stability-threshold 0.4 --stability", "--selection concordance"]
)
def test_a_wrong_flag_is_named_before_any_file_is_read(flags, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(f"fit absent.csv --target y --out run {flags}".split())
    assert f"error: {flags.split()[0]} " in capsys.readouterr().err
