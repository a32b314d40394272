import numpy as np
import pandas as pd
import pytest

from spinn_keras.cli.main import with_flags
from spinn_keras.cli.training_data import read_training_data

pytestmark = pytest.mark.filterwarnings("error")
ROLES = "--id sample --group-by patient"


@pytest.fixture
def read(parse):
    def read(frame, flags="--target y", roles=ROLES):
        frame.to_csv("data.csv", index=False)
        return read_training_data(parse(f"data.csv {roles} {flags}"))

    return read


def test_released_command_lines_still_parse(parse, capsys):
    options = parse("--target y data.csv --id s")
    assert (options.data, options.target, capsys.readouterr().err) == (["data.csv"], ["y"], "")
    options = parse("--target a data.csv --target b")
    assert (options.data, options.target) == (["data.csv"], ["b"])
    assert "after one --target" in capsys.readouterr().err
    assert parse("--target a b --id s data.csv").target == ["a", "b"]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("--target y", "DATA is required"),
        ("d.csv", "either --target"),
        ("d.csv --time t", "go together"),
        ("d.csv --target y --time t --event e", "either --target"),
        ("d.csv --time t --event e --task regression", "does not apply"),
        ("d.csv --target a b --task classification", "takes one"),
    ],
)
def test_flags_that_do_not_go_together(parse, capsys, line, cause):
    with pytest.raises(SystemExit):
        parse(line)
    assert cause in capsys.readouterr().err


def test_all_that_is_left_out_or_guessed_is_noted(read, study):
    study.loc[[0, 1], "y"], study.loc[5, "gene"] = np.nan, np.nan
    data = read(study.assign(blank="", junk="1%"), "--target y --drop junk --keep sex")
    assert (data.task, data.X.columns.tolist(), data.keep) == (
        "regression",
        ["gene", "sex"],
        ["sex"],
    )
    np.testing.assert_array_equal(data.y, study.y[2:])
    np.testing.assert_array_equal(data.X.gene, study.gene[2:])
    assert data.groups.tolist() == study.patient[2:].tolist()
    named = {flag: name for flag, name in data.columns.items() if name is not None}
    assert named == {"target": "y", "id": "sample", "group_by": "patient"}
    for words in ("Left out 2 rows", "no values: 'blank'", "1 missing cell", "sex ('F', 'M')"):
        assert words in " ".join(data.notes)


@pytest.mark.parametrize("labels", [("00", "01"), ("None", "Mild"), ("-", "+"), ("<60", ">60")])
def test_class_labels_stay_as_written(read, study, labels):
    data = read(study.assign(y=labels * 20))
    assert (data.task, data.y.tolist()) == ("classification", list(labels * 20))


def test_few_whole_numbers_are_a_regression_with_a_warning(read, study):
    with pytest.warns(UserWarning) as caught:
        assert read(study.assign(y=[1, 2, 3, 4] * 10)).task == "regression"
    assert "pass --task classification." in with_flags(caught[0].message)


def test_several_targets_need_all_their_values(read, study):
    data = read(study.assign(z=[None, *range(39)]), "--target z y")
    assert data.columns["target"] == ["z", "y"]
    np.testing.assert_array_equal(data.y, np.c_[range(39), study.y[1:]])


@pytest.mark.parametrize("words", [("1.0", "0"), ("TRUE", "FALSE"), ("Dead", "Alive")])
def test_events_in_their_usual_spellings(read, study, words):
    data = read(study.assign(y=range(40), e=words * 20), "--time y --event e")
    assert data.task == "survival" and data.columns["target"] is None
    assert data.y.to_dict("list") == {"time": list(range(40)), "event": [1, 0] * 20}


