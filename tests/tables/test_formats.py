import gzip
import re
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
from openpyxl.chart import BarChart

from spinn_keras.cli.main import with_flags
from spinn_keras.cli.training_data import read_training_data
from spinn_keras.tables import read_data, unpacking, write_table

CLEAN = "id,gene a,dose,sex\n01,1.5,-2,F\n02,,3,M\n03,0.25,1e3,\n"
EXPECTED = pd.DataFrame(
    {"gene a": [1.5, np.nan, 0.25], "dose": [-2, 3, 1e3], "sex": pd.Categorical(["F", "M", None])},
    index=pd.Index(["01", "02", "03"], name="id"),
)
FORMS = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "quoted decimal commas": re.sub(r"(\d)\.(\d+)", r'"\1,\2"', CLEAN),
    "windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "empty rows": "\n" + CLEAN.replace("\n", "\n,,,\n\n"),
    "spaces": CLEAN.replace("F", '"F"').replace(",", " , ").replace("\n", " \n"),
    "title": "Study 12\n\nExported,Monday\n" + CLEAN,
    "padded title": "Study 12,,,\n" + CLEAN,
    "title as wide as the header of R": "Study 12, by Ann, 2024\n" + CLEAN,
    "trailing separators": CLEAN.replace("\n", ",\n").replace("sex,", "sex"),
    "spelled gaps": CLEAN.replace(",,", ",None,").replace(",\n", ",N/A\n"),
    "errors of a spreadsheet": CLEAN.replace(",,", ",#DIV/0!,").replace(",\n", ",#WERT!\n"),
    "units": CLEAN.replace("sex\n", "sex\n,mg/L,(g),\n"),
    "dashes": CLEAN.replace("sex\n", "sex\n---,------,----,---\n"),
    "two rows of units": CLEAN.replace("sex\n", "sex\nCode,ELISA,scale,text\nUnit,%,-,-\n"),
    "comments and a footnote": CLEAN.replace("02,", "# checked\n02,") + "Source: our lab\n",
    "rules": CLEAN.replace("sex\n", "sex\n=======\n") + "-------\n",
    "gaps of the archives": CLEAN.replace(",,", ",not collected,").replace(",\n", ",#Н/Д\n"),
    "typeset minus": CLEAN.replace("-", "−"),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_clean_result(write, form):
    pd.testing.assert_frame_equal(read_data(write(FORMS[form], "data.csv.gz"), id="id"), EXPECTED)


@pytest.mark.parametrize("separator", [" ", "\t"])
def test_the_header_of_r_is_one_cell_short(write, separator):
    name = write('"a" "b"\n"r1" 1 2\n"r2" 3 NA\n'.replace(" ", separator))
    assert read_data(name, id="")["a"].to_dict() == {"r1": 1, "r2": 3}


def test_a_mark_in_every_name_is_no_separator(write):
    frame = read_data(write("gene,s1\nA|1,5\nB|2,6\n"), transpose=True)
    assert frame.to_dict("index") == {"s1": {"A|1": 5, "B|2": 6}}


def test_numbers_are_read_to_the_last_bit(write):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 2)), columns=["a", "b"])
    np.testing.assert_array_equal(read_data(write(frame.to_csv(index=False))), frame)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "no header"),
        ("a,b\n", "no rows"),
        ("a\n1,5\n2,5\n", "2 cells in line 2, but 1 in its header"),
        ("0,0\n1,2\n", "needs a header"),
        ("a,b,c\n1,2,3\n4,5\n6,7,8\n", "2 cells in line 3, but 3 in its header"),
        ("a,b\n1,2\n4,5,6\n7,8\n", "3 cells in line 3, but 2 in its header"),
        ('a,b\n1,"x\n2,y\n', "not closed, or a cell that is too long, in line 2"),
        ('a,b\n1,"5"x"\n2,y\n', "not closed, or a cell that is too long, in line 2"),
        ("a,b\nx,1\ny,2\nTotal,7\n", "no sample: 'Total', from line 4"),
        ('a,b\n1,"x\n2,"y\n3,z\n', "not closed, or a cell that is too long, in line 2"),
        ("a;b\n1,5;2\n1.234;3\n", "'1.234', which is not a number, in column 'a', line 3"),
        ("a;b\n1,5;1.234\n2,5;3.456\n", "'1.234', which is not a number, in column 'b', line 2"),
        ('a,b\n"1,234",5\n"2,345",1\n', "a decimal or a thousands separator"),
        ('a,b\n"1,234.5",0.5\n"2,34.5",1\n', "'2,34.5', which is not a number"),
        (
            'Title\n\na,b\n"x\ny",1\nz,oops\n',
            "'oops', which is not a number, in column 'b', line 6",
        ),
    ],
)
def test_a_fault_is_named(write, text, cause):
    with pytest.raises(ValueError, match=re.escape(cause)):
        read_data(write(text))


