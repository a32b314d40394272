"""A row of units or dashes is skipped, and a patient who looks like one is not."""

import pytest

from spinn_keras.tables import read_data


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
