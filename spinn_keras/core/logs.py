"""Scales for counts and concentrations: logs, log counts per million, and centred log-ratios."""

from dataclasses import dataclass, replace

import numpy as np

LOG_SCALES = ("log", "cpm", "clr")
MILLION = 1e6


@dataclass(frozen=True)
class Logs:
    """The log of each of `columns`. Values have shape `(rows, columns)`, and NaN stays a gap.

    Attributes:
        kind: `"cpm"` and `"clr"` first scale each row to a total of a million. `"clr"` then takes
            off the row's mean log.
        floors: What stands in for a lower value, such as 0: half the lowest positive one seen.
        prevalent: Which columns count in that mean.
    """

    kind: str
    columns: np.ndarray
    floors: np.ndarray
    prevalent: np.ndarray

    @classmethod
    def learn(
        cls, kind: str, columns: np.ndarray, values: np.ndarray, prevalent: np.ndarray
    ) -> "Logs":
        sized = _sized(kind, values)
        lowest = np.min(sized, axis=0, where=sized > 0, initial=np.inf).astype(np.float64)
        seen = np.isfinite(lowest)
        return cls(kind, columns, np.where(seen, lowest / 2, 1.0), prevalent & seen)

    @property
    def reads_whole_rows(self) -> bool:
        return self.kind != "log"

    def __call__(self, values: np.ndarray) -> np.ndarray:
        logs = np.log(np.maximum(_sized(self.kind, values), self.floors.astype(values.dtype)))
        if self.kind == "clr":
            counted = self.prevalent & ~np.isnan(logs)
            totals = np.sum(logs, axis=1, where=counted, keepdims=True, dtype=np.float64)
            logs -= totals / np.maximum(counted.sum(axis=1, keepdims=True), 1)
        return logs

    def of(self, columns: np.ndarray) -> "Logs":
        """Just those of `columns`."""
        kept = np.isin(self.columns, columns)
        return Logs(self.kind, self.columns[kept], self.floors[kept], self.prevalent[kept])

    def among(self, columns: np.ndarray) -> "Logs":
        """For a table of just the sorted `columns`."""
        return replace(self, columns=np.searchsorted(columns, self.columns))


def _sized(kind: str, values: np.ndarray) -> np.ndarray:
    if kind == "log":
        return values
    totals = np.nansum(values, axis=1, keepdims=True, dtype=np.float64)
    return values * (MILLION / np.where(totals > 0, totals, 1)).astype(values.dtype)
