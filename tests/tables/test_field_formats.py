"""Files as tools and portals write them. Each must give what its clean form gives."""

import anndata
import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_matrix

from spinn_keras.cli.prediction_data import prediction_columns, read_rows
from spinn_keras.cli.training_data import read_training_data
from spinn_keras.tables import read_data, unpacking

IDS, GENES = [f"S{j}" for j in range(12)], ["GENEA", "MAX", "GENEC"]
COUNTS = pd.DataFrame(np.random.default_rng(0).poisson(50, (12, 3)), IDS, GENES)
STATUS = ["case", "control"] * 6


def lines(*rows):
    return "".join("\t".join(map(str, row)) + "\n" for row in rows)


def genes(*annotations):
    return lines(*([gene, *annotations, *COUNTS[gene]] for gene in GENES))


def quoted(cells):
    return [f'"{cell}"' for cell in cells]


# The characteristics are not in the same line for every sample.
ABOUT = [
    (f"status: {s}", f"age: {50 + j % 5}")[:: 1 if j % 3 else -1] for j, s in enumerate(STATUS)
]
GEO_TOP = lines(
    ["!Series_title", '"A "made-up" study, of genes"'],
    [],
    ["!Sample_title", *quoted(f"Patient {j}" for j in range(12))],
    ["!Sample_geo_accession", *quoted(IDS)],
    ["!Sample_status", *quoted(["Public on Jan 01 2020"] * 12)],
    *(["!Sample_characteristics_ch1", *quoted(row)] for row in zip(*ABOUT, strict=True)),
    ["!Sample_characteristics_ch2", *quoted(["status: pool"] * 12)],
    ["!Sample_characteristics_ch2", *quoted(["sex (0: f, 1: m): 1"] * 12)],
    ["!series_matrix_table_begin"],
    quoted(["ID_REF", *IDS]),
)
GEO_END = "!series_matrix_table_end\n"
TOTALS = lines(*([name, *range(900, 912)] for name in ("__ambiguous", "__alignment_not_unique")))
MATRICES = {
    "GEO": GEO_TOP + genes() + GEO_END,
    "GCT 1.2": lines(["#1.2"], [3, 12], ["Name", "Description", *IDS]) + genes("na"),
    "GCT 1.3": lines(["#1.3"], [3, 12, 2, 1], ["id", "u", "v", *IDS], ["status", "", "", *STATUS])
    + genes(7, 8),
    "featureCounts": '# Program:featureCounts v2.0.6; Command:"featureCounts" "-a" "x.gtf"\n'
    + lines(["Geneid", "Chr", "Start", "End", "Strand", "Length", *IDS])
    + genes("1;1", 1, 2400, "+", 1302),
    "HTSeq": lines(["", *IDS]) + genes() + TOTALS,
    "HTSeq with names": lines(["", "", *IDS]) + genes("x") + TOTALS.replace("\t900", "\t\t900"),
    "cBioPortal proteins": lines(["Composite.Element.REF", *IDS]) + genes(),
    "cBioPortal": lines(["Hugo_Symbol", "Entrez_Gene_Id", *IDS]) + genes(4149),
    "cBioPortal assay": lines(["ENTITY_STABLE_ID", "NAME", "URL", *IDS]) + genes("x", ""),
    "cBioPortal gene sets": lines(["geneset_id", *IDS]) + genes(),
}


@pytest.fixture
def labels(write):
    return write(lines(["sample", "status"], *zip(IDS[::-1], STATUS[::-1], strict=True)), "l.tsv")


def assert_clean(data):
    pd.testing.assert_frame_equal(
        data.X, COUNTS.astype(float), check_names=False, check_index_type=False
    )
    assert data.y.tolist() == STATUS


@pytest.mark.parametrize("flag", ["", "--transpose"])
@pytest.mark.parametrize("kind", MATRICES)
def test_a_matrix_works_as_downloaded_in_fit_and_predict(write, parse, labels, kind, flag):
    name = write(MATRICES[kind], "m.txt.gz")
    assert_clean(read_training_data(parse(f"{name} {flag} --labels {labels} --target status")))
    options = parse(f"{name} {flag} --target unused")
    summary = {"feature_names": GENES, "selected_features": ["MAX"], "columns": {"id": "sample"}}
    X, ids = prediction_columns(read_rows(options, summary), options, summary)
    assert (ids.name, ids.tolist(), X.MAX.tolist()) == ("sample", IDS, COUNTS.MAX.tolist())


