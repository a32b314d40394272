import re

import numpy as np
import pandas as pd
import pytest
from cohort import IDS, turned, upright

from spinn_keras.cli.training_data import read_training_data
from spinn_keras.tables import read_data

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

GENES = "probe\t01\t02\t03\ng1\t1\t2\t3\n\ng2\t4\t5\t6\n"
LABELS = "sample,age,class\n03,30,01\n01,10,02\n02,,NA\n"


def joined(write, genes=GENES, labels=LABELS, **more):
    return read_data(write(genes, "g.tsv"), transpose=True, labels=write(labels, "l.csv"), **more)


def test_rows_are_matched_by_id_not_by_position(write):
    frame = joined(write, text=["class"], drop=["g2"])
    assert frame.to_csv().split() == [
        "sample,g1,age,class",
        "01,1.0,10.0,02",
        "02,2.0,,",
        "03,3.0,30.0,01",
    ]


def test_an_untransposed_table_is_joined_by_the_column_of_that_name(write):
    data = write("g,sample\n1,02\n2,01\n3,03\n")
    assert read_data(data, labels=write(LABELS, "l.csv")).loc["01"].tolist() == [2, 10, 2]


def test_two_sheets_of_one_workbook_are_joined():
    with pd.ExcelWriter("data.xlsx") as book:
        pd.DataFrame({"id": [1, 2], "g": [5, 6]}).to_excel(book, sheet_name="A", index=False)
        pd.DataFrame({"id": [2, 1], "age": [20, 10]}).to_excel(book, sheet_name="B", index=False)
    frame = read_data("data.xlsx", labels="data.xlsx", sheet=["A", "B"])
    assert frame["age"].to_dict() == {"1": 10, "2": 20}


def test_unmatched_ids_are_reported_for_both_sides(write):
    with pytest.warns(UserWarning) as caught:
        frame = joined(write, labels=LABELS.replace("03,", "3,"))
    first, second, *_ = (str(warning.message) for warning in caught)
    assert "g.tsv has 1 ID that l.csv lacks, left out: '03'" in first and "leading zeros" in first
    assert "l.csv has 1 ID that g.tsv lacks, left out: '3'" in second
    assert frame.index.tolist() == ["01", "02"]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (
            {"labels": LABELS + "01,5,01\n"},
            "l.csv has the ID '01' more than once, in lines 3 and 5",
        ),
        ({"labels": LABELS + ",5,01\n"}, "l.csv has no ID in column 'sample', line 5"),
        ({"labels": LABELS.replace("age", "g1")}, "both have 1 column named 'g1'"),
        ({"labels": LABELS.replace("\n0", "\n")}, "'01' and '1' differ only in leading zeros"),
        (
            {"labels": LABELS.replace("10", "ten")},
            "l.csv has 'ten', which is not a number, in column 'age', line 3",
        ),
        (
            {"genes": GENES.replace("5", "x")},
            "g.tsv has 'x', which is not a number, in column '02', line 4",
        ),
        ({"genes": GENES.replace("02", "01")}, "more than one column named '01'"),
        ({"labels": "age,sample\n5,01\n6,02\n"}, "pass `labels_id='sample'`"),
        ({"genes": GENES.replace("\t0", "\tX0")}, "what R changes"),
        ({"drop": ["AGES"]}, "no column 'AGES'. Did you mean 'age'?"),
        ({"id": "Samples"}, "Did you mean 'sample'?"),
    ],
)
def test_a_fault_is_placed_in_the_file_that_has_it(write, change, cause):
    with pytest.raises(ValueError, match=re.escape(cause)):
        joined(write, **change)


def test_the_labels_may_name_their_ids_otherwise_and_give_only_some_columns(tmp_path):
    (data := tmp_path / "data.csv").write_text("sample,gene,batch\n01,5,1\n02,6,2\n")
    (labels := tmp_path / "labels.csv").write_text(
        "batch,Patient ID,age,status\n9,02,70,ill\n8,01,60,well\n"
    )
    table = read_data(
        data, labels=labels, labels_id="Patient ID", label_columns="age", text="status"
    )
    assert table.loc["01"].to_dict() == {"gene": 5, "batch": 1, "age": 60, "status": "well"}
    with pytest.raises(ValueError, match="`labels_id`"):
        read_data(data, id="sample", labels=labels)
    with pytest.raises(ValueError, match="'weight'"):
        read_data(data, labels=labels, labels_id="Patient ID", label_columns=["weight"])