@pytest.mark.parametrize(
    ("change", "flags", "cause"),
    [
        ({"y": "a"}, "--target y", "only one class"),
        ({"y": "NA"}, "--target y", "Every row"),
        ({"y": ["yes", "Yes"] * 20}, "--target y", "'yes' and 'Yes' (column 'y', line 3"),
        ({"y": ["1", "1.0", "0", "0"] * 10}, "--target y", "'1' and '1.0'"),
        ({"y": ["oops", *range(39)]}, "--target y", "'oops', which is not a number"),
        ({"y": 1, "e": [1, 2] * 20}, "--time y --event e", "with --event-value"),
        ({"y": 1, "e": 0}, "--time y --event e", "no events"),
        ({"y": range(-1, 39), "e": 1}, "--time y --event e", "(-1) in column 'y', line 2"),
        ({"patient": ["a", ""] * 20}, "--target y", "line 3. --group-by needs"),
        ({"gene": ""}, "--target y --keep gene", "has no values"),
        ({"name": [f"n{j}" for j in range(40)]}, "--target y", "pass --id name"),
        ({"": ["a", "b"] * 20}, "--target y", "pass --id ''"),
        ({}, "--target y --keep Sexe", "Did you mean 'sex'?"),
        ({}, "--target y --keep sex --drop sex", "--drop and --keep both name"),
        ({}, "--target sample", "--id and --target both name"),
        ({}, "--target y --drop gene sex", "no feature columns"),
    ],
)
def test_a_fault_is_named(read, study, change, flags, cause):
    with pytest.raises(ValueError) as caught:
        read(study.assign(**change), flags)
    assert cause in with_flags(caught.value)


@pytest.mark.parametrize("header", ["", "feature,pathway\n"])
def test_feature_groups(read, study, write, header):
    write(f"{header}gene,01\nSex,02\n", "groups.csv")
    data = read(study, "--target y --feature-groups groups.csv")
    assert data.feature_groups == {"gene": "01"} and "Did you mean 'sex'?" in data.notes[-1]
    write(f"{header}gene,01\ngene,02\n", "groups.csv")
    with pytest.raises(ValueError, match="both '01' and '02'"):
        read(study, "--target y --feature-groups groups.csv")


def test_test_rows_are_typed_as_the_training_rows(read, study):
    study = study.assign(y=[0, 1] * 20, stage=[1, 2, 2, 1] * 10)
    study[36:].astype({"y": float}).assign(sex="").iloc[:, ::-1].to_csv("test.csv", index=False)
    data = read(study[:36], "--target y --test test.csv --categorical stage")
    assert data.test.X.dtypes.map(str).to_dict() == data.X.dtypes.map(str).to_dict()
    assert data.test.X.stage.tolist() == ["1", "2", "2", "1"]
    assert data.test.y.tolist() == ["0", "1", "0", "1"]


def test_one_labels_file_serves_the_training_and_the_test_rows(read, study):
    study[["sample", "patient", "y"]].to_csv("labels.csv", index=False)
    study.loc[30:37, ["sample", "gene"]].to_csv("test.csv", index=False)
    data = read(
        study.loc[:29, ["sample", "gene"]], "--target y --labels labels.csv --test test.csv"
    )
    np.testing.assert_array_equal(data.test.y, study.y[30:38])
    assert data.notes == ["labels.csv has 2 IDs that data.csv lacks, left out: '038', '039'."]


@pytest.mark.parametrize(
    ("test", "cause"),
    [
        (lambda t: t[30:], "shares 1 ID with"),
        (lambda t: t[31:], "shares 1 'patient' label with"),
        (lambda t: t[32:].assign(y="c"), "class 'c' in column 'y', line 2"),
        (lambda t: t[32:].drop(columns="gene"), "test.csv has no column 'gene'"),
    ],
)
def test_an_unfit_test_file_is_refused(read, study, test, cause):
    study["y"] = pd.Series(["a", "b"] * 20)
    test(study).to_csv("test.csv", index=False)
    with pytest.raises(ValueError, match=cause):
        read(study[:31], "--target y --test test.csv")


