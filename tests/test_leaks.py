"""Copied rows and columns that hold the outcome, which would flatter a score."""

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array
from sklearn.model_selection import KFold, ShuffleSplit, StratifiedKFold, TimeSeriesSplit

from spinn_keras import SpinnClassifier, SpinnCox, SpinnRegressor, analyse
from spinn_keras.analysis import leaks, subjects
from spinn_keras.analysis.near_copies import near_copies
from spinn_keras.cli.main import main
from spinn_keras.families import FAMILIES
from spinn_keras.fitting.data import Data
from spinn_keras.fitting.own_splits import keep_apart
from spinn_keras.search.copies import joined, with_copies
from spinn_keras.search.folds import make_folds

RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.normal(size=(120, 12))).add_prefix("m")
Y = (2 * X.m0 + X.m1 + 0.3 * RNG.normal(size=120)).to_numpy()
THIRDS = pd.qcut(Y + RNG.normal(size=120), 3, labels=False)
TIMES = np.column_stack([RNG.exponential(size=120), RNG.random(120) < 0.6])
GAPS = np.where(np.arange(120) % 7, 1, np.nan)
THRICE = np.tile(np.arange(40), 3)


@pytest.mark.filterwarnings("ignore:The empty model")
@pytest.mark.parametrize("jitter", [0, 0.01])
def test_random_labels_on_repeated_rows_score_as_chance(jitter):
    rng = np.random.default_rng(1)
    rows = rng.normal(size=(40, 60))[THRICE] + jitter * rng.normal(size=(120, 60))
    # Exact copies need no ID.
    frame = pd.DataFrame(rows, index=[f"p{n}" for n in THRICE] if jitter else None)
    model = SpinnClassifier(hidden_units=(), concavity=0, shrinkage=0.5, strength=0.02)
    result = analyse(model.set_params(random_state=0), frame, THRICE % 2)
    assert result.estimator.score(frame, THRICE % 2) > 0.95
    assert result.evaluation.metrics[0].network < 0.7 and result.evaluation.metrics[0].n_draws == 40
    assert (result.held_out.groupby(THRICE).fold.nunique() == 1).all()
    assert "120 rows count as 40 groups" in result.notes[0]


@pytest.mark.parametrize(
    "table",
    [
        X.to_numpy(),
        X.mask(X > 1).assign(site=list("abc") * 40),
        csr_array(X.clip(0).to_numpy()),
        (RNG.random((120, 16)) < 0.5).astype(int),
    ],
)
def test_the_folds_of_a_plain_fit_keep_copies_together(table):
    rows = table.iloc[THRICE] if isinstance(table, pd.DataFrame) else table[THRICE]
    for train, test in make_folds(5, rows, THRICE % 2, None, stratify=True, seed=0):
        assert not set(THRICE[train]) & set(THRICE[test])


@pytest.mark.parametrize("seed", range(10))
def test_rows_that_are_equal_by_chance_are_neither_joined_nor_refused(seed):
    rng = np.random.default_rng(seed)
    flags = rng.random((300, 1 + seed)) < rng.uniform(0.1, 0.5, 1 + seed)
    for coarse in (flags, np.eye(3 + 9 * seed)[rng.integers(3 + 9 * seed, size=300)]):
        assert with_copies(coarse, None) is None
    for coarse in (flags, rng.random((300, 10 + seed)) < 0.4):
        data = Data(coarse, coarse[:, 0] ^ (rng.random(300) < 0.2))
        halves = data.take(np.arange(200)), data.take(np.arange(200, 300))
        leaks.refuse_copied_rows(FAMILIES["classification"], *halves)


