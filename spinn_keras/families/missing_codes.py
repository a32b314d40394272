"""Values of an outcome that may stand for an unknown one."""

import re

import numpy as np
import pandas as pd

# What PLINK, SPSS and many code books put for an unknown value.
_USUAL_CODES = [sign * int(digit * n) for sign in (1, -1) for digit in "98" for n in range(1, 6)]
_USUAL_CODES.remove(8)
_UNKNOWN = re.compile(
    r"unknown|unk|(not|un).?(known|reported|available|evaluable|assessed|recorded)", re.IGNORECASE
)
# A value that this many rows have is no stray in a thin tail.
_COMMON = 3
_FEW_VALUES = 10
# Counts with this share of zeros are zero-inflated, however far the others lie.
_INFLATED = 0.1


def likely_code(
    numbers: np.ndarray, words: pd.Series, holds_counts: bool = False
) -> tuple[int | str, int] | None:
    """A likely code and its first row, from a column's `numbers` and its `words`, if it has any.

    A word such as "unknown" is one only beside two classes or more.
    """
    are_zeros_real = holds_counts and np.mean(numbers == 0) >= _INFLATED
    if (code := _far_number(numbers, are_zeros_real)) is not None:
        return code, int(np.argmax(numbers == code))
    vague = words.str.fullmatch(_UNKNOWN).to_numpy(bool)
    if vague.any() and words[~vague].nunique() > 1:
        return words.iloc[vague.argmax()], int(vague.argmax())
    return None


def _far_number(values: np.ndarray, are_zeros_real: bool) -> int | None:
    """One such as -9 or 999 that lies well beyond all the values that are none."""
    known = values[np.isfinite(values)]
    for code in np.intersect1d(known, [*_USUAL_CODES, -1, 0]).astype(int).tolist():
        if code == 0 and are_zeros_real:
            continue
        others, sizes = np.unique(known[~np.isin(known, [*_USUAL_CODES, code])], return_counts=True)
        low, high = others.min(initial=np.inf), others.max(initial=-np.inf)
        # Only beside a measurement that never comes near them are these two codes.
        if code in (-1, 0) and (len(others) <= _FEW_VALUES or low <= high - low):
            continue
        if not len(others) or (code < -1 and low >= 0):
            return code
        n_coded, n_nearest = (known == code).sum(), sizes[-1 if code > high else 0]
        # The thin tail of counts, or of changes, has stray small numbers.
        are_counts = len(others) > 2 and low <= 0 and not (others % 1).any()
        if are_counts and abs(code) < 10 and max(n_coded, n_nearest) < _COMMON:
            continue
        # A measurement may be far out once, but hardly twice on the very same number.
        margin = (high - low) / (4 if n_coded > 1 else 1)
        if max(low - code, code - high) > max(margin, 3, np.diff(others).max(initial=0)):
            return code
    return None
