"""Training goes on after a load, a new size or a divergence, and in models with several outputs."""

import keras
import numpy as np
import pytest
from keras import callbacks, layers
from keras.optimizers import SGD, Adam, LossScaleOptimizer

from spinn_keras import ProximalCallback, ProximalOptimizer, SparseInputDense

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

RNG = np.random.default_rng(0)
X = RNG.normal(size=(256, 8)).astype("float32")
NOISE = 0.1 * RNG.normal(size=256)
Y = (X[:, :3] @ [2, -1, 0.5] + NOISE).astype("float32")
QUICK = {"batch_size": 32, "verbose": 0}


def linear(optimizer, run_eagerly=False, **settings):
    model = keras.Sequential([keras.Input((8,)), SparseInputDense(1, **settings)])
    model.compile(optimizer, "mse", run_eagerly=run_eagerly)
    return model


def support(model):
    return model.layers[0].get_support(indices=True).tolist()


def needs_cut(model):
    optimizer = ProximalOptimizer("sgd")
    optimizer.build(model.trainable_variables)
    return optimizer.is_cutting()


def test_a_cut_that_kept_every_input_is_over_until_the_weights_are_new(tmp_path):
    model = linear(ProximalOptimizer(Adam(0.03), cut_steps=60))
    (kernel, bias), y = model.get_weights(), X.sum(axis=1) + NOISE
    checkpoint = callbacks.ModelCheckpoint(tmp_path / "all.keras")
    model.fit(X, y, epochs=9, callbacks=[checkpoint], **QUICK)
    assert len(support(model)) == 8

    loaded = keras.models.load_model(tmp_path / "all.keras", compile=False)
    loaded.compile(Adam(), "mse")
    loaded.save_weights(tmp_path / "all.weights.h5")
    # This optimizer is built before its layer gets the weights.
    other = linear(ProximalOptimizer(SGD(1e-9)), run_eagerly=True)
    other.optimizer.build(other.trainable_variables)
    with pytest.warns(UserWarning, match="Skipping variable loading for optimizer"):
        other.load_weights(tmp_path / "all.weights.h5")
    other.fit(X[:32], y[:32], **QUICK)
    np.testing.assert_allclose(other.get_weights()[0], model.get_weights()[0], atol=1e-6)

    for each, weights in ((model, [kernel, bias + 1]), (loaded, [-kernel, bias])):
        assert not needs_cut(each)
        each.set_weights(weights)
        assert needs_cut(each)


@pytest.mark.parametrize("max_features", [None, 3])
def test_a_hasty_cut_goes_on_after_a_load_under_a_stock_optimizer(max_features, tmp_path):
    model = linear(Adam(0.03), run_eagerly=True, max_features=max_features)
    model.set_weights([np.float32([0, 0, 0, 0, 0, 1, 2, 3])[:, None] + 1e-3, np.ones(1)])
    with pytest.warns(UserWarning, match="ended too early"):
        model.fit(X[:32], Y[:32], callbacks=[ProximalCallback()], **QUICK)
    model.save(tmp_path / "hasty.keras")
    loaded = keras.models.load_model(tmp_path / "hasty.keras")
    assert len(support(loaded)) < 8
    loaded.compile(ProximalOptimizer("adam"), "mse", run_eagerly=True)
    loaded.train_on_batch(X, Y)
    assert loaded.layers[0].input_norms().all()

    model.set_weights([2 * each for each in model.get_weights()])
    assert not needs_cut(model)


def test_a_checkpoint_is_stock_under_a_loss_scale(tmp_path):
    model = linear(LossScaleOptimizer(Adam(), dynamic_growth_steps=1), True, strength=0.1)
    checkpoint = callbacks.ModelCheckpoint(tmp_path / "scaled.keras")
    model.fit(X[:64], Y[:64], callbacks=[ProximalCallback(), checkpoint], **QUICK)
    loaded = keras.models.load_model(tmp_path / "scaled.keras")
    for pair in zip(model.optimizer.variables, loaded.optimizer.variables, strict=True):
        np.testing.assert_array_equal(*map(keras.ops.convert_to_numpy, pair))


