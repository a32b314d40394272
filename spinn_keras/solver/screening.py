"""The inputs that a dense start begins with: those that act alone, squared or in a pair."""

import numpy as np

from spinn_keras.solver.problem import blocks
from spinn_keras.solver.sample import Sample

# Pairs cost the square of this in passes over the rows.
_MOST_PAIRED = 1024


def screen(sample: Sample, count: int) -> np.ndarray:
    """About `count` sorted inputs, with their whole groups and every unpenalised input."""
    problem = sample.problem
    chosen = np.arange(problem.n_inputs)
    if problem.n_inputs > count:
        chosen = np.argsort(-_evidence(sample), kind="stable")[:count]
    chosen = np.union1d(chosen, np.flatnonzero(problem.factors == 0))
    chosen = problem.with_whole_groups(chosen)
    return chosen[sample.scaling[chosen] > 0]


def _evidence(sample: Sample) -> np.ndarray:
    """For each input, how far its best z-score exceeds the largest that chance would give."""
    problem, shares = sample.problem, sample.shares.astype(np.float32)
    residuals = _unit_noise(sample.centred_targets(), shares)
    alone = np.abs(sample.correlate(residuals)).max(axis=1)

    # An input that acts through a product changes the spread of the response, if not its mean.
    spread = np.square(sample.centred_targets()).sum(axis=0, keepdims=True)
    signals = np.vstack([residuals, _unit_noise(spread - spread @ shares, shares)])
    even = np.empty((problem.n_inputs, len(signals)), np.float32)
    for block in blocks(problem.n_inputs, problem.n_rows):
        even[block] = np.abs(np.square(sample.columns(block)) @ signals.T) / np.sqrt(2)
    evidence = np.maximum(alone, even[:, :-1].max(axis=1)) - np.sqrt(2 * np.log(problem.n_inputs))

    paired = np.argsort(-np.maximum(alone, even.max(axis=1)), kind="stable")[:_MOST_PAIRED]
    columns = sample.columns(paired)
    # The product of two standard normals with correlation r has variance 1 + r².
    deviations = np.sqrt(1 + np.square((columns * shares) @ columns.T))
    for residual in residuals[:8]:
        pairs = np.abs((columns * residual) @ columns.T) / deviations
        surplus = pairs.max(axis=1) - np.sqrt(2 * np.log(len(paired) ** 2 / 2))
        evidence[paired] = np.maximum(evidence[paired], surplus)
    return np.where(sample.scaling > 0, evidence, -np.inf)


def _unit_noise(signals: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Weighted and scaled so that the product with an unrelated input has variance 1."""
    weighted = signals * shares
    norms = np.linalg.norm(weighted, axis=1, keepdims=True)
    return (weighted / np.maximum(norms, 1e-30)).astype(np.float32)
