"""The cut to a number of inputs, the path over sizes, and the warnings of what goes wrong."""

import keras
import numpy as np
import polars as pl
import pytest
import tensorflow as tf
from keras import layers
from keras.optimizers import SGD, Adam, AdamW, RMSprop

from spinn_keras import (
    CoxLoss,
    GISTSequential,
    ProximalCallback,
    ProximalOptimizer,
    SparseInputDense,
    fit_path,
)
from spinn_keras.models.rows import Rows as DataRows
from spinn_keras.models.rows import loss_and_error
from spinn_keras.optimizers.gradual_cut import Cut, Plan, Stage
from spinn_keras.optimizers.kernel_rows import Rows

pytestmark = pytest.mark.filterwarnings("error::UserWarning:spinn_keras")
QUICK = {"batch_size": 64, "verbose": 0}


def network(optimizer, *middle, **settings):
    selector = SparseInputDense(16, **{"max_features": 3} | settings)
    above = [*middle, layers.ReLU(), layers.Dense(16, "relu"), layers.Dense(1)]
    model = keras.Sequential([keras.Input((30,)), selector, *above])
    model.compile(optimizer, "mse", steps_per_execution=16)
    return model, selector


def support(selector):
    return selector.get_support(indices=True).tolist()


def test_it_finds_the_inputs_under_normalisation_and_on_unequal_scales(needles):
    x, y, true = needles
    x = x * np.geomspace(0.4, 3, 30, dtype="float32")
    model, selector = network(ProximalOptimizer(AdamW(0.01)), layers.BatchNormalization())
    model.fit(x, y, epochs=80, **QUICK)
    assert support(selector) == true
    assert model.evaluate(x, y, **QUICK) < 0.1 * y.var()

    gaps = np.where(selector.get_support(), x, np.nan)
    np.testing.assert_array_equal(model(gaps), model(x))
    gaps[0, true[0]] = np.nan
    assert np.isnan(selector(gaps[:2])).all(axis=1).tolist() == [True, False]


@pytest.mark.parametrize(
    "optimizer", [lambda: SGD(0.05), lambda: RMSprop(0.01)], ids=["sgd", "rms"]
)
def test_the_survivors_are_not_shrunk_and_groups_and_free_inputs_count_once(optimizer, needles):
    x = needles[0]
    y = x[:, [0, 4, 5]] @ np.float32([2, 1, -1]) + 0.3 * x[:, 9]
    factors = np.arange(30) != 29
    layer = SparseInputDense(1, max_features=3, groups=[[4, 5, 6]], penalty_factors=1.0 * factors)
    model = keras.Sequential([layer])
    model.compile(optimizer(), "mse", steps_per_execution=16)
    history = model.fit(x, y, epochs=40, callbacks=[ProximalCallback()], **QUICK).history

    kept = [0, 4, 5, 6, 29]
    assert support(layer) == kept and history["active_inputs"][0] == 30
    least_squares = np.linalg.lstsq(np.column_stack([x[:, kept], x[:, 0] ** 0]), y, rcond=None)[0]
    np.testing.assert_allclose(layer.kernel.numpy()[kept, 0], least_squares[:-1], atol=0.06)


def test_a_short_fit_ends_within_the_limit_says_so_and_goes_on_from_a_checkpoint(needles, tmp_path):
    x, y, true = needles
    model, selector = network(ProximalOptimizer(Adam(0.01), cut_steps=800))
    checkpoint = keras.callbacks.ModelCheckpoint(tmp_path / "uncut.keras")
    with pytest.warns(UserWarning, match="ended too early"):
        model.fit(x, y, epochs=1, callbacks=[checkpoint], **QUICK)
    assert len(support(selector)) == 3 and support(selector) != true
    with pytest.warns(UserWarning, match="uses 30 inputs"):
        keras.models.load_model(tmp_path / "uncut.keras").layers[0].get_support()

    model.save(tmp_path / "cut.keras")
    loaded = keras.models.load_model(tmp_path / "cut.keras")
    loaded.train_on_batch(x[:64], y[:64])
    assert (loaded.layers[0].input_norms() > 0).all()
    stopping = keras.callbacks.EarlyStopping("loss", patience=99, restore_best_weights=True)
    loaded.fit(x, y, epochs=70, callbacks=[stopping], **QUICK)
    assert support(loaded.layers[0]) == true

    loaded.layers[0].max_features = 5
    loaded.fit(x, y, epochs=55, **QUICK)
    assert set(support(loaded.layers[0])) > set(true) and len(support(loaded.layers[0])) == 5


