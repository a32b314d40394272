"""Shapley values against their definition, and the score sheet against the model."""

import re
from itertools import pairwise, permutations

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy.special import expit, softmax

from spinn_keras import SpinnClassifier, SpinnCox, SpinnPoisson, SpinnRegressor, analyse, plots
from spinn_keras.analysis.score_sheet import has_score_sheet, score_sheet
from spinn_keras.cli.main import main
from spinn_keras.core.parts import Part
from spinn_keras.export import shapley
from spinn_keras.export.predictor import Predictor
from spinn_keras.report.sheet_page import sheet_page

ADDITIVE = {"hidden_units": (), "shrinkage": 0.5, "concavity": 0, "strength": 0.02}
ADDITIVE |= {"cv": 3, "random_state": 0}
RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.lognormal(size=(120, 3)), columns=["a", "<b>", "baseline"])
X["year"] = 2000 + 5 * RNG.random(120)
X["site"] = pd.Categorical(RNG.choice(["north", "south", "=east"], 120))
SCORE = np.log(X.a) - np.log(X["<b>"]) + 0.3 * X.baseline + 0.4 * (X.year - 2003)
SCORE += (X.site == "north") + RNG.normal(0, 0.5, 120)
TIMES = np.column_stack([RNG.exponential(np.exp(-SCORE / 2)), RNG.random(120) < 0.8])
# Gaps, and values far past both ends of the training range.
NEW = X[:12].assign(a=[np.nan, 1e-4, 500, *X.a[20:29]], site=[*X.site[:11], None])


def network(n_inputs, widths=(5, 3), n_outputs=2):
    rng, sizes = np.random.default_rng(1), [n_inputs, *widths, n_outputs]
    weights = []
    for rows, columns in pairwise(sizes):
        weights += [rng.normal(size=(rows, columns)) / np.sqrt(rows), rng.normal(size=columns)]
    inputs, direct = np.arange(n_inputs), rng.normal(size=(n_inputs, n_outputs))
    part = Part("network", inputs, weights, "tanh", direct=direct)
    return Predictor(n_inputs, inputs, (part,), "linear", "float64", rng.normal(size=n_inputs))


def test_a_networks_values_are_the_mean_gains_over_all_orders():
    model, row = network(4), np.array([2.0, -1.0, 0.5, 3.0])
    expected = np.zeros((4, 2))
    for order in permutations(range(4)):
        steps = np.tile(model.means, (5, 1))
        for step, feature in enumerate(order, start=1):
            steps[step:, feature] = row[feature]
        expected[list(order)] += np.diff(model.on_selected(steps), axis=0) / 24
    baseline, values = shapley.shapley(model, row[None])
    np.testing.assert_allclose(values[0], expected, atol=1e-12)
    np.testing.assert_allclose(baseline, model.on_selected(model.means[None])[0])


def test_sampled_orders_come_close_sum_exactly_and_depend_on_no_other_row(monkeypatch):
    model, rows = network(14), np.random.default_rng(2).normal(size=(5, 14))
    baseline, sampled = shapley.shapley(model, rows)
    np.testing.assert_allclose(baseline + sampled.sum(axis=1), model.on_selected(rows))
    np.testing.assert_allclose(shapley.shapley(model, rows[3:4]).values[0], sampled[3])
    monkeypatch.setattr(shapley, "_COALITIONS", 2**14)
    assert 0 < np.abs(shapley.shapley(model, rows).values - sampled).max() < 0.02


@pytest.fixture(scope="module")
def fits():
    thirds = np.array(["low", "middle", "high"])[pd.qcut(SCORE, 3, labels=False)]
    counts = np.random.default_rng(3).poisson(np.exp(SCORE.clip(upper=4) / 2))
    return {
        "numbers": SpinnRegressor(**ADDITIVE, keep=["year"]).fit(X, SCORE),
        "two": SpinnClassifier(**ADDITIVE, preprocess="none").fit(X, SCORE > 0),
        "three": SpinnClassifier(**ADDITIVE).fit(X, thirds),
        "counts": SpinnPoisson(**ADDITIVE, preprocess="log").fit(X, counts),
        "survival": SpinnCox(**ADDITIVE).fit(X, TIMES, strata=np.arange(120) % 2),
    }


def predicted(fit, totals):
    """From totals of shape `(rows, outputs)`, and as the estimator has it."""
    if fit.task_ != "classification":
        return (np.exp if fit.task_ == "counts" else np.asarray)(totals[:, 0]), fit.predict(NEW)
    if totals.shape[1] == 1:
        return expit(totals[:, 0]), fit.predict_proba(NEW)[:, 1]
    return softmax(totals, axis=1), fit.predict_proba(NEW)


@pytest.mark.parametrize("kind", ["numbers", "two", "three", "counts", "survival"])
def test_the_columns_sum_to_the_output_and_a_gap_counts_for_nothing(fits, kind):
    fit = fits[kind]
    table = fit.explain(NEW)
    parts = [table[name] for name in fit.classes_] if kind == "three" else [table]
    np.testing.assert_allclose(*predicted(fit, np.transpose([p.sum(axis=1) for p in parts])))
    assert parts[0].columns.tolist() == ["baseline_", *fit.get_feature_names_out()]
    assert table.index.equals(NEW.index) and parts[0].baseline_.nunique() == 1
    assert parts[0].a.iloc[0] == pytest.approx(0) == parts[0].site.iloc[-1]


def test_a_linear_models_values_are_its_slopes_times_the_distance_from_the_mean(fits):
    fit, shifted = fits["two"], X.assign(a=X.a + 1)
    odds = [np.log(np.divide(*fit.predict_proba(each[:1])[0, ::-1])) for each in (X, shifted)]
    np.testing.assert_allclose(fit.explain(X).a, np.diff(odds) * (X.a - X.a.mean()), atol=1e-5)


