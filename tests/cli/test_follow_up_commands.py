"""Competing risks and late entry, from a table to a later cohort."""

import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf

from spinn_keras import load
from spinn_keras.cli.main import main

FIT = "fit data.csv --id id --time years --event outcome --entry since --out run"
QUICK = "--hidden-units 0 --shrinkage 0 --concavity 0 --strength 0.01 --cv 2"


@pytest.fixture
def table(tmp_path, monkeypatch):
    """`a` raises the hazard of a relapse, and `b` that of death, but only in the first 2 years."""
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(500, 2)), columns=["a", "b"]).rename_axis("id")
    early, late = rng.exponential(5 * np.exp(-2 * table.b)), 2 + rng.exponential(8, 500)
    deaths, relapses = np.where(early < 2, early, late), rng.exponential(12 * np.exp(-table.a))
    ends = np.column_stack([rng.uniform(2, 20, 500), relapses, deaths])
    table["years"], table["since"] = ends.min(axis=1), rng.uniform(-2, 1, 500).clip(0)
    table["outcome"] = np.array(["alive", "relapse", "death"])[ends.argmin(axis=1)]
    table = table[table.years > table.since]
    table[:300].to_csv("data.csv")
    table[300:].to_csv("new.csv")
    return table


def test_from_a_table_to_the_incidence_in_a_later_cohort(table, capsys):
    assert main(f"{FIT} --event-value relapse {QUICK} --test new.csv --times 3.5 3.75".split()) == 0
    out, fit, new = capsys.readouterr().out, load("run"), table[300:]
    assert "compete with it: 'death'" in out and "not proportional for b (death)." in out
    report, methods = (Path("run", name).read_text() for name in ("report.html", "methods.txt"))
    assert "Not for <bdi>b (death)</bdi>" in report and "Predicted cumulative incidence" in report
    assert "rejected for b (death)." in methods and "left truncation" in methods
    assert "<th>3.5</th>" in Path("run/score_sheet.html").read_text()
    model = tf.saved_model.load("run/saved_model/1")
    served = model.selected_chances({"a": [0.0], "b": [0.0]})
    assert {1, 3.5, 3.75} <= set(served["times"].numpy()[0].tolist())

    assert main(["predict", "run", "new.csv", "--times", "3.5", "--explain"]) == 0
    found = pd.read_csv(io.StringIO(capsys.readouterr().out))
    np.testing.assert_allclose(found["incidence_3.5"], fit.predict_incidence(new, [3.5])[3.5])
    np.testing.assert_allclose(found.filter(like="_3.5").sum(axis=1), 1)
    np.testing.assert_allclose(found.filter(like="_relapse").sum(axis=1), found.prediction)

    assert main(["evaluate", "run", "new.csv", "--out", "later"]) == 0
    later, tested = (pd.read_csv(f"{folder}/held_out.csv") for folder in ("later", "run"))
    assert later.outcome.tolist() == new.outcome.replace("alive", "censored").tolist()
    for each in (later, tested):
        np.testing.assert_allclose(each["network_incidence_3.5"], found["incidence_3.5"])
        np.testing.assert_allclose(each.since, new.since)
    new[new.years < 3].to_csv("short.csv")
    assert main(["evaluate", "run", "short.csv", "--out", "later"]) == 0
    assert "measures at 3.5, which lies outside" in capsys.readouterr().out
    assert main(["evaluate", "run", "new.csv", "--event-value", "death", "--out", "later"])
    assert "fitted for the event 'relapse', not for" in capsys.readouterr().err
    new.drop(columns="since").to_csv("other.csv")
    assert main(["evaluate", "run", "other.csv", "--out", "later"])
    assert "no column 'since'" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("flags", "change", "message"),
    [
        ("", {"alive": 0, "relapse": 1, "death": 2}, "--event-value: the others, but for censor"),
        ("", {"relapse": "event"}, "may be two kinds of event"),
        ("--event-value cure", {}, "No row has the event, --event-value cure"),
        ("--event-value relapse", {"alive": "well"}, "Name it with --censored-value"),
        ("--event-value relapse", {0.0: 50}, "an entry (50) in column 'since', line"),
    ],
)
def test_faults_are_named_and_nothing_is_written(table, capsys, flags, change, message):
    table.map(lambda cell: change.get(cell, cell)).to_csv("data.csv")
    assert main(f"{FIT} {flags}".split()) == 1
    assert message in capsys.readouterr().err and not Path("run").exists()
