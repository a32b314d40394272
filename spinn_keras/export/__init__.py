"""A fitted network in forms that take raw inputs: NumPy, stock Keras layers and a SavedModel."""

from spinn_keras._utils.lazy import lazy_names

__getattr__ = lazy_names(
    __name__,
    dict.fromkeys(
        ["input_columns", "keras_model", "read_predictor", "saved_model", "with_weights_of"],
        "stock_model",
    ),
)
