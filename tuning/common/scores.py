"""How the configs of a Keras model are scored, by the loss or a compiled metric, and chosen."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import keras
import numpy as np

from spinn_keras._utils import arguments
from spinn_keras.models.rows import Rows
from spinn_keras.search.validation import standard_error

from .spaces import Config

SELECTION_RULES = ("best", "one_se")

# The words in the names of Keras's metrics, and of their usual abbreviations.
_MODES = {
    "min": "loss|error|crossentropy|divergence|hinge|poisson|logcosh|false|r?mse|mae|mape|msle",
    "max": "acc|accuracy|auc|precision|recall|sensitivity|specificity|f1|fbeta|iou|r2|true"
    "|similarity|correlation|concordance",
}
_ROWS_AT_ONCE, _N_RESAMPLES = 4096, 10


class Metric(NamedTuple):
    """`name` is that of Keras's logs, such as `"val_auc"`, or `"loss"` without the penalties."""

    name: str
    mode: str

    @classmethod
    def of(cls, metric: str, mode: str) -> "Metric":
        arguments.option("mode", mode, ("auto", *_MODES))
        if not isinstance(metric, str):
            arguments.refuse("metric", 'the name of a compiled metric, such as "val_auc"', metric)
        name = f"val_{metric.removeprefix('val_')}"
        if name == "val_loss":
            arguments.option("mode", mode, ("auto", "min"))
            return LOSS
        # The last word decides, since the name of an output comes first.
        words = reversed(name.lower().split("_"))
        modes = (m for word in words for m, known in _MODES.items() if re.fullmatch(known, word))
        if mode == "auto" and not (mode := next(modes, "")):
            raise ValueError(f'Give mode="min" or mode="max" to say which {metric!r} is best.')
        return cls(name, mode)

    def signed(self, value: float) -> float:
        """Lower is better."""
        return value if self.mode == "min" else -value

    def in_logs(self, logs: Mapping[str, float]) -> float:
        if self.name not in logs:
            known = [name for name in logs if name.startswith("val_")]
            raise ValueError(f"The model is not compiled with {self.name!r}. It logs {known}.")
        return float(np.mean(logs[self.name]))

    def measure(self, model: keras.Model, rows: Rows) -> float:
        logs = model.evaluate(*rows[:2], _ROWS_AT_ONCE, 0, rows.sample_weight, return_dict=True)
        return self.in_logs({f"val_{name}": value for name, value in logs.items()})

    def error(self, model: keras.Model, rows: Rows) -> float:
        """Its standard error, by the bootstrap."""
        draws = np.random.default_rng(0).integers(rows.n_rows, size=(_N_RESAMPLES, rows.n_rows))
        return float(np.std([self.measure(model, rows.take(each)) for each in draws], ddof=1))


LOSS = Metric("loss", "min")


class Split(NamedTuple):
    """A model on the rows that it did not see.

    `error` is that of the `metric` if there is one, and otherwise of the loss. The trials of
    earlier releases have none.
    """

    loss: float
    n_inputs: int
    error: float = 0.0
    metric: float | None = None


def summary(splits: Sequence[Split], metric: Metric) -> Config:
    """The means over a config's splits, and the standard error of its score."""
    losses, sizes, errors, values = zip(*splits, strict=True)
    scores = losses if metric == LOSS else values
    columns = {"loss": losses, "active_inputs": sizes, metric.name: scores}
    means = {name: float(np.mean(each)) for name, each in columns.items()}
    return means | {"standard_error": standard_error(scores) if len(splits) > 1 else errors[0]}


def choose(summaries: Sequence[Config], metric: Metric, selection: str) -> int:
    """The place of the best score, or of the fewest inputs within its standard error."""
    scores = [metric.signed(each[metric.name]) for each in summaries]
    best = int(np.argmin(scores))
    if selection == "best":
        return best
    limit = scores[best] + summaries[best]["standard_error"]
    within = [place for place, score in enumerate(scores) if score <= limit]
    return min(within, key=lambda place: (summaries[place]["active_inputs"], scores[place]))
