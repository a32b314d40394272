"""The paragraph of methods names what was used, and nothing else."""

import copy
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from lifelines import CoxPHFitter
from sklearn.model_selection import ShuffleSplit

from spinn_keras import SpinnClassifier, SpinnCox, SpinnPoisson, SpinnRegressor, analyse
from spinn_keras.analysis.fitted import structure
from spinn_keras.fitting import blocks
from spinn_keras.report.facts import list_differences
from spinn_keras.report.methods import paragraph

PLAIN = {"concavity": 0.0, "preprocess": "none", "average": False, "strength": 0.03}
PHRASES = {
    "network": "It is a sparse-input neural network with",
    "family": "Feng and Simon",
    "layers": "in 2 layers",
    "direct": "direct path",
    "shrinkage": "0.5 of it was a ridge",
    "concave": "was concave",
    "mean": "mean of 2 fits",
    "copies": "a raw and a ranked copy",
    "linear": "It is a sparse linear model with no hidden units",
    "additive": "not linear in the raw values",
    "empty": "It is the empty model",
    "panel": "size of the panel was set to 2",
    "limit": "more than 2 features lost its weakest",
    "lasso": "had a lasso penalty",
}


@pytest.mark.filterwarnings("ignore:.*(empty model|no feature)")
@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, "network family"),
        ({"hidden_units": (4, 3)}, "network family layers"),
        ({"direct": True, "shrinkage": 0.5}, "network family direct shrinkage"),
        ({"concavity": 20.0, "average": True}, "network family concave mean"),
        ({"hidden_units": (), "average": True, "direct": True}, "linear lasso"),
        ({"hidden_units": (), "preprocess": "auto"}, "additive copies"),
        ({"hidden_units": (), "panel_size": 2}, "linear panel lasso"),
        ({"max_features": 2}, "network family limit"),
        ({"strength": 100.0, "concavity": 20.0, "shrinkage": 0.5, "direct": True}, "empty family"),
    ],
)
def test_it_names_just_what_was_used(signal, quick, settings, expected):
    text = paragraph(analyse(SpinnRegressor(**quick | PLAIN | settings), *signal, nested=0))
    assert {name for name, phrase in PHRASES.items() if phrase in text} == set(expected.split())


LINEAR = PLAIN | {"hidden_units": (), "shrinkage": 0, "cv": 3, "random_state": 0}
RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.normal(size=(90, 6)) * [1, 1, 1, 1, 1, 50]).add_prefix("x")
SCORE = X.x0 + X.x1 + RNG.normal(size=90)
TIMES = np.column_stack([np.ceil(3 * np.exp(-SCORE / 2)), RNG.random(90) < 0.8])
COUNTS, THIRDS = RNG.poisson(np.exp(SCORE / 2)), np.arange(90) % 3
OPTIONAL = {
    "squared": "The loss was the squared error",
    "entropy": "The loss was the cross-entropy",
    "poisson": "The loss was the Poisson deviance",
    "hazards": "Hazards were taken to be proportional",
    "breslow": "Breslow's rule",
    "efron": "Efron's rule",
    "strata": "Each stratum had a baseline",
    "offset": "exposure was an offset",
    "weights": "Rows were weighted",
    "common": "one common factor",
    "folds": "chosen by 3-fold cross-validation",
    "splits": "validation on 2 given splits",
    "fixed": "settings were fixed in advance",
    "kept": "x1 entered every model",
    "alone": "the covariates alone",
    "nested": "nested cross-validation with 5 outer folds",
    "test": "on a test set",
    "optimistic": "therefore optimistic",
    "whole": "always in one outer fold",
    "groups": "each group as one draw",
    "widened": "widened by 20%",
    "case": "The class True counted as a case",
    "censoring": "inverse probability of censoring",
    "selection": "allows for its selection",
}
PATH = {"strength": [0.1, 0.03]}


