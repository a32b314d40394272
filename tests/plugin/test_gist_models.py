import keras
import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from keras.layers import Dense
from sklearn.linear_model import Lasso, LogisticRegression

from spinn_keras import GISTModel, GISTSequential, ProximalCallback, SparseInputDense

pytestmark = pytest.mark.filterwarnings("error::UserWarning", "ignore:.*can escape")

RNG = np.random.default_rng(0)
X = RNG.normal(size=(100, 8)).astype("float32")
Y = (X[:, :3] @ [2, -1, 0.5] + 0.1 * RNG.normal(size=100)).astype("float32")


def linear_model(*more_layers, **options):
    model = GISTSequential([SparseInputDense(1, strength=0.4), *more_layers])
    model.compile(loss="mse", **options)
    return model


def coefficients(model):
    return model.layers[0].kernel.numpy()[:, 0]


def lasso(x=X, y=Y, strength=0.4, sample_weight=None):
    return Lasso(alpha=strength / 2, tol=1e-8).fit(x.astype(float), y, sample_weight).coef_


def test_the_default_fit_finds_the_useful_input_and_exports(tmp_path, capsys):
    x = np.random.default_rng(1).normal(size=(100, 21)).astype("float32")
    x[:, 1] = 0
    y = np.tanh(2 * x[:, 0])
    layer = SparseInputDense(4, "tanh", strength=0.05)
    model = GISTSequential([keras.Input((21,)), layer, Dense(1, kernel_regularizer="l2")])
    model.compile(loss="mse", metrics=["mse"])
    history = model.fit(x, y, epochs=50, validation_data=(x, y), verbose=2).history

    assert model.stop_reason == "converged"
    assert "Training stopped (converged)" in capsys.readouterr().out
    assert len(history["loss"]) < 10
    assert layer.get_support(indices=True).tolist() == [0]
    assert history["active_inputs"][-1] == 1
    assert history["mse"][-1] < 0.02 < history["loss"][-1]
    assert history["val_loss"] == pytest.approx(history["loss"], rel=1e-5)

    model.export(tmp_path / "served", verbose=False)
    changed = np.hstack([x[:, :1], 100 + x[:, 1:]])
    served = tf.saved_model.load(str(tmp_path / "served"))
    np.testing.assert_allclose(served.serve(changed), model(x), atol=1e-6)


def test_strength_changes_between_fits_without_tracing():
    traces = []

    def loss(y, prediction):
        traces.append(None)
        return keras.losses.mean_squared_error(y, prediction)

    model = linear_model()
    model.compile(loss=loss, jit_compile=True)
    model.fit(X, Y, epochs=5, verbose=0)
    traces.clear()
    for strength in (100.0, 0.0, 1.5):
        model.layers[0].strength = strength
        model.fit(X, Y, epochs=5, verbose=0, callbacks=[ProximalCallback()])
        expected = lasso(strength=max(strength, 1e-4))
        np.testing.assert_allclose(coefficients(model), expected, atol=2e-3)
    assert not traces


def test_sample_weights_data_frames_and_a_validation_split():
    weights = RNG.uniform(0, 2, size=100)
    weights /= weights[:80].mean()
    model = linear_model()
    history = model.fit(
        pd.DataFrame(X), Y, sample_weight=weights, validation_split=0.2, epochs=5, verbose=0
    )
    expected = lasso(X[:80], Y[:80], sample_weight=weights[:80])
    np.testing.assert_allclose(coefficients(model), expected, atol=2e-3)
    assert "val_loss" in history.history


def test_class_weights_on_a_dataset_of_one_batch():
    labels, weights = (Y > 1).astype("int32"), {0: 1.0, 1: 3.0}
    model = GISTSequential([SparseInputDense(1, strength=0.05)])
    model.compile(loss=keras.losses.BinaryCrossentropy(from_logits=True))
    model.fit(tf.data.Dataset.from_tensors((X, labels)), class_weight=weights, epochs=5, verbose=0)

    reference = LogisticRegression(
        C=1 / (0.05 * len(X)), solver="saga", l1_ratio=1, class_weight=weights, tol=1e-6
    )
    if reference.get_params().get("penalty") == "l2":  # scikit-learn before 1.8
        reference.set_params(penalty="elasticnet")
    reference.set_params(max_iter=10_000).fit(X, labels)
    np.testing.assert_allclose(coefficients(model), reference.coef_[0], atol=1e-2)


