"""ONNX and LiteRT files, in their own runtimes, and arithmetic in the type that was asked for."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf

from spinn_keras import SpinnClassifier, SpinnRegressor


@pytest.fixture(scope="module")
def fitted(quick):
    """A network and a list, on logs, gaps, a category in use and one that is not."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame(np.exp(rng.normal(size=(90, 16)))).add_prefix("x")
    X["site"], X["other"] = rng.choice(["a", "é b", "c"], 90), rng.choice(["a", "q"], 90)
    y = np.log(X.x0 / X.x1) + 3 * (X.site == "é b") > 1
    X.loc[3, "x0"], X.loc[4, "site"] = np.nan, None
    fit = SpinnClassifier(**quick, preprocess="clr", panel_size=3).fit(X, y)
    assert fit.get_feature_names_out().tolist() == ["x0", "x1", "site"]
    return fit, X


@pytest.mark.parametrize("kind", ["onnx", "litert"])
def test_the_runtime_predicts_what_the_fit_does(kind, fitted, run_exported, tmp_path):
    fit, X = fitted
    fit.export(tmp_path / "model", format=kind)
    inputs = {"features": X.iloc[:, :16].to_numpy("float32")}
    inputs["categories"] = X[["site", "other"]].fillna("unknown").to_numpy(object)
    served = run_exported(kind, tmp_path / "model", inputs)
    np.testing.assert_allclose(served, fit.predict_proba(X), atol=2e-5)


def test_a_float32_saved_model_holds_no_float64(fitted, tmp_path):
    fitted[0].export(tmp_path, dtype="float32")
    assert {each.dtype for each in tf.saved_model.load(str(tmp_path)).variables} == {tf.float32}


def test_what_cannot_be_written_is_named_and_loses_nothing(fitted, tmp_path, monkeypatch):
    fit = fitted[0]
    (tmp_path / "model").write_text("earlier")
    with pytest.raises(IsADirectoryError, match="one file"):
        fit.export(tmp_path, format="onnx")
    with pytest.raises(ValueError, match="`format` must be one of"):
        fit.export(tmp_path / "model", format="tflite")
    monkeypatch.setattr(fit, "predictor_", replace(fit.predictor_, dtype="float64"))
    with pytest.raises(ValueError, match="LiteRT computes in float32"):
        fit.export(tmp_path / "model", format="litert")
    assert (tmp_path / "model").read_text() == "earlier"


def test_the_solver_runs_without_tf32_and_leaves_the_switch_as_it_was(signal, quick, monkeypatch):
    is_on = tf.config.experimental.tensor_float_32_execution_enabled
    graph = type(tf.function(lambda: 0).get_concrete_function())
    call, seen = graph.__call__, []
    monkeypatch.setattr(graph, "__call__", lambda *given: seen.append(is_on()) or call(*given))
    SpinnRegressor(**quick, strength=0.1, n_jobs=2).fit(*signal)
    assert set(seen) == {False} and is_on()
