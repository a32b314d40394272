"""Ways in which the outcome reaches a model that is to be scored without it."""

from collections.abc import Hashable, Iterable, Iterator

import numpy as np
import pandas as pd
from pandas.api.types import is_list_like, is_numeric_dtype
from scipy.sparse import issparse, vstack
from scipy.special import gammaln
from scipy.stats import poisson

from spinn_keras._utils import arguments
from spinn_keras._utils.advice import Advice, Argument
from spinn_keras._utils.types import Features, PerRow
from spinn_keras.core.matrices import Matrix, blocks, dense
from spinn_keras.families import Family
from spinn_keras.fitting.data import Data
from spinn_keras.search.copies import BEYOND_CHANCE, EqualRows, as_numbers, joined, with_copies
from spinn_keras.tables.table import examples

# Nothing is refused for a pattern that chance gives this often.
_CHANCE = 1e-3
# Equal rows of coarse features are a copy only if they are this share of the test rows.
_COPIED_SHARE = 0.1
_LEAST_ROWS, _LEAST_ROWS_A_LABEL = 20, 5
# An outcome with more values than this is a measurement, and a column needs as many to copy it.
_FEW_VALUES = 10
_SCREENED_ROWS = 120


class GiveawayError(ValueError):
    """Some features, by their `names`, are the outcome in another form."""

    def __init__(self, names: list[str]) -> None:
        self.names = names[:10]
        self._finding = (
            f"The outcome is given away by {examples(names, 10)}: in every row, the one follows "
            "from the other. If that would not be known when predicting, leave it out"
        )
        super().__init__(self.advice(None))

    def advice(self, dropping: Argument | None) -> Advice:
        how = () if dropping is None else (" with ", dropping)
        allowing = Argument("allow", self.names)
        return Advice(self._finding, *how, ". If it is a real marker, pass ", allowing, ".")


def units_of(data: Data, family: Family) -> PerRow | None:
    """The groups of `data`, joined wherever rows are copies or share an ID in the index."""
    groups = with_copies(data.X, data.groups)
    if not isinstance(data.X, pd.DataFrame) or data.X.index.is_unique:
        return groups
    ids = pd.Series(data.X.index.to_flat_index(), dtype=object)
    codes, distinct = pd.factorize(ids.mask(ids == ""))
    labels = family.fold_labels(data.y)
    # An index with no more labels than the outcome has classes names no subjects.
    if len(distinct) <= (1 if labels is None else len(pd.unique(labels))):
        return groups
    return joined(groups, np.where(codes < 0, -1 - np.arange(len(codes)), codes))


def refuse_copied_rows(family: Family, training: Data, test: Data) -> None:
    n_training, n_test = len(training.y), len(test.y)
    y = np.concatenate([each.outcomes(family).y for each in (training, test)])
    equal = EqualRows.of(as_numbers(_stacked(training.X, test.X)), *y.reshape(len(y), -1).T)
    trained, tested = np.split(equal.both, [n_training])
    n_copied = int(np.isin(tested, trained).sum())
    # Copies raise the estimate of the chance themselves, so it is taken from the training rows.
    expected = equal.among(slice(n_training)).chance * n_training * n_test
    is_fine = min(equal.n_pairs[:2]) == equal.n_pairs[-1]
    is_telling = is_fine or n_copied >= _COPIED_SHARE * n_test
    is_whole = np.array_equal(np.sort(trained), np.sort(tested))
    if is_whole or (is_telling and is_beyond_chance(n_copied, expected)):
        raise ValueError(
            f"{n_copied:,} of the {n_test:,} test rows are copies of training rows, so their score "
            "would flatter the model. A test needs rows that the fit never sees."
        )


def is_beyond_chance(n_copied: int, expected: float) -> bool:
    """Whether so many equal rows are copies, where chance gives the `expected` number."""
    return bool(poisson.sf(n_copied - 1, BEYOND_CHANCE * expected) < _CHANCE)


def refuse_giveaways(family: Family, data: Data, allow: Hashable | Iterable[Hashable]) -> None:
    """`allow` has the names or positions of the columns that may stay whatever they look like."""
    X = as_numbers(data.X)
    names: list[Hashable] = [f"x{place}" for place in range(X.shape[1])]
    texts = []
    if isinstance(data.X, pd.DataFrame):
        names = data.X.columns.tolist()
        texts = [place for place, dtype in enumerate(data.X.dtypes) if not is_numeric_dtype(dtype)]
    allowed = set(_positions(allow, names))
    y, found = data.outcomes(family).y, set()
    # The time of entry is known at the start, as an age is.
    for outcome in (y[:, :2] if family.is_censored else y).reshape(len(y), -1).T:
        codes = np.unique(outcome, return_inverse=True)[1]
        if family.target.holds_labels or codes.max() < _FEW_VALUES:
            found |= set(_recodings(X, codes, texts))
        else:
            found |= set(_transforms(X, codes))
    if culprits := [str(names[place]) for place in sorted(found - allowed)]:
        raise GiveawayError(culprits)


