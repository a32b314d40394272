"""The forms in which users give data."""

from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from scipy.sparse import sparray, spmatrix

from spinn_keras._utils.sparse_table import SparseTable

Features: TypeAlias = np.ndarray | pd.DataFrame | SparseTable | sparray | spmatrix
PerRow: TypeAlias = np.ndarray | pd.Series | pd.DataFrame | Sequence[Any]
# Of whichever back end Keras runs on.
Tensor: TypeAlias = Any
Fold: TypeAlias = tuple[np.ndarray, np.ndarray]
Splits: TypeAlias = Iterable[Fold]
