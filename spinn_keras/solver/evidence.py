"""What speaks for each input before any fit: how it acts alone, squared and in a pair.

The clear effects are first taken out of the residuals, so that weaker ones show behind them.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from spinn_keras.core.matrices import blocks, small_blocks
from spinn_keras.solver import policy
from spinn_keras.solver.problem import BARRING_FACTOR
from spinn_keras.solver.sample import Sample, most_held

# Limits of time: the passes after the first, the values that each reads, and the pairs and
# outputs that are tried.
_LATER_PASSES, _MOST_CELLS, _MOST_PAIRS, _MOST_OUTPUTS = 2, 1 << 24, 1 << 18, 8
# A term counts as at least this share new. What is left of a repeated one is rounding.
_LEAST_NEW = 1e-3


class Evidence(NamedTuple):
    """For each input, how far its best z-score exceeds the largest that chance would give.

    Attributes:
        added: Beside the clear effects of the others. Of several twins, only one has much.
        overall: That, or what it has before they are taken out, if that is more.
    """

    added: np.ndarray
    overall: np.ndarray


def evidence_of(sample: Sample) -> Evidence:
    """It is −∞ for an input that is constant or barred."""
    problem, chance, fit = sample.problem, _chance(sample), _ForwardFit(sample)
    inputs = np.flatnonzero((sample.scaling > 0) & (problem.factors < BARRING_FACTOR))
    scores = by_itself = fit.scan(inputs) - chance
    most_read = max(_MOST_CELLS // problem.n_rows, policy.CONVEX_INPUTS)
    inputs = np.sort(best(inputs, scores.max(axis=0), most_read))

    added = np.full(problem.n_inputs, -np.inf)
    for _ in range(_LATER_PASSES):
        shortlist = best(inputs, scores[0], 2 * policy.CONCAVE_INPUTS)
        if not (taken := fit.take_clear_terms(shortlist, chance)):
            break
        np.maximum.at(added, list(taken), list(taken.values()))
        scores = fit.scan(inputs) - chance
    added = np.maximum(added, scores[0])

    # One input of a pair mostly shows by itself, if only in the spread. Its partner need not.
    n_leaders = max(_MOST_PAIRS // max(len(inputs), 1), policy.CONCAVE_INPUTS // 2)
    leaders = best(inputs, scores.max(axis=0), min(n_leaders, most_held(problem.n_rows)))
    added = np.maximum(added, _in_pairs(sample, leaders, inputs, fit.residuals))
    overall = np.maximum(added, by_itself[0])
    if fit.residuals is not sample.residuals:
        overall = np.maximum(overall, _in_pairs(sample, leaders, inputs, sample.residuals))
    return Evidence(added, overall)


def best(inputs: np.ndarray, merits: np.ndarray, count: int) -> np.ndarray:
    """The first `count` of `inputs` by their `merits`, which has an entry for every input."""
    return inputs[np.argsort(-merits[inputs], kind="stable")[:count]]


class _ForwardFit:
    """The residuals of the constant model, regressed on more and more terms.

    A term is a copy of an input, or its square.
    """

    def __init__(self, sample: Sample) -> None:
        self._sample, self._shares = sample, sample.shares
        # Orthonormal under the shares, and beginning with the constant.
        self._basis = np.ones((1, sample.problem.n_rows))
        self.residuals = sample.residuals

    def scan(self, inputs: np.ndarray) -> np.ndarray:
        """The best z-scores of these inputs' terms for the residuals, and for their spread.

        An input that acts through a product changes the spread, if not the mean.
        """
        spread = self._unexplained(np.square(self.residuals).sum(axis=0, keepdims=True))
        signals = _unit_noise(np.vstack([self.residuals, spread]), self._shares)
        scores = np.full((2, self._sample.problem.n_inputs), -np.inf)
        for part, copies in _copies_at_hand(self._sample, inputs):
            odd, even = (self._z_scores(each, signals) for each in (copies, np.square(copies)))
            scores[0, part] = np.maximum(odd, even)[..., :-1].max(axis=(1, 2))
            scores[1, part] = even[..., -1].max(axis=1)
        return scores

    def take_clear_terms(self, inputs: np.ndarray, chance: np.ndarray) -> dict[int, float]:
        """One by one, while they beat `chance`. It gives their inputs, each with its lead.

        A lead counts for its penalty factor, so that no input hides a twin that costs less.
        """
        costs = np.maximum(self._sample.problem.factors[inputs, None], 1e-30)
        copies, taken = self._sample.copies(inputs), dict[int, float]()
        terms = np.concatenate([copies, np.square(copies)], axis=1)
        for _ in inputs:
            scores = self._z_scores(terms, _unit_noise(self.residuals, self._shares)).max(axis=2)
            leads = scores - chance[inputs, None]
            place, kind = np.unravel_index((leads / costs).argmax(), leads.shape)
            if leads[place, kind] <= 0:
                break
            taken.setdefault(int(inputs[place]), float(leads[place, kind]))
            new = self._unexplained(terms[place, kind][None])
            self._basis = np.vstack([self._basis, new / np.sqrt(np.square(new) @ self._shares)])
            self.residuals = self._unexplained(self.residuals)
        return taken

    def _unexplained(self, rows: np.ndarray) -> np.ndarray:
        # Twice, since all that an exact fit leaves is rounding, which is not orthogonal.
        for _ in range(2):
            rows = rows - (rows * self._shares) @ self._basis.T @ self._basis
        return rows

    def _z_scores(self, terms: np.ndarray, signals: np.ndarray) -> np.ndarray:
        """For what is new in each term. `signals` are unexplained, and as `_unit_noise` gives."""
        flat, n_known = terms.reshape(-1, terms.shape[-1]), len(self._basis)
        products = np.vstack([self._basis * self._shares, signals], dtype=np.float32) @ flat.T
        sizes = np.square(flat) @ self._shares.astype(np.float32)
        new = (sizes - np.square(products[:n_known]).sum(axis=0)).clip(0) + _LEAST_NEW * sizes
        free_share = max(1 - n_known / np.count_nonzero(self._shares), 0)
        scores = np.abs(products[n_known:]) * np.sqrt(free_share / (new + 1e-30))
        return scores.T.reshape(*terms.shape[:-1], len(signals))


def _chance(sample: Sample) -> np.ndarray:
    """An input competes with those of its block, and an unpenalised one only with its like."""
    problem = sample.problem
    block_ids = 0 if problem.block_ids is None else problem.block_ids
    ids = np.where(problem.nearly_free, 0, block_ids + 1)
    return np.sqrt(2 * np.log(1 + np.bincount(ids)[ids]))


def _in_pairs(
    sample: Sample, leaders: np.ndarray, inputs: np.ndarray, residuals: np.ndarray
) -> np.ndarray:
    """The evidence from the products of `leaders` and `inputs`, each as its last copy: the rank."""
    shares, found = sample.shares.astype(np.float32), np.full(sample.problem.n_inputs, -np.inf)
    first, signals = sample.copies(leaders)[:, -1], _unit_noise(residuals[:_MOST_OUTPUTS], shares)
    first_squares = np.square(first) * shares
    # A pair competes with those that are tried before it.
    chance = np.sqrt(2 * np.log(len(inputs) * np.arange(1, len(leaders) + 1, dtype=np.float32)))
    for part, copies in _copies_at_hand(sample, inputs):
        second = copies[:, -1]
        products = np.max([np.abs((second * signal) @ first.T) for signal in signals], axis=0)
        leads = products / np.sqrt(np.square(second) @ first_squares.T + 1e-6) - chance
        found[part] = np.maximum(found[part], leads.max(axis=1))
        found[leaders] = np.maximum(found[leaders], leads.max(axis=0))
    return found


def _copies_at_hand(sample: Sample, inputs: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """A few inputs at a time. Ranking all of a large table is slow, so raw values stand in."""
    is_held, n_rows = sample.holds_copies(inputs), sample.problem.n_rows
    held, others = inputs[is_held], inputs[~is_held]
    for block in small_blocks(len(held), n_rows):
        yield held[block], sample.copies(held[block])
    for block in blocks(len(others), 2 * n_rows):
        yield others[block], sample.columns(others[block])[:, None]


def _unit_noise(signals: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Weighted and scaled so that the product with an unrelated input has variance 1."""
    weighted = signals * shares
    norms = np.linalg.norm(weighted, axis=1, keepdims=True)
    return (weighted / np.maximum(norms, 1e-30)).astype(np.float32)