@pytest.mark.parametrize(
    ("separator", "cells"),
    [
        (",", ['"1,234.5"', '"1,234,567"', "12"]),
        (",", ['"1.234,5"', '"1.234.567"', "12"]),
        ("\t", ["1234.5", "12,34,567", "12.0"]),
        (";", ["1.234,5", "1.234.567", "12"]),
        (";", ["1\u00a0234,5", "1\u2009234 567", "12"]),
        (";", ["1'234.5", "1'234'567", "12"]),
    ],
)
def test_thousands_are_read_where_the_file_shows_its_marks(write, separator, cells):
    rows = "".join(f"s{row}{separator}{cell}\n" for row, cell in enumerate(cells))
    assert read_data(write(f"id{separator}a\n{rows}"), id="id").a.tolist() == [1234.5, 1234567, 12]


def test_blocks_keep_spellings_and_lines(write, monkeypatch):
    monkeypatch.setattr(unpacking, "BLOCK_BYTES", 30)
    rows = "".join(f'{row}.5,2,0{row % 2},"two\nlines"\n' for row in range(20))
    name = write(f"a,b,c,d\n{rows}1,2,x,y\n")
    assert read_data(name, text="c").c.tolist() == ["00", "01"] * 10 + ["x"]
    with pytest.raises(ValueError, match="'x', which is not a number, in column 'c', line 42"):
        read_data(name)


@pytest.mark.parametrize("end", ["\n", "\r\n"])
@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ('"x","y"', ["x", "y"]),
        ('"x, y","a ""b"", c"', ["x, y", 'a "b", c']),
        ('5" wide,3" high', ['5" wide', '3" high']),
        ('5" wide,"x,y"', ['5" wide', "x,y"]),
        ('x, "y,z"', ["x", "y,z"]),
        ('"x\ny",z', ["x\ny", "z"]),
    ],
)
def test_a_quote_encloses_a_cell_only_at_its_start(write, cells, expected, end):
    found = read_data(write(f"n,a,b{end}1.5,{cells}{end}2.5,{cells}"), text=["a", "b"])
    assert found.to_numpy().tolist() == [[1.5, *expected], [2.5, *expected]]


def test_python_hears_every_note_of_the_command(parse):
    Path("data.csv").write_text("Study\ny,größe,sex\n0.5,1,F\n\n0.7,,M\n0.1,4,F\n", "cp1252")
    with pytest.warns(UserWarning) as caught:
        read_data("data.csv")
    heard = [
        with_flags(each.message).replace("data.csv has", "The training set has") for each in caught
    ]
    assert heard == read_training_data(parse("data.csv --target y")).notes and len(heard) == 5


@pytest.mark.parametrize("mark", ".,")
def test_a_mark_that_may_group_thousands_is_not_guessed(write, mark):
    name = write(f"a;b\n1{mark}234;5\n12{mark}500;6\n")
    with pytest.raises(ValueError, match=r"`decimal=','` or `decimal='\.'`"):
        read_data(name)
    assert read_data(name, decimal=mark)["a"].tolist() == [1.234, 12.5]


@pytest.mark.parametrize(
    ("name", "data", "cause"),
    [
        ("a.csv", CLEAN.encode("utf-16-le"), "pass `encoding`"),
        ("a.csv.gz", gzip.compress(CLEAN.encode())[:-9], "damaged"),
        ("a.parquet", b"PAR1\x15" + CLEAN.encode(), "damaged"),
        ("a.xlsx", b"PK\x03\x04" + CLEAN.encode(), "damaged"),
        ("a.h5ad", b"\x89HDF" + CLEAN.encode(), "damaged"),
        ("a.xls", b"<html><table><tr><td>a,b</td></tr>\n1,2</table>", "web page"),
        ("a.xls", Path(__file__).with_name("cut_short.xls").read_bytes(), "damaged"),
    ],
    ids=lambda value: "bytes" if isinstance(value, bytes) else None,
)
def test_other_bytes_are_refused(name, data, cause):
    Path(name).write_bytes(data)
    with pytest.raises(ValueError, match=cause):
        read_data(name)


@pytest.mark.parametrize("name", ["data.xls", "data.csv.gz", "data.parquet", "data"])
def test_the_content_counts_and_not_the_name(name):
    Path(name).write_text(FORMS["tabs"])
    pd.testing.assert_frame_equal(read_data(name, id="id"), EXPECTED)
    EXPECTED.to_excel("book.xlsx")
    Path(name).write_bytes(gzip.compress(Path("book.xlsx").read_bytes()))
    pd.testing.assert_frame_equal(read_data(name, id="id"), EXPECTED)


