"""A paragraph of methods, from a run's own settings."""

import platform
from importlib.metadata import version
from numbers import Integral
from typing import TYPE_CHECKING

import numpy as np

from spinn_keras._utils.version import VERSION
from spinn_keras.analysis import fitted
from spinn_keras.report import methods_of_results
from spinn_keras.report.facts import given_arguments
from spinn_keras.report.wording import WORDING, model_name
from spinn_keras.solver.policy import FARTHEST_VALUE

if TYPE_CHECKING:
    from spinn_keras.analysis.findings import Findings
    from spinn_keras.fitting.estimator import Estimator
_SCALES = {
    "auto": "{}, and each entered as a raw and a ranked copy, both clipped at "
    f"{FARTHEST_VALUE:g} standard deviations unless the outcome followed their tail",
    "none": "{}",
    "rank": "replaced by their ranks",
    "log": "log-transformed and {}",
    "cpm": "converted to log counts per million and {}",
    "clr": "converted to centred log-ratios and {}",
}


def paragraph(result: "Findings") -> str:
    fit = result.estimator
    sentences = [*_data(result), *_loss(result), _search(fit), *_model(fit), *_penalty(fit)]
    return " ".join([*sentences, *methods_of_results.sentences(result), _software(result)])


def _data(result: "Findings") -> list[str]:
    fit, kept = result.estimator, result.estimator.kept_features_
    subject = WORDING[fit.outcome_].subject(fit.target_names_, fit.n_outputs_)
    scaled = "centred and divided by one common factor" if fit.scale == "common" else "standardised"
    sentences = [
        f"We predicted {subject} from {fit.n_features_in_:,} candidate features, with spinn-keras.",
        f"The training data were {result.census}.",
        f"Within each training set, numeric markers were {_SCALES[fit.preprocess].format(scaled)}.",
        "Any missing value was replaced by the training mean.",
    ]
    if fit.min_prevalence:
        sentences.append(
            f"Features present in under {100 * fit.min_prevalence:g}% of rows were excluded."
        )
    if len(blocks := result.evaluation.by_block) > 1:
        sentences.append(
            f"The features came in {len(blocks)} blocks. Within each training set, a block's "
            "penalty was scaled by the share of its features that went with the outcome. If "
            "the lack of a whole block went with the outcome, the training rows that lacked it "
            "took its values from random other rows, in place of the means."
        )
    if kept:
        chosen, how = fit.best_params_, " without penalty"
        if chosen["concavity"] and chosen["strength"] and fitted.structure(fit).units:
            how = ", with no penalty but a ridge on the weights into the hidden units"
        sentences.append(f"{', '.join(kept)} entered every model{how}.")
    return sentences


def _loss(result: "Findings") -> list[str]:
    fit, wording = result.estimator, WORDING[result.estimator.outcome_]
    sentences = [wording.on_fit.format(ties=getattr(fit, "ties", "").capitalize())]
    if fit.side_name_:
        sentences.append(wording.on_fitted_side)
    if getattr(fit, "has_entry_", False):
        sentences.append("A row was at risk only from its time of entry (left truncation).")
    if result.is_weighted:
        sentences.append("Rows were weighted.")
    return sentences


def _search(fit: "Estimator") -> str:
    has_units = {row["hidden_units"] != () for row in fit.cv_results_["params"]}
    families = {
        False: "sparse models with no hidden units",
        True: "sparse-input neural networks (Feng and Simon)",
    }
    searched = " and ".join(families[each] for each in sorted(has_units))
    if len(fit.cv_results_["params"]) == 1:
        return f"The settings were fixed in advance, among {searched}."
    how = f"{fitted.n_folds(fit)}-fold cross-validation"
    if not isinstance(fit.cv, Integral | None):
        how = f"validation on {fitted.n_folds(fit)} given splits of the rows"
    return f"The settings were chosen by {how}, among {searched}."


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
    if fitted.structure(fit).kind == "linear" and _has_one_weight_a_feature(fit):
        name = "lasso"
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
    elif fit.max_features is not None:
        sentences.append(
            f"Any fit with more than {fit.max_features} features lost its weakest, and was solved "
            "again."
        )
    return sentences


def _has_one_weight_a_feature(fit: "Estimator") -> bool:
    return fit.groups is None and np.size(fit.first_layer_) == fit.get_support().sum()


def _n_markers(fit: "Estimator") -> int:
    return int(fit.get_support().sum()) - len(fit.kept_features_)


def _software(result: "Findings") -> str:
    # Its package has several names.
    from tensorflow import __version__ as tensorflow_version

    call = ", ".join(f"{name}={value}" for name, value in given_arguments(result.estimator))
    packages = ", ".join(f"{name} {version(name)}" for name in ("keras", "scikit-learn", "scipy"))
    return (
        f"The call was {type(result.estimator).__name__}({call}), in spinn-keras {VERSION} on "
        f"Python {platform.python_version()} with TensorFlow {tensorflow_version}, {packages}."
    )
