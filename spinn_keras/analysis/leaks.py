"""Ways in which the outcome reaches a model that is to be scored without it."""

from bisect import bisect_right
from collections.abc import Hashable, Iterable, Iterator

import numpy as np
import pandas as pd
from pandas.api.types import is_list_like, is_numeric_dtype
from scipy.sparse import issparse, vstack
from scipy.special import gammaln
from scipy.stats import poisson

from spinn_keras._utils import arguments
from spinn_keras._utils.advice import Advice, Argument
from spinn_keras._utils.frames import Frame, one_below_another
from spinn_keras._utils.phrases import examples
from spinn_keras._utils.types import Features
from spinn_keras.analysis.near_copies import near_copies
from spinn_keras.core.matrices import Matrix, blocks, dense
from spinn_keras.families import Family
from spinn_keras.fitting.data import Data
from spinn_keras.search.copies import BEYOND_CHANCE, EqualRows, as_numbers

# Nothing is refused for a pattern that chance gives this often.
_CHANCE = 1e-3
# A few subjects can never show that much, so a trait of theirs is refused at this chance.
_CHANCE_OF_SUBJECTS = 0.02
# Equal rows of coarse features are a copy only if they are this share of the test rows.
_COPIED_SHARE = 0.1
_LEAST_ROWS, _LEAST_ROWS_A_LABEL = 20, 5
# An outcome with more values than this is a measurement, and a column needs as many to copy it.
_FEW_VALUES = 10
_SCREENED_ROWS = 120
# In the order of the outcome, a column is worth a look if it falls this seldom for each rise.
_FALLS = 0.25
# A near copy has the outcome to this share of its spread, and so do this share of all of them.
_SAME_OUTCOME, _MOST = 0.05, 0.95
# A copy may have slips in this share of the rows, or in one. They are at most the second share
# of the rows that do not have the commonest value.
_SLIPS, _SLIPS_OF_THE_RARE = 0.01, 0.05


class GiveawayError(ValueError):
    """Some features, by their `names`, are the outcome in another form."""

    def __init__(self, names: list[str]) -> None:
        self.names = names[:10]
        self._finding = (
            f"The outcome is given away by {examples(names, 10)}: in all or nearly all rows, the "
            "one follows from the other. If that would not be known when predicting, leave it out"
        )
        super().__init__(self.advice(None))

    def advice(self, dropping: Argument | None) -> Advice:
        how = () if dropping is None else (" with ", dropping)
        allowing = Argument("allow", self.names)
        return Advice(self._finding, *how, ". If it is a real marker, pass ", allowing, ".")


def refuse_copied_rows(family: Family, training: Data, test: Data) -> None:
    n_training, n_test = len(training.y), len(test.y)
    y = np.concatenate([each.outcomes(family).y for each in (training, test)])
    X, y = as_numbers(_stacked(training.X, test.X)), y.reshape(len(y), -1)
    equal = EqualRows.of(X, *y.T)
    trained, tested = np.split(equal.both, [n_training])
    n_copied = int(np.isin(tested, trained).sum())
    # Copies raise the estimate of the chance themselves, so it is taken from the training rows.
    expected = equal.among(slice(n_training)).chance * n_training * n_test
    is_fine = min(equal.n_pairs[:2]) == equal.n_pairs[-1]
    is_telling = is_fine or n_copied >= _COPIED_SHARE * n_test
    is_whole = np.array_equal(np.sort(trained), np.sort(tested))
    if not (is_whole or (is_telling and is_beyond_chance(n_copied, expected))):
        n_copied = _n_nearly_copied(family, X, y, n_training)
    if n_copied:
        raise ValueError(
            f"{n_copied:,} of the {n_test:,} test rows are copies of training rows, so their score "
            "would flatter the model. A test needs rows that the fit never sees."
        )


