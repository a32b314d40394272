"""Survival and incidence at fixed times, in TensorFlow's operations.

The times are fixed at export. A model that answered for any time would hold each patient's own.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
import tensorflow as tf

_MOST_ROUND_TIMES = 50
# A year, where the times are months or days.
_YEARS = (12, 365)


def round_times(last: float) -> np.ndarray:
    """The multiples of a round number, and those of a year, up to `last`."""
    if last <= 0:
        return np.zeros(1)
    shortest = last / _MOST_ROUND_TIMES
    decimals = np.array([1, 2, 5, 10]) * 10 ** np.floor(np.log10(shortest))
    steps = [decimals[decimals >= shortest][0], *(year for year in _YEARS if year >= shortest)]
    multiples = np.outer(steps, np.arange(1, _MOST_ROUND_TIMES + 1)).ravel()
    times = np.unique([float(f"{each:.12g}") for each in multiples])
    return times[times <= last]


@dataclass(frozen=True)
class Chances:
    """As `core.survival` has them, from baselines that have lost their times.

    Attributes:
        strata: Their labels, if there are any.
        rises: Those of each cause's hazard, in order, and one stratum after another.
        starts: Where each stratum's rises start, and where the last one's end.
        reached: How many of a stratum's rises have come by each time. −1 is past its follow-up.
    """

    times: np.ndarray
    strata: list[str]
    rises: np.ndarray
    starts: np.ndarray
    reached: np.ndarray

    @classmethod
    def at(
        cls, times: np.ndarray, baselines: Mapping[str, pd.DataFrame], strata: list[str]
    ) -> Self:
        rises, reached = zip(*(_rises(each, times) for each in baselines.values()), strict=True)
        starts = np.cumsum([0, *map(len, rises)])
        return cls(times, strata, np.vstack(rises), starts, np.array(reached))

    def __call__(self, risks: tf.Tensor, labels: tf.Tensor | None) -> dict[str, tf.Tensor]:
        """Each output has the rows first, as a server needs. An unknown stratum gives NaN."""
        matches = tf.ones_like(risks[:, :1], tf.bool)
        if labels is not None:
            matches = tf.equal(labels[:, None], self.strata)
        strata = tf.argmax(tf.cast(matches, tf.int32), axis=1)
        ratios = tf.exp(tf.clip_by_value(tf.cast(risks, tf.float64), -500, 500))
        # Row by row, since all rows by all events may not fit in memory.
        shape = (self.rises.shape[1] + 1, len(self.times))
        chances = tf.map_fn(
            lambda row: self._of_row(*row),
            (ratios, strata),
            fn_output_signature=tf.TensorSpec(shape, tf.float64),
        )
        has_answer = tf.reduce_any(matches, axis=1) & ~tf.math.is_nan(risks[:, 0])
        is_known = has_answer[:, None] & tf.gather(self.reached >= 0, strata)
        chances = tf.where(is_known[:, None], chances, tf.constant(np.nan, tf.float64))
        outputs = {
            "times": tf.broadcast_to(self.times, tf.shape(is_known)),
            "survival": chances[:, 0],
            "incidence": chances[:, 1:],
        }
        return {name: tf.cast(each, risks.dtype) for name, each in outputs.items()}

    def _of_row(self, ratios: tf.Tensor, stratum: tf.Tensor) -> tf.Tensor:
        """The survival and then each cause's incidence, with a column for each time."""
        start, end = (tf.gather(self.starts, stratum + offset) for offset in (0, 1))
        rises = tf.constant(self.rises)[start:end] * ratios
        # A first row of zeros stands for the time before any event.
        rises = tf.pad(rises, [(1, 0), (0, 0)])
        total = tf.reduce_sum(rises, axis=1, keepdims=True)
        falls = tf.exp(-tf.cumsum(total, exclusive=True)) * -tf.math.expm1(-total)
        incidences = tf.cumsum(falls * tf.math.divide_no_nan(rises, total))
        curves = tf.concat([tf.exp(-tf.cumsum(total)), incidences], axis=1)
        return tf.transpose(tf.gather(curves, tf.gather(self.reached.clip(0), stratum)))


def _rises(baseline: pd.DataFrame, times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Only competing causes need the order of the events between two of `times`."""
    is_followed = times <= baseline.index[-1]
    if baseline.shape[1] == 1:
        baseline = baseline.reindex(np.unique(times), method="ffill").fillna(0)
    rises = np.diff(baseline.to_numpy(float), axis=0, prepend=0)
    is_needed = rises.any(axis=1) & (baseline.index <= times.max())
    reached = baseline.index[is_needed].searchsorted(times, side="right")
    return rises[is_needed], np.where(is_followed, reached, -1)
