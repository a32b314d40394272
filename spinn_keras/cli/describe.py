"""What the commands print about a fit."""

from spinn_keras.analysis.fitted import is_blend, loss_name, model_summary
from spinn_keras.analysis.results import Evaluation
from spinn_keras.analysis.stability import Stability
from spinn_keras.analysis.whole_job import Analysis
from spinn_keras.estimators.base import SpinnEstimator
from spinn_keras.runs.writing import selected_features

_MOST_LISTED = 200


def describe_analysis(result: Analysis) -> str:
    parts = [_comparison(result.evaluation), describe(result.estimator)]
    if result.stability:
        parts.append(_stability(result.stability))
    return "\n\n".join(parts)


def describe(estimator: SpinnEstimator) -> str:
    """The cross-validated score, the chosen settings and the selected features."""
    loss, null_loss = -estimator.best_score_, -estimator.null_score_
    score = f"{loss_name(estimator)} {loss:.4g} (with no features: {null_loss:.4g})"
    if name := estimator.family.explained_name:
        score += f", {name} {1 - loss / null_loss:.3f}"
    if name := estimator.family.accuracy_name:
        score += f", {name} {estimator.cv_results_[f'mean_test_{name}'][estimator.best_index_]:.3f}"
    settings = ", ".join(
        f"{name} {value:.3g}" if isinstance(value, float) else f"{name} {value}"
        for name, value in estimator.best_params_.items()
        if name != "members"
    )
    features, kept = selected_features(estimator), estimator.kept_features_
    listed = features.head(_MOST_LISTED).itertuples(index=False)
    lines = [
        f"Cross-validated {score}",
        "  This score also chose the settings, so it is somewhat optimistic.",
        *([f"Model: {model_summary(estimator)}"] if is_blend(estimator) else []),
        f"Settings{' of the best network' * is_blend(estimator)}: {settings}",
        "",
        f"Selected features: {len(features):,} of {estimator.n_features_in_:,}, by importance",
        *(f"  {share:6.1%}  {name}{' (kept)' * (name in kept)}" for name, share in listed),
    ]
    if len(features) > _MOST_LISTED:
        lines.append(f"  and {len(features) - _MOST_LISTED:,} more, in features.csv")
    return "\n".join(lines)


def _comparison(evaluation: Evaluation) -> str:
    rows = [("", "network (± SE)", "lasso", "no features")]
    rows += [
        (
            m.name,
            f"{m.network:.3g}" + f" ± {m.error:.2g}" * (m.error > 0),
            f"{m.lasso:.3g}",
            f"{m.constant:.3g}",
        )
        for m in evaluation.metrics
    ]
    rows.append(
        (
            "Features",
            f"{evaluation.network_features:,.0f}",
            f"{evaluation.lasso_features:,.0f}",
            "0",
        )
    )
    lines = [evaluation.verdict, *("  {:18}{:20}{:12}{}".format(*row) for row in rows)]
    lines.append(f"  {evaluation.basis}")
    if evaluation.is_optimistic:
        lines.append("  For an honest estimate, pass --nested 5 or --test FILE.")
    return "\n".join(lines)


def _stability(stability: Stability) -> str:
    lines = [
        f"Stable features: {len(stability.selected):,}, chosen by at least "
        f"{stability.threshold:.0%} of {stability.n_subsamples} halves of the rows",
        *(f"  {stability.frequencies[name]:6.0%}  {name}" for name in stability.selected),
        f"  Expected false selections: at most {stability.bound:.2g}. {stability.assumptions}",
    ]
    return "\n".join(lines)