def test_a_name_in_another_letter_case_is_found_unless_it_has_a_rival(write):
    data = write("SAMPLE,KIT,Age,AGE\n01,1,5,7\n02,2,6,9\n")
    labels = write("Sample,kit,STATUS\n02,no,02\n01,yes,01\n", "labels.csv")
    for id in ("sample", None):
        with pytest.warns(UserWarning, match="Read '(SAMPLE|Sample|STATUS)' of"):
            found = read_data(data, id=id, labels=labels, text=["kit", "status"])
        assert found.columns.tolist() == ["KIT", "Age", "AGE", "kit", "status"]
        assert found.index.tolist() == found.status.tolist() == ["01", "02"]
    with pytest.raises(ValueError, match="no column 'age'"):
        read_data(data, drop=["age"])


@pytest.mark.parametrize("transpose", [False, True])
@pytest.mark.parametrize(("own", "asked"), [("Straße", "STRASSE"), ("STRASSE", "straße")])
def test_a_name_is_found_where_its_capitals_are_other_letters(write, own, asked, transpose):
    rows = [["id", own, "dose"], ["a", "01", "1.5"], ["b", "02", "2.5"]]
    text = "\n".join(map(",".join, zip(*rows, strict=True) if transpose else rows))
    with pytest.warns(UserWarning, match=f"Read '{own}' of data.csv as '{asked}'"):
        found = read_data(write(text), id="id", text=asked, transpose=transpose)
    assert found[asked].tolist() == ["01", "02"]


@pytest.mark.parametrize("counter", ["", "No."])
@pytest.mark.parametrize("ids", [IDS, range(500, 560, 3)], ids=["words", "numbers"])
@pytest.mark.parametrize(
    "files", ["x.csv y.csv", "x.csv --labels y.csv", "x.csv z.csv --labels y.csv"]
)
def test_files_are_not_joined_by_the_numbers_of_their_rows(parse, counter, ids, files):
    values = np.random.default_rng(0).normal(size=20).round(3)
    for seed, name in enumerate("xyz"):
        table = pd.DataFrame({"patient_id": ids, name: values}).sample(frac=1, random_state=seed)
        table.set_axis(range(1, 21)).to_csv(f"{name}.csv", index_label=counter)
    try:
        data = read_training_data(parse(f"{files} --target y"))
    except ValueError as error:
        assert "seems to number its rows. To join by 'patient_id'" in str(error)
        data = read_training_data(parse(f"{files} --target y --id patient_id"))
    np.testing.assert_array_equal(data.X.x, data.y)


def test_labels_may_end_in_a_control_that_the_data_lack(levels, write):
    rows = "".join(f"{id},{5 + row / 10}\n" for row, id in enumerate(IDS))
    assert len(upright(levels, labels=write(f"id,y\n{rows}NTC,-40\n", "y.csv"))) == 20


@pytest.mark.parametrize("first", ["", "No.", "record_id"])
def test_labels_are_not_joined_by_days_that_equal_some_ids(levels, first):
    numbered = levels.set_axis(range(1, 21))
    pd.DataFrame({"days": range(60, 0, -3), "y": numbered.G0}).to_csv("y.csv", index_label=first)
    assert turned(numbered, labels="y.csv").y.tolist() == levels.G0.tolist()


def test_the_user_chooses_between_two_orders_of_the_same_numbers(levels):
    numbered, order = levels.set_axis(range(1, 21)), np.random.default_rng(0).permutation(20) + 1
    labels = pd.DataFrame({"run": order, "y": order}, range(1, 21))
    labels.to_csv("y.csv", index_label="No.")
    with pytest.raises(ValueError, match=r"`labels_id='run'`, or else `labels_id='No\.'`"):
        turned(numbered, labels="y.csv")
    assert turned(numbered, labels="y.csv", labels_id="No.").y.tolist() == order.tolist()
    labels.to_csv("y.csv", index_label="record_id")
    assert turned(numbered, labels="y.csv").y.tolist() == order.tolist()
    labels.to_csv("y.csv")
    assert turned(numbered, labels="y.csv").y.tolist() == list(range(1, 21))


@pytest.mark.parametrize(
    "name", ["LFQ intensity {}", "{}.mzML Peak area", "{}_Abundance-RPKs", "D:\\runs\\{}.raw"]
)
def test_an_id_joins_without_what_an_instrument_has_added(levels, name):
    levels.G0.rename("y")[::-1].to_csv("y.csv", index_label="id")
    assert turned(levels.rename(name.format), labels="y.csv").y.tolist() == levels.G0.tolist()
