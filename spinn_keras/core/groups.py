"""From the user's `groups` and `penalty_factors` to the arrays that the penalty takes."""

from collections.abc import Hashable, Iterable, Sequence

import numpy as np
from numpy.typing import ArrayLike

# A label for each input, or lists of input positions.
Groups = Iterable[Hashable] | Iterable[Iterable[int]]


def resolve_factors(penalty_factors: ArrayLike | None, n_inputs: int) -> np.ndarray:
    """One finite, non-negative factor for each input."""
    if penalty_factors is None:
        return np.ones(n_inputs)
    try:
        factors = np.array(penalty_factors, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"`penalty_factors` must hold numbers: {error}") from error
    if factors.shape != (n_inputs,):
        raise ValueError(
            f"`penalty_factors` must hold one number for each of the {n_inputs} inputs. "
            f"Received: shape {factors.shape}"
        )
    invalid = np.flatnonzero(~np.isfinite(factors) | (factors < 0))
    if invalid.size:
        raise ValueError(
            "`penalty_factors` must be finite and not negative. "
            f"Received: {factors[invalid[0]]} for input {invalid[0]}"
        )
    return factors


def resolve_groups(groups: Groups | None, factors: np.ndarray) -> np.ndarray | None:
    """For each input, the position of its group's first input; `None` if each stands alone.

    `groups` is one label for each input, or lists of input positions, where an input that no
    list names stands alone. An input with a factor of 0 leaves its group, to stay unpenalised.
    """
    if groups is None:
        return None
    if isinstance(groups, str | dict) or not isinstance(groups, Iterable):
        raise ValueError(
            "`groups` must be one label for each input, or lists of input positions. "
            f"Received: {groups!r}"
        )
    labels: Sequence[object] = list(groups)
    members = [item for item in labels if isinstance(item, list | tuple | range | np.ndarray)]
    if members and len(members) == len(labels):
        labels = _labels_from_members(members, len(factors))
    if len(labels) != len(factors) or not all(isinstance(label, Hashable) for label in labels):
        raise ValueError(
            f"`groups` must hold one label for each of the {len(factors)} inputs, or only lists "
            f"of input positions. Received: {len(labels)} entries"
        )
    first: dict[Hashable, int] = {}
    ids = [first.setdefault(label, j) if factors[j] else j for j, label in enumerate(labels)]
    return None if len(set(ids)) == len(ids) else np.array(ids, dtype=np.int32)


def _labels_from_members(members: Sequence[Iterable[object]], n_inputs: int) -> list[int]:
    labels = list(range(n_inputs))
    for number, group in enumerate(members):
        for position in group:
            if not isinstance(position, int | np.integer) or not 0 <= position < n_inputs:
                raise ValueError(
                    f"`groups` must list input positions from 0 to {n_inputs - 1}. "
                    f"Received: {position!r}"
                )
            if labels[position] >= n_inputs:
                raise ValueError(f"`groups` must not overlap. Input {position} is listed twice.")
            labels[position] = n_inputs + number
    return labels
