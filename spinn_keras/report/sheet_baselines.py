"""The table that turns the totals of a survival model's score sheet into chances."""

import math
from collections.abc import Iterator, Sequence
from itertools import product
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.ticker import MaxNLocator

from spinn_keras.core.survival import incidence

if TYPE_CHECKING:
    from spinn_keras.fitting.estimator import Estimator
# With competing risks, the table gains times until an incidence by hand is this close.
_N_TIMES, _MOST_TIMES, _CLOSE_ENOUGH = 8, 26, 0.005
# The totals at which that is checked, in their spreads from the mean.
_CHECKED = (-2, 0, 2)


class Baselines(NamedTuple):
    """The cumulative hazards for a total of 0, as text.

    Attributes:
        rows: Those at `times`, by the name of the cause and the stratum.
        error: How far an incidence from these times alone can be from the model's.
    """

    times: list[str]
    rows: dict[str, list[str]]
    error: float


def baselines(estimator: "Estimator", asked: Sequence[float], spreads: np.ndarray) -> Baselines:
    """`spreads` are those of each cause's total."""
    table = pd.DataFrame(estimator.cumulative_hazard_)
    strata = {label: table.xs(label) for label in estimator.strata_} or {"": table}
    seen = table.index.unique("time")
    times = np.union1d(_round_times(seen.min(), seen.max(), _N_TIMES), asked)
    for splits_left in reversed(range(_MOST_TIMES)):
        errors = np.vstack([_errors(own, times, spreads) for own in strata.values()])
        error = np.abs(errors).max(initial=0)
        if error <= _CLOSE_ENOUGH or len(times) >= _MOST_TIMES or not splits_left:
            break
        worst = np.abs(np.diff(errors, prepend=0)).max(axis=0).argmax()
        start, end = np.append(0, times)[worst : worst + 2]
        times = np.union1d(times, _round_times(start, end, 3))
    rows = dict(row for label, own in strata.items() for row in _rows(label, own, times))
    return Baselines([f"{time:.12g}" for time in times], rows, math.ceil(1000 * error) / 1000)


def _round_times(start: float, end: float, count: int) -> np.ndarray:
    ticks = MaxNLocator(count, steps=[1, 2, 5, 10]).tick_values(start, end)
    return np.array([time for each in ticks if start < (time := float(f"{each:.12g}")) <= end])


def _at(hazards: pd.DataFrame, times: np.ndarray) -> pd.DataFrame:
    return hazards.reindex(times[times <= hazards.index[-1]], method="ffill").fillna(0)


def _errors(hazards: pd.DataFrame, times: np.ndarray, spreads: np.ndarray) -> np.ndarray:
    """The hand's rule is the model's own, as if each event came at the next of `times`."""
    coarse = _at(hazards, times)
    is_event = np.arange(len(spreads)) == 0
    totals = np.array([np.where(is_event, *each) for each in product(_CHECKED, repeat=2)]) * spreads
    known = times.clip(max=coarse.index.to_numpy().max(initial=0))
    return incidence(coarse, totals, known) - incidence(hazards, totals, known)


def _rows(label: str, hazards: pd.DataFrame, times: np.ndarray) -> Iterator[tuple[str, list[str]]]:
    for cause, own in _at(hazards, times).items():
        name = ", ".join(filter(None, [str(cause) if hazards.shape[1] > 1 else "", label]))
        yield name, [f"{each:z.4g}" for each in own] + ["–"] * (len(times) - len(own))
