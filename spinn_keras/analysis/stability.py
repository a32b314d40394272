"""Stability selection: how often each feature is chosen on halves of the rows."""

import math
import warnings
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.stats import false_discovery_control
from sklearn.base import clone
from sklearn.utils import check_consistent_length

from spinn_keras._utils import arguments
from spinn_keras._utils.types import Features, PerRow
from spinn_keras.analysis import clusters
from spinn_keras.analysis.conditional import ConditionalTests
from spinn_keras.analysis.halves import on_halves
from spinn_keras.fitting.columns import feature_names
from spinn_keras.fitting.data import Data, aligned
from spinn_keras.fitting.estimator import Estimator
from spinn_keras.fitting.settings import thread_count
from spinn_keras.search.copies import with_copies
from spinn_keras.search.space import SEARCHED, SearchSpace
from spinn_keras.search.stages import Runner
from spinn_keras.search.study import Study
from spinn_keras.search.subsample import Likeness, Subsample, unit_ids
from spinn_keras.solver.problem import Candidate
from spinn_keras.solver.sample import Sample

# Finding the stand-ins of a feature takes a pass over the table.
_MOST_DESCRIBED = 500
# Under `fdr` the tests keep the false ones out, so a cluster needs only this share of the votes.
_TESTED_FROM = 0.2
# A half then has room for the fit's whole list, up to one feature for this many of all the rows.
_ROWS_A_PLACE = 4
_ON_CHANCE = (
    "The bound counts the features that are stable by chance. One that tracks the real features "
    "predicts well and can be stable too: a false-discovery rate counts it as false."
)
_ON_TESTS = (
    "A feature is false if neither it nor a stand-in tells more of the outcome than the other "
    "features do. The rate holds on average over data sets."
)


@dataclass(frozen=True, eq=False)
class Stability:
    """The result of `stability_selection`. A group of features counts as one in p, q and the bound.

    Attributes:
        frequencies: The share of the halves that chose each penalised feature, descending.
        cluster_frequencies: The share that chose some member of a cluster of correlated features,
            descending, by the name of the member that was chosen most.
        selected: Those names where the share is at least `threshold` and, under `fdr`, the
            q-value is at most that rate.
        stand_ins: For each of them, and each feature of the fit, the features that correlate with
            it by 0.7 or more, the closest first.
        fdr: The false-discovery rate that was asked for.
        q_values: Under `fdr`, for each cluster that was tested, the lowest rate that selects it.
        estimated_fdr: The largest of them among the `selected`.
        n_per_subsample: q, the most features that one half could choose.
        n_candidates: p, the number of penalised features that are not constant.
        bound: On the expected number of false selections. With no clusters it is
            q² / ((2 · threshold − 1) · p). Under `fdr` it is that share of the `selected`.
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
    q_values: Mapping[str, float] | None = None

    @property
    def has_threshold(self) -> bool:
        """False if no feature meets `fdr`."""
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
        estimator: It supplies the tuned model, `search`, `n_jobs`, `random_state` and `verbose`,
            and is not changed. If it is not fitted, a clone of it is tuned first.
        groups: A label for each row, such as its patient. Rows with one label share a half, and
            so do rows that are copies.
        n_subsamples: The number of halves. It is even, since each comes with its complement.
        threshold: The frequency that selects a feature: above 0.5, and at most 1.
        max_false: The number of false selections to allow in expectation.
        n_per_subsample: The most features that one half may choose. It replaces `max_false`.
        fdr: A false-discovery rate, such as 0.2. It replaces `threshold`: a feature that a fifth
            of the halves chose is selected if a test shows that it adds to the other features.
        per_row: `exposure`, `strata` or `entry`, where the estimator's `fit` takes it.

    Example:
        >>> stable = stability_selection(SpinnRegressor(random_state=0), X, y)
        >>> stable.selected, stable.bound, stable.frequencies.head()
    """
    if not isinstance(estimator, Estimator):
        arguments.refuse("estimator", "a spinn-keras estimator, such as SpinnRegressor", estimator)
    plan = Plan(n_subsamples, threshold, max_false, n_per_subsample, fdr)
    check_settings(*plan)
    data = estimator.gather(Data(X, y, sample_weight, groups), per_row)
    fit = estimator
    if not hasattr(fit, "best_params_"):
        fit = clone(estimator).fit(X, y, sample_weight=sample_weight, groups=groups, **per_row)
    if fit.side_name_ and data.side is None:
        raise ValueError(f"The estimator was fitted with `{fit.side_name_}`: pass it here too.")
    if getattr(fit, "has_entry_", False) and np.shape(data.y)[1] < 3:
        raise ValueError("The estimator was fitted with `entry`: pass it here too.")
    data = aligned(data)
    check_consistent_length(data.X, data.y, data.groups)
    data = data._replace(groups=with_copies(data.X, data.groups))
    with estimator.running("Stability") as runner:
        return select_stable(fit, data, plan, runner)


