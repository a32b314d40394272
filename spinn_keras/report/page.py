"""Filling the template."""

import os
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import jinja2

from spinn_keras._utils.types import Features
from spinn_keras._utils.version import VERSION
from spinn_keras.analysis import fitted
from spinn_keras.analysis.results import Evaluation
from spinn_keras.analysis.score_sheet import has_score_sheet
from spinn_keras.report import facts, gallery, methods, methods_of_results
from spinn_keras.report.wording import WORDING, model_name

if TYPE_CHECKING:
    from spinn_keras.analysis.findings import Findings
    from spinn_keras.analysis.stability import Stability
    from spinn_keras.fitting.estimator import Estimator


def write_report(
    path: str | os.PathLike[str],
    estimator: "Estimator",
    *,
    X: Features | None = None,
    evaluation: Evaluation | None = None,
    stability: "Stability | None" = None,
    title: str | None = None,
    notes: Iterable[str] = (),
    figures: dict[str, Any] | None = None,
    analysis: "Findings | None" = None,
) -> None:
    """Writes one HTML page about a fitted estimator. It has no scripts, and loads nothing.

    Args:
        X: The rows of the fit. Without them, there are no plots of what the features do.
        evaluation: The comparison with the lasso. Without it, the page gives the tuning score.
        stability: The result of stability selection.
        notes: Sentences about the data.
        figures: What `figures(estimator, X)` returned, if they were drawn ahead of time.
        analysis: What `analyse` returned. It adds who is in the study, the figures of the held-out
            rows, the table of effects and the methods.
    """
    if analysis:
        evaluation, stability = analysis.evaluation, analysis.stability
    features, candidates = facts.features(estimator, stability), fitted.candidates(estimator)
    wording, model = WORDING[estimator.outcome_], fitted.structure(estimator)
    subject = wording.subject(getattr(estimator, "target_names_", []), estimator.n_outputs_)
    page = template("report.html").render(
        title=title or f"Predicting {subject}",
        wording=wording,
        estimator=estimator,
        kind=type(estimator).__name__,
        model=model,
        model_name=model_name(model),
        evaluation=evaluation,
        scores=facts.scores(estimator, evaluation),
        earlier={},
        group_scores=facts.group_scores(evaluation),
        block_scores=facts.block_scores(evaluation),
        features=features,
        stability=stability,
        differences=stability and facts.list_differences(estimator, stability),
        stability_figure=stability and gallery.stability_figure(stability),
        figures=all_figures(estimator, X, analysis) if figures is None else figures,
        analysis=analysis,
        has_score_sheet=has_score_sheet(estimator),
        effects=facts.effects(analysis),
        violated=analysis and methods_of_results.violations(analysis),
        cautions=estimator.cautions_,
        methods=analysis and methods.paragraph(analysis),
        n_candidates=len(candidates),
        n_folds=fitted.n_folds(estimator),
        settings=facts.chosen_settings(estimator),
        arguments=facts.given_arguments(estimator),
        notes=[notes] if isinstance(notes, str) else list(notes),
        version=VERSION,
    )
    Path(path).write_text(page, encoding="utf-8", errors="replace")


def all_figures(
    estimator: "Estimator", X: Features | None, analysis: "Findings | None"
) -> dict[str, Any]:
    if analysis is None:
        return gallery.figures(estimator, X)
    return gallery.figures(estimator, analysis.curves) | gallery.performance_figures(analysis)


@cache
def template(name: str) -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        # A template that runs once takes longer to optimise than to run.
        optimized=False,
    )
    environment.filters |= {"percent": facts.percent, "thousands": "{:,.0f}".format}
    return environment.get_template(name)
