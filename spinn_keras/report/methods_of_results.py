"""The sentences of the methods on how the scores, the effects and the stable list were found."""

from typing import TYPE_CHECKING

from spinn_keras.analysis.metrics import FOLD_WIDENING
from spinn_keras.search.subsample import STAND_IN_CORRELATION

if TYPE_CHECKING:
    from spinn_keras.analysis.findings import Findings


def sentences(result: "Findings") -> list[str]:
    parts = _evaluation, _measures, _effects, _proportionality, _stability
    return [sentence for part in parts for sentence in part(result)]


def _evaluation(result: "Findings") -> list[str]:
    found, held_out = result.evaluation, result.predictions
    repeated = f", repeated {found.n_repeats} times" if found.n_repeats > 1 else ""
    how = {
        "test": f"on a test set that played no part in the fit ({result.test_census})",
        "nested": f"by nested cross-validation with {found.n_folds} outer folds{repeated}",
        "tuning": "on the folds that also chose the settings, and is therefore optimistic",
    }[found.method]
    baselines = "no features and with a lasso"
    if result.covariates is not None:
        baselines = "no features, with a lasso and with the best model of the covariates alone"
    told = [
        f"Performance was measured {how}.",
        f"The main measure was {found.metrics[0].name}, which was compared on the same rows with "
        f"that of having {baselines}.",
    ]
    grouped = held_out is not None and held_out.groups is not None
    if grouped and found.method == "nested":
        told.append("The rows of a group were always in one outer fold.")
    if found.metrics[0].n_draws < 2:
        return told
    intervals = f"95% intervals are t intervals that treat each {'group' if grouped else 'row'}"
    intervals += " as one draw"
    if found.is_optimistic:
        intervals += " (each fold, for the measures that tuning used)"
    if found.method != "test":
        intervals += f", widened by {FOLD_WIDENING - 1:.0%} for the overlap of folds"
    return [*told, f"{intervals}."]


def _measures(result: "Findings") -> list[str]:
    if (held_out := result.predictions) is None:
        return []
    told, names = [], [metric.name for metric in result.evaluation.metrics]
    if held_out.asked.case is not None:
        told.append(
            f"The class {held_out.asked.case} counted as a case. Sensitivity and specificity are "
            "at the threshold with the best cross-validated Youden index on the training rows."
        )
    if held_out.asked.times and any(" at " in name for name in names):
        chance = "being under observation" if result.estimator.has_entry_ else "censoring"
        told.append(f"Measures at a time were weighted by the inverse probability of {chance}.")
    if causes := held_out.asked.causes:
        told.append(
            f"The concordance was that of the cause-specific hazard of {causes[0]}. Measures at a "
            "time were of its cumulative incidence, with competing events among the controls."
        )
    return told


def _effects(result: "Findings") -> list[str]:
    if (table := result.effects).empty:
        return []
    told = [
        f"Effects are {table['measure'].iloc[0]}s between two values of a feature, as a rule its "
        "quartiles, given the other listed features."
    ]
    if table["low"].notna().any():
        told.append(
            "They were estimated by refitting an additive model on those features, with no "
            "shrinkage of the effect at hand. Their 95% confidence intervals use the larger of "
            "the model-based and the robust variance."
        )
    if table.loc[table["role"] == "marker", "low"].notna().any():
        told.append("A marker's limit toward no effect allows for its selection.")
    for reason in filter(None, table["why_no_interval"].unique()):
        told.append(f"Where {reason}, the effect is the final model's own, with no interval.")
    return told


def _proportionality(result: "Findings") -> list[str]:
    if (tests := result.proportionality).empty:
        return []
    violated = ", ".join(violations(result)) or "none"
    return [
        f"Proportional hazards were checked for {tests['feature'].nunique()} of the leading "
        "features by score tests for a trend over the ranks of the event times (Grambsch and "
        f"Therneau). At a Bonferroni-corrected level of 5% they were rejected for {violated}."
    ]


def violations(result: "Findings") -> list[str]:
    """The features whose hazard ratio changes over time, with the cause if there are several."""
    tests, has_causes = result.proportionality, result.estimator.n_outputs_ > 1
    violated = (row for row in tests.itertuples() if row.is_violated)
    return [f"{row.feature} ({row.output})" if has_causes else row.feature for row in violated]


def _stability(result: "Findings") -> list[str]:
    if (stable := result.stability) is None:
        return []
    told = [
        f"Stability selection ran the tuned model on {stable.n_subsamples} complementary halves of "
        f"the rows, each choosing at most {stable.n_per_subsample} features, with votes pooled "
        f"over features that correlate by {STAND_IN_CORRELATION} or more."
    ]
    frequent = f"at least {stable.threshold:.0%} of the halves"
    if stable.fdr is None:
        return [*told, f"A feature was stable if it had the votes of {frequent}."]
    if not stable.q_values:
        return [*told, "No feature was chosen often enough to be tested, and none was stable."]
    return [
        *told,
        f"Each feature with the votes of {frequent} was tested on all rows, given the features "
        "outside its cluster, with controls chosen by double selection. It was stable if it passed "
        f"the Benjamini–Hochberg procedure over all {stable.n_candidates:,} candidates at a "
        f"false-discovery rate of {stable.fdr:.0%}.",
    ]
