import keras
import numpy as np
import pytest
import tensorflow as tf
from keras.optimizers import SGD, Adam, AdamW, LossScaleOptimizer, RMSprop
from keras.optimizers.schedules import CosineDecay, PiecewiseConstantDecay
from sklearn.linear_model import Lasso

from spinn_keras import ProximalCallback, ProximalOptimizer, SparseInputDense

pytestmark = pytest.mark.filterwarnings("error:.*without its penalty", "ignore:.*can escape")

RNG = np.random.default_rng(0)
X = RNG.normal(size=(256, 8)).astype("float32")
Y = (X[:, :3] @ [2, -1, 0.5] + 0.1 * RNG.normal(size=256)).astype("float32")


def linear_model(optimizer, strength=0.4, **options):
    model = keras.Sequential([keras.Input((8,)), SparseInputDense(1, strength=strength)])
    model.compile(optimizer, "mse", **options)
    return model


def train(model, steps, batch_size=256, x=X, y=Y, epochs=1, callbacks=None):
    rows = np.concatenate([np.random.default_rng(n).permutation(len(x)) for n in range(8)])
    batches = tf.data.Dataset.from_tensor_slices((x[rows], y[rows])).batch(batch_size)
    callbacks = [ProximalCallback()] if callbacks is None else callbacks
    return model.fit(
        batches.cache().repeat(),
        steps_per_epoch=steps,
        epochs=epochs,
        callbacks=callbacks,
        shuffle=False,
        verbose=0,
    ).history


def kernel_of(model):
    return model.layers[0].kernel.numpy()


def decay(rate):
    return CosineDecay(rate, 400)


OPTIMIZERS = {
    "sgd": lambda: SGD(decay(0.05)),
    "momentum": lambda: SGD(decay(0.01), momentum=0.9),
    "nesterov": lambda: SGD(decay(0.01), momentum=0.9, nesterov=True),
    "adam": lambda: Adam(decay(0.05)),
    "amsgrad": lambda: Adam(decay(0.05), amsgrad=True),
    "adamw": lambda: AdamW(decay(0.05)),
    "rmsprop": lambda: RMSprop(decay(0.05)),
    "centered": lambda: RMSprop(decay(0.005), momentum=0.8, centered=True),
    "adamax": lambda: keras.optimizers.Adamax(decay(0.1)),
    "nadam": lambda: keras.optimizers.Nadam(decay(0.05)),
    "adagrad": lambda: keras.optimizers.Adagrad(decay(0.5)),
    "accumulated": lambda: Adam(decay(0.1), gradient_accumulation_steps=2),
    "loss_scaled": lambda: LossScaleOptimizer(Adam(decay(0.05))),
}


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_minibatches_reach_the_lasso_under_every_optimizer(name):
    model = linear_model(OPTIMIZERS[name](), steps_per_execution=100)
    history = train(model, steps=400, batch_size=128)

    # scikit-learn halves the squared error.
    expected = Lasso(alpha=0.2).fit(X, Y).coef_
    np.testing.assert_allclose(kernel_of(model)[:, 0], expected, atol=0.02)
    assert model.layers[0].get_support(indices=True).tolist() == [0, 1, 2]
    assert history["active_inputs"] == [3]


def test_adam_finds_the_group_lasso_where_gradients_differ_within_a_group():
    # With XᵀX / n = I the solution is known: the true rows, shrunk as a group.
    x = (np.linalg.qr(X)[0] * 16).astype("float32")
    truth = np.zeros((8, 2), "float32")
    truth[0], truth[5], truth[2] = [2, 0.1], [-0.5, 0.02], [0.1, 0.1]
    layer = SparseInputDense(2, strength=0.3, group_ratio=1, groups=[[0, 5]], use_bias=False)
    model = keras.Sequential([layer])
    model.compile(Adam(decay(0.05)), "mse", steps_per_execution=100, jit_compile=True)
    train(model, steps=400, x=x, y=x @ truth)

    expected = truth * (1 - 0.3 * np.sqrt(2) / np.linalg.norm(truth[[0, 5]]))
    expected[2] = 0
    np.testing.assert_allclose(kernel_of(model), expected, atol=1e-3)


