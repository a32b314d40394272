import io
import json

import numpy as np
import pandas as pd
import pytest

from spinn_keras import load
from spinn_keras.cli.main import main

QUICK = "--group-ratio 1 --ridge 0.05 --hidden-units 8 --concavity 20 --start sparse --cv 3"
QUICK += " --direct no --shrinkage 0"
COUNTS = (
    f"fit data.csv --id id --target visits --task counts --drop time event site --out run {QUICK}"
)
SURVIVAL = f"fit data.csv --id id --time time --event event --drop visits years --out run {QUICK}"


@pytest.fixture
def table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(120, 6))).add_prefix("g").rename_axis("id")
    table["years"], table["site"] = rng.uniform(0.2, 5, 120), np.arange(120) % 3 + 1
    table["visits"] = rng.poisson(table.years * np.exp(table.g0))
    table["time"] = np.ceil(rng.exponential(9 * table.site * np.exp(-table.g0)))
    table["event"] = (rng.random(120) < 0.8).astype(int)
    table.loc[5, ["years", "site"]] = np.nan
    table[:90].to_csv("data.csv")
    table[90:].to_csv("new.csv")
    return table


@pytest.fixture
def spinn(capsys):
    def run(line):
        try:
            code = main(line.split())
        except SystemExit as exit:
            code = exit.code
        return code, *capsys.readouterr()

    return run


def test_counts_from_a_table_to_predictions(table, spinn):
    code, out, _ = spinn(f"{COUNTS} --exposure years --test new.csv --stability 4")
    assert code == 0 and "Counts of visits: 89 rows, 6 features" in out and "D²" in out
    assert "Left out 1 row of data.csv with no value of 'years'" in out
    with open("run/report.html", encoding="utf-8") as page:
        assert "proportional to its exposure" in page.read()
    fit, new = load("run"), table[90:]
    assert "g0" in fit.get_feature_names_out()

    found = pd.read_csv(io.StringIO(spinn("predict run new.csv")[1]))
    np.testing.assert_allclose(found.prediction, fit.predict(new, new.years))
    np.testing.assert_allclose(found.rate, fit.predict(new))
    new.rename(columns={"years": "span"}).to_csv("other.csv")
    _, out, errors = spinn("predict run other.csv")
    assert "no column 'years', so `prediction` is empty" in errors
    assert pd.read_csv(io.StringIO(out)).equals(found.assign(prediction=np.nan))
    assert pd.read_csv(io.StringIO(spinn("predict run other.csv --exposure span")[1])).equals(found)
    _, out, errors = spinn("predict run data.csv")
    assert "empty in 1 row with no value of 'years'" in errors
    assert pd.read_csv(io.StringIO(out)).isna().sum().tolist() == [0, 1, 0, 0]
    fit.table_columns_ = None
    fit.save("run")
    assert "There is no --exposure" in spinn("predict run new.csv")[2]
    assert "--strata does not apply" in spinn("predict run new.csv --strata site")[2]


def test_strata_from_a_table_to_survival(table, spinn):
    assert spinn(f"{SURVIVAL} --strata site --ties efron --test new.csv")[0] == 0
    fit, new = load("run"), table[90:]
    assert fit.ties == "efron" and fit.strata_ == ["1", "2", "3"] and fit.n_features_in_ == 6
    with open("run/summary.json", encoding="utf-8") as file:
        measured = json.load(file)["evaluation"]["metrics"][0]["network"]
    assert measured == pytest.approx(fit.score(new, new[["time", "event"]], strata=new.site))

    found = pd.read_csv(io.StringIO(spinn("predict run new.csv --times 4")[1]))
    np.testing.assert_allclose(found.survival_4, fit.predict_survival(new, [4], new.site)[4])
    new.drop(columns="site").to_csv("other.csv")
    assert spinn("predict run other.csv")[0] == 0
    assert "no column 'site'" in spinn("predict run other.csv --times 4")[2]
    new.assign(site=4).to_csv("other.csv")
    assert "stratum '4' has no baseline" in spinn("predict run other.csv --times 4")[2]


@pytest.mark.parametrize(
    ("line", "cell", "message"),
    [
        (COUNTS, ("visits", -1), "'-1' in column 'visits', line 4, which must be a count"),
        (f"{COUNTS} --exposure years", ("years", 0), "line 4, which must be a number above 0"),
        (f"{COUNTS} --exposure visits", None, "--target and --exposure both name"),
        (f"{COUNTS} --exposure year", None, "Did you mean 'years'"),
        (f"{COUNTS} --ties efron", None, "--ties is for survival"),
        (f"{COUNTS} --strata site", None, "--strata is for survival"),
        (f"{SURVIVAL} --exposure years", None, "--exposure needs --task counts"),
    ],
)
def test_faults_are_named(table, spinn, line, cell, message):
    if cell:
        table.loc[2, cell[0]] = cell[1]
        table.to_csv("data.csv")
    code, _, errors = spinn(line)
    assert code and message in errors
