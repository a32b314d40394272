"""Rows that are copies but for rounding, gaps, an odd column or the noise of a second reading.

Such rows are far nearer to each other than to any other row, and nearer than chance would put
them. Distances are between ranks, so that neither units nor wild values count.
"""

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.special import gammaincc
from scipy.stats import rankdata

from spinn_keras.core.matrices import Matrix, blocks, dense

# A row's copies are this many times as near as the next row...
_LEAP = 4
# ...which is this share of the usual distance away. Rows that lie along a curve all have near ones.
_APART = 0.15
# A row has so near a neighbour by chance this seldom, where the columns are independent.
_CHANCE = 0.01
# Fewer copies than this share of the rows, or this number, hardly move a score and may be luck.
_LEAST_SHARE, _FEWEST = 0.1, 8
# A set of copies has at most this many rows, and this share of all. A larger one is a subtype.
_LARGEST_SET, _LARGEST_SHARE = 20, 0.125
_MOST_COLUMNS, _MOST_CELLS, _PROBED_ROWS = 200, 20_000_000, 300


def near_copies(X: Matrix, first: int = 0) -> np.ndarray:
    """A label for each row, which it shares with its copies if the rows from `first` have many."""
    n_rows = X.shape[0]
    own, rows = np.arange(n_rows), np.arange(first, n_rows)
    most = min(_LARGEST_SET, int(_LARGEST_SHARE * n_rows)) - 1
    if most < 1 or not (ranks := _Ranks(X)).values.size:
        return own
    # Comparing every pair is slow with many rows, so a sample says whether it is worth it.
    probed = np.random.default_rng(0).permutation(rows)[:_PROBED_ROWS]
    n_copied = len(np.unique(ranks.copies(probed, most)[0]))
    if n_copied < max(_LEAST_SHARE * len(probed), _FEWEST):
        return own
    pairs = ranks.copies(rows, most)
    links = coo_array((np.ones(pairs.shape[1]), tuple(pairs)), shape=(n_rows, n_rows))
    return connected_components(links, directed=False)[1]


class _Ranks:
    """Of some columns that vary: each value's rank as a share, and the share that ties with it."""

    def __init__(self, X: Matrix) -> None:
        n_rows, n_columns = X.shape
        if isinstance(X, np.ndarray):
            columns = np.random.default_rng(0).permutation(n_columns)
        else:
            columns = np.argsort(-np.bincount(X.indices, minlength=n_columns), kind="stable")
        table = dense(X[:, columns[: min(_MOST_COLUMNS, _MOST_CELLS // n_rows)]])
        table = table[:, np.fmin.reduce(table) < np.fmax.reduce(table)]
        low, high = (rankdata(table, end, axis=0, nan_policy="omit") for end in ("min", "max"))
        n_known = np.isfinite(low).sum(axis=0)
        self.values = ((low + high - 1) / 2 / n_known).astype(np.float32)
        self._ties = ((high - low + 1) / n_known).astype(np.float32)

    def copies(self, rows: np.ndarray, most: int) -> np.ndarray:
        """The pairs of one of `rows` and one of its copies, of which it has up to `most`."""
        n_rows, n_columns = self.values.shape
        any_rows, others = np.random.default_rng(0).integers(n_rows, size=(2, _PROBED_ROWS))
        usual_distance, usual_surprise = map(np.mean, self._compared(any_rows, others[:, None]))
        centred = np.nan_to_num(self.values - 0.5)
        halves, pairs = np.square(centred).sum(axis=1) / 2, []
        for block in blocks(len(rows), max(n_rows, (most + 1) * n_columns)):
            own = rows[block]
            rough = halves - centred[own] @ centred.T
            rough[np.arange(len(own)), own] = np.inf
            near = np.argpartition(rough, most, axis=1)[:, : most + 1]
            distances, surprises = self._compared(own, near)
            steps = np.sort(distances, axis=1)
            nearer, next_ones = steps[:, :-1], steps[:, 1:]
            leaps = (next_ones >= _LEAP * nearer) & (next_ones >= _APART * usual_distance)
            is_copy = distances <= np.where(leaps, nearer, -1).max(axis=1, keepdims=True)
            is_copy &= n_rows * gammaincc(usual_surprise, surprises) < _CHANCE
            pairs.append([own[is_copy.nonzero()[0]], near[is_copy]])
        return np.concatenate(pairs, axis=1)

    def _compared(self, rows: np.ndarray, others: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each row and its `others`: the distance, and −log of the chance of one as small."""
        apart = np.abs(self.values[others] - self.values[rows, None])
        n_shared = np.isfinite(apart).sum(axis=2)
        distances = np.where(n_shared, np.nansum(apart, axis=2) / n_shared.clip(1), 1)
        chances = np.maximum(2 * apart, self._ties[rows, None]).clip(max=1)
        return distances, -np.nansum(np.log(chances), axis=2)
