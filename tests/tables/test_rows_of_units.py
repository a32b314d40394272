"""A row of units or dashes is skipped, and a patient who looks like one is not."""

import numpy as np
import pytest
from cohort import IDS, upright, with_row

from spinn_keras.tables import read_data

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.mark.parametrize("first", ["Pilot,M,-,-", ",M,not reported,-", "Pilot,X,-,-"])
def test_a_first_patient_without_numbers_is_no_row_of_units(write, first):
    rest = "".join(f"S{j},{'FM'[j % 2]},{j % 5},{j % 3}\n" for j in range(12))
    assert len(read_data(write(f"id,sex,age,dose\n{first}\n{rest}"), id="id")) == 13


@pytest.mark.parametrize(
    "first", ["Ctrl,fail,fail,", "Pilot,QNS,clotted,", "Blank,nm,n/s,", ",fail,fail,Ctrl"]
)
def test_a_first_patient_with_words_for_numbers_is_named_and_never_skipped(write, first):
    rest = "".join(f"S{j},{j % 5},{j % 3},n{j % 2}\n" for j in range(12))
    with pytest.raises(ValueError, match=r"not a number, in column 'age', line 2"):
        read_data(write(f"id,age,dose,note\n{first}\n{rest}"), id="id")


@pytest.mark.parametrize(
    "units", ["Einheit,a,b", "ID,years,ng/mL", "text,[kg],-", "-,Jahre,Punkte"]
)
def test_a_row_of_units_shows_itself_by_its_name_or_its_units(write, units):
    rest = "".join(f"S{j},{j % 5},{j % 3}\n" for j in range(12))
    with pytest.warns(UserWarning, match="Skipped line 2"):
        assert len(read_data(write(f"id,age,dose\n{units}\n{rest}"), id="id")) == 12


def test_a_rule_in_every_column_is_no_patient_wherever_it_stands(write):
    text = "id,sex,age\na,F,1\n---,---,---\nb,M,2\n===,===,===\n"
    assert read_data(write(text), id="id").index.tolist() == ["a", "b"]


def test_the_second_header_of_firehose_is_no_gene(levels, write):
    top = "\t".join(["Hybridization REF", *IDS]) + "\ngene_id" + "\tnormalized_count" * 20 + "\n"
    name = write(top + levels.T.to_csv(sep="\t", header=False))
    np.testing.assert_array_equal(read_data(name, transpose=True), levels)


@pytest.mark.parametrize("unit", ["ppm", "a.u.", "Ct", "Peak area"])
def test_a_named_row_of_an_instruments_units_is_no_patient(levels, unit):
    assert len(upright(with_row(levels, "Name", [unit] * 30, 0))) == 20
    with pytest.raises(ValueError, match=r"line 2\. If that row only describes the columns"):
        upright(with_row(levels, "Name", ["Glucose"] * 30, 0))
