"""Searches with KerasTuner."""

from spinn_keras._utils.extras import require

# KerasTuner imports tensorboard only inside a trial, and then fails every trial quietly.
require("keras_tuner", "tensorboard", extra="keras-tuner")
