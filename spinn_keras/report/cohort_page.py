"""The report on a later cohort."""

from collections.abc import Sequence
from typing import Any

from spinn_keras._utils.version import VERSION
from spinn_keras.analysis import fitted
from spinn_keras.analysis.later_cohort import LaterCohort
from spinn_keras.report import facts
from spinn_keras.report.page import template
from spinn_keras.report.wording import WORDING, model_name

_MOST_SHIFTS, _MANY_GAPS = 20, 0.2


def cohort_page(cohort: LaterCohort, figures: dict[str, Any], notes: Sequence[str]) -> str:
    fit, evaluation = cohort.estimator, cohort.evaluation
    moved = cohort.shifts[cohort.shifts["moved"]]
    sparse = cohort.shifts[cohort.shifts["missing"] >= _MANY_GAPS]
    return template("cohort.html").render(
        subject=WORDING[fit.outcome_].subject(fit.target_names_, fit.n_outputs_),
        model_name=model_name(fitted.structure(fit)),
        analysis=cohort,
        evaluation=evaluation,
        scores=facts.scores(fit, evaluation),
        earlier=facts.earlier_scores(evaluation, cohort.earlier.values),
        group_scores=facts.group_scores(evaluation),
        figures=figures,
        n_moved=len(moved),
        moved=moved.head(_MOST_SHIFTS).to_dict("records"),
        sparse=sparse.head(_MOST_SHIFTS).to_dict("records"),
        n_sparse=len(sparse),
        notes=notes,
        version=VERSION,
    )
