"""Which columns of a matrix with features in rows are its samples."""

import warnings

import numpy as np
import pandas as pd
import pytest
from cohort import turned, with_row

from spinn_keras.tables import read_data

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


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


def test_a_kind_that_is_asked_for_and_not_there_gets_a_note(matrix):
    signals = of_kinds(("{}_signal", matrix), ("{}_pval", matrix % 100 / 100))
    for table, transpose in ((matrix, True), (signals, True), (matrix.T, False)):
        table.to_csv("data.csv")
        with warnings.catch_warnings(record=True, action="always") as caught:
            read_data("data.csv", transpose=transpose, measure="TPM")
        assert any("no columns of the kind 'TPM'" in str(each.message) for each in caught)
    signals.to_csv("data.csv")
    with pytest.warns(UserWarning) as caught:
        read_data("data.csv", transpose=True, measure="Signal")
    assert not any("no columns of the kind" in str(each.message) for each in caught)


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


def test_where_names_and_values_leave_it_open_the_labels_or_a_note_tell(matrix, write):
    def notes(**given):
        with warnings.catch_warnings(record=True, action="always") as caught:
            assert len(read_data("data.csv", transpose=True, **given)) == 16
        return " ".join(str(each.message) for each in caught)

    def labels_of(ids):
        return write("id,y\n" + "".join(f"{id},0.5\n" for id in ids), "labels.csv")

    (both := of_kinds(("{}_x", matrix), ("{}_y", matrix + 9))).to_csv("data.csv")
    assert "kinds: 'x', 'y'. Name the one to read with `measure`" in notes()
    assert notes(measure="all") == notes(labels=labels_of(both)) == ""
    with pytest.raises(ValueError, match=r"several kinds: 'x', 'y'.*`measure`"):
        notes(labels=labels_of(matrix))
    of_kinds(("{}_1", matrix), ("{}_2", matrix + 9)).to_csv("data.csv")
    assert notes() == ""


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


@pytest.mark.parametrize("name", ["log2FC_D7_vs_D0", "start_hg38", "MS2 score"])
def test_a_column_that_is_numbered_unlike_the_samples_is_judged_by_its_values(levels, name):
    with pytest.raises(ValueError, match=f"no sample: '{name}'"):
        turned(with_row(levels, name, np.linspace(-1, 1, 30), 20))
    assert len(turned(with_row(levels, name, levels.iloc[3] + 0.1, 20))) == 21


def test_the_mean_of_an_arm_is_in_doubt(levels):
    with pytest.raises(ValueError, match="no sample: 'meanWT'"):
        turned(with_row(levels, "meanWT", levels[:10].mean(), 20))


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


def test_a_few_samples_of_another_group_are_no_annotations(levels):
    normal = (levels[:3] / 50).rename(lambda id: f"Normal_{id[1:]}")
    assert len(turned(pd.concat([levels, normal]))) == 23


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


@pytest.mark.parametrize("other", ["FLAG", "beads", "peptides"])
def test_an_arm_of_a_pull_down_is_no_measure_of_quality(levels, other):
    arms = pd.concat([levels[:6], levels[6:12] / 50])
    arms.index = [f"{arm}_rep{n}" for arm in ("IgG", other) for n in range(1, 7)]
    with pytest.raises(ValueError, match="measure='all'"):
        turned(arms)
    arms[6:] = (arms[6:] > 0.16) * 1.0
    np.testing.assert_array_equal(turned(arms), levels[:6])


@pytest.mark.parametrize("classes", [[1, 2], ["Endogenous", "Housekeeping"]])
def test_a_few_classes_do_not_name_the_features(levels, classes):
    matrix = levels.T.reset_index(names="Name")
    matrix.insert(0, "Class", classes * 15)
    matrix.to_csv("data.csv", index=False)
    assert read_data("data.csv", transpose=True).columns.tolist() == levels.columns.tolist()


