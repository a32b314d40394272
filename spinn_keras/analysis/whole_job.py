"""The whole job in one call: a fit, how well it predicts, how sure its list is, and a report."""

import os
import warnings
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.utils import check_consistent_length

from spinn_keras import _forwarders, tables
from spinn_keras._utils import arguments
from spinn_keras._utils.types import Features, PerRow
from spinn_keras.analysis import comparison, metrics
from spinn_keras.analysis.effect_table import effect_table, listed_features
from spinn_keras.analysis.effects import Effects
from spinn_keras.analysis.held_out import HeldOut
from spinn_keras.analysis.resamples import Resamples
from spinn_keras.analysis.results import Evaluation
from spinn_keras.analysis.stability import (
    Plan,
    Stability,
    check_settings,
    select_stable,
    stability_selection,
)
from spinn_keras.estimators import diagnostics
from spinn_keras.estimators.base import SpinnEstimator
from spinn_keras.estimators.columns import needs_typing
from spinn_keras.estimators.data import Data, side_argument
from spinn_keras.families import Family
from spinn_keras.families.class_measures import best_threshold
from spinn_keras.families.family import Asked
from spinn_keras.families.outcomes import Outcomes
from spinn_keras.search.folds import Folds, draw_seed
from spinn_keras.search.preparation import check_weights, room_for_fits


@dataclass(frozen=True, eq=False)
class Analysis:
    """What `analyse` found.

    Attributes:
        estimator: The network, fitted on all the training rows.
        lasso: The linear lasso, fitted on the same rows.
        evaluation: How well each predicts.
        stability: The selection frequencies, if they were asked for.
        covariates: The best model of the kept covariates alone, if there are any.
        effects: The table of `effects.csv`: a row for each feature and output.
        predictions: The held-out predictions, for the plots. `held_out` is their table.
        curves: Give it to `plots.partial_dependence` in place of `X`, for bands.
        census, test_census: Who is among the training rows, and any test rows, in words.
        threshold: For two classes, the probability from which `estimator` best calls a case.
    """

    estimator: SpinnEstimator
    lasso: SpinnEstimator
    evaluation: Evaluation
    stability: Stability | None
    X: Features = field(repr=False)
    covariates: SpinnEstimator | None = None
    effects: pd.DataFrame = field(default_factory=pd.DataFrame, repr=False)
    predictions: HeldOut | None = field(default=None, repr=False)
    curves: Effects | None = field(default=None, repr=False)
    census: str = ""
    test_census: str = ""
    n_left_out: int = 0
    threshold: float | None = None

    @property
    def held_out(self) -> pd.DataFrame | None:
        """The table of `held_out.csv`. The trials of the earliest search folders give none."""
        return self.predictions and self.predictions.table()

    def named(self, outcome_names: Sequence[str], n_left_out: int) -> "Analysis":
        """The same, with the names that a file gave the outcome, and the rows that it lost."""
        held_out, effects = self.predictions, self.effects
        if self.estimator.n_outputs_ == len(outcome_names) == 1:
            effects = effects.assign(output=outcome_names[0])
        held_out = held_out and replace(held_out, outcome_names=outcome_names)
        return replace(self, predictions=held_out, effects=effects, n_left_out=n_left_out)

    def save(
        self,
        path: str | os.PathLike[str],
        *,
        notes: Sequence[str] = (),
        columns: Mapping[str, Any] | None = None,
    ) -> None:
        """Writes the run folder, with the full report.

        Args:
            notes: Sentences about the data, for the report.
            columns: Column names to record. `spinn predict` copies the column `columns["id"]`.
        """
        if columns is None and isinstance(self.X, pd.DataFrame):
            columns = {"id": self.X.index.name}
        findings = {"evaluation": self.evaluation, "stability": self.stability, "analysis": self}
        _forwarders.save_run(self.estimator, path, columns, X=self.X, notes=notes, **findings)


