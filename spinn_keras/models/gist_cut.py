"""The cut of a GIST model's layers. It comes before the line search, whose objective it fixes."""

import math
from collections import defaultdict
from typing import Any

import keras
import tensorflow as tf

from spinn_keras.layers.origins import heads_of
from spinn_keras.layers.sparse_input_dense import find_embeddings, n_groups_in_use, sparse_layer_of
from spinn_keras.optimizers.cut_status import goal_of, needs_cut, recalled
from spinn_keras.optimizers.gist_objective import Tensors, check_line_search_applies, smooth_loss
from spinn_keras.optimizers.gradual_cut import USUAL_STEPS, Cut
from spinn_keras.optimizers.proximal_optimizer import ProximalOptimizer

_RATE = 3e-3
# The cut measures chance by the noise of minibatches. A full batch makes about this many...
_BATCHES = 25
# ...of a size within these limits.
_FEWEST_ROWS, _MOST_ROWS = 4, 256


class GISTCut:
    """Runs the cuts that a model's layers are due, under Adam, and remembers their goals."""

    def __init__(self) -> None:
        self._cuts: dict[int, Cut] = defaultdict(lambda: Cut(0, 0, 0))

    def __call__(self, model: keras.Model, data: dict[str, Any], full_batch: bool) -> None:
        """`data` holds the arguments of `fit()` that describe the training rows."""
        if not model.built:
            model.predict(data["x"], batch_size=data["batch_size"], steps=1, verbose=0)
        layers = [layer for layer in map(sparse_layer_of, model.trainable_variables) if layer]
        self._cuts |= {id(it): recalled(it, self._cuts[id(it)]) for it in layers}
        if any(needs_cut(it, self._cuts[id(it)]) for it in layers):
            find_embeddings(model)
            twin = _Twin(model)
            optimizer = ProximalOptimizer(keras.optimizers.Adam(_RATE), USUAL_STEPS)
            optimizer.build(model.trainable_variables)
            optimizer._scale_heads(heads_of(model))
            for update in optimizer._updates:
                update.take_up(self._cuts[id(update.layer)])
            twin.compile(optimizer, steps_per_execution=_BATCHES, auto_scale_loss=False)

            def stop_once_cut(epoch: int, logs: dict[str, Any]) -> None:
                twin.stop_training = not optimizer.is_cutting()

            ending = keras.callbacks.LambdaCallback(on_epoch_end=stop_once_cut)
            data = _in_minibatches(data) if full_batch else data
            shuffle = data["batch_size"] is not None and data["y"] is not None
            twin.fit(**data, epochs=USUAL_STEPS + 1, shuffle=shuffle, callbacks=[ending], verbose=0)
        for layer in layers:
            self._cuts[id(layer)] = Cut(0, n_groups_in_use(layer), goal_of(layer))


class _Twin(keras.Model):
    """A stock model with the weights and the loss of a GIST model."""

    def __init__(self, model: keras.Model) -> None:
        super().__init__(autocast=False, name="twin")
        self.model, self.built = model, True

    def call(self, inputs: Tensors, training: bool = False) -> Tensors:
        check_line_search_applies(self.model, inputs)
        return self.model(inputs, training=training)

    def compute_loss(
        self, x: Tensors, y: Tensors, y_pred: Tensors, sample_weight: Tensors, training: bool = True
    ) -> tf.Tensor:
        return smooth_loss(self.model, x, y, y_pred, sample_weight, training)


def _in_minibatches(data: dict[str, Any]) -> dict[str, Any]:
    x, rows = data["x"], data["batch_size"]
    if isinstance(x, keras.utils.PyDataset):
        x = tf.data.Dataset.from_tensors(x[0])
    if isinstance(x, tf.data.Dataset):
        rows = keras.tree.flatten(next(iter(x)))[0].shape[0]
    else:
        rows = min(rows, keras.tree.flatten(x)[0].shape[0])
    size = min(max(math.ceil(rows / _BATCHES), _FEWEST_ROWS), _MOST_ROWS)
    if isinstance(x, tf.data.Dataset):
        batches = x.unbatch().shuffle(rows).batch(size)
        batches = batches.apply(tf.data.experimental.assert_cardinality(math.ceil(rows / size)))
        return data | {"x": batches, "batch_size": None, "steps_per_epoch": None}
    return data | {"batch_size": size, "steps_per_epoch": None}
