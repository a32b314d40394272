"""The search of users' own Keras models, apart from Ray."""

import re
import subprocess
import sys
from contextlib import nullcontext
from pathlib import Path

import keras
import keras_tuner
import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from ray import tune
from sklearn.exceptions import FitFailedWarning
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import KFold

from spinn_keras import GISTSequential, SparseInputDense
from spinn_tuning import RaySearch, SpinnHyperModel, tune_model
from spinn_tuning.common.model_fits import ModelFits, Rows, data_loss, split_data
from spinn_tuning.common.scores import LOSS, Metric, choose

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:keras_tuner")


def build(config):
    layer = SparseInputDense(4, activation="tanh", strength=config["strength"])
    output = keras.layers.Dense(1, kernel_regularizer=keras.regularizers.L2(0.01))
    model = keras.Sequential([keras.Input((20,)), layer, output])
    model.compile(keras.optimizers.SGD(config.get("rate", 0.1)), "mse")
    return model


def squared_error(model, X, y):
    return np.mean((model(X).numpy()[:, 0] - y) ** 2)


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        (keras_tuner.GridSearch, {"max_trials": 2}),
        (keras_tuner.BayesianOptimization, {"max_trials": 3, "num_initial_points": 2}),
        (keras_tuner.Hyperband, {"max_epochs": 2, "factor": 2}),
    ],
)
def test_a_stock_tuner_returns_the_model_that_it_scored(kind, settings, signal, tmp_path):
    X, y = signal
    hypermodel = SpinnHyperModel(build, {"strength": tune.loguniform(0.4, 0.6), "rate": 0.05})
    tuner = kind(hypermodel, "val_loss", seed=1, directory=tmp_path, **settings)
    tuner.search(X[:60], y[:60], validation_data=(X[60:], y[60:]), epochs=2, batch_size=2)
    assert {trial.status for trial in tuner.oracle.trials.values()} == {"COMPLETED"}
    (model,) = tuner.get_best_models()
    best = hypermodel.config(tuner.get_best_hyperparameters()[0])
    assert model.layers[0].strength == best["strength"]
    score = tuner.oracle.get_best_trials()[0].score
    assert score == pytest.approx(squared_error(model, X[60:], y[60:]), rel=1e-4)
    support = model.layers[0].get_support()
    assert support[:2].all() and not support.all()
    if kind is keras_tuner.Hyperband:
        trials = tuner.oracle.trials.values()
        assert any("tuner/trial_id" in trial.hyperparameters.values for trial in trials)


def test_both_tuners_give_one_score_and_one_model(signal, tmp_path, without_ray):
    space = {"strength": [0.2], "rate": [0.1, 1e30]}
    with pytest.warns(FitFailedWarning, match="diverged"):
        tuned = tune_model(build, *signal, search=RaySearch(space=space), cv=2, epochs=5)
    tuner = keras_tuner.GridSearch(
        SpinnHyperModel(build, space, cv=2), "val_loss", directory=tmp_path
    )
    tuner.search(*signal, epochs=5)
    assert [trial.status for trial in tuner.oracle.trials.values()] == ["COMPLETED", "FAILED"]
    assert tuner.oracle.get_best_trials()[0].score == pytest.approx(tuned.loss)
    np.testing.assert_equal(tuner.get_best_models()[0].get_weights(), tuned.model.get_weights())


@pytest.mark.parametrize("is_frozen", [False, True])
def test_no_fold_trains_a_layer_for_the_next(is_frozen, signal, without_ray):
    shared = keras.layers.Dense(1, trainable=not is_frozen)

    def build(config):
        model = keras.Sequential([keras.Input((20,)), SparseInputDense(2, strength=0.0), shared])
        model.compile("sgd", "mse", run_eagerly=True)
        return model

    search = RaySearch(space={"only": [1]})
    with nullcontext() if is_frozen else pytest.raises(ValueError, match="earlier fit has trained"):
        assert np.isfinite(tune_model(build, *signal, search=search, cv=2, epochs=1).loss)


def build_classifier(config):
    layer = SparseInputDense(1, "sigmoid", strength=config["strength"])
    model = keras.Sequential([keras.Input((20,)), layer])
    metrics = [keras.metrics.AUC(num_thresholds=2000)]
    model.compile(keras.optimizers.SGD(0.5), "binary_crossentropy", metrics=metrics)
    return model


