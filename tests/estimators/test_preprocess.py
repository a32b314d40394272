"""`preprocess` and `min_prevalence`: learnt in each fold, and part of the model."""

import warnings

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from matplotlib.figure import Figure
from scipy.sparse import csr_array

from spinn_keras import SpinnRegressor, load, plots
from spinn_keras.cli.main import main
from spinn_keras.fitting.data import Data
from spinn_keras.fitting.intake import UnequalTotalsWarning
from spinn_keras.solver.sample import Sample


@pytest.fixture(scope="module")
def reads():
    """Counts at depths that differ a hundredfold. The ratio of the first two matters."""
    rng = np.random.default_rng(0)
    shares = rng.lognormal(0, 1, (180, 24))
    shares[:, 20:] *= rng.random((180, 4)) < 0.05
    X = rng.poisson(shares * np.geomspace(20, 2000, 180)[rng.permutation(180), None])
    y = np.log(shares[:, 0] / shares[:, 1]) + 0.2 * rng.normal(size=180)
    return pd.DataFrame(X.astype(float)).add_prefix("g"), y


@pytest.mark.parametrize("scale", ["rank", "log", "cpm", "clr"])
def test_a_scale_lives_in_the_model_and_in_its_files(scale, reads, quick, tmp_path):
    X, y = reads
    X = X.assign(site=np.resize(["a", "b", "c"], 180), age=np.sin(np.arange(180)))
    X.iloc[::7, 1], y = np.nan, y + X["age"] + (X["site"] == "a")
    fit = SpinnRegressor(**quick, preprocess=scale, keep="age", min_prevalence=0.2)
    expected = fit.fit(X[:90], y[:90]).predict(X[90:])
    assert fit.score(X[90:], y[90:]) > (0.5 if scale == "rank" else 0.7)
    assert {"g0", "g1", "age"} <= set(fit.get_feature_names_out())
    given = {
        "features": X[90:].drop(columns="site").to_numpy(),
        "categories": X[90:][["site"]].to_numpy(object),
    }
    np.testing.assert_allclose(
        fit.model_(tf.nest.map_structure(tf.constant, given))[:, 0], expected, atol=1e-9
    )

    fit.save(tmp_path / "run")
    np.testing.assert_array_equal(load(tmp_path / "run").predict(X[90:]), expected)
    served = tf.saved_model.load(tmp_path / "run" / "saved_model" / "1")
    found = served.serve(np.float32(given["features"]), given["categories"])
    np.testing.assert_allclose(found[:, 0], expected, atol=1e-4)
    X[90:].to_csv(tmp_path / "new.csv", index=False)
    files = [str(tmp_path / name) for name in ("run", "new.csv", "out.csv")]
    assert main(["predict", *files[:2], "--out", files[2]]) == 0
    np.testing.assert_allclose(pd.read_csv(files[2])["prediction"], expected, atol=1e-9)

    selected = X[90:][fit.get_feature_names_out()]
    if scale in ("rank", "log"):
        np.testing.assert_array_equal(fit.predict(selected), expected)
    else:
        assert "selected" not in served.signatures
        with pytest.raises(ValueError, match="g2"):
            fit.predict(selected)


@pytest.mark.parametrize("scale", ["cpm", "clr"])
@pytest.mark.usefixtures("stays_sparse")
def test_depth_changes_no_prediction_and_sparse_input_no_fit(scale, reads, quick):
    X, y = reads[0].to_numpy(), reads[1]
    # A convex model has one solution, which rounding cannot steer.
    convex = quick | {"hidden_units": (), "concavity": 0, "tol": 1e-6, "preprocess": scale}
    fit = SpinnRegressor(**convex).fit(X[:90], y[:90])
    assert fit.get_support()[:2].all()
    deeper = X * np.arange(1, 181)[:, None]
    np.testing.assert_allclose(fit.predict(deeper), fit.predict(X), atol=1e-9)
    sparse = SpinnRegressor(**convex).fit(csr_array(X[:90]), y[:90])
    np.testing.assert_allclose(sparse.predict(csr_array(X)), fit.predict(X), atol=0.01)