def test_a_fit_that_diverges_ends_on_the_best_weights_that_were_kept():
    model = linear(ProximalOptimizer(SGD(0.05), cut_steps=8), True, max_features=3)
    stopping = callbacks.EarlyStopping("loss", patience=9, restore_best_weights=True)
    blow_up = callbacks.LearningRateScheduler(lambda epoch, rate: rate if epoch < 3 else np.inf)
    with pytest.warns(UserWarning, match="diverged.*best epoch"):
        history = model.fit(X, Y, epochs=9, callbacks=[stopping, blow_up], **QUICK)
    assert len(history.epoch) == 4
    assert len(support(model)) == 3
    np.testing.assert_array_equal(model.get_weights()[0], stopping.best_weights[0])


def test_a_limit_that_falls_during_a_fit_holds_for_the_best_model(tmp_path):
    model = linear(ProximalOptimizer(SGD(0.05), cut_steps=8), True, max_features=3)

    def lower(epoch, logs):
        model.layers[0].max_features = 3 if epoch < 3 else 1

    judges = [
        callbacks.EarlyStopping("loss", patience=9, restore_best_weights=True),
        callbacks.ModelCheckpoint(tmp_path / "best.keras", "loss", save_best_only=True),
    ]
    lowering = callbacks.LambdaCallback(on_epoch_begin=lower)
    model.fit(X, Y, epochs=6, callbacks=[lowering, *judges], **QUICK)
    assert support(model) == support(keras.models.load_model(tmp_path / "best.keras")) == [0]


def test_a_layer_under_an_output_with_no_loss_keeps_no_callback_waiting():
    inputs = keras.Input((8,))
    trained, idle = SparseInputDense(1, max_features=3), SparseInputDense(1, max_features=2)
    model = keras.Model(inputs, {"y": trained(inputs), "other": idle(inputs)})
    optimizer = ProximalOptimizer(SGD(0.05), cut_steps=8)
    model.compile(optimizer, {"y": "mse"}, run_eagerly=True)
    stopping = callbacks.EarlyStopping("loss", min_delta=100, patience=1)
    with pytest.warns(UserWarning, match="Gradients do not exist"):
        history = model.fit(X, {"y": Y}, epochs=9, callbacks=[stopping], **QUICK)
    assert len(history.epoch) < 6
    assert trained.get_support().sum() == 3
    assert idle.get_weights()[0].all()


def test_a_layer_frozen_since_the_last_fit_is_not_cut():
    model = keras.Sequential([selector := SparseInputDense(2, strength=0.0), layers.Dense(1)])
    model.compile(ProximalOptimizer("sgd"), "mse", run_eagerly=True)
    model.fit(X[:32], Y[:32], **QUICK)
    selector.trainable, selector.max_features = False, 1
    model.fit(X[:32], Y[:32], **QUICK)
    assert selector.input_norms().all()
    assert not model.optimizer.is_cutting()


def test_each_output_is_brought_to_its_own_level(tmp_path):
    inputs = keras.Input((8,))
    hidden = SparseInputDense(4, max_features=3)(inputs)
    model = keras.Model(inputs, [layers.Dense(1)(hidden), layers.Dense(1)(hidden)])
    model.compile(ProximalOptimizer(Adam(0.01), cut_steps=400), ["mse", "mse"])
    model.fit(X, [300 + Y, Y - 100], epochs=55, **QUICK)
    means = [each.mean() for each in model.predict(X, verbose=0)]
    np.testing.assert_allclose(means, [300, -100], atol=2)
    assert model.layers[1].get_support(indices=True).tolist() == [0, 1, 2]

    model.save(tmp_path / "heads.keras")
    loaded = keras.models.load_model(tmp_path / "heads.keras")
    assert int(loaded.optimizer.iterations) == int(model.optimizer.iterations)
