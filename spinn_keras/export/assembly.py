"""From the solver's standardised parts to what a fitted estimator offers."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
import tensorflow as tf

from spinn_keras.core.parts import Part, inputs_of, total
from spinn_keras.export.predictor import Levels, Predictor, one_hot_sources
from spinn_keras.search.preparation import Standardised
from spinn_keras.solver.compiled import affine, forward
from spinn_keras.solver.sample import Sample

# A mean this many standard deviations from zero leaves float32 under five digits for the rest.
_FLOAT32_OFFSET = 200


def raw_predictor(
    parts: Sequence[Part], sample: Sample, standardised: Standardised, levels: Levels
) -> Predictor:
    problem = sample.problem
    owners = problem.features_of(np.arange(problem.n_inputs))
    features = np.unique(owners[inputs_of(parts)])
    # A categorical feature brings all of its indicators, even those of no weight.
    inputs = np.flatnonzero(np.isin(owners, features))
    scaling = standardised.scaling[inputs] * sample.scaling[inputs]
    mean = standardised.mean[inputs] + _ratio(sample.mean[inputs], standardised.scaling[inputs])
    parts = [part.among(inputs) for part in parts]
    level = sample.target_mean
    mean_outputs = sample.in_target_units(total(parts, sample.columns(inputs))) @ sample.shares
    raw = []
    for part in parts:
        part = _on_raw_inputs(part, mean, scaling).times(sample.target_scale)
        *lower, kernel, bias = part.weights
        last = problem.family.output_layer(kernel, bias + level, mean_outputs)
        raw.append(replace(part, weights=lower + last))
        # The first part alone carries the constants.
        level = mean_outputs = np.zeros_like(level)
    logs = sample.logs and replace(sample.logs, columns=owners[sample.logs.columns])
    if logs and not np.isin(logs.columns, features).any():
        logs = None
    elif logs and not logs.reads_whole_rows:
        logs = logs.of(features)
    offsets = np.concatenate([mean * scaling, sample.target_mean / sample.target_scale])
    return Predictor(
        int(owners.max()) + 1,
        features,
        tuple(raw),
        problem.family.link.activation,
        dtype="float64" if np.abs(offsets).max() > _FLOAT32_OFFSET else "float32",
        means=mean,
        scales=_ratio(1, scaling),
        levels={column: labels if column in features else [] for column, labels in levels.items()},
        logs=logs,
    )


def _on_raw_inputs(part: Part, mean: np.ndarray, scaling: np.ndarray) -> Part:
    weights = [weight.astype(np.float64) for weight in part.weights]
    if part.curves:
        curves = part.curves.of_raw(mean[part.inputs], scaling[part.inputs])
        return replace(part, weights=weights, curves=curves)
    kernel = np.zeros((len(mean), len(weights[1])))
    kernel[part.inputs] = weights[0] * scaling[part.inputs, None]
    weights[:2] = kernel, weights[1] - mean @ kernel
    return replace(part, inputs=np.arange(len(mean)), weights=weights)


def first_layer(predictor: Predictor, names: np.ndarray) -> pd.DataFrame:
    """The weights of a wide part are random, and are left out."""
    if predictor.scales is None:
        raise AttributeError("A run of format 1 has no `first_layer_`.")
    levels = predictor.selected_levels
    inputs = np.delete(names, list(levels)).tolist()
    inputs += [f"{names[column]}={label}" for column in levels for label in levels[column]]
    features = names[one_hot_sources(len(names), levels)]
    index = pd.MultiIndex.from_arrays([features, inputs], names=["feature", "input"])
    kernels = []
    for part in (part for part in predictor.parts if part.kind != "wide"):
        n_units = len(part.weights[1])
        kernel = np.zeros((len(index), n_units))
        kernel[part.inputs] = part.weights[0].reshape(-1, part.n_copies, n_units).sum(axis=1)
        # Copies are standardised already.
        kernels.append(kernel if part.curves else kernel * predictor.scales[:, None])
    return pd.DataFrame(np.hstack(kernels), index=index)


def part_sizes(predictor: Predictor) -> dict[str, int]:
    owners = one_hot_sources(len(predictor.inputs), predictor.selected_levels)
    used: dict[str, set[int]] = {}
    for part in predictor.parts:
        read = part.inputs if part.curves else part.inputs[part.weights[0].any(axis=1)]
        used.setdefault(part.kind, set()).update(owners[read].tolist())
    return {kind: len(features) for kind, features in used.items()}


def importances(parts: Sequence[Part], sample: Sample) -> np.ndarray:
    """Each feature's root mean square slope over the rows, per standard deviation, summing to 1.

    Weight norms would mislead: large weights can cancel, or feed a saturated unit. The copies of a
    feature move together, each by its own deviation. Nothing lies between categories, so a
    categorical feature has the spread of the outputs over its labels.
    """
    inputs, problem = inputs_of(parts), sample.problem
    parts, values = [part.among(inputs) for part in parts], sample.columns(inputs)
    squares = np.zeros(len(inputs))
    for output in range(len(parts[0].weights[-1])):
        slopes = np.zeros_like(values)
        for part in parts:
            slopes[part.inputs] += _slopes(part, values, output)
        squares += np.square(slopes) @ sample.shares
    owners = problem.features_of(inputs)
    sizes = np.zeros(problem.n_features(np.arange(problem.n_inputs)))
    sizes[owners] = squares * (np.square(values) @ sample.shares)
    for feature in np.flatnonzero(np.bincount(owners) > 1):
        spread = _variance_over_labels(parts, sample, values, owners == feature)
        sizes[feature] = max(spread @ sample.shares, 0)
    sizes = np.sqrt(sizes)
    return sizes / (sizes.sum() or 1)


def _slopes(part: Part, values: np.ndarray, output: int) -> np.ndarray:
    copies, *weights = (
        tf.constant(np.float32(each)) for each in (part.copies(values), *part.weights)
    )
    with tf.GradientTape() as tape:
        tape.watch(copies)
        outputs = forward(affine(copies, *weights[:2]), weights[2:], part.activation)[output]
    return tape.gradient(outputs, copies).numpy().reshape(-1, part.n_copies, values.shape[1]).sum(1)


def _variance_over_labels(
    parts: Sequence[Part], sample: Sample, values: np.ndarray, own: np.ndarray
) -> np.ndarray:
    """For each row, the variance of its outputs as the indicators `own` take each label in turn."""
    labels, codes = np.unique(values[own], axis=1, return_inverse=True)
    mean = square = np.zeros(())
    values = values.copy()
    for label, share in zip(labels.T, np.bincount(codes.ravel(), sample.shares), strict=True):
        values[own] = label[:, None]
        outputs = total(parts, values)
        mean, square = mean + share * outputs, square + share * outputs**2
    return np.sum(square - mean**2, axis=0)


def _ratio(values: np.ndarray | float, divisors: np.ndarray) -> np.ndarray:
    """A constant input has a scaling of 0."""
    return np.divide(values, divisors, out=np.zeros(len(divisors)), where=divisors > 0)
