"""The whole job in one call: a fit, how well it predicts, how sure its list is, and a report."""

import os
import warnings
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from spinn_keras._utils import arguments
from spinn_keras._utils.frames import Frame
from spinn_keras._utils.types import Features, PerRow
from spinn_keras.analysis import comparison, findings, job_inputs, leaks, metrics, outer_folds
from spinn_keras.analysis.block_scores import by_block
from spinn_keras.analysis.findings import Findings
from spinn_keras.analysis.held_out import HeldOut
from spinn_keras.analysis.measures import MEASURES
from spinn_keras.analysis.proportionality import proportionality
from spinn_keras.analysis.results import Evaluation
from spinn_keras.analysis.stability import Plan, Stability, select_stable
from spinn_keras.estimators.base import SpinnEstimator
from spinn_keras.fitting import diagnostics
from spinn_keras.fitting.data import Data
from spinn_keras.fitting.missing_codes import without_coded_events
from spinn_keras.runs.writing import save_run
from spinn_keras.search.folds import Folds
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
        if columns is None and isinstance(self.X, Frame):
            columns = {"id": self.X.index.name}
        save_run(self.estimator, path, columns, notes=[*self.notes, *notes], analysis=self)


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
    allow: Sequence[Hashable] = (),
    missing_codes: Sequence[Hashable] | None = None,
    **per_row: PerRow | None,
) -> Analysis:
    """Fits a clone of `estimator`, and scores it beside its baselines on the same rows.

    The scores are those of outer folds, or of `test`. Rows that are copies, or share a label of
    the index of `X`, stay in one fold. Rows with no target are left out, with a warning.

    Args:
        groups: A label for each row, such as its patient. Every split keeps a label on one side.
        test: `(X, y)` or `(X, y, groups)` of held-out rows. With `per_row`, a dict of their
            own comes last, as in `(X, y, {"exposure": years})`.
        nested: A number of outer folds, each of which repeats the whole tuning. By default 5, or 3
            from 2,000 rows. With 0 the scores are those of the tuning, and optimistic, as they
            are where the data or a fixed `cv` allow no outer folds.
        stability: A number of subsamples, or a dict of arguments of `stability_selection`.
        repeats: The times that the outer folds are drawn.
        metric: The name of the headline measure, such as `"auc"`. It does not change the fit.
        positive: The one of two classes that counts as a case. By default the second in order,
            unless that is named as controls are.
        times: For survival, the times at which to measure. By default the median of the events'.
        allow: Features that are real markers, though they look like the outcome in another form.
        missing_codes: What stands for an unknown outcome, such as `[-9]`. Those rows are left out.
            By default a likely code is refused, and `[]` says that every value is real.
        per_row: `exposure`, `strata` or `entry`, where the estimator's `fit` takes it.

    Example:
        >>> result = analyse(SpinnClassifier(keep=["age"]), X, y, stability=100)
        >>> result.evaluation.verdict, result.stability.selected
        >>> result.save("run")
    """
    if not isinstance(estimator, SpinnEstimator):
        arguments.refuse("estimator", "a spinn-keras estimator, such as SpinnRegressor", estimator)
    if test is not None and nested:
        raise ValueError("Give `test` or `nested`, not both.")
    estimator, family = job_inputs.repeatable(estimator), estimator.family
    y = without_coded_events(family, y, missing_codes)
    given = estimator.gather(Data(X, y, sample_weight, groups), per_row)
    # The arguments are checked before the first fit, which may take minutes.
    training = job_inputs.checked_training_data(estimator, given, missing_codes)
    tested = None
    if test is not None:
        tested = job_inputs.checked_test_data(estimator, test, training.data, missing_codes)
    data, notes = job_inputs.with_units(estimator, training.data)
    leaks.refuse_giveaways(family, data, allow, has_blocks=estimator.blocks is not None)
    outer = outer_folds.plan(estimator, data, nested if test is None else 0, repeats)
    plan = None if stability is None else job_inputs.stability_plan(stability)
    measures = MEASURES[estimator.task_]
    outcomes, names = data.outcomes(family), measures.outcome_names(data.y)
    asked = measures.asked(outcomes, data.y, positive, times)
    eligible = job_inputs.headline_names(estimator, outcomes, asked)
    headlines = [metrics.measure_named(metric, eligible), eligible[0]] if metric else eligible[:1]

    main, outer_fits, stable = _fit_all(estimator, data, outer.folds, plan)
    scored = tested or training._replace(data=data)
    notes += measures.unmeasured(scored.data.outcomes(family), asked)

    def scores(fits: Sequence[comparison.Rivals]) -> tuple[HeldOut, Evaluation]:
        folds = outer.folds[: len(fits)]
        method, blocks = comparison.blocks_of(main, data, tested and tested.data, fits, folds)
        groups = None if scored.data.groups is None else np.ravel(scored.data.groups)
        held_out = HeldOut(method, measures, asked, blocks, scored.ids, groups, names)
        found = comparison.evaluate(held_out, fits or [main], headlines)
        adds = by_block(main["network"].estimator, held_out, found.metrics[0].name)
        return held_out, replace(found, by_block=adds)

    try:
        held_out, evaluation = scores(outer_folds.completed(outer_fits))
    except ValueError as error:
        if nested or repeats > 1 or not outer.folds:
            raise
        outer = outer._replace(obstacle=str(error))
        held_out, evaluation = scores([])
    if outer.obstacle:
        notes.append(f"The scores are optimistic, for want of outer folds. {outer.obstacle}")
    curves, effects = findings.effects_of(main, data, asked)
    fits: dict[str, Any] = {name: each.estimator for name, each in main.items()}
    return Analysis(
        estimator=fits["network"],
        lasso=fits["lasso"],
        covariates=fits.get("covariates"),
        evaluation=evaluation,
        stability=stable,
        X=data.X,
        effects=effects,
        proportionality=proportionality(curves, main["network"].training, data.groups),
        predictions=held_out if held_out.blocks else None,
        curves=curves,
        census=findings.census_of(measures, data, asked),
        test_census=findings.census_of(measures, tested.data, asked) if tested else "",
        n_left_out=training.n_left_out + (tested.n_left_out if tested else 0),
        is_weighted=bool(np.ptp(main["network"].training.fit_weights)),
        threshold=findings.threshold_of(main["network"], data, asked),
        notes=tuple(notes),
        times=() if times is None else asked.times,
    )


