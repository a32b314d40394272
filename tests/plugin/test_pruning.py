import keras
import numpy as np
import pytest
from keras import layers

from spinn_keras import GISTModel, SparseInputDense, prune

X = np.random.default_rng(0).normal(3, 2, size=(16, 6)).astype("float32")
SITE = np.arange(16)[:, None] % 4


def trained(model, **kept):
    """Random weights, with only the rows `kept` in each layer of that name."""
    for weight in model.weights:
        if weight.name not in ("mean", "variance", "count"):
            weight.assign(np.random.uniform(0.1, 1, weight.shape))
        if weight.name == "kernel" and (name := weight.path.split("/")[-2]) in kept:
            weight.assign(weight * np.isin(range(weight.shape[0]), kept[name])[:, None].astype("f"))
    return model


def realistic():
    normalise = layers.Normalization()
    normalise.adapt(X)
    numbers, site = keras.Input((6,), name="numbers"), keras.Input((1,), dtype="int64", name="site")
    before = [normalise, layers.BatchNormalization(), layers.Dropout(0.5)]
    tower = keras.Sequential([*before, SparseInputDense(4, "tanh", name="first")])
    hidden = layers.Concatenate()([tower(numbers), layers.Flatten()(layers.Embedding(4, 2)(site))])
    hidden = hidden + SparseInputDense(6, name="second")(layers.LayerNormalization()(hidden))
    model = keras.Model({"numbers": numbers, "site": site}, layers.Dense(1)(hidden))
    return trained(model, first=[1, 4], second=[0])


def test_only_the_selectors_input_narrows_and_the_copy_stands_alone(tmp_path):
    model = realistic()
    expected = model({"numbers": X, "site": SITE})
    small, columns = prune(model)
    assert columns.tolist() == [1, 4]
    assert "spinn" not in small.to_json()
    assert not set(map(id, small.weights)) & set(map(id, model.weights))
    small.save(tmp_path / "small.keras")
    for each in (small, keras.models.load_model(tmp_path / "small.keras")):
        np.testing.assert_allclose(each({"numbers": X[:, columns], "site": SITE}), expected, 1e-5)


def test_constants_narrow_and_several_inputs_give_a_dict():
    left, right = keras.Input((6,), name="left"), keras.Input((2, 6), name="right")
    scaled = layers.Normalization(mean=np.arange(6.0), variance=np.arange(1.0, 7))(left)
    scaled = layers.Rescaling(list(range(1, 7)), 2)(scaled)
    outputs = [SparseInputDense(2, name="a")(scaled), SparseInputDense(2, name="b")(right)]
    model = trained(GISTModel([left, right], outputs), a=[5], b=[0, 2])
    small, columns = prune(model)
    steps = np.stack([X, -X], 1)
    narrow = small([X[:, columns["left"]], steps[..., columns["right"]]])
    for got, expected in zip(narrow, model([X, steps]), strict=True):
        np.testing.assert_allclose(got, expected, rtol=1e-5)


def test_a_pruned_model_runs_in_onnxruntime_and_litert(tmp_path, run_exported):
    model = realistic()
    small, columns = prune(model)
    narrow = {"numbers": X[:, columns], "site": SITE}
    for kind, file in (("onnx", "small.onnx"), ("litert", "small.tflite")):
        small.export(tmp_path / file, format=kind, verbose=False)
        got = run_exported(kind, tmp_path / file, narrow)
        np.testing.assert_allclose(got, model({"numbers": X, "site": SITE}), rtol=1e-4)


def test_what_cannot_narrow_is_named():
    inputs = keras.Input((6,), name="table")
    selector = SparseInputDense(6, name="first")

    class Subclassed(keras.Model):
        def call(self, inputs):
            return selector(inputs)

    refused = {
        "'skip' reads all": keras.Model(
            inputs, layers.Add(name="skip")([selector(inputs), inputs])
        ),
        "treat each column alone": keras.Model(
            inputs, selector(layers.LayerNormalization()(inputs))
        ),
        "cannot see into": Subclassed(),
        "No column of input 'table'": trained(keras.Model(inputs, selector(inputs)), first=[]),
    }
    for message, model in refused.items():
        with pytest.raises(ValueError, match=message):
            prune(model)


def test_shared_layers_and_those_that_no_config_rebuilds():
    class Residual(keras.Layer):
        def __init__(self, units):
            super().__init__()
            self.dense = layers.Dense(units, lambda z: z * z)

        def call(self, inputs):
            return inputs + self.dense(inputs)

    left, right, side = (keras.Input((6,), name=name) for name in ("left", "right", "side"))
    normalise, dropout = layers.Normalization(), layers.Dropout(0.1)
    normalise.adapt(X)
    selector, tower = SparseInputDense(6, name="twin"), keras.Sequential([layers.Dense(6)])
    hidden = dropout(selector(dropout(left))) - selector(right)
    hidden = Residual(6)(hidden) + tower(side) + tower(layers.Pipeline([normalise])(side))
    model = trained(keras.Model([left, right, side], hidden), twin=[2, 3])
    small, columns = prune(model)
    narrow = small([X[:, columns["left"]], -X[:, columns["right"]], X])
    np.testing.assert_allclose(narrow, model([X, -X, X]), rtol=1e-5)