@pytest.mark.parametrize("kind", ["GEO", "GCT 1.3"])
def test_the_target_may_be_in_the_file_itself(write, parse, kind):
    assert_clean(read_training_data(parse(f"{write(MATRICES[kind])} --target status")))
    with pytest.raises(ValueError, match=r"describes its samples by .*'status'"):
        read_training_data(parse("data.csv --target outcome"))


def test_the_code_of_cmap_for_a_gap_is_no_number(write):
    doses = lines(["dose", -666, -666, -666, *[0.5, 10] * 5, 1])
    text = MATRICES["GCT 1.3"].replace("2\t1\n", "2\t2\n", 1).replace("status", f"{doses}status")
    np.testing.assert_array_equal(read_data(write(text), keep="dose").dose[:3], [np.nan, 0.5, 10])


def test_fields_of_one_name_in_a_series_are_all_within_reach(write):
    names = ["status", "Sample_status", "status:ch2", "sex (0: f, 1: m)"]
    found = read_data(write(MATRICES["GEO"]), text=names)[names].iloc[0].tolist()
    assert found == ["case", "Public on Jan 01 2020", "pool", "1"]


def test_a_series_without_measurements_gives_the_labels(write, parse):
    series = write(GEO_TOP + GEO_END, "series.txt")
    with pytest.raises(ValueError, match="give this one as `labels`"):
        read_data(series)
    counts = write(lines(["gene", *(f"Patient {j}" for j in range(12))]) + genes())
    flags = f"{counts} --transpose --labels {series} --target status --keep age"
    with pytest.raises(ValueError, match="`labels_id='title'`"):
        read_training_data(parse(flags))
    data = read_training_data(parse(f"{flags} --labels-id title"))
    assert (data.y.tolist(), data.X.age.tolist()) == (STATUS, [50 + j % 5 for j in range(12)])
    assert list(data.X) == [*GENES, "age"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (GEO_TOP + genes(), "cut short"),
        (
            MATRICES["GCT 1.2"].replace("3\t12", "4\t12"),
            "has 3 features, and its second line says 4",
        ),
        (MATRICES["GCT 1.2"].replace("3\t12", "3\t11"), "does not fit the sizes"),
        (genes() + TOTALS, "needs a header"),
    ],
)
def test_an_incomplete_file_is_refused(write, text, cause):
    with pytest.raises(ValueError, match=cause):
        read_data(write(text))


@pytest.mark.parametrize(
    "path", ["/bam/{}_Aligned.sortedByCoord.out.bam", "{}.markdup.sorted.bam", "/d/{}/Aligned.bam"]
)
def test_the_files_of_the_reads_name_the_samples(write, parse, labels, path):
    text = MATRICES["featureCounts"].replace("\t".join(IDS), "\t".join(map(path.format, IDS)))
    data = read_training_data(parse(f"{write(text)} --labels {labels} --target status"))
    assert data.y.tolist() == STATUS and not any("lacks" in note for note in data.notes)


def test_a_clinical_file_of_cbioportal_gives_survival(write, parse):
    states = ["1:PROGRESSION", "0:CENSORED", "[Not Available]"] * 4
    clinical = lines(
        ["#Patient Identifier", "Status", "Months"],
        ["#STRING", "STRING", "NUMBER"],
        ["#1", 1, 1],
        ["PATIENT_ID", "PFS_STATUS", "PFS_MONTHS"],
        *zip(IDS, states, range(5, 65, 5), strict=True),
    )
    files = f"{write(MATRICES['cBioPortal'])} --labels {write(clinical, 'clinical.txt')}"
    data = read_training_data(parse(f"{files} --time PFS_MONTHS --event PFS_STATUS"))
    assert data.y.to_dict("list") == {"time": [5, 10, 20, 25, 35, 40, 50, 55], "event": [1, 0] * 4}


def test_the_long_format_of_cbioportal_is_a_matrix(write):
    rows = [["Hugo_Symbol", "Entrez_Gene_Id", "Sample_Id", "Value", "cbp_driver"]]
    rows += [["MAX", 4149, "S1", -2, "Unknown"], ["MAX", 4149, "S2", 1, ""], ["", 7, "S1", 0, ""]]
    found = read_data(write(lines(*rows))).fillna(9)
    assert found.to_dict("index") == {"S1": {"MAX": -2, "7": 0}, "S2": {"MAX": 1, "7": 9}}
    with pytest.raises(ValueError, match="one number for 'MAX' in 'S2', and has '2' in line 5"):
        read_data(write(lines(*rows, ["MAX", 4149, "S2", 2, ""])))