@pytest.mark.parametrize(
    ("columns", "flags", "cause"),
    [
        ({"y": ["none", "1", "2", "1"] * 10}, "--target y", "'none' in column 'y', line 2"),
        ({"y": range(40), "e": ["death", "none"] * 20}, "--time y --event e", "gap or an outcome"),
        ({"y": ["low"] * 25 + list(np.arange(15) / 2)}, "--target y", "'low', which is not a"),
        ({"patient": ["P1", "p1"] * 20}, "--target y", "both 'P1' and 'p1'"),
    ],
)
def test_what_could_be_read_two_ways_is_refused(read, study, columns, flags, cause):
    with pytest.raises(ValueError, match=cause):
        read(study.assign(**columns), flags)


def test_repeated_ids_reach_the_folds_as_the_index(read, study):
    assert read(study, roles="--id patient --drop sample").X.index.tolist() == list(study.patient)
    assert len(set(read(study, roles="--id patient --group-by patient --drop sample").groups)) == 20


def test_a_first_or_last_row_of_gaps_is_noted(parse, write):
    data = read_training_data(parse(write("x,y\n,\n1,0.5\n2,0.7\n3,0.1\n,\n\n") + " --target y"))
    assert "Skipped 2 empty rows of data.csv (line 2, 6)." in data.notes


@pytest.mark.parametrize(
    ("labels", "classes"),
    [(["present", "missing"], {"present", "missing"}), (["a", "b", "a", "missing"], {"a", "b"})],
)
def test_missing_is_a_class_only_beside_a_single_other(read, study, labels, classes):
    assert set(read(study.assign(y=np.resize(labels, 40))).y) == classes


@pytest.mark.parametrize("name", ["CNSR", "os_censored", "Censor", "alive", "event_free"])
@pytest.mark.parametrize("words", [("1", "0"), ("Yes", "No")])
def test_a_flag_of_censoring_needs_the_value_of_the_event(read, study, name, words):
    study, flags = study.assign(y=range(40), **{name: words * 20}), f"--time y --event {name}"
    with pytest.raises(ValueError, match=r"1 means censored.*event_value"):
        read(study, flags)
    assert read(study, f"{flags} --event-value {words[1]}").y.event.tolist() == [0, 1] * 20
    assert read(study.assign(**{name: ["dead", "alive"] * 20}), flags).y.event[0] == 1


def test_the_value_of_the_event_may_be_any_of_two(read, study):
    study = study.assign(y=range(40), e=[2.0, 1.0] * 20)
    assert read(study, "--time y --event e --event-value 2").y.event.tolist() == [1, 0] * 20
    with pytest.raises(ValueError, match="event_value='3'"):
        read(study, "--time y --event e --event-value 3")


@pytest.mark.parametrize(
    ("known", "code"),
    [
        ([1, 2], -9),
        ([0, 1], 9),
        (["ill", "well"], -99),
        (np.linspace(-3, 3, 38), -9),
        (np.linspace(20, 30, 38), 0),
        (["ill", "well"], "unknown"),
    ],
)
def test_a_code_for_an_unknown_outcome_is_named(read, study, known, code):
    study["y"] = [*np.resize(known, 38), code, code]
    with pytest.raises(ValueError, match=f"has {code!r} in column 'y', line 40.*codes {code}"):
        read(study)
    assert len(read(study, f"--target y --missing-codes {code}").y) == 38
    task = "classification" if len(known) < 9 else "regression"
    assert len(read(study, f"--target y --task {task} --missing-codes").y) == 40


@pytest.mark.parametrize(
    "values",
    [
        range(60, 100),
        range(-9, 31),
        [0, 1, 2, 3, 6, 9, 9, 0] * 5,
        [0, 1] * 18 + [2, 4, 9, 9],
        [1, 5, 9, 5] * 10,
    ],
)
def test_an_outcome_may_be_such_a_number(read, study, values):
    assert len(read(study.assign(y=values), "--target y --task regression").y) == 40
