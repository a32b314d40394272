"""Ridge fits on a list of features: a linear one, and one on a wide layer of random units."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from spinn_keras.core.parts import Part, activate
from spinn_keras.solver.problem import Problem
from spinn_keras.solver.ranking import Ranking, Shortlist, most_ranked


class Head(NamedTuple):
    """A fit on the list of `size` features, and the factor of its outputs in a model."""

    size: int
    wide: bool
    ridge: float
    factor: float


class HeadFit:
    """One head of a `Ranking`, solved for every ridge at once.

    Its outputs are on the scale of the working responses, and 0 for the constant model.
    """

    def __init__(self, ranking: Ranking, size: int, wide: bool) -> None:
        self._ranking, problem = ranking, ranking.sample.problem
        policy = problem.policy
        many_rows = problem.n_rows > policy.most_solved
        if wide:
            size = min(size, policy.most_solved)
        self.list = places, weights = ranking.shortlist(size)
        if ranking.free[places].any() and not ranking.free[places].all():
            weights[ranking.free[places]] = weights[~ranking.free[places]].max()
        self._copies = ranking.copies[places].reshape(-1, problem.n_rows)
        self._layers: dict[str, tuple[np.ndarray, np.ndarray]] = {}
        self._values = self._copies * weights.reshape(-1, 1).astype(np.float32)
        if wide and len(places):
            rng = np.random.default_rng([problem.seed, 3])
            count = policy.wide_units // (3 if many_rows else 1)
            units = [
                self._units("relu", count // 3, rng),
                self._units("tanh", count - count // 3, rng),
            ]
            self._values = np.vstack(units)

    def outputs(self, ridges: Sequence[float], rows: np.ndarray) -> np.ndarray:
        """Of shape `(ridges, outputs, rows)`."""
        coefficients, of_base = self._solve(ridges)
        return coefficients @ self._values[:, rows] + of_base @ self._ranking.base[:, rows]

    def weights(self, ridge: float) -> tuple[np.ndarray, np.ndarray, list[Part]]:
        """The direct path's kernel, `(inputs, copies, outputs)`, its bias, and the wide parts."""
        ranking, (places, weights) = self._ranking, self.list
        (coefficients,), (of_base,) = (each.swapaxes(1, 2) for each in self._solve([ridge]))
        direct = np.zeros((*ranking.copies.shape[:2], of_base.shape[1]))
        if not self._layers:
            direct[places] = coefficients.reshape(direct[places].shape) * weights[..., None]
        direct[ranking.free, 0] += of_base[1:]
        inputs, curves, parts = ranking.inputs[places], ranking.curves.take(places), []
        for activation, (kernel, bias) in self._layers.items():
            own, coefficients = np.split(coefficients, [len(bias)])
            layers = [kernel, bias, own, np.zeros(own.shape[1])]
            parts.append(Part("wide", inputs, layers, activation, curves))
        return direct, of_base[0], parts

    def _solve(self, ridges: Sequence[float]) -> tuple[np.ndarray, np.ndarray]:
        """For each ridge and output, the coefficients of the head's values and of the base."""
        ranking = self._ranking
        columns, explained = ranking.whitened(self._values)
        by_rows = len(columns) > columns.shape[1]
        gram = columns.T @ columns if by_rows else columns @ columns.T
        values, axes = np.linalg.eigh(gram.astype(np.float64))
        # A ridge of 1 is the mean eigenvalue over the rows, whatever the number of columns.
        shifts = np.multiply(ridges, values.sum() / columns.shape[1] or 1)[:, None, None]
        pulls = ranking.responses if by_rows else ranking.responses @ columns.T
        solved = (pulls @ axes / (values.clip(0) + shifts) @ axes.T).astype(np.float32)
        coefficients = solved @ columns.T if by_rows else solved
        return coefficients, ranking.base_fit - coefficients @ explained

    def _units(self, activation: str, count: int, rng: np.random.Generator) -> np.ndarray:
        """ReLUs carry trends on, and steep tanhs make steps. Some read few inputs, as trees do."""
        sample, weights = self._ranking.sample, self.list.weights.ravel()
        policy, shares = sample.problem.policy, sample.shares.astype(np.float32)
        kernel = rng.standard_normal((len(weights), count), np.float32)
        narrow = np.arange(int(count * policy.narrow_unit_share))
        picks = rng.choice(len(weights), (3, len(narrow)), p=weights**2 / np.sum(weights**2))
        # One, two or three inputs each.
        picks = np.where(np.arange(3)[:, None] <= narrow % 3, picks, picks[0])
        reach = np.repeat(weights[:, None], count, axis=1).astype(np.float32)
        reach[:, narrow] = 0
        reach[picks, narrow] = 1
        kernel *= reach
        sums = kernel.T @ self._copies
        steepness = np.float32(policy.step_steepness if activation == "tanh" else policy.kink_size)
        factors = steepness / np.sqrt(np.square(sums) @ shares + np.float32(1e-12))
        bias = steepness * rng.uniform(-2, 2, count).astype(np.float32)
        self._layers[activation] = kernel * factors, bias
        return activate(sums * factors[:, None] + bias[:, None], activation)


def longest_head(problem: Problem) -> int:
    """Either the rows or the columns must be few enough to solve for, unless the user insists."""
    most = problem.policy.most_solved
    if problem.n_rows <= most:
        return most_ranked(problem)
    return max(most // 2, problem.max_features or 0)


def fit_heads(ranking: Ranking, heads: Sequence[Head], bias: np.ndarray) -> list[Part]:
    """The sum of `heads` and `bias`: one direct path from all their inputs, and the wide parts."""
    kernel, wide = np.zeros(()), []
    lists: list[Shortlist] = []
    for head in heads:
        fit = HeadFit(ranking, head.size, head.wide)
        direct, own_bias, parts = fit.weights(head.ridge)
        kernel, bias = kernel + head.factor * direct, bias + head.factor * own_bias
        wide += [part.times(head.factor) for part in parts]
        lists.append(fit.list)
    places = np.unique(np.concatenate([each.places for each in lists]))
    weights = [kernel[places].reshape(-1, len(bias)), bias]
    curves = ranking.curves.take(places)
    return [Part("linear", ranking.inputs[places], weights, curves=curves), *wide]
