"""The figures and tables of the page, as plain values."""

import inspect
import math
import reprlib
from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from spinn_keras.analysis import fitted
from spinn_keras.analysis.measures.probabilities import SLOPE
from spinn_keras.analysis.results import BlockScore, Evaluation, Metric

if TYPE_CHECKING:
    from spinn_keras.analysis.findings import Findings
    from spinn_keras.analysis.stability import Stability
    from spinn_keras.fitting.estimator import Estimator
_MOST_EFFECTS = 12
_MEANINGS = {
    "strength": "Weight of the penalty that removes features",
    "group_ratio": "1 removes whole features, 0 single weights",
    "ridge": "Weight of the penalty on the layers above the first, if there are any",
    "hidden_units": "Width of the hidden layers of one fit; () is none",
    "concavity": "How much less strong features are shrunk",
    "start": "Where the path of strengths began",
    "direct": "Whether features also reach the output directly, as they must with no hidden units",
    "shrinkage": "Share of the penalty that is a ridge, which keeps correlated features together",
}
# They change where the work runs, and never the result.
_INCIDENTAL = ("search", "n_jobs", "verbose")


def scores(estimator: "Estimator", evaluation: Evaluation | None) -> list[dict[str, Any]]:
    """Each metric, rounded for reading. Without an evaluation, the tuning loss is the only one."""
    error = float(fitted.loss_errors(estimator)[estimator.best_index_])
    losses = (-estimator.best_score_, math.nan, -estimator.null_score_)
    tuning = Metric(fitted.loss_name(estimator), False, *losses, error, math.nan)
    return [_rounded(metric) for metric in (evaluation.metrics if evaluation else [tuning])]


def earlier_scores(evaluation: Evaluation, earlier: Mapping[str, float | None]) -> dict[str, str]:
    """What a run had for each of a later cohort's measures, with as many digits."""
    return {
        metric.name: _rounded(replace(metric, lasso=value))["lasso"]
        for metric in evaluation.metrics
        if (value := earlier.get(metric.name)) is not None
    }


def group_scores(evaluation: Evaluation | None) -> list[tuple[str, int, dict[str, Any] | None]]:
    groups = evaluation.by_group if evaluation else ()
    return [
        (each.group, each.n_rows, _rounded(each.metric) if each.metric else None) for each in groups
    ]


def block_scores(evaluation: Evaluation | None) -> list[tuple[BlockScore, dict[str, Any] | None]]:
    blocks = evaluation.by_block if evaluation else ()
    return [(each, _rounded(each.metric) if each.metric else None) for each in blocks]


def features(estimator: "Estimator", stability: "Stability | None") -> list[dict[str, Any]]:
    shares, kept = fitted.ranking(estimator), set(estimator.kept_features_)
    largest, n_markers = shares.groupby(shares.index.isin(kept)).max(), len(shares) - len(kept)
    return [
        {
            "rank": rank - n_markers * (name in kept),
            "name": name,
            "importance": share,
            "bar": share / (largest[name in kept] or 1),
            "kept": name in kept,
            "frequency": stability.frequency_of(name) if stability else None,
            "stable": bool(stability and stability.centre_of(name)),
        }
        for rank, (name, share) in enumerate(shares.items(), start=1)
    ]


def list_differences(estimator: "Estimator", stability: "Stability") -> dict[str, list[str]]:
    """The features that are on only one of the two lists, by how they differ."""
    kept = set(estimator.kept_features_)
    used = [name for name in fitted.ranking(estimator).index if name not in kept]
    centres = {name: stability.centre_of(name) for name in used}
    unstable = [name for name in used if centres[name] is None]
    tested = [name for name in unstable if name in (stability.q_values or {})]
    unused = [name for name in stability.selected if name not in centres]
    differences = {
        "In the model, but not stable": [name for name in unstable if name not in tested],
        "In the model and often chosen, but not shown to add to the others": tested,
        "Stable, and in the model through a stand-in": [n for n in unused if n in centres.values()],
        "Stable, but not in the model": [n for n in unused if n not in centres.values()],
    }
    return {title: names for title, names in differences.items() if names}


def effects(result: "Findings | None") -> list[dict[str, Any]]:
    """The leading rows of the table of effects for each role, rounded for reading."""
    if result is None or result.effects.empty:
        return []
    table = result.effects.groupby("role").head(_MOST_EFFECTS)
    several = table["output"].nunique() > 1
    return [
        row
        | {name: _number(row[name]) for name in ("from", "to", "effect", "low", "high")}
        | {"output": row["output"] if several else "", "bent": row["far_from_linear"] is True}
        for row in table.to_dict("records")
    ]


def _number(value: object) -> str:
    return value if isinstance(value, str) else format(value, ".3g").replace("-", "−")


def chosen_settings(estimator: "Estimator") -> list[tuple[str, str, str]]:
    chosen = estimator.best_params_
    return [(name, _shown(chosen[name]), meaning) for name, meaning in _MEANINGS.items()]


def given_arguments(estimator: "Estimator") -> list[tuple[str, str]]:
    """The arguments that are not at their defaults."""
    defaults = inspect.signature(type(estimator)).parameters
    return [
        (name, repr(value) if isinstance(value, str) else _shown(value))
        for name, value in estimator.get_params(deep=False).items()
        if name not in _INCIDENTAL and _shown(value) != _shown(defaults[name].default)
    ]


def percent(share: float) -> str:
    return "<1%" if 0 < share < 0.005 else f"{share:.0%}"


def _rounded(metric: Metric) -> dict[str, Any]:
    values = {name: value for name, value in vars(metric).items() if name in ("network", "lasso")}
    values |= {"constant": metric.constant, "error": metric.error}
    values |= {"difference": metric.network - metric.lasso}
    values |= {"covariates": math.nan if metric.covariates is None else metric.covariates}
    values |= {"gain": metric.network - values["covariates"]}
    size = max((abs(value) for value in values.values() if math.isfinite(value)), default=0)
    # Three digits, and more where the standard error would otherwise read as zero.
    decimals = 2 - math.floor(math.log10(size * 0.9999 or 1))
    if 0 < metric.error < math.inf:
        decimals = max(decimals, min(decimals + 2, -math.floor(math.log10(metric.error))))
    form = f"z,.{max(decimals, 0)}f" if -5 < decimals < 8 else "z.3g"

    def text(value: float) -> str | None:
        return format(value, form).replace("-", "−") if math.isfinite(value) else None

    shown = {name: text(value) for name, value in values.items()}
    for name in ("interval", "difference_interval", "gain_interval"):
        ends = [text(end) for end in getattr(metric, name) or [math.nan]]
        shown[name] = "{} to {}".format(*ends) if all(ends) else None
    lead = (metric.network - metric.constant) * (1 if metric.higher_is_better else -1)
    return shown | {
        "name": metric.name,
        "better": "1 is best"
        if metric.name == SLOPE.name
        else f"{'higher' if metric.higher_is_better else 'lower'} is better",
        "weak": lead <= 0 or lead < 2 * metric.error,
    }


def _shown(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.3g}"
    if isinstance(value, str | int | np.generic) or value is None:
        return str(value)
    if hasattr(value, "tolist"):
        value = value.tolist()
    # Another object's own text can be long, or hold an address in memory.
    plain = isinstance(value, list | tuple | dict | range)
    return reprlib.repr(value) if plain else type(value).__name__
