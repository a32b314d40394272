"""Below its first block Arrow converts a file, which must give what a look at each cell gives."""

import tracemalloc
import warnings

import numpy as np
import pandas as pd
import pytest

from spinn_keras._utils.frames import is_category, is_sparse
from spinn_keras.cli.training_data import read_training_data
from spinn_keras.tables import cells, grid, read_data, reading, unpacking

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

ROWS = [f"s{row},{row * 7 % 11}.5,{row % 5},{'FM'[row % 2]}" for row in range(60)]
CELLS = [
    *("", "NA", "n/a", ".", "-", "NAN", "-nan", "nan(ind)", "inf", "-Infinity", "1e999"),
    *("+1", "1.", ".5", "1E-3", "1e", "0x1F", "1_0", "1d3", "1f", "--1", "007", "9" * 20),
    *(" 2 ", "\t2", "−3", "1 234", "<LOD", "true", '"3"', '""', '"NA"', ' "4"', '"4" '),
]
LINES = [
    *("", " ", ",,,", "---,,,", "# checked", "Source: our lab", "s99,,,", "Mean,5.5,2,"),
    *("s99,1,2", "s99,1,2,F,3", "s99,1,2,F,", "s98,1,2\ns99,1,2,F,F", "s98,1,2,F\rs99,1,2,F"),
    *('"s,99",1,2,F', '"s\n99",1,2,F', '"s\r99",1,2,F', ' "s99",1,2, "F"', 's99" x,1,2,F'),
    *('s99,1,2,"F', 's99",1,2,"F', '"s99,1,2,"F"', " s99 ,1,2, F"),
]


def outcome(name, **given):
    with warnings.catch_warnings(record=True, action="always") as notes:
        try:
            return read_data(name, **given).to_csv(), [str(note.message) for note in notes]
        except ValueError as error:
            return str(error)


@pytest.fixture
def small_blocks(monkeypatch):
    """Gives a list that grows by each block that Arrow did not convert."""
    monkeypatch.setattr(unpacking, "BLOCK_BYTES", 150)
    parsed, parse = [], grid.Grid._parse
    monkeypatch.setattr(grid.Grid, "_parse", lambda own, n: parsed.append(n) or parse(own, n))
    return parsed


@pytest.mark.parametrize("end", ["\n", "\r\n"])
@pytest.mark.parametrize(("separator", "decimal"), [",.", "\t.", ";,"])
@pytest.mark.parametrize("ids", ["s{}", '"s,{}"'])
def test_arrow_converts_a_clean_file(write, small_blocks, ids, separator, decimal, end):
    values = np.random.default_rng(0).normal(size=(60, 3))
    values[::4, 1] = np.nan
    rows = [[ids.format(row), *map(repr, own)] for row, own in enumerate(values.tolist())]
    text = end.join(map(separator.join, [["id", *"abc"], *rows]))
    found = read_data(write(text.replace(".", decimal).replace("nan", "-")), id="id")
    np.testing.assert_array_equal(found, values)
    assert found.index[-1] == ids.format(59).strip('"') and small_blocks == [0]


@pytest.mark.parametrize("line", [*LINES, *(f"s99,{cell},2,F" for cell in CELLS)])
@pytest.mark.parametrize("row", [40, 60])
def test_an_odd_line_gives_the_same_far_down(write, request, line, row):
    name = write("\n".join(["id,a,b,sex", *ROWS[:row], line, *ROWS[row:]]))
    expected = outcome(name, id="id")
    parsed = request.getfixturevalue("small_blocks")
    assert outcome(name, id="id") == expected and len(parsed) <= 2


@pytest.mark.parametrize("cell", ["7", "NA", "2.5", "1e3", "+1", "3000000000", "0x1F", "0X1F"])
def test_whole_numbers_may_be_followed_by_others(write, request, cell):
    rows = [f"s{row},{cell if row == 40 else row * 7 % 11},{row % 5}" for row in range(80)]
    name = write("\n".join(["id,a,b", *rows]))
    expected = outcome(name, id="id")
    parsed = request.getfixturevalue("small_blocks")
    assert outcome(name, id="id") == expected and len(parsed) == 1 + ("x" in cell.lower())


def test_arrow_converts_a_cohort_in_larger_blocks(write, small_blocks, monkeypatch):
    monkeypatch.setattr(unpacking, "BLOCK_BYTES", 10_000)
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(20, 1100)).round(3))
    name = write(table.add_prefix("s").add_prefix("g", axis=0).to_csv())
    np.testing.assert_array_equal(read_data(name, transpose=True), table.T)
    assert small_blocks == [0]


def matrix(names):
    return "\n".join(["probe,s1,s2,s3", *(f"{name},1.5,0,2" for name in names)])


@pytest.mark.parametrize("form", ["g{}", "é{}", "ENSG{:011}.1", "{}" + "x" * 70])
def test_among_many_names_a_repeat_a_total_and_a_date_are_found(write, form):
    names = list(map(form.format, range(1500)))
    name = write(matrix([*names[:700], "N_unmapped", "1-Mar", names[3], *names[700:]]))
    with pytest.warns(UserWarning, match="1 feature into dates"):
        found = read_data(name, transpose=True)
    assert found.columns.tolist() == [*names[:700], "1-Mar", f"{names[3]} (2)", *names[700:]]


