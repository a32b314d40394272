"""The layer as it comes, among groups and stock callbacks."""

import warnings
from functools import partial
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import callbacks, layers
from keras.constraints import NonNeg
from keras.optimizers import SGD, Adam, AdamW, RMSprop
from packaging.version import Version

from spinn_keras import (
    GISTSequential,
    ProximalCallback,
    ProximalOptimizer,
    SparseInputDense,
    groups_of,
)
from spinn_keras.layers.settings import AUTO
from spinn_keras.optimizers.evidence import Evidence
from spinn_keras.optimizers.gradient_record import Reading
from spinn_keras.optimizers.gradual_cut import Cut, Plan, Stage
from spinn_keras.optimizers.kernel_rows import Rows

pytestmark = pytest.mark.filterwarnings("error::UserWarning:spinn_keras")

RNG = np.random.default_rng(0)
X = RNG.normal(size=(1600, 30)).astype("float32")
Y = (X[:, 5] + np.abs(X[:, 17]) + X[:, 5] * X[:, 9] + 0.3 * RNG.normal(size=1600)).astype("float32")
QUICK = {"batch_size": 32, "epochs": 20, "verbose": 0}


def network(optimizer, *middle, units=16, **settings):
    selector = SparseInputDense(units, "relu", **settings)
    model = keras.Sequential([keras.Input((30,)), selector, *middle, layers.Dense(1)])
    model.compile(optimizer, "mse", steps_per_execution=50)
    return model, selector


def support(model):
    return model.layers[0].get_support(indices=True).tolist()


@pytest.mark.parametrize("scale", [0.01, 100])
def test_the_default_finds_the_inputs_under_normalisation_on_any_scale(scale):
    model, _ = network(Adam(3e-3), layers.BatchNormalization())
    history = model.fit(X, scale * Y, callbacks=[ProximalCallback()], **QUICK).history
    assert support(model) == [5, 9, 17]
    # A straight line would leave over half of the variance.
    assert history["loss"][-1] < 0.3 * scale**2 * Y.var()


def test_the_default_finds_the_inputs_of_a_target_far_from_zero():
    model, _ = network(Adam(3e-3), units=32)
    settings = QUICK | {"epochs": 40}
    history = model.fit(X, Y - 100, callbacks=[ProximalCallback()], **settings).history
    assert support(model) == [5, 9, 17]
    # A straight line would leave over half of the variance.
    assert history["loss"][-1] < 0.35 * Y.var()


@pytest.mark.parametrize(
    ("optimizer", "level", "scale"),
    [
        (partial(SGD, momentum=0.9), 23, 6),
        (partial(SGD, momentum=0.9), 2e5, 4e4),
        (Adam, 0.997, 0.002),
        (partial(AdamW, weight_decay=0.1), 1013, 0.1),
        (RMSprop, 0, 1e-4),
    ],
)
def test_the_default_finds_the_inputs_of_a_raw_target_under_another_layer(optimizer, level, scale):
    model, _ = network(optimizer(), layers.Dense(16, "relu"), units=32)
    history = model.fit(X, level + scale * Y, callbacks=[ProximalCallback()], **QUICK).history
    assert support(model) == [5, 9, 17]
    assert history["loss"][-1] < 0.2 * scale**2 * Y.var()


def test_the_output_keeps_its_constraints_while_it_is_brought_to_the_target():
    limits = {"kernel_constraint": NonNeg(), "bias_constraint": NonNeg()}
    model = keras.Sequential([SparseInputDense(8), layers.Dense(1, **limits)])
    model.compile(ProximalOptimizer("adam"), "mse")
    for _ in range(20):
        model.train_on_batch(X[:32], Y[:32] - 100)
        assert all((each >= 0).all() for each in model.layers[-1].get_weights())


def test_the_search_for_a_far_level_leaves_adam_as_quick_as_on_a_centred_target():
    def velocity(y):
        model, _ = network(ProximalOptimizer(Adam(3e-3), cut_steps=1000))
        with pytest.warns(UserWarning, match="ended too early"):
            model.fit(X, y, **QUICK | {"epochs": 6})
        *_, of_last_kernel, _ = (v for v in model.optimizer.variables if "velocity" in v.name)
        return of_last_kernel.numpy().mean()

    assert velocity(Y - 1000) < 30 * velocity(Y)