@pytest.mark.parametrize("kind", ["numbers", "two", "three", "counts", "survival"])
def test_the_printed_sheet_gives_the_prediction_by_hand(fits, kind):
    fit = fits[kind]
    page = sheet_page(fit, score_sheet(fit)).replace("−", "-").replace("×", "*")
    sections = re.findall(r"<section>(.*?)</section>", page, re.S)
    totals = np.array([[by_hand(each, row) for each in sections] for _, row in NEW.iterrows()])
    np.testing.assert_allclose(*predicted(fit, totals), rtol=0.01, atol=0.004)
    if kind == "survival":
        time = float(re.search(r"<th>Time</th><th>(.*?)<", page)[1])
        hazard = float(re.search(r"H of <bdi>1</bdi></th><td>(.*?)<", page)[1])
        chances = fit.predict_survival(NEW, [time], strata=1)
        np.testing.assert_allclose(np.exp(-hazard * np.exp(totals)), chances, atol=0.003)


def by_hand(section, patient):
    total = float(re.search(r"Total = (\S+)", section)[1])
    for block in section.split('<div class="feature">')[1:]:
        x = patient[re.search("<bdi>(.*?)</bdi>", block)[1].replace("&lt;b&gt;", "<b>")]
        if pd.isna(x):
            continue
        if floor := re.search(r"natural log of the value, or of (\S+)", block):
            x = np.log(max(x, float(floor[1])))
        rows = re.findall(r"<td><bdi>(.*?)</bdi></td><td>(.*?)</td>", block)
        total += eval(next(formula for span, formula in rows if holds(span, x)), {"x": x})
    return total


def holds(span, x):
    if isinstance(x, str) or span == "any value":
        return span in (x, "any value")
    low, high = span.replace("under", "-inf to").replace("over ", "inf to ").split(" to ")
    return min(float(low), float(high)) <= x <= max(float(low), float(high))


@pytest.mark.parametrize(("positive", "case"), [(None, "case"), ("control", "control")])
def test_the_command_and_the_sheet_speak_of_the_runs_case(tmp_path, positive, case):
    rows, run, out = X[["a"]], tmp_path / "run", tmp_path / "out.csv"
    labels = np.where(SCORE > 0, "case", "control")
    analyse(SpinnClassifier(**ADDITIVE), rows, labels, nested=0, positive=positive).save(run)
    rows.to_csv(tmp_path / "new.csv", index=False)
    assert not main(["predict", str(run), str(tmp_path / "new.csv"), "--explain", f"--out={out}"])
    written, page = pd.read_csv(out), (run / "score_sheet.html").read_text()
    chances = written[f"probability_{case}"]
    assert set(written.log_odds_of) == {case} and f"probability of {case} is" in page
    np.testing.assert_allclose(expit(written.baseline + written.shapley_a), chances, atol=1e-6)
    total = by_hand(page.replace("−", "-").replace("×", "*"), rows.iloc[0])
    assert expit(total) == pytest.approx(chances[0], abs=0.005)


def test_the_command_explains_and_the_run_holds_an_exact_table(fits, tmp_path):
    fit, run = fits["numbers"], tmp_path / "run"
    fit.save(run)
    NEW.to_csv(tmp_path / "new.csv", index=False)
    out = tmp_path / "out.csv"
    assert not main(["predict", str(run), str(tmp_path / "new.csv"), "--explain", f"--out={out}"])
    written, sheet = pd.read_csv(out), pd.read_csv(run / "score_sheet.csv")
    np.testing.assert_allclose(written.filter(regex="^(bas|shap)").sum(axis=1), written.prediction)
    for x, value in zip(NEW.a[1:], written.shapley_a[1:], strict=True):
        row = sheet.query(f"feature == 'a' and `from` <= {x} < to").iloc[0]
        assert row.points + row.per_unit * (x - row["at"]) == pytest.approx(value, abs=1e-5)
    assert "<b><bdi>&lt;b&gt;</bdi>" in (run / "score_sheet.html").read_text()
    assert "'=east" in sheet.label.tolist()


def test_a_network_has_no_sheet_and_its_plot_shows_no_one_row(quick):
    y = X.a.clip(upper=3) * (X.site == "north") + X.year
    fit = SpinnRegressor(**quick, strength=0.01).fit(X, y)
    table = fit.explain(X)
    np.testing.assert_allclose(table.sum(axis=1), fit.predict(X))
    assert not has_score_sheet(fit)
    ax = plots.shapley(fit, X, top=2, ax=Figure().add_subplot())
    dots = np.concatenate([line.get_xydata() for line in ax.lines[:-1]])
    assert ax.get_yticklabels()[0].get_text() == "year" and len(dots) == 2 * 120 // 5
    expected = table.year[X.year.sort_values().index].to_numpy().reshape(-1, 5).mean(axis=1)
    np.testing.assert_allclose(np.sort(dots[dots[:, 1] < 0.5, 0]), np.sort(expected))


def test_the_plot_is_of_whichever_class_is_asked_for():
    fit = SpinnClassifier(**ADDITIVE).fit(X, np.where(SCORE.median() < SCORE, "case", "control"))
    for output, sign in (("case", 1), ("control", -1)):
        ax = plots.shapley(fit, X, output, ax=Figure().add_subplot())
        row = [label.get_text() for label in ax.get_yticklabels()].index("a")
        (high,) = (line.get_xydata() for line in ax.lines if line.get_label() == "High value")
        assert np.sign(high[high[:, 1].round() == row, 0].mean()) == sign
        assert ax.get_xlabel().endswith(f"log odds of {output}")
