"""What a report says of each kind of outcome, and of each kind of model."""

from collections.abc import Sequence
from typing import NamedTuple

from spinn_keras.analysis.fitted import Structure
from spinn_keras.core.partial_likelihood import RIVAL_WEIGHT

_MOST_NAMED = 3


class Wording(NamedTuple):
    """The words of one task.

    Attributes:
        unnamed: What is predicted, where its columns go unnamed. `{}` is the number of outputs.
        on_fit: The sentence of the methods on the loss. `{ties}` is the rule for tied times.
        on_fitted_side: That on the family's side column.
        on_total: What a score sheet's total means, for the one output `{}` and for several.
        unnamed_single: `unnamed` for one output, if that differs.
        names_targets: Whether the names of the outcome's columns say what is predicted.
        linked: The predictions, on the scale where effects add.
        on_side: A note on the family's side column. `{}` is its name.
    """

    unnamed: str
    on_fit: str
    on_fitted_side: str = ""
    on_total: tuple[str, str] = ("The total is the prediction.", "Each total is a prediction.")
    unnamed_single: str = ""
    names_targets: bool = True
    linked: str = "values"
    on_importance: str = ""
    on_effects: str = ""
    on_interactions: str = ""
    on_loss: str = ""
    on_side: str = ""

    def subject(self, target_names: Sequence[str], n_outputs: int) -> str:
        """What is predicted, in a few words."""
        if self.names_targets and 0 < len(target_names) <= _MOST_NAMED:
            return ", ".join(target_names)
        if n_outputs == 1 and self.unnamed_single:
            return self.unnamed_single
        return self.unnamed.format(n_outputs)


# By `outcome_`.
WORDING = {
    "regression": Wording(
        "{} targets", "The loss was the squared error.", unnamed_single="a numeric target"
    ),
    "classification": Wording(
        "one of {} classes",
        "The loss was the cross-entropy.",
        on_total=(
            "The probability of {} is 1 / (1 + exp(−total)).",
            "The probability of a class is exp(its total), over the sum of that for all classes.",
        ),
        linked="log odds",
        on_interactions=", though all flatten near 0 and 1",
    ),
    "survival": Wording(
        "time to event",
        "Hazards were taken to be proportional, and the loss was Cox's partial likelihood, with "
        "{ties}'s rule for tied times.",
        "Each stratum had a baseline hazard of its own.",
        on_total=(
            "The total is the log relative hazard. The chance of no event by a time is "
            "exp(−H × exp(total)), with H from the last table.",
            "",
        ),
        names_targets=False,
        on_effects="Higher means earlier events: a rise of 0.7 doubles the hazard.",
        on_loss="R² is a pseudo-R², from the cross-validated partial likelihood.",
        on_side="Each label of {} has its own baseline hazard. Rows are compared only within one.",
    ),
    "counts": Wording(
        "a count",
        "The loss was the Poisson deviance, with a log link.",
        "The log of the exposure was an offset.",
        on_total=("The rate is exp(total), and the expected count is that times any exposure.", ""),
        linked="log rates",
        on_effects="A rate is the expected count at an exposure of 1.",
        on_interactions=", unless one is a multiple of the other",
        on_side="Each count is taken to be proportional to its exposure, {}.",
    ),
}
WORDING["competing risks"] = WORDING["survival"]._replace(
    unnamed="time to the first of {} competing events",
    on_fit="Each cause had a hazard of its own, which was taken to be proportional, and the causes "
    "shared one list of features. The loss was the sum of their Cox partial likelihoods, with "
    "{ties}'s rule for tied times. A competing cause had the weight "
    f"{RIVAL_WEIGHT} in it, or {RIVAL_WEIGHT}/√k if it was k times as common as the event. The "
    "cumulative incidence was computed from the hazards of all causes.",
    on_total=(
        "",
        "Each total is the log relative hazard of its cause. The last table turns the totals into "
        "the chance of each cause by a time.",
    ),
    on_importance="It covers the hazards of all causes, since each bears on the incidence.",
    on_effects="They show the hazard of a cause among those with no event yet: a rise of 0.7 "
    "doubles it. Its incidence also depends on the other causes.",
    linked="log hazards",
)


def model_name(model: Structure) -> str:
    """What predicts, as it would follow "It is"."""
    copies = "raw and ranked copies" if model.n_copies > 1 else "the ranks"
    return {
        "network": f"a sparse-input neural network with {_layers(model)}",
        "additive": f"a sparse additive model with no hidden units, on {copies} of the features",
        "linear": "a sparse linear model with no hidden units",
        "empty": "the empty model, which predicts the same for every row",
        "sum": "a sum of parts that an earlier release fitted",
    }[model.kind]


def _layers(model: Structure) -> str:
    total = sum(model.units)
    text = f"{total} hidden {'unit' if total == 1 else 'units'}"
    if len(model.units) > 1:
        text += f" in {len(model.units)} layers"
    if model.has_direct_path:
        text += " and a direct path"
    if model.n_averaged > 1:
        text += f", the mean of {model.n_averaged} fits"
    return text
