"""Whether a cluster of features tells of the outcome what the other features do not.

The controls are features that predict either the cluster or the outcome (double selection). Both
are freed of them, and what is left is compared. A proxy has nothing left that the outcome shares.
"""

from collections.abc import Sequence
from itertools import combinations

import numpy as np
import pandas as pd
from scipy import special, stats
from scipy.optimize import minimize
from scipy.sparse import csr_array

from spinn_keras.analysis.clusters import Cluster
from spinn_keras.analysis.projections import (
    closeness,
    extended,
    freed,
    normalised,
    pruned,
    stepwise,
)
from spinn_keras.analysis.sign_flips import association
from spinn_keras.search.subsample import Likeness, unit_ids
from spinn_keras.solver.sample import Sample

# As a control, a feature this like the tested one takes much of a trend's power. It is one only if
# it goes with the outcome more closely, or adds to the tested one with this squared t-value.
_NEIGHBOUR_CORRELATION, _NEIGHBOUR_ADDS = 0.6, 5
# Fewer groups have too few signs to flip. They become controls, and rows are compared within them.
_FEWEST_GROUPS = 20
# Each of the three sources of controls gives at most one for this many rows, and this many in all.
_ROWS_A_CONTROL, _MOST_CONTROLS = 8, 50
# Products are tried with this many of the features that were chosen most.
_PARTNERS = 12
# The shares of a test's level that go to a trend, to a bend and to a product.
_TREND, _BEND, _PRODUCT = 0.7, 0.15, 0.15
# A likely control stays if it predicts the tested feature with a squared t-value above this. A bar
# that allowed for the search would drop many weak real features, and their proxy would pass.
_WORTH_KEEPING = 4