def _fit_all(
    estimator: SpinnEstimator, data: Data, folds: Folds, plan: Plan | None
) -> tuple[comparison.Rivals, list[outer_folds.Attempts], Stability | None]:
    """The fits on all rows and in the outer `folds`, and the halves, all on one executor."""
    rivals = comparison.rivals_for(estimator, data)
    network, stable, fault = rivals["network"], None, None

    def fit_rival(name: str) -> comparison.Fitted:
        plain = name != "network"
        return comparison.fit(rivals[name], data, runner, name if plain else "", plain)

    with estimator.running() as runner:
        tasks: list[Callable[[], Any]] = [partial(fit_rival, name) for name in rivals]
        tasks += outer_folds.tasks(estimator, data, folds, runner)
        # The halves cannot be cut short. They come last, on a share of a time budget of their own.
        n_shares = 1 + len(folds) + (plan is not None)
        done = iter(runner.executor.together(tasks, room_for_fits(data.X), n_shares))
        try:
            stable = None if plan is None else select_stable(network, data, plan, runner)
        except ValueError as error:
            fault = f"The fit is kept, but has no stability selection. {error}"
    main = {name: next(done) for name in rivals}
    outer: list[outer_folds.Attempts] = [{name: next(done) for name in rivals} for _ in folds]
    if fault:
        warnings.warn(fault, stacklevel=3)
    network.cv = estimator.cv
    diagnostics.warn_of_the_choice(network, stacklevel=4)
    return main, outer, stable
