"""Strata and Efron's ties, against lifelines and scikit-survival."""

import numpy as np
import pandas as pd
import pytest
from lifelines import CoxPHFitter
from sksurv.linear_model import CoxPHSurvivalAnalysis
from sksurv.linear_model.coxph import BreslowEstimator
from sksurv.util import Surv

from spinn_keras import SpinnCox, analyse, load, plots

EXACT = {"hidden_units": (), "shrinkage": 0, "concavity": 0, "preprocess": "none"}
EXACT |= {"strength": 0, "cv": 2, "tol": 1e-7, "n_restarts": 1, "random_state": 0}


@pytest.fixture(scope="module")
def cohort():
    """Many ties. The third feature marks the site, whose baseline differs."""
    rng = np.random.default_rng(0)
    X, sites = rng.normal(size=(90, 4)), np.arange(90) % 3
    X[:, 2] += 2 * sites
    times = np.ceil(
        rng.exponential(12 * np.exp(-X[:, 0] + 0.7 * X[:, 1] - sites)).clip(0, 15 - sites)
    )
    y = np.column_stack([times, rng.random(90) < 0.85])
    return X, y, np.array(["=north", "NA", "3"])[sites]


@pytest.fixture(scope="module")
def fit(cohort):
    X, y, sites = cohort
    return SpinnCox(**EXACT, ties="efron").fit(X, y, strata=sites)


def slopes(fit):
    return fit.predict(np.eye(4)) - fit.predict(np.zeros((1, 4)))


@pytest.mark.parametrize("ties", ["breslow", "efron"])
def test_ties_follow_scikit_survival(cohort, ties):
    X, y, _ = cohort
    oracle = CoxPHSurvivalAnalysis(ties=ties).fit(X, Surv.from_arrays(y[:, 1], y[:, 0]))
    settings = {"ties": ties} if ties == "efron" else {}
    np.testing.assert_allclose(
        slopes(SpinnCox(**EXACT, **settings).fit(X, y)), oracle.coef_, atol=3e-3
    )


def test_strata_follow_lifelines(fit, cohort):
    X, y, sites = cohort
    table = pd.DataFrame(X).add_prefix("x").assign(time=y[:, 0], event=y[:, 1], site=sites)
    oracle = CoxPHFitter().fit(table, "time", "event", strata="site")
    np.testing.assert_allclose(slopes(fit), oracle.params_, atol=3e-3)
    assert fit.score(X, y, strata=sites) == pytest.approx(oracle.concordance_index_, abs=2e-3)


def test_each_stratum_has_its_own_survival(fit, cohort):
    X, y, sites = cohort
    chances = fit.predict_survival(X, strata=sites)
    for site in fit.strata_:
        own = sites == site
        risks = fit.predict(X[own])
        curves = (
            BreslowEstimator().fit(risks, y[own, 1] > 0, y[own, 0]).get_survival_function(risks)
        )
        np.testing.assert_allclose(chances.loc[own, curves[0].x], [each.y for each in curves])
        assert chances.loc[own, chances.columns > curves[0].x[-1]].isna().all(axis=None)
    assert chances.isna().any(axis=None)
    np.testing.assert_array_equal(fit.predict_survival(X, strata=3.0)[2::3], chances[2::3])
    assert (
        plots.survival_curves(fit, X, stratum="NA").get_legend().get_title().get_text()
        == "Stratum NA"
    )


def test_a_run_folder_keeps_the_baselines_and_the_ties(fit, cohort, tmp_path):
    X, _, sites = cohort
    fit.save(tmp_path / "run")
    loaded = load(tmp_path / "run")
    assert (
        loaded.ties == "efron" and "'=north" in (tmp_path / "run/cumulative_hazard.csv").read_text()
    )
    pd.testing.assert_frame_equal(
        *(each.predict_survival(X, strata=sites) for each in (loaded, fit))
    )


def test_a_marker_of_the_site_is_not_selected_within_sites(cohort, quick):
    X, y, sites = cohort
    model = SpinnCox(**quick | {"ridge": 0.05, "hidden_units": ()}, ties="efron")
    result = analyse(model, X, y, strata=sites, nested=4)
    assert result.estimator.get_support(indices=True).tolist() == [0, 1]
    assert result.evaluation.metrics[0].network > 0.7
    assert model.fit(X, y).get_support()[2]


def test_one_stratum_is_none(cohort):
    X, y, _ = cohort
    one, none = (SpinnCox(**EXACT).fit(X, y, strata=each) for each in (["a"] * 90, None))
    np.testing.assert_array_equal(one.predict_survival(X, strata="a"), none.predict_survival(X))
    with pytest.raises(ValueError, match="fitted without `strata`"):
        none.predict_survival(X, strata="a")


def test_bad_strata_and_ties_are_named(fit, cohort):
    X, y, _ = cohort
    for call, message in [
        (lambda: SpinnCox(ties="exact").fit(X, y), "`ties` must be one of"),
        (
            lambda: SpinnCox().fit(X, y, strata=["a", None] * 45),
            "`strata` must be a label .* row 1",
        ),
        (lambda: SpinnCox().fit(X, y, strata=range(90)), "90 labels for 90 rows"),
        (lambda: fit.predict_survival(X), "Give `strata`"),
        (lambda: fit.predict_survival(X, strata="south"), "'south' has no baseline"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
