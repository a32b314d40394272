"""A paragraph of methods, from a run's own settings."""

import platform
from importlib.metadata import version
from typing import TYPE_CHECKING

from spinn_keras._utils.version import VERSION
from spinn_keras.analysis import fitted
from spinn_keras.analysis.measures import MEASURES
from spinn_keras.analysis.metrics import FOLD_WIDENING
from spinn_keras.analysis.resamples import N_RESAMPLES
from spinn_keras.report.facts import given_arguments
from spinn_keras.report.wording import WORDING, model_name
from spinn_keras.search.subsample import STAND_IN_CORRELATION
from spinn_keras.solver.policy import FARTHEST_VALUE

if TYPE_CHECKING:
    from spinn_keras.analysis.findings import Findings
    from spinn_keras.fitting.estimator import Estimator
_SCALES = {
    "auto": "standardised, and each entered as a raw and a ranked copy, both clipped at "
    f"{FARTHEST_VALUE:g} standard deviations",
    "none": "standardised",
    "rank": "replaced by their ranks",
    "log": "log-transformed and standardised",
    "cpm": "converted to log counts per million and standardised",
    "clr": "converted to centred log-ratios and standardised",
}


def paragraph(result: "Findings") -> str:
    fit = result.estimator
    sentences = [*_data(result), _search(fit), *_model(fit), *_penalty(fit)]
    return " ".join([*sentences, *_evaluation(result), *_stability(result), _software(result)])


def _data(result: "Findings") -> list[str]:
    fit, kept = result.estimator, result.estimator.kept_features_
    subject = WORDING[fit.task_].subject(fit.target_names_, fit.n_outputs_)
    sentences = [
        f"We predicted {subject} from {fit.n_features_in_:,} candidate features, with spinn-keras.",
        f"The training data were {result.census}.",
        f"Within each training set, numeric markers were {_SCALES[fit.preprocess]}. Missing "
        "values were replaced by the mean.",
    ]
    if fit.min_prevalence:
        sentences.append(
            f"Features present in under {fit.min_prevalence:.0%} of rows were excluded."
        )
    if kept:
        sentences.append(f"{', '.join(kept)} entered every model without penalty.")
    return sentences


def _search(fit: "Estimator") -> str:
    has_units = {row["hidden_units"] != () for row in fit.cv_results_["params"]}
    families = {
        False: "sparse models with no hidden units",
        True: "sparse-input neural networks (Feng and Simon)",
    }
    searched = " and ".join(families[each] for each in sorted(has_units))
    return (
        f"The settings and the features were chosen by {fitted.n_folds(fit)}-fold cross-"
        f"validation, among {searched}."
    )


def _model(fit: "Estimator") -> list[str]:
    model, n_markers = fitted.structure(fit), _n_markers(fit)
    selected = f"{n_markers:,} {'feature' if n_markers == 1 else 'features'}"
    if fit.kept_features_:
        selected += " beside the covariates"
    sentences = [
        f"The final model was fitted on all training rows and selected {selected}.",
        f"It is {model_name(model)}.",
    ]
    if model.kind == "additive":
        sentences.append(
            "Each feature acts along a curve of its own, so the model is not linear in the raw "
            "values, and has no interactions."
        )
    if model.units:
        sentences.append(f"The units' activation is {fit.activation}.")
    if model.has_direct_path:
        sentences.append("The direct path adds a weighted sum of the inputs to the output.")
    if model.n_averaged > 1:
        sentences.append("The averaged fits began from different random weights.")
    return sentences