@pytest.mark.parametrize(
    "altered",
    [
        lambda rows: rows + 0.02 * X.to_numpy(),
        lambda rows: np.vstack([rows[:40], rows[40:].round(1)]),
        lambda rows: np.where(X > 1.5, np.nan, rows),
        lambda rows: np.column_stack([rows, np.arange(120) // 40]),
        lambda rows: pd.DataFrame(X).assign(patient_id=THRICE),
        lambda rows: X.set_axis([f"{'pP'[n // 80]}{id}" for n, id in enumerate(THRICE)]),
    ],
)
def test_near_copies_and_repeated_ids_are_one_subject(altered):
    rows = altered(np.random.default_rng(2).normal(size=(40, 12))[THRICE])
    units = subjects.units_of(Data(rows, THRICE % 2), FAMILIES["classification"])
    np.testing.assert_array_equal(units, THRICE)


def test_rows_that_are_merely_alike_stay_apart():
    rng = np.random.default_rng(0)
    spectra = rng.normal(size=(120, 2)) @ rng.normal(size=(2, 50))
    flags = np.column_stack([rng.random((120, 5)) < 0.4, X.m0])
    for rows in (X.to_numpy(), X.to_numpy()[:, :2], spectra, flags, csr_array(flags)):
        assert len(set(near_copies(rows))) == 120
    # Tight classes, and relatives with outcomes of their own.
    classes = np.arange(120) % 12
    tight = Data(X.to_numpy()[classes] + 0.01 * X, classes)
    assert subjects.units_of(tight, FAMILIES["classification"]) is None
    leaks.refuse_copied_rows(FAMILIES["regression"], Data(X, Y), Data(X.round(2), Y + X.m5))


def test_the_command_keeps_together_the_rows_of_an_id_that_is_dropped(tmp_path, monkeypatch):
    def check(estimator, X, y, groups, **others):
        assert len(set(zip(groups[1:], THRICE[1:], strict=True))) == 40 == len(set(groups)) - 1
        raise KeyboardInterrupt

    monkeypatch.setattr("spinn_keras.estimators.whole_job.analyse", check)
    ids = [None, *(f"p{n}" for n in THRICE[1:])]
    X.assign(y=Y, donor=ids).to_csv(file := tmp_path / "t.csv", index=False)
    assert (
        main(["fit", str(file), "--target", "y", "--drop", "donor", "--out", f"{file}-run"]) == 130
    )


@pytest.mark.parametrize("cv", [KFold(5), StratifiedKFold(3, shuffle=True), ShuffleSplit(3)])
@pytest.mark.parametrize("groups", [THRICE, THRICE % 4])
def test_a_splitter_that_knows_no_groups_parts_none(cv, groups):
    folds = Data(X, THRICE % 2, groups=groups).folds(FAMILIES["classification"], cv, 0)
    assert len(folds) >= 3 and keep_apart(folds, groups)


@pytest.mark.parametrize(("groups", "are_whole"), [(np.arange(120) // 7, True), (THRICE, False)])
def test_groups_never_put_the_future_among_the_training_rows(groups, are_whole):
    folds = Data(X, Y, groups=groups).folds(FAMILIES["regression"], TimeSeriesSplit(3), 0)
    assert all(train.max() < test.min() for train, test in folds)
    assert keep_apart(folds, groups) == are_whole


def test_a_test_may_have_neither_the_ids_of_the_training_rows_nor_a_wild_target():
    named = X.set_axis([f"p{n}" for n in X.index])
    with pytest.raises(ValueError, match="shares 120 IDs"):
        analyse(SpinnRegressor(), named, Y, test=(-named, -Y))
    with pytest.raises(ValueError, match="test's target is 10000 in row 3"):
        analyse(SpinnRegressor(), X, Y, test=(-X, np.where(X.index == 3, 10_000, -Y)))


@pytest.mark.parametrize("name", ["CNSR", "os.cen", "isCensored", "no_event"])
def test_a_flag_of_censoring_is_not_taken_for_the_event(name):
    y = pd.DataFrame(TIMES, columns=["AVAL", name])
    with pytest.raises(ValueError, match=f"'{name}' of `y` suggests that 1 means censored"):
        SpinnCox().fit(X, y)
    SpinnCox(event_value=0).gather(Data(X, y), {})
    # scikit-survival's own tables have such names for the event.
    SpinnCox().gather(Data(X, y.astype({name: bool}).to_records(index=False)), {})


def test_a_trait_of_each_subject_is_no_giveaway():
    mice, family = np.arange(120) // 10, FAMILIES["classification"]
    data = Data(X.assign(weight=X.m0.to_numpy()[mice]), mice % 2, groups=mice)
    leaks.refuse_giveaways(family, data, ())
    with pytest.raises(ValueError, match="given away by 'code':"):
        leaks.refuse_giveaways(family, data._replace(X=data.X.assign(code=mice % 2)), ())


def test_a_rate_gives_a_count_away():
    counts, years = np.arange(120) % 7, np.exp(X.m0)
    with pytest.raises(ValueError, match="given away by 'rate'"):
        data = Data(X.assign(rate=counts / years), counts, side=years)
        leaks.refuse_giveaways(FAMILIES["counts"], data, ())


def test_a_copy_joins_the_groups_that_it_lies_in():
    assert joined(list("aabbc"), np.array([0, 1, 1, 2, 3])).tolist() == list("aaaac")


@pytest.mark.parametrize(
    "copied",
    [
        lambda X, y: (X, y),
        lambda X, y: (X.round(2), y.round(2)),
        lambda X, y: (X.iloc[::-3, ::-1].astype("float32").reset_index(drop=True), y[::-3]),
        lambda X, y: (np.vstack([X[:1], -X[:40]]), np.append(y[0], -y[:40])),
    ],
)
def test_test_rows_that_are_copies_are_refused(copied):
    with pytest.raises(ValueError, match="test rows are copies of training rows"):
        analyse(SpinnRegressor(), X, Y, test=copied(X, Y))


def test_a_whole_copy_of_coarse_rows_is_refused():
    data = Data((X > 0).iloc[:, :3], THIRDS)
    with pytest.raises(ValueError, match="120 of the 120 test rows"):
        leaks.refuse_copied_rows(FAMILIES["classification"], data, data)


@pytest.mark.parametrize(
    ("task", "y", "column"),
    [
        ("classification", THIRDS > 0, 1.0 * (THIRDS > 0)),
        ("classification", THIRDS > 0, (2 - (THIRDS > 0)) * GAPS),
        ("classification", THIRDS > 0, THIRDS),
        ("classification", THIRDS > 0, 1.0 * ((THIRDS > 0) != (X.index == 7))),
        ("classification", THIRDS > 0, np.where(THIRDS > 0, X.m9, np.nan)),
        ("classification", THIRDS, THIRDS == 1),
        ("classification", THIRDS > 0, pd.Categorical(np.array(list("xyz"))[THIRDS])),
        ("regression", Y, np.exp(-Y).round(3) * GAPS),
        ("regression", Y, np.where(X.index == 7, 100, Y) * GAPS[::-1]),
        ("regression", np.where(X.index == 7, -Y, Y), -Y),
        ("counts", THIRDS, 10 * THIRDS),
        ("survival", TIMES, TIMES[:, 0] * 12),
        ("survival", TIMES, 1 - TIMES[:, 1]),
        ("survival", TIMES, pd.Categorical(np.where(TIMES[:, 1], "cancer", None))),
    ],
)
def test_the_outcome_in_another_form_is_refused_until_it_is_allowed(task, y, column):
    data = Data(X.assign(code=column), y)
    with pytest.raises(ValueError, match="given away by 'code'"):
        leaks.refuse_giveaways(FAMILIES[task], data, ["m3"])
    leaks.refuse_giveaways(FAMILIES[task], data, ["code"])


def test_strong_markers_and_chance_are_no_giveaways():
    strong = X.assign(level=Y, flag=Y + 0.3 * X.m5 > 0, same=1.0, empty=np.nan)
    leaks.refuse_giveaways(FAMILIES["classification"], Data(strong, Y > 0), ())
    close = X.assign(flag=Y > 0, level=Y + 0.02 * X.m5)
    leaks.refuse_giveaways(FAMILIES["regression"], Data(close, Y), ())
    # Among so many, some column has its three ones just where the three cases are.
    variants = np.random.default_rng(0).random((24, 40_000)) < 0.12
    cases = np.arange(24) < 3
    assert (variants == cases[:, None]).all(axis=0).any()
    leaks.refuse_giveaways(FAMILIES["classification"], Data(variants, cases), ())
    with pytest.raises(ValueError, match="`allow`"):
        leaks.refuse_giveaways(FAMILIES["regression"], Data(X, Y), ["m99"])


def test_the_command_names_the_flags_that_settle_a_giveaway(tmp_path, capsys):
    X.assign(status=np.where(Y > 0, "ill", "well"), code=1 * (Y > 0)).to_csv(tmp_path / "t.csv")
    command = ["fit", str(tmp_path / "t.csv"), "--target", "status", "--out", str(tmp_path / "run")]
    assert main(command) == 1
    assert "with --drop code. If it is a real marker, pass --allow code" in capsys.readouterr().err
    assert not (tmp_path / "run").exists()
