"""Trains on another back end, or on two devices. It prints what it found as JSON."""

import json
import sys

import keras
import numpy as np

from spinn_keras import CoxLoss, ProximalOptimizer, SparseInputDense, fit_path, prune

RNG = np.random.default_rng(0)
X = RNG.normal(size=(256, 8)).astype("float32")
Y = (X[:, :3] @ [2, -1, 0.5] + 0.1 * RNG.normal(size=256)).astype("float32")
TIMES = np.column_stack([np.round(np.exp(-Y / 2), 1), X[:, 7] > -1]).astype("float32")


def linear(optimizer, **settings):
    layer = SparseInputDense(1, kernel_initializer=keras.initializers.Constant(0.1), **settings)
    model = keras.Sequential([keras.Input((8,)), layer])
    model.compile(ProximalOptimizer(optimizer, cut_steps=30), "mse")
    return model, layer


def kernel_of(layer):
    return keras.ops.convert_to_numpy(layer.kernel)[:, 0].tolist()


def cases():
    yield "penalty", *linear(keras.optimizers.Adam(0.1), strength=0.4, groups=[[1, 2]])
    schedule = keras.optimizers.schedules.CosineDecay(0.2, 60)
    yield "cut", *linear(keras.optimizers.SGD(schedule, momentum=0.5), max_features=2)


def by_fit():
    found = {}
    for name, model, layer in cases():
        model.fit(np.tile(X, (60, 1)), np.tile(Y, 60), batch_size=256, shuffle=False, verbose=0)
        found[name] = kernel_of(layer)
    return found


def on_this_backend():
    found = by_fit()
    found["cox"] = [float(CoxLoss()(TIMES, X[:, :1], np.abs(X[:, 1])))]
    model, layer = linear(keras.optimizers.SGD(0.3, gradient_accumulation_steps=2), strength=0.0)
    model.compile(model.optimizer, CoxLoss())
    for layer.strength in (0.0, 0.0, 0.0, 0.1, 0.1, 0.1):
        model.train_on_batch(X, TIMES)
    found["later strength"] = kernel_of(layer)
    model, _ = linear(keras.optimizers.Adam(0.1))
    path = fit_path(model, X, Y, sizes=[3, 2], epochs=4)
    small, columns = prune(path.model)
    found["path"] = [*columns.tolist(), small.predict(X[:, columns], verbose=0).shape[1]]
    return found


def on_two_devices(kind):
    import tensorflow as tf

    if kind == "mirrored":
        two = [tf.config.LogicalDeviceConfiguration()] * 2
        tf.config.set_logical_device_configuration(tf.config.list_physical_devices("CPU")[0], two)
        strategy = tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"])
        with strategy.scope():
            return by_fit()
    strategy, found = tf.distribute.MultiWorkerMirroredStrategy(), {}

    def step(model, x, y):
        with tf.GradientTape() as tape:
            loss = tf.reduce_sum((model(x, training=True)[:, 0] - y) ** 2) / len(X)
        model.optimizer.apply(tape.gradient(loss, model.weights), model.weights)

    own = slice(strategy.cluster_resolver.task_id, None, 2)
    with strategy.scope():
        built = list(cases())
    for name, model, layer in built:
        run = tf.function(lambda model=model: strategy.run(step, (model, X[own], Y[own])))
        for _ in range(60):
            run()
        found[name] = kernel_of(layer)
    return found


if __name__ == "__main__":
    print(json.dumps(on_two_devices(sys.argv[1]) if sys.argv[1:] else on_this_backend()))
