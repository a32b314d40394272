"""The score is honest by default, and says so where it cannot be."""

import numpy as np
import pytest
from sklearn.metrics import mean_squared_error
from sklearn.model_selection import GroupKFold, PredefinedSplit, TimeSeriesSplit

from spinn_keras import SpinnClassifier, SpinnRegressor, analyse
from spinn_keras.analysis import outer_folds
from spinn_keras.cli.describe import describe_analysis
from spinn_keras.fitting.data import Data
from spinn_keras.report import write_report

LINEAR = {"hidden_units": (), "concavity": 0, "shrinkage": 0, "strength": 0.1, "random_state": 0}


def test_by_default_each_row_is_predicted_by_a_fit_without_it(signal):
    X, y = signal
    result = analyse(SpinnRegressor(**LINEAR), X, y)
    table = result.held_out
    assert (result.evaluation.method, result.evaluation.n_folds) == ("nested", 5)
    alone = SpinnRegressor(**LINEAR).fit(X[table.fold != 2], y[table.fold != 2])
    np.testing.assert_allclose(table.network[table.fold == 2], alone.predict(X[table.fold == 2]))
    assert describe_analysis(result).startswith("The model beats having no features.")
    assert "optimistic" not in describe_analysis(result)
    assert analyse(SpinnRegressor(**LINEAR), X, y, nested=0).evaluation.is_optimistic


def test_thousands_of_rows_get_fewer_folds():
    data = Data(np.random.default_rng(0).normal(size=(2000, 2)), np.arange(2000.0))
    assert len(outer_folds.plan(SpinnRegressor(**LINEAR), data, None, 1).folds) == 3


@pytest.mark.filterwarnings("ignore:The empty model")
def test_two_useless_models_are_not_called_a_tie(signal):
    noise = np.random.default_rng(5).normal(size=90)
    verdict = analyse(
        SpinnRegressor(**LINEAR | {"strength": 0.3}), signal[0], noise
    ).evaluation.verdict
    assert "does not clearly beat having no features" in verdict and "within noise" not in verdict


@pytest.mark.parametrize(("n_sites", "nested"), [(4, 4), (4, None), (2, 2)])
def test_each_of_a_few_sites_is_a_fold_and_gets_its_score(signal, n_sites, nested, tmp_path):
    sites = np.array(["<a>", "b", "c", "d"])[np.arange(90) % n_sites]
    result = analyse(SpinnRegressor(**LINEAR), *signal, groups=sites, nested=nested)
    assert result.held_out.groupby("group").fold.nunique().tolist() == [1] * n_sites
    for score, (site, rows) in zip(
        result.evaluation.by_group, result.held_out.groupby("group"), strict=True
    ):
        null = np.mean((rows.y - signal[1][sites != site].mean()) ** 2)
        assert (score.group, score.n_rows) == (site, len(rows))
        assert score.metric.network == pytest.approx(
            1 - mean_squared_error(rows.y, rows.network) / null
        )
    assert "R² in each group" in describe_analysis(result)
    if n_sites == 2:
        write_report(tmp_path / "report.html", result.estimator, analysis=result)
        assert "<bdi>&lt;a&gt;</bdi>" in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize(
    "cv", [[(range(60), range(60, 90))], PredefinedSplit(np.arange(90) % 3), GroupKFold(3)]
)
def test_fixed_splits_still_work_and_are_labelled(signal, cv):
    groups = np.arange(90) % 3 if isinstance(cv, GroupKFold) else None
    result = analyse(SpinnRegressor(**LINEAR, cv=cv), *signal, groups=groups)
    assert result.evaluation.is_optimistic and "for want of outer folds" in result.notes[0]
    with pytest.raises(ValueError, match="`cv`"):
        analyse(SpinnRegressor(**LINEAR, cv=cv), *signal, groups=groups, nested=3)


@pytest.mark.filterwarnings("ignore:The least populated class", "ignore:The empty model")
def test_a_fold_that_allows_no_fit_costs_only_the_honest_score(signal):
    lone = np.arange(90) == 0
    result = analyse(SpinnClassifier(**LINEAR), signal[0], lone)
    assert result.evaluation.is_optimistic and "only one class" in result.notes[0]
    with pytest.raises(ValueError, match=r"In the fold outer-.*only one class"):
        analyse(SpinnClassifier(**LINEAR), signal[0], lone, nested=5)


def test_a_series_in_time_is_never_predicted_from_its_future(signal):
    model = SpinnRegressor(**LINEAR, cv=TimeSeriesSplit(3))
    folds = outer_folds.plan(model, Data(*signal), None, 1).folds
    assert len(folds) == 3 and all(train.max() < test.min() for train, test in folds)
