"""Stability selection: how often each feature is chosen on halves of the rows."""

import math
import warnings
from collections.abc import Mapping
from copy import deepcopy
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.utils import check_consistent_length

from spinn_keras._utils import arguments
from spinn_keras._utils.types import Features, PerRow
from spinn_keras.analysis import clusters, decoys
from spinn_keras.fitting.columns import feature_names
from spinn_keras.fitting.data import Data, side_argument
from spinn_keras.fitting.estimator import Estimator
from spinn_keras.fitting.settings import thread_count
from spinn_keras.search.folds import draw_seed
from spinn_keras.search.preparation import check_weights
from spinn_keras.search.space import SEARCHED, SearchSpace
from spinn_keras.search.stages import Runner
from spinn_keras.search.study import Study
from spinn_keras.search.subsample import Likeness, Subsample, unit_ids
from spinn_keras.solver.problem import Candidate
from spinn_keras.solver.sample import Sample

# Finding the stand-ins of a feature takes a pass over the table.
_MOST_DESCRIBED = 500
_ASSUMPTIONS = (
    "The bound is on the expected number of selected features that a half of the rows picks no "
    "more often than it would pick one at random, so a feature that only correlates with a real "
    "one can be selected and is not counted as false. It assumes independent rows, or groups of "
    "rows, and settings fixed in advance, whereas these were tuned on the same data."
)
_ON_DECOYS = (
    "The threshold and the false-discovery rate come from decoys: copies of the features with "
    "their rows shuffled. A feature that only correlates with a real one can be selected, and is "
    "not counted as false. The rate is an estimate, and holds on average over data sets."
)


@dataclass(frozen=True, eq=False)
class Stability:
    """The result of `stability_selection`. A group of features counts as one in p, q and the bound.

    Attributes:
        frequencies: The share of the halves that chose each penalised feature, descending.
        cluster_frequencies: The share that chose some member of a cluster of correlated features,
            descending, by the name of the member that was chosen most.
        selected: Those names where the share is at least `threshold`.
        stand_ins: For each of them, and each feature of the fit, the features that correlate with
            it by 0.7 or more, the closest first.
        fdr, estimated_fdr: The false-discovery rate that was asked for, and the decoys' estimate.
        n_per_subsample: q, the most features that one half could choose.
        n_candidates: p, the number of penalised features that are not constant.
        bound: On the expected number of false selections. With no clusters it is
            q² / ((2 · threshold − 1) · p). With `fdr` it is the decoys' estimate of that number.
        assumptions: What the bound means and rests on, in plain sentences.
    """

    frequencies: pd.Series
    threshold: float
    selected: list[str]
    n_subsamples: int
    n_per_subsample: int
    n_candidates: int
    bound: float
    assumptions: str
    cluster_frequencies: pd.Series | None = None
    stand_ins: Mapping[str, list[str]] = field(default_factory=dict)
    fdr: float | None = None
    estimated_fdr: float | None = None

    @property
    def has_threshold(self) -> bool:
        """False if the decoys found none that meets `fdr`."""
        return self.fdr is None or bool(self.selected)

    def centre_of(self, name: str) -> str | None:
        """The selected feature that `name` is, or stands in for."""
        centres = [each for each in self.selected if name in self.stand_ins.get(each, ())]
        return name if name in self.selected else next(iter(centres), None)

    def frequency_of(self, name: str) -> float:
        """That of the stable cluster in which the feature stands, or else its own."""
        centre = self.centre_of(name)
        return float(self.pooled[centre] if centre else self.frequencies.get(name, 0))

    @property
    def pooled(self) -> pd.Series:
        """`cluster_frequencies`, or where there are none `frequencies`."""
        return self.frequencies if self.cluster_frequencies is None else self.cluster_frequencies


class Plan(NamedTuple):
    """The settings of `stability_selection`."""

    n_subsamples: int
    threshold: float
    max_false: float
    n_per_subsample: int | None
    fdr: float | None = None


