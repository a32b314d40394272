"""Cox's negative partial log-likelihood, as a term for each row. Tensors have shape `(rows,)`.

`ranks` are integers below `rows`, in the order of the times and equal where they tie. With
`strata`, they are in the order of the stratum and then of the time, and leave no number out.
"""

from typing import NamedTuple

import tensorflow as tf


class Strata(NamedTuple):
    """Each row's stratum, and a bound on the number of distinct times in any of them."""

    numbers: tf.Tensor
    most_times: int


def cox(
    risks: tf.Tensor,
    ranks: tf.Tensor,
    events: tf.Tensor,
    weights: tf.Tensor,
    strata: Strata | None = None,
    n_tied: tf.Tensor | None = None,
) -> tf.Tensor:
    """Ties follow Breslow, or Efron if `n_tied` counts the events at each row's time."""
    # A row of no weight must not set the scale, or all the others could underflow.
    counted = tf.where(weights > 0, risks, tf.reduce_min(risks))
    top = tf.stop_gradient(tf.reduce_max(counted))
    hazards = weights * tf.exp(counted - top)
    per_time = tf.math.unsorted_segment_sum(hazards, ranks, tf.size(ranks))
    if strata is None:
        at_risk = tf.gather(tf.cumsum(per_time, reverse=True), ranks)
    else:
        owners = tf.math.unsorted_segment_max(strata.numbers, ranks, tf.size(ranks))
        at_risk = tf.gather(_sums_to_end_of_stratum(per_time, owners, strata.most_times), ranks)
    terms = tf.math.log(at_risk + 1e-30) + top - risks
    if n_tied is not None:
        terms += _efron(tied_sum(hazards * events, ranks), at_risk, n_tied)
    return events * terms


def tied_sum(values: tf.Tensor, ranks: tf.Tensor) -> tf.Tensor:
    """For each row, the sum of `values` over the rows of its rank."""
    return tf.gather(tf.math.unsorted_segment_sum(values, ranks, tf.size(ranks)), ranks)


def _sums_to_end_of_stratum(values: tf.Tensor, owners: tf.Tensor, longest: int) -> tf.Tensor:
    """By doubling. A difference of two running sums would lose a small stratum to rounding."""

    def shifted(each: tf.Tensor, by: int) -> tf.Tensor:
        return tf.pad(each[by:], [[0, tf.minimum(by, tf.size(each))]])

    for by in (1 << power for power in range((longest - 1).bit_length())):
        values += tf.where(shifted(owners, by) == owners, shifted(values, by), 0)
    return values


def _efron(failing: tf.Tensor, at_risk: tf.Tensor, n_tied: tf.Tensor) -> tf.Tensor:
    """The mean of `log(1 − l/d · failing/at_risk)` over l < d = `n_tied`, in closed form.

    It is less its lowest value, which is a constant, and so is never negative.
    """
    d = tf.maximum(tf.cast(n_tied, tf.float64), 1)
    share = tf.cast(failing, tf.float64) / (tf.cast(at_risk, tf.float64) + 1e-30)
    x = d / tf.clip_by_value(share, 1e-4, 2)
    exact = (tf.math.lgamma(x + 1) - tf.math.lgamma(x - d + 1)) / d - tf.math.log(x)
    # For a small share the two lgammas would cancel, and the first order is as good.
    mean = tf.where(share > 1e-4, exact, -share * (d - 1) / (2 * d))
    return tf.cast(mean - tf.math.lgamma(d + 1) / d + tf.math.log(d), failing.dtype)