@pytest.mark.parametrize("optimizer", [SGD, RMSprop])
def test_small_batches_revive_no_dropped_input_until_the_strength_falls(optimizer):
    noisy = Y + np.random.default_rng(1).normal(size=256).astype("float32")
    model = linear_model(optimizer(0.01), steps_per_execution=50)
    history = train(model, 50, batch_size=8, y=noisy, epochs=12)
    assert np.mean(history["active_inputs"][-6:]) < 3.5
    assert model.layers[0].get_support()[:3].all()
    model.layers[0].strength = 0.0
    assert train(model, 50, batch_size=8, y=noisy)["active_inputs"] == [8]


def proximal_descent(kernel, bias, rates, strength=0.4):
    for rate in rates:
        error = X @ kernel + bias - Y[:, None]
        moved = kernel - rate * 2 * X.T @ error / len(X)
        kernel = np.sign(moved) * np.maximum(np.abs(moved) - rate * strength, 0)
        bias = bias - rate * 2 * error.mean()
    return kernel


@pytest.mark.parametrize(
    "options", [{"steps_per_execution": 4}, {"jit_compile": True}, {"run_eagerly": True}], ids=str
)
def test_each_step_uses_the_rate_that_the_schedule_gave_it(options):
    model = linear_model(SGD(PiecewiseConstantDecay([0, 2], [0.2, 0.01, 0.1])), **options)
    expected = proximal_descent(*model.get_weights(), rates=[0.2, 0.01, 0.01, 0.1])
    train(model, steps=4)
    np.testing.assert_allclose(kernel_of(model), expected, atol=1e-5)


def test_accumulating_a_gradient_shrinks_nothing():
    model = linear_model(SGD(0.1, gradient_accumulation_steps=3), run_eagerly=True)
    expected = proximal_descent(*model.get_weights(), rates=[0.1, 0.1])
    train(model, steps=8)
    np.testing.assert_allclose(kernel_of(model), expected, atol=1e-5)


def test_it_follows_a_rate_that_a_callback_lowers():
    model = linear_model(SGD(0.1))
    expected = proximal_descent(*model.get_weights(), rates=[0.1, 0.1, 0.05])
    plateau = keras.callbacks.ReduceLROnPlateau("loss", factor=0.5, patience=1, min_delta=100)
    train(model, steps=1, epochs=3, callbacks=[plateau, ProximalCallback()])
    np.testing.assert_allclose(kernel_of(model), expected, atol=1e-5)