@pytest.mark.parametrize("corner", ["sample-id", "#SampleID"])
def test_qiime_says_which_columns_are_categories(write, corner):
    text = lines(
        ["# a comment"],
        [corner, "run", "ph", "site"],
        ["#q2:types", "categorical", "numeric", "Categorical"],
        ["#q2:missing", "", "", "INSDC:missing"],
        ["a", "01", 7, "NA"],
        ["#b", "02", 6, "EU"],
        ["c", "", 5.5, "not collected"],
    )
    found = read_data(write(text), id=corner)
    assert found.dtypes.map(str).tolist() == ["category", "float64", "category"]
    assert found.to_csv(header=False).split() == ["a,01,7.0,NA", "c,,5.5,"]


def test_a_characteristic_that_a_sample_has_twice_keeps_both_values(write):
    drugs = ["drug: b", "drug: a", *["drug: b"] * 10], ["drug: a", "drug: b", *[""] * 10]
    more = lines(*(["!Sample_characteristics_ch1", *quoted(row)] for row in drugs))
    name = write(MATRICES["GEO"].replace("!Sample_status", f"{more}!Sample_status"))
    assert read_data(name, text="drug").drug.tolist()[:3] == ["a; b", "a; b", "b"]


@pytest.mark.parametrize("gap", ["NA", "n/a", "null", "[Not Available]"])
def test_a_gap_beside_another_value_of_a_characteristic_is_no_value(write, gap):
    doses = [f"dose: {gap}"] * 12, ["dose: NA", *(f"dose: {j % 3}" for j in range(11))]
    more = lines(*(["!Sample_characteristics_ch1", *quoted(row)] for row in doses))
    name = write(MATRICES["GEO"].replace("!Sample_status", f"{more}!Sample_status"))
    np.testing.assert_array_equal(read_data(name, label_columns="dose").dose[:3], [np.nan, 0, 1])


def test_cbioportal_says_which_digits_are_labels(write, parse):
    header = ["PATIENT_ID", "SITE", "STAGE", "AGE", "TMB"]
    rows = [
        [f"P{j}", ["02", "10", "[Not Available]"][j % 3], ["1", "3A"][j % 2], j % 7, j * 7 % 30 / 9]
        for j in range(30)
    ]
    types = ["#STRING", "STRING", "string", "NUMBER", "STRING"]
    name = write(lines(["#Patient", *header[1:]], types, ["#1", 1, 1, 1, 1], header, *rows))
    found = read_data(name, id="PATIENT_ID")
    assert found.dtypes.map(str).tolist() == ["category", "category", "float64", "float64"]
    assert found.SITE[:3].to_csv(header=False).split() == ["P0,02", "P1,10", "P2,"]
    data = read_training_data(parse(f"{name} --id PATIENT_ID --target STAGE"))
    assert data.task == "classification" and len(data.y) == 30


def test_a_barcode_finds_its_patient_unless_the_labels_have_it_too(write):
    matrix = write("Hugo_Symbol,TCGA-A-1-01,TCGA-A-2-01\nMAX,5,6\n")
    labels = write("PATIENT_ID,age\nTCGA-A-2,60\nTCGA-A-1,50\n", "l.csv")
    assert read_data(matrix, labels=labels).age.tolist() == [50, 60]
    labels = write("PATIENT_ID,SAMPLE_ID\nTCGA-A-2,TCGA-A-2-01\nTCGA-A-1,TCGA-A-1-01\n", "l.csv")
    with pytest.raises(ValueError, match="`labels_id='SAMPLE_ID'`"):
        read_data(matrix, labels=labels)


@pytest.mark.parametrize(
    "text",
    [
        "#SampleID\tsite\tph\nS0\tgut, left\t\nS1\tskin\t5.5\n",
        '"#SampleID" "site" "ph"\n"S0" "gut, left" NA\n"S1" "skin" 5.5\n',
    ],
)
def test_metadata_with_a_gap_in_its_first_row(write, text):
    found = read_data(write(text), id="#SampleID")
    assert (found.site["S0"], found.ph["S1"]) == ("gut, left", 5.5)


