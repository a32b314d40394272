"""Copied rows and columns that hold the outcome, which would flatter a score."""

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array

from spinn_keras import SpinnClassifier, SpinnRegressor, analyse
from spinn_keras.analysis import leaks
from spinn_keras.cli.main import main
from spinn_keras.families import FAMILIES
from spinn_keras.fitting.data import Data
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


def test_a_copy_joins_the_groups_that_it_lies_in():
    assert joined(list("aabbc"), np.array([0, 1, 1, 2, 3])).tolist() == list("aaaac")


@pytest.mark.parametrize(
    "copied",
    [
        lambda X, y: (X, y),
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
        ("classification", THIRDS, THIRDS == 1),
        ("classification", THIRDS > 0, pd.Categorical(np.array(list("xyz"))[THIRDS])),
        ("regression", Y, np.exp(-Y).round(3) * GAPS),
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
    leaks.refuse_giveaways(FAMILIES["regression"], Data(X.assign(flag=Y > 0), Y), ())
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
