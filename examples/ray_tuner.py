"""Tune λ, α and the width, with restarts, in your own Ray `Tuner`, and export the best model."""

import keras
import numpy as np
from ray import tune

from spinn_keras import GISTSequential, SparseInputDense
from spinn_tuning import trainable

rng = np.random.default_rng(0)
x = rng.normal(size=(600, 20)).astype("float32")
y = np.tanh(2 * x[:, 0]) + np.sin(x[:, 1]) + 0.1 * rng.normal(size=600)


def build(config: dict) -> keras.Model:
    keras.utils.set_random_seed(config["restart"])
    selector = SparseInputDense(
        config["units"], "tanh", strength=config["strength"], group_ratio=config["group_ratio"]
    )
    output = keras.layers.Dense(1, kernel_regularizer=keras.regularizers.L2(0.01))
    model = GISTSequential([keras.Input((20,)), selector, output])
    model.compile(loss="mse", metrics=["mse"], tolerance=1e-3)  # `val_loss` holds the penalty.
    return model


space = {
    "strength": tune.loguniform(0.03, 0.2),
    "group_ratio": tune.uniform(0.5, 1),
    "units": tune.choice([4, 8]),
    "restart": tune.grid_search([0, 1]),  # Of each drawn config.
}
draws = tune.search.BasicVariantGenerator(constant_grid_search=True, random_state=0)
asha = tune.schedulers.ASHAScheduler(time_attr="epoch", grace_period=2)
tuner = tune.Tuner(
    trainable(build, x, y, validation_split=0.25, epochs=5),
    param_space=space,
    tune_config=tune.TuneConfig("min", "val_mse", draws, asha, num_samples=2, reuse_actors=True),
)
best = tuner.fit().get_best_result()
with best.checkpoint.as_directory() as folder:
    model = keras.models.load_model(f"{folder}/model.keras")
print(best.config, "Selected inputs:", model.layers[0].get_support(indices=True).tolist())
model.export("serving/1")