def test_both_tuners_go_by_a_metric_and_tune_sees_its_epochs(signal, tmp_path, without_ray):
    class Steps(tune.Callback):
        seen = ()

        def on_trial_result(self, iteration, trials, trial, result, **info):
            self.seen += ((result["epoch"], result["val_auc"]),)

    X, y, space = signal[0], (signal[1] > 0).astype(int), {"strength": [9.0, 0.02]}
    options = {"validation_data": (X[60:], y[60:]), "epochs": 4, "batch_size": 10}
    search = RaySearch(space=space, callbacks=[steps := Steps()])
    tuned = tune_model(build_classifier, X[:60], y[:60], search=search, metric="val_auc", **options)
    auc = roc_auc_score(y[60:], tuned.model(X[60:])[:, 0])
    assert tuned.results["val_auc"].tolist() == pytest.approx([0.5, auc], abs=0.005) and auc > 0.8
    assert [epoch for epoch, _ in steps.seen] == [1, 2, 3, 4] * 2

    hypermodel = SpinnHyperModel(build_classifier, space, metric="val_auc")
    objective = keras_tuner.Objective("val_auc", "max")
    tuner = keras_tuner.GridSearch(hypermodel, objective, directory=tmp_path)
    tuner.search(X[:60], y[:60], **options)
    assert hypermodel.chosen_trial(tuner, "best").score == pytest.approx(auc, abs=0.005)


def test_a_metrics_name_says_which_way_is_best():
    for name, mode in [("mae", "min"), ("val_risk_auc", "max"), ("val_mean_squared_error", "min")]:
        assert Metric.of(name, "auto").mode == mode
    with pytest.raises(ValueError, match='Give mode="min" or mode="max"'):
        Metric.of("val_profit", "auto")
    with pytest.raises(ValueError, match=r"not compiled with 'val_auc'. It logs \['val_loss'\]"):
        Metric.of("val_auc", "auto").in_logs({"val_loss": 1.0})


def test_the_best_restart_is_kept(signal, without_ray):
    search = RaySearch(space={"strength": 0.1})
    options = {"validation_split": 0.3, "epochs": 1}
    tuned = tune_model(build, *signal, search=search, n_restarts=2, **options)
    seed = np.random.RandomState(0).randint(2**31 - 1)
    fits = ModelFits(build, *split_data(Rows.of(*signal), options, 5, seed), {"epochs": 1}, 2, seed)
    (lower, better), (higher, _) = sorted(fits.restart(tuned.config, number) for number in range(2))
    assert lower < higher
    np.testing.assert_equal(tuned.model.get_weights(), better.get_weights())


def test_the_score_holds_no_penalty(signal):
    model = GISTSequential(build({"strength": 5.0}).layers)
    model.compile(loss="mse")
    assert data_loss(model, Rows.of(*signal)) == pytest.approx(squared_error(model, *signal), 1e-5)


def test_tunes_notation_is_declared_to_keras_tuner():
    space = {
        "a": tune.randint(1, 4),
        "b": {"c": tune.quniform(0, 1, 0.5)},
        "d": [(1,), None],
        "e": 7,
    }
    hp = keras_tuner.HyperParameters()
    assert SpinnHyperModel(build, space).config(hp) == {"a": 1, "b": {"c": 0}, "d": (1,), "e": 7}
    values = {each.name: list(each.values) for each in hp.space}
    assert values == {"a": [1, 2, 3], "b.c": [0, 0.5, 1], "d": ["(1,)", "None"]}
    default = SpinnHyperModel(build).config(keras_tuner.HyperParameters())
    assert set(default) == {"strength", "group_ratio", "ridge", "hidden_units"}


@pytest.mark.parametrize(
    "domain",
    [
        tune.qrandint(1, 20, 5),
        tune.qrandint(3, 9, 2),
        tune.qrandint(1, 4, 1),
        tune.qlograndint(1, 45, 10),
        tune.qlograndint(4, 16, 4),
    ],
)
def test_both_tuners_draw_the_same_multiples(domain):
    hypermodel, hp = SpinnHyperModel(build, {"n": domain}), keras_tuner.HyperParameters()
    hypermodel.config(hp)
    drawn = set()
    for seed in range(1, 300):
        hp.values["n"] = hp.space[0].random_sample(seed)
        drawn.add(hypermodel.config(hp)["n"])
    assert drawn == set(domain.sample(size=2000, random_state=np.random.RandomState(0)))
    assert {type(each) for each in drawn} == {int}


def test_groups_and_copies_stay_in_one_fold_and_bad_data_is_refused(signal):
    X, y = signal
    groups = np.arange(90) // 3
    thrice = {"images": X[groups].reshape(90, 4, 5), "site": groups.astype(str)}
    for x, options in [(X, {"groups": groups}), (thrice, {})]:
        for train, test in split_data(Rows.of(x, y), options, cv=3, seed=0)[2]:
            assert not set(groups[train]) & set(groups[test])
    with pytest.raises(ValueError, match="differ in their number of rows"):
        tune_model(build, X, y[1:])


def test_a_space_in_the_wrong_place_is_refused_before_ray_starts(signal):
    with pytest.raises(ValueError, match=r"search=RaySearch\(space="):
        tune_model(build, *signal, space={"k": [1, 2]})


def test_trials_share_their_folds_and_log_to_tensorboard(signal, tmp_path):
    once_only = KFold(2).split(signal[0])
    hypermodel = SpinnHyperModel(build, {"strength": [0.1, 0.2]}, cv=once_only)
    tuner = keras_tuner.GridSearch(hypermodel, "val_loss", directory=tmp_path)
    board = keras.callbacks.TensorBoard(tmp_path / "logs", write_graph=False)
    tuner.search(*signal, epochs=1, callbacks=[board])
    assert [trial.status for trial in tuner.oracle.trials.values()] == ["COMPLETED"] * 2
    logs = [path.read_bytes() for path in tmp_path.glob("logs/*/execution0/events*")]
    assert sum(b"strength" in log for log in logs) == 2