def test_another_encoding_is_noted_and_can_be_named(parse):
    Path("data.csv").write_text("y,доза\n0.5,1\n0.7,2\n0.1,4\n", "cp1251")
    assert "pass --encoding" in read_training_data(parse("data.csv --target y")).notes[0]
    assert read_data("data.csv", encoding="cp1251").columns[1] == "доза"
    with pytest.raises(ValueError, match="no text encoding named 'cp99'"):
        read_data("data.csv", encoding="cp99")


@pytest.mark.parametrize(("name", "encoding"), [("年齢", "iso2022_jp"), ("나이", "iso2022_kr")])
def test_an_encoding_that_escapes_from_ascii_is_found_and_noted(name, encoding):
    Path("data.csv").write_text(f"y,{name}\n0.5,1\n0.7,2\n", encoding)
    with pytest.warns(UserWarning, match="(?i)read as iso.?2022"):
        assert read_data("data.csv").columns[1] == name


def test_an_accent_far_down_a_file_of_excel_is_found(monkeypatch):
    monkeypatch.setattr(unpacking, "BLOCK_BYTES", 64)
    Path("data.csv").write_text("a,b\n" + "1,x\n" * 100 + "2,é\n", "cp1252")
    assert read_data("data.csv").b.iloc[-1] == "é"


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
@pytest.mark.parametrize("block_bytes", [21, 1 << 20])
def test_a_byte_order_mark_names_the_encoding(monkeypatch, encoding, block_bytes):
    monkeypatch.setattr(unpacking, "BLOCK_BYTES", block_bytes)
    Path("data.csv").write_bytes(f"\ufeff{CLEAN}".encode(encoding))
    pd.testing.assert_frame_equal(read_data("data.csv", id="id"), EXPECTED)


def test_a_folder_of_parquet_parts_is_one_table():
    Path("data").mkdir()
    Path("data/_SUCCESS").touch()
    EXPECTED[:2].to_parquet("data/part-0.parquet")
    EXPECTED[2:].to_parquet("data/part-1.parquet")
    pd.testing.assert_frame_equal(read_data("data", id="id"), EXPECTED)
    EXPECTED[["dose"]].to_parquet("data/part-2.parquet")
    with pytest.raises(ValueError, match="different columns"):
        read_data("data", id="id")


def test_parquet_keeps_its_index_and_its_types():
    stored = EXPECTED.assign(stage=pd.Categorical([1, 2, 1]), small=np.float32([0.1, 0.2, 0.3]))
    stored.to_parquet("data.parquet")
    expected = stored.assign(stage=pd.Categorical(["1", "2", "1"])).astype({"small": float})
    pd.testing.assert_frame_equal(read_data("data.parquet", id="id"), expected, check_exact=True)


def test_a_workbook_with_several_sheets_needs_one_named():
    with pd.ExcelWriter("data.xlsx") as book:
        pd.DataFrame().to_excel(book, sheet_name="Empty")
        EXPECTED.to_excel(book, sheet_name="Values", startrow=2, startcol=1)
    pd.testing.assert_frame_equal(read_data("data.xlsx", id="id"), EXPECTED)
    with pd.ExcelWriter("data.xlsx", mode="a") as book:
        pd.DataFrame({"a": [1, 2, "?!"]}).to_excel(book, sheet_name="Bad", startrow=1, index=False)
    with pytest.raises(ValueError, match=r"'Values', 'Bad'\. Choose one with `sheet`"):
        read_data("data.xlsx")
    with pytest.raises(ValueError, match="Did you mean 'Values'"):
        read_data("data.xlsx", sheet="values")
    with pytest.raises(ValueError, match="column 'a', row 5"):
        read_data("data.xlsx", sheet="Bad")
    pd.testing.assert_frame_equal(read_data("data.xlsx", id="id", sheet="Values"), EXPECTED)


@pytest.mark.parametrize(
    "notes",
    [
        [["Read this before you start"], ["Doses are in mg."]],
        [["Author", "Lab 4"], ["Version", 2], ["Status", "final"]],
        [[row, "What this column holds"] for row in range(12)],
    ],
)
def test_a_sheet_of_notes_is_passed_over(notes):
    with pd.ExcelWriter("data.xlsx") as book:
        pd.DataFrame(notes).to_excel(book, sheet_name="About", header=False, index=False)
        EXPECTED.to_excel(book, sheet_name="Values")
    with pytest.warns(
        UserWarning, match="sheet 'Values' of data.xlsx, and not the notes in 'About'"
    ):
        pd.testing.assert_frame_equal(read_data("data.xlsx", id="id"), EXPECTED)


