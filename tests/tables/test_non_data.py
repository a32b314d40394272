"""What stands in a table and is no measurement, and what only looks so."""

import warnings

import numpy as np
import pandas as pd
import pytest

from spinn_keras.cli.prediction_data import prediction_columns, read_rows
from spinn_keras.cli.training_data import read_training_data
from spinn_keras.tables import read_data, typed_columns

SHUFFLED = np.random.default_rng(0).permutation(40)


@pytest.fixture
def table(study):
    rng = np.random.default_rng(1)
    return study[["sample", "gene", "y"]].assign(dose=rng.normal(9, 2, 40)).round(2)


@pytest.fixture
def read(parse):
    def read(frame, flags="--id sample --target y"):
        frame.to_csv("data.csv", index=False)
        return read_training_data(parse(f"data.csv {flags}"))

    return read


@pytest.mark.parametrize(
    ("name", "values", "is_feature"),
    [
        ("n", range(40), False),
        ("n", range(1040, 1000, -1), False),
        ("Unnamed: 0", SHUFFLED * 3, False),
        ("Patient ID", SHUFFLED + 100, False),
        ("age", SHUFFLED + 20, True),
        ("age", np.sort(SHUFFLED * 3 // 2), True),
        ("body mass index", SHUFFLED, True),
        ("patient_id", [None, *SHUFFLED[1:] // 2], False),
        ("Unnamed: 0", SHUFFLED % 4, False),
        ("X", np.delete(np.arange(42), [3, 30]), False),
        ("case", SHUFFLED % 2, True),
    ],
)
def test_a_column_that_only_numbers_the_rows_is_no_feature(read, table, name, values, is_feature):
    table.loc[7, "y"], table[name] = np.nan, values
    data = read(table)
    assert (name in data.X) == is_feature
    assert any(f"for the rows: {name!r}" in note for note in data.notes) != is_feature
    assert any("sorted by" in note for note in data.notes) == (
        is_feature and table[name].is_monotonic_increasing
    )


def test_a_counter_that_is_asked_for_stays(read, table):
    assert "day" in read(table.assign(day=range(40)), "--id sample --target y --keep day").X
    with pytest.warns(UserWarning, match="'day'"):
        assert "day" not in read_data("data.csv", id="sample")


@pytest.mark.parametrize(
    "labels", [["Mean", "SD"], ["Average:"], ["min", "max"], ["TOTAL"], ["SD"], ["Treated mean"]]
)
@pytest.mark.parametrize("place", [0, 20, 40])
def test_summary_rows_are_left_out_with_a_note(read, table, labels, place):
    extra = pd.DataFrame({"sample": labels, "gene": "#DIV/0!", "y": 1.5, "dose": 9})
    data = read(pd.concat([table[:place], extra, table[place:]]))
    pd.testing.assert_frame_equal(data.X, read(table).X)
    assert repr(labels[0]) in " ".join(data.notes)


@pytest.mark.parametrize(
    "extra", [{"sample": ["Mean", "Q1", None], "y": 2}, {"sample": ["* in mg", "Source"]}]
)
def test_what_follows_a_summary_or_a_footnote_is_no_sample(read, table, extra):
    assert read(pd.concat([table, pd.DataFrame(extra)])).n_left_out == 0
    with pytest.warns(UserWarning, match="a summary or a note"):
        assert len(read_data("data.csv", id="sample")) == 40


def test_a_summary_column_of_a_matrix_is_no_sample_and_a_feature_may_be_a_mean(write):
    text = "f,a,b,c,d,e,Mean,SD\nmean,1,2,3,4,5,3,1\nmax,2,3,4,5,6,4,1\n"
    with pytest.warns(UserWarning, match="'Mean', 'SD'"):
        frame = read_data(write(text), transpose=True)
    assert (list(frame.index), list(frame)) == (list("abcde"), ["mean", "max"])


def test_a_name_or_a_category_may_be_such_a_word(read, table):
    table.loc[39, "sample"] = "Max"
    table.insert(0, "quality", ["good", "average"] * 19 + ["good", "total"])
    assert len(read(table).X) == 40


@pytest.mark.parametrize("statistic", ["mean", "sum"])
def test_a_computed_row_is_named_whatever_its_label(read, table, statistic):
    table.loc[40] = ["keskiarvo", *table.iloc[:, 1:].agg(statistic).round(3)]
    with pytest.raises(ValueError, match=f"{statistic}s of the samples before it in line 42"):
        read(table)


def test_any_column_of_words_beside_samples_is_an_annotation_but_a_faulty_sample_is_not(write):
    text = "f,pathway,a,b,c\nu,lipids,1,2,{0}\nv,sugars,2,3,{0}\nsex,,F,M,F\n"
    with pytest.warns(UserWarning, match="'pathway'"):
        assert list(read_data(write(text.format(7)), transpose=True).index) == ["a", "b", "c"]
    with pytest.raises(ValueError, match="<LOD"), pytest.warns(UserWarning, match="'pathway'"):
        read_data(write(text.format("<LOD")), transpose=True)


@pytest.mark.parametrize("word", ["<LOD", "n.d.", "BLQ"])
@pytest.mark.parametrize("n_cells", [1, 26, 39])
@pytest.mark.parametrize("name", ["y", "gene"])
def test_a_value_below_detection_is_named_however_many_cells_hold_it(
    read, table, word, n_cells, name
):
    table[name] = [word] * n_cells + [20 + row % 5 for row in range(40 - n_cells)]
    with pytest.raises(ValueError, match=f"'{word}'.*half the limit"):
        read(table)


def test_a_declared_category_is_a_label_there_and_in_new_text(parse):
    regions = pd.Categorical(["NA", "EU", "missing", None] * 5)
    frame = pd.DataFrame({"region": regions, "y": regions})
    assert typed_columns(frame, "X").region.tolist()[:3] == ["NA", "EU", "missing"]
    frame.assign(region=[1.5, 2] * 10).to_parquet("data.parquet")
    assert read_training_data(parse("data.parquet --target y")).y.tolist() == [*regions[:3]] * 5
    new = typed_columns(frame.astype(object), "X", categorical={"region": ["EU", "NA"]}).region
    assert new.isna().tolist()[:4] == [False, False, True, True]


def test_repeated_genes_are_told_apart_and_dates_get_a_warning(write, parse):
    genes = ["A", "1-Mar", "1-Mar", "B", "C"]
    name = write("g,s,t\n" + "".join(f"{gene},{j},{j}\n" for j, gene in enumerate(genes)))
    with pytest.warns(UserWarning) as caught:
        frame = read_data(name, transpose=True)
    assert frame.loc["s"].to_dict() == {"A": 0, "1-Mar": 1, "1-Mar (2)": 2, "B": 3, "C": 4}
    assert "told apart" in str(caught[0].message) and "into dates" in str(caught[1].message)

    options = parse(f"{name} --transpose --target unused")
    summary = {"feature_names": list(frame), "selected_features": ["1-Mar"], "columns": {}}
    with pytest.warns(UserWarning, match="told apart"):
        assert prediction_columns(read_rows(options, summary), options, summary)[0].iat[0, 0] == 1
    summary["feature_names"].remove("1-Mar (2)")
    with pytest.raises(ValueError, match="more than one column named '1-Mar'"):
        prediction_columns(read_rows(options, summary), options, summary)


def test_a_repeated_target_is_refused(read, table):
    with pytest.raises(ValueError, match="more than one column named 'y'"):
        read(table[["sample", "gene", "y", "y"]])


@pytest.mark.parametrize("computed", [True, False])
def test_a_last_feature_is_a_summary_only_if_it_sums_up_the_others(computed):
    matrix = pd.DataFrame(np.random.default_rng(0).poisson(50, (6, 12))).add_prefix("S")
    matrix = matrix.rename(index="g{}".format).astype(float)
    matrix.loc["Total"], matrix.loc["SD"] = matrix.sum() if computed else 7, matrix.std()
    matrix.to_csv("data.csv")
    if computed:
        with pytest.warns(UserWarning, match="2 rows with a summary of the features"):
            assert read_data("data.csv", transpose=True).columns[-1] == "g5"
    else:
        assert read_data("data.csv", transpose=True).columns[-1] == "SD"


def test_a_sample_is_not_taken_for_the_names_of_the_features(write):
    with pytest.raises(ValueError, match="seems to be the sample 'S3'"):
        read_data(write("S3,S2,S1,gene\n5,6,7,a\n8,9,1,b\n"), transpose=True)
    found = read_data(write("entrez,S2,S1\n5,6,7\n8,9,1\n"), transpose=True)
    assert found.columns.tolist() == ["5", "8"]


@pytest.mark.parametrize(
    ("header", "samples"),
    [
        ("row m/z,Copies,chromStart,S1,S2,log2FoldChange,padj", ["Copies", "S1", "S2"]),
        ("mz,rt,a,b,c,d,e", list("abcde")),
        ("S1,RT,Pos,S2,S3,P1_start,P1_end", None),
        ("Ctrl,RT,Pos,Neg,A start,A end,B", None),
    ],
)
def test_numbers_about_the_features_stand_before_or_after_the_samples(write, header, samples):
    with warnings.catch_warnings(action="ignore"):
        found = read_data(write(f"f,{header}\nu,1,2,3,4,5,6,7\n"), transpose=True)
    assert found.index.tolist() == (samples or header.split(","))


@pytest.mark.parametrize(
    ("corner", "numbers", "names"),
    [
        ("", (7, 2), ["TP53", "MYC"]),
        ("id", (0, 1), ["TP53", "MYC"]),
        ("entrez", (7, 2), ["7", "2"]),
    ],
)
def test_row_numbers_do_not_name_the_features(write, corner, numbers, names):
    text = "{},gene,a,b\n{},TP53,1,2\n{},MYC,3,4\n".format(corner, *numbers)
    with pytest.warns(UserWarning, match="1 column"):
        assert read_data(write(text), transpose=True).loc["b"].to_dict() == {
            names[0]: 2,
            names[1]: 4,
        }


def test_row_names_beside_an_id_are_no_feature(read, table):
    table.insert(0, "", "r" + table["sample"])
    assert list(read(table).X) == ["gene", "dose"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [("f\nu\n", "no column of a sample"), (",,a,b,c\nu,1,2,3,4\n", "with no name")],
)
def test_a_matrix_needs_samples_with_names(write, text, cause):
    with pytest.raises(ValueError, match=cause):
        read_data(write(text), transpose=True)