def test_a_header_may_begin_as_a_comment_does(write):
    text = "# Constructed from biom file\n" + lines(["#OTU ID", *IDS, "taxonomy"])
    text += lines(*([gene, *COUNTS[gene], "k__Bacteria; p__Firmicutes"] for gene in GENES))
    with pytest.warns(UserWarning, match="about the features: 'taxonomy'"):
        np.testing.assert_array_equal(read_data(write(text), transpose=True), COUNTS)


@pytest.mark.parametrize("corner", ["", "Unnamed: 0"])
def test_row_names_of_r_and_pandas_are_ids_and_their_row_numbers_nothing(parse, labels, corner):
    table = COUNTS.assign(status=STATUS)
    table.to_csv("data.csv", index_label=corner, quoting=2)
    assert_clean(read_training_data(parse("data.csv --target status")))
    COUNTS.to_csv("data.csv", index_label=corner)
    assert_clean(read_training_data(parse(f"data.csv --labels {labels} --target status")))
    COUNTS.rename_axis("sample").reset_index().to_csv("data.csv", index_label=corner)
    table[::-1].status.rename_axis("sample").reset_index().to_csv("l.csv", index_label=corner)
    assert_clean(read_training_data(parse("data.csv --labels l.csv --target status")))


def write_h5ad(matrix, **layers):
    names = [pd.Index(each, dtype=object) for each in (IDS, GENES)]
    status = pd.Categorical(STATUS, pd.Index(["case", "control"], dtype=object))
    obs = pd.DataFrame({"status": status, "age": np.arange(12) % 5, "leak": [0, 1] * 6}, names[0])
    with pd.option_context("future.infer_string", False):
        var = pd.DataFrame(index=names[1])
        anndata.AnnData(matrix, obs, var, layers=layers).write_h5ad("data.h5ad")


def test_anndata_may_have_its_values_in_a_layer(parse):
    write_h5ad(None, counts=COUNTS.to_numpy())
    assert_clean(read_training_data(parse("data.h5ad --target status")))
    write_h5ad(None, counts=COUNTS.to_numpy(), logs=csr_matrix(np.log(COUNTS)))
    with pytest.raises(ValueError, match=r"no matrix X, only 'counts', 'logs'.*`sheet`"):
        read_data("data.h5ad")
    np.testing.assert_array_equal(read_data("data.h5ad", sheet="logs"), np.log(COUNTS))
    write_h5ad(None)
    with pytest.raises(ValueError, match=r"no matrix X, only .*'obs'"):
        read_data("data.h5ad")
    write_h5ad(np.log(COUNTS.to_numpy()), counts=COUNTS.to_numpy())
    np.testing.assert_array_equal(read_data("data.h5ad", sheet="counts"), COUNTS)
    with pytest.raises(ValueError, match="no layer 'Counts'"):
        read_data("data.h5ad", sheet="Counts")


def test_anndata_stays_sparse_and_obs_gives_what_is_asked_for(parse, monkeypatch):
    write_h5ad(COUNTS.to_numpy(float))
    assert_clean(read_training_data(parse("data.h5ad --target status")))
    write_h5ad(csr_matrix(thinned := COUNTS.where(COUNTS > 52, 0).to_numpy()))
    data = read_training_data(parse("data.h5ad --target status --keep age"))
    assert list(data.X) == [*GENES, "age"] and data.X.index.tolist() == IDS
    assert data.X[GENES].to_scipy().nnz == np.count_nonzero(thinned) < 20
    np.testing.assert_array_equal(data.X, np.c_[thinned, np.arange(12) % 5])
    monkeypatch.setattr(unpacking, "available_memory", lambda: 300)
    with pytest.raises(ValueError, match="too large"):
        read_data("data.h5ad")


@pytest.mark.parametrize("corner", ["sample-id", "#SampleID"])
@pytest.mark.parametrize("directives", [[], [["#q2:missing", "", "INSDC:missing"]]])
def test_qiime_has_short_rows_and_comments_with_or_without_directives(write, corner, directives):
    rows = ["a", 7, "gut"], ["#b", 6, "gut"], ["c", 5], ["d", 4, "not collected"]
    found = read_data(write(lines([corner, "ph", "site"], *directives, *rows)), id=corner)
    assert found.site.isna().to_dict() == {"a": False, "c": True, "d": bool(directives)}