POSITIONS = np.random.default_rng(2).integers(10**5, 10**8, 30)
SCALES = {
    "logs": lambda levels: levels,
    "counts": lambda levels: (2**levels).round(),
    "intensities": lambda levels: 4**levels * 100,
    "centred": lambda levels: levels - levels.mean(),
    "flags": lambda levels: (levels > levels.quantile(0.9)) * 1,
}


@pytest.mark.parametrize("scale", SCALES)
@pytest.mark.parametrize("ids", ["S{0}", "{1}CT{0}"], ids=["numbered", "cell lines"])
@pytest.mark.parametrize(("n_samples", "place"), [(20, 0), (20, 9), (20, 20), (3, 3)])
def test_numbered_positions_are_in_doubt(levels, scale, ids, n_samples, place):
    table = SCALES[scale](levels)[:n_samples]
    table.index = [ids.format(row, chr(65 + row)) for row in range(n_samples)]
    both = with_row(with_row(table, "hg38", POSITIONS + 900, place), "hg19", POSITIONS, place)
    with pytest.raises(ValueError, match="no sample: 'hg19', 'hg38'"):
        turned(both)
    np.testing.assert_array_equal(turned(both, drop_samples=["hg19", "hg38"]), table)
    assert len(turned(both, keep_samples=["hg19", "hg38"])) == n_samples + 2


def test_positions_are_in_doubt_however_many_and_if_numbered_as_the_samples_are(levels):
    builds = pd.DataFrame([POSITIONS + n for n in range(6)], columns=levels.columns)
    with pytest.raises(ValueError, match=r"no sample: 'b0', .*'b5'"):
        turned(pd.concat([levels, builds.rename("b{}".format)]))
    with pytest.raises(ValueError, match="no sample: 'S0'"):
        turned(with_row(levels, "S0", POSITIONS, 0))


def test_numbered_fractions_among_genotypes_are_in_doubt(levels):
    genotypes = (levels > levels.median()) + (levels > levels.quantile(0.8)).astype(int)
    with pytest.raises(ValueError, match="no sample: 'AF_1000G'"):
        turned(with_row(genotypes, "AF_1000G", np.random.default_rng(0).random(30), 20))


@pytest.mark.parametrize(("scale", "factor"), [("counts", 0), ("counts", 1e3), ("flags", 0)])
@pytest.mark.parametrize("id", ["S0", "HCT116"])
def test_a_failed_or_a_deep_sample_is_no_annotation(levels, scale, factor, id):
    table = SCALES[scale](levels)
    assert len(turned(with_row(table, id, table.iloc[5] * factor, 0))) == 21


def test_a_sample_with_many_mutations_is_no_annotation(levels):
    flags = (levels > levels.quantile(0.95)) * 1
    assert len(turned(with_row(flags, "HCT116", [1, 1, 0] * 10, 0))) == 21


def test_a_sample_in_doubt_stays_if_the_labels_list_its_patient(levels):
    patients = levels.rename(lambda id: f"TCGA-{chr(64 + int(id[1:]))}1-0001")
    patients.G0.rename("y").to_csv("y.csv", index_label="id")
    patients.iloc[0] = POSITIONS
    samples = patients.add_suffix("-01", axis=0)
    with pytest.raises(ValueError, match="no sample: 'TCGA-A1-0001-01'"):
        turned(samples)
    assert turned(samples, labels="y.csv").index.tolist() == samples.index.tolist()


@pytest.mark.parametrize("id", ["TCGA-CV-7261", "TCGA-Q1-A5R1", "SD-01"])
def test_a_patient_stays_whose_outcome_is_the_median(levels, id):
    patients = levels[:19].rename({"S10": id})
    pd.Series(range(50, 69), patients.index, name="y").to_csv("y.csv", index_label="id")
    assert turned(patients, labels="y.csv").index.tolist() == patients.index.tolist()


def test_an_infinite_value_is_named_and_puts_no_patient_in_doubt(levels):
    patients = levels.rename({"S1": "TCGA-CV-7261"})
    patients.iloc[0, 0] = np.inf
    with pytest.raises(ValueError, match=r"infinite value \(inf\) in column 'TCGA-CV-7261'"):
        turned(patients)