def stability_selection(
    estimator: Estimator,
    X: Features,
    y: PerRow,
    *,
    groups: PerRow | None = None,
    sample_weight: PerRow | None = None,
    n_subsamples: int = 100,
    threshold: float = 0.75,
    max_false: float = 1.0,
    n_per_subsample: int | None = None,
    fdr: float | None = None,
    **per_row: PerRow | None,
) -> Stability:
    """Selects the features that most halves of the rows choose, with a bound on the false ones.

    Correlated features pool their votes, and the one that was chosen most stands for them.

    Args:
        estimator: It supplies the kind of model, `search`, `n_jobs`, `random_state` and `verbose`,
            and is not changed. If it is not fitted, a clone of it is tuned first.
        groups: A label for each row, such as its patient. Rows with one label share a half.
        n_subsamples: The number of halves. It is even, since each comes with its complement.
        threshold: The frequency that selects a feature: above 0.5, and at most 1.
        max_false: The number of false selections to allow in expectation.
        n_per_subsample: The most features that one half may choose. It replaces `max_false`.
        fdr: A false-discovery rate, such as 0.2. Decoy features then set the threshold.
        per_row: `exposure` or `strata`, where the estimator's `fit` takes it.

    Example:
        >>> stable = stability_selection(SpinnRegressor(random_state=0), X, y)
        >>> stable.selected, stable.bound, stable.frequencies.head()
    """
    if not isinstance(estimator, Estimator):
        arguments.refuse("estimator", "a spinn-keras estimator, such as SpinnRegressor", estimator)
    plan = Plan(n_subsamples, threshold, max_false, n_per_subsample, fdr)
    check_settings(*plan)
    data = Data(X, y, sample_weight, groups, side_argument(estimator.family, per_row))
    fit = estimator
    if not hasattr(fit, "best_params_"):
        fit = clone(estimator).fit(X, y, sample_weight=sample_weight, groups=groups, **per_row)
    if fit.side_name_ and data.side is None:
        raise ValueError(f"The estimator was fitted with `{fit.side_name_}`: pass it here too.")
    with estimator.running("Stability") as runner:
        return select_stable(fit, data, plan, runner)


