"""Blocks of features: their penalties, the rows that lack one, and what each adds."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array
from sklearn.base import clone
from sklearn.metrics import roc_auc_score

from spinn_keras import SpinnClassifier, SpinnRegressor, analyse
from spinn_keras.fitting.blocks import blocks_of, without_telling_gaps
from spinn_keras.solver.block_factors import block_factors

LINEAR = {"hidden_units": (), "shrinkage": 0, "concavity": 0, "cv": 3, "random_state": 0}
LABELS = ["protein"] * 8 + ["gene"] * 600


def study(n_rows, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, len(LABELS)))
    return X, 0.3 * X[:, :8].sum(axis=1) + X[:, 8] + rng.normal(size=n_rows)


def test_a_small_block_is_not_drowned():
    new, gains = study(2000, seed=9), []
    for X, y in (study(120, seed) for seed in range(4)):
        blocked, joined = (SpinnRegressor(**LINEAR, blocks=b).fit(X, y) for b in (LABELS, None))
        gains.append(blocked.score(*new) - joined.score(*new))
    assert np.mean(gains) > 0.04
    shares = pickle.loads(pickle.dumps(blocked)).block_importances_
    assert shares.index.tolist() == ["protein", "gene"] and shares.sum() == pytest.approx(1)
    assert shares.protein == pytest.approx(blocked.feature_importances_[:8].sum())
    assert not hasattr(joined, "block_importances_")


def test_a_block_pays_for_its_size_and_for_its_noise():
    scores, ids = (
        np.random.default_rng(0).normal(size=(2016, 1)),
        np.repeat([0, 1, 2], [8, 8, 2000]),
    )
    scores[:5] += 4
    real, small, large = block_factors(scores, ids, ids >= 0)[[0, 8, 16]]
    assert real < small < large and real * small * large == pytest.approx(1)


def test_one_block_is_no_block():
    X, y = study(60)
    one, none = (SpinnRegressor(**LINEAR, blocks=b).fit(X[:, :20], y) for b in (["a"] * 20, None))
    np.testing.assert_array_equal(one.predict(X[:, :20]), none.predict(X[:, :20]))


@pytest.mark.parametrize(
    "blocks",
    [
        ["p", "other", "p", "other"],
        {"p": ["a", "c"]},
        {"a": "p", 2: "p"},
        pd.Series({"c": "p", "d": "other", "b": "other", "a": "p"}),
    ],
)
def test_blocks_are_given_as_groups_are(blocks):
    fit = SpinnRegressor(blocks=blocks)
    fit.n_features_in_, fit.feature_names_in_ = 4, np.array(list("abcd"), object)
    assert {k: v.tolist() for k, v in blocks_of(fit).items()} == {"p": [0, 2], "other": [1, 3]}


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"blocks": ["a", "b"]}, "a label for each of the 4 features"),
        ({"blocks": [[0, 1], [1, 2]]}, "puts 1 in both"),
        ({"blocks": "rna"}, "`blocks` must be"),
        ({"blocks": list("aabb"), "preprocess": "clr"}, "would mix 'a' with 'b'"),
    ],
)
def test_bad_blocks_are_named(settings, cause):
    X, y = study(30)
    with pytest.raises(ValueError, match=cause):
        SpinnRegressor(**settings).fit(np.abs(X[:, :4]), y)


@pytest.mark.filterwarnings("ignore:The empty model")
def test_that_a_row_lacks_a_block_is_never_evidence():
    rng = np.random.default_rng(0)
    X, y = rng.lognormal(size=(1200, 30)), np.arange(1200) % 2
    X[rng.random(1200) < 0.8 * y, 10:] = np.nan
    model = SpinnClassifier(**LINEAR, blocks=[0] * 10 + [1] * 20)
    joined, blocked = (
        roc_auc_score(y[200:], each.fit(X[:200], y[:200]).predict_proba(X[200:])[:, 1])
        for each in (clone(model).set_params(blocks=None), model)
    )
    assert joined > 0.7 and blocked == pytest.approx(0.5, abs=0.1)


@pytest.mark.parametrize("kind", [np.array, csr_array])
def test_a_row_borrows_a_block_only_where_its_lack_would_tell(kind):
    X, blocks = np.arange(120.0).reshape(40, 3), {"a": np.array([1]), "b": np.array([0, 2])}
    X[:10, ::2] = np.nan

    def filled(targets):
        found = without_telling_gaps(kind(X), blocks, targets[None], np.ones(40), seed=0)
        return csr_array(found).toarray()

    np.testing.assert_array_equal(filled(np.arange(40) % 2), X)
    borrowed = filled(np.arange(40))
    np.testing.assert_array_equal(borrowed[~np.isnan(X)], X[~np.isnan(X)])
    assert (borrowed[:, 2] - borrowed[:, 0] == 2).all() and (borrowed[:10, 0] >= 30).all()


def test_the_score_without_a_block_is_that_of_a_fit_on_the_others(tmp_path):
    (X, y), (new_X, new_y) = study(100), study(300, seed=1)
    model = SpinnRegressor(**LINEAR, strength=0.1, blocks=["<p>"] * 8 + ["gene"] * 12)
    result = analyse(model, X[:, :20], y, test=(new_X[:, :20], new_y))
    proteins, genes = result.evaluation.by_block
    alone = SpinnRegressor(**LINEAR, strength=0.1).fit(X[:, :8], y).predict(new_X[:, :8])
    expected = 1 - np.mean((new_y - alone) ** 2) / np.mean((new_y - y.mean()) ** 2)
    assert genes.metric.lasso == pytest.approx(expected, abs=0.01)
    assert genes.metric.difference_interval[0] > 0 and proteins.n_features == 8
    result.save(tmp_path / "run")
    assert "<bdi>&lt;p&gt;</bdi>" in (tmp_path / "run" / "report.html").read_text()
    assert "came in 2 blocks" in (tmp_path / "run" / "methods.txt").read_text()
