"""Writing tables that are safe to open in a spreadsheet."""

import csv
import os
from typing import IO

import numpy as np
import pandas as pd


def write_table(table: pd.DataFrame, destination: str | os.PathLike[str] | IO[str]) -> None:
    """Writes a CSV file in which no text can run as a spreadsheet formula."""
    safe, is_text = table.rename(columns=_as_text), [own.kind not in "biuf" for own in table.dtypes]
    for position in np.flatnonzero(is_text).tolist():
        safe.isetitem(position, table.iloc[:, position].astype(object).map(_as_text))
    # The csv module leaves a lone "\r" without quotes, and a reader would end the row there.
    text = [*safe.columns, *safe.loc[:, is_text].to_numpy().flat]
    quoting = csv.QUOTE_NONNUMERIC if any("\r" in str(each) for each in text) else csv.QUOTE_MINIMAL
    # Not pandas' default, os.linesep: on Windows a text stream would add a second "\r" to it.
    safe.to_csv(destination, index=False, encoding="utf-8", lineterminator="\n", quoting=quoting)


def _as_text(value: object) -> object:
    if not isinstance(value, str) or not value.startswith(("=", "+", "-", "@", "\t", "\r")):
        return value
    is_inert = len(value) == 1 or np.isfinite(pd.to_numeric(value, errors="coerce"))
    return value if is_inert else f"'{value}"