def test_minibatches_get_one_iteration_each():
    model = linear_model(steps_per_execution=2)
    batches = tf.data.Dataset.from_tensor_slices((X, Y)).batch(50)
    model.fit(batches, epochs=3, verbose=0)
    model.fit(X, Y, batch_size=50, epochs=3, verbose=0)
    assert (int(model.optimizer.iterations), model.stop_reason) == (12, "epochs")
    np.testing.assert_allclose(coefficients(model), lasso(), atol=0.2)


def test_a_one_hot_column_is_in_or_out_as_a_whole_in_a_deep_classifier():
    rng = np.random.default_rng(2)
    useful, useless = rng.integers(3, size=(2, 150))
    x = np.zeros((150, 6))
    x[:, 0::2], x[:, 1::2] = np.eye(3)[useful], np.eye(3)[useless]
    selector = SparseInputDense(4, "tanh", strength=0.03, group_ratio=1, groups=list("ababab"))
    pruner = SparseInputDense(4, "tanh", strength=0.03, name="pruner")
    inputs = keras.Input((6,))
    outputs = Dense(3, "softmax", kernel_regularizer="l2")(pruner(selector(inputs)))
    model = GISTModel(inputs, outputs)
    model.compile(loss="sparse_categorical_crossentropy", metrics=["accuracy"], tolerance=None)
    history = model.fit(x, useful, epochs=3, verbose=0).history

    assert selector.get_support(indices=True).tolist() == [0, 2, 4]
    assert history["pruner_active_inputs"][-1] < 4
    assert history["accuracy"][-1] == 1


def test_a_functional_model_saves_loads_and_goes_on_where_it_was(tmp_path):
    left, right = keras.Input((4,)), keras.Input((4,))
    frozen = SparseInputDense(2, strength=100.0, trainable=False)
    nested = keras.Sequential([SparseInputDense(2, "tanh", activity_regularizer="l2")])
    hidden = keras.layers.Concatenate()([nested(left), frozen(right)])
    model = GISTModel([left, right], [Dense(1, name="a")(hidden), Dense(1, name="b")(hidden)])
    model.compile(loss=["mse", "huber"], tolerance=None, iterations_per_epoch=3, run_eagerly=True)
    data = [X[:, :4], X[:, 4:]], [Y, -Y]
    model.fit(*data, verbose=0)
    model.save(tmp_path / "model.keras")
    loaded = keras.models.load_model(tmp_path / "model.keras")

    assert isinstance(loaded, GISTModel)
    expected = model.fit(*data, epochs=2, verbose=0).history
    history = loaded.fit(*data, epochs=2, verbose=0).history
    assert history["loss"] == pytest.approx(expected["loss"], rel=1e-5)
    assert history["a_loss"] == pytest.approx(expected["a_loss"], rel=1e-5)
    assert history["loss"][-1] < 100
    assert frozen.get_support().all()


@keras.saving.register_keras_serializable("tests")
class Subclassed(GISTModel):
    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.selector = SparseInputDense(1, strength=0.4)

    def call(self, inputs):
        return self.selector(inputs)


def test_subclasses_work_beside_functional_models(tmp_path):
    class FromGraph(GISTModel):
        def __init__(self):
            inputs = keras.Input((8,))
            super().__init__(inputs, SparseInputDense(1)(inputs))

    inputs = keras.Input((8,))
    for graph in (GISTModel(inputs=inputs, outputs=Dense(1)(inputs)), FromGraph()):
        assert isinstance(graph, GISTModel)
        assert graph(X).shape == (100, 1)
    assert FromGraph.__bases__ == (GISTModel,)

    @keras.saving.register_keras_serializable("tests")
    class OwnStep(GISTModel):
        pass

    OwnStep(inputs, Dense(1)(inputs)).save(tmp_path / "graph.keras")
    assert isinstance(keras.models.load_model(tmp_path / "graph.keras"), OwnStep)

    model = Subclassed()
    model.compile(loss="mse", step_rule="barzilai_borwein", run_eagerly=True)
    model(X)
    model.save(tmp_path / "untrained.keras")
    loaded = keras.models.load_model(tmp_path / "untrained.keras")
    loaded.fit(X, Y, epochs=5, verbose=0)
    assert loaded.optimizer.step_rule == "barzilai_borwein"
    np.testing.assert_allclose(coefficients(loaded), lasso(), atol=2e-3)


