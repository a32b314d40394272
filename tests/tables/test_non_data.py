"""What stands in a table and is no measurement, and what only looks so."""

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
        ("Index", SHUFFLED // 2 * 5, True),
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
    "statistics",
    [
        {"Mean": "mean", "SD": "std"},
        {"Average:": "mean"},
        {"min": "min", "max": "max"},
        {"TOTAL": "sum"},
        {"S.E.M.": "sem", "n": "count"},
        {"Cohort median": "median"},
    ],
    ids=" ".join,
)
@pytest.mark.parametrize("place", [0, 20, 40])
def test_summary_rows_are_left_out_with_a_note(read, table, statistics, place):
    extra = (
        table.iloc[:, 1:].agg(list(statistics.values())).round(2).assign(sample=list(statistics))
    )
    data = read(pd.concat([table[:place], extra.assign(gene="#DIV/0!"), table[place:]]))
    pd.testing.assert_frame_equal(data.X, read(table).X)
    assert f"with a summary: {next(iter(statistics))!r}" in " ".join(data.notes)


@pytest.mark.parametrize(
    "ids",
    [["PD1", "SD1", "SD2"], ["SD", "SE", "N"], ["Min", "Max", "CV"], ["SD-1", "SD 2", "mean_3"]],
)
def test_no_patient_is_left_out_for_a_name(read, table, ids):
    table.loc[37:, "sample"] = ids
    assert read(table).X.index.tolist() == table["sample"].tolist()


@pytest.mark.parametrize("label", ["Mean", "Treated total"])
def test_the_user_settles_what_the_values_leave_open(read, table, label):
    table.loc[39, "sample"] = label
    with pytest.raises(ValueError, match=f"'{label}', from line 41.*drop_samples.*keep_samples"):
        read(table)
    assert len(read_data("data.csv", id="sample", keep_samples=label)) == 40
    assert len(read_data("data.csv", id="sample", drop_samples=label)) == 39


def test_what_follows_a_summary_or_has_no_values_is_no_sample(read, table):
    extra = table.iloc[:, 1:].agg(["mean", "std"]).assign(sample=["Mean", "hajonta"])
    footnotes = pd.DataFrame({"sample": ["* in mg", "Source"]})
    pd.testing.assert_frame_equal(read(pd.concat([table, extra, footnotes])).X, read(table).X)


def test_a_summary_column_of_a_matrix_is_no_sample_and_a_feature_may_be_a_mean(write):
    text = "f,a,b,c,d,e,Mean,SD\nmean,1,2,3,4,5,3,1\nmax,2,3,4,5,6,4,1\n"
    with pytest.warns(UserWarning, match="'Mean', 'SD'"):
        frame = read_data(write(text), transpose=True)
    assert (list(frame.index), list(frame)) == (list("abcde"), ["mean", "max"])


def test_a_name_or_a_category_may_be_such_a_word(read, table):
    table.loc[39, "sample"] = "Max"
    table.insert(0, "quality", ["good", "average"] * 19 + ["good", "total"])
    assert len(read(table).X) == 40


@pytest.mark.parametrize("statistic", ["mean", "sum", "std"])
def test_a_computed_row_is_named_whatever_its_label(read, table, statistic):
    table.loc[40] = ["keskiarvo", *table.iloc[:, 1:].agg(statistic).round(3)]
    with pytest.raises(ValueError, match="'keskiarvo', from line 42"):
        read(table)


def test_a_last_row_of_zeros_is_no_summary_of_rare_flags(write):
    flags = np.zeros((6000, 4), int)
    flags[0] = 1
    flags[31::1000] = 1
    text = "a,b,c,d\n" + "\n".join(",".join(map(str, row)) for row in flags)
    assert len(read_data(write(text))) == 6000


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
    matrix.loc["Total"], matrix.loc["SD"] = (matrix.sum(), matrix.std()) if computed else (7, 9)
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


def test_row_names_beside_an_id_are_no_feature(read, table):
    table.insert(0, "", "r" + table["sample"])
    assert list(read(table).X) == ["gene", "dose"]