def _stacked(training: Features, test: Features) -> Features:
    if isinstance(training, pd.DataFrame):
        if isinstance(test, pd.DataFrame) and not test.columns.equals(training.columns):
            test = test[training.columns]
        return pd.concat([training, pd.DataFrame(_dense(test)).set_axis(training.columns, axis=1)])
    parts = [as_numbers(training), as_numbers(test)]
    return vstack(parts, "csr") if any(map(issparse, parts)) else np.vstack(parts)


def _dense(X: Features) -> Features:
    return X.toarray() if issparse(X) else X  # type: ignore[union-attr]


def _positions(allow: Hashable | Iterable[Hashable], names: list[Hashable]) -> Iterator[int]:
    for each in allow if isinstance(allow, Iterable) and is_list_like(allow) else [allow]:
        if each in names:
            yield names.index(each)
        elif isinstance(each, int | np.integer) and 0 <= each < len(names):
            yield int(each)
        elif each is not None:
            arguments.refuse("allow", "names or positions of features", each)


def _screened(X: Matrix, rows: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Blocks of columns: their positions, and their values in `rows`."""
    sample, places = X[rows], np.arange(X.shape[1])
    return ((places[block], dense(sample[:, block])) for block in blocks(*sample.shape[::-1]))


def _spread(rows: np.ndarray) -> np.ndarray:
    return rows[:: len(rows) // _SCREENED_ROWS + 1]


def _recodings(X: Matrix, classes: np.ndarray, texts: list[int]) -> list[int]:
    """The columns that are the classes, split finer or merged coarser."""
    rows = np.concatenate([_spread(np.flatnonzero(classes == k)) for k in range(classes.max() + 1)])
    starts = np.unique(classes[rows], return_index=True)[1]
    suspects, n_coarse = list(texts), len(texts)
    for places, values in _screened(X, rows):
        order = values.argsort(axis=0)
        ties = np.diff(np.take_along_axis(values, order, 0), axis=0) == 0
        is_coarse = ties.any(axis=0)
        is_finer = ~(ties & (np.diff(classes[rows][order], axis=0) != 0)).any(axis=0)
        varies = np.fmin.reduceat(values, starts) < np.fmax.reduceat(values, starts)
        is_constant = ~(np.fmin.reduce(values) < np.fmax.reduce(values))
        n_coarse += int(is_coarse.sum())
        suspects += places[is_coarse & ~is_constant & (is_finer | ~varies.any(axis=0))].tolist()

    def gives_away(place: int) -> bool:
        column = dense(X[:, [place]])[:, 0]
        # A model can tell a gap among labels, as in a cause of death.
        gaps = [np.isnan(column) * 1.0] if place in texts else []
        return any(_are_nested(each, classes, n_coarse) for each in (column, *gaps))

    return list(filter(gives_away, suspects))


def _are_nested(column: np.ndarray, classes: np.ndarray, n_tried: int) -> bool:
    known = ~np.isnan(column)
    if known.sum() < max(_LEAST_ROWS, _LEAST_ROWS_A_LABEL * len(np.unique(column[known]))):
        return False
    table = pd.crosstab(column[known], classes[known]).to_numpy()
    return any(
        (np.count_nonzero(counts, axis=1) <= 1).all()
        and counts.sum() >= _LEAST_ROWS_A_LABEL * len(counts)
        and _log_orders(counts.sum(axis=0)) - _log_orders(np.count_nonzero(counts, axis=0))
        > np.log(n_tried / _CHANCE)
        for counts in (table, table.T)
    )


def _log_orders(counts: np.ndarray) -> float:
    """Of the ways to put in a row `counts` things of each kind."""
    return float(gammaln(counts.sum() + 1) - gammaln(counts + 1).sum())


def _transforms(X: Matrix, ranks: np.ndarray) -> Iterator[int]:
    """The columns that rise or fall with the outcome in every row, as its log does."""
    for places, values in _screened(X, _spread(np.unique(ranks, return_index=True)[1])):
        varies = np.fmin.reduce(values) < np.fmax.reduce(values)
        for sign in (1, -1):
            for place in places[varies & _never_falls(sign * values)].tolist():
                column = sign * dense(X[:, [place]])[:, 0]
                is_fine = pd.Series(column).nunique() > _FEW_VALUES
                if is_fine and _never_falls(column[np.lexsort((column, ranks))]):
                    yield place


def _never_falls(values: np.ndarray) -> np.ndarray:
    return np.count_nonzero(values < np.fmax.accumulate(values), axis=0) == 0
