"""A first look at the inputs: which of them act alone, squared or in a pair, and how alike."""

import numpy as np

from spinn_keras.core.matrices import blocks
from spinn_keras.solver import policy
from spinn_keras.solver.problem import BARRING_FACTOR
from spinn_keras.solver.sample import Sample

# Pairs are tried among this many inputs, which costs its square for each row.
_MOST_PAIRED = 256
# Exact copies would ask for endless precision.
_MOST_SLOWNESS = 10


def screen(sample: Sample, count: int) -> np.ndarray:
    """About `count` sorted inputs, with their whole groups and every unpenalised input."""
    problem = sample.problem
    chosen = np.arange(problem.n_inputs)
    if problem.n_inputs > count:
        chosen = np.argsort(-sample.once(_evidence), kind="stable")[:count]
    chosen = np.union1d(chosen, np.flatnonzero(problem.nearly_free))
    chosen = problem.with_whole_groups(chosen)
    return chosen[sample.scaling[chosen] > 0]


def slowness(sample: Sample) -> int:
    """How many times less a step gains, where the leading inputs are nearly one, as in a spectrum.

    What they share sets the step size, while the signal lies in their differences. Accelerated
    steps slow down by the root of that ratio.
    """
    usable = np.flatnonzero(sample.scaling > 0)
    if len(usable) < 2:
        return 1
    leading = usable[np.argsort(-sample.first_merits()[usable], kind="stable")]
    columns = sample.columns(leading[: policy.CONCAVE_INPUTS])
    variances = np.linalg.eigvalsh((columns * sample.shares) @ columns.T)
    unshared = variances[:-1].mean() / variances.mean()
    return int(max(unshared, _MOST_SLOWNESS**-2) ** -0.5)


def _evidence(sample: Sample) -> np.ndarray:
    """For each input, how far its best z-score exceeds the largest that chance would give."""
    problem, shares = sample.problem, sample.shares.astype(np.float32)
    residuals = _unit_noise(sample.residuals, shares)
    # An input that acts through a product changes the spread of the response, if not its mean.
    spread = np.square(sample.residuals).sum(axis=0, keepdims=True)
    signals = np.vstack([residuals, _unit_noise(spread - spread @ shares, shares)])

    alone, scatters = np.empty((2, problem.n_inputs), np.float32)
    for block in blocks(problem.n_inputs, problem.n_rows):
        columns = sample.columns(block)
        squares = np.square(columns)
        variances = squares @ shares
        odd = _z_scores(columns @ residuals.T, variances[:, None])
        squares -= variances[:, None]
        even = _z_scores(squares @ signals.T, (np.square(squares) @ shares)[:, None])
        alone[block], scatters[block] = np.maximum(odd, even[:, :-1]).max(axis=1), even[:, -1]
    # An input competes with those of its block.
    ids = np.zeros(problem.n_inputs, np.intp) if problem.block_ids is None else problem.block_ids
    chance = np.sqrt(2 * np.log(np.bincount(ids)[ids]))
    chance[problem.factors >= BARRING_FACTOR] = np.inf
    evidence = alone - chance

    paired = np.argsort(chance - np.maximum(alone, scatters), kind="stable")[:_MOST_PAIRED]
    surplus = _best_pairs(sample, paired, residuals[:8]) - np.sqrt(2 * np.log(len(paired) ** 2 / 2))
    evidence[paired] = np.maximum(evidence[paired], surplus)
    return np.where((sample.scaling > 0) & (chance < np.inf), evidence, -np.inf)


def _best_pairs(sample: Sample, inputs: np.ndarray, residuals: np.ndarray) -> np.ndarray:
    """For each of `inputs`, the largest z-score of its product with another of them."""
    shares = sample.shares.astype(np.float32)
    sums = np.zeros((len(residuals), len(inputs), len(inputs)), np.float32)
    moments = np.zeros_like(sums[0])
    for rows in blocks(sample.problem.n_rows, len(inputs)):
        columns = sample.columns(inputs, rows)
        squares = np.square(columns)
        moments += (squares * shares[rows]) @ squares.T
        for total, residual in zip(sums, residuals, strict=True):
            total += (columns * residual[rows]) @ columns.T
    return _z_scores(sums, moments).max(axis=(0, 2))


def _z_scores(products: np.ndarray, variances: np.ndarray) -> np.ndarray:
    """The square of a balanced binary input is constant, and its variance only rounding."""
    return np.abs(products) / np.sqrt(variances + 1e-6)


def _unit_noise(signals: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Weighted and scaled so that the product with an unrelated input has variance 1."""
    weighted = signals * shares
    norms = np.linalg.norm(weighted, axis=1, keepdims=True)
    return (weighted / np.maximum(norms, 1e-30)).astype(np.float32)
