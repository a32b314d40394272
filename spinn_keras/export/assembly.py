"""From the solver's standardised network to what a fitted estimator offers."""

import math
from dataclasses import replace

import numpy as np
import pandas as pd

from spinn_keras.core.parts import Part, total
from spinn_keras.export.predictor import Levels, Predictor, one_hot_sources
from spinn_keras.search.preparation import Standardised
from spinn_keras.solver.network import Network
from spinn_keras.solver.sample import Sample

# A mean this many standard deviations from zero leaves float32 under five digits for the rest.
_FLOAT32_OFFSET = 200


def standardised_part(network: Network, sample: Sample) -> Part:
    """`network` on the sample's standardised inputs, with the curves that make their copies."""
    problem, (theta, *upper) = sample.problem, network.weights
    # The solver's copies are smaller than the curves', which each have the input's variance.
    kernel = theta.reshape(-1, theta.shape[2]) / math.sqrt(len(problem.scales))
    kernel, direct = np.hsplit(kernel, [network.n_units])
    has_curves = problem.has_ranks and len(network.inputs)
    return Part(
        "network" if len(upper) > 1 else "linear",
        network.inputs,
        [kernel, *upper],
        problem.activation,
        sample.curves(network.inputs)[0] if has_curves else None,
        direct if direct.size else None,
    )


def raw_predictor(
    part: Part, sample: Sample, standardised: Standardised, levels: Levels
) -> Predictor:
    problem = sample.problem
    owners = problem.features_of(np.arange(problem.n_inputs))
    features = np.unique(owners[part.inputs])
    # A categorical feature brings all of its indicators, even those of no weight.
    inputs = np.flatnonzero(np.isin(owners, features))
    scaling = standardised.scaling[inputs] * sample.scaling[inputs]
    mean = standardised.mean[inputs] + _ratio(sample.mean[inputs], standardised.scaling[inputs])
    part = part.among(inputs)
    mean_outputs = sample.in_target_units(total([part], sample.columns(inputs))) @ sample.shares
    part = _in_target_units(_on_raw_inputs(part, mean, scaling), sample, mean_outputs)
    logs = sample.logs and replace(sample.logs, columns=owners[sample.logs.columns])
    if logs and not np.isin(logs.columns, features).any():
        logs = None
    elif logs and not logs.reads_whole_rows:
        logs = logs.of(features)
    offsets = np.concatenate([mean * scaling, sample.target_mean / sample.target_scale])
    return Predictor(
        int(owners.max()) + 1,
        features,
        (part,),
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

    def on_raw(kernel: np.ndarray) -> np.ndarray:
        whole = np.zeros((len(mean), kernel.shape[1]))
        whole[part.inputs] = kernel * scaling[part.inputs, None]
        return whole

    weights[0], direct = on_raw(weights[0]), None if part.direct is None else on_raw(part.direct)
    weights[1] -= mean @ weights[0]
    weights[-1] -= 0 if direct is None else mean @ direct
    return replace(part, inputs=np.arange(len(mean)), weights=weights, direct=direct)


def _in_target_units(part: Part, sample: Sample, mean_outputs: np.ndarray) -> Part:
    """With the last layer that the family's link follows."""
    *lower, kernel, bias = part.weights
    scale, output_layer = sample.target_scale, sample.family.output_layer
    bias = bias * scale + sample.target_mean
    if part.direct is not None:
        part = replace(part, direct=output_layer(part.direct * scale, bias, mean_outputs)[0])
    return replace(part, weights=lower + output_layer(kernel * scale, bias, mean_outputs))


def first_layer(predictor: Predictor, names: np.ndarray) -> pd.DataFrame:
    """The copies of an input are summed. The random units of a stored model are left out."""
    if predictor.scales is None:
        raise AttributeError("A run of format 1 has no `first_layer_`.")
    levels = predictor.selected_levels
    inputs = np.delete(names, list(levels)).tolist()
    inputs += [f"{names[column]}={label}" for column in levels for label in levels[column]]
    features = names[one_hot_sources(len(names), levels)]
    index = pd.MultiIndex.from_arrays([features, inputs], names=["feature", "input"])
    kernels = []
    for part in (part for part in predictor.parts if part.kind != "wide"):
        own = part.weights[0] if part.direct is None else np.hstack([part.weights[0], part.direct])
        kernel = np.zeros((len(index), own.shape[1]))
        kernel[part.inputs] = own.reshape(-1, part.n_copies, own.shape[1]).sum(axis=1)
        # Copies are standardised already.
        kernels.append(kernel if part.curves else kernel * predictor.scales[:, None])
    return pd.DataFrame(np.hstack(kernels), index=index)


def part_sizes(predictor: Predictor) -> dict[str, int]:
    owners = one_hot_sources(len(predictor.inputs), predictor.selected_levels)
    used: dict[str, set[int]] = {}
    for part in predictor.parts:
        used.setdefault(part.kind, set()).update(owners[part.inputs].tolist())
    return {kind: len(features) for kind, features in used.items()}


def importances(part: Part, sample: Sample) -> np.ndarray:
    """Each feature's root mean square slope over the rows, per standard deviation, summing to 1.

    Weight norms would mislead: large weights can cancel, or feed a saturated unit. A feature's
    copies move as they do together in the data. Nothing lies between categories, so a categorical
    feature has the spread of the outputs over its labels.
    """
    inputs, problem = part.inputs, sample.problem
    part, values = part.among(inputs), sample.columns(inputs)
    copies, squares = part.copies(values), np.zeros(len(inputs))
    centred = copies.reshape(len(inputs), part.n_copies, problem.n_rows)
    centred = centred - (centred @ sample.shares)[..., None]
    covariances = centred * sample.shares @ centred.swapaxes(1, 2)
    for output in range(len(part.weights[-1])):
        slopes = part.slopes(copies, output)
        squares += np.sum(slopes * (covariances @ slopes), axis=1) @ sample.shares
    owners = problem.features_of(inputs)
    sizes = np.zeros(problem.n_features(np.arange(problem.n_inputs)))
    sizes[owners] = np.maximum(squares, 0)
    for feature in np.flatnonzero(np.bincount(owners) > 1):
        spread = _variance_over_labels(part, sample, values, owners == feature)
        sizes[feature] = max(spread @ sample.shares, 0)
    sizes = np.sqrt(sizes)
    return sizes / (sizes.sum() or 1)


def _variance_over_labels(
    part: Part, sample: Sample, values: np.ndarray, own: np.ndarray
) -> np.ndarray:
    """For each row, the variance of its outputs as the indicators `own` take each label in turn."""
    labels, codes = np.unique(values[own], axis=1, return_inverse=True)
    mean = square = np.zeros(())
    values = values.copy()
    for label, share in zip(labels.T, np.bincount(codes.ravel(), sample.shares), strict=True):
        values[own] = label[:, None]
        outputs = total([part], values)
        mean, square = mean + share * outputs, square + share * outputs**2
    return np.sum(square - mean**2, axis=0)


def _ratio(values: np.ndarray | float, divisors: np.ndarray) -> np.ndarray:
    """A constant input has a scaling of 0."""
    return np.divide(values, divisors, out=np.zeros(len(divisors)), where=divisors > 0)
