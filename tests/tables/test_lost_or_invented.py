"""Files in which a patient could be lost or invented in silence, each beside its harmless twin."""

import numpy as np
import pandas as pd
import pytest

from spinn_keras.cli.training_data import read_training_data
from spinn_keras.tables import read_data

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

IDS = [f"S{row}" for row in range(1, 21)]


@pytest.fixture
def levels():
    rng = np.random.default_rng(0)
    values = rng.normal(8, 2, 30) + rng.normal(0, 0.5, (20, 30))
    return pd.DataFrame(values.round(3), IDS, [f"G{j}" for j in range(30)])


def upright(table, **given):
    table.rename_axis("id").to_csv("data.csv")
    return read_data("data.csv", id="id", **given)


def turned(table, **given):
    table.T.rename_axis("gene").to_csv("data.csv")
    return read_data("data.csv", transpose=True, **given)


def with_row(table, name, values, place):
    row = pd.DataFrame([values], [name], table.columns)
    return pd.concat([table[:place], row, table[place:]])


def test_ditto_marks_swallow_no_rows(write):
    ditto = write('id\tarm\tx\nS1\tcase\t1\nS2\t"\t2\nS3\t"\t3\nS4\tctrl\t4\n')
    with pytest.raises(ValueError, match="line 3: the quoted text would take in the next row"):
        read_data(ditto, id="id", drop=["arm"])
    remark = write('id,remark,x\nS1,"pale, cold\ntired, sore",1\nS2,well,2\n')
    assert read_data(remark, id="id", drop=["remark"]).x.to_dict() == {"S1": 1, "S2": 2}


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


@pytest.mark.parametrize("name", ["log2FC_D7_vs_D0", "start_hg38", "MS2 score"])
def test_a_column_that_is_numbered_unlike_the_samples_is_judged_by_its_values(levels, name):
    with pytest.raises(ValueError, match=f"no sample: '{name}'"):
        turned(with_row(levels, name, np.linspace(-1, 1, 30), 20))
    assert len(turned(with_row(levels, name, levels.iloc[3] + 0.1, 20))) == 21


def test_the_mean_of_an_arm_is_in_doubt(levels):
    with pytest.raises(ValueError, match="no sample: 'meanWT'"):
        turned(with_row(levels, "meanWT", levels[:10].mean(), 20))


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


def test_an_arm_is_not_left_out_for_its_name(levels):
    arms = pd.concat([levels[:6], levels[6:12] / 50])
    arms.index = [f"{arm}_{n}" for arm in ("Input", "FLAG") for n in range(1, 7)]
    with pytest.raises(ValueError, match="measure='all'"):
        turned(arms)
    assert len(turned(arms, measure="all")) == 12
    arms.index = [f"{kind} {n}" for kind in ("Intensity", "Peptides") for n in range(1, 7)]
    np.testing.assert_array_equal(turned(arms), levels[:6])


@pytest.mark.parametrize("id", ["S7", "Pilot"])
def test_a_patient_with_mostly_failed_wells_is_no_annotation(levels, write, id):
    failed = levels.rename({"S7": id}).astype(object)
    failed.loc[id, failed.columns[10:]] = "No Ct"
    labels = write("id,y\n" + "".join(f"{each},1\n" for each in failed.index), "y.csv")
    with pytest.raises(ValueError, match=f"'No Ct', which is not a number, in column '{id}'"):
        turned(failed, labels=None if id == "S7" else labels)


def test_a_gene_may_be_named_like_an_id(levels):
    counts = (levels * 100).round().rename(columns={"G0": "patient_id", "G15": "Eid"})
    assert turned(counts).columns.tolist() == counts.columns[1:].tolist()


def test_a_patient_may_begin_with_a_hash_where_the_file_is_not_of_qiime(write):
    text = "sample-id,x\nS1,1.5\n#2,2.5\nS3,2\n"
    assert read_data(write(text), id="sample-id").index.tolist() == ["S1", "#2", "S3"]


