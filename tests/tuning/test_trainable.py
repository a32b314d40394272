"""What a trial tells the user's own `Tuner`. `test_ray_cluster.py` runs it under a real one."""

import os
import shutil
from functools import partial
from types import SimpleNamespace

import keras
import numpy as np
import pytest
import tensorflow as tf
from ray import tune

from spinn_keras import SparseInputDense
from spinn_tuning import trainable


def build(config):
    layer = SparseInputDense(
        2, "tanh", strength=config.get("strength", 0.0), max_features=config.get("max_features")
    )
    model = keras.Sequential([keras.Input((20,)), layer, keras.layers.Dense(1)])
    model.compile(keras.optimizers.Adam(config.get("rate", 0.05)), "mse", metrics=["mae"])
    return model


def model_in(checkpoint):
    return keras.models.load_model(f"{checkpoint.path}/model.keras")


@pytest.fixture
def run(monkeypatch, tmp_path):
    """Runs a trial in this process, and gives its reports, each with its checkpoint."""
    resources = SimpleNamespace(get_trial_resources=lambda: SimpleNamespace(head_cpus=0))
    monkeypatch.setattr(tune, "get_context", lambda: resources)
    monkeypatch.setattr(tune, "with_parameters", partial)

    def run(trial, config, resumed=None):
        def report(logs, checkpoint):
            kept = shutil.copytree(checkpoint.path, tmp_path / str(len(list(tmp_path.iterdir()))))
            reports.append((logs, tune.Checkpoint.from_directory(kept)))

        reports = []
        monkeypatch.setattr(tune, "report", report)
        monkeypatch.setattr(tune, "get_checkpoint", lambda: resumed)
        trial(config)
        return reports

    return run


def test_no_report_is_of_a_model_above_its_limit_and_each_is_of_its_checkpoint(run, signal):
    X, y = signal
    trial = trainable(build, X[:60], y[:60], validation_data=(X[60:], y[60:]), epochs=6)
    reports = run(trial, {"max_features": 3})
    epochs = [logs["epoch"] for logs, _ in reports]
    assert epochs[0] > 1 and epochs == list(range(epochs[0], 7))
    for logs, checkpoint in reports[0], reports[-1]:
        model = model_in(checkpoint)
        assert logs["active_inputs"] == model.layers[0].get_support().sum() == 3
        assert logs["val_mae"] == pytest.approx(np.abs(model(X[60:])[:, 0] - y[60:]).mean(), 1e-4)


def test_a_trial_resumes_from_a_checkpoint_under_its_own_config(run, signal):
    trial = trainable(build, *signal, validation_split=0.3, epochs=3, shuffle=False)
    first, _, unbroken = run(trial, {"strength": 0.05})
    resumed = run(trial, {"strength": 0.05}, first[1])
    assert [logs["epoch"] for logs, _ in resumed] == [2, 3]
    assert resumed[-1][0]["val_mae"] == pytest.approx(unbroken[0]["val_mae"], rel=0.02)
    # As population-based training hands it to another trial.
    *_, (logs, checkpoint) = run(
        trial, {"strength": 0.2, "rate": 0.01, "max_features": 2}, first[1]
    )
    model = model_in(checkpoint)
    assert (model.layers[0].strength, logs["active_inputs"]) == (0.2, 2)
    assert float(model.optimizer.learning_rate) == pytest.approx(0.01)


def test_the_last_report_is_of_the_weights_that_early_stopping_restores(run, signal):
    X, y = signal
    worst = keras.callbacks.EarlyStopping("loss", mode="max", patience=2, restore_best_weights=True)

    def batches(config):
        return tf.data.Dataset.from_tensor_slices((X, y)).batch(config["batch"])

    trial = trainable(build, batches, validation_data=(X, y), epochs=9, callbacks=[worst])
    first, second, last = (logs for logs, _ in run(trial, {"batch": 30}))
    assert last["val_loss"] == pytest.approx(first["val_loss"]) != second["val_loss"]


def test_early_stopping_remembers_the_epochs_before_a_resume(run, signal):
    worst = keras.callbacks.EarlyStopping("loss", mode="max", patience=3, restore_best_weights=True)
    trial = trainable(build, *signal, epochs=9, callbacks=[worst], shuffle=False)
    first, second, _, unbroken = run(trial, {})
    *_, (logs, checkpoint) = run(trial, {}, second[1])
    assert logs == unbroken[0] == first[0] | {"epoch": 4, "done": True}
    np.testing.assert_equal(model_in(checkpoint).get_weights(), model_in(first[1]).get_weights())


def test_no_report_is_of_the_defaults_cut(run, signal):
    reports = run(trainable(build, *signal, epochs=6, batch_size=2), {"strength": "auto"})
    sizes = {logs["active_inputs"] for logs, _ in reports}
    assert 1 < len(reports) < 6 and len(sizes) == 1 and max(sizes) < 10


def test_a_checkpoint_names_a_scripts_function_as_it_was_registered(run, signal, monkeypatch):
    def halved(x):
        return x / 2

    def build(config):
        model = keras.Sequential([keras.Input((20,)), SparseInputDense(1, halved, strength=0.0)])
        model.compile("sgd", "mse", run_eagerly=True)
        return model

    # As on a worker, which has the function but has not run its decorator.
    halved.__module__ = "__main__"
    monkeypatch.setitem(keras.saving.get_custom_objects(), "script>halved", halved)
    ((_, checkpoint),) = run(trainable(build, *signal, epochs=1), {})
    assert model_in(checkpoint).layers[0].activation is halved


def test_a_stopped_trial_has_time_to_free_its_worker(run, signal, monkeypatch):
    monkeypatch.delenv("TUNE_FUNCTION_THREAD_TIMEOUT_S", raising=False)
    with pytest.raises(ValueError, match="must return a compiled"):
        run(trainable(dict, *signal), {})
    assert int(os.environ["TUNE_FUNCTION_THREAD_TIMEOUT_S"]) >= 60


def test_a_function_that_returns_arrays_is_refused(run, signal):
    with pytest.raises(ValueError, match="must return a dataset"):
        run(trainable(build, lambda: signal), {})


def test_data_that_cannot_travel_is_refused(signal):
    rows = tf.data.Dataset.from_tensor_slices(signal).batch(9)
    with pytest.raises(ValueError, match="Pass a function that makes it"):
        trainable(build, rows)
    with pytest.raises(ValueError, match="must hold its own targets"):
        trainable(build, lambda: rows, signal[1])