def select_stable(fit: Estimator, data: Data, plan: Plan, runner: Runner) -> Stability:
    """`stability_selection`, on a runner that is open already."""
    space = SearchSpace.from_arguments(fit.best_params_)
    candidate = Candidate(**{name: getattr(space, name)[0] for name in SEARCHED[1:]})
    # Under a convex penalty, the units would shrink to a line long before few inputs are left.
    if candidate.start == "dense" and candidate.hidden_units and not candidate.concavity:
        candidate = replace(candidate, strengths=space.strength)

    twin = on_halves(fit, data, plan.n_subsamples // 2)
    prepared = twin.prepare(data, n_folds_held=thread_count(twin))
    problem, names = prepared.problem, feature_names(twin)
    if not np.array_equal(names, feature_names(fit)):
        raise ValueError("X must have the columns that the estimator was fitted on, in order.")
    units, likeness = unit_ids(problem), Likeness(Sample(problem))
    # A constant can never be chosen, and would lower the bound for nothing.
    p = len(np.unique(units[(problem.factors > 0) & (likeness.sample.scaling > 0)]))
    # These have an entry for each column, and not for each of its inputs.
    features = problem.features_of(np.arange(len(units)))
    firsts = np.unique(features, return_index=True)[1]
    owners, penalised = units[firsts], problem.factors[firsts] > 0
    n_in_fit = len(np.unique(owners[penalised & fit.get_support()]))

    q = _quota(p, plan, min(n_in_fit, problem.n_rows // _ROWS_A_PLACE))
    subsamples = [Subsample(candidate, q, number) for number in range(2 * len(problem.folds))]
    study = Study(problem, name="stability", plain=True)
    selections = [each.result() for each in runner.executor.map(study, subsamples)]
    found = clusters.gather(selections, likeness)

    def by_name(of_units: Mapping[int, float]) -> pd.Series:
        series = pd.Series(owners, names, name="frequency")[penalised].map(of_units).astype(float)
        return series.rename_axis("feature").sort_values(ascending=False, kind="stable")

    votes = Counter(unit for each in selections for unit in each)
    frequencies = by_name(votes) / len(selections)
    pooled = by_name({each.centre: each.frequency for each in found}).dropna()
    if plan.fdr is None:
        threshold, q_values, estimated_fdr = plan.threshold, None, None
        selected = pooled.index[pooled >= threshold].tolist()
        bound, assumptions = clusters.false_bound(found, q, p, threshold), _ON_CHANCE
    else:
        # A fit with no features has no settings that were tuned to find any.
        tested = [each for each in found if each.frequency >= _TESTED_FROM and n_in_fit]
        groups = np.arange(len(data.y)) if data.groups is None else np.ravel(data.groups)
        tests = ConditionalTests(likeness, found, groups[prepared.rows.numbers])
        of_units = _q_values(tests, tested, p)
        threshold, q_values = _TESTED_FROM, by_name(of_units).dropna().iloc[::-1].to_dict()
        selected = [name for name in pooled.index if q_values.get(name, 1) <= plan.fdr]
        passed = [each for each in of_units.values() if each <= plan.fdr]
        bound, estimated_fdr = plan.fdr * len(passed), max(passed, default=0.0)
        assumptions = _ON_TESTS
    if n_in_fit > q == np.median([len(each) for each in selections]):
        assumptions += (
            f" The fit uses more features than the {q} that a half could choose, so real ones may "
            "have been crowded out."
        )

    is_described = frequencies.index.isin([*selected, *names[fit.get_support()]])
    unit_of = dict(zip(names, owners, strict=True))
    return Stability(
        frequencies=frequencies,
        threshold=float(threshold),
        selected=selected,
        n_subsamples=len(selections),
        n_per_subsample=q,
        n_candidates=p,
        bound=bound,
        assumptions=assumptions,
        cluster_frequencies=pooled,
        stand_ins={
            name: names[features[likeness.stand_ins(unit_of[name])]].tolist()
            for name in frequencies.index[is_described][:_MOST_DESCRIBED]
        },
        fdr=plan.fdr,
        estimated_fdr=estimated_fdr,
        q_values=q_values,
    )


def _q_values(
    tests: ConditionalTests, tested: Sequence[clusters.Cluster], p: int
) -> dict[int, float]:
    """Benjamini and Hochberg's, over all `p` candidates: the same rows chose the `tested` ones."""
    p_values = np.ones(p)
    p_values[: len(tested)] = [tests.p_value(each) for each in tested]
    adjusted = false_discovery_control(p_values).tolist()
    return {each.centre: value for each, value in zip(tested, adjusted, strict=False)}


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


def _quota(p: int, plan: Plan, n_listed: int) -> int:
    """The most that the bound allows or, where tests take its place, `n_listed` if that is more."""
    _, threshold, max_false, given, fdr = plan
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
    if fdr is not None:
        q = max(q, n_listed)
    elif not q:
        message = (
            f"Among {p} features, even one for each half gives a bound above `max_false` "
            f"({max_false:g}). The result's `bound` is the one that applies."
        )
        warnings.warn(message, stacklevel=4)
    return min(max(q, 1), p - 1)
