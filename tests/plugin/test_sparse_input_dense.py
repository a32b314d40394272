import keras
import numpy as np
import pytest
import tensorflow as tf

from spinn_keras import SparseInputDense

pytestmark = pytest.mark.filterwarnings("error:.*without its penalty")


@pytest.mark.parametrize("dtype", ["float32", "float64", "mixed_float16", "mixed_bfloat16"])
@pytest.mark.parametrize(("shape", "use_bias"), [((4, 5), True), ((2, 3, 5), False)])
def test_it_computes_what_dense_computes(dtype, shape, use_bias):
    x = np.random.default_rng(0).normal(size=shape)
    options = {"use_bias": use_bias, "bias_initializer": "ones", "dtype": dtype}
    dense, sparse = keras.layers.Dense(3, "tanh", **options), SparseInputDense(3, "tanh", **options)
    expected = dense(x)
    sparse.build(shape)
    sparse.set_weights(dense.get_weights())

    assert sparse(x).dtype == expected.dtype
    assert sparse.compute_output_shape(shape) == expected.shape
    np.testing.assert_array_equal(sparse(x), expected)


def test_it_takes_sparse_tensors_and_passes_masks_on():
    layer = SparseInputDense(2)
    x = np.eye(3, dtype="float32")
    np.testing.assert_allclose(layer(tf.sparse.from_dense(x)), layer(x))

    pooled = keras.Sequential([keras.layers.Masking(), layer, keras.layers.GlobalAvgPool1D()])
    np.testing.assert_allclose(pooled(np.stack([x[0], 0 * x[0]])[None]), layer(x[:1]))


def test_support_and_norms_describe_the_rows():
    layer = SparseInputDense(2, use_bias=False)
    with pytest.raises(ValueError, match="no kernel yet"):
        layer.get_support()
    layer.build((None, 3))
    layer.set_weights([np.array([[3, 4], [0, 0], [0, 1e-30]])])

    assert layer.get_support().tolist() == [True, False, True]
    assert layer.get_support(indices=True).tolist() == [0, 2]
    np.testing.assert_allclose(layer.input_norms(), [5, 0, 1e-30], rtol=1e-6)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("units", 0),
        ("units", 2.5),
        ("strength", -1),
        ("strength", np.nan),
        ("strength", "high"),
        ("feature_names", ["a", "b"]),
        ("feature_names", "abc"),
        ("group_ratio", 1.5),
        ("groups", [0, 1]),
        ("penalty_factors", [1, -1, 1]),
    ],
)
def test_a_bad_argument_is_named(name, value):
    with pytest.raises(ValueError, match=f"`{name}` must"):
        SparseInputDense(**{"units": 2, name: value}).build((None, 3))


def test_assignments_are_checked_too():
    layer = SparseInputDense(2, strength=0.1)
    with pytest.raises(ValueError, match="`strength` must"):
        layer.strength = -0.1
    layer.group_ratio = tf.constant(0.5)
    assert (layer.strength, layer.group_ratio) == (0.1, 0.5)


@pytest.mark.parametrize("groups", [np.array(["a", "b", "a"]), [range(0, 3, 2)]])
def test_keras_file_keeps_the_arguments_and_later_assignments(tmp_path, groups):
    layer = SparseInputDense(
        2,
        "tanh",
        groups=groups,
        penalty_factors=np.array([1, 0, 2]),
        kernel_regularizer="l2",
        activity_regularizer="l1",
        kernel_constraint="non_neg",
    )
    model = keras.Sequential([keras.Input((3,)), layer])
    layer.strength, layer.group_ratio = 0.3, 0.25
    model.save(tmp_path / "model.keras")
    loaded = keras.models.load_model(tmp_path / "model.keras")

    assert loaded.layers[0].get_config() == layer.get_config()
    assert (loaded.layers[0].strength, loaded.layers[0].group_ratio) == (0.3, 0.25)
    np.testing.assert_array_equal(loaded(np.eye(3)), model(np.eye(3)))


def test_only_training_without_the_prox_warns():
    x, y = np.eye(3), np.ones(3)
    model = keras.Sequential([SparseInputDense(1, name="selector")])
    model.compile("sgd", "mse")
    model.predict(x, verbose=0)
    model.evaluate(x, y, verbose=0)
    with pytest.warns(UserWarning, match="'selector' is being trained without its penalty"):
        model.fit(x, y, verbose=0)


def test_a_custom_loop_warns_and_the_users_constraint_holds():
    layer = SparseInputDense(2, kernel_constraint="non_neg")
    layer.build((None, 3))
    with pytest.warns(UserWarning, match="without its penalty"):
        keras.optimizers.SGD(10.0).apply([tf.ones((3, 2))], [layer.kernel])
    assert not layer.get_support().any()


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, ["x0", "x2", "x3"]),
        ({"feature_names": np.array(list("abcd"))}, ["a", "c", "d"]),
        ({"feature_names": list("abcd"), "groups": [[2, 3]]}, ["a", "c", "d"]),
        (
            {"feature_names": list("abcd"), "groups": ["age", "sex", "site", "site"]},
            ["age", "site"],
        ),
    ],
)
def test_it_names_the_features_in_use(settings, expected):
    layer = SparseInputDense.from_config(SparseInputDense(1, **settings).get_config())
    layer.build((None, 4))
    layer.kernel.assign([[1], [0], [2], [3]])
    assert layer.get_feature_names_out().tolist() == expected
    assert layer.strength == "auto"
