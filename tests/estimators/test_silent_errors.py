"""Inputs whose form must not change the answer."""

import io
import pickle
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from scipy.sparse import csr_array

from spinn_keras import SpinnCox, SpinnRegressor, analyse, load
from spinn_keras.cli.main import main
from spinn_keras.fitting import columns
from spinn_keras.fitting.data import Data


@pytest.fixture
def model(quick):
    return SpinnRegressor(**quick, strength=0.05)


@pytest.mark.parametrize("given", [{}, {"min_prevalence": 0.1}])
def test_a_sparse_column_far_from_zero_keeps_its_digits(model, signal, given, monkeypatch):
    X, y = signal[0] + 1e6 * np.eye(20)[0], signal[1]
    expected = model.set_params(**given).fit(X, y).predict(X)
    assert model.score(X, y) > 0.9
    np.testing.assert_array_equal(model.fit(csr_array(X), y).predict(csr_array(X)), expected)
    monkeypatch.setattr(columns, "DENSE_SHARE", 2)
    np.testing.assert_allclose(model.fit(csr_array(X), y).predict(X), expected, atol=0.1)


@pytest.mark.filterwarnings("error:.*converted to a dense")
def test_sparse_columns_stay_so_beside_a_category(model, signal):
    values = np.where(signal[0] > 1.2, signal[0], 0)
    dense = pd.DataFrame(values).add_prefix("g").assign(site=["a", "b", None] * 30)
    X = dense.astype(dict.fromkeys(dense.columns[:20], pd.SparseDtype(float, 0)))
    y = 2 * values[:, 0] + (dense.site == "a") + 0.1 * signal[0][:, 5]
    assert isinstance(model.prepare(Data(X, y)).problem.features, csr_array)
    result = analyse(model, X, y, nested=2)
    assert result.estimator.get_feature_names_out().tolist() == ["g0", "site"]
    np.testing.assert_array_equal(result.estimator.predict(X), result.estimator.predict(dense))


def test_numbers_for_names_are_matched_as_names(model, signal, tmp_path, capsys):
    X, y = pd.DataFrame(signal[0], columns=range(400, 420)), signal[1]
    expected, backwards = model.fit(X, y).predict(X), X.iloc[:, ::-1]
    model.save(tmp_path / "run")
    for same in (backwards, backwards.rename(columns=str), signal[0], pd.DataFrame(signal[0])):
        np.testing.assert_array_equal(model.predict(same), expected)
    np.testing.assert_array_equal(load(tmp_path / "run").predict(backwards), expected)
    np.testing.assert_array_equal(model.transform(backwards), model.transform(X))
    with pytest.raises(ValueError, match="no column '400'"):
        model.predict(X.set_axis(range(401, 421), axis=1))
    backwards.to_csv(tmp_path / "new.csv", index=False)
    capsys.readouterr()  # An older Keras prints as it exports.
    assert main(["predict", str(tmp_path / "run"), str(tmp_path / "new.csv")]) == 0
    found = pd.read_csv(io.StringIO(capsys.readouterr().out))
    np.testing.assert_allclose(found.prediction, expected)

    for trained in (X.rename(columns=str), pd.DataFrame(signal[0])):
        new = trained.rename(columns=int).iloc[:, ::-1]
        np.testing.assert_array_equal(model.fit(trained, y).predict(new), expected)


def test_the_row_numbers_of_pandas_are_no_feature(model, signal):
    order = np.argsort(signal[1])
    X = pd.DataFrame(signal[0][order, 1:]).add_prefix("g").assign(**{"Unnamed: 0": range(90)})
    with pytest.warns(UserWarning, match="'Unnamed: 0' only numbers the rows"):
        assert not model.fit(X, signal[1][order]).get_support()[-1]
    with warnings.catch_warnings(action="ignore"):
        assert model.set_params(keep="Unnamed: 0").fit(X, signal[1][order]).get_support()[-1]


def test_a_declared_na_and_a_carriage_return_survive_a_run_folder(model, signal, tmp_path):
    regions = pd.Categorical(["NA", "EU", None] * 30)
    X = pd.DataFrame(signal[0][:, 1:]).add_prefix("a\r=").assign(region=regions)
    model.fit(X, X.iloc[:, 0] + 3 * (regions == "NA")).save(tmp_path)
    assert model.categories_ == {"region": ["EU", "NA"]}
    np.testing.assert_array_equal(load(tmp_path).predict(X.astype(object)), model.predict(X))
    assert set(pd.read_csv(tmp_path / "features.csv").feature) == {"a\r=0", "region"}
    # As earlier releases wrote it.
    (path := tmp_path / "path.csv").write_bytes(path.read_bytes().replace(b'"', b""))
    assert load(tmp_path).path_.shape == model.path_.shape


@pytest.mark.parametrize("factor", [1e-6, 1e-2, 1e6])
@pytest.mark.parametrize("method", [{"concavity": 0, "average": False}, {"panel_size": 5}])
def test_one_extreme_penalty_factor_leaves_the_others_to_be_found(quick, signal, factor, method):
    X = signal[0]
    y = X[:, :5].sum(axis=1) + 0.3 * np.random.default_rng(1).normal(size=90)
    given = quick if "concavity" in method else {"cv": 3, "n_restarts": 1, "random_state": 0}
    support = SpinnRegressor(**given | method, penalty_factors={0: factor}).fit(X, y).get_support()
    assert support[:5].tolist() == [factor < 1, True, True, True, True]


def test_a_fold_without_events_is_left_out_of_the_concordance(quick, signal, tmp_path):
    X, sites = signal[0], np.arange(90) % 5
    y = np.c_[np.exp(-signal[1]), sites > 1]
    with pytest.warns(UserWarning, match="In 2 of the 5 tuning folds"):
        result = analyse(SpinnCox(**quick | {"cv": 5}, strength=0.1), X, y, groups=sites, nested=0)
    fit, headline = result.estimator, result.evaluation.metrics[0]
    folds = [fit.cv_results_[f"split{j}_test_concordance"][fit.best_index_] for j in range(5)]
    assert np.isnan(folds).sum() == 2 and headline.network == pytest.approx(np.nanmean(folds))
    assert fit.cv_results_["mean_test_concordance"][fit.best_index_] == pytest.approx(
        headline.network
    )
    assert headline.network > 0.85
    result.save(tmp_path)
    assert "left out of its mean" in (tmp_path / "report.html").read_text("utf-8")
    assert load(tmp_path).cautions_ == fit.cautions_


@pytest.mark.skipif(np.__version__ < "2", reason="The pickle holds arrays of NumPy 2.")
def test_an_estimator_that_the_first_release_pickled_is_saved(tmp_path):
    pickled = Path(__file__).parents[1] / "released" / "estimators_1.pickle"
    with warnings.catch_warnings(action="ignore"):
        rows, fits = pickle.loads(pickled.read_bytes())
    for fit, expected in fits:
        fit.save(tmp_path)
        found = load(tmp_path).predict(pd.DataFrame(rows, columns=list("abcd")))
        np.testing.assert_allclose(found.astype(float), np.float64(expected))


def test_a_full_disk_in_an_export_is_one_line(model, signal, tmp_path, monkeypatch):
    def full(*_, **__):
        message = "{{function_node SaveV2}} variables.tmp; No space left on device [Op:SaveV2]"
        raise tf.errors.ResourceExhaustedError(None, None, message)

    monkeypatch.setattr(tf.saved_model, "save", full)
    with pytest.raises(OSError, match=r"SavedModel .*served: No space left on device$"):
        model.fit(*signal).export(tmp_path / "served")
    assert not list(tmp_path.iterdir())