def select_stable(fit: Estimator, data: Data, plan: Plan, runner: Runner) -> Stability:
    """`stability_selection`, on a runner that is open already."""
    n_subsamples, threshold, max_false, n_per_subsample, fdr = plan
    space = SearchSpace.from_arguments(fit.best_params_)
    candidate = Candidate(**{name: getattr(space, name)[0] for name in SEARCHED[1:]})

    twin = _on_halves(fit, data, n_subsamples // 2)
    prepared = twin.prepare(data, n_folds_held=thread_count(twin))
    problem, names = prepared.problem, feature_names(twin)
    if not np.array_equal(names, feature_names(fit)):
        raise ValueError("X must have the columns that the estimator was fitted on, in order.")
    units, penalised = unit_ids(problem), problem.factors > 0
    # A constant can never be chosen, and would lower the bound for nothing.
    p = len(np.unique(units[penalised & (Sample(problem).scaling > 0)]))
    q = _quota(p, threshold, max_false, n_per_subsample)
    likeness, copies = Likeness(Sample(problem)), 0
    if fdr is not None:
        groups = None if data.groups is None else np.ravel(data.groups)[prepared.rows.numbers]
        problem, copies = decoys.with_decoys(problem, groups)
    subsamples = [Subsample(candidate, q, number) for number in range(2 * len(problem.folds))]
    study = Study(problem, name="stability", plain=True)
    selections = [each.result() for each in runner.executor.map(study, subsamples)]

    found = clusters.gather(selections, Likeness(Sample(problem)) if copies else likeness)
    real = [each for each in found if each.centre < len(units)]
    rate = None
    if fdr is not None:
        false = [each for each in found if each.centre >= len(units)]
        threshold, rate = decoys.calibrate(real, false, copies, fdr)
    stable = [each for each in real if each.frequency >= threshold]

    # From here on there is an entry for each column, and no longer for each of its inputs.
    features = prepared.problem.features_of(np.arange(len(units)))
    firsts = np.unique(features, return_index=True)[1]
    owners, penalised = units[firsts], penalised[firsts]

    def by_name(shares: np.ndarray, among: np.ndarray) -> pd.Series:
        series = pd.Series(shares[owners], names, name="frequency")[among]
        return series.rename_axis("feature").sort_values(ascending=False, kind="stable")

    votes = np.bincount([unit for each in selections for unit in each], minlength=len(units))
    pooled = np.zeros(len(units))
    pooled[[each.centre for each in real]] = [each.frequency for each in real]
    cluster_frequencies = by_name(pooled, pooled[owners] > 0)
    selected = cluster_frequencies.index[cluster_frequencies >= threshold].tolist()
    described = np.flatnonzero(penalised & (np.isin(names, selected) | fit.get_support()))
    assumptions = _ASSUMPTIONS if fdr is None else _ON_DECOYS
    filled = np.median([len(each) for each in selections]) == q
    if filled and len(np.unique(owners[penalised & fit.get_support()])) > q:
        assumptions += (
            f" The fit uses more features than the {q} that a half could choose, so real ones may "
            "have been crowded out."
        )
    return Stability(
        frequencies=by_name(votes / len(selections), penalised),
        threshold=float(min(threshold, 1)),
        selected=selected,
        n_subsamples=len(selections),
        n_per_subsample=q,
        n_candidates=p,
        bound=clusters.false_bound(real, q, p, threshold) if rate is None else rate * len(stable),
        assumptions=assumptions,
        cluster_frequencies=cluster_frequencies,
        stand_ins={
            names[column]: names[features[likeness.stand_ins(owners[column])]].tolist()
            for column in described[np.argsort(-votes[owners[described]])[:_MOST_DESCRIBED]]
        },
        fdr=fdr,
        estimated_fdr=rate,
    )


def check_settings(
    n_subsamples: int,
    threshold: float,
    max_false: float,
    n_per_subsample: int | None = None,
    fdr: float | None = None,
) -> None:
    """Refuses bad arguments of `stability_selection`, so that no fit is spent on them."""
    if arguments.count("n_subsamples", n_subsamples, least=2) % 2:
        arguments.refuse("n_subsamples", "even, since halves come in pairs", n_subsamples)
    if not 0.5 < arguments.number("threshold", threshold) <= 1:
        arguments.refuse("threshold", "above 0.5 and at most 1", threshold)
    if not arguments.number("max_false", max_false):
        arguments.refuse("max_false", "above 0", max_false)
    if n_per_subsample is not None:
        arguments.count("n_per_subsample", n_per_subsample)
    if fdr is not None and not 0 < arguments.number("fdr", fdr) < 1:
        arguments.refuse("fdr", "between 0 and 1", fdr)


def _quota(p: int, threshold: float, max_false: float, given: int | None) -> int:
    if p < 2:
        raise ValueError(f"Stability selection needs two penalised features that vary, not {p}.")
    if given is not None:
        if given >= p:
            arguments.refuse(
                "n_per_subsample", f"fewer than the {p} features to choose from", given
            )
        return int(given)
    # The margin is for rounding: 2 · 0.6 − 1 is a little less than 0.2.
    q = math.floor(math.sqrt(max_false * (2 * threshold - 1) * p) + 1e-9)
    if not q:
        message = (
            f"Among {p} features, even one for each half gives a bound above `max_false` "
            f"({max_false:g}). The result's `bound` is the one that applies."
        )
        warnings.warn(message, stacklevel=4)
    return min(max(q, 1), p - 1)


def _on_halves(fit: Estimator, data: Data, n_pairs: int) -> Estimator:
    """An unfitted twin of `fit` whose folds are pairs of complementary halves."""
    check_consistent_length(data.y, data.groups)
    rows = np.flatnonzero(check_weights(data.weights, len(data.y)))
    seed, labels = draw_seed(deepcopy(fit.random_state)), fit.family.fold_labels(data.y)
    halves = _halves(rows, data.groups, labels, n_pairs, np.random.default_rng(seed))
    changes = {"cv": halves, "random_state": seed, "max_features": None, "panel_size": None}
    return type(fit)(**fit.get_params(deep=False) | changes)


def _halves(
    rows: np.ndarray,
    groups: PerRow | None,
    strata: np.ndarray | None,
    n_pairs: int,
    rng: np.random.Generator,
) -> list[tuple[np.ndarray, np.ndarray]]:
    """Splits of `rows` in two, with whole groups dealt in turn within each stratum."""
    labels = rows if groups is None else np.ravel(groups)[rows]
    owners, distinct = pd.factorize(labels, use_na_sentinel=False)
    if len(distinct) < 2:
        raise ValueError("Stability selection needs two rows, or groups of rows, to make halves.")
    rarest = np.full(len(distinct), len(rows))
    if strata is not None:
        codes = pd.factorize(strata[rows], use_na_sentinel=False)[0]
        # A group with several labels goes by its rarest, which a half could most easily lack.
        np.minimum.at(rarest, owners, np.bincount(codes).argsort(kind="stable").argsort()[codes])
    pairs = []
    for _ in range(n_pairs):
        turns = np.lexsort((rng.random(len(distinct)), rarest)).argsort()
        first = turns[owners] % 2 == 0
        pairs.append((rows[first], rows[~first]))
    return pairs
