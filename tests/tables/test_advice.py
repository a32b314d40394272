"""One fault, worded for a caller in Python and for the command line."""

import pickle
import re
from pathlib import Path

import pandas as pd
import pytest

from spinn_keras import tables
from spinn_keras.cli.main import main, with_flags

NAMES = "y,full name\n" + "".join(f"{row},n{row}\n" for row in range(30))


@pytest.mark.parametrize(
    ("text", "given", "in_python", "as_flags"),
    [
        (
            NAMES,
            {},
            "pass `id='full name'`, or else `drop=['full name']`. If",
            "pass --id 'full name', or else --drop 'full name'. If",
        ),
        ("y,day\n1,2024-01-02\n", {}, "or pass `drop=['day']`.", "or pass --drop day."),
        ("a\n1\n2\nhigh\n", {}, "pass `categorical=['a']`.", "pass --categorical a."),
        ("a;b\n1,234;5\n", {}, "`decimal=','` or `decimal='.'`", "--decimal , or --decimal . "),
        ("a,,b\n1,r,1\n", {}, "pass `id=''`.", "pass --id ''."),
        ("g,s\nx,1\ny,2\n", {"drop": "y"}, "pass `transpose=True`.", "pass --transpose."),
        (
            "a,b\n1,2\n",
            {"labels": "labels.csv"},
            "`labels` joins by it: name another with `id`, or pass `transpose=True` if",
            "--labels joins by it: name another with --id, or pass --transpose if",
        ),
        # Only an argument is respelled, and never a cell that looks like one.
        ("a\n1\n2\n`id`\n", {}, "has '`id`'", "has '`id`'"),
    ],
)
def test_advice_names_arguments_or_flags(write, text, given, in_python, as_flags):
    write("sample,y\n1,2\n", "labels.csv")
    with pytest.raises(ValueError, match=re.escape(in_python)) as caught:
        tables.read_data(write(text), **given)
    assert "--" not in str(caught.value)
    assert as_flags in with_flags(caught.value)


def test_advice_survives_the_way_from_another_process(write):
    with pytest.raises(ValueError) as caught:
        tables.read_data(write(NAMES))
    copy = pickle.loads(pickle.dumps(caught.value))
    assert (str(copy), with_flags(copy)) == (str(caught.value), with_flags(caught.value))


def test_a_frame_is_mended_in_pandas():
    with pytest.raises(ValueError, match=r"or drop it\. .* give it the dtype 'category'\.$"):
        tables.typed_columns(pd.DataFrame({"day": ["2024-01-02"]}), "X")


@pytest.mark.filterwarnings("always")
def test_the_command_words_errors_and_warnings_with_flags(write, capsys):
    data = write("y,day\n1,2024-01-02\n2,2024-01-03\n3,2024-01-04\n")
    assert main(["fit", data, "--target", "y", "--out", "run"]) == 1
    warning, error = capsys.readouterr().err.splitlines()
    assert warning.endswith("If they are classes, pass --task classification.")
    assert error.endswith("--drop day. If the column holds categories, pass --categorical day.")


def test_the_readers_know_no_flags():
    sources = Path(tables.__file__).parent.glob("*.py")
    assert [file.name for file in sources if re.search(rb"--[a-z]", file.read_bytes())] == []