def test_the_callback_leaves_the_stock_optimizer_even_after_a_fit_that_raised():
    optimizer = SGD(0.2)
    model = linear_model(optimizer, run_eagerly=True)
    failing = keras.callbacks.LambdaCallback(on_epoch_end=lambda epoch, logs: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        train(model, steps=1, callbacks=[ProximalCallback(), failing])
    assert train(model, steps=10)["active_inputs"] == [3]
    assert model.optimizer is optimizer and optimizer.iterations == 11
    with pytest.warns(UserWarning, match="without its penalty"):
        train(model, steps=1, callbacks=[])
    assert model.layers[0].get_support().all()


def test_a_loop_of_ones_own_follows_a_new_strength_without_tracing():
    model, optimizer = linear_model("sgd"), ProximalOptimizer(SGD(0.1))
    start = model.get_weights()

    @tf.function
    def step():
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean((model(X)[:, 0] - Y) ** 2)
        optimizer.apply_gradients(
            zip(tape.gradient(loss, model.weights), model.weights, strict=True)
        )

    for model.layers[0].strength in (0.4, 3.0):
        model.set_weights(start)
        step(), step()
        expected = proximal_descent(*start, [0.1, 0.1], model.layers[0].strength)
        np.testing.assert_allclose(kernel_of(model), expected, atol=1e-5)


def test_checkpoints_are_sparse_and_train_on_and_best_weights_come_back(tmp_path):
    model = linear_model(Adam(0.1))
    checkpoint = keras.callbacks.ModelCheckpoint(tmp_path / "{epoch}.keras")
    stopping = keras.callbacks.EarlyStopping("loss", min_delta=100, restore_best_weights=True)
    train(model, steps=40, epochs=5, callbacks=[ProximalCallback(), checkpoint, stopping])
    first, second = (keras.models.load_model(tmp_path / f"{n}.keras") for n in (1, 2))

    np.testing.assert_array_equal(kernel_of(model), kernel_of(first))
    assert train(first, steps=40)["active_inputs"] == [3]
    np.testing.assert_allclose(kernel_of(first), kernel_of(second), atol=1e-5)


@pytest.mark.parametrize("dtype", ["float64", "mixed_float16"])
def test_dropped_inputs_are_exactly_zero_and_change_no_prediction(dtype):
    x = np.random.default_rng(1).normal(size=(256, 21))
    x[:, 1] = 0
    layer = SparseInputDense(4, "tanh", strength=0.1, dtype=dtype)
    model = keras.Sequential([layer, keras.layers.Dense(1, dtype=dtype)])
    model.compile(LossScaleOptimizer(AdamW(0.03, 0.1)), "mse", steps_per_execution=100)
    train(model, steps=300, batch_size=64, x=x, y=np.tanh(2 * x[:, 0]))

    assert layer.get_support(indices=True).tolist() == [0]
    changed = np.hstack([x[:, :1], 100 + x[:, 1:]])
    np.testing.assert_array_equal(model(changed), model(x))


def test_it_finds_nested_and_late_layers_and_leaves_frozen_ones():
    class Block(keras.layers.Layer):
        def build(self, input_shape):
            self.pruner = SparseInputDense(1, strength=100.0, name="pruner")

        def call(self, inputs):
            return self.pruner(inputs)

    class Network(keras.Model):
        def __init__(self):
            super().__init__()
            self.frozen = SparseInputDense(4, strength=100.0, trainable=False, name="frozen")
            self.head = keras.Sequential([Block()])

        def call(self, inputs):
            return self.head(self.frozen(inputs))

    model = Network()
    model.compile(SGD(0.1), "mse")
    history = train(model, steps=2)
    assert (history["frozen_active_inputs"], history["pruner_active_inputs"]) == ([8], [0])
    assert history["active_inputs"] == [8]


@pytest.mark.parametrize("ratio", [0.0, 1.0])
def test_training_from_a_zero_kernel_stays_finite(ratio):
    model = linear_model(Adam(0.1), run_eagerly=True)
    layer = model.layers[0]
    layer.kernel.assign(np.zeros((8, 1)))
    layer.group_ratio = ratio
    for layer.strength in (0.0, 0.4):
        history = train(model, steps=2, x=X * (np.arange(8) < 7))
        assert np.isfinite([*history["loss"], *kernel_of(model).flat]).all()
        assert layer.get_support()[[0, 7]].tolist() == [True, False]


class SignSGD(SGD):
    def update_step(self, gradient, variable, learning_rate):
        super().update_step(tf.sign(gradient), variable, learning_rate)


@pytest.mark.parametrize(
    ("optimizer", "message"),
    [
        (lambda: Adam(use_ema=True), "use_ema=False"),
        (lambda: LossScaleOptimizer(Adam(use_ema=True)), "use_ema=False"),
        (lambda: SGD(momentum=1.0), "below 1"),
        (keras.optimizers.Lion, "optimizer=Lion"),
        (SignSGD, "optimizer=SignSGD"),
    ],
)
def test_an_unsupported_optimizer_is_refused(optimizer, message):
    with pytest.raises(ValueError, match=message):
        train(linear_model(optimizer()), steps=1)


def test_a_model_without_a_sparse_layer_is_refused():
    model = keras.Sequential([keras.layers.Dense(1)])
    model.compile("sgd", "mse")
    with pytest.raises(ValueError, match="needs a model with a `SparseInputDense`"):
        train(model, steps=1)
