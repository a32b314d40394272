"""Functions of sparse inputs, at the cost of their stored values alone.

A function gives all the zeros of an input one level, and departs from it only where a value is
stored.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array, vstack


class Levelled(NamedTuple):
    """The matrix `levels[:, None] + departures`."""

    levels: np.ndarray
    departures: csr_array

    @classmethod
    def stacked(cls, parts: Sequence["Levelled"]) -> "Levelled":
        levels, departures = zip(*parts, strict=True)
        return cls(np.concatenate(levels), csr_array(vstack(departures, format="csr")))

    def dense(self) -> np.ndarray:
        matrix = self.departures.toarray()
        matrix += self.levels[:, None]
        return matrix

    def sums(self, kernel: np.ndarray) -> np.ndarray:
        """`kernel.T @ matrix`."""
        return (self.departures.T @ kernel + self.levels @ kernel).T

    def products(self, per_row: np.ndarray) -> np.ndarray:
        """`matrix @ per_row.T`."""
        return self.departures @ per_row.T + np.outer(self.levels, per_row.sum(axis=1))


class Packed:
    """The stored `values` of each input, padded with zeros. The last place is always a zero."""

    def __init__(self, matrix: csr_array) -> None:
        self._matrix, self._counts = matrix, np.diff(matrix.indptr)
        self._is_stored = np.arange(self._counts.max(initial=0) + 1) < self._counts[:, None]
        self.values = self._padded(matrix.data)

    def shares(self, of_rows: np.ndarray) -> np.ndarray:
        """Those of the `values`. The last place has the share of all the zeros."""
        shares = self._padded(of_rows[self._matrix.indices])
        shares[:, -1] = np.maximum(1 - shares.sum(axis=1), 0)
        return shares

    def unpacked(self, copies: np.ndarray) -> Levelled:
        """From functions of the `values`, of shape `(inputs, copies, places)`, a row for each."""
        levels, matrix = copies[..., -1:], self._matrix
        is_stored = np.broadcast_to(self._is_stored[:, None], copies.shape)
        rows = np.broadcast_to(self._padded(matrix.indices)[:, None], copies.shape)[is_stored]
        starts = np.append(0, self._counts.repeat(copies.shape[1]).cumsum()).astype(rows.dtype)
        shape = levels.size, matrix.shape[1]
        departures = csr_array(((copies - levels)[is_stored], rows, starts), shape)
        return Levelled(levels.ravel(), departures)

    def _padded(self, stored: np.ndarray) -> np.ndarray:
        padded = np.zeros(self._is_stored.shape, stored.dtype)
        padded[self._is_stored] = stored
        return padded