@pytest.mark.parametrize(("n_inputs", "stay"), [(100, [0, 1, 2]), (3000, [0, 1])])
def test_among_thousands_of_inputs_a_row_must_be_larger_to_stay_by_its_size(n_inputs, stay):
    (selector := SparseInputDense(1)).build((None, n_inputs))
    kernel = np.r_[1, 0.25, 0.1, np.full(n_inputs - 3, 1e-3)].astype("float32")[:, None]
    # The first row stands ten standard errors from zero, and the others within chance.
    ones, rows = tf.ones(n_inputs), Rows.of(selector)
    known = {"scales": ones, "effects": ones, "certainty": 5.0, "batches": tf.constant(4.0)}
    evidence = Evidence(rows, Reading(**dict.fromkeys(Reading._fields) | known), kernel, ones)
    numbers = tf.constant([0.9, n_inputs, 0, 100, 1000, 4, AUTO], "float32")
    stage = Stage.of(rows, Cut(*numbers[:3]), numbers[3], Plan(*numbers[4:6]), numbers[6])
    assert np.flatnonzero(evidence.standing > 1).tolist() == [0]
    assert np.flatnonzero(evidence.matters(stage.quiet)).tolist() == stay


def test_a_group_of_many_labels_must_be_larger_to_stay_by_its_size():
    (selector := SparseInputDense(1)).build((None, 100))
    kernel = np.r_[1, 0.07, 0.07, 0.1, np.full(96, 1e-3)].astype("float32")[:, None]
    labels = tf.constant(np.r_[0, 0, 100, 100, np.zeros(96)], "float32")
    ones, rows = tf.ones(100), Rows.of(selector)._replace(table_rows=labels)
    known = {"scales": ones, "effects": ones, "certainty": 5.0, "batches": tf.constant(4.0)}
    evidence = Evidence(rows, Reading(**dict.fromkeys(Reading._fields) | known), kernel, ones)
    assert np.flatnonzero(evidence.matters(1.0)).tolist() == [0, 1, 3]


def test_thousands_of_faded_rows_neither_predict_together_nor_vanish_before_the_end():
    rng = np.random.default_rng(0)
    x = (rng.normal(size=(96, 3000)) + rng.normal(size=(96, 30)).repeat(100, 1)).astype("float32")
    y = x[:, ::500].sum(axis=1) / 3 + rng.normal(size=96) / 2
    x[:, -1] = 0
    selector, kernels = SparseInputDense(16, "relu"), []
    model = keras.Sequential([keras.Input((3000,)), selector, layers.Dense(1)])
    model.compile(ProximalOptimizer("adam"), "mse")
    model.optimizer.plan_cut(900, steps_per_epoch=3)
    for _ in range(280):
        for rows in rng.permutation(96).reshape(3, 32):
            model.train_on_batch(x[rows], y[rows])
        kernels.append(model.get_weights()[0])
    shares = []
    for kernel in kernels[200:]:
        assert kernel.any(axis=1).all()
        faded = np.argsort(np.linalg.norm(kernel, axis=1))[:-100]
        shares.append(np.std(x[:, faded] @ kernel[faded]) / np.std(x @ kernel))
    assert np.median(shares) < 0.05


def test_an_even_effect_with_units_of_its_own_stays_under_normalisation():
    rng = np.random.default_rng(55)
    x = rng.normal(size=(2000, 100)).astype("float32")
    y = x[:, 5] + np.abs(x[:, 17]) + x[:, 5] * x[:, 40] + 0.3 * rng.normal(size=2000)
    keras.utils.set_random_seed(5)
    above = [layers.BatchNormalization(), layers.Dense(1)]
    model = keras.Sequential([keras.Input((100,)), SparseInputDense(32, "relu"), *above])
    model.compile(Adam(3e-3), "mse", steps_per_execution=32)
    model.fit(x, y, 64, 60, verbose=0, callbacks=[ProximalCallback()])
    assert support(model) == [5, 17, 40]


