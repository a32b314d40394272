"""Competing risks and late entry, against lifelines, scikit-survival and a known truth."""

import pickle
import re
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from lifelines import CoxPHFitter, KaplanMeierFitter
from sklearn.model_selection import cross_val_score
from sksurv.nonparametric import cumulative_incidence_competing_risks

from spinn_keras import SpinnCox, analyse, load, stability_selection
from spinn_keras.analysis.measures import censoring
from spinn_keras.analysis.measures.survival import SurvivalMeasures
from spinn_keras.analysis.measures.terms import Asked, Scored
from spinn_keras.analysis.score_sheet import score_sheet
from spinn_keras.core.survival import concordant_pairs
from spinn_keras.families import Survival
from spinn_keras.families.outcomes import Outcomes
from spinn_keras.families.survival import causes_of
from spinn_keras.fitting.data import Data
from spinn_keras.report.sheet_page import sheet_page

pytestmark = pytest.mark.filterwarnings("ignore:Starting with pandas")
LINEAR = {
    "hidden_units": (),
    "shrinkage": 0,
    "concavity": 0,
    "preprocess": "none",
    "cv": 2,
    "random_state": 0,
}
FREE = LINEAR | {"strength": 1e-6, "tol": 1e-6}
NAMES = np.array(["alive", "relapse", "death"])


def hazards(X):
    return 0.05 * np.exp(X[["a"]].to_numpy()), 0.1 * np.exp((X.b - X.a / 2).to_numpy()[:, None])


def true_incidence(X, times):
    own, other = hazards(X)
    return own / (own + other) * -np.expm1(-(own + other) * times)


