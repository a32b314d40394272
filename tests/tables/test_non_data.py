"""What stands in a table and is no measurement, and what only looks so."""

import warnings

import numpy as np
import pandas as pd
import pytest

from spinn_keras.cli.prediction_data import prediction_columns, read_rows
from spinn_keras.cli.training_data import read_training_data
from spinn_keras.tables import read_data, typed_columns

SHUFFLED = np.random.default_rng(0).permutation(40)


@pytest.fixture
def table(study):
    rng = np.random.default_rng(1)
    return study[["sample", "gene", "y"]].assign(dose=rng.normal(9, 2, 40)).round(2)


@pytest.fixture
def read(parse):
    def read(frame, flags="--id sample --target y"):
        frame.to_csv("data.csv", index=False)
        return read_training_data(parse(f"data.csv {flags}"))

    return read


@pytest.mark.parametrize(
    ("name", "values", "is_feature"),
    [
        ("n", range(40), False),
        ("n", range(1040, 1000, -1), False),
        ("Unnamed: 0", SHUFFLED * 3, False),
        ("Patient ID", SHUFFLED + 100, False),
        ("age", SHUFFLED + 20, True),
        ("age", np.sort(SHUFFLED * 3 // 2), True),
        ("body mass index", SHUFFLED, True),
        ("patient_id", [None, *SHUFFLED[1:] // 2], False),
        ("Unnamed: 0", SHUFFLED % 4, False),
        ("X", np.delete(np.arange(42), [3, 30]), False),
        ("Index", SHUFFLED // 2 * 5, True),
        ("case", SHUFFLED % 2, True),
    ],
)
def test_a_column_that_only_numbers_the_rows_is_no_feature(read, table, name, values, is_feature):
    table.loc[7, "y"], table[name] = np.nan, values
    data = read(table)
    assert (name in data.X) == is_feature
    assert any(f"for the rows: {name!r}" in note for note in data.notes) != is_feature
    assert any("sorted by" in note for note in data.notes) == (
        is_feature and table[name].is_monotonic_increasing
    )


def test_a_counter_that_is_asked_for_stays(read, table):
    assert "day" in read(table.assign(day=range(40)), "--id sample --target y --keep day").X
    with pytest.warns(UserWarning, match="'day'"):
        assert "day" not in read_data("data.csv", id="sample")


@pytest.mark.parametrize(
    "statistics",
    [
        {"Mean": "mean", "SD": "std"},
        {"Average:": "mean"},
        {"min": "min", "max": "max"},
        {"TOTAL": "sum"},
        {"S.E.M.": "sem", "n": "count"},
        {"Cohort median": "median"},
    ],
    ids=" ".join,
)
@pytest.mark.parametrize("place", [0, 20, 40])
def test_summary_rows_are_left_out_with_a_note(read, table, statistics, place):
    extra = (
        table.iloc[:, 1:].agg(list(statistics.values())).round(2).assign(sample=list(statistics))
    )
    data = read(pd.concat([table[:place], extra.assign(gene="#DIV/0!"), table[place:]]))
    pd.testing.assert_frame_equal(data.X, read(table).X)
    assert f"with a summary: {next(iter(statistics))!r}" in " ".join(data.notes)


@pytest.mark.parametrize(
    "ids",
    [["PD1", "SD1", "SD2"], ["SD", "SE", "N"], ["Min", "Max", "CV"], ["SD-1", "SD 2", "mean_3"]],
)
def test_no_patient_is_left_out_for_a_name(read, table, ids):
    table.loc[37:, "sample"] = ids
    assert read(table).X.index.tolist() == table["sample"].tolist()


@pytest.mark.parametrize("label", ["Mean", "Treated total"])
def test_the_user_settles_what_the_values_leave_open(read, table, label):
    table.loc[39, "sample"] = label
    with pytest.raises(ValueError, match=f"'{label}', from line 41.*drop_samples.*keep_samples"):
        read(table)
    assert len(read_data("data.csv", id="sample", keep_samples=label)) == 40
    assert len(read_data("data.csv", id="sample", drop_samples=label)) == 39


def test_what_follows_a_summary_or_has_no_values_is_no_sample(read, table):
    extra = table.iloc[:, 1:].agg(["mean", "std"]).assign(sample=["Mean", "hajonta"])
    footnotes = pd.DataFrame({"sample": ["* in mg", "Source"]})
    pd.testing.assert_frame_equal(read(pd.concat([table, extra, footnotes])).X, read(table).X)


def test_a_summary_column_of_a_matrix_is_no_sample_and_a_feature_may_be_a_mean(write):
    text = "f,a,b,c,d,e,Mean,SD\nmean,1,2,3,4,5,3,1\nmax,2,3,4,5,6,4,1\n"
    with pytest.warns(UserWarning, match="'Mean', 'SD'"):
        frame = read_data(write(text), transpose=True)
    assert (list(frame.index), list(frame)) == (list("abcde"), ["mean", "max"])


def test_a_name_or_a_category_may_be_such_a_word(read, table):
    table.loc[39, "sample"] = "Max"
    table.insert(0, "quality", ["good", "average"] * 19 + ["good", "total"])
    assert len(read(table).X) == 40


@pytest.mark.parametrize("statistic", ["mean", "sum"])
def test_a_computed_row_is_named_whatever_its_label(read, table, statistic):
    table.loc[40] = ["keskiarvo", *table.iloc[:, 1:].agg(statistic).round(3)]
    with pytest.raises(ValueError, match="'keskiarvo', from line 42"):
        read(table)


def test_a_last_row_of_zeros_is_no_summary_of_rare_flags(write):
    flags = np.zeros((6000, 4), int)
    flags[0] = 1
    flags[31::1000] = 1
    text = "a,b,c,d\n" + "\n".join(",".join(map(str, row)) for row in flags)
    assert len(read_data(write(text))) == 6000


def test_any_column_of_words_beside_samples_is_an_annotation_but_a_faulty_sample_is_not(write):
    text = "f,pathway,a,b,c\nu,lipids,1,2,{0}\nv,sugars,2,3,{0}\nsex,,F,M,F\n"
    with pytest.warns(UserWarning, match="'pathway'"):
        assert list(read_data(write(text.format(7)), transpose=True).index) == ["a", "b", "c"]
    with pytest.raises(ValueError, match="<LOD"), pytest.warns(UserWarning, match="'pathway'"):
        read_data(write(text.format("<LOD")), transpose=True)


@pytest.mark.parametrize("word", ["<LOD", "n.d.", "BLQ"])
@pytest.mark.parametrize("n_cells", [1, 26, 39])
@pytest.mark.parametrize("name", ["y", "gene"])
def test_a_value_below_detection_is_named_however_many_cells_hold_it(
    read, table, word, n_cells, name
):
    table[name] = [word] * n_cells + [20 + row % 5 for row in range(40 - n_cells)]
    with pytest.raises(ValueError, match=f"'{word}'.*half the limit"):
        read(table)


def test_a_declared_category_is_a_label_there_and_in_new_text(parse):
    regions = pd.Categorical(["NA", "EU", "missing", None] * 5)
    frame = pd.DataFrame({"region": regions, "y": regions})
    assert typed_columns(frame, "X").region.tolist()[:3] == ["NA", "EU", "missing"]
    frame.assign(region=[1.5, 2] * 10).to_parquet("data.parquet")
    assert read_training_data(parse("data.parquet --target y")).y.tolist() == [*regions[:3]] * 5
    new = typed_columns(frame.astype(object), "X", categorical={"region": ["EU", "NA"]}).region
    assert new.isna().tolist()[:4] == [False, False, True, True]


def test_repeated_genes_are_told_apart_and_dates_get_a_warning(write, parse):
    genes = ["A", "1-Mar", "1-Mar", "B", "C"]
    name = write("g,s,t\n" + "".join(f"{gene},{j},{j}\n" for j, gene in enumerate(genes)))
    with pytest.warns(UserWarning) as caught:
        frame = read_data(name, transpose=True)
    assert frame.loc["s"].to_dict() == {"A": 0, "1-Mar": 1, "1-Mar (2)": 2, "B": 3, "C": 4}
    assert "told apart" in str(caught[0].message) and "into dates" in str(caught[1].message)

    options = parse(f"{name} --transpose --target unused")
    summary = {"feature_names": list(frame), "selected_features": ["1-Mar"], "columns": {}}
    with pytest.warns(UserWarning, match="told apart"):
        assert prediction_columns(read_rows(options, summary), options, summary)[0].iat[0, 0] == 1
    summary["feature_names"].remove("1-Mar (2)")
    with pytest.raises(ValueError, match="more than one column named '1-Mar'"):
        prediction_columns(read_rows(options, summary), options, summary)


def test_a_repeated_target_is_refused(read, table):
    with pytest.raises(ValueError, match="more than one column named 'y'"):
        read(table[["sample", "gene", "y", "y"]])


@pytest.mark.parametrize("computed", [True, False])
def test_a_last_feature_is_a_summary_only_if_it_sums_up_the_others(computed):
    matrix = pd.DataFrame(np.random.default_rng(0).poisson(50, (6, 12))).add_prefix("S")
    matrix = matrix.rename(index="g{}".format).astype(float)
    matrix.loc["Total"], matrix.loc["SD"] = (matrix.sum(), matrix.std()) if computed else (7, 9)
    matrix.to_csv("data.csv")
    if computed:
        with pytest.warns(UserWarning, match="2 rows with a summary of the features"):
            assert read_data("data.csv", transpose=True).columns[-1] == "g5"
    else:
        assert read_data("data.csv", transpose=True).columns[-1] == "SD"


def test_a_sample_is_not_taken_for_the_names_of_the_features(write):
    with pytest.raises(ValueError, match="seems to be the sample 'S3'"):
        read_data(write("S3,S2,S1,gene\n5,6,7,a\n8,9,1,b\n"), transpose=True)
    found = read_data(write("entrez,S2,S1\n5,6,7\n8,9,1\n"), transpose=True)
    assert found.columns.tolist() == ["5", "8"]


@pytest.fixture
def matrix():
    rng = np.random.default_rng(0)
    counts = rng.poisson(rng.uniform(50, 500, (30, 1)), (30, 8))
    return pd.DataFrame(counts, pd.Index([f"g{j}" for j in range(30)], name="gene")).add_prefix("S")


def samples_of(matrix, **given):
    matrix.to_csv("data.csv")
    with warnings.catch_warnings(action="ignore"):
        return read_data("data.csv", transpose=True, **given).T


def test_numbers_about_the_features_are_known_by_name_and_values(matrix):
    rng = np.random.default_rng(1)
    more = {"row m/z": rng.uniform(100, 900, 30), "Length": rng.integers(500, 9000, 30)}
    more |= {"chr": [*range(29), "X"], "log2FoldChange": rng.normal(size=30), "S99": None}
    more |= {"baseMean": matrix.mean(axis=1), "": "-", "Detection Pval.1": rng.random(30)}
    np.testing.assert_array_equal(samples_of(matrix.assign(**more)), matrix)


def test_a_sample_may_have_the_name_of_an_annotation(matrix, write):
    inner = matrix.rename(columns={"S2": "RT", "S3": "Pos", "S4": "P1_start", "S7": "Control"})
    assert list(samples_of(inner)) == list(inner)
    for outer in (matrix.rename(columns={"S7": "Mass"}), matrix.assign(Blank=0)):
        with pytest.raises(ValueError, match=rf"keep_samples=\['{outer.columns[-1]}'\]"):
            samples_of(outer)
        assert list(samples_of(outer, keep_samples=outer.columns[-1])) == list(outer)
        for ids in (list(outer), list(outer)[:-1]):
            labels = write("id,y\n" + "".join(f"{id},a\n" for id in ids), "labels.csv")
            assert list(samples_of(outer, labels=labels)) == ids


def of_kinds(*kinds):
    parts = [values.rename(columns=name.format) for name, values in kinds]
    return pd.concat([part.iloc[:, j] for j in range(8) for part in parts], axis=1)


@pytest.mark.parametrize(
    ("own", "other"),
    [
        ("{}", "{}.Detection Pval"),
        ("{}", "Detection Pval"),
        ("{}", "{}Pval"),
        ("{}.AVG_Signal", "{}.BEAD_STDERR"),
        ("LFQ intensity {}", "Unique peptides {}"),
    ],
)
def test_of_several_kinds_of_column_one_holds_the_samples(matrix, own, other):
    found = samples_of(of_kinds((own, matrix), (other, matrix % 100 / 100)))
    assert found.to_dict() == matrix.to_dict()


@pytest.mark.parametrize("other", ["{}.Detection.Pval", "Detection Pval", "Detection Pval.{0[1]}"])
def test_p_values_beside_methylated_fractions_are_no_samples(matrix, other):
    fractions = matrix * 0 + np.random.default_rng(0).random(matrix.shape).round(3)
    found = samples_of(of_kinds(("{}", fractions), (other, fractions / 1e4)))
    assert found.to_dict() == fractions.to_dict()


@pytest.mark.parametrize(("own", "other", "factor"), [("count", "TPM", 1), ("raw", "scaled", 1e-3)])
def test_the_user_chooses_among_kinds_of_value(matrix, own, other, factor):
    both = of_kinds((f"{{}}_{own}", matrix), (f"{{}}_{other}", factor * matrix + 1))
    with pytest.raises(ValueError, match=f"'{own}', '{other}'.*`measure`"):
        samples_of(both)
    assert samples_of(both, measure=own).to_dict() == matrix.to_dict()
    assert samples_of(both, measure="all").shape == (30, 16)


@pytest.mark.parametrize(
    "pair",
    [("{}_ref", "{}_alt"), ("{}.Fwd", "{}.Rev"), ("spliced {}", "unspliced {}"), ("{}", "{}_SD")],
)
def test_parts_of_one_measurement_are_known_by_their_names(matrix, pair):
    both = of_kinds((pair[0], matrix), (pair[1], matrix + 9))
    with pytest.raises(ValueError, match="several kinds"):
        samples_of(both)


@pytest.mark.parametrize("shares", [(30, 1), (30, 8)], ids=["by site", "by genotype"])
def test_parts_of_one_measurement_are_known_by_their_values(matrix, shares):
    rng = np.random.default_rng(1)
    part = matrix * 0 + rng.binomial(60, rng.uniform(0.2, 0.8, shares), matrix.shape)
    both = of_kinds(("{}_x", part), ("{}_y", 60 - part))
    with pytest.raises(ValueError, match="several kinds"):
        samples_of(both)
    assert samples_of(both, measure="y").to_dict() == (60 - part).to_dict()


def test_a_kind_that_is_lower_in_every_sample_is_one(matrix):
    deep = matrix * [1, 9, 2, 30, 4, 1, 15, 6]
    with pytest.raises(ValueError, match="several kinds"):
        samples_of(of_kinds(("{}_x", deep), ("{}_y", deep // 2)))


def test_a_kind_that_is_asked_for_is_read_whatever_the_others_hold(matrix):
    both = of_kinds(("{}_tumor", matrix), ("{}_normal", matrix + 9))
    assert samples_of(both, measure="tumor").to_dict() == matrix.to_dict()


@pytest.mark.parametrize(
    "pair",
    [
        ("{}_tumor", "{}_normal"),
        ("{}", "{}.2"),
        ("pre {}", "post {}"),
        ("{}_alpha", "{}_beta"),
        ("{}_ref", "{}_treated"),
    ],
)
def test_two_samples_of_one_patient_are_no_kinds(matrix, pair):
    assert samples_of(of_kinds((pair[0], matrix), (pair[1], matrix + 9))).shape == (30, 16)


@pytest.mark.parametrize(
    ("corner", "numbers", "names"),
    [
        ("", (7, 2), ["TP53", "MYC"]),
        ("id", (0, 1), ["TP53", "MYC"]),
        ("entrez", (7, 2), ["7", "2"]),
    ],
)
def test_row_numbers_do_not_name_the_features(write, corner, numbers, names):
    text = "{},gene,a,b\n{},TP53,1,2\n{},MYC,3,4\n".format(corner, *numbers)
    with pytest.warns(UserWarning, match="1 column"):
        assert read_data(write(text), transpose=True).loc["b"].to_dict() == {
            names[0]: 2,
            names[1]: 4,
        }


def test_row_names_beside_an_id_are_no_feature(read, table):
    table.insert(0, "", "r" + table["sample"])
    assert list(read(table).X) == ["gene", "dose"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [("f\nu\n", "no column of a sample"), (",,a,b,c\nu,1,2,3,4\n", "with no name")],
)
def test_a_matrix_needs_samples_with_names(write, text, cause):
    with pytest.raises(ValueError, match=cause):
        read_data(write(text), transpose=True)


@pytest.mark.parametrize("other", ["p{}", "P{}", "{}p", "{}SE"])
def test_a_kind_needs_no_mark_beside_the_id(matrix, other):
    both = of_kinds(("{}", matrix), (other, matrix % 100 / 100))
    with pytest.raises(ValueError, match=f"'', '{other.format('')}'.*`measure`"):
        samples_of(both)
    assert samples_of(both, measure="").to_dict() == matrix.to_dict()


def test_a_kind_that_one_sample_lacks_is_still_a_kind(matrix):
    kinds = ("{}_signal", matrix), ("{}_beads", matrix % 9), ("{}_stderr", matrix % 7 / 7)
    assert samples_of(of_kinds(*kinds).drop(columns="S3_beads")).to_dict() == matrix.to_dict()


@pytest.mark.parametrize("word", ["flagellin", "callosum", "recall"])
def test_a_part_of_a_word_does_not_make_samples_a_measure_of_quality(matrix, word):
    assert samples_of(of_kinds(("{}_mock", matrix), ("{}_" + word, matrix + 9))).shape == (30, 16)


def test_a_word_in_a_sample_that_is_named_like_an_annotation_does_not_remove_it(matrix):
    matrix = matrix.rename(columns={"S2": "RT"}).astype(object).assign(pathway="lipids")
    matrix.loc["sex"] = [*"FM" * 4, ""]
    assert "RT" in samples_of(matrix)
    matrix.loc["g0", "RT"] = "<LOD"
    with pytest.raises(ValueError, match=r"'<LOD'.*column 'RT'"):
        samples_of(matrix)


def test_in_a_matrix_of_words_the_samples_share_theirs(matrix):
    calls = (matrix % 2).map(["gain", "loss"].__getitem__).rename(columns={"S2": "RT"})
    assert list(samples_of(calls.assign(Description="an arm"))) == list(calls)
    with pytest.raises(ValueError, match=r"drop_samples=\['Source'\]"):
        samples_of(calls.assign(Source="lab"))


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
