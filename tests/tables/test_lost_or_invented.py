"""Files in which a patient could be lost or invented in silence, each beside its harmless twin."""

import numpy as np
import pandas as pd
import pytest
from cohort import IDS, turned, upright, with_row

from spinn_keras.cli.training_data import read_training_data
from spinn_keras.tables import read_data

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def test_ditto_marks_swallow_no_rows(write):
    ditto = write('id\tarm\tx\nS1\tcase\t1\nS2\t"\t2\nS3\t"\t3\nS4\tctrl\t4\n')
    with pytest.raises(ValueError, match="line 3: the quoted text would take in the next row"):
        read_data(ditto, id="id", drop=["arm"])
    remark = write('id,remark,x\nS1,"pale, cold\ntired, sore",1\nS2,well,2\n')
    assert read_data(remark, id="id", drop=["remark"]).x.to_dict() == {"S1": 1, "S2": 2}


def test_rows_with_no_id_are_in_doubt_if_one_is_at_an_end(levels):
    halfway = with_row(levels, "", levels.iloc[3] + 0.1, 10)
    assert len(upright(halfway)) == 21
    both = with_row(halfway, "", levels[10:].mean(), 21)
    with pytest.raises(ValueError, match=r"drop_samples=\[''\]"):
        upright(both)
    np.testing.assert_array_equal(upright(both, drop_samples=[""]), levels)


@pytest.mark.parametrize("name", ["", "North"])
@pytest.mark.parametrize("statistic", ["sum", "mean"])
@pytest.mark.parametrize("group", [slice(8), slice(8, 20)], ids=["above", "below"])
def test_a_subtotal_amid_the_rows_is_in_doubt(levels, name, statistic, group):
    table = with_row(levels, name, levels[group].agg(statistic).round(3), 8)
    with pytest.raises(ValueError, match=f"no sample: '{name}', from line 10"):
        upright(table)
    np.testing.assert_array_equal(upright(table, drop_samples=[name]), levels)


@pytest.mark.parametrize("site", ["north", "site 1"])
def test_a_subtotal_with_no_id_may_name_its_group(levels, site):
    table = with_row(levels, "", levels[:8].sum(), 8)
    table.insert(0, "site", [site] * 9 + ["south"] * 12)
    with pytest.raises(ValueError, match=f"no sample: '{site}', from line 10"):
        upright(table)


def test_a_patient_with_no_id_and_the_usual_scores_is_no_subtotal(levels):
    scores = (levels / 3).round()
    assert len(upright(with_row(scores, "", scores[:8].median().round(), 8))) == 21


def test_a_repeated_header_of_numbers_is_no_patient(levels):
    spectra = levels.set_axis(range(400, 430), axis=1)
    with pytest.raises(ValueError, match="no sample: 'id', from line 12"):
        upright(with_row(spectra, "id", spectra.columns.tolist(), 10))


@pytest.mark.parametrize("place", [0, 20])
def test_an_unnumbered_row_at_an_end_is_judged_by_its_values(levels, place):
    with pytest.raises(ValueError, match="no sample: 'LOD'"):
        upright(with_row(levels, "LOD", np.linspace(0, 1, 30), place))
    assert len(upright(with_row(levels, "Pilot", levels.iloc[3] + 0.1, place))) == 21


def test_a_gene_may_be_named_like_an_id(levels):
    counts = (levels * 100).round().rename(columns={"G0": "patient_id", "G15": "Eid"})
    assert turned(counts).columns.tolist() == counts.columns[1:].tolist()


def test_a_patient_may_begin_with_a_hash_where_the_file_is_not_of_qiime(write):
    text = "sample-id,x\nS1,1.5\n#2,2.5\nS3,2\n"
    assert read_data(write(text), id="sample-id").index.tolist() == ["S1", "#2", "S3"]


def test_a_gap_in_a_leading_outcome_is_no_missing_id(levels, parse):
    levels.insert(0, "y", [*levels.G0[1:], None])
    levels.to_csv("data.csv", index=False)
    assert len(read_training_data(parse("data.csv --target y")).X) == 19


@pytest.mark.parametrize("read", [upright, turned])
@pytest.mark.parametrize("name", ["N-{}", "SD-{}", "TCGA-Q1-A5R{}", "TCGA-CV-709{}"])
def test_a_patient_with_few_mutations_is_no_minimum(levels, read, name):
    flags = (levels > levels.quantile(0.9)).astype(int)
    flags.iloc[-1] = 0
    flags.index = [*IDS[:17], *map(name.format, range(3))]
    assert read(flags).index.tolist() == flags.index.tolist()


@pytest.mark.parametrize("outcome", [[0, 1] * 10, [1] * 17 + [0] * 3])
def test_a_label_of_zero_is_no_minimum(levels, outcome):
    levels.index = [*IDS[:17], "N-1", "N-2", "N-3"]
    pd.Series(outcome, levels.index, name="y").to_csv("y.csv", index_label="id")
    assert turned(levels, labels="y.csv").y.tolist() == outcome


def test_a_minimum_of_flags_is_in_doubt_unless_it_follows_their_mean(levels):
    flags = (levels > levels.quantile(0.9)).astype(int)
    with pytest.raises(ValueError, match="no sample: 'Min'"):
        upright(with_row(flags, "Min", flags.min(), 20))
    assert len(upright(pd.concat([flags, flags.agg(["mean", "min"])]))) == 20


@pytest.mark.parametrize("read", [upright, turned])
@pytest.mark.parametrize("name", ["Group 1 mean", "Mean group 2", "D7_mean", "Geomean"])
def test_the_mean_of_a_numbered_group_is_in_doubt(levels, read, name):
    with pytest.raises(ValueError, match=f"no sample: '{name}'"):
        read(with_row(levels, name, levels[::2].mean(), 20))


def test_the_total_of_a_numbered_group_is_in_doubt(levels):
    changes = levels - levels.mean()
    with pytest.raises(ValueError, match="no sample: 'Site 1 total'"):
        upright(with_row(changes, "Site 1 total", changes[:2].sum(), 2))


def test_a_total_of_the_features_may_come_first(levels):
    levels.insert(0, "Total", levels.sum(axis=1))
    assert turned(levels).columns.tolist() == levels.columns[1:].tolist()


@pytest.mark.parametrize("place", [0, 30])
def test_a_gene_with_few_mutations_is_no_minimum(levels, place):
    flags = (levels > levels.quantile(0.9)).astype(int)
    flags.insert(place, "MAX", [0] * 19 + [1])
    assert turned(flags).columns.tolist() == flags.columns.tolist()


def test_no_flag_is_advised_that_would_drop_every_row(levels):
    with_row(levels, "", levels.mean(), 20).to_csv("data.csv", index=False)
    with pytest.raises(ValueError, match=r"from line 22\. Delete it, or else pass `keep_samples"):
        read_data("data.csv")
