import argparse

import pytest

from spinn_keras.cli import data_flags
from spinn_keras.cli.main import with_flags
from spinn_keras.cli.prediction_data import prediction_columns, read_rows

NAMED = {
    "feature_names": ["stage", "g", "other"],
    "selected_features": ["stage", "g"],
    "categories": {"stage": ["1", "2"]},
    "columns": {"id": "sample"},
}
UNNAMED = {
    "selected_features": ["x2"],
    "selected_positions": [2],
    "n_features_in": 3,
    "columns": {},
}


def read(data, flags="", summary=NAMED):
    parser = argparse.ArgumentParser()
    data_flags.add_reading_flags(parser)
    options = parser.parse_args(flags.split(), argparse.Namespace(data=[data]))
    return prediction_columns(read_rows(options, summary), options, summary)


def test_only_the_selected_columns_are_read_and_as_the_model_types_them(write):
    X, ids = read(write("g,other,sample,stage\n1,inf,02,2.0\n,oops,02,NA\n"))
    assert X.to_csv(index=False).split() == ["stage,g", "2,1.0", ","]
    assert (ids.name, ids.tolist()) == ("sample", ["02", "02"])
    with pytest.raises(ValueError, match="'F', which is not a number, in column 'g', line 2"):
        read(write("g,stage\nF,1\n"))


def test_a_skipped_row_is_never_silent(write):
    with pytest.warns(UserWarning, match=r"1 empty row of data.csv \(line 3\)"):
        X, ids = read(write("g,stage\n1,1\n,\n2,2\n"))
    assert len(X) == 2 and ids is None


def test_a_sample_without_labels_is_still_predicted(write):
    write("sample,stage\n01,2\n09,1\n", "labels.csv")
    with pytest.warns(UserWarning, match="predicted with gaps for its columns: '02'"):
        X, ids = read(write("probe,02,01\ng,5,6\n"), "--transpose --labels labels.csv")
    assert X.to_csv(index=False).split() == ["stage,g", ",5.0", "2,6.0"]
    assert (ids.name, ids.tolist()) == ("sample", ["02", "01"])


@pytest.mark.parametrize(
    ("text", "flags", "advice"),
    [
        ("probe,01\ng,5\nstage,1\n", "", "pass --transpose"),
        ("sample,g\n01,5\n", "", "pass --labels"),
        ("sample,g,stage\n01,5,1\n", "--transpose", "leave out --transpose"),
    ],
)
def test_absent_columns_get_advice(write, text, flags, advice):
    with pytest.raises(ValueError) as caught:
        read(write(text), flags)
    assert advice in with_flags(caught.value)


def test_a_model_without_names_takes_columns_by_position(write):
    X, ids = read(write("id,a,b,c\nr,1,2,3\n"), "--id id", UNNAMED)
    assert X.to_dict("list") == {"x2": [3]} and ids.tolist() == ["r"]
    with pytest.raises(ValueError, match="has 4 columns"):
        read("data.csv", "", UNNAMED)
    with pytest.raises(ValueError, match="needs a header"):
        read(write("0.5,2,1\n3,4,5\n"), "", UNNAMED)
    with pytest.warns(UserWarning, match="read as names"):
        assert read(write("400.0,400.5,401.0\n3,4,5\n"), "", UNNAMED)[0].x2.tolist() == [5]
