"""Values that would give a wrong answer in silence, and those that a model must not hold."""

import io

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from scipy.sparse import csr_array

from spinn_keras import SpinnClassifier, SpinnCox, SpinnPoisson, SpinnRegressor, analyse
from spinn_keras.cli.main import main
from spinn_keras.core.curves import pooled
from spinn_keras.export.spellings import respelt
from spinn_keras.families.wild_values import wild_counts, wild_rows
from spinn_keras.fitting.missing_codes import MissingCodeWarning

LINEAR = {"hidden_units": (), "shrinkage": 0, "concavity": 0, "strength": 0.05}
LINEAR |= {"cv": 3, "random_state": 0}
RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.normal(size=(200, 6))).add_prefix("m")
Y = 2 * X.m0 + X.m1 + 0.3 * RNG.normal(size=200)
TABLE = X.assign(site=np.resize(["North", "South"], 200))
OUTCOME = Y + 3 * (TABLE.site == "North")


@pytest.fixture(scope="module")
def fit():
    return SpinnRegressor(**LINEAR).fit(TABLE, OUTCOME)


@pytest.fixture(scope="module")
def run(fit, tmp_path_factory):
    fit.save(folder := tmp_path_factory.mktemp("odd") / "run")
    return folder


@pytest.fixture
def predict(run, capsys):
    def predicted(rows):
        rows.to_csv(file := run.with_name("new.csv"), index_label="id")
        capsys.readouterr()
        code, (out, errors) = main(["predict", str(run), str(file)]), capsys.readouterr()
        return (None if code else pd.read_csv(io.StringIO(out))), errors

    return predicted


def with_gaps():
    """A whole row, one without m0, and one with nothing."""
    rows = TABLE[:3].copy()
    rows.loc[1, "m0"] = rows.loc[2] = np.nan
    return rows


def test_a_row_with_no_value_has_no_prediction(fit, predict):
    rows, shares = with_gaps(), [0, fit.feature_importances_[0], 1]
    found, errors = predict(rows)
    assert np.isnan(fit.predict(rows)).tolist() == [False, False, True]
    np.testing.assert_allclose(found.prediction, fit.predict(rows))
    np.testing.assert_allclose(found.filled_share, shares, atol=1e-6)
    np.testing.assert_allclose(fit.filled_share(rows), shares)
    assert "no prediction for 1 row" in errors
    assert fit.score(rows, OUTCOME[:3]) == fit.score(rows[:2], OUTCOME[:2])
    assert SpinnClassifier(**LINEAR).fit(TABLE, Y > 0).predict(rows)[2] is None


def test_with_no_id_an_empty_row_keeps_its_line(fit, run, tmp_path):
    header, first, second = TABLE[:2].to_csv(index=False).splitlines()
    file, out, empty = tmp_path / "new.csv", tmp_path / "out.csv", "," * header.count(",")
    file.write_text("\n".join([header, empty, first, "", empty, second, empty, ""]))
    assert not main(["predict", str(run), str(file), f"--out={out}"])
    found, expected = pd.read_csv(out), fit.predict(TABLE[:2])
    np.testing.assert_allclose(found.prediction, [np.nan, expected[0], np.nan, expected[1]])
    assert found.filled_share.tolist() == [1, 0, 1, 0]


@pytest.mark.parametrize("lost", [{"m0": np.nan}, {"m0": "NA"}, {"site": ""}, {"site": "Nord"}])
def test_a_feature_that_no_row_has_is_named(fit, predict, lost):
    rows, (name,) = TABLE[:20].assign(**lost), lost
    found, errors = predict(rows)
    assert found is None and f"known value of {name!r}" in errors
    assert predict(rows[:19])[0].filled_share.between(0.1, 0.9).all()
    with pytest.warns(UserWarning) as caught:
        fit.predict(rows)
    assert f"known value of {name!r}" in str(caught[-1].message)


def test_a_label_in_another_case_is_the_same_label(fit, predict):
    rows = TABLE[:4].assign(site=["north", "SOUTH", " nOrth. ", "South"])
    expected = fit.predict(TABLE[:4])
    np.testing.assert_array_equal(fit.predict(rows), expected)
    np.testing.assert_array_equal(fit.predict(rows.astype({"site": "category"})), expected)
    np.testing.assert_allclose(predict(rows)[0].prediction, expected)
    assert respelt(["aA", "Aa", "bb", "na"], ["AA", "Aa", "BB", "NA"]) == ["aA", "Aa", "BB", "na"]


