"""Lists of any length: features ranked by an elastic net on their raw and ranked copies."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from spinn_keras.core.elastic_net import elastic_net_path
from spinn_keras.solver.path import strongest
from spinn_keras.solver.problem import Problem
from spinn_keras.solver.sample import Sample

# More responses than this are ranked by their leading principal components.
_MOST_RESPONSES = 8


class Shortlist(NamedTuple):
    """Positions among a `Ranking`'s inputs, and the weight of each of their copies."""

    places: np.ndarray
    weights: np.ndarray


class Ranking:
    """A sample's features in order of merit, for a least-squares fit to its working responses.

    Attributes:
        inputs: Those that are ranked: all that vary, or on a huge table the most promising.
        copies: Their values on each of the scales, of shape `(inputs, scales, rows)`.
        free: Which of them are unpenalised.
        responses: Of shape `(outputs, training rows)`, as `whitened` gives them.
    """

    def __init__(self, sample: Sample, scales: Sequence[str], given: Sequence[int] = ()) -> None:
        """The inputs `given` and the nearly free head every list, after the unpenalised ones."""
        self.sample, problem = sample, sample.problem
        self._policy = problem.policy
        cheap = problem.nearly_free & (problem.factors > 0)
        self.inputs = _promising(sample, np.array(given, np.intp))
        self.curves, self.copies = sample.curves(self.inputs, scales)
        self.free = problem.factors[self.inputs] == 0
        self._given = np.isin(self.inputs, given) | cheap[self.inputs]
        self._units = self.inputs if problem.group_ids is None else problem.group_ids[self.inputs]

        self.rows = np.flatnonzero(sample.shares)
        self.roots = np.sqrt(sample.shares[self.rows]).astype(np.float32)
        # The constant and the unpenalised inputs are fitted without shrinkage.
        self.base = np.vstack([np.ones(problem.n_rows, np.float32), self.copies[self.free, 0]])
        self._weighted_base = self.base[:, self.rows] * self.roots
        sizes = np.linalg.norm(self._weighted_base, axis=1)
        self._solution = np.linalg.pinv(self._weighted_base / sizes[:, None], 1e-4) / sizes
        self.responses, self.base_fit = self.whitened(sample.once(Sample.working_responses))

        factors = np.where(self.free, np.inf, problem.factors[self.inputs])
        self._cheapness = np.where(cheap[self.inputs], 1, problem.typical_factor / factors)
        # Every listed input keeps some weight, but not one whose factor is far above the usual.
        is_dear = ~(problem.usual_factors | problem.nearly_free)[self.inputs]
        self._discount = np.where(is_dear, self._cheapness, 1)[:, None]
        self._cheapness *= _favour_of_spread(sample, self.inputs)
        self._evidence, self._path = self._elastic_net()
        self._orders: dict[int, tuple[np.ndarray, np.ndarray]] = {}
        self._pruned: np.ndarray | None = None

    def whitened(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """What `base` leaves of `values` on the training rows, weighted; and its coefficients."""
        weighted = values[:, self.rows].astype(np.float32, copy=False) * self.roots
        coefficients = weighted @ self._solution
        return weighted - coefficients @ self._weighted_base, coefficients

    def shortlist(self, size: int) -> Shortlist:
        """`size` features beside the unpenalised ones, or as many as whole groups allow."""
        pool = max(size, self._policy.pruning_pool)
        if pool not in self._orders:
            self._orders[pool] = self._by_merit(pool)
        merits, weights = self._orders[pool]
        if size < pool:
            if self._pruned is None:
                self._pruned = self._by_pruning(self._best(merits, pool), merits, weights)
            merits = self._pruned
        places = self._best(merits, size)
        return Shortlist(places, weights[places])

    def _best(self, merits: np.ndarray, size: int) -> np.ndarray:
        problem = self.sample.problem
        count = size + problem.n_features(self.inputs[self.free])
        kept = strongest(problem, self.inputs, np.where(self._given, 1e100, merits), count)
        return np.searchsorted(self.inputs, kept)

    def _elastic_net(self) -> tuple[np.ndarray, list[np.ndarray]]:
        """Each input's correlation with the responses, and its coefficients' sizes on a path."""
        policy, (n_inputs, n_copies, n_rows) = self._policy, self.copies.shape
        responses = self.responses
        if len(responses) > _MOST_RESPONSES:
            _, sizes, axes = np.linalg.svd(responses, full_matrices=False)
            responses = (sizes[:, None] * axes)[:_MOST_RESPONSES]
        responses = responses / (np.linalg.norm(responses) or 1)
        pulls = self.copies[..., self.rows] @ (responses * self.roots).T
        evidence = np.linalg.norm(pulls, axis=2).max(axis=1) * self._cheapness
        if not evidence.any():
            return evidence, []
        tried = np.argsort(-evidence, kind="stable")[: policy.elastic_net_inputs]
        scaled = self.copies[tried] * self._cheapness[tried, None, None]
        columns = self.whitened(scaled.reshape(-1, n_rows))[0]
        steps = np.arange(1, policy.elastic_net_steps + 1)
        strengths = evidence.max() / policy.lasso_share * policy.strength_ratio**steps
        path: list[np.ndarray] = []
        for fit in elastic_net_path(columns, responses, strengths, policy.lasso_share):
            path.append(np.zeros((n_inputs, n_copies)))
            path[-1][tried] = np.linalg.norm(fit, axis=1).reshape(-1, n_copies)
            if path[-1].any(axis=1).sum() >= policy.path_overshoot * policy.longest_list:
                break
        return evidence, path

    def _by_merit(self, size: int) -> tuple[np.ndarray, np.ndarray]:
        """Merit is the share of the coefficients, summed along the path until it passes `size`."""
        policy, shares = self._policy, np.zeros(self.copies.shape[:2])
        for step in self._path:
            shares += step / (step.sum() or 1)
            if step.any(axis=1).sum() >= policy.path_overshoot * size:
                break
        # Inputs that never entered follow in the order of their correlations.
        merits = shares.sum(axis=1) + 1e-9 * (self._evidence + 1e-9)
        if size > policy.longest_list or not shares.any():
            return merits, np.ones_like(shares) * np.minimum(self._cheapness, 1)[:, None]
        usual = shares[shares.any(axis=1)].mean()
        shares[self._given] = np.maximum(shares[self._given], usual)
        shares += policy.copy_pooling * shares.mean(axis=1, keepdims=True) + 0.01 * usual
        return merits, shares**policy.merit_power * self._discount

    def _by_pruning(self, pool: np.ndarray, merits: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Drops the group that a ridge fit misses least, in turn: the last to go merits most.

        Of near copies all but one go early, so a short list does not spend its places on them.
        """
        pool = pool[~self.free[pool]]
        if len(pool) * weights.shape[1] > self._policy.most_solved:
            return merits
        scaled = self.copies[pool] * weights[pool, :, None]
        columns = self.whitened(scaled.reshape(-1, scaled.shape[2]))[0].astype(np.float64)
        inverse = _ridge_inverse(columns, self.responses, self._policy.head_ridges)
        fit = inverse @ columns @ self.responses.T
        owners = np.repeat(self._units[pool], weights.shape[1])
        left = {
            unit: np.flatnonzero(owners == unit) for unit in self._units[pool[~self._given[pool]]]
        }
        problem, places = (
            self.sample.problem,
            merits / merits.max(initial=1e-30) / max(len(merits), 1),
        )
        sizes = {unit: problem.n_features(self.inputs[self._units == unit]) for unit in left}

        def cost(unit: int) -> float:
            own = left[unit]
            return np.vdot(fit[own], np.linalg.solve(inverse[own][:, own], fit[own])) / sizes[unit]

        for turn in range(1, len(left) + 1):
            own = left.pop(unit := min(left, key=cost))
            members = self._units == unit
            places[members] = turn / np.sqrt(members.sum())
            update = np.linalg.solve(inverse[own][:, own], inverse[own]).T
            fit, inverse = fit - update @ fit[own], inverse - update @ inverse[own]
        return places


def most_ranked(problem: Problem) -> int:
    """The number of inputs that there is room for, or that the user's limit asks for."""
    policy = problem.policy
    room = max(policy.elastic_net_inputs, policy.most_ranked_cells // problem.n_rows)
    return max(room, problem.max_features or 0)


def _promising(sample: Sample, given: np.ndarray) -> np.ndarray:
    problem = sample.problem
    inputs = np.flatnonzero(sample.scaling > 0)
    if len(inputs) > (room := most_ranked(problem)):
        pulls = sample.correlate(sample.once(Sample.residuals) * sample.shares)[inputs]
        evidence = np.linalg.norm(pulls, axis=1) / np.maximum(problem.factors[inputs], 1e-30)
        best = inputs[np.argsort(-evidence, kind="stable")[:room]]
        inputs = np.intersect1d(inputs, problem.with_whole_groups(np.union1d(best, given)))
    return inputs


def _favour_of_spread(sample: Sample, inputs: np.ndarray) -> np.ndarray | float:
    problem, policy = sample.problem, sample.problem.policy
    if not (problem.is_one_assay and len(inputs)):
        return 1.0
    spreads = 1 / (sample.scaling * problem.raw_scaling)[inputs]
    most = policy.most_spread_ratio
    return np.sqrt(np.clip(spreads / np.median(spreads), 1 / most, most))


def _ridge_inverse(
    columns: np.ndarray, responses: np.ndarray, ridges: Sequence[float]
) -> np.ndarray:
    """The inverse of the Gram matrix plus the ridge that does best when each row is left out."""
    values, axes = np.linalg.eigh(columns @ columns.T)
    turned, unit = axes.T @ columns, values.sum() / columns.shape[1] or 1

    def error(ridge: float) -> float:
        shrunk = turned / (values + ridge * unit)[:, None]
        left = 1 - 1 / columns.shape[1] - np.sum(turned * shrunk, axis=0)
        return np.sum(np.square((responses - responses @ turned.T @ shrunk) / left.clip(1e-6)))

    return axes / (values + min(ridges, key=error) * unit) @ axes.T