@pytest.mark.parametrize("held_out", [{}, {"validation_split": 0.3}], ids=["folds", "split"])
def test_trials_share_the_rows_of_a_dataset_that_shuffles_anew(held_out, signal, tmp_path):
    rows = tf.data.Dataset.from_tensor_slices(signal).shuffle(90, seed=0).batch(30)
    hypermodel = SpinnHyperModel(build, {"strength": 0.1, "unused": [1, 2]}, cv=2)
    tuner = keras_tuner.GridSearch(hypermodel, "val_loss", directory=tmp_path)
    tuner.search(rows, epochs=1, **held_out)
    first, second = (trial.score for trial in tuner.oracle.trials.values())
    assert first is not None and first == second


def test_a_second_search_takes_its_own_data(signal):
    X, y = signal
    hypermodel, hp = SpinnHyperModel(build, {"strength": 0.1}), keras_tuner.HyperParameters()
    usual, shifted = (
        hypermodel.fit(hp, hypermodel.build(hp), X, y, validation_data=(X, targets), epochs=1)
        for targets in (y, y + 10)
    )
    assert usual["val_loss"] < 10 < shifted["val_loss"]


def test_a_table_with_flags_is_fitted_and_class_weights_count_in_the_objective(signal):
    table, labels = pd.DataFrame(signal[0]), (signal[1] > 0).astype(int)
    table[19] = table[19] > 0
    objectives = []
    for weights, options in [(None, {"class_weight": {1: 5.0}}), (1.0 + 4 * labels, {})]:
        fits = ModelFits(build, Rows.of(table, labels, weights), None, [], options, 1, 0)
        objectives.append(fits.restart({"strength": 0.1, "rate": 0.01}, 0)[0])
    assert objectives[0] == pytest.approx(objectives[1], rel=1e-5)


def test_the_example_selects_the_true_inputs_without_ray():
    example = Path(__file__).parents[2] / "examples" / "keras_tuner_search.py"
    script = (
        "import runpy, sys\n"
        "sys.modules['ray'] = None\n"
        "from spinn_tuning import RaySearch\n"
        "assert RaySearch(n_trials=2) and 'tensorflow' not in sys.modules\n"
        f"runpy.run_path({str(example)!r})\n"
        "assert 'spinn_tuning.ray.search_folder' not in sys.modules  # It needs POSIX.\n"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert re.search(r"Selected inputs: \[ ?0 +1( +\d+){0,3}\]", done.stdout)


def build_with_site(config):
    inputs = {
        "x": keras.Input((20,), name="x"),
        "site": keras.Input((), dtype="int64", name="site"),
    }
    selector = SparseInputDense(1, max_features=config["max_features"], name="selector")
    model = keras.Model(
        inputs, selector(inputs["x"]) + keras.layers.Embedding(3, 1)(inputs["site"])
    )
    model.compile(keras.optimizers.SGD(0.1), "mse")
    return model


def test_both_tuners_take_a_dataset_and_the_sparsest_model_within_noise(
    signal, tmp_path, without_ray
):
    X, site = signal[0], np.arange(90) % 3
    y = (
        2 * X[:, 0]
        + X[:, 1]
        + 0.05 * X[:, 2]
        + site
        + 0.3 * np.random.default_rng(1).normal(size=90)
    )
    rows = tf.data.Dataset.from_tensor_slices(({"x": X, "site": site}, y))
    options = {"validation_data": rows.skip(60).batch(30), "epochs": 10}
    space, training = {"max_features": [2, 3]}, rows.take(60).batch(6)
    search = RaySearch(space=space)
    tuned = tune_model(build_with_site, training, search=search, selection="one_se", **options)
    assert tuned.model.get_layer("selector").get_support(indices=True).tolist() == [0, 1]
    assert (tuned.results.standard_error > 0).all()

    hypermodel = SpinnHyperModel(build_with_site, space)
    tuner = keras_tuner.GridSearch(hypermodel, "val_loss", directory=tmp_path)
    tuner.search(training, **options)
    model = tuner.load_model(hypermodel.chosen_trial(tuner))
    np.testing.assert_equal(model.get_weights(), tuned.model.get_weights())
    with pytest.raises(ValueError, match="must end"):
        tune_model(build_with_site, training.repeat())


def test_the_choice_trades_a_standard_error_for_fewer_inputs():
    trials = [
        {"loss": loss, "val_auc": 2 - loss, "active_inputs": size, "standard_error": error}
        for loss, size, error in [(1.2, 1, 0.5), (1.09, 4, 0.0), (1.0, 9, 0.1)]
    ]
    for metric in (LOSS, Metric("val_auc", "max")):
        assert (choose(trials, metric, "best"), choose(trials, metric, "one_se")) == (2, 1)