def test_the_second_header_of_firehose_is_no_gene(levels, write):
    top = "\t".join(["Hybridization REF", *IDS]) + "\ngene_id" + "\tnormalized_count" * 20 + "\n"
    name = write(top + levels.T.to_csv(sep="\t", header=False))
    np.testing.assert_array_equal(read_data(name, transpose=True), levels)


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


@pytest.mark.parametrize("counter", ["", "No."])
@pytest.mark.parametrize("ids", [IDS, range(500, 560, 3)], ids=["words", "numbers"])
@pytest.mark.parametrize(
    "files", ["x.csv y.csv", "x.csv --labels y.csv", "x.csv z.csv --labels y.csv"]
)
def test_files_are_not_joined_by_the_numbers_of_their_rows(parse, counter, ids, files):
    values = np.random.default_rng(0).normal(size=20).round(3)
    for seed, name in enumerate("xyz"):
        table = pd.DataFrame({"patient_id": ids, name: values}).sample(frac=1, random_state=seed)
        table.set_axis(range(1, 21)).to_csv(f"{name}.csv", index_label=counter)
    try:
        data = read_training_data(parse(f"{files} --target y"))
    except ValueError as error:
        assert "seems to number its rows. To join by 'patient_id'" in str(error)
        data = read_training_data(parse(f"{files} --target y --id patient_id"))
    np.testing.assert_array_equal(data.X.x, data.y)


def test_a_gap_in_a_leading_outcome_is_no_missing_id(levels, parse):
    levels.insert(0, "y", [*levels.G0[1:], None])
    levels.to_csv("data.csv", index=False)
    assert len(read_training_data(parse("data.csv --target y")).X) == 19


def test_a_few_samples_of_another_group_are_no_annotations(levels):
    normal = (levels[:3] / 50).rename(lambda id: f"Normal_{id[1:]}")
    assert len(turned(pd.concat([levels, normal]))) == 23


def test_labels_may_end_in_a_control_that_the_data_lack(levels, write):
    rows = "".join(f"{id},{5 + row / 10}\n" for row, id in enumerate(IDS))
    assert len(upright(levels, labels=write(f"id,y\n{rows}NTC,-40\n", "y.csv"))) == 20


def test_a_few_codes_with_a_point_make_no_thousands_of_decimal_commas(write):
    text = "code;a;b\n1.1;1,990;2,125\n1.2;3,250;4,375\n"
    with pytest.raises(ValueError, match="a decimal or a thousands separator"):
        read_data(write(text), id="code")


def test_a_partitioned_folder_of_parquet_is_one_table(levels):
    levels.assign(site=["north", "south"] * 10).to_parquet("data", partition_cols=["site"])
    assert read_data("data", id="").site.value_counts().to_dict() == {"north": 10, "south": 10}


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


def test_fractions_among_genotypes_and_a_rising_axis_are_in_doubt(levels):
    genotypes = (levels > levels.median()) + (levels > levels.quantile(0.8)).astype(int)
    with pytest.raises(ValueError, match="no sample: 'AF'"):
        turned(with_row(genotypes, "AF", genotypes[:9].mean() / 2, 0))
    spectra = levels - levels.mean()
    with pytest.raises(ValueError, match="no sample: 'Shift'"):
        turned(with_row(spectra, "Shift", np.linspace(-0.5, 0.5, 30), 0))
    assert len(turned(with_row(genotypes, "AF", genotypes.iloc[3], 0))) == 21


def test_a_leading_column_is_judged_by_its_values_where_no_name_has_a_number(levels):
    lines = levels.rename(lambda id: "line " + chr(64 + int(id[1:])))
    with pytest.raises(ValueError, match="no sample: 'pI'"):
        turned(with_row(lines * 1000, "pI", levels.iloc[0], 0))
    assert len(turned(lines)) == 20


