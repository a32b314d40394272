"""Gaps, categories, names and sparse matrices, from the fit to the served model."""

import tracemalloc

import keras
import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from scipy import sparse
from sklearn.impute import SimpleImputer
from sklearn.preprocessing import StandardScaler

from spinn_keras import SpinnClassifier, SpinnRegressor, load
from spinn_keras.export.serving import _as_labels
from spinn_keras.fitting.columns import UnseenCategoryWarning
from spinn_keras.fitting.data import Data
from spinn_keras.solver.sample import Sample
from spinn_keras.tables.cells import as_label

AWKWARD = ["a b", "A_b", "a_b", "self", "é/1:0", "<script>"]


@pytest.fixture(scope="module")
def clinic():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(90, 9)), columns=[*AWKWARD, "dose", "noise", "other"])
    X.insert(1, "site", rng.choice(["north", "south", "west"], 90))
    X["ward"] = pd.Categorical(rng.choice([1, 2, 3, 4], 90))
    y = 2 * X.dose + X.site.map({"north": 3, "south": 0, "west": 0}) + 0.2 * rng.normal(size=90)
    X["dose"] += 50
    X.loc[[3, 4, 5], "dose"], X.loc[[5, 6], "site"] = np.nan, None
    return X, y


@pytest.fixture(scope="module")
def fit(clinic, quick):
    return SpinnRegressor(**quick, keep=AWKWARD, max_features=8).fit(*clinic)


