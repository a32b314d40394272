"""Population-based training in a stock `Tuner`, with a trial that fails and is then restored."""

import json
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
from ray import tune
from ray.tune.schedulers import PopulationBasedTraining

from spinn_keras import SparseInputDense
from spinn_tuning import trainable

folder = Path.cwd()


def build(config):
    model = keras.Sequential([keras.Input((8,)), SparseInputDense(1, strength=0.01)])
    model.compile(keras.optimizers.SGD(config["rate"]), "mse")
    return model


def datasets():
    x = np.random.default_rng(0).normal(size=(96, 8)).astype("float32")
    rows = tf.data.Dataset.from_tensor_slices((x, 3 * x[:, :1]))
    noisy = rows.take(64).map(lambda x, y: (x + tf.random.normal([8], stddev=0.01), y))
    return noisy.batch(8), rows.skip(64).batch(32)


class FailsOnce(keras.callbacks.Callback):
    def on_epoch_begin(self, epoch, logs=None):
        if epoch == 5 and not (folder / "failed").exists():
            (folder / "failed").touch()
            raise MemoryError


def trial():
    # Both cores, so that one worker imports TensorFlow and the trials take turns on it.
    return tune.with_resources(
        trainable(build, datasets, epochs=6, callbacks=[FailsOnce()], shuffle=False), {"cpu": 2}
    )


scheduler = PopulationBasedTraining(
    "epoch",
    perturbation_interval=4,
    hyperparam_mutations={"rate": tune.uniform(0.05, 0.1)},
    quantile_fraction=0.5,
    synch=True,
)
first = tune.Tuner(
    trial(),
    param_space={"rate": tune.grid_search([0.05, 1e-6])},
    tune_config=tune.TuneConfig("min", "val_loss", scheduler=scheduler, reuse_actors=True),
    run_config=tune.RunConfig("population", str(folder)),
).fit()
second = tune.Tuner.restore(first.experiment_path, trial(), resume_errored=True).fit()
found = {
    "errors": [first.num_errors, second.num_errors],
    "epochs": [each.metrics["epoch"] for each in second],
    "rates": [each.config["rate"] for each in second],
    "losses": [each.metrics["val_loss"] for each in second],
}
(folder / "population.json").write_text(json.dumps(found))