def test_a_tagged_arm_is_no_column_of_flags(levels):
    arms = pd.concat([levels[:6], levels[6:12] / 50])
    arms.index = [f"{arm}_rep{n}" for arm in ("IgG", "FLAG") for n in range(1, 7)]
    with pytest.raises(ValueError, match="measure='all'"):
        turned(arms)
    arms[6:] = (arms[6:] > 0.16) * 1.0
    np.testing.assert_array_equal(turned(arms), levels[:6])


def test_a_total_of_the_features_may_come_first(levels):
    levels.insert(0, "Total", levels.sum(axis=1))
    assert turned(levels).columns.tolist() == levels.columns[1:].tolist()


@pytest.mark.parametrize("place", [0, 30])
def test_a_gene_with_few_mutations_is_no_minimum(levels, place):
    flags = (levels > levels.quantile(0.9)).astype(int)
    flags.insert(place, "MAX", [0] * 19 + [1])
    assert turned(flags).columns.tolist() == flags.columns.tolist()


@pytest.mark.parametrize("classes", [[1, 2], ["Endogenous", "Housekeeping"]])
def test_a_few_classes_do_not_name_the_features(levels, classes):
    matrix = levels.T.reset_index(names="Name")
    matrix.insert(0, "Class", classes * 15)
    matrix.to_csv("data.csv", index=False)
    assert read_data("data.csv", transpose=True).columns.tolist() == levels.columns.tolist()


def test_no_flag_is_advised_that_would_drop_every_row(levels):
    with_row(levels, "", levels.mean(), 20).to_csv("data.csv", index=False)
    with pytest.raises(ValueError, match=r"from line 22\. Delete it, or else pass `keep_samples"):
        read_data("data.csv")


@pytest.mark.parametrize("first", ["", "No.", "record_id"])
def test_labels_are_not_joined_by_days_that_equal_some_ids(levels, first):
    numbered = levels.set_axis(range(1, 21))
    pd.DataFrame({"days": range(60, 0, -3), "y": numbered.G0}).to_csv("y.csv", index_label=first)
    assert turned(numbered, labels="y.csv").y.tolist() == levels.G0.tolist()


def test_the_user_chooses_between_two_orders_of_the_same_numbers(levels):
    numbered, order = levels.set_axis(range(1, 21)), np.random.default_rng(0).permutation(20) + 1
    labels = pd.DataFrame({"run": order, "y": order}, range(1, 21))
    labels.to_csv("y.csv", index_label="No.")
    with pytest.raises(ValueError, match=r"`labels_id='run'`, or else `labels_id='No\.'`"):
        turned(numbered, labels="y.csv")
    assert turned(numbered, labels="y.csv", labels_id="No.").y.tolist() == order.tolist()
    labels.to_csv("y.csv", index_label="record_id")
    assert turned(numbered, labels="y.csv").y.tolist() == order.tolist()
    labels.to_csv("y.csv")
    assert turned(numbered, labels="y.csv").y.tolist() == list(range(1, 21))


@pytest.mark.parametrize(
    "name", ["LFQ intensity {}", "{}.mzML Peak area", "{}_Abundance-RPKs", "D:\\runs\\{}.raw"]
)
def test_an_id_joins_without_what_an_instrument_has_added(levels, name):
    levels.G0.rename("y")[::-1].to_csv("y.csv", index_label="id")
    assert turned(levels.rename(name.format), labels="y.csv").y.tolist() == levels.G0.tolist()


@pytest.mark.parametrize("unit", ["ppm", "a.u.", "Ct", "Peak area"])
def test_a_named_row_of_an_instruments_units_is_no_patient(levels, unit):
    assert len(upright(with_row(levels, "Name", [unit] * 30, 0))) == 20
    with pytest.raises(ValueError, match=r"line 2\. If that row only describes the columns"):
        upright(with_row(levels, "Name", ["Glucose"] * 30, 0))