def test_a_line_search_cuts_too(needles):
    x = needles[0][:200]
    layer = SparseInputDense(1, max_features=2, kernel_initializer="zeros")
    model = GISTSequential([layer])
    model.compile(loss="mse")
    model.fit(x, 2 * x[:, 3] - x[:, 7], epochs=30, verbose=0)
    assert model.stop_reason == "converged"
    np.testing.assert_allclose(
        layer.kernel.numpy()[:, 0], 2 * np.eye(30)[3] - np.eye(30)[7], atol=1e-3
    )
    assert support(layer) == [3, 7]


@pytest.mark.parametrize("line_search", [False, True])
def test_concavity_reaches_the_stationary_point_of_the_log_penalty(line_search, needles):
    # With XᵀX / n = I each weight solves 2·(w − truth) + strength / (1 + concavity·w) = 0.
    x = np.linalg.qr(needles[0][:, :3])[0] * 32
    layer = SparseInputDense(
        1, strength=1.0, concavity=2.0, use_bias=False, kernel_initializer="zeros"
    )
    model = (GISTSequential if line_search else keras.Sequential)([layer])
    model.compile(None if line_search else ProximalOptimizer(SGD(0.2)), "mse")
    model.fit(x, x @ [2, 0.3, 0], batch_size=1024, epochs=30, verbose=0)
    expected = np.roots([4, -6, -3]).max()
    np.testing.assert_allclose(layer.kernel.numpy()[:, 0], [expected, 0, 0], atol=3e-3)


@pytest.mark.parametrize(
    ("above", "cause"),
    [
        (lambda: [layers.LayerNormalization(), layers.Dense(1, kernel_regularizer="l2")], "normal"),
        (lambda: [layers.Dense(1)], "no ridge"),
        (lambda: [layers.Dense(1, kernel_regularizer="l2")], None),
    ],
)
@pytest.mark.parametrize("kind", [keras.Sequential, GISTSequential])
def test_an_escape_from_the_penalty_is_named(kind, above, cause, needles, recwarn):
    model = kind([SparseInputDense(4, "relu", strength=0.01), *above()])
    model.compile(
        None if kind is GISTSequential else ProximalOptimizer("sgd"), "mse", run_eagerly=True
    )
    model.train_on_batch(needles[0], needles[1])
    messages = [str(each.message) for each in recwarn if "escape" in str(each.message)]
    assert [cause in each and "max_features" in each for each in messages] == [True] * bool(cause)


def test_a_diverged_model_is_an_error(needles):
    model, selector = network(ProximalOptimizer(SGD(np.inf)))
    with pytest.raises(FloatingPointError, match="diverged"):
        model.fit(*needles[:2], **QUICK)
    with pytest.raises(FloatingPointError, match="diverged"):
        selector.get_support()


def test_a_bad_event_does_not_pass_under_xla():
    loss = tf.function(CoxLoss(), jit_compile=True)
    risks = tf.zeros((2, 1))
    assert np.isfinite(loss(tf.constant([[1.0, 1], [2, 0]]), risks))
    assert np.isnan(loss(tf.constant([[1.0, 1], [2, 2]]), risks))


def test_the_path_keeps_the_sparsest_model_within_noise(needles):
    x, y, true = needles
    schedule = keras.optimizers.schedules.CosineDecay(0.01, 10)
    model, selector = network(Adam(schedule), max_features=None)
    compiled = model.optimizer
    batches = tf.data.Dataset.from_tensor_slices((x[:832], y[:832])).batch(64).cache()
    path = fit_path(
        model, batches, validation_data=(x[832:], y[832:]), sizes=[2, 3, 8, 99], shuffle=False
    )

    results = path.results.set_index("n_features")
    assert results.index.tolist() == [30, 8, 3, 2] == list(map(len, results.features))
    assert path.features.tolist() == true == support(selector)
    assert results.val_loss[3] < 0.2 * results.val_loss[2]
    errors = (path.model(x[832:]).numpy()[:, 0] - y[832:]) ** 2
    assert results.val_loss[3] == pytest.approx(errors.mean(), rel=1e-4)
    assert results.standard_error[3] == pytest.approx(errors.std() / 192**0.5, rel=0.5)
    assert model.optimizer is compiled and selector.max_features == 3


def test_the_path_keeps_all_the_inputs_where_all_matter(needles):
    x = needles[0][:, :4]
    model = keras.Sequential([SparseInputDense(16, "relu"), keras.layers.Dense(1)])
    model.compile("adam", "mse", steps_per_execution=32)
    path = fit_path(model, x, x @ np.array([4, 4, 4, 1]), sizes=[4, 3])
    assert path.features.tolist() == [0, 1, 2, 3]