@pytest.mark.parametrize("kind", ["saved_model", "onnx", "litert"])
def test_every_export_treats_labels_and_empty_rows_alike(fit, run, kind, run_exported):
    rows = with_gaps().assign(site=["north", "SOUTH", ""])
    features, labels = rows[X.columns].to_numpy("float32"), rows[["site"]].to_numpy(object)
    if kind == "saved_model":
        served = tf.saved_model.load(str(run / "saved_model" / "1"))
        found = served.serve(features, labels)
        named = {name: rows[name].tolist() for name in fit.get_feature_names_out()}
        named["site"][0] = "nORTH."
        np.testing.assert_allclose(served.selected(named), found, atol=1e-6)
    else:
        fit.export(file := run.with_name(kind), format=kind)
        found = run_exported(kind, file, {"features": features, "categories": labels})
    np.testing.assert_allclose(np.ravel(found), fit.predict(with_gaps()), atol=1e-4)


@pytest.mark.parametrize(
    "slips",
    [[10_000], [-200], [9_000, 5_000, -3_000, 4_000, 7_000], [-999] * 6, [-99] * 40, [9999] * 70],
)
def test_a_wild_outcome_is_refused_with_its_row(slips):
    y = Y.copy()
    y.iloc[17 : 17 + len(slips)] = slips
    with pytest.raises(ValueError, match=f"is {slips[0]} in row 17"):
        SpinnRegressor(**LINEAR).fit(X, y)
    assert SpinnRegressor(**LINEAR).fit(X, y, sample_weight=y == Y).score(X, Y) > 0.9


def test_so_is_a_wild_count_second_target_or_kept_feature():
    slip = 10_000 * (X.index == 17)
    with pytest.raises(ValueError, match="in row 17"):
        SpinnPoisson(**LINEAR).fit(X, np.random.default_rng(0).poisson(np.exp(X.m0)) + slip)
    with pytest.raises(ValueError, match=r"target 'b' is .* in row 17"):
        SpinnRegressor(**LINEAR).fit(X, pd.DataFrame({"a": Y, "b": Y + slip}))
    rows = X.assign(m0=X.m0 + slip)
    with pytest.raises(ValueError, match=r"kept feature 'm0' is .* in row 17"):
        SpinnRegressor(**LINEAR, keep="m0").fit(rows, Y)
    assert SpinnRegressor(**LINEAR).fit(rows, Y).score(X, Y) > 0.9


@pytest.mark.parametrize("n_rows", [30, 200, 2000])
def test_skewed_outcomes_are_not_wild(n_rows):
    rng, shape = np.random.default_rng(n_rows), (100, n_rows)
    costs = rng.lognormal(7, 2, shape)
    kinds = [costs, costs * (rng.random(shape) < 0.3), rng.pareto(1.5, shape)]
    kinds += [rng.negative_binomial(0.2, 0.02, shape), rng.standard_t(2, shape)]
    assert sum(len(wild_rows(y)) > 0 for kind in kinds for y in kind) <= 2
    costs[0, 5] = 1e12
    assert wild_rows(costs[0]).tolist() == [5]


def test_a_count_is_wild_sooner_but_not_for_being_overdispersed():
    rng, shape = np.random.default_rng(0), (200, 200)
    rates = np.exp(rng.normal(size=shape))
    kinds = [rng.poisson(rates**2), rng.poisson(rates * rng.gamma(0.5, 2, shape))]
    kinds += [rng.poisson(3 * rates) * (rng.random(shape) < 0.3)]
    kinds += [rng.negative_binomial(0.2, 0.02, shape)]
    assert sum(len(wild_counts(y)) > 0 for kind in kinds for y in kind) <= 2
    counts = rng.poisson(rates**0.7)
    counts[:, 17] = 100
    assert np.mean([wild_counts(y).tolist() == [17] for y in counts]) > 0.9
    with pytest.raises(ValueError, match="is 100 in row 17"):
        SpinnPoisson(**LINEAR).fit(X, counts[0])


