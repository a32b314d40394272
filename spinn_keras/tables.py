"""Reading and writing tables."""

import csv
import difflib
import os
import re
import zlib
from collections.abc import Sequence
from typing import IO, Any

import numpy as np
import pandas as pd

_SEPARATORS = {",": "commas", "\t": "tabs", ";": "semicolons"}


def read_table(path: str | os.PathLike[str]) -> pd.DataFrame:
    """A CSV or TSV file in UTF-8, compressed or not, with every cell as stripped text.

    Text keeps IDs and labels as they were written; `numbers` converts the rest. The index is
    the line number in the file. Empty rows, and empty columns with no name, are dropped.
    """
    separator = "\t" if re.search(r"\.(tsv|tab)(\.(gz|bz2|xz|zip))?$", str(path).lower()) else ","
    try:
        cells = pd.read_csv(
            path, sep=separator, header=None, dtype=object, na_filter=False, skip_blank_lines=False
        )
    except pd.errors.EmptyDataError as error:
        raise ValueError(f"{path} has no header: its first line is empty.") from error
    except UnicodeDecodeError as error:
        raise ValueError(f"{path} is not UTF-8 text. Save it as CSV in UTF-8.") from error
    except (pd.errors.ParserError, csv.Error) as error:
        raise ValueError(
            f"{path} is not a table with its header on line 1 and {_SEPARATORS[separator]} "
            f"between its cells: {str(error).rpartition('error: ')[2]}"
        ) from error
    except (EOFError, zlib.error) as error:
        raise ValueError(f"{path} is damaged or cut short: {error}") from error
    text = np.frompyfunc(str.strip, 1, 1)(cells.to_numpy(na_value=""))
    filled = text != ""
    lines = np.flatnonzero(filled.any(axis=1))
    text = text[lines][:, filled.any(axis=0)]
    if len(lines) < 2:
        raise ValueError(f"{path} has no rows of data below a header.")
    header = pd.Index(text[0])
    if len(header) == 1:
        for other, word in _SEPARATORS.items():
            if other in header[0]:
                raise ValueError(
                    f"{path} has {word} between its cells. A .csv file needs commas and a .tsv "
                    "file tabs."
                )
    if header.has_duplicates:
        repeated = header[header.duplicated()][0]
        if not repeated:
            raise ValueError(f"{path} has columns with no name: is line {lines[0] + 1} its header?")
        raise ValueError(f"{path} has more than one column named {repeated!r}.")
    return pd.DataFrame(text[1:], index=lines[1:] + 1, columns=header, dtype=object)


def require_columns(table: pd.DataFrame, names: Sequence[str], source: object) -> None:
    missing = [name for name in names if name not in table.columns]
    if not missing:
        return
    spellings = {name.lower(): name for name in table.columns if name not in set(names)}
    close = difflib.get_close_matches(missing[0].lower(), spellings, n=1, cutoff=0.8)
    others = f" (nor {len(missing) - 1} more that are needed)" if len(missing) > 1 else ""
    hint = f" Did you mean {spellings[close[0]]!r}?" if close else ""
    raise ValueError(f"{source} has no column {missing[0]!r}{others}.{hint}")


def numbers(table: pd.DataFrame, source: object) -> pd.DataFrame:
    """`table` in float64. The first cell that is no finite number is reported by its place."""
    cells = table.to_numpy()
    values = pd.to_numeric(cells.ravel(), errors="coerce").astype(np.float64).reshape(cells.shape)
    if not np.isfinite(values).all():
        row, column = np.argwhere(~np.isfinite(values))[0]
        cell = cells[row, column]
        if is_missing(cell):
            fault = f"a missing value ({cell or 'NaN: the cell is empty'})"
        elif np.isinf(values[row, column]):
            fault = f"an infinite value ({cell})"
        else:
            fault = f"{cell!r}, which is not a number,"
        place = f"column {table.columns[column]!r}, line {table.index[row]}"
        raise ValueError(f"{source} has {fault} in {place}.")
    # pandas reads fast but not to the last bit; NumPy's conversion does.
    return pd.DataFrame(cells.astype(np.float64), index=table.index, columns=table.columns)


def is_missing(cell: str) -> bool:
    return cell.lower() in ("", "na", "n/a", "#n/a", "nan", "null")


def write_table(table: pd.DataFrame, destination: str | os.PathLike[str] | IO[str]) -> None:
    """Writes a CSV file in which no text can run as a spreadsheet formula."""
    safe = table.copy()
    for name in table.select_dtypes(exclude=["number", "bool"]).columns:
        safe[name] = table[name].map(_as_text)
    safe.rename(columns=_as_text).to_csv(destination, index=False)


def _as_text(value: Any) -> Any:
    if not isinstance(value, str) or not value.startswith(("=", "+", "-", "@", "\t", "\r")):
        return value
    is_inert = len(value) == 1 or np.isfinite(pd.to_numeric(value, errors="coerce"))
    return value if is_inert else f"'{value}"
