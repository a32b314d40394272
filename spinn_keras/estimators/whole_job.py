"""The whole job in one call: a fit, how well it predicts, how sure its list is, and a report."""

import os
import warnings
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import pandas as pd

from spinn_keras import tables
from spinn_keras._utils import arguments
from spinn_keras._utils.types import Features, PerRow
from spinn_keras.analysis import comparison, findings, job_inputs, metrics
from spinn_keras.analysis.findings import Findings
from spinn_keras.analysis.held_out import HeldOut
from spinn_keras.analysis.measures import MEASURES
from spinn_keras.analysis.stability import select_stable
from spinn_keras.estimators.base import SpinnEstimator
from spinn_keras.fitting import diagnostics
from spinn_keras.fitting.columns import needs_typing
from spinn_keras.fitting.data import Data, side_argument
from spinn_keras.runs.writing import save_run
from spinn_keras.search.preparation import room_for_fits


@dataclass(frozen=True, eq=False)
class Analysis(Findings):
    """The result of `analyse`: its `Findings`, which it can save."""

    estimator: SpinnEstimator
    lasso: SpinnEstimator
    covariates: SpinnEstimator | None = None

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
        save_run(self.estimator, path, columns, notes=notes, analysis=self)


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
    estimator, family = job_inputs.repeatable(estimator), estimator.family
    given = Data(X, y, sample_weight, groups, side_argument(family, per_row))
    data = job_inputs.checked_data(family, given)
    # The arguments are checked before the first fit, which may take minutes.
    if len(data.y) < len(y) and pd.api.types.is_list_like(estimator.cv):
        raise ValueError("`cv` lists row numbers, so remove the rows with no target beforehand.")
    tested = None if test is None else job_inputs.checked_test_data(family, test, data)
    outer_folds = job_inputs.outer_folds(estimator, data, nested, repeats)
    plan = None if stability is None else job_inputs.stability_plan(stability)
    measures = MEASURES[estimator.task_]
    outcomes, names = data.outcomes(family), measures.outcome_names(y)
    asked = measures.asked(outcomes, names, positive, times)
    eligible = job_inputs.headline_names(estimator, outcomes, asked)
    headlines = [metrics.measure_named(metric, eligible), eligible[0]] if metric else eligible[:1]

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
    ids = job_inputs.row_ids(X, y) if test is None else job_inputs.row_ids(*test[:2])
    held_out = HeldOut(method, measures, asked, blocks, ids, scored.groups, names)  # type: ignore[arg-type]
    curves, effects = findings.effects_of(main, data, asked)
    test_census = ""
    if tested:
        test_census = findings.census_of(measures, tested.outcomes(family), asked, tested.groups)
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
        census=findings.census_of(measures, outcomes, asked, data.groups),
        test_census=test_census,
        n_left_out=len(y) - len(data.y) + (len(test[1]) - len(scored.y) if test else 0),
        threshold=findings.threshold_of(main["network"], data, asked),
    )
