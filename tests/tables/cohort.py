"""Changing the fixture `levels`, and reading it back from a file in either orientation."""

import pandas as pd

from spinn_keras.tables import read_data

IDS = [f"S{row}" for row in range(1, 21)]


def upright(table, **given):
    table.rename_axis("id").to_csv("data.csv")
    return read_data("data.csv", id="id", **given)


def turned(table, **given):
    table.T.rename_axis("gene").to_csv("data.csv")
    return read_data("data.csv", transpose=True, **given)


def with_row(table, name, values, place):
    row = pd.DataFrame([values], [name], table.columns)
    return pd.concat([table[:place], row, table[place:]])
