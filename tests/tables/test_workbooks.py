import re
import zipfile
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest

from spinn_keras.tables import read_data, unpacking

# The notes of the reader have tests of their own.
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

ROWS = [["id", "site", "a", "b"], ["p", "north", 1, 2], ["q", None, 3, None], ["r", "south", 5, 6]]
FILLED = {"site": ["north", "north", "south"], "a": [1, 3, 5], "b": [2, 3, 6]}


def workbook(rows, *merged, margin=0):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append([None] * margin + row)
    for cells in merged:
        book.active.merge_cells(cells)
    book.save("data.xlsx")
    return "data.xlsx"


def rewritten(name, pattern, replacement):
    with zipfile.ZipFile(name) as old, zipfile.ZipFile("new.xlsx", "w") as new:
        for member in old.namelist():
            new.writestr(member, re.sub(pattern, replacement, old.read(member).decode()))
    return "new.xlsx"


def open_document(rows):
    spaces = " ".join(
        f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"'
        for name in ("office", "table", "text")
    )
    with zipfile.ZipFile("data.ods", "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr(
            "content.xml",
            f"<office:document-content {spaces}><office:body><office:spreadsheet>"
            f'<table:table table:name="A">{rows}</table:table>'
            "</office:spreadsheet></office:body></office:document-content>",
        )
    return "data.ods"


def ods_cell(text, more=""):
    kind = 'office:value-type="string"' if text else ""
    return (
        f"<table:table-cell {kind} {more}>{text and f'<text:p>{text}</text:p>'}</table:table-cell>"
    )


def ods_row(*cells, times=1):
    return (
        f'<table:table-row table:number-rows-repeated="{times}">{"".join(cells)}</table:table-row>'
    )


@pytest.mark.parametrize(
    ("rows", "merged", "margin"),
    [
        (ROWS, ["B2:B3", "C3:D3"], 0),
        ([[], ["My study"], *ROWS], ["B2:E2", "C4:C5", "D5:E5"], 1),
        (
            [["id", "site", "Markers"], [None, None, "a", "b"], *ROWS[1:]],
            ["A1:A2", "B1:B2", "C1:D1", "B3:B4", "C4:D4"],
            0,
        ),
        ([ROWS[0], [], *ROWS[1:]], ["A1:A2", "B1:B2", "C1:C2", "D1:D2", "B3:B4", "C4:D4"], 0),
    ],
    ids=["in the data", "a title", "a header of two levels", "a tall header"],
)
def test_a_merged_cell_fills_its_range(rows, merged, margin):
    assert read_data(workbook(rows, *merged, margin=margin), id="id").to_dict("list") == FILLED


def test_a_merged_footnote_and_a_second_row_of_the_header_are_no_samples():
    rows = [[f"p{j}", j % 3, j % 4] for j in range(6)]
    with pytest.warns(UserWarning, match="'in mg'"):
        assert len(read_data(workbook([["id", "a", "b"], *rows, ["in mg"]], "A8:C8"), id="id")) == 6
    with pytest.raises(ValueError, match="header of merged cells in rows 1 to 2"):
        read_data(workbook([["id", "Day 0"], [None, 1, 2], *rows], "A1:A2", "B1:C1"))


def test_a_merged_cell_and_a_formula_in_an_open_document():
    header = ods_row(ods_cell("site"), ods_cell("a"))
    rows = ods_row(ods_cell("north", 'table:number-rows-spanned="2"'), ods_cell("1"))
    rows += ods_row("<table:covered-table-cell/>", ods_cell("2"))
    rows += ods_row(ods_cell("", 'table:number-columns-repeated="1024"'), times=1_000_000)
    assert read_data(open_document(header + rows)).site.tolist() == ["north", "north"]
    rows = ods_row(ods_cell("north"), ods_cell("", 'table:formula="of:=1+1"'))
    with pytest.raises(ValueError, match="no saved value, the first in column 'a', row 2"):
        read_data(open_document(header + rows))


def test_a_file_that_libreoffice_saved():
    """It has merged cells, formulas, four kinds of error, remarks, a link and a group of rows."""
    path, times = Path(__file__).with_name("libreoffice.ods"), ["date", "time", "dur"]
    found = read_data(path, id="id", drop=times, text="txt")
    assert found.index.tolist() == [f"p{row}" for row in range(6)]
    assert found.site.tolist() == ["north"] * 6 and found.b.tolist() == [1, 3, 5, 7, 9, 11]
    assert found.err.dropna().to_dict() == {"p2": 0.5, "p5": 0.5} and found["empty"].isna().all()
    assert found.loc["p1", ["flag", "pct", "txt"]].tolist() == [0, 0.12, "two  spaces\nand a line"]
    for name in times:
        with pytest.raises(ValueError, match=f"dates or times.*column {name!r}, row 2"):
            read_data(path, id="id", drop=[other for other in times if other != name])


