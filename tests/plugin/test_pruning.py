import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import layers
from packaging.version import Version

from spinn_keras import GISTModel, SparseInputDense, export_selected, prune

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


@pytest.mark.skipif(Version(keras.__version__) < Version("3.13"), reason="Keras has no LiteRT yet.")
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


def assert_prunes_to(model, data, expected):
    """`data` and `expected`, the columns that stay, are by the inputs' names."""
    small, columns = prune(model)
    if not isinstance(columns, dict):
        columns = dict.fromkeys(expected, columns)
    assert {name: kept.tolist() for name, kept in columns.items()} == expected
    assert "spinn" not in small.to_json()
    given = [data[each.name][..., columns[each.name]] for each in small.inputs]
    whole = [data[each.name] for each in model.inputs]
    got = small(keras.tree.pack_sequence_as(small.input, given))
    np.testing.assert_allclose(got, model(whole if len(whole) > 1 else whole[0]), rtol=1e-5)
    return small


def test_normalisation_keeps_its_shape_with_channels_first():
    normalise = layers.Normalization(mean=np.arange(6.0), variance=np.arange(1.0, 7))
    selector = SparseInputDense(2, name="first")
    model = trained(
        keras.Sequential([keras.Input((6,), name="x"), normalise, selector]), first=[1, 4]
    )
    keras.config.set_image_data_format("channels_first")
    try:
        assert_prunes_to(model, {"x": X}, {"x": [1, 4]})
    finally:
        keras.config.set_image_data_format("channels_last")


def test_embeddings_narrow_and_an_input_with_nothing_left_goes(tmp_path):
    numbers, codes = (
        keras.Input((6,), name="numbers"),
        keras.Input((3,), dtype="int64", name="codes"),
    )
    site, idle = keras.Input((1,), dtype="int64", name="site"), keras.Input((6,), name="idle")
    tables = [layers.Flatten()(layers.Embedding(4, 2)(each)) for each in (site, codes)]
    joined = layers.BatchNormalization()(layers.Concatenate()([numbers, *tables]))
    names = [*"abcdef", "site", "site", *"ppqqrr"]
    selector = SparseInputDense(2, name="first", groups=names)
    outputs = selector(joined) + SparseInputDense(2, "tanh", name="empty")(idle)
    model = keras.Model([numbers, site, codes, idle], outputs)
    model = trained(model, first=[1, 4, 10, 11], empty=[])
    data = {"numbers": X, "site": SITE, "codes": (SITE + np.arange(3)) % 4, "idle": -X}
    assert_prunes_to(model, data, {"numbers": [1, 4], "codes": [1]})

    export_selected(model, tmp_path / "1")
    served = tf.saved_model.load(str(tmp_path / "1"))
    got = served.selected({"b": X[:, 1], "e": X[:, 4], "q": data["codes"][:, 1]})
    np.testing.assert_allclose(got, model(list(data.values())), rtol=1e-5)


@pytest.mark.filterwarnings("ignore:When providing `inputs` as a dict")
def test_an_input_with_no_name_is_known_by_its_key():
    inputs = {"age": keras.Input((1,)), "bmi": keras.Input((1,))}
    outputs = SparseInputDense(2, name="first")(layers.Concatenate()(list(inputs.values())))
    small, columns = prune(trained(keras.Model(inputs, outputs), first=[1]))
    assert list(columns) == list(small.input) == ["bmi"]


def test_the_empty_label_survives_an_export_from_another_backend(tmp_path, monkeypatch):
    site, dose = keras.Input((1,), dtype="string", name="site"), keras.Input((2,), name="dose")
    labels = layers.StringLookup(vocabulary=["north", ""], output_mode="one_hot")(site)
    outputs = SparseInputDense(2, name="first")(layers.Concatenate()([labels, dose]))
    model = trained(keras.Model([site, dose], outputs), first=[0, 1, 2, 3])
    sites = ["north", "", "unseen"]
    expected = model([tf.constant(sites)[:, None], tf.constant(X[:3, :2])])
    monkeypatch.setattr(keras.backend, "backend", lambda: "jax")
    export_selected(model, tmp_path / "1")
    served = tf.saved_model.load(str(tmp_path / "1"))
    got = served.selected({"site": sites, "dose_0": X[:3, 0]})
    np.testing.assert_allclose(got, expected, rtol=1e-5)


@pytest.mark.parametrize("in_steps", [False, True])
@pytest.mark.parametrize("padding", [0, -9])
@pytest.mark.filterwarnings("ignore:.*only the selected channels")
def test_channels_narrow_under_a_mask_and_in_time_distributed(in_steps, padding):
    middle = [layers.BatchNormalization(), SparseInputDense(3, name="first")]
    if in_steps:
        middle = [layers.TimeDistributed(each) for each in middle]
    start = [keras.Input((4, 6), name="x"), layers.Masking(padding)]
    model = trained(keras.Sequential([*start, *middle, layers.GRU(2)]), first=[0, 5])
    steps = X.reshape(4, 4, 6) / 9
    steps[:, 3] = padding
    assert_prunes_to(model, {"x": steps}, {"x": [0, 5]})