@pytest.mark.parametrize(
    ("kind", "known", "code"),
    [
        (SpinnClassifier, 1 + (Y > 0), -9),
        (SpinnClassifier, (Y > 0).map({True: "ill", False: "well"}), "unknown"),
        (SpinnRegressor, 25 + Y, 0),
    ],
)
def test_a_code_for_an_unknown_outcome_is_named_in_python_too(kind, known, code):
    y, model = known.mask(X.index.isin(range(17, 25)), code), kind(**LINEAR)
    with pytest.raises(ValueError, match=rf"{code!r} in row 17.*missing_codes=\[{code!r}\]"):
        analyse(model, X, y)
    with pytest.raises(ValueError, match=f"{code!r} in row 17"):
        analyse(model, X[100:], y[100:], test=(X[:100], y[:100]))
    with pytest.warns(UserWarning, match="8 of 200"):
        result = analyse(model, X, y, missing_codes=[code], nested=0)
    assert result.estimator.score(X, known) > 0.9
    with pytest.warns(MissingCodeWarning, match=f"{code!r} in row 17"):
        model.fit(X, y)


@pytest.mark.filterwarnings("error::spinn_keras.fitting.missing_codes.MissingCodeWarning")
def test_zeros_may_be_real_and_a_coded_event_is_no_cause():
    y = (25 + Y).mask(X.index < 8, 0)
    assert not analyse(SpinnRegressor(**LINEAR), X, y, missing_codes=[], nested=0).n_left_out
    SpinnRegressor(**LINEAR).fit(X, y, sample_weight=y > 0)
    SpinnPoisson(**LINEAR).fit(X, np.random.default_rng(0).poisson(200, 200) * (X.m0 > 0))
    times = np.column_stack([np.exp(-Y / 4), np.where(X.index < 8, -9, X.m5 < 1)])
    model = SpinnCox(**LINEAR, event_value=1)
    with pytest.raises(ValueError, match="-9 in row 0"):
        analyse(model, X, times)
    with pytest.warns(UserWarning, match="8 of 200"):
        assert analyse(model, X, times, missing_codes=[-9], nested=0).estimator.n_outputs_ == 1


@pytest.mark.parametrize("level", [0.3, 0, 50])
@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_a_covariate_that_varies_only_by_rounding_is_a_constant(level, dtype):
    rows = X.astype(dtype)
    rows["c"] = (7 * rows.m0 + (level + 0.1)) - 7 * rows.m0 - 0.1
    assert rows.c.nunique() > 1
    for form in (pd.DataFrame.to_numpy, lambda table: csr_array(table.to_numpy())):
        fit = SpinnRegressor(**LINEAR, keep=[6]).fit(form(rows), Y)
        assert fit.score(form(rows.assign(c=level + 0.01 + level / 100)), Y) > 0.9


@pytest.mark.parametrize("marker", [1e-9 * X.m0, 1e-7 * (X.m0 > 0), 1e9 + 0.01 * X.m0])
def test_a_small_unit_is_no_rounding(marker):
    assert SpinnRegressor(**LINEAR).fit(X.assign(m0=marker), Y).get_support()[0]


@pytest.mark.parametrize("n_rows", [9, 23, 200])
def test_no_knot_is_the_value_of_a_row(n_rows):
    rows = np.exp(2 * X[:n_rows])
    predictor = SpinnRegressor(**LINEAR, keep="m1").fit(rows, Y[:n_rows]).predictor_
    curves, values = predictor.parts[0].curves, rows.to_numpy().T[predictor.inputs]
    for slopes, offsets, own in zip(curves.slopes, curves.offsets, values, strict=True):
        knots = (np.array([[0], [1]]) - offsets[slopes > 0]) / slopes[slopes > 0]
        assert knots.size and not np.isclose(knots.reshape(-1, 1), own, 1e-5, 0).any()


def test_pooled_values_are_means_of_five_or_more():
    values = np.append(np.zeros(7), [9, 1, 2, 3, 4, 5, 6, 7, 8, 10, 11])
    assert pooled(values).tolist() == [0] * 7 + [3.5] * 6 + [9] * 5
    assert pooled(values[:9]).tolist() == [0] * 7
