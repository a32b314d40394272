"""What a Parquet file stores beside its cells: types, an index, and parts."""

from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from spinn_keras.tables import read_data

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

LONG = [2**60 + row for row in range(4)]
VALUES = [0.5, 0.25, 1.5, 0.75]


def parts(*columns):
    Path("data").mkdir()
    for number, column in enumerate(columns):
        pq.write_table(pa.table({"dose": column}), f"data/part-{number}.parquet")
    return "data"


@pytest.mark.parametrize(("dtype", "sign"), [("int64", 1), ("int64", -1), ("uint64", 9)])
def test_long_ids_beside_a_gap_keep_their_digits(dtype, sign):
    ids = [sign * id for id in LONG]
    ids[1] = None
    pq.write_table(pa.table({"patient": pa.array(ids, dtype), "x": VALUES}), "data.parquet")
    expected = [str(id or "") for id in ids]
    assert read_data("data.parquet", id="patient").index.tolist() == expected
    assert read_data("data.parquet", text="patient").patient.fillna("").tolist() == expected


def test_long_ids_keep_their_digits_where_the_labels_lack_a_row(write):
    labels = pd.DataFrame({"id": [*"abcd"], "patient": LONG})
    labels.to_parquet("labels.parquet")
    data = write("id,x\na,1.5\nb,2\nc,3\nd,1\ne,2\n")
    found = read_data(data, labels="labels.parquet", text="patient")
    assert found.patient.tolist() == list(map(str, LONG))


def test_long_ids_of_anndata_keep_their_digits_where_it_lacks_a_row(write):
    anndata = pytest.importorskip("anndata")
    with pd.option_context("future.infer_string", False):
        about = pd.DataFrame({"patient": LONG}, [*"abcd"])
        anndata.AnnData(np.ones((4, 1)), about).write_h5ad("labels.h5ad")
    data = write("id,x\na,1.5\nb,2\nc,3\nd,1\ne,2\n")
    found = read_data(data, id="id", labels="labels.h5ad", text="patient")
    assert found.patient.tolist() == list(map(str, LONG))


@pytest.mark.parametrize("numbers", [[31, 7, 19, 4], range(1, 5)])
@pytest.mark.parametrize("index", [["case_code"], ["case_code", "visit"]])
def test_an_index_with_a_name_is_no_feature(numbers, index):
    table = pd.DataFrame({"case_code": numbers, "visit": [1, 2, 2, 1], "x": VALUES})
    table[[*index, "x"]].set_index(index).to_parquet("data.parquet")
    with pytest.warns(UserWarning, match="stored as the index: 'case_code'"):
        assert list(read_data("data.parquet")) == ["x"]
    assert list(read_data("data.parquet", keep="case_code")) == ["case_code", "x"]
    assert read_data("data.parquet", id="case_code").index.tolist() == list(map(str, numbers))


def test_a_sorted_index_is_no_feature_either():
    index = pd.Index(np.arange(12) ** 2, name="case_code")
    pd.DataFrame({"x": VALUES * 3}, index).to_parquet("data.parquet")
    assert list(read_data("data.parquet")) == ["x"]


def test_partitions_of_different_types_keep_their_key():
    for site, doses in (("north", [1, 2]), ("south", [0.5, 0.25])):
        pd.DataFrame({"dose": doses, "site": site}).to_parquet("data", partition_cols=["site"])
    found = read_data("data").to_dict("list")
    assert found == {"dose": [1, 2, 0.5, 0.25], "site": ["north"] * 2 + ["south"] * 2}


@pytest.mark.parametrize("first", [[1, 2], [None, None], np.float32([1, 2])])
def test_parts_may_hold_numbers_of_different_types(first):
    assert read_data(parts(first, [0.1, 0.7])).dose.tolist()[2:] == [0.1, 0.7]


@pytest.mark.parametrize(
    "columns", [([1.5, 2], ["low", "high"]), ([True, False], [2, 7]), (LONG, VALUES)]
)
def test_parts_whose_types_do_not_agree_are_not_called_damaged(columns):
    with pytest.raises(ValueError, match="data has parts with different types"):
        read_data(parts(*columns))


def test_a_partitioned_folder_of_parquet_is_one_table(levels):
    levels.assign(site=["north", "south"] * 10).to_parquet("data", partition_cols=["site"])
    assert read_data("data", id="").site.value_counts().to_dict() == {"north": 10, "south": 10}