def _n_nearly_copied(family: Family, X: Matrix, y: np.ndarray, n_training: int) -> int:
    """Rows that are alike but have outcomes of their own, as relatives do, are no copies."""
    if family.target.holds_labels:
        y = pd.factorize(y[:, 0])[0][:, None]
    sets, y = near_copies(X, first=n_training), y.astype(float)
    rows = pd.DataFrame({"set": sets, "row": np.arange(len(y))})
    pairs = rows[:n_training].merge(rows[n_training:], on="set", suffixes=("_trained", ""))
    apart = np.abs(y[pairs["row"]] - y[pairs["row_trained"]])
    agree = (apart <= _SAME_OUTCOME * y.std(axis=0)).all(axis=1)
    by_row = pd.Series(agree).groupby(pairs["row"]).any()
    is_telling = by_row.sum() >= max(_MOST * len(by_row), _COPIED_SHARE * (len(y) - n_training))
    return int(by_row.sum()) if is_telling else 0


def is_beyond_chance(n_copied: int, expected: float) -> bool:
    """Whether so many equal rows are copies, where chance gives the `expected` number."""
    return bool(poisson.sf(n_copied - 1, BEYOND_CHANCE * expected) < _CHANCE)


def refuse_giveaways(
    family: Family, data: Data, allow: Hashable | Iterable[Hashable], has_blocks: bool = False
) -> None:
    """`allow` has the names or positions of the columns that may stay whatever they look like.

    A fit that `has_blocks` sees to it that the lack of one tells nothing.
    """
    X = as_numbers(data.X)
    names: list[Hashable] = [f"x{place}" for place in range(X.shape[1])]
    texts = []
    if isinstance(data.X, Frame):
        names = data.X.columns.tolist()
        texts = [place for place, dtype in enumerate(data.X.dtypes) if not is_numeric_dtype(dtype)]
    allowed = set(_positions(allow, names))
    units = (
        np.arange(len(data.y)) if data.groups is None else pd.factorize(np.ravel(data.groups))[0]
    )
    found = set()
    for outcome in _forms_of(family, data):
        codes = np.unique(outcome, return_inverse=True)[1]
        if family.target.holds_labels or codes.max() < _FEW_VALUES:
            found |= set(_recodings(X, codes, units, texts, not has_blocks))
        else:
            found |= set(_transforms(X, codes))
    if culprits := [str(names[place]) for place in sorted(found - allowed)]:
        raise GiveawayError(culprits)


def _forms_of(family: Family, data: Data) -> list[np.ndarray]:
    y, _, side, _ = data.outcomes(family)
    # The time of entry is known at the start, as an age is.
    columns = list((y[:, :2] if family.is_censored else y).reshape(len(y), -1).T)
    has_exposure = side is not None and family.side and not family.side.holds_labels
    return [*columns, (columns[0] / side).astype(np.float32)] if has_exposure else columns


def _stacked(training: Features, test: Features) -> Features:
    if isinstance(training, Frame):
        if not isinstance(test, Frame):
            test = pd.DataFrame(_dense(test), columns=training.columns)
        is_alike = test.columns.equals(training.columns)
        return one_below_another([training, test if is_alike else test[training.columns]])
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


def _n_slips(values: np.ndarray) -> int:
    n_rare = len(values) - np.unique(values, return_counts=True)[1].max()
    return int(min(max(_SLIPS * len(values), 1), _SLIPS_OF_THE_RARE * n_rare))


def _recodings(
    X: Matrix, classes: np.ndarray, units: np.ndarray, texts: list[int], gaps_tell: bool
) -> list[int]:
    """The columns that are the classes, split finer or merged coarser, or whose gaps are."""
    rows = np.concatenate([_spread(np.flatnonzero(classes == k)) for k in range(classes.max() + 1)])
    starts, own = np.unique(classes[rows], return_index=True)[1], classes[rows]
    n_slips = _n_slips(classes)
    suspects, gapped, n_coarse = list(texts), list(texts), len(texts)
    for places, values in _screened(X, rows):
        order = values.argsort(axis=0)
        ties = np.diff(np.take_along_axis(values, order, 0), axis=0) == 0
        is_coarse, gaps = ties.any(axis=0), np.isnan(values)
        is_finer = ~(ties & (np.diff(own[order], axis=0) != 0)).any(axis=0)
        is_constant = ~(np.fmin.reduce(values) < np.fmax.reduce(values))
        n_coarse += int(np.sum(ties.sum(axis=0) >= (~gaps).sum(axis=0) / 2))
        is_suspect = (is_finer & ~is_constant) | _is_set_by_class(values, starts, n_slips)
        suspects += places[is_coarse & is_suspect].tolist()
        if gaps_tell and gaps.any():
            gapped += places[_is_set_by_class(gaps * 1.0, starts, n_slips)].tolist()

    def tells(column: np.ndarray) -> bool:
        return _are_nested(column, classes, units, n_slips, max(n_coarse, 1))

    found = [place for place in suspects if tells(dense(X[:, [place]])[:, 0])]
    # A model can tell a gap, as in a cause of death or an age at diagnosis.
    return found + [place for place in gapped if tells(np.isnan(dense(X[:, [place]]))[:, 0] * 1.0)]