def analyse(
    estimator: SpinnEstimator,
    X: Features,
    y: PerRow,
    *,
    groups: PerRow | None = None,
    sample_weight: PerRow | None = None,
    test: Sequence[Any] | None = None,
    nested: int | None = None,
    stability: int | Mapping[str, Any] | None = None,
    repeats: int = 1,
    metric: str | None = None,
    positive: Hashable = None,
    times: PerRow | None = None,
    **per_row: PerRow | None,
) -> Analysis:
    """Fits a clone of `estimator`, and scores it beside its baselines on the same rows.

    Without `test` or `nested`, the scores are those of the tuning, and optimistic. Rows with no
    target are left out, with a warning.

    Args:
        groups: A label for each row, such as its patient. Every split keeps a label on one side.
        test: `(X, y)` or `(X, y, groups)` of held-out rows. With `per_row`, a dict of their
            own comes last, as in `(X, y, {"exposure": years})`.
        nested: A number of outer folds. Each repeats the whole tuning.
        stability: A number of subsamples, or a dict of arguments of `stability_selection`.
        repeats: The times that the outer folds are drawn.
        metric: The name of the headline measure, such as `"auc"`. It does not change the fit.
        positive: The one of two classes that counts as a case. By default the second in order,
            unless that is named as controls are.
        times: For survival, the times at which to measure. By default the median of the events'.
        per_row: `exposure` or `strata`, where the estimator's `fit` takes it.

    Example:
        >>> result = analyse(SpinnClassifier(keep=["age"]), X, y, nested=5, stability=100)
        >>> result.evaluation.verdict, result.stability.selected
        >>> result.save("run")
    """
    if not isinstance(estimator, SpinnEstimator):
        arguments.refuse("estimator", "a spinn-keras estimator, such as SpinnRegressor", estimator)
    if test is not None and nested is not None:
        raise ValueError("Give `test` or `nested`, not both.")
    # Typed once, so that a column is of one kind in every outer fold.
    X = tables.typed_columns(X, "X") if needs_typing(X) else X
    estimator, family = _repeatable(estimator), estimator.family
    data = _data(family, Data(X, y, sample_weight, groups, side_argument(family, per_row)))
    # The arguments are checked before the first fit, which may take minutes.
    if len(data.y) < len(y) and pd.api.types.is_list_like(estimator.cv):
        raise ValueError("`cv` lists row numbers, so remove the rows with no target beforehand.")
    tested = None if test is None else _test_data(family, test, data)
    outer_folds = _outer_folds(estimator, data, nested, repeats)
    plan = None if stability is None else _stability_plan(stability)
    outcomes, names = data.outcomes(family), family.outcome_names(y)
    asked = family.asked(outcomes, names, positive, times)
    measures = _measure_names(estimator, outcomes, asked)
    headlines = [metrics.measure_named(metric, measures), measures[0]] if metric else measures[:1]

    rivals = comparison.rivals_for(estimator, data)
    network, stable, fault = rivals["network"], None, None

    def fit_rival(name: str) -> comparison.Fitted:
        nonlocal stable, fault
        if name != "network":
            return comparison.fit(rivals[name], data, runner, name, plain=True)
        fitted = comparison.fit(network, data, runner, "", plain=False)
        try:
            stable = None if plan is None else select_stable(network, data, plan, runner)
        except ValueError as error:
            fault = f"The fit is kept, but has no stability selection. {error}"
        return fitted

    with estimator.running() as runner:
        tasks: list[Callable[[], comparison.Fitted]] = [partial(fit_rival, n) for n in rivals]
        tasks += comparison.outer_tasks(estimator, data, outer_folds, runner)
        done = iter(runner.executor.together(tasks, room_for_fits(data.X)))
    main, *outer = ({name: next(done) for name in rivals} for _ in range(1 + len(outer_folds)))
    if fault:
        warnings.warn(fault, stacklevel=2)
    network.cv = estimator.cv
    diagnostics.warn_of_the_choice(network, stacklevel=3)

    method, blocks = comparison.blocks_of(main, data, tested, outer, outer_folds, nested or 1)
    scored = tested or data
    ids = _ids(X, y) if test is None else _ids(*test[:2])
    held_out = HeldOut(method, family, asked, blocks, ids, scored.groups, names)  # type: ignore[arg-type]
    curves, effects = _effects(main, data, asked)
    return Analysis(
        network,
        rivals["lasso"],
        comparison.evaluate(held_out, outer or [main], headlines),
        stable,
        data.X,
        covariates=rivals.get("covariates"),
        effects=effects,
        predictions=held_out if blocks else None,
        curves=curves,
        census=_census(family, outcomes, asked, data.groups),
        test_census=_census(family, tested.outcomes(family), asked, tested.groups)
        if tested
        else "",
        n_left_out=len(y) - len(data.y) + (len(test[1]) - len(scored.y) if test else 0),
        threshold=_threshold(main["network"], data, asked),
    )


def _effects(rivals: comparison.Rivals, data: Data, asked: Asked) -> tuple[Effects, pd.DataFrame]:
    network = rivals["network"]
    curves, lasso = (Effects(rivals[name].estimator, data.X) for name in ("network", "lasso"))
    outputs = list(range(network.estimator.n_outputs_))
    if asked.case is not None:
        curves.case, outputs = asked.case, [asked.names.index(asked.case)]
    groups = None if data.groups is None else np.asarray(data.groups)
    features, unseen = listed_features(curves), network.unseen(data.X)
    curves.resamples = Resamples(curves, features, outputs, network.training, unseen, groups)
    return curves, effect_table(curves, lasso, curves.resamples, outputs)


def _threshold(network: comparison.Fitted, data: Data, asked: Asked) -> float | None:
    if asked.case is None:
        return None
    chances, training = network.unseen(data.X)[:, asked.names.index(asked.case)], network.training
    return best_threshold(chances, training.y == asked.case, training.weights)


