"""Each form of a model predicts the same, ONNX and LiteRT files in their own runtimes."""

import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf

from spinn_keras import SpinnClassifier, SpinnCox, SpinnRegressor, load


@pytest.fixture(scope="module")
def fitted(quick):
    """A network with a direct path, on logs, gaps, a category in use and one that is not."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame(np.exp(rng.normal(size=(90, 16)))).add_prefix("x")
    X["site"], X["other"] = rng.choice(["a", "é b", "c"], 90), rng.choice(["a", "q"], 90)
    y = np.log(X.x0 / X.x1) + 3 * (X.site == "é b") > 1
    X.loc[3, "x0"], X.loc[4, "site"] = np.nan, None
    fit = SpinnClassifier(**quick | {"direct": True}, preprocess="clr", panel_size=3).fit(X, y)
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


@pytest.mark.filterwarnings("ignore:.*(empty model|no feature)")
@pytest.mark.parametrize(
    ("kind", "settings", "expected"),
    [
        (SpinnRegressor, {}, "direct curves"),
        (SpinnRegressor, {"preprocess": "none", "hidden_units": (4, 3)}, "direct"),
        (SpinnClassifier, {}, "direct curves"),
        (SpinnClassifier, {"hidden_units": ()}, "curves"),
        (SpinnCox, {"preprocess": "rank"}, "direct curves"),
        (SpinnRegressor, {"strength": 100.0}, ""),
        (SpinnClassifier, {"strength": 100.0, "hidden_units": ()}, ""),
    ],
)
def test_every_form_predicts_the_same(kind, settings, expected, quick, run_exported, tmp_path):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(3 + 2 * rng.normal(size=(90, 5))).add_prefix("x")
    X["site"] = rng.choice(["a", "b", "c"], 90)
    y = X.x0 + 2 * np.tanh(X.x1 - 3) + 3 * (X.site == "b") + rng.normal(size=90)
    X.loc[3, "x0"] = np.nan
    outcomes = {SpinnClassifier: y > 4, SpinnCox: np.c_[np.exp(-y / 2), rng.random(90) < 0.8]}
    shared = {"direct": True, "shrinkage": 0.5, "concavity": 0.0, "strength": 0.03}
    fit = kind(**quick | shared | settings).fit(X, outcomes.get(kind, y))
    (part,) = fit.predictor_.parts
    has = {"direct": part.direct is not None and part.direct.any(), "curves": part.curves}
    assert [name for name in has if has[name]] == expected.split()
    assert list(fit.categories_) == (["site"] if expected else [])

    def outputs(model):
        return getattr(model, "predict_proba", model.predict)(X).reshape(90, -1)

    fit.save(run := tmp_path / "run")
    for twin in (load(run), pickle.loads(pickle.dumps(fit))):
        np.testing.assert_allclose(outputs(twin), outputs(fit), rtol=1e-12)
        assert twin.best_params_ == fit.best_params_
        pd.testing.assert_frame_equal(twin.first_layer_, fit.first_layer_)
    inputs = {"features": X.iloc[:, :5].to_numpy("float32")}
    inputs["categories"] = X[["site"]].to_numpy(object)
    tensors = {name: tf.constant(table) for name, table in inputs.items()}
    saved_model = tf.saved_model.load(str(run / "saved_model" / "1"))
    served = {"keras": fit.model_(tensors), "saved_model": saved_model.serve(**tensors)}
    for form in ("onnx", "litert"):
        fit.export(tmp_path / form, format=form)
        served[form] = run_exported(form, tmp_path / form, inputs)
    for form, found in served.items():
        np.testing.assert_allclose(found, outputs(fit), atol=5e-5, err_msg=form)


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