def _penalty(fit: "Estimator") -> list[str]:
    chosen = fit.best_params_
    if not (_n_markers(fit) and chosen["strength"]):
        return []
    name = {0: "lasso", 1: "group lasso"}.get(chosen["group_ratio"], "sparse-group lasso")
    if chosen["shrinkage"] == 1:
        name = "ridge"
    sentences = [
        f"Each feature's weights had a {name} penalty of strength {chosen['strength']:.3g}."
    ]
    if 0 < chosen["shrinkage"] < 1:
        sentences.append(
            f"A share of {chosen['shrinkage']:g} of it was a ridge (shrinkage), as in the elastic "
            "net."
        )
    if chosen["concavity"]:
        sentences.append(
            f"The penalty was concave (concavity {chosen['concavity']:g}), so that strong features "
            "were shrunk less."
        )
    if chosen["ridge"] and fitted.structure(fit).units:
        sentences.append(f"The upper layers had a ridge penalty of {chosen['ridge']:.3g}.")
    if fit.panel_size is not None:
        sentences.append(
            f"The size of the panel was set to {fit.panel_size} in advance, and its features were "
            "refitted with a ridge in the place of the sparsity penalty."
        )
    return sentences


def _n_markers(fit: "Estimator") -> int:
    return int(fit.get_support().sum()) - len(fit.kept_features_)


def _evaluation(result: "Findings") -> list[str]:
    found, held_out = result.evaluation, result.predictions
    repeated = f", repeated {found.n_repeats} times" if found.n_repeats > 1 else ""
    how = {
        "test": f"on a test set that played no part in the fit ({result.test_census})",
        "nested": f"by nested cross-validation with {found.n_folds} outer folds{repeated}",
        "tuning": "on the folds that also chose the settings, and is therefore optimistic",
    }[found.method]
    baselines = "a lasso"
    if result.covariates is not None:
        baselines += " and with the best model of the covariates alone"
    grouped = held_out is not None and held_out.groups is not None
    draw = "group of rows" if grouped else "row"
    sentences = [
        f"Performance was measured {how}, with {found.metrics[0].name} as the main measure, and "
        f"was compared on the same rows with {baselines}.",
    ]
    if grouped:
        sentences.append("The rows of a group were never split.")
    intervals = f"95% intervals are t intervals that treat each {draw} as one draw"
    if found.is_optimistic:
        intervals += " (each fold, for the measures that tuning used)"
    if found.method != "test":
        intervals += f", widened by {FOLD_WIDENING - 1:.0%} for the overlap of folds"
    sentences.append(f"{intervals}.")
    if held_out is not None and held_out.asked.case is not None:
        sentences.append(
            f"The class {held_out.asked.case} counted as a case. Sensitivity and specificity are "
            "at the threshold with the best cross-validated Youden index on the training rows."
        )
    if held_out is not None and held_out.asked.times:
        sentences.append(
            "The AUC and the Brier score at a time were weighted by the inverse probability of "
            "censoring."
        )
    if len(result.effects):
        effect_name = MEASURES[result.estimator.task_].effect_name
        sentences.append(
            f"Effects are {effect_name}s between a feature's quartiles, "
            f"averaged over rows. Their intervals come from {N_RESAMPLES} bootstrap refits of an "
            "additive adjustment to the model, and do not account for selection."
        )
    return sentences


def _stability(result: "Findings") -> list[str]:
    if (stable := result.stability) is None:
        return []
    rule = f"a threshold of {stable.threshold:.0%}"
    if stable.fdr is not None:
        rule = f"a threshold set by permuted decoys for a false-discovery rate of {stable.fdr:.0%}"
    return [
        f"Stability selection ran on {stable.n_subsamples} complementary halves of the rows, each "
        f"choosing at most {stable.n_per_subsample} features, with votes pooled over features that "
        f"correlate by {STAND_IN_CORRELATION} or more, and {rule}."
    ]


def _software(result: "Findings") -> str:
    # Its package has several names.
    from tensorflow import __version__ as tensorflow_version

    call = ", ".join(f"{name}={value}" for name, value in given_arguments(result.estimator))
    packages = ", ".join(f"{name} {version(name)}" for name in ("keras", "scikit-learn", "scipy"))
    return (
        f"The call was {type(result.estimator).__name__}({call}), in spinn-keras {VERSION} on "
        f"Python {platform.python_version()} with TensorFlow {tensorflow_version}, {packages}."
    )