def _measure_names(estimator: SpinnEstimator, outcomes: Outcomes, asked: Asked) -> list[str]:
    """Those that can be the headline."""
    family = estimator.family
    if getattr(estimator, "class_weight", None) is not None:
        outcomes = outcomes._replace(reweighted=outcomes.weights)
    terms = family.held_out_terms(None, outcomes, outcomes)
    terms |= family.further_terms(None, outcomes, outcomes, asked)
    return [measure.name for measure in terms if measure.ranks_models]


def _ids(X: Features, y: PerRow) -> pd.Index:
    """Those of the rows that have a target: a DataFrame's index, or else their positions."""
    ids = X.index.to_flat_index() if isinstance(X, pd.DataFrame) else pd.RangeIndex(len(y))
    return ids[_has_target(y)].rename("row" if ids.name is None else ids.name)


def _has_target(y: PerRow) -> np.ndarray:
    return pd.DataFrame(y).notna().all(axis=1).to_numpy()


def _census(family: Family, outcomes: Outcomes, asked: Asked, groups: PerRow | None) -> str:
    outcomes = outcomes.take(counted := np.flatnonzero(outcomes.weights))
    words = f"{len(counted):,} rows"
    words += "" if groups is None else f" of {len(pd.unique(np.ravel(groups)[counted])):,} groups"
    return f"{words}, with {among}" if (among := family.census(outcomes, asked)) else words


def _repeatable(estimator: SpinnEstimator) -> SpinnEstimator:
    """A clone with a fixed seed, so that the lasso gets the network's folds."""
    if isinstance(estimator.random_state, Integral):
        return clone(estimator)
    return clone(estimator).set_params(random_state=draw_seed(estimator.random_state))


def _data(family: Family, given: Data) -> Data:
    """`given`, checked, without its rows that have no target."""
    X, y, weights, groups, side = given
    check_consistent_length(X, y, groups)
    is_known = _has_target(y)
    if family.side and side is not None:
        side = family.side.checked(side, len(y), among=is_known)
    groups = None if groups is None else np.asarray(groups)
    data = Data(X, y, np.array(check_weights(weights, len(y))), groups, side)
    known = np.flatnonzero(is_known)
    if len(known) < len(y):
        message = f"Left out the rows with no target: {len(y) - len(known):,} of {len(y):,}."
        warnings.warn(message, stacklevel=3)
        return data.take(known)
    return data


def _test_data(family: Family, test: Sequence[Any], training: Data) -> Data:
    parts = list(test) if isinstance(test, tuple | list) else []
    per_row = parts.pop() if len(parts) > 2 and isinstance(parts[-1], Mapping) else {}
    if len(parts) not in (2, 3):
        arguments.refuse("test", "(X, y) or (X, y, groups)", type(test))
    X, y, groups = (*parts, None)[:3]
    data = _data(family, Data(X, y, None, groups, side_argument(family, per_row)))
    if family.side and (data.side is None) != (training.side is None):
        raise ValueError(
            f"The training and the test rows need `{family.side.name}` alike. Those of the test "
            f'rows go last in `test`, as in (X, y, {{"{family.side.name}": values}}).'
        )
    if isinstance(data.X, pd.DataFrame) and isinstance(training.X, pd.DataFrame):
        tables.require_columns(data.X, training.X.columns.tolist(), "The test X")
    elif np.shape(data.X)[1:] != np.shape(training.X)[1:]:
        arguments.refuse("test", "rows with the columns of X", np.shape(data.X))
    if isinstance(data.y, pd.DataFrame) and isinstance(training.y, pd.DataFrame):
        tables.require_columns(data.y, training.y.columns.tolist(), "The test y")
        data = data._replace(y=data.y[training.y.columns])
    if not len(data.y):
        raise ValueError("No test row has a target.")
    first, known = (pd.DataFrame(each.y).iloc[0].tolist() for each in (data, training))
    if [isinstance(v, str) for v in first] != [isinstance(v, str) for v in known]:
        arguments.refuse("test", f"rows with a target like y's {known}", first)
    if data.groups is not None and training.groups is not None:
        shared = np.intersect1d(data.groups, training.groups).tolist()
        if shared:
            raise ValueError(f"The group {shared[0]!r} has both training and test rows.")
    return data


def _outer_folds(estimator: SpinnEstimator, data: Data, count: int | None, repeats: int) -> Folds:
    if arguments.count("repeats", repeats) > 1 and count is None:
        raise ValueError("`repeats` draws the outer folds anew, so it needs `nested`.")
    if count is None:
        return []
    arguments.count("nested", count, least=2)
    if pd.api.types.is_list_like(estimator.cv):
        arguments.refuse("cv", "a number of folds or a splitter, with `nested`", "a list of splits")
    return [f for n in range(repeats) for f in comparison.folds_of(estimator, count, data, n)]


def _stability_plan(stability: int | Mapping[str, Any]) -> Plan:
    given = dict(stability) if isinstance(stability, Mapping) else {"n_subsamples": stability}
    defaults = stability_selection.__kwdefaults__ or {}
    plan = Plan(**{name: defaults[name] for name in Plan._fields} | given)
    check_settings(*plan)
    return plan