def _is_set_by_class(values: np.ndarray, starts: np.ndarray, n_slips: int) -> np.ndarray:
    """Marks the columns that have one value in each class, but for slips, and not the same."""
    n_strays, usual = 0, []
    for own in np.split(values, starts[1:]):
        middles = np.isfinite(own).sum(axis=0, keepdims=True) // 2
        usual.append(np.take_along_axis(np.sort(own, axis=0), middles, 0)[0])
        n_strays += (np.abs(own - usual[-1]) > 0).sum(axis=0)
    return (n_strays <= n_slips) & (np.fmin.reduce(usual) < np.fmax.reduce(usual))


def _are_nested(
    column: np.ndarray, classes: np.ndarray, units: np.ndarray, n_slips: int, n_tried: int
) -> bool:
    known = ~np.isnan(column)
    if known.sum() < max(_LEAST_ROWS, _LEAST_ROWS_A_LABEL * len(np.unique(column[known]))):
        return False
    rows = pd.DataFrame({"value": column, "class": classes, "unit": units})[known]
    # Where a subject has one class, its rows say no more than one does: any trait of its own fits.
    if rows.groupby("unit")["class"].nunique().max() == 1:
        rows = rows.drop_duplicates()
    chance = _CHANCE if len(rows) > known.sum() / 2 else _CHANCE_OF_SUBJECTS
    table = pd.crosstab(rows["value"], rows["class"]).to_numpy()
    for counts in (table, table.T):
        n_strays = counts.sum() - counts.max(axis=1).sum()
        n_labels = np.bincount(counts.argmax(axis=1))
        n_ways = _log_orders(n_labels) + _log_orders(np.array([n_strays, len(rows) - n_strays]))
        if (
            n_strays <= n_slips * len(rows) / len(column)
            and known.sum() >= _LEAST_ROWS_A_LABEL * len(counts)
            and _log_orders(counts.sum(axis=0)) - n_ways > np.log(n_tried / chance)
        ):
            return True
    return False


def _log_orders(counts: np.ndarray) -> float:
    """Of the ways to put in a row `counts` things of each kind."""
    return float(gammaln(counts.sum() + 1) - gammaln(counts + 1).sum())


def _transforms(X: Matrix, ranks: np.ndarray) -> Iterator[int]:
    """The columns that rise or fall with the outcome as its log does, but for slips."""
    for places, values in _screened(X, _spread(np.unique(ranks, return_index=True)[1])):
        steps = np.diff(pd.DataFrame(values).ffill(), axis=0)
        for sign in (1, -1):
            n_rises, n_falls = (np.sum(way * steps > 0, axis=0) for way in (sign, -sign))
            for place in places[n_falls < _FALLS * n_rises].tolist():
                if _rises_with(sign * dense(X[:, [place]])[:, 0], ranks):
                    yield place


def _rises_with(column: np.ndarray, ranks: np.ndarray) -> bool:
    column, ranks = (each[~np.isnan(column)] for each in (column, ranks))
    if len(np.unique(column)) <= _FEW_VALUES:
        return False
    # The lowest last value of a run that never falls, for each length of such a run.
    ends: list[float] = []
    for value in column[np.lexsort((column, ranks))].tolist():
        place = bisect_right(ends, value)
        ends[place : place + 1] = [value]
    return len(column) - len(ends) <= min(_n_slips(column), _n_slips(ranks))
