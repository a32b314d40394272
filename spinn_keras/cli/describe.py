"""What the commands print about a fit."""

import math
from itertools import zip_longest

from spinn_keras._utils.phrases import examples
from spinn_keras.analysis.findings import Findings
from spinn_keras.analysis.fitted import loss_name, structure
from spinn_keras.analysis.later_cohort import LaterCohort
from spinn_keras.analysis.measures import MEASURES
from spinn_keras.analysis.results import Evaluation, Metric
from spinn_keras.analysis.stability import Stability
from spinn_keras.fitting.estimator import Estimator
from spinn_keras.report.facts import list_differences
from spinn_keras.report.methods_of_results import violations
from spinn_keras.report.wording import model_name
from spinn_keras.runs.writing import selected_features

# So that the verdict stays on the screen.
_MOST_LISTED = 10


def describe_analysis(result: Findings) -> str:
    evaluation = result.evaluation
    parts = [_comparison(evaluation), describe(result.estimator, evaluation.is_optimistic)]
    parts[0] += "".join(f"\n  {note}" for note in result.notes)
    if result.curves and result.curves.names and result.threshold is not None:
        best = f"The best threshold for {result.curves.case} is {result.threshold:.3g}"
        parts[0] += f"\n  {best}. Accuracy and spinn predict use 0.5."
    if evaluation.by_block:
        parts.insert(1, _by_block(evaluation))
    if evaluation.by_group:
        parts.insert(1, _by_group(evaluation))
    if violated := violations(result):
        parts.append(f"The hazards are not proportional for {', '.join(violated)}.")
    if result.stability:
        parts.append(_stability(result.stability, result.estimator))
    return "\n\n".join(parts)


def describe_cohort(cohort: LaterCohort) -> str:
    evaluation, moved = cohort.evaluation, cohort.shifts[cohort.shifts["moved"]]
    rows = [[m.name, _cells(m)[0], _figure(m.constant)] for m in evaluation.metrics]
    lines = [evaluation.verdict, *_aligned([["", "model (95% interval)", "no features"], *rows])]
    if len(moved):
        lines += ["", f"Moved since training: {examples(moved['feature'])}. See shifts.csv."]
    return "\n".join(lines)


def describe(estimator: Estimator, with_score: bool = True) -> str:
    """The tuning score, the model, its settings and the selected features."""
    loss, null_loss = -estimator.best_score_, -estimator.null_score_
    score = f"{loss_name(estimator)} {loss:.4g} (with no features: {null_loss:.4g})"
    if name := MEASURES[estimator.task_].explained_name:
        score += f", {name} {1 - loss / null_loss:.3f}"
    if name := estimator.family.accuracy_name:
        score += f", {name} {estimator.cv_results_[f'mean_test_{name}'][estimator.best_index_]:.3f}"
    settings = ", ".join(
        f"{name} {value:.3g}" if isinstance(value, float) else f"{name} {value}"
        for name, value in estimator.best_params_.items()
    )
    features, kept = selected_features(estimator), estimator.kept_features_
    is_kept = features["feature"].isin(kept)
    listed = features[features.groupby(is_kept).cumcount() < _MOST_LISTED]
    order = "by importance (kept covariates apart)" if kept else "by importance"
    caution = "  This score also chose the settings, so it is somewhat optimistic."
    lines = [f"Cross-validated {score}", caution] if with_score else []
    lines += [
        f"Model: {model_name(structure(estimator))}",
        f"Settings: {settings}",
        "",
        f"Selected features: {len(features):,} of {estimator.n_features_in_:,}, {order}",
    ]
    for name, share in listed.itertuples(index=False):
        lines.append(f"  {share:6.1%}  {name}{' (kept)' if name in kept else ''}")
    if len(features) > len(listed):
        lines.append(f"  and {len(features) - len(listed):,} more, in features.csv")
    return "\n".join(lines)


def _comparison(evaluation: Evaluation) -> str:
    headline = evaluation.metrics[0]
    sizes = [evaluation.network_features, evaluation.lasso_features, 0]
    sizes += [] if headline.covariates is None else [evaluation.n_covariates]
    rows = [["", *_headings(headline)], *([m.name, *_cells(m)] for m in evaluation.metrics)]
    lines = [evaluation.verdict, *_aligned([*rows, ["Features", *(f"{n:,.0f}" for n in sizes)]])]
    if (gain := headline.gain_interval) and gain[0] <= gain[1]:
        lines.append("  Model − covariates in {}: {:.3g} to {:.3g}".format(headline.name, *gain))
    lines.append(f"  {evaluation.basis}")
    if evaluation.is_optimistic:
        lines.append("  An honest estimate needs outer folds, or --test FILE.")
    return "\n".join(lines)


def _by_group(evaluation: Evaluation) -> str:
    headings = _headings(evaluation.metrics[0])
    rows = [
        [each.group, f"{each.n_rows:,}", *(_cells(each.metric) if each.metric else [])]
        for each in evaluation.by_group
    ]
    title = f"{evaluation.metrics[0].name} in each group"
    return "\n".join([title, *_aligned([["", "rows", *headings], *rows])])


def _by_block(evaluation: Evaluation) -> str:
    rows = [["", "features", "importance", f"{evaluation.metrics[0].name} without it"]]
    for each in evaluation.by_block:
        used = f"{each.n_selected:,} of {each.n_features:,}"
        without = _figure(each.metric.lasso if each.metric else math.nan)
        rows.append([each.block, used, f"{each.importance:.0%}", without])
    return "\n".join(["What each block adds", *_aligned(rows)])


def _headings(metric: Metric) -> list[str]:
    headings = ["model (95% interval)", "lasso", "no features"]
    return headings if metric.covariates is None else [*headings, "covariates"]


def _cells(metric: Metric) -> list[str]:
    values = (metric.network, metric.lasso, metric.constant, metric.covariates)
    own, *others = (_figure(value) for value in values if value is not None)
    low, high = metric.interval or (math.nan, math.nan)
    return [f"{own} ({low:.3g} to {high:.3g})" if low < high else own, *others]


def _aligned(rows: list[list[str]]) -> list[str]:
    widths = [max(map(len, column)) + 2 for column in zip_longest(*rows, fillvalue="")]
    return ["  " + "".join(map(str.ljust, row, widths)).rstrip() for row in rows]


def _figure(value: float) -> str:
    return "–" if math.isnan(value) else f"{value:.3g}"


def _stability(stability: Stability, estimator: Estimator) -> str:
    rule = f"chosen by at least {stability.threshold:.0%} of {stability.n_subsamples} halves"
    false = f"Expected to be stable by chance: at most {stability.bound:.2g}"
    if stability.fdr is not None:
        rule += ", and adding to the other features"
        false = f"False-discovery rate: at most {stability.fdr:.0%}"
    lines = [f"Stable features: {len(stability.selected):,}, {rule}"]
    for name in stability.selected[:_MOST_LISTED]:
        line = f"  {stability.pooled[name]:6.0%}  {name}"
        if others := stability.stand_ins.get(name):
            line += f", or {examples(others, 3)}"
        lines.append(line)
    if (n_more := len(stability.selected) - _MOST_LISTED) > 0:
        lines.append(f"  and {n_more:,} more, in stability.csv")
    differences = list_differences(estimator, stability).items()
    lines += [f"  {title}: {examples(names)}." for title, names in differences]
    return "\n".join([*lines, f"  {false}. {stability.assumptions}"])