def cohort(n, seed, latest_entry=6):
    """Those who have left by their time of entry are never seen."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(n, 3)), columns=list("abc"))
    entry = rng.uniform(-latest_entry / 2, latest_entry, n).clip(0)
    ends = np.column_stack(
        [entry + rng.exponential(20, n), rng.exponential(1 / np.hstack(hazards(X)))]
    )
    y = pd.DataFrame({"time": ends.min(axis=1), "event": ends.argmin(axis=1), "entry": entry})
    return X[y.time > entry], y[y.time > entry]


@pytest.fixture(scope="module")
def study():
    X, y = cohort(300, 0)
    y = y.assign(time=np.ceil(y.time), entry=np.floor(y.entry), event=NAMES[y.event])
    return X, y, np.arange(len(y)) % 2, 1 + np.arange(len(y)) % 3


@pytest.fixture(scope="module")
def fit(study):
    X, y, sites, weights = study
    model = SpinnCox(**FREE, ties="efron", event_value="relapse")
    return model.fit(X, y[["time", "event"]], weights, strata=sites, entry=y.entry[::-1])


@pytest.mark.parametrize("cause", ["relapse", "death"])
def test_each_hazard_follows_lifelines_with_entry_strata_ties_and_weights(fit, study, cause):
    X, y, sites, weights = study
    table = X.join(y).assign(event=y.event == cause, site=sites)
    table = table.loc[table.index.repeat(weights)].reset_index(drop=True)
    # There a row is at risk at its time of entry already.
    table["entry"] += 0.5
    oracle = CoxPHFitter().fit(table, "time", "event", entry_col="entry", strata="site")
    risks = fit.predict_risks(pd.DataFrame(np.eye(4, 3), columns=X.columns))[cause]
    np.testing.assert_allclose(risks[:3] - risks[3], oracle.params_, atol=3e-3)


@pytest.mark.parametrize("ties", ["breslow", "efron"])
@pytest.mark.parametrize("seed", range(4))
def test_the_likelihood_and_the_pairs_are_those_of_plain_loops(ties, seed):
    rng = np.random.default_rng(seed)
    times, causes, strata = rng.integers([1, 0, 0], [9, 3, 1 + seed], (50, 3)).T
    y = np.column_stack([times, causes, rng.integers(0, times)]).astype(float)
    risks, weights = rng.normal(size=(2, 50)).round(1), rng.random(50)
    is_at_risk = (strata == strata[:, None]) & (y[:, 2] < y[:, :1]) & (y[:, :1] <= times)

    rivals_weight = 0.6 * min(np.sum(causes == 1) / np.sum(causes == 2), 1) ** 0.5

    def log_likelihood(outputs):
        total = 0.0
        for row in np.flatnonzero(causes):
            own = np.exp(outputs[causes[row] - 1])
            tied = is_at_risk[row] & (times == times[row]) & (causes == causes[row])
            gone = tied[:row].sum() / tied.sum() * own[tied].sum() * (ties == "efron")
            weight = 1 if causes[row] == 1 else rivals_weight
            total += weight * np.log(own[row] / (own[is_at_risk[row]].sum() - gone))
        return total

    targets, family = Survival(ties).encode(Outcomes(y, np.ones(50), strata))
    loss = family.loss(family.scaled(targets, np.ones(50)).targets[None], np.ones((1, 50)))
    gain = loss.value(0 * risks[None]) - loss.value(risks[None])
    assert gain.item() == pytest.approx(log_likelihood(risks) - log_likelihood(0 * risks))

    goes_on = is_at_risk & ~((times == times[:, None]) & (causes == 1))
    pairs = goes_on * (causes == 1)[:, None] * np.outer(weights, weights)
    right = pairs * (1 + np.sign(risks[0][:, None] - risks[0])) / 2
    expected = [each.sum(axis=0) + each.sum(axis=1) for each in (right, pairs)]
    np.testing.assert_allclose(concordant_pairs(y, weights, risks[0], strata), expected, atol=1e-9)


def test_the_incidence_is_the_true_one():
    X, y = cohort(4000, 1)
    times, truth = np.array([2, 5, 10]), true_incidence(X, np.array([2, 5, 10]))
    model = SpinnCox(**LINEAR, strength=1e-4, event_value=1).fit(X, y)
    assert np.abs(model.predict_incidence(X, times) - truth).mean(axis=None) < 0.012
    # With the other cause taken for censoring, or with no entry, it is far off.
    naive = SpinnCox(**LINEAR, strength=1e-4).fit(X, y.assign(event=y.event == 1))
    assert (naive.predict_incidence(X, times) - truth).mean()[10] > 0.1
    early = model.fit(X, y[["time", "event"]])
    assert (early.predict_incidence(X, times) - truth).mean()[5] < -0.025


def test_the_chances_of_all_causes_and_of_none_sum_to_one(fit, study):
    X, _, sites, _ = study
    chances = [fit.predict_incidence(X, strata=sites, cause=cause) for cause in fit.causes_]
    total = (sum(chances) + fit.predict_survival(X, strata=sites)).stack().dropna()
    np.testing.assert_allclose(total, 1)
    assert chances[0].equals(fit.predict_incidence(X, strata=sites))
    assert chances[0].index.equals(X.index) and chances[0].diff(axis=1).min(axis=None) >= 0
    assert fit.predict_incidence(X, [0, 1e6], sites).iloc[0].fillna(-1).tolist() == [0, -1]


def test_the_observed_curves_follow_other_libraries(study):
    y = study[1].assign(event=study[1].event.map({name: n for n, name in enumerate(NAMES)}))
    times, oracle = cumulative_incidence_competing_risks(y.event.to_numpy(), y.time.to_numpy())
    rows = Outcomes(y.to_numpy(), np.ones(len(y)))
    observed = censoring.Observed.of(rows._replace(y=rows.y[:, :2]))
    np.testing.assert_allclose(observed.incidence(times), oracle[1])
    oracle = KaplanMeierFitter().fit(y.time, y.event > 0, entry=y.entry).predict(times)
    np.testing.assert_allclose(censoring.Observed.of(rows).survival(times), oracle, atol=1e-12)


def test_an_event_before_the_others_enter_is_noted():
    y = np.column_stack([np.arange(40) + 10, np.ones(40), np.full(40, 5)])

    def notes(y):
        return SurvivalMeasures().unmeasured(Outcomes(y, np.ones(len(y))), Asked([]))

    assert notes(y) == notes(y[:, :2]) == []
    assert "entered by the event at 2," in notes(np.vstack([y, [2, 1, 1]]))[0]


def test_the_measures_at_a_time_are_those_of_a_cohort_that_is_seen_whole():
    X, y = cohort(20_000, 2)
    rows = Outcomes(y.to_numpy(), np.ones(len(y)))
    scored = Scored(true_incidence(X, 5), None, incidence_of=lambda risks, *_: pd.DataFrame(risks))
    auc, brier = (
        a.sum() / b.sum() for a, b in censoring.timed_terms(5, scored, rows, rows).values()
    )
    chances = np.sort(true_incidence(cohort(100_000, 3, latest_entry=0)[0], 5)[:, 0])
    assert brier == pytest.approx(np.mean(chances * (1 - chances)), abs=0.003)
    expected = chances @ (1 - chances).cumsum() / chances.sum() / (1 - chances).sum()
    assert auc == pytest.approx(expected, abs=0.01)


def test_it_survives_a_pickle_and_a_run_and_is_served(fit, study, tmp_path):
    X, y, sites, _ = study
    fit.save(tmp_path)
    for each in (pickle.loads(pickle.dumps(fit)), load(tmp_path)):
        assert each.causes_ == ("relapse", "death") and each.has_entry_
        pd.testing.assert_frame_equal(each.cumulative_hazard_, fit.cumulative_hazard_)
        for method in ("predict_incidence", "predict_survival"):
            found, expected = (getattr(m, method)(X, [3, 9], sites) for m in (each, fit))
            pd.testing.assert_frame_equal(found, expected)
        assert each.score(X, y, strata=sites) == fit.score(X, y, strata=sites) > 0.7
    exported = tf.saved_model.load(tmp_path / "saved_model/1")
    served = exported.serve(np.float32(X))
    np.testing.assert_allclose(served, fit.predict_risks(X), atol=1e-5)
    np.testing.assert_allclose(fit.explain(X)["death"].sum(axis=1), served[:, 1], atol=1e-5)


WITHOUT_THE_PACKAGE = """
import sys
sys.modules["spinn_keras"] = None
import numpy as np, tensorflow as tf
served = tf.saved_model.load("served")
given = {name: tf.constant(values) for name, values in np.load("given.npz").items()}
np.savez("chances.npz", **served.signatures["chances"](**given))
"""


def test_the_incidence_is_served_without_the_package(fit, study, tmp_path):
    X, _, sites, _ = study
    times = [9, 0, 2.5, 3, 1e6]
    fit.export(tmp_path / "served", times=times)
    # The first row is empty, and the second is of an unknown stratum.
    features, strata = np.array(X, "float32"), np.array([f"{site}.0" for site in sites])
    features[0], strata[1] = np.nan, "2"
    np.savez(tmp_path / "given.npz", features=features, strata=strata)
    subprocess.run([sys.executable, "-c", WITHOUT_THE_PACKAGE], cwd=tmp_path, check=True)
    served = np.load(tmp_path / "chances.npz")
    incidences = [fit.predict_incidence(X, times, sites, cause=cause) for cause in fit.causes_]
    expected = {
        "incidence": np.stack(incidences, axis=1),
        "survival": fit.predict_survival(X, times, sites).to_numpy(),
    }
    for name, chances in expected.items():
        np.testing.assert_allclose(served[name][2:], chances[2:], atol=1e-6)
        assert np.isnan(served[name][:2]).all()
    assert served["times"].tolist() == [times] * len(X)


def test_the_served_survival_is_at_round_times_and_holds_no_rows_own(tmp_path):
    X, y = cohort(200, 4)
    X, y = X.rename(columns={"a": "a (mg)"}), y.assign(event=y.event > 0) * [30, 1, 30]
    model = SpinnCox(**LINEAR, strength=0.01).fit(X, y)
    model.export(tmp_path, "float64")
    exported = tf.saved_model.load(tmp_path)
    served = exported.selected_chances(X[model.get_feature_names_out()].to_dict("list"))
    times = served["times"][0].numpy()
    assert {100, 365} < set(times)
    np.testing.assert_allclose(served["survival"], model.predict_survival(X, times))
    content = b"".join(file.read_bytes() for file in tmp_path.rglob("*") if file.is_file())
    assert times[-1].tobytes() in content
    assert not any(time.tobytes() in content for time in y.time.to_numpy())
    with pytest.raises(ValueError, match="Only a SavedModel"):
        model.export(tmp_path / "model.onnx", format="onnx", times=[5])


def test_the_score_sheet_gives_the_incidence_by_hand(fit, study):
    page = sheet_page(fit, score_sheet(fit), times=[7.5])

    def cells(heading):
        rows = re.findall(f"<tr><th>{heading}</th>(.*?)</tr>", page)
        return np.array(re.findall(r">([\d.]+)<", "".join(rows)), float)

    X = study[0].clip(-1.5, 1.5)
    times = cells("Time")[cells("Time") <= 7.5]
    H = np.array([cells(f"H of <bdi>{cause}, 1</bdi>")[: len(times)] for cause in fit.causes_])
    A = np.exp(fit.predict_risks(X).to_numpy())[..., None] * np.pad(H, [(0, 0), (1, 0)])
    B = A.sum(axis=1)
    by_hand = np.nansum(-np.diff(np.exp(-B)) * np.diff(A[:, 0]) / np.diff(B).clip(1e-12), axis=1)
    promised = float(re.search(r"is within (\S+) of", page)[1])
    assert np.abs(by_hand - fit.predict_incidence(X, [7.5], 1)[7.5]).max() < promised + 1e-3 < 0.02


def test_a_common_competing_cause_does_not_keep_the_markers_of_the_event_out():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 300))
    rates = np.column_stack([0.015 * np.exp(0.8 * X[:, :2].sum(axis=1)), np.full(400, 0.2)])
    ends = rng.exponential(1 / rates)
    y = np.column_stack([ends.min(axis=1), 1 + ends.argmin(axis=1)])
    model = SpinnCox(**LINEAR | {"cv": 3}, event_value=1, censored_value=0).fit(X, y)
    assert model.get_support()[:2].all() and model.get_support().sum() < 20


def test_a_part_of_the_rows_is_read_as_the_whole_was(fit, study):
    X, y, sites, _ = study
    ended = (y.event != "alive").to_numpy()
    codes = y.assign(event=y.event.map({"alive": 0, "relapse": 1, "death": 2}))[ended]
    right, all_pairs = concordant_pairs(
        codes.to_numpy(), np.ones(len(codes)), fit.predict(X[ended]), sites[ended]
    )
    score = fit.score(X[ended], y[ended].iloc[:, ::-1], strata=sites[ended])
    assert score == pytest.approx(right.sum() / all_pairs.sum())
    whole = fit.gather(Data(X, y), {})
    assert causes_of(fit.gather(whole.take(np.flatnonzero(ended)), {}).y) == ["relapse", "death"]
    with pytest.raises(ValueError, match="no cause 'moved'"):
        fit.score(X, y.replace("alive", "moved"), strata=sites)
    with pytest.warns(UserWarning, match="fitted with `entry`"):
        fit.score(X, y[["time", "event"]], strata=sites)
    model = SpinnCox(**LINEAR, strength=0.01, event_value="relapse")
    assert cross_val_score(model, X, y, cv=2, error_score="raise").min() > 0.65


@pytest.mark.parametrize(
    ("values", "coding", "expected"),
    [
        ([1, 2, 1], {"event_value": 2}, [0, 1, 0]),
        ([0, 1, 2.0], {"event_value": "2"}, [0, 2, 1]),
        ([1, 0, 1], {"event_value": 0}, [0, 1, 0]),
        ([3, 1, 2], {"event_value": 1, "censored_value": 3}, [0, 1, 2]),
        ([2, 1, 2], {"event_value": 1, "censored_value": 0}, [2, 1, 2]),
        (["Alive", "lost", "dead"], {"event_value": "Dead"}, [0, 0, 1]),
        (["a", "b", "c"], {"event_value": "c", "censored_value": ["a", "b"]}, [0, 0, 1]),
    ],
)
def test_the_values_that_are_neither_the_event_nor_censoring_compete(values, coding, expected):
    model = SpinnCox(**coding)
    data = model.gather(Data(np.eye(3), pd.DataFrame({"t": [1, 2, 3], "e": values})), {})
    for each in (data, model.gather(data, {})):
        assert each.outcomes(model.family).y[:, 1].tolist() == expected


@pytest.mark.parametrize(
    ("coding", "entry", "cause"),
    [
        ({}, None, "must be 0 or 1.*`event_value`"),
        ({"event_value": 4}, None, "No row has the event, `event_value='4'`.* has 1, 2, 3"),
        ({"event_value": 1}, None, "Name it with `censored_value`"),
        ({"event_value": 1, "censored_value": 9}, None, "No row has `censored_value='9'`"),
        ({"event_value": 1, "censored_value": 1}, None, "name the same value"),
        ({"censored_value": 3}, None, "needs `event_value`"),
        ({"event_value": 1, "censored_value": 3}, [0, 5, 0] * 4, "row 1 has an `entry` of 5"),
        ({"event_value": 1, "censored_value": 3}, [0, 0, 7] * 4, "row 2 has an `entry` of 7"),
        ({"event_value": 1, "censored_value": 3}, [-1] * 12, "`entry` must not be negative"),
        ({"event_value": 1, "censored_value": 3}, [np.nan] * 12, "`entry` has a missing value"),
        ({"event_value": 1, "censored_value": 3}, [0, 0], "one value for each of the 12 rows"),
    ],
)
def test_bad_follow_up_is_named(coding, entry, cause):
    with pytest.raises(ValueError, match=cause):
        SpinnCox(**coding).fit(np.eye(12), [[4, 1], [5, 2], [6, 3]] * 4, entry=entry)


def test_an_unknown_outcome_competes_only_if_censoring_is_named():
    y = pd.DataFrame({"t": [1, 2, 3], "e": ["dead", "alive", "Unknown"]})
    with pytest.raises(ValueError, match="'Unknown' would compete"):
        SpinnCox(event_value="dead").fit(np.eye(3), y)
    model = SpinnCox(event_value="dead", censored_value="alive")
    assert causes_of(model.gather(Data(np.eye(3), y), {}).y) == ["dead", "Unknown"]


def test_the_whole_job_has_both_with_strata_weights_and_groups(study):
    X, y, sites, weights = study
    # An age at entry is no giveaway, and a cause may be missing from a fold.
    X, y = X.assign(age=y.entry), y.copy()
    y.iloc[0, 1] = "a rare one"
    model = SpinnCox(**LINEAR, strength=0.02, ties="efron", event_value="relapse")
    per_row = {"strata": sites, "entry": y.pop("entry"), "sample_weight": weights}
    with pytest.raises(ValueError, match="need `entry` alike"):
        analyse(model, X, y, test=(X, y, {"strata": sites}), **per_row)
    groups = np.arange(len(y)) // 2
    result = analyse(model, X, y, groups=groups, nested=2, times=[5], **per_row)
    table = result.held_out
    assert table.event.tolist() == y.event.replace("alive", "censored").tolist()
    assert np.abs(table.network_incidence_5 - true_incidence(X, 5)[:, 0]).mean() < 0.08
    effects = result.effects.set_index(["feature", "output"])
    for cause, slope in (("relapse", 1), ("death", -0.5)):
        own = effects.loc["a", cause]
        assert own.low < np.exp(slope * (own["to"] - own["from"])) < own.high < 5 * own.low
    assert effects.why_no_interval["a", "a rare one"]
    asked = {"n_subsamples": 10, "n_per_subsample": 2, "max_false": 4}
    assert set(stability_selection(result.estimator, X, y, **asked, **per_row).selected) == {*"ab"}
    with pytest.raises(ValueError, match="fitted with `entry`"):
        stability_selection(result.estimator, X, y, strata=sites)


def test_the_check_of_proportional_hazards_is_the_score_test_and_finds_the_one_that_fades():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(500, 3)), columns=list("abc"))
    steady = np.exp(X.b / 2 - X.c / 2)
    early, late = rng.exponential(1 / steady / np.exp(X.a)), 0.5 + rng.exponential(1 / steady)
    y = pd.DataFrame({"time": np.where(early < 0.5, early, late), "event": rng.random(500) < 0.9})
    # Shrinkage does not pass for a trend.
    found = analyse(SpinnCox(**LINEAR, strength=0.1), X, y, nested=0).proportionality
    found = found.set_index("feature").loc[X.columns]
    assert found.is_violated.tolist() == [True, False, False] and found.trend["a"] == "weaker"
    slopes = CoxPHFitter().fit(X.join(y), "time", "event").params_.to_numpy()
    oracle = trend_scores(X.to_numpy(), y.time.to_numpy(), y.event.to_numpy(), slopes)
    np.testing.assert_allclose(found.z, oracle * np.sign(slopes), rtol=0.1, atol=0.25)


def trend_scores(X, times, events, slopes):
    """The exact score tests for each column times the rank of the time, as R's `cox.zph` has."""
    score, information = 0, 0
    for rank, row in enumerate(sorted(np.flatnonzero(events), key=times.__getitem__)):
        at_risk = X[times >= times[row]]
        shares = np.exp(at_risk @ slopes) / np.exp(at_risk @ slopes).sum()
        centred, powers = at_risk - shares @ at_risk, np.array([1, rank])
        score += np.kron(powers, X[row] - shares @ at_risk)
        information += np.kron(np.outer(powers, powers), centred.T * shares @ centred)
    (sizes, mixed), (_, trends) = (np.hsplit(half, 2) for half in np.vsplit(information, 2))
    return score[len(slopes) :] / np.sqrt(np.diag(trends - mixed.T @ np.linalg.solve(sizes, mixed)))