def test_formulas_with_no_saved_value_are_named_if_they_are_read():
    name = workbook([["a", "b"], [1, "=A2*2"], [2, "=A3*2"]])
    empty_value = r"<v ?/>|<v></v>"
    for file in (name, rewritten(name, empty_value, "<v>0</v>")):
        for given in ({}, {"text": "b"}, {"id": "b"}):
            with pytest.raises(ValueError, match=r"2 formulas with no saved value.* 'b', row 2"):
                read_data(file, **given)
    assert read_data(name, drop="b").a.tolist() == [1, 2]
    assert read_data(rewritten(name, empty_value, "<v>7</v>")).b.tolist() == [7, 7]


@pytest.mark.parametrize(
    ("text", "times"),
    [("1", 1_048_576), ("x" * 1000, 100), ('<text:s text:c="1000"/>', 100)],
    ids=["rows", "text", "spaces"],
)
def test_a_small_open_document_that_repeats_itself_is_refused_unread(text, times):
    rows = ods_row(ods_cell(text, 'table:number-columns-repeated="16384"'), times=times)
    with pytest.raises(ValueError, match="too large"):
        read_data(open_document(rows))


def test_a_text_counts_once_for_each_cell_that_shares_it(monkeypatch):
    inline = r't="inlineStr"><is><t>x</t></is>'
    name = rewritten(workbook([["a"], *[["x"]] * 100]), inline, 't="s"><v>0</v>')
    with zipfile.ZipFile(name, "a") as archive:
        archive.writestr("xl/sharedStrings.xml", f"<sst><si><t>{'x' * 30_000}</t></si></sst>")
    monkeypatch.setattr(unpacking, "available_memory", lambda: 20_000_000)
    with pytest.raises(ValueError, match="too large"):
        read_data(name)


def test_tags_may_have_a_prefix_and_an_empty_text_is_a_saved_value():
    name = workbook([["a", "b"], [1, "=A2*2"], [2, "=4"]])
    with pytest.raises(ValueError, match=r"2 formulas with no saved value.* 'b', row 2"):
        read_data(rewritten(name, r"<(/?)(c|f|v)\b(?=[ >/])", r"<\1x:\2"))
    results = r'<c r="B2" t="str"><f>""</f><v/></c>\1<f t="shared"/><v>4</v></c>'
    saved = rewritten(name, r'<c r="B2".*?</c>(.*<c r="B3"[^>]*>).*?</c>', results)
    assert read_data(saved).b.isna().tolist() == [True, False]


@pytest.mark.parametrize(
    ("attributes", "shown", "expected"),
    [
        ('office:value-type="float" office:value="0" table:formula="of:=0"', ".", "0"),
        ('office:value-type="float" office:value="0" table:formula="of:=1/0"', "#DIV/0!", "gap"),
        ('table:formula="of:=x" xmlns:calc="calc" calc:value-type="error"', "Fehler:502", "gap"),
        ('table:formula="of:=&quot;&quot;"', "", "gap"),
        ('office:value-type="float" office:value="1234.5678"', "1.234,57", "1234.5678"),
        ('office:date-value="2024-01-02T10:00:00"', "2.1.", "2024-01-02 10:00:00"),
        ('office:value-type="boolean" office:boolean-value="true"', "WAHR", "True"),
    ],
)
def test_a_cell_of_an_open_document_gives_its_value_however_it_is_shown(
    attributes, shown, expected
):
    attributes += ' table:number-columns-repeated="2"'
    cell = f"<table:table-cell {attributes}><text:p>{shown}</text:p></table:table-cell>"
    rows = ods_row(*map(ods_cell, "abc")) + ods_row(ods_cell("x"), cell, times=2)
    found = read_data(open_document(rows), text=["b", "c"], keep_samples="x")
    assert found[["b", "c"]].fillna("gap").to_numpy().tolist() == [[expected] * 2] * 2


def test_the_values_kept_for_a_link_are_no_sheet():
    link = f"</table:table><table:table>{ods_row(ods_cell('1'), ods_cell('2'), times=3)}"
    rows = ods_row(ods_cell("a")) + ods_row(ods_cell("5"), times=2)
    assert read_data(open_document(rows + link)).a.tolist() == [5, 5]


@pytest.mark.parametrize("words", [["AA", "AG", "GG"], ["not at all", "a little bit"]])
def test_a_wide_table_of_words_is_no_sheet_of_notes(words):
    with pd.ExcelWriter("data.xlsx") as book:
        answers = np.random.default_rng(0).choice(words, (8, 30))
        pd.DataFrame(answers).add_prefix("q").to_excel(book, sheet_name="Data", index=False)
        pd.DataFrame({"n": [4, 4]}).to_excel(book, sheet_name="Summary", index=False)
    with pytest.raises(ValueError, match="several sheets"):
        read_data("data.xlsx")


def test_a_codebook_and_a_hidden_sheet_are_passed_over(levels):
    with pd.ExcelWriter("data.xlsx", engine="openpyxl") as book:
        levels.to_excel(book, sheet_name="Data", index_label="id")
        codes = pd.DataFrame({"Variable": levels.columns, "Unit": "mg/dL"})
        codes.to_excel(book, sheet_name="Codes", index=False)
        levels[:3].to_excel(book, sheet_name="Lookup")
        book.sheets["Lookup"].sheet_state = "hidden"
    np.testing.assert_array_equal(read_data("data.xlsx", id="id"), levels)
    assert len(read_data("data.xlsx", sheet="Lookup")) == 3