@pytest.mark.parametrize("scale", ["rank", "log", "clr"])
def test_a_fold_learns_its_scale_from_its_training_rows(scale, reads):
    X, y = (np.array(each[:90]) for each in reads)
    other = X.copy()
    other[60:] = 0.01 * X[60:] ** 2 + 0.001
    model = SpinnRegressor(preprocess=scale, min_prevalence=0.2, cv=[(range(60), range(60, 90))])
    seen = []
    for table in (X, other):
        problem = model.prepare(Data(table, y)).problem
        columns = Sample.of(problem, 0).copies(np.arange(24))[:, 0]
        seen.append(np.sort(columns[:, problem.folds[0][0]]))
    np.testing.assert_allclose(*seen, atol=1e-4)
    assert seen[0][:20].any(axis=1).all() and not seen[1][20:].any()


def test_a_rare_feature_is_left_out_however_well_it_predicts(signal, quick):
    X, y = signal
    X[:, 5] = np.arange(90) < 9
    model = SpinnRegressor(**quick)
    assert model.fit(X, y + 9 * X[:, 5]).get_support()[5]
    assert not model.set_params(min_prevalence=0.2).fit(X, y + 9 * X[:, 5]).get_support()[5]


def test_the_default_finds_a_product_of_logs_by_ranks():
    rng = np.random.default_rng(0)
    logs = rng.normal(size=(600, 20))
    X, y = np.exp(3 * logs), np.tanh(logs[:, 0]) * np.tanh(logs[:, 1])
    fit = SpinnRegressor(cv=3, n_restarts=2, random_state=0).fit(X[:90], y[:90])
    assert fit.score(X[90:], y[90:]) > 0.8


def test_counts_with_unequal_totals_get_advice(reads):
    X, y = reads
    with pytest.warns(UnequalTotalsWarning, match="preprocess='cpm'"):
        SpinnRegressor().prepare(Data(X, y))
    level = (X.div(X.sum(axis=1), axis=0) * 1e4).round()
    with warnings.catch_warnings(action="error"):
        for scale, table in [("none", X), ("clr", X), ("auto", level), ("auto", X + 0.5)]:
            SpinnRegressor(preprocess=scale).prepare(Data(table, y))


def test_a_negative_value_has_no_log(reads, quick):
    X, y = reads[0][:90], reads[1][:90]
    fit = SpinnRegressor(**quick, preprocess="log").fit(X, y)
    for call in (fit.predict, lambda table: fit.fit(table, y)):
        with pytest.raises(ValueError, match="column 'g1' has a negative value"):
            call(X.assign(g1=-1.0))


def test_the_command_fits_a_panel_of_log_ratios(reads, tmp_path, capsys):
    reads[0].assign(y=reads[1])[:90].to_csv(tmp_path / "reads.csv", index=False)
    flags = ["--preprocess", "clr", "--min-prevalence", "0.2", "--panel-size", "2", "--cv", "3"]
    fit = ["fit", str(tmp_path / "reads.csv"), "--target", "y", "--out", str(tmp_path / "run")]
    assert main(fit + flags) == 0
    assert "Selected features: 2 of 24" in capsys.readouterr().out
    loaded = load(tmp_path / "run")
    assert loaded.get_feature_names_out().tolist() == ["g0", "g1"]
    ax = plots.partial_dependence(loaded, reads[0], "g0", ax=Figure().subplots())
    assert ax.get_xlabel() == "g0 (CLR)"


@pytest.mark.parametrize(
    "given", [{"min_prevalence": 0.1}, {"preprocess": "rank"}, {"preprocess": "log"}]
)
def test_a_kept_covariate_keeps_its_precision_and_its_trend(given, signal, quick):
    z = signal[0][:, 0]
    X = np.column_stack([1.7e9 + 20 * z, np.exp(signal[0][:, 1:])])
    model = SpinnRegressor(**quick | given | {"hidden_units": ()}, keep=[0], strength=10)
    with pytest.warns(UserWarning, match="empty model"):
        model.fit(X, z)
    X[:, 0] = 1.7e9 + 20 * 5
    np.testing.assert_allclose(model.predict(X), 5, atol=0.01)