@pytest.mark.filterwarnings("error:.*only the selected channels")
def test_a_mask_of_zeros_warns_once_it_has_lost_channels():
    def masked(kept):
        above = [layers.Masking(name="gaps"), SparseInputDense(2, name="first")]
        return trained(keras.Sequential([keras.Input((4, 6)), *above]), first=kept)

    with pytest.warns(UserWarning, match="'gaps' now sees only the selected channels"):
        prune(masked([0, 5]))
    prune(masked(range(6)))


@pytest.mark.skipif(
    Version(keras.__version__) < Version("3.16"), reason="Keras 3.10 cannot run even the original."
)
@pytest.mark.filterwarnings("error:.*only the selected channels")
def test_steps_stay_unmasked_when_the_input_that_unmasked_them_goes():
    visits, static = keras.Input((4, 6), name="visits"), keras.Input((4, 1), name="static")
    joined = layers.Concatenate()([layers.Masking(-9)(visits), static])
    outputs = layers.GlobalAveragePooling1D()(SparseInputDense(2, name="first")(joined))
    model = trained(keras.Model([visits, static], outputs), first=[0, 5])
    steps = X.reshape(4, 4, 6).copy()
    steps[:, 3] = -9
    small, columns = prune(model)
    narrow = small([steps[..., columns["visits"]]])
    np.testing.assert_allclose(narrow, model([steps, steps[..., :1]]), rtol=1e-5)


def test_a_name_that_two_inputs_share_follows_each_inputs_own(tmp_path):
    left, right = keras.Input((6,), name="left"), keras.Input((6,), name="right")
    selector = SparseInputDense(2, "tanh", name="twin", feature_names=list("abcdef"))
    model = trained(keras.Model([left, right], selector(left) - selector(right)), twin=[2])
    export_selected(model, tmp_path / "1")
    served = tf.saved_model.load(str(tmp_path / "1"))
    got = served.selected({"left_c": X[:, 2], "right_c": -X[:, 2]})
    np.testing.assert_allclose(got, model([X, -X]), rtol=1e-5)


def test_a_layer_is_copied_only_if_its_config_holds_its_constants():
    class Tempered(keras.Layer):
        def __init__(self, **settings):
            super().__init__(**settings)
            self.dense, self.temperature = layers.Dense(2), 1.0

        def call(self, inputs):
            return self.dense(inputs) / self.temperature

    start = [keras.Input((6,), name="x"), SparseInputDense(2, name="first")]
    model = trained(keras.Sequential([*start, fresh := Tempered(), tuned := Tempered()]), first=[2])
    tuned.temperature = 3.0
    assert fresh not in assert_prunes_to(model, {"x": X}, {"x": [2]}).layers


def test_the_copy_rounds_as_a_mixed_model_does_and_its_dropout_narrows():
    mixed = {"dtype": "mixed_float16"}
    before = [
        layers.Normalization(mean=np.full(6, 1003.0), variance=np.full(6, 4.0), **mixed),
        layers.Dropout(0.5, noise_shape=(1, 6), **mixed),
    ]
    selector = SparseInputDense(2, name="first")
    model = trained(
        keras.Sequential([keras.Input((6,), name="x"), *before, selector]), first=[1, 4]
    )
    small = assert_prunes_to(model, {"x": X + 1000}, {"x": [1, 4]})
    assert small(X[:, :2], training=True).shape == (16, 2)


def test_a_subclassed_model_prunes_as_its_error_says():
    class Subclassed(keras.Model):
        def __init__(self):
            super().__init__()
            self.selector = SparseInputDense(2, name="first")

        def call(self, inputs):
            return self.selector(inputs)

    model, inputs = Subclassed(), keras.Input((6,), name="x")
    with pytest.raises(ValueError, match=r"keras.Model\(inputs, model.call\(inputs\)\)"):
        prune(model)
    graph = trained(keras.Model(inputs, model.call(inputs)), first=[2])
    assert_prunes_to(graph, {"x": X}, {"x": [2]})


@pytest.mark.parametrize("fixed", [False, True])
def test_a_nested_model_keeps_the_mode_that_its_call_fixes(fixed):
    base = keras.Sequential([keras.Input((4,)), layers.Dense(50), layers.Dropout(0.5)])
    selector, inputs = SparseInputDense(4), keras.Input((6,))
    model = keras.Model(inputs, base(selector(inputs), training=fixed))
    selector.kernel.assign(selector.kernel * np.float32([1, 0, 1, 0, 0, 0])[:, None])
    small, columns = prune(model)
    x = np.ones((3, 6), "float32")
    # Whether the fixed mode or the outer one wins depends on the version of Keras.
    drops = (np.asarray(model(x, training=not fixed)) == 0).any()
    assert (np.asarray(small(x[:, columns], training=not fixed)) == 0).any() == drops
