"""From the solver's standardised network to what a fitted estimator offers."""

import numpy as np
import tensorflow as tf

from spinn_keras.estimators.preparation import Standardised
from spinn_keras.predictor import Predictor
from spinn_keras.solver.compiled import affine, forward
from spinn_keras.solver.network import Network
from spinn_keras.solver.sample import Sample

# A mean this many standard deviations from zero leaves float32 under five digits for the rest.
_FLOAT32_OFFSET = 200


def raw_predictor(network: Network, sample: Sample, standardised: Standardised) -> Predictor:
    problem, inputs = sample.problem, network.inputs
    weights = [weight.astype(np.float64) for weight in network.weights]
    scaling = standardised.scaling[inputs] * sample.scaling[inputs]
    mean = standardised.mean[inputs] + sample.mean[inputs] / standardised.scaling[inputs]
    weights[0] *= scaling[:, None]
    weights[1] -= mean @ weights[0]
    weights[-2] *= sample.target_scale
    weights[-1] = weights[-1] * sample.target_scale + sample.target_mean
    if problem.loss == "logistic":
        # A softmax over (0, logit) gives both classes' probabilities.
        weights[-2:] = [np.concatenate([np.zeros_like(w), w], axis=-1) for w in weights[-2:]]
    offsets = np.concatenate([mean * scaling, sample.target_mean / sample.target_scale])
    dtype = "float64" if np.abs(offsets).max() > _FLOAT32_OFFSET else "float32"
    classifies = problem.loss != "squared_error"
    return Predictor(problem.n_inputs, inputs, weights, problem.activation, classifies, dtype)


def importances(network: Network, sample: Sample) -> np.ndarray:
    """Each input's root mean square slope over the rows, per standard deviation, summing to 1.

    Weight norms would mislead: large weights can cancel, or feed a saturated unit.
    """
    values = sample.columns(network.inputs)
    columns, weights = tf.constant(values), [tf.constant(w) for w in network.weights]
    with tf.GradientTape(persistent=True) as tape:
        tape.watch(columns)
        first = affine(columns, *weights[:2])
        outputs = tf.unstack(forward(first, weights[2:], sample.problem.activation))
    squares = sum(np.square(tape.gradient(output, columns)) for output in outputs)
    slopes = np.zeros(sample.problem.n_inputs)
    slopes[network.inputs] = np.sqrt((squares @ sample.shares) * (values**2 @ sample.shares))
    return slopes / (slopes.sum() or 1)