def test_a_chart_sheet_and_an_escaped_line_end_are_passed_over():
    book = openpyxl.Workbook()
    book.active["A1"], book.active["A2"] = "dose_x000D_", 1
    book.create_chartsheet().add_chart(BarChart())
    book.save("data.xlsx")
    assert read_data("data.xlsx").to_dict("list") == {"dose": [1]}


@pytest.mark.parametrize("name", ["a.csv.gz", "a.csv.zip", "a.xlsx", "a.parquet"])
@pytest.mark.parametrize(("width", "n_columns"), [(2000, 1), (1, 50)], ids=["bytes", "cells"])
def test_the_limit_is_the_memory_that_the_unpacked_file_needs(monkeypatch, name, width, n_columns):
    frame = pd.DataFrame({"a": [f"{row:x<{width}}" for row in range(100)]})
    frame = frame.assign(**{f"b{j}": 0 for j in range(n_columns)})
    kind = {".xlsx": "excel", ".parquet": "parquet"}.get(Path(name).suffix, "csv")
    getattr(frame, f"to_{kind}")(name, index=False)
    assert Path(name).stat().st_size < 100_000 and len(read_data(name, id="a")) == 100
    monkeypatch.setattr(unpacking, "available_memory", lambda: 100_000)
    with pytest.raises(ValueError, match=r"too large: reading it needs .* is free"):
        read_data(name, id="a")


def test_one_far_cell_is_refused_before_the_sheet_is_reserved():
    book = openpyxl.Workbook()
    book.active["A1"], book.active["XFD1048576"] = "a", 1
    book.save("data.xlsx")
    with pytest.raises(ValueError, match="too large"):
        read_data("data.xlsx")


def test_an_archive_holds_one_table_beside_what_the_finder_adds():
    with zipfile.ZipFile("data.zip", "w") as archive:
        archive.writestr("a.csv", CLEAN)
        archive.writestr("__MACOSX/._a.csv", "junk")
    pd.testing.assert_frame_equal(read_data("data.zip", id="id"), EXPECTED)
    with zipfile.ZipFile("data.zip", "a") as archive:
        archive.writestr("b.csv", CLEAN)
    with pytest.raises(ValueError, match="just one file"):
        read_data("data.zip")


def test_written_text_is_no_formula():
    frame = pd.DataFrame({"=a": ["=1+1", "-2"], "b": pd.Categorical(["@x", "+"]), "c": [-1, 2]})
    write_table(frame, "out.csv")
    assert Path("out.csv").read_text("utf-8").split() == ["'=a,b,c", "'=1+1,'@x,-1", "-2,+,2"]


def test_a_lone_carriage_return_stays_in_its_cell():
    write_table(pd.DataFrame({"a\r=1+1": ["b\r=2"], "c": [0.5]}), "out.csv")
    assert pd.read_csv("out.csv").to_dict("list") == {"a\r=1+1": ["b\r=2"], "c": [0.5]}


def test_reading_needs_no_tensorflow():
    code = "import sys, spinn_keras.cli.training_data, spinn_keras.cli.prediction_data\n"
    subprocess.run([sys.executable, "-c", code + "assert 'keras' not in sys.modules"], check=True)


@pytest.mark.parametrize(
    "text",
    [
        "k;j,a,b,c\nx;1,0.5,2,3\ny;2,1,2,3\n",
        'id,a,b,c\n"3,1",0.5,2,3\n"4,2",1,2,3\n',
        "id;a, kg;b, cm;c, s\nx;0,5;2,0;3,0\ny;1,0;2,0;3,0\n",
    ],
)
def test_separators_inside_names_do_not_mislead(write, text):
    table = read_data(write(text), id=re.match("k;j|id", text)[0])
    assert table.to_numpy().tolist() == [[0.5, 2, 3], [1, 2, 3]]


def test_a_title_as_wide_as_the_header_is_named(write):
    with pytest.raises(ValueError, match="It is in line 2: if that is the header"):
        read_data(write("My study,May,draft\nid,a,b\nx,1,2\ny,3,4\n"), id="id")


def test_quotes_that_are_not_doubled_do_not_stop_a_matrix(write):
    name = write('gene\tabout\ts1\ts2\nA\t"the "big" one"\t1\t2\nB\t"small"\t3\t4\n')
    assert read_data(name, transpose=True).to_dict("list") == {"A": [1, 2], "B": [3, 4]}
