"""Which row of a file is its header, and whether it has one."""

import numpy as np
import pytest
from cohort import IDS

from spinn_keras.tables import read_data

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.mark.parametrize("transpose", [False, True])
@pytest.mark.parametrize("counts", [False, True])
@pytest.mark.parametrize("numbered", [False, True])
def test_a_first_row_of_data_is_no_header(levels, transpose, counts, numbered):
    table = levels.T if transpose else levels
    table = (table * 1000).round() if counts else table
    table = table if numbered else table.rename(lambda name: "x" * int(name[1:]) + "y")
    table.to_csv("data.csv", header=False)
    with pytest.raises(ValueError, match="needs a header"):
        read_data("data.csv", transpose=transpose)


@pytest.mark.parametrize(
    "names",
    [
        np.linspace(7, 9, 30).round(3),
        np.random.default_rng(0).uniform(100, 900, 30).round(2),
        np.random.default_rng(0).permutation(30),
    ],
    ids=["wavelengths", "masses", "IDs"],
)
def test_numbers_may_be_names(levels, names):
    levels.set_axis(names, axis=1).rename_axis("sample").to_csv("data.csv")
    np.testing.assert_array_equal(read_data("data.csv", id="sample"), levels)


@pytest.mark.parametrize("n_samples", [1, 2, 5])
def test_htseq_may_add_an_attribute_of_the_genes(write, n_samples):
    counts = np.random.default_rng(0).poisson(50, (8, n_samples))
    rows = [[f"ENSG{j}", "ABCDEFGH"[j], *own] for j, own in enumerate(counts)]
    rows.append(["__no_feature", "", *[0] * n_samples])
    body = "".join("\t".join(map(str, row)) + "\n" for row in rows)
    with pytest.raises(ValueError, match="needs a header"):
        read_data(write(body))
    found = read_data(write("\t".join(["", "", *IDS[:n_samples]]) + "\n" + body))
    assert found.index.tolist() == IDS[:n_samples]
    np.testing.assert_array_equal(found, counts.T)


def test_a_title_may_be_nearly_as_wide_as_the_table(write):
    text = "Study,Pilot\nOperator,Lab 4\nid,a,b\n" + "".join(f"{id},1.5,2\n" for id in IDS)
    assert read_data(write(text), id="id").shape == (20, 2)