def test_a_checkpoint_of_the_path_has_its_state_and_a_second_selector_gives_no_warning(
    needles, tmp_path, request
):
    # These few steps take less time than compiling a cut.
    tf.config.run_functions_eagerly(True)
    request.addfinalizer(lambda: tf.config.run_functions_eagerly(False))
    x, y = needles[0][:40, :3], needles[1][:40]
    model = keras.Sequential([SparseInputDense(2), SparseInputDense(1, max_features=1)])
    model.compile(Adam(keras.optimizers.schedules.CosineDecay(0.01, 10)), "mse", run_eagerly=True)
    described = model.get_compile_config()
    with pytest.raises(ValueError, match="no `initial_epoch`"):
        fit_path(model, x, y, initial_epoch=3)
    checkpoint = keras.callbacks.ModelCheckpoint(tmp_path / "{epoch}.keras")
    fit_path(model, x, y, sizes=[3], epochs=2, callbacks=[checkpoint])
    loaded = keras.models.load_model(tmp_path / "2.keras").optimizer
    assert int(loaded.iterations) == 1 + 10 + 2
    assert float(loaded.learning_rate) == pytest.approx(0.01)
    assert model.get_compile_config() == described


def test_padding_adds_nothing_to_the_standard_error(needles):
    steps = needles[0][:40, :6].reshape(40, 3, 2) * np.float32([1, 1, 0])[:, None]
    model = keras.Sequential([layers.Masking(), layers.Dense(1)])
    model.compile(loss="mse")
    padded = np.where(steps[..., :1] == 0, 99 * needles[0][:40, -1, None, None], 0)
    expected = loss_and_error(model, DataRows.of(steps, 0 * padded))
    assert loss_and_error(model, DataRows.of(steps, padded)) == pytest.approx(expected)


def test_the_path_gives_keras_the_text_of_polars_as_objects():
    assert DataRows.of({"site": pl.Series(["north"])}, [1.0]).x["site"].dtype == object


def test_a_dropped_input_keeps_the_effect_by_which_it_may_return(needles):
    x, y, _ = needles
    model, selector = network(ProximalOptimizer(Adam(0.01), cut_steps=1000))
    model.fit(x, y, epochs=65, **QUICK)
    effects = model.optimizer._updates[0]._variables.unpacked()["effect"].numpy()
    assert effects[~selector.get_support()].min() > 0.1


def test_no_input_leaves_on_the_few_batches_since_a_rescaling():
    selector = SparseInputDense(4)
    selector.build((None, 30))

    def allowed(progress, age):
        cut, plan = Cut(*tf.constant([progress, 30, 0])), Plan(*tf.constant([1000.0, 0]))
        return Stage.of(Rows.of(selector), cut, tf.constant(age), plan, tf.constant(3.0)).allowed

    assert allowed(0.3, 5.0) == 30 > allowed(0.3, 100.0)
    assert allowed(1.0, 5.0) == 3


def test_a_trial_epoch_with_the_callback_settles_nothing(needles):
    x, y, _ = needles
    schedule = keras.optimizers.schedules.CosineDecay(0.01, tf.constant(9999))
    model, selector = network(AdamW(schedule, weight_decay=0.1))
    model.run_eagerly, model.steps_per_execution, seen = True, 1, []

    def look(*_):
        seen.append((model.optimizer.weight_decay, np.count_nonzero(selector.input_norms())))
        model.optimizer.beta_1 = 0.8

    callbacks = [ProximalCallback(), keras.callbacks.LambdaCallback(on_epoch_end=look)]
    for _ in range(2):
        with pytest.warns(UserWarning, match="ended too early"):
            model.fit(x[:64], y[:64], callbacks=callbacks, **QUICK)
    assert seen == [(0.1, 30)] * 2 and model.optimizer.beta_1 == 0.8


def test_a_collapsed_kernel_is_named_and_free_inputs_need_room():
    layer = SparseInputDense(4, strength=0.01, penalty_factors=[0, 0, 1, 1])
    layer.build((None, 4))
    optimizer, others = ProximalOptimizer("sgd"), [tf.Variable(1.0)]
    optimizer.build([layer.kernel, *others])
    optimizer.finalize_variable_values([])
    layer.kernel.assign(0.1 * layer.kernel)
    with pytest.warns(UserWarning, match="shrunk as a whole"):
        optimizer.finalize_variable_values([])
    with pytest.raises(ValueError, match="room for the 2 inputs"):
        layer.max_features = 1