@pytest.mark.parametrize("place", [0, 700, 1499])
@pytest.mark.parametrize("cell", ["", "n/A", "x\nNA", "NA\n", "NAx"])
def test_a_pattern_says_of_many_cells_what_it_says_of_each(place, cell):
    many = [cell if row == place else "x" for row in range(1500)]
    assert cells.is_missing.among(many).tolist() == list(map(cells.is_missing, many))


@pytest.mark.parametrize("form", ["g{}", "cg{:08}", "chr1:{}:A:G"])
def test_distinct_names_need_no_hash_table(form):
    assert reading._surely_differ(pd.Index(map(form.format, range(50_000))))


@pytest.mark.skipif(pd.__version__ < "3", reason="Older ones hold text in Python's strings.")
def test_the_names_of_features_stay_in_arrow(write, monkeypatch):
    monkeypatch.setattr(unpacking, "BLOCK_BYTES", 1 << 16)
    name = write(matrix(f"cg{row:08}" for row in range(100_000)))
    tracemalloc.start()
    try:
        found = read_data(name, transpose=True)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    # A string of Python's would add 67 bytes to each feature.
    assert found.shape == (3, 100_000) and peak < 100 * 100_000


@pytest.mark.parametrize(
    ("dtype", "test"), [("category", is_category), (pd.SparseDtype(float, 0), is_sparse)]
)
def test_one_column_of_a_very_wide_table_has_its_own_dtype(dtype, test):
    table = pd.DataFrame(np.ones((2, 20_000)))
    assert not test(table).any()
    table[7] = table[7].astype(dtype)
    assert np.flatnonzero(test(table)).tolist() == [7]


@pytest.mark.parametrize("cell", ["-nan", "-nan(ind)"])
def test_the_nan_of_c_is_a_gap(write, cell):
    found = read_data(write(f"a,b\n1,2\n{cell},3\n4,5\n"))
    assert found.a.isna().tolist() == [False, True, False]


def test_a_comment_of_qiime_with_numbers_is_no_sample(write, small_blocks):
    rows = "\n".join(["sample-id,a,b,sex", *ROWS, "#s99,1,2,F"]).replace(",", "\t")
    assert len(read_data(write(rows), id="sample-id")) == 60


def test_a_wide_file_has_quotes_and_names_its_short_row(write):
    names, ids = [f"c{j}" for j in range(2000)], ["a,1", 'b "2"', "c3"]
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(3, 2000)), ids, names)
    text = table.rename_axis("id").to_csv(lineterminator="\r\n")
    pd.testing.assert_frame_equal(read_data(write(text), id="id"), table.rename_axis("id"))
    header, first, second, third = text.splitlines()
    with pytest.raises(ValueError, match="2,000 cells in line 3, but 2,001"):
        read_data(write("\n".join([header, first, second.rpartition(",")[0], third + ",1"])))


def test_each_of_several_files_is_parsed_once(write, parse, monkeypatch):
    parsed, arrange = [], reading.by_convention
    monkeypatch.setattr(reading, "by_convention", lambda file: parsed.append(0) or arrange(file))
    write("\n".join(["id,a,b,sex", *ROWS]), "rna.csv")
    write("\n".join(["id,c,d,site", *ROWS[::-1]]), "protein.csv")
    data = read_training_data(parse("rna.csv protein.csv --target b"))
    assert data.blocks == {"rna": ["a", "sex"], "protein": ["c", "d", "site"]} and len(parsed) == 2
    assert data.X.a.equals(data.X.c)


def test_a_wide_table_is_found_below_many_comments(write):
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(30, 8000)).round(2)).add_prefix("g")
    text = "".join(f"Step {step} of the export\n" for step in range(12)) + table.to_csv(index=False)
    pd.testing.assert_frame_equal(read_data(write(text)), table)


@pytest.mark.skipif(pd.__version__ < "3", reason="Older ones hold text in Python's strings.")
def test_the_header_of_a_wide_table_stays_in_arrow(write):
    rows = [["id", *(f"cg{j:08}" for j in range(100_000))]]
    rows += [[f"s{row}", *[f"{row}.25"] * 100_000] for row in range(8)]
    name = write("\n".join(map(",".join, rows)))
    tracemalloc.start()
    try:
        found = read_data(name, id="id")
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    # The numbers take 64 bytes a column, and each row of Python's strings would take as much.
    assert found.shape == (8, 100_000) and peak < 3 * 64 * 100_000


@pytest.mark.parametrize("space", [" ", "\t", "\u00a0", "\u3000"])
def test_a_space_around_one_of_many_ids_is_stripped(write, space):
    name = write("\n".join(["id,a,b,sex", *ROWS, f"s99{space},1,2,F"]))
    assert read_data(name, id="id").index[-1] == "s99"