class ConditionalTests:
    """Tests on all the rows of `likeness.sample`.

    Each series is held times the roots of the rows' shares, so that plain products are weighted.

    Args:
        clusters: Those that the halves chose, the most frequent first.
        groups: A label for each row. Rows with different ones are independent.
    """

    def __init__(self, likeness: Likeness, clusters: Sequence[Cluster], groups: np.ndarray) -> None:
        self._likeness, self._sample = likeness, likeness.sample
        problem, self._roots = self._sample.problem, np.sqrt(self._sample.shares)
        self._units, rows = unit_ids(problem), np.arange(problem.n_rows)
        groups = pd.factorize(groups, use_na_sentinel=False)[0]
        levels = np.ones((1, problem.n_rows))
        if groups.max() + 1 < min(_FEWEST_GROUPS, problem.n_rows):
            levels, groups = groups == np.arange(groups.max() + 1)[:, None], rows
        self._members = csr_array((np.ones(len(rows)), (groups, rows)))
        self._room = int(np.clip(self._members.shape[0] // _ROWS_A_CONTROL, 1, _MOST_CONTROLS))
        # The best of p unrelated features has about this squared correlation.
        self._chance = 2 * np.log(problem.n_inputs) / problem.n_rows

        kept = np.flatnonzero(problem.factors == 0)
        self._always = np.vstack([levels, self._sample.columns(kept)]) * self._roots
        chosen = [self._inputs_of(each.centre) for each in clusters]
        self._chosen = np.concatenate([np.empty(0, np.intp), *chosen])[: 2 * _MOST_CONTROLS]
        self._partners = np.append(self._chosen[:_PARTNERS], kept[:_PARTNERS])
        self._terms, self._sources = self._outcome_terms(np.append(self._chosen, kept))

    def p_value(self, cluster: Cluster) -> float:
        """That of its centre, given the features outside it. Bonferroni's, if that is a group."""
        inputs = self._inputs_of(cluster.centre)
        inside = np.append(inputs, cluster.stand_ins)
        return min(len(inputs) * min(self._of_input(each, inside) for each in inputs), 1.0)

    def _of_input(self, tested: int, inside: np.ndarray) -> float:
        (scores,), roots = self._scores(np.array([tested])), self._roots
        sizes = self._likeness.correlations(scores)
        basis = lean = self._controls(scores, sizes, inside)
        near = _nearest(sizes, inside)
        if len(neighbours := near[sizes[near] >= _NEIGHBOUR_CORRELATION]):
            lean = self._controls(scores, sizes, np.append(inside, neighbours))
            lean = self._with_rivals(lean, scores, neighbours)
        # A bend of the feature follows that of its prediction, which is not its own doing.
        predicted = basis.T @ (basis @ (scores * roots)) / roots
        bent = extended(basis, _bends(predicted[None]) * roots)
        bends = _bends(scores[None])
        products = (scores - predicted) * self._scores(np.setdiff1d(self._partners, inside))
        return len(self._sample.residuals) * min(
            self._p_value(scores[None], lean) / _TREND,
            self._p_value(bends, bent) * len(bends) / _BEND,
            # The halves may have picked a partner out of all the inputs, for this very product.
            self._p_value(products, bent) * len(self._units) / _PRODUCT,
        )

    def _p_value(self, terms: np.ndarray, basis: np.ndarray) -> float:
        residuals = freed(_residuals(self._sample, basis / self._roots) * self._roots, basis)
        return association(freed(terms * self._roots, basis), residuals, basis, self._members)

    def _with_rivals(self, basis: np.ndarray, scores: np.ndarray, others: np.ndarray) -> np.ndarray:
        """Adds to `basis` those of `others` that may be what the tested feature tracks."""
        roots = self._roots
        targets = freed(np.vstack([scores, self._sample.residuals]) * roots, basis)
        own, outcome = normalised(targets[:1]), targets[1:]
        terms = freed(self._scores(others) * roots, basis)
        is_closer = closeness(terms, outcome) >= closeness(own, outcome)
        adds = closeness(freed(terms, own), freed(outcome, own)) * len(roots) > _NEIGHBOUR_ADDS
        least = _WORTH_KEEPING / len(roots)
        return stepwise(basis, terms[is_closer | adds], targets, least, self._room)

    def _controls(self, scores: np.ndarray, sizes: np.ndarray, inside: np.ndarray) -> np.ndarray:
        """An orthonormal basis: the covariates, the features that were chosen most, those that are
        most like the tested one, and then the terms that still predict it or the outcome.

        The likely ones enter together and are then pruned, since beside proxies each real feature
        adds little until all of them are in.
        """
        sample, roots, near = self._sample, self._roots, _nearest(sizes, inside)
        near_scores, is_close = self._scores(near), sizes[near] ** 2 > self._chance
        chosen = self._chosen[~np.isin(self._chosen, inside)][: self._room]
        first = np.vstack([self._scores(chosen), near_scores[is_close][: self._room]]) * roots
        targets = np.vstack([scores, sample.residuals]) * roots
        basis = extended(np.empty((0, len(roots))), self._always)
        # The halves chose many for fitting the outcome's noise, and would take the signal with it.
        least = np.append(_WORTH_KEEPING / len(roots), np.full(len(targets) - 1, self._chance))
        basis = extended(basis, pruned(freed(first, basis), freed(targets, basis), least))

        is_outside = ~np.isin(self._sources, inside).any(axis=1)
        pool = np.vstack([self._terms[is_outside], near_scores, sample.columns(near)]) * roots
        return stepwise(basis, pool, targets, self._chance, self._room)

    def _outcome_terms(self, inputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """What a network might make of `inputs`, and the two inputs that each term comes from."""
        scores = self._scores(inputs)
        singles = np.vstack([scores, self._sample.columns(inputs), _bends(scores)])
        pairs = np.array(list(combinations(np.flatnonzero(np.isin(inputs, self._partners)), 2)))
        pairs = pairs.astype(np.intp).reshape(-1, 2)
        sources = np.resize(inputs, len(singles))[:, None].repeat(2, axis=1)
        return np.vstack([singles, scores[pairs].prod(axis=1)]), np.vstack([sources, inputs[pairs]])

    def _inputs_of(self, unit: int) -> np.ndarray:
        return np.flatnonzero((self._units == unit) & (self._sample.scaling > 0))

    def _scores(self, inputs: np.ndarray) -> np.ndarray:
        """Standardised normal scores, so that no skewed feature hangs on a few rows."""
        shares = self._sample.shares
        ranks = stats.rankdata(self._sample.columns(inputs), axis=1)
        scores = special.ndtri(ranks / (len(shares) + 1))
        scores -= (scores @ shares)[:, None]
        return scores / np.sqrt(np.square(scores) @ shares + 1e-30)[:, None]


def _nearest(sizes: np.ndarray, inside: np.ndarray) -> np.ndarray:
    """The inputs with the largest `sizes` of those that vary and are not `inside`."""
    outside = np.setdiff1d(np.flatnonzero(sizes), inside)
    return outside[np.argsort(-sizes[outside], kind="stable")[: 2 * _MOST_CONTROLS]]


def _bends(scores: np.ndarray) -> np.ndarray:
    """A U and an S of each row: Legendre's polynomials of its quantiles, which are bounded."""
    quantiles = 2 * special.ndtr(scores) - 1
    return np.vstack([special.eval_legendre(degree, quantiles) for degree in (2, 3)])


def _residuals(sample: Sample, controls: np.ndarray) -> np.ndarray:
    """Those of a linear model under the outcome's own loss.

    Its coefficients have a standard normal prior, since a few controls may separate two classes.
    """
    shape, ridge = (len(sample.null_outputs), len(controls)), 1 / sample.problem.n_rows

    def outputs(coefficients: np.ndarray) -> np.ndarray:
        return sample.null_outputs[:, None] + coefficients.reshape(shape) @ controls

    def objective(coefficients: np.ndarray) -> tuple[float, np.ndarray]:
        own = outputs(coefficients)
        value = sample.loss(own) + ridge * coefficients @ coefficients / 2
        return value, (sample.loss_gradient(own) @ controls.T).ravel() + ridge * coefficients

    best = minimize(objective, np.zeros(np.prod(shape)), jac=True, method="L-BFGS-B").x
    return -sample.loss_gradient(outputs(best)) / sample.shares
