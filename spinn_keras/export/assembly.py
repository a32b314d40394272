"""From the solver's standardised network to what a fitted estimator offers."""

import numpy as np
import pandas as pd
import tensorflow as tf

from spinn_keras.export.predictor import Levels, Predictor, one_hot_sources
from spinn_keras.search.preparation import Standardised
from spinn_keras.solver.compiled import affine, forward
from spinn_keras.solver.network import Network
from spinn_keras.solver.sample import Sample
from spinn_keras.solver.working_set import Solution

# A mean this many standard deviations from zero leaves float32 under five digits for the rest.
_FLOAT32_OFFSET = 200


def raw_predictor(
    final: Solution, sample: Sample, standardised: Standardised, levels: Levels
) -> Predictor:
    problem, network = sample.problem, final.network
    owners = problem.features_of(np.arange(problem.n_inputs))
    features = np.unique(owners[network.inputs])
    # A categorical feature brings all of its indicators, even those of no weight.
    inputs = np.flatnonzero(np.isin(owners, features))
    weights = [weight.astype(np.float64) for weight in network.weights]
    weights[0] = np.zeros((len(inputs), len(weights[1])))
    weights[0][np.searchsorted(inputs, network.inputs)] = network.weights[0]
    scaling = standardised.scaling[inputs] * sample.scaling[inputs]
    mean = standardised.mean[inputs] + _ratio(sample.mean[inputs], standardised.scaling[inputs])
    weights[0] *= scaling[:, None]
    weights[1] -= mean @ weights[0]
    kernel, bias = (weight * sample.target_scale for weight in weights[-2:])
    mean_outputs = sample.in_target_units(final.outputs) @ sample.shares
    weights[-2:] = problem.family.output_layer(kernel, bias + sample.target_mean, mean_outputs)
    offsets = np.concatenate([mean * scaling, sample.target_mean / sample.target_scale])
    return Predictor(
        int(owners.max()) + 1,
        features,
        weights,
        problem.activation,
        problem.family.link.activation,
        dtype="float64" if np.abs(offsets).max() > _FLOAT32_OFFSET else "float32",
        means=mean,
        scales=_ratio(1, scaling),
        levels={column: labels if column in features else [] for column, labels in levels.items()},
    )


def first_layer(predictor: Predictor, names: np.ndarray) -> pd.DataFrame:
    if predictor.scales is None:
        raise AttributeError("A run of format 1 has no `first_layer_`.")
    levels = predictor.selected_levels
    inputs = np.delete(names, list(levels)).tolist()
    inputs += [f"{names[column]}={label}" for column in levels for label in levels[column]]
    features = names[one_hot_sources(len(names), levels)]
    index = pd.MultiIndex.from_arrays([features, inputs], names=["feature", "input"])
    return pd.DataFrame(predictor.weights[0] * predictor.scales[:, None], index=index)


def importances(network: Network, sample: Sample) -> np.ndarray:
    """Each feature's root mean square slope over the rows, per standard deviation, summing to 1.

    Weight norms would mislead: large weights can cancel, or feed a saturated unit. Nothing lies
    between categories, so a categorical feature has the spread of the outputs over its labels.
    """
    values = sample.columns(network.inputs)
    columns, weights = tf.constant(values), [tf.constant(w) for w in network.weights]
    with tf.GradientTape(persistent=True) as tape:
        tape.watch(columns)
        first = affine(columns, *weights[:2])
        outputs = tf.unstack(forward(first, weights[2:], sample.problem.activation))
    slopes = np.stack([tape.gradient(output, columns) for output in outputs])
    owners = sample.problem.features_of(network.inputs)
    sizes = np.zeros(sample.problem.n_features(np.arange(sample.problem.n_inputs)))
    for feature in np.unique(owners):
        own = owners == feature
        if own.sum() > 1:
            squares = _variance_over_labels(network, sample, values, own)
        else:
            variance = np.square(values[own][0]) @ sample.shares
            squares = variance * np.square(slopes[:, own]).sum(axis=(0, 1))
        sizes[feature] = np.sqrt(max(squares @ sample.shares, 0))
    return sizes / (sizes.sum() or 1)


def _variance_over_labels(
    network: Network, sample: Sample, values: np.ndarray, own: np.ndarray
) -> np.ndarray:
    """For each row, the variance of its outputs as the indicators `own` take each label in turn."""
    labels, codes = np.unique(values[own], axis=1, return_inverse=True)
    kernel, bias, *upper = network.weights
    rest = affine(values[~own], kernel[~own], bias)
    mean = square = np.zeros(())
    for label, share in zip(labels.T, np.bincount(codes.ravel(), sample.shares), strict=True):
        first = rest + (label @ kernel[own])[:, None]
        outputs = np.asarray(forward(first, upper, sample.problem.activation), np.float64)
        mean, square = mean + share * outputs, square + share * outputs**2
    return np.sum(square - mean**2, axis=0)


def _ratio(values: np.ndarray | float, divisors: np.ndarray) -> np.ndarray:
    """A constant input has a scaling of 0."""
    return np.divide(values, divisors, out=np.zeros(len(divisors)), where=divisors > 0)