@pytest.mark.parametrize("goal", [AUTO, 3])
def test_only_a_first_cut_begins_with_little_shrinkage(goal):
    rows = Rows.of(network("sgd")[1])

    def onset(progress, reached):
        numbers = tf.constant([progress, 30, reached, 100, 1000, 50, goal], "float32")
        stage = Stage.of(rows, Cut(*numbers[:3]), numbers[3], Plan(*numbers[4:6]), numbers[6])
        return float(stage.onset)

    assert onset(0.01, reached=0) < 0.5
    assert onset(0.9, reached=0) == onset(0.01, reached=5) == 1


def test_the_default_finds_the_inputs_of_prices_after_a_min_max_scaler():
    model, _ = network(ProximalOptimizer(Adam(3e-3), cut_steps=900), units=32)
    model.fit((X - X.min(0)) / np.ptp(X, axis=0), 3e5 + 5e4 * Y, **QUICK)
    assert support(model) == [5, 9, 17]


def test_on_full_batches_the_default_drops_the_noise():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(400, 100)).astype("float32")
    y = x[:, 5] + np.tanh(2 * x[:, 9]) - x[:, 17] + 0.5 * rng.normal(size=400)
    model = keras.Sequential([keras.Input((100,)), SparseInputDense(32, "relu"), layers.Dense(1)])
    model.compile(ProximalOptimizer("adam"), "mse")
    model.optimizer.plan_cut(400, steps_per_epoch=1)
    for _ in range(420):
        model.train_on_batch(x, y)
    assert {5, 9, 17} <= set(support(model)) and len(support(model)) <= 6


def held_out_r2(x, y, loss):
    """That of the default after training on the first 320 rows."""
    x = ((x - x.mean(axis=0)) / x.std(axis=0)).astype("float32")
    last = layers.Dense(1, None if loss == "mse" else "sigmoid")
    model = keras.Sequential([keras.Input(x.shape[1:]), SparseInputDense(32, "relu"), last])
    model.compile(ProximalOptimizer(Adam(3e-3)), loss, steps_per_execution=10)
    model.fit(x[:320], y[:320], epochs=50, verbose=0)
    return 1 - np.mean((model(x[320:]).numpy()[:, 0] - y[320:]) ** 2) / y.var()


def test_the_default_keeps_enough_of_many_correlated_inputs():
    scores = []
    for rng in map(np.random.default_rng, range(3)):
        # One factor moves all inputs, and each of the five that matter moves 30 of them.
        factors, shared = rng.normal(size=(1320, 5)), 2.5 * rng.normal(size=(1320, 1))
        x = shared + np.tile(factors, 30) + rng.normal(0, 0.5, (1320, 150))
        y = factors @ [1, -1, 1, -1, 1] + rng.normal(0, 0.8, 1320)
        scores.append(held_out_r2(x, y, "mse"))
    assert np.median(scores) > 0.6


def test_inputs_that_are_rarely_large_do_not_drive_out_the_others():
    rng = np.random.default_rng(1)
    x = rng.exponential(size=(1320, 60)) * (rng.random((1320, 60)) < np.geomspace(0.5, 0.01, 60))
    y = x[:, :30] @ np.tile([3, -3], 15) + rng.logistic(size=1320) > 0
    assert held_out_r2(x, y.astype("float32"), "binary_crossentropy") > 0.15


def test_columns_of_rounding_errors_do_not_upset_the_cut():
    x = X.copy()
    x[:, 20:] *= np.logspace(-12, -18, 10, dtype="float32")
    model, _ = network(Adam(3e-3))
    model.fit(x, Y / 100, callbacks=[ProximalCallback()], **QUICK)
    assert support(model) == [5, 9, 17]


def test_on_pure_noise_the_default_mostly_keeps_only_the_input_that_it_must():
    sizes = []
    for noise in np.random.default_rng(1).normal(size=(5, len(X))):
        model, _ = network(ProximalOptimizer(Adam(3e-3)))
        model.fit(X, noise, **QUICK)
        sizes.append(len(support(model)))
    assert np.median(sizes) == 1 and max(sizes) < 8