def test_it_says_why_it_stopped():
    model = linear_model(tolerance=0.0, iterations_per_epoch=2)
    assert model.stop_reason is None
    with pytest.warns(UserWarning, match="did not converge"):
        model.fit(X, Y, verbose=0)
    assert model.stop_reason == "epochs"

    stopping = keras.callbacks.EarlyStopping("loss", min_delta=100, restore_best_weights=True)
    plateau = keras.callbacks.ReduceLROnPlateau("loss", factor=0.5, patience=0, min_delta=100)
    model.fit(X, Y, epochs=5, verbose=0, callbacks=[stopping, plateau])
    assert model.stop_reason == "callback"
    assert float(model.optimizer.learning_rate) == 0.5

    model.fit(X, Y, epochs=100, verbose=0)
    assert model.stop_reason == "stalled"

    before = coefficients(model)
    with pytest.warns(UserWarning, match="not finite"):
        model.fit(X, Y * np.nan, epochs=5, verbose=0)
    assert model.stop_reason == "not_finite"
    np.testing.assert_array_equal(coefficients(model), before)


def test_later_minibatches_do_not_hide_a_bad_one():
    model, y = linear_model(), np.where(np.arange(100) == 0, np.nan, Y)
    with pytest.warns(UserWarning, match="not finite"):
        history = model.fit(X, y, batch_size=50, shuffle=False, epochs=3, verbose=0)
    assert (model.stop_reason, history.epoch) == ("not_finite", [0])
    assert np.isfinite(coefficients(model)).all()


def test_momentum_that_overshoots_the_domain_of_the_loss_restarts():
    start = keras.initializers.Constant(50)
    model = GISTSequential([SparseInputDense(1, strength=0.01, bias_initializer=start)])
    model.compile(loss=lambda y, mean: mean - 0.2 * keras.ops.sqrt(mean), tolerance=1e-2)
    model.fit(0 * X, Y, epochs=10, verbose=0)
    assert model.stop_reason != "not_finite"
    assert float(model.layers[0].bias[0]) == pytest.approx(0.01, rel=0.1)


@pytest.mark.parametrize(
    ("layer", "message"),
    [
        (lambda: keras.layers.Dropout(0.5, name="drop"), r"layer 'drop' \(Dropout\)"),
        (lambda: keras.layers.BatchNormalization(), r"\(BatchNormalization\)"),
        (lambda: keras.Sequential([keras.layers.GaussianNoise(0.1)]), r"\(GaussianNoise\)"),
        (lambda: keras.layers.Lambda(lambda x: x + keras.random.normal((1,))), "a random draw"),
        (lambda: keras.layers.Lambda(lambda x: x + tf.random.normal((1,))), "RandomStandard"),
        (lambda: Dense(1, kernel_constraint="non_neg"), "weight constraints"),
    ],
)
def test_layers_that_defeat_the_line_search_are_refused(layer, message):
    with pytest.raises(ValueError, match=message):
        linear_model(layer()).fit(X, Y, verbose=0)


def test_inactive_random_layers_and_mixed_dtypes_are_accepted():
    frozen = keras.layers.BatchNormalization(trainable=False)
    model = linear_model(
        keras.layers.Dropout(0.0), frozen, Dense(1, dtype="float64"), run_eagerly=True
    )
    losses = [model.train_on_batch(X, Y) for _ in range(3)]
    assert losses[0] > losses[-1]


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("optimizer", "adam"),
        ("step_rule", "newton"),
        ("first_step", 0),
        ("shrink", 1),
        ("sufficient_decrease", 0),
        ("tolerance", -1),
        ("iterations_per_epoch", 0),
    ],
)
def test_a_bad_option_is_named(name, value):
    with pytest.raises(ValueError, match=f"`{name}`.*Received: {name}="):
        linear_model(**{name: value})


def test_another_backend_is_refused(monkeypatch):
    model = GISTSequential([SparseInputDense(1)])
    monkeypatch.setattr(keras.backend, "backend", lambda: "jax")
    with pytest.raises(RuntimeError, match="`GISTSequential` needs the TensorFlow backend"):
        model.compile(loss="mse")