@pytest.mark.filterwarnings("ignore:.*(empty model|no feature)")
@pytest.mark.parametrize(
    ("kind", "settings", "y", "asked", "expected"),
    [
        (SpinnRegressor, PATH, SCORE, {"nested": None}, "squared folds nested widened selection"),
        (
            SpinnRegressor,
            {"scale": "common", "keep": ["x1"], "strength": 50.0},
            SCORE,
            {"groups": np.arange(90) // 2, "nested": 5},
            "squared common fixed kept alone nested whole groups widened",
        ),
        (
            SpinnClassifier,
            PATH | {"class_weight": "balanced", "cv": ShuffleSplit(2, random_state=0)},
            SCORE > 0.5,
            {},
            "entropy weights splits optimistic widened case selection",
        ),
        (
            SpinnPoisson,
            {},
            COUNTS,
            {"exposure": 1 + THIRDS, "test": (X + 1, COUNTS, {"exposure": 1 + THIRDS})},
            "poisson offset fixed test selection",
        ),
        (SpinnCox, {}, TIMES, {}, "hazards breslow fixed optimistic widened censoring selection"),
        (
            SpinnCox,
            {"ties": "efron"},
            TIMES,
            {"strata": THIRDS},
            "hazards efron strata fixed optimistic widened censoring selection",
        ),
    ],
)
def test_each_sentence_stands_only_in_a_run_that_it_describes(kind, settings, y, asked, expected):
    text = paragraph(analyse(kind(**LINEAR | settings), X, y, **{"nested": 0} | asked))
    assert {name for name, phrase in OPTIONAL.items() if phrase in text} == set(expected.split())


@pytest.mark.parametrize("tells", [True, False])
def test_rows_that_lack_a_block_are_filled_as_it_says(monkeypatch, tells):
    ranks, names = SCORE.rank(), ["x3", "x4", "x5"]
    lacks, table, filled = (ranks > 70) if tells else (ranks % 5 == 3), X.copy(), []
    table.loc[lacks, names] = np.nan
    fill = blocks.without_telling_gaps

    def spy(matrix, features, *rest):
        result = fill(matrix, features, *rest)
        # The lasso, which is fitted at the same time, has no blocks.
        if len(features) == 2:
            filled.append(result)
        return result

    monkeypatch.setattr(blocks, "without_telling_gaps", spy)
    sentence = "the training rows that lacked it took its values from random other rows"
    model = SpinnRegressor(**LINEAR, blocks=list("aaabbb"))
    assert sentence in paragraph(analyse(model, table, SCORE, nested=0))
    taken = pd.DataFrame(filled[0][lacks, 3:], columns=names)
    if tells:
        assert len(taken.drop_duplicates().merge(X[~lacks], on=names)) == lacks.sum()
    else:
        assert taken.isna().all(axis=None)
    assert sentence not in paragraph(analyse(SpinnRegressor(**LINEAR), table, SCORE, nested=0))


def test_its_figures_are_those_of_the_run():
    result = analyse(SpinnCox(**LINEAR | PATH, ties="efron"), X, TIMES, nested=2)
    fit, text = result.estimator, paragraph(result)
    for phrase in (
        "time to event from 6 candidate features",
        f"90 rows, with {TIMES[:, 1].sum():.0f} events",
        f"selected {fit.get_support().sum()} features",
        f"strength {fit.best_params_['strength']:.3g}.",
        f"with {result.held_out.fold.nunique()} outer folds",
        "main measure was Concordance",
        "Effects are hazard ratios",
    ):
        assert phrase in text


@pytest.mark.parametrize("asked", [{"threshold": 0.8, "max_false": 2.5}, {"fdr": 0.2}])
def test_the_stable_list_is_the_one_that_its_sentences_describe(asked):
    model = SpinnRegressor(**LINEAR)
    result = analyse(model, X, SCORE, nested=0, stability={"n_subsamples": 10} | asked)
    text, stable = paragraph(result), result.stability
    assert (
        f"10 complementary halves of the rows, each choosing at most {stable.n_per_subsample}"
        in text
    )
    assert stable.frequencies.sum() <= stable.n_per_subsample + 1e-9
    frequent = set(stable.pooled.index[stable.pooled >= stable.threshold])
    assert f"votes of at least {stable.threshold:.0%}" in text
    assert ("over all 6 candidates at a false-discovery rate of 20%" in text) == ("fdr" in asked)
    if "fdr" in asked:
        assert set(stable.q_values) == frequent
        frequent = {name for name in frequent if stable.q_values[name] <= 0.2}
    assert set(stable.selected) == frequent >= {"x0", "x1"}
    unstable = set(result.estimator.get_feature_names_out()) - frequent
    differences = list_differences(result.estimator, stable).values()
    assert unstable and {name for names in differences for name in names} == unstable


def test_the_rule_for_ties_that_it_names_is_that_of_the_effects_too():
    flag = (X[["x0"]] > 0).astype(float)
    oracle = CoxPHFitter().fit(flag.assign(t=TIMES[:, 0], e=TIMES[:, 1]), "t", "e")
    efron, breslow = (
        analyse(SpinnCox(**LINEAR, ties=ties), flag, TIMES, nested=0).effects.effect[0]
        for ties in ("efron", "breslow")
    )
    assert efron == pytest.approx(oracle.hazard_ratios_["x0"], rel=2e-3)
    assert breslow != pytest.approx(efron, rel=0.02)


def test_units_that_the_penalty_removed_do_not_count(regressor):
    (part,) = regressor.predictor_.parts

    def with_units(count):
        fit, kernel = copy.copy(regressor), np.zeros_like(part.weights[0])
        kernel[0, :count] = 1
        weights = [kernel, part.weights[1], np.ones_like(part.weights[2]), part.weights[3]]
        changed = replace(part, weights=weights, direct=np.ones((len(kernel), 1)))
        fit.predictor_ = replace(fit.predictor_, parts=(changed,))
        return structure(fit)

    assert with_units(3)[:3] == ("network", (3,), True)
    assert with_units(0)[:3] == ("additive", (), False)
