import re

import numpy as np
import pandas as pd
import pytest

from spinn_keras.cli.training_data import read_training_data
from spinn_keras.tables import read_data, typed_columns

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def typed(values, **forced):
    return typed_columns(pd.DataFrame({"a": values}), "X", **forced)["a"]


@pytest.mark.parametrize(
    "values",
    [
        pd.array([1, None, 0], "Int64"),
        pd.array([True, None, False], "boolean"),
        pd.array([1, None, 0], "float[pyarrow]"),
        pd.array([" 1 ", None, "+0."], "string"),
        np.array([1, None, "0"], object),
        np.array([True, np.nan, False], object),
        ["TRUE", "NA", "false"],
        ["1.0", "-", ".0"],
    ],
)
def test_numbers_of_any_dtype_become_floats(values):
    pd.testing.assert_series_equal(typed(values), pd.Series([1, np.nan, 0], name="a"))


def test_none_is_a_label_beside_words_and_case_tells_genotypes_apart():
    column = typed(["None", " very\u00a0mild", "NA", "very mild", "AA", "Aa"])
    assert column.cat.categories.tolist() == ["AA", "Aa", "None", "very mild"]
    assert column.cat.codes.tolist() == [2, 3, -1, 3, 0, 1]


def test_one_label_has_one_spelling():
    column = typed(
        np.array([1, 1.0, "1", "1.00", "01", 10, 2.5, "2.50"], object), categorical=["a"]
    )
    assert column.tolist() == ["1", "1", "1", "1", "01", "10", "2.5", "2.5"]


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        (["1", "2", "high"], "'high', which is not a number, in column 'a', row 2. If the column"),
        (["1.2", "3.4", "low", "low", "low"], "'low', which is not a number"),
        (["12%", "15%", "12%"], "'12%', which is not a number"),
        (["1_000", "2"], "'1_000', which is not a number"),
        ([1 + 2j, 3j], "which is not a number"),
        ([1, np.inf], "infinite value (inf) in column 'a', row 1"),
        (["1", "-Inf"], "infinite value (-Inf)"),
        (pd.to_datetime(["2024-01-02", None]), "dates or times"),
        (pd.to_timedelta([1, 2], "D"), "dates or times"),
        (["01/02/2024", "03/02/2024"], "dates or times"),
        (["male", "Male", "Male"], "both 'Male' and 'male' in column 'a', row 0"),
        ([f"p{row}" for row in range(21)], "21 different labels"),
        ([f"p{row % 1001}" for row in range(4000)], "1,001 different labels"),
        ([[1], [2]], "more than one value"),
    ],
)
def test_what_is_neither_numbers_nor_categories_is_refused(values, cause):
    with pytest.raises(ValueError, match=re.escape(cause)):
        typed(values)


def test_a_forced_type_is_not_judged():
    assert typed([f"p{row}" for row in range(30)], categorical=["a"]).nunique() == 30
    assert typed([np.nan, np.nan], categorical=["a"]).dtype == "category"
    assert typed(pd.Categorical([3, 4]), numeric=["a"]).tolist() == [3, 4]
    with pytest.raises(ValueError, match="'F', which is not a number"):
        typed(["F", "M"], numeric=["a"])


def test_names_order_and_index_stay_and_typing_twice_changes_nothing():
    frame = pd.DataFrame({3: [1, 2], "s": ["F", "M"], "t": ["3", ""], "u": ["x", "y"]}, [7, 7])
    before, once = frame.copy(), typed_columns(frame, "X")
    assert once.columns.tolist() == [3, "s", "t", "u"] and once.index.tolist() == [7, 7]
    assert once.iloc[0].tolist() == [1, "F", 3, "x"]
    pd.testing.assert_frame_equal(typed_columns(once, "X"), once)
    pd.testing.assert_frame_equal(frame, before)


@pytest.mark.parametrize(
    ("values", "cause"),
    [(["M", "F", "m"], "'M' and 'm'"), (["Y", "y", "N"], "'Y' and 'y'"), (["02JAN2020"], "date")],
)
def test_clinical_codes_and_dates_do_not_pass_for_categories(values, cause):
    with pytest.raises(ValueError, match=cause):
        typed(values)


