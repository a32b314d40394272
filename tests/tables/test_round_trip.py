"""A random table, written in each dialect, is read back as it was. Broken, it gives one line."""

import csv
import gzip
import io
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from spinn_keras.tables import read_data, unpacking

# The notes of the reader have tests of their own.
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

NAMES = ["größe", "a b", "dose, mg", 'the "x"', "IL-6", "x;y", "né", "t|u", "#reads", "CD4+"]
LABELS = ["north", "süd", "very, very", "it's", 'a "b"', "None"]


def random_table(rng):
    n_rows, names = rng.integers(6, 30), rng.choice(NAMES, rng.integers(3, 8), replace=False)
    values = rng.normal(size=(n_rows, len(names))) * 10.0 ** rng.integers(-6, 6, len(names))
    values[1:][rng.random(values[1:].shape) < 0.1] = np.nan
    ids = pd.Index([f"{id:05}" for id in rng.choice(9999, n_rows, replace=False)], name="sample")
    table = pd.DataFrame(values, ids, names)
    return table.assign(site=pd.Categorical([*LABELS[:2], *rng.choice(LABELS, n_rows - 2)]))


def as_text(table, rng, separator, decimal="."):
    rows = table.to_csv(
        sep=separator,
        decimal=decimal,
        na_rep=rng.choice(["", "NA", "NaN", "#N/A"]),
        quoting=rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]).item() * (decimal == "."),
    ).splitlines()
    rows.insert(rng.integers(1, len(rows)), rng.choice(["", separator * table.shape[1]]))
    title = rng.choice(["", "\n", "Study 7\n", "# made by a tool\n"])
    return (title + "\n".join(rows) + "\n").replace("\n", rng.choice(["\n", "\r\n", "\r"]))


def in_memory(write):
    write(file := io.BytesIO())
    return file.getvalue()


DIALECTS = {
    "commas": lambda table, rng: as_text(table, rng, ",").encode(),
    "tabs, packed": lambda table, rng: gzip.compress(as_text(table, rng, "\t").encode()),
    "bars": lambda table, rng: as_text(table, rng, "|").encode("utf-8-sig"),
    "Excel in Germany": lambda table, rng: as_text(table, rng, ";", ",").encode("cp1252"),
    "Excel's Unicode text": lambda table, rng: as_text(table, rng, "\t").encode("utf-16"),
    "workbook": lambda table, rng: in_memory(
        lambda file: table.to_excel(
            file, startrow=rng.integers(3).item(), startcol=rng.integers(3).item()
        )
    ),
    "Parquet": lambda table, rng: table.to_parquet(),
    "transposed": lambda table, rng: as_text(table.T.rename_axis("name"), rng, "\t").encode(),
}


def read(content, dialect):
    Path("data").write_bytes(content)
    return read_data("data", id="sample", transpose=dialect == "transposed")


@pytest.mark.parametrize("dialect", DIALECTS)
def test_a_random_table_is_read_back(dialect, monkeypatch):
    monkeypatch.setattr(unpacking, "BLOCK_BYTES", 200)
    for seed in range(12):
        table = random_table(rng := np.random.default_rng(seed))
        found = read(DIALECTS[dialect](table, rng), dialect)
        pd.testing.assert_frame_equal(found, table, rtol=1e-14, atol=0, obj=f"Seed {seed}")


@pytest.mark.parametrize("dialect", DIALECTS)
def test_a_damaged_file_gives_a_table_or_an_error_that_names_it(dialect):
    rng = np.random.default_rng(0)
    whole, n_refused = DIALECTS[dialect](random_table(rng), rng), 0
    for _ in range(25):
        start, damaged = rng.integers(len(whole)), bytearray(whole)
        damaged[start : start + rng.integers(40)] = rng.bytes(rng.integers(3))
        try:
            with warnings.catch_warnings(action="ignore"):
                assert len(read(damaged, dialect))
        except ValueError as error:
            assert "data" in str(error)
            n_refused += 1
    assert n_refused