@pytest.fixture(scope="module")
def run(fit, tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    fit.save(folder)
    return folder


def problem_of(estimator, X, y, groups=None):
    return estimator.prepare(Data(X, y, groups=groups)).problem


@pytest.mark.usefixtures("stays_sparse")
@pytest.mark.parametrize("form", [np.asarray, sparse.csc_matrix])
def test_each_fold_imputes_and_scales_from_its_own_rows(form):
    rng = np.random.default_rng(0)
    X = rng.normal(3, 2, size=(40, 6)) * (rng.random((40, 6)) < 0.6)
    X[rng.random(X.shape) < 0.2] = np.nan
    X[:, 4], X[1:, 5] = np.where(np.isnan(X[:, 4]), np.nan, 0.1), np.nan
    problem = problem_of(SpinnRegressor(cv=3, random_state=0), form(X), np.arange(40.0))
    X = X[problem.targets[0].astype(int)]
    per_row = rng.normal(size=(2, 40))
    for fold, (train, _) in enumerate(problem.folds):
        filled = SimpleImputer().fit(X[train, :4]).transform(X[:, :4])
        expected = np.pad(StandardScaler().fit(filled[train]).transform(filled).T, ((0, 2), (0, 0)))
        sample = Sample.of(problem, fold)
        np.testing.assert_allclose(sample.columns(slice(None)), expected, atol=1e-5)
        for inputs in (slice(None), np.array([1, 3, 5])):
            products = sample.correlate(per_row, inputs)
            np.testing.assert_allclose(products, expected[inputs] @ per_row.T, atol=1e-4)


def test_a_categorical_column_is_in_or_out_as_a_whole(fit, clinic):
    assert set(fit.get_feature_names_out()) == {*AWKWARD, "dose", "site"}
    assert fit.kept_features_ == AWKWARD
    assert fit.categories_ == {"site": ["north", "south", "west"]}
    rows = fit.first_layer_.abs().sum(axis=1)
    assert len(rows) == 10 and (rows > 0).all()
    assert rows["site"].index.tolist() == ["site=north", "site=south", "site=west"]
    assert fit.score(*clinic) > 0.9
    # The effects have standard deviations of 2 and 1.4.
    shares = dict(zip(fit.feature_names_in_, fit.feature_importances_, strict=True))
    assert shares["site"] / shares["dose"] == pytest.approx(0.7, abs=0.2)


def test_a_categorical_importance_is_the_spread_over_its_labels(clinic, quick):
    X, y = clinic[0][["site", "ward"]].dropna(), clinic[1]
    fit = SpinnRegressor(**quick, strength=0.1, keep=list(X)).fit(X, y[X.index])
    spreads = np.array(
        [
            np.var([fit.predict(X.assign(**{name: label})) for label in X[name]], axis=0).mean()
            for name in X
        ]
    )
    expected = np.sqrt(spreads) / np.sqrt(spreads).sum()
    np.testing.assert_allclose(fit.feature_importances_, expected, atol=1e-3)


def test_max_features_counts_a_categorical_column_once(clinic, quick):
    fit = SpinnRegressor(**quick, max_features=2).fit(*clinic)
    assert fit.get_feature_names_out().tolist() == ["site", "dose"]


def test_prediction_needs_only_the_selected_columns_in_any_order(fit, clinic):
    X = clinic[0]
    fewer = X[fit.get_feature_names_out()[::-1]].assign(remark="anything")
    np.testing.assert_array_equal(fit.predict(fewer), fit.predict(X))
    with pytest.raises(ValueError, match=r"no column 'dose'. Did you mean 'Dose'"):
        fit.predict(X.rename(columns={"dose": "Dose"}))
    with pytest.raises(ValueError, match=r"'n.d.'.*'dose'"):
        fit.predict(X.assign(dose=["n.d."] + [1.0] * 89))


def test_a_gap_is_the_training_mean_and_an_unseen_label_is_a_gap(fit, clinic):
    X = clinic[0]
    np.testing.assert_allclose(fit.predict(X), fit.predict(X.fillna({"dose": X.dose.mean()})))
    with pytest.warns(UnseenCategoryWarning, match=r"'site'.*'east'"):
        unseen = fit.predict(X.assign(site="east"))
    np.testing.assert_array_equal(unseen, fit.predict(X.assign(site=None)))
    north, south = (fit.predict(X.assign(site=site)).mean() for site in ("north", "south"))
    assert south + 0.3 < unseen.mean() < north - 0.3


@pytest.mark.filterwarnings("ignore:Column 'site'")
def test_every_saved_form_takes_raw_values(fit, clinic, run):
    X = clinic[0].copy()
    X.loc[7, "site"] = "east"
    expected = fit.predict(X)[:, None]
    text = X[["site", "ward"]].astype(object).fillna("").astype(str)
    numbers = X.drop(columns=["site", "ward"]).astype("float32")
    whole = {"features": tf.constant(numbers), "categories": tf.constant(text.to_numpy(str))}
    columns = pd.concat([numbers, text], axis=1)[fit.get_feature_names_out()]
    by_name = {name: tf.constant(cells.tolist()) for name, cells in columns.items()}
    served = tf.saved_model.load(str(run / "saved_model" / "1"))
    by_name["site"] += " "
    for outputs in (
        load(run).predict(X)[:, None],
        keras.models.load_model(run / "model.keras")(whole),
        served.signatures["serving_default"](**whole)["output_0"],
        served.selected(by_name),
    ):
        np.testing.assert_allclose(outputs, expected, atol=1e-4)

    # As a server does it: by the keys of the signature.
    with tf.compat.v1.Session(graph=tf.Graph()) as session:
        graph = tf.compat.v1.saved_model.load(session, ["serve"], str(run / "saved_model" / "1"))
        signature = graph.signature_def["selected"]
        assert set(signature.inputs) == set(columns)
        feed = {signature.inputs[name].name: cells.tolist() for name, cells in columns.items()}
        outputs = session.run(signature.outputs["output_0"].name, feed)
    np.testing.assert_allclose(outputs, expected, atol=1e-4)


@pytest.mark.filterwarnings("ignore:The empty model")
def test_an_empty_model_of_categories_alone_is_saved_and_served(clinic, quick, tmp_path):
    X, y = clinic[0][["site", "ward"]], clinic[1]
    SpinnRegressor(**quick, strength=100).fit(X, y).save(tmp_path)
    np.testing.assert_allclose(load(tmp_path).predict(X), y.mean(), atol=2e-3)
    served = tf.saved_model.load(str(tmp_path / "saved_model" / "1"))
    np.testing.assert_allclose(served.serve([["west", "1"]] * 2), [[y.mean()]] * 2, atol=2e-3)


@pytest.mark.parametrize(
    "groups",
    [
        {"noise": "g", "site": "g"},
        {"g": ["noise", "site"]},
        [["noise", 1]],
        pd.Series({"site": "g", "noise": "g"}),
        [0, "g", 2, 3, 4, 5, 6, 7, "g", 9, 10],
    ],
)
def test_groups_and_factors_go_by_name(clinic, groups):
    model = SpinnRegressor(groups=groups, penalty_factors={"ward": 2.0}, keep="dose")
    problem = problem_of(model, *clinic)
    names = model.feature_names_in_[problem.feature_ids]
    members = pd.Series(names).groupby(problem.group_ids).agg(list).tolist()
    assert [each for each in members if len(each) > 1] == [["noise", *["site"] * 3], ["ward"] * 4]
    assert problem.factors.tolist() == [{"ward": 2, "dose": 0}.get(name, 1) for name in names]


def test_serving_spells_labels_as_training_does():
    cells = ["1.0", "10.0", "10", "0.50", "01.0", "-2.00", " a  b ", "TRUE", "false", "v1.0", ""]
    cells += [f"{space}a{space}b{space}" for space in map(chr, range(0x3001)) if space.isspace()]
    cells += ["Z\u00fcrich", "Zu\u0308rich"]
    served = [label.decode() for label in _as_labels(tf.constant(cells), ["Z\u00fcrich"]).numpy()]
    assert served == list(map(as_label, cells))


def test_bad_columns_are_named(clinic):
    X, y = clinic
    with pytest.raises(ValueError, match=r"`keep`.*'Dose'. Did you mean 'dose'"):
        SpinnRegressor(keep=["Dose"]).fit(X, y)
    with pytest.raises(ValueError, match=r"'high'.*'other'"):
        SpinnRegressor().fit(X.assign(other=["high", *X.other[1:]]), y)


def test_no_patient_is_on_both_sides_of_a_fold():
    patients = np.repeat(np.arange(30), 3)
    X = np.column_stack([patients, np.arange(90)])
    for model in (SpinnRegressor(random_state=0), SpinnClassifier(random_state=0)):
        problem = problem_of(model, X, patients % 2, [f"p{each}" for each in patients])
        for train, test in problem.folds:
            assert len(test) == 18 and not set(problem.features[0, train]) & set(
                problem.features[0, test]
            )


@pytest.mark.usefixtures("stays_sparse")
def test_a_sparse_matrix_gives_the_dense_result_and_stays_sparse(signal, quick):
    X, y = np.where(np.abs(signal[0]) > 0.5, signal[0], 0), signal[1]
    # Rounding steers a network's path, so only convex fits need agree.
    exact = quick | {"strength": 0.2, "hidden_units": (), "direct": True, "concavity": 0}
    fits = [SpinnRegressor(**exact).fit(each, y) for each in (X, sparse.coo_array(X))]
    assert fits[1].get_support(indices=True).tolist() == [0, 1]
    np.testing.assert_allclose(fits[1].predict(sparse.csr_matrix(X)), fits[0].predict(X), atol=1e-4)

    noise = sparse.random(90, 300_000, density=1e-4, random_state=np.random.default_rng(0))
    wide = sparse.hstack([X, noise])
    tracemalloc.start()
    fit = SpinnRegressor(**quick, strength=0.4, n_jobs=1).fit(wide, y)
    assert fit.score(wide, y) > 0.7
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4 * 90 * 300_000


def test_class_weights_act_as_sample_weights(signal, quick):
    X, y = signal[0], np.where(signal[1] > 1.5, "rare", "usual")
    settings = {**quick, "strength": 0.1}
    weights = np.where(y == "rare", 1 / np.mean(y == "rare"), 1 / np.mean(y == "usual"))
    expected = SpinnClassifier(**settings).fit(X, y, sample_weight=weights).predict_proba(X)
    for given in ("balanced", {"rare": weights.max() / weights.min()}):
        fit = SpinnClassifier(**settings, class_weight=given).fit(X, y)
        np.testing.assert_allclose(fit.predict_proba(X), expected, atol=0.02)
    plain = SpinnClassifier(**settings).fit(X, y).predict_proba(X)
    assert expected[:, 0].mean() > 1.1 * plain[:, 0].mean()
    with pytest.raises(ValueError, match=r"`class_weight`.*'Rare'"):
        SpinnClassifier(class_weight={"Rare": 2}).fit(X, y)