def test_long_columns_of_text_are_read_as_short_ones_are():
    short = pd.DataFrame({"a": [" 1.5", "NA", "−2", None], "b": ["x", "y ", "", "x"]})
    short["c"] = pd.Series([1, "2", None, 0.5], dtype=object)
    long = pd.concat([short] * 3000, ignore_index=True)
    expected = {"a": [1.5, np.nan, -2, np.nan], "b": pd.Categorical(["x", "y", None, "x"])}
    expected = pd.DataFrame(expected | {"c": [1, 2, np.nan, 0.5]})
    for frame in (short, long):
        pd.testing.assert_frame_equal(typed_columns(frame, "X")[:4], expected)


def test_a_decimal_comma_that_was_given_for_the_data_spares_the_labels(write):
    data, labels = write("id;x\na;1,234\nb;2,345\n"), write("id,y\na,2.125\nb,3.375\n", "y.csv")
    found = read_data(data, labels=labels, decimal=",")
    assert found.to_dict("list") == {"x": [1.234, 2.345], "y": [2.125, 3.375]}


@pytest.mark.parametrize("first", [2.125, 0.125])
def test_a_decimal_comma_that_was_given_for_the_labels_spares_the_data(write, parse, first):
    data = write(f"id\tx\na\t{first}\nb\t3.375\nc\t1.625\n", "x.tsv")
    labels = write("id;y\na;1,234\nb;2,345\nc;4,125\n", "y.csv")
    with pytest.warns(UserWarning, match="x.tsv has no number with the decimal mark ','"):
        found = read_data(data, labels=labels, decimal=",")
    assert found.to_dict("list") == {"x": [first, 3.375, 1.625], "y": [1.234, 2.345, 4.125]}
    both = read_training_data(parse("x.tsv y.csv --target y --decimal ,"))
    assert both.X.x.tolist() == found.x.tolist()


def test_a_decimal_comma_that_was_given_for_one_file_makes_its_points_thousands(write):
    assert read_data(write("id\tx\na\t2.125\nb\t375\n"), decimal=",").x.tolist() == [2125, 375]


@pytest.mark.parametrize(
    ("separator", "answers"),
    [(",", ["1,2", "3", "4,1"]), *((each, ["1,2", "3", "2,10", "2,4"] * 2) for each in ",;\t")],
)
def test_several_choices_in_one_answer_are_no_fraction(separator, answers):
    pd.DataFrame({"age": 40, "drugs": answers}).to_csv("data.csv", sep=separator, index=False)
    with pytest.raises(ValueError, match=r"'1,2', which is not a number.*categorical=\['drugs'\]"):
        read_data("data.csv")
    assert read_data("data.csv", categorical="drugs").drugs.tolist() == answers
    assert read_data("data.csv", decimal=",").drugs[0] == 1.2


@pytest.mark.parametrize("telling", ["2,2", "0,25", "36,6", "-1,5"])
def test_one_fraction_that_is_no_two_choices_shows_the_decimal_comma(write, telling):
    assert read_data(write(f'n,x\n1,"1,2"\n1,"{telling}"\n')).x[0] == 1.2


def test_the_numbers_of_a_sheet_do_not_settle_a_comma_in_its_text():
    pd.DataFrame({"x": [5.25, "5,125", 4.5]}).to_excel("data.xlsx", index=False)
    with pytest.raises(ValueError, match="a decimal or a thousands separator"):
        read_data("data.xlsx")
    assert read_data("data.xlsx", decimal=",").x.tolist() == [5.25, 5.125, 4.5]
    pd.DataFrame({"x": [5.25, "5,125.5", 4.5]}).to_excel("data.xlsx", index=False)
    assert read_data("data.xlsx").x.tolist() == [5.25, 5125.5, 4.5]


def test_a_few_codes_with_a_point_make_no_thousands_of_decimal_commas(write):
    text = "code;a;b\n1.1;1,990;2,125\n1.2;3,250;4,375\n"
    with pytest.raises(ValueError, match="a decimal or a thousands separator"):
        read_data(write(text), id="code")
