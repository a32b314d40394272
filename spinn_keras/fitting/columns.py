"""From the user's table to a matrix of numbers, in which a category is its label's position."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_list_like, is_numeric_dtype
from scipy.sparse import csr_array, issparse
from sklearn.utils import _safe_indexing
from sklearn.utils.validation import check_is_fitted, validate_data

from spinn_keras import tables
from spinn_keras._utils.advice import Advice, Argument
from spinn_keras._utils.frames import Frame, as_dense, heading, matrix_if_sparse
from spinn_keras._utils.phrases import examples
from spinn_keras._utils.sparse_table import SparseTable
from spinn_keras._utils.types import Features, PerRow
from spinn_keras.core.matrices import Matrix, dense
from spinn_keras.export.predictor import Levels, Predictor
from spinn_keras.export.spellings import respelt
from spinn_keras.families.outcomes import check_not_times
from spinn_keras.fitting.attributes import FittedAttributes
from spinn_keras.fitting.containers import plain
from spinn_keras.search.preparation import check_finite
from spinn_keras.tables.cells import as_text
from spinn_keras.tables.features import numbered_ids
from spinn_keras.tables.table import Table

# A sparse matrix that is fuller than this takes less room and time as a dense one.
DENSE_SHARE = 0.25
_ARRAY_CHECKS: dict[str, Any] = {
    "dtype": [np.float64, np.float32],
    "ensure_all_finite": False,
    "accept_sparse": "csr",
}


class UnseenCategoryWarning(UserWarning):
    """A label that the training rows did not have was treated as missing."""


def needs_typing(X: Features) -> bool:
    return isinstance(X, Frame) and not all(map(is_numeric_dtype, set(X.dtypes)))


def training_matrix(
    estimator: FittedAttributes, X: Features, y: PerRow, multi_output: bool
) -> tuple[Matrix, np.ndarray, Levels]:
    """`X` and `y`, checked, and the labels of the categorical columns. Sets the feature names."""
    levels: dict[int, list[str]] = {}
    check_not_times("X", X.loc[:, X.dtypes == "object"] if isinstance(X, Frame) else X)
    if needs_typing(X):
        X = tables.typed_columns(X, "X")
        for column in np.flatnonzero(X.dtypes == "category").tolist():
            # One with no label at all is still a column, and a constant one.
            levels[column] = sorted(X.iloc[:, column].dropna().unique()) or ["missing"]
        X = _coded(X, levels)
    estimator.column_labels_ = _numeric_names(X)
    named = heading(X)
    if isinstance(X, Frame):
        X = matrix_if_sparse(_without_ids(estimator, X))
    X, y = validate_data(estimator, X, y, multi_output=multi_output, **_ARRAY_CHECKS)
    if issparse(X):
        validate_data(estimator, named, skip_check_array=True)
        X = csr_array(X)
        if not (X.has_canonical_format and X.data.all()):
            X = X.copy()
            X.sum_duplicates()
            X.eliminate_zeros()
        if X.nnz >= DENSE_SHARE * X.shape[0] * X.shape[1]:
            X = X.toarray()
    return X, y, levels


def in_training_order(estimator: FittedAttributes, X: Features) -> Features:
    """Where `X` or the training table has numbers for names, matches them as text."""
    check_is_fitted(estimator)
    X = plain(X)
    numbered, trained = _numeric_names(X), estimator.column_labels_
    if not isinstance(X, Frame) or not (numbered or trained):
        return X
    given, positions = list(map(as_text, X.columns.tolist())), range(estimator.n_features_in_)
    if hasattr(estimator, "feature_names_in_"):
        is_match = set(given) & set(estimator.feature_names_in_)
        return X.set_axis(given, axis=1) if is_match else X
    names = trained or list(map(str, positions))
    shared = set(given) & set(names)
    # Numbers that only count the columns, on either side, say nothing against going by position.
    are_names = trained and (numbered or (shared and not is_numeric_dtype(X.columns)))
    if given == names:
        return X.set_axis(positions, axis=1)
    if not (are_names or len(shared) == len(names)):
        return X
    tables.require_columns(named := X.set_axis(given, axis=1), names, "X")
    return named[names].set_axis(positions, axis=1)


def _numeric_names(X: Features) -> list[str] | None:
    """Such as wavelengths, but not the 0, 1, 2 and so on of a DataFrame without names."""
    if not (isinstance(X, Frame) and is_numeric_dtype(X.columns.infer_objects())):
        return None
    is_default = np.array_equal(X.columns, np.arange(X.shape[1]))
    return None if is_default else list(map(as_text, X.columns.tolist()))


def _without_ids(estimator: FittedAttributes, X: Frame) -> Frame:
    """Makes a constant of each column such as `Unnamed: 0`, so that it is never selected."""
    keep: Any = estimator.keep
    kept = list(keep) if is_list_like(keep) else [keep]
    found = np.flatnonzero(numbered_ids(Table("X", X))).tolist()
    ids = [column for column in found if column not in kept and X.columns[column] not in kept]
    if ids:
        names = examples(X.columns[ids])
        message = f"{names} only numbers the rows, and is no feature unless it is in `keep`."
        warnings.warn(message, stacklevel=6)
        X = X.copy(deep=False)
        for column in ids:
            X.isetitem(column, np.zeros(len(X)))
    return X


def selected_matrix(estimator: FittedAttributes, X: Features) -> np.ndarray:
    """The selected columns of `X`: by name if both have names, and otherwise by position."""
    predictor, X = estimator.predictor_, in_training_order(estimator, X)
    reads = predictor.reads
    levels = predictor.levels_among(reads)
    names = column_names(estimator)
    needed = [names[column] for column in reads]
    named = hasattr(estimator, "feature_names_in_")
    if named and isinstance(X, Frame) and X.columns.inferred_type == "string":
        tables.require_columns(X, needed, "X")
        values = known_columns(as_dense(X[needed]), levels)
    elif predictor.levels or isinstance(X, SparseTable):
        validate_data(estimator, heading(X), reset=False, skip_check_array=True)
        frame = (X if isinstance(X, Frame) else pd.DataFrame(X)).iloc[:, reads]
        values = known_columns(as_dense(frame).set_axis(needed, axis=1), levels)
    else:
        check_not_times("X", X)
        values = dense(validate_data(estimator, X, reset=False, **_ARRAY_CHECKS)[:, reads])
    return selected_of(predictor, values, needed)


def empty_rows(X: Features, selected: np.ndarray) -> np.ndarray:
    """Marks the rows of `X` with no value at all. `selected` is its `selected_matrix`."""
    is_empty = np.isnan(selected).all(axis=1) & bool(selected.shape[1])
    if len(suspects := np.flatnonzero(is_empty)):
        rows = _safe_indexing(csr_array(X) if issparse(X) else X, suspects)
        cells = pd.DataFrame(dense(rows) if issparse(rows) else as_dense(rows))
        is_empty[suspects] = (cells.isna() | cells.isin([""])).all(axis=1)
    return is_empty


def selected_of(predictor: Predictor, read: np.ndarray, names: Sequence[Any]) -> np.ndarray:
    """`Predictor.selected`, of columns that are checked first."""
    check_finite(read, names)
    if logs := predictor.logs:
        check_not_negative(read, logs.among(predictor.reads).columns, names, logs.kind)
    return predictor.selected(read.astype(np.float64, copy=False))


def check_not_negative(X: Matrix, columns: np.ndarray, names: Sequence[Any], scale: str) -> None:
    negative = np.intersect1d((X < 0).nonzero()[1], columns)
    if len(negative):
        fault = f" takes logs, and column {names[negative[0]]!r} has a negative value."
        raise ValueError(Advice(Argument("preprocess", scale), fault))


def column_names(estimator: FittedAttributes) -> Sequence[Any]:
    """What messages call the columns: their names, or their positions."""
    return getattr(estimator, "feature_names_in_", range(estimator.n_features_in_))


def feature_names(estimator: FittedAttributes) -> np.ndarray:
    """What results call the columns: their names, or x0, x1 and so on, as in scikit-learn."""
    if hasattr(estimator, "feature_names_in_"):
        return estimator.feature_names_in_
    return np.array([f"x{j}" for j in range(estimator.n_features_in_)], dtype=object)


def known_columns(frame: pd.DataFrame, levels: Levels) -> np.ndarray:
    """`frame`, read as in training: the columns at the positions `levels` are categorical."""
    names = frame.columns.tolist()
    if frame.columns.has_duplicates:
        repeated = frame.columns[frame.columns.duplicated()][0]
        raise ValueError(f"X has more than one column named {repeated!r}.")
    categorical = {names[column]: labels for column, labels in levels.items()}
    numeric = [name for name in names if name not in categorical]
    frame = frame.copy(deep=False)
    for column, labels in levels.items():
        if not is_numeric_dtype(cells := frame.iloc[:, column]):
            frame.isetitem(column, pd.Series(respelt(cells.tolist(), labels), cells.index, object))
    frame = tables.typed_columns(frame, "X", categorical=categorical, numeric=numeric)
    for column, labels in levels.items():
        cells = frame.iloc[:, column].dropna()
        if len(unseen := cells[~cells.isin(labels)]):
            warnings.warn(
                f"Column {names[column]!r} has a label that training did not see, such as "
                f"{unseen.iloc[0]!r}, in {len(unseen):,} of its rows. It is treated as missing.",
                UnseenCategoryWarning,
                stacklevel=2,
            )
    return _coded(frame, levels).to_numpy(np.float64, na_value=np.nan)


def _coded(frame: Frame, levels: Levels) -> Frame:
    frame = frame.copy(deep=False)
    for column, labels in levels.items():
        codes = pd.Index(labels).get_indexer(frame.iloc[:, column].astype(object))
        frame.isetitem(column, np.where(codes < 0, np.nan, codes))
    return frame