@pytest.mark.skipif(Version(keras.__version__) < Version("3.16"), reason="Keras 3.16 wrote it.")
@pytest.mark.parametrize(
    ("name", "steps", "level"), [("mid_cut_5", 300, 0), ("mid_cut_6", 50, 1000)]
)
def test_a_cut_that_an_earlier_layout_saved_goes_on(name, steps, level):
    # After some of its 500 steps on `X` and `Y + level`.
    model = keras.models.load_model(Path(__file__).parents[1] / "released" / f"{name}.keras")
    assert int(model.optimizer.iterations) == steps and len(support(model)) == 30
    history = model.fit(X, Y + level, **QUICK | {"epochs": (550 - steps) // 50}).history
    assert support(model) == [5, 9, 17] and history["loss"][-1] < 0.3 * Y.var()


def test_the_batches_of_a_dataset_of_unknown_length_are_counted_in_its_first_epoch():
    model, _ = network(ProximalOptimizer(Adam(3e-3)))
    batches = tf.data.Dataset.from_tensor_slices((X, Y)).filter(lambda *_: True).batch(40).cache()
    # All 40 are in one execution.
    with warnings.catch_warnings(action="ignore"):
        model.fit(batches, epochs=20, shuffle=False, verbose=0)
    (plan,) = (each for each in model.optimizer.variables if each.name == "cut_plan")
    assert plan.numpy().tolist() == [533, 40]
    assert support(model) == [5, 9, 17]


def test_the_line_search_selects_with_no_ridge_and_never_rises():
    model = GISTSequential([SparseInputDense(16, "relu"), layers.Dense(1)])
    model.compile(loss="mse", tolerance=None, iterations_per_epoch=5)
    losses = model.fit(X[:800], Y[:800], epochs=4, verbose=0).history["loss"]
    assert support(model) == [5, 9, 17]
    assert losses == sorted(losses, reverse=True) and losses[-1] < 0.1 * Y.var()


def test_an_embedding_beats_a_weaker_number_and_a_large_category_of_noise():
    useful, useless = RNG.integers(30, size=(2, 1600))
    y = 0.7 * X[:, 3] + 0.3 * X[:, 4] + 0.6 * RNG.normal(size=30)[useful] + 0.3 * X[:, 29]
    inputs = [keras.Input((1,), name="x3"), keras.Input((1,)), keras.Input((1,), dtype="int64")]
    inputs.append(keras.Input((30,)))
    embedded = layers.Flatten()(layers.Embedding(30, 4)(inputs[2]))
    parts = {"x3": inputs[0], "x4": inputs[1], "useful": embedded, "useless": inputs[3]}
    selector = SparseInputDense(16, "relu", max_features=2, groups=groups_of(parts))
    hidden = selector(layers.Concatenate()(list(parts.values())))
    model = keras.Model(inputs, layers.Dense(1)(hidden))
    model.compile(ProximalOptimizer(Adam(3e-3)), "mse", steps_per_execution=50)
    model.fit([X[:, 3], X[:, 4], useful, np.eye(30)[useless]], y, **QUICK)
    assert selector.get_feature_names_out().tolist() == ["x3", "useful"]
    assert selector.table_rows.tolist() == [0, 0, *[30] * 4, *[0] * 30]


def test_a_fit_finds_the_embeddings_across_nested_models():
    inputs = [keras.Input((1,)), keras.Input((1,), dtype="int64"), keras.Input((4,), dtype="int64")]
    encoder = keras.Sequential([layers.Embedding(30, 2), layers.Flatten()])
    pooled = layers.GlobalAveragePooling1D()(layers.Embedding(9, 3)(inputs[2]))
    head = keras.Sequential([layers.Dropout(0.1), selector := SparseInputDense(4), layers.Dense(1)])
    model = keras.Model(inputs, head(layers.Concatenate()([inputs[0], encoder(inputs[1]), pooled])))
    model.compile(ProximalOptimizer("adam"), "mse")
    callbacks.CallbackList([], model=model).on_train_begin()
    assert selector.table_rows.tolist() == [0, 30, 30, 9, 9, 9]


def test_the_default_drops_many_labels_of_noise_under_normalisation():
    rng, odds = np.random.default_rng(1), 1 / np.arange(1, 101)
    useful, useless = rng.choice(100, (2, 1600), p=odds / odds.sum())
    x = np.hstack([X[:, :4], np.eye(100)[useful], np.eye(100)[useless]])
    y = 0.7 * X[:, 0] + np.abs(X[:, 1]) + rng.normal(size=100)[useful] + 0.5 * X[:, 29]
    selector = SparseInputDense(32, "relu", groups=[*"abcd", *["useful"] * 100, *["noise"] * 100])
    above = [layers.BatchNormalization(), layers.Dense(16, "relu"), layers.Dense(1)]
    model = keras.Sequential([keras.Input((204,)), selector, *above])
    model.compile(ProximalOptimizer("adam", cut_steps=900), "mse", steps_per_execution=50)
    model.fit(x, y, **QUICK)
    assert selector.get_feature_names_out().tolist() == ["a", "b", "useful"]


@pytest.mark.parametrize("wrapped", [False, True])
def test_stock_callbacks_end_on_and_save_a_model_within_the_limit(wrapped, tmp_path):
    model, _ = network(ProximalOptimizer(Adam(3e-3)) if wrapped else Adam(3e-3), max_features=1)
    # One input predicts far worse than the six do, so the best epoch lies within the cut.
    y = 1.6 * X[:, 5] + X[:, :5].sum(axis=1)

    def interrupt(epoch, logs):
        if epoch == 0:
            raise KeyboardInterrupt

    def fit(*more):
        stock = [
            callbacks.EarlyStopping(patience=2, restore_best_weights=True),
            callbacks.ModelCheckpoint(tmp_path / "best.keras", save_best_only=True),
            callbacks.ReduceLROnPlateau(patience=1),
            callbacks.BackupAndRestore(tmp_path / "backup"),
        ]
        stock += [*more, *[ProximalCallback()] * (not wrapped)]
        return model.fit(X, y, validation_split=0.2, callbacks=stock, **QUICK)

    with pytest.raises(KeyboardInterrupt):
        fit(callbacks.LambdaCallback(on_epoch_end=interrupt))
    assert not (tmp_path / "best.keras").exists()
    fitted = fit()
    history, saved = fitted.history, keras.models.load_model(tmp_path / "best.keras")

    assert support(model) == support(saved) == [5] and fitted.epoch[0] == 1
    assert len({len(values) for values in history.values()}) == 1
    cut = history["active_inputs"].index(1)
    assert cut > 0 and history["learning_rate"][cut + 1] == pytest.approx(3e-3)
    errors = (saved(X[1280:]).numpy()[:, 0] - y[1280:]) ** 2
    assert errors.mean() == pytest.approx(min(history["val_loss"][cut + 1 :]), rel=1e-4)
    assert errors.mean() > 2 * min(history["val_loss"])


def test_a_fit_that_ends_during_the_cut_still_saves_its_best_model(tmp_path):
    model, _ = network(ProximalOptimizer("adam"), max_features=2)
    best = callbacks.ModelCheckpoint(tmp_path / "best.keras", "loss", save_best_only=True)
    with pytest.warns(UserWarning, match="ended too early"):
        model.fit(X[:64], Y[:64], callbacks=[best], verbose=0)
    assert len(support(keras.models.load_model(tmp_path / "best.keras"))) == 2


def test_the_variables_of_two_layers_have_their_own_names_and_can_be_copied():
    optimizers = [ProximalOptimizer("adam"), ProximalOptimizer("adam")]
    for optimizer in optimizers:
        optimizer.build(network("sgd", SparseInputDense(4))[0].trainable_variables)
    source, copy = (each.variables for each in optimizers)
    assert len({each.name for each in source}) == len(source)
    for variable in source[:-2]:
        variable.assign(RNG.integers(1, 9, variable.shape))
    optimizers[1].set_weights(source)
    for pair in zip(source, copy, strict=True):
        np.testing.assert_array_equal(*(each.numpy() for each in pair))
    with pytest.raises(ValueError, match="a value for each"):
        optimizers[1].set_weights(source[1:])


def test_only_a_fit_under_this_package_gets_another_callback():
    for optimizer, added in (("adam", 0), (ProximalOptimizer("adam"), 1)):
        own = [callbacks.EarlyStopping(), callbacks.History()]
        listed = callbacks.CallbackList(own, model=network(optimizer)[0])
        for _ in range(2):  # As after a fit that raised.
            listed.on_train_begin()
            assert listed.callbacks[added:] == own
        listed.on_train_end()
        assert listed.callbacks == own
    callbacks.CallbackList([callbacks.History()]).on_train_begin()
