"""A fitted network in forms that take raw inputs: NumPy, stock Keras layers and a SavedModel."""
