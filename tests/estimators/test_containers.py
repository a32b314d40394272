"""The container of the data, and the order of its rows, must not change the answer."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from spinn_keras import SpinnClassifier, SpinnCox, SpinnPoisson, SpinnRegressor, analyse
from spinn_keras.analysis.stability import stability_selection
from spinn_keras.fitting.data import Data

LINEAR = {"hidden_units": (), "shrinkage": 0, "concavity": 0, "strength": 0.05}
LINEAR |= {"cv": 3, "random_state": 0}
RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.normal(size=(90, 5)), [f"p{i}" for i in range(90)]).add_prefix("m")
Y = (2 * X.m0 + X.m1 + 0.3 * RNG.normal(size=90)).rename("y")
YEARS = pd.Series(RNG.uniform(0.5, 4, 90), X.index)
COUNTS = pd.Series(RNG.poisson(YEARS * np.exp(X.m0)), X.index)
SITES = pd.Series(np.resize(["North", "South", "West"], 90), X.index)
SURVIVAL = pd.DataFrame({"time": np.exp(-Y), "event": np.arange(90) % 4 > 0})


def shuffled(given, seed=0):
    return given.sample(frac=1, random_state=seed)


@pytest.mark.parametrize(
    ("kind", "y", "side"),
    [
        (SpinnRegressor, Y, {}),
        (SpinnClassifier, Y > 0, {}),
        (SpinnPoisson, COUNTS, {"exposure": YEARS}),
        (SpinnCox, SURVIVAL, {"strata": SITES}),
    ],
)
def test_every_series_is_paired_by_its_index(kind, y, side):
    moved = {name: shuffled(each, 1) for name, each in side.items()}
    expected = kind(**LINEAR).fit(X, y, YEARS, SITES, **side)
    found = kind(**LINEAR).fit(X, shuffled(y), shuffled(YEARS, 2), shuffled(SITES, 3), **moved)
    np.testing.assert_array_equal(found.predict(X), expected.predict(X))
    score = expected.score(X, y, YEARS, **side)
    assert found.score(X, shuffled(y), shuffled(YEARS, 2), **moved) == score > 0.5
    if side:
        method = found.predict if kind is SpinnPoisson else found.predict_survival
        np.testing.assert_array_equal(method(X, **moved), method(X, **side))


def test_the_whole_job_pairs_by_index_and_targets_go_by_name():
    model, both = SpinnRegressor(**LINEAR), pd.DataFrame({"a": Y, "b": X.m2})
    result = analyse(model, X[:60], shuffled(Y[:60]), test=(X[60:], shuffled(Y[60:])))
    assert result.estimator.score(X, Y) > 0.9 and result.held_out.y.tolist() == Y[60:].tolist()
    found, expected = (
        stability_selection(model, X, y, groups=groups, n_subsamples=4).frequencies
        for y, groups in [(shuffled(Y), shuffled(YEARS.round(1), 1)), (Y, YEARS.round(1))]
    )
    pd.testing.assert_series_equal(found, expected)
    assert model.fit(X, both).score(X, both[["b", "a"]]) == model.score(X, both)


@pytest.mark.parametrize(
    ("rows", "y", "cause"),
    [
        (X, Y.rename({"p3": "q3"}), "only one of them has the label"),
        (X.reset_index(drop=True), shuffled(Y.reset_index(drop=True)), "may only count the rows"),
        (X.set_axis(SITES), shuffled(Y.set_axis(SITES)), "labels repeat"),
    ],
)
def test_an_unclear_pairing_is_refused(rows, y, cause):
    with pytest.raises(ValueError, match=cause):
        SpinnRegressor(**LINEAR).fit(rows, y)
    assert SpinnRegressor(**LINEAR).fit(X, Y.reset_index(drop=True)).score(X, Y) > 0.9


@pytest.mark.parametrize(
    "form",
    [pd.Series, np.asarray, list, pl.Series, pa.array, lambda s: s.astype("duration[ns][pyarrow]")],
)
def test_durations_are_never_read_in_a_unit_of_numpys(form):
    days = pd.to_timedelta(YEARS, unit="D").astype("m8[ns]")
    fit = SpinnPoisson(**LINEAR).fit(X, COUNTS, exposure=YEARS)
    calls = [
        lambda: fit.fit(X, COUNTS, exposure=form(days)),
        lambda: fit.predict(X, form(days)),
        lambda: fit.fit(X, COUNTS, form(days)),
        lambda: SpinnRegressor(**LINEAR).fit(X, form(days)),
        lambda: SpinnCox(**LINEAR).fit(X, SURVIVAL.assign(time=days)),
        lambda: SpinnCox(**LINEAR).fit(X, SURVIVAL).predict_survival(X, form(days)),
        lambda: fit.fit(np.tile(days.to_numpy()[:, None], 2), COUNTS),
    ]
    for call in calls:
        with pytest.raises(ValueError, match="timedelta"):
            call()


@pytest.mark.parametrize("dtype", [float, int])
def test_a_masked_value_is_a_gap(dtype):
    mask, values = np.random.default_rng(1).random(X.shape) < 0.1, (100 * X).to_numpy(dtype)
    masked = np.ma.masked_array(np.where(mask, -999, values), mask)
    gappy = np.where(mask, np.nan, values)
    expected = SpinnRegressor(**LINEAR).fit(gappy, Y).predict(gappy)
    fit = SpinnRegressor(**LINEAR).fit(masked, Y)
    np.testing.assert_array_equal(fit.predict(masked), expected)
    np.testing.assert_array_equal(fit.predict(list(masked)), expected)
    np.testing.assert_array_equal(fit.transform(masked), gappy[:, fit.get_support()])
    y = np.ma.masked_array(Y, mask[:, 0])
    with pytest.raises(ValueError, match="NaN"):
        fit.fit(masked, y)
    with pytest.warns(UserWarning, match="no target"):
        assert analyse(fit, masked, y, nested=0).n_left_out == mask[:, 0].sum()


@pytest.mark.parametrize(
    "form",
    [
        pl.from_pandas,
        lambda frame: pl.from_pandas(frame).with_columns(pl.col("site").cast(pl.Categorical)),
        lambda frame: pl.from_pandas(frame).lazy(),
        pa.Table.from_pandas,
        pa.RecordBatch.from_pandas,
    ],
)
def test_polars_and_arrow_get_what_pandas_does(form):
    sites = SITES.where(X.m4 < 1, None)
    frame = X.assign(site=sites, m2=X.m2.where(X.m3 < 1)).reset_index(drop=True)
    y, model = Y.to_numpy() + 3 * (frame.site == "West"), SpinnRegressor(**LINEAR, keep=["m2"])
    expected = model.fit(frame, y).predict(frame)
    model.fit(form(frame), pl.Series("yield", y))
    assert model.target_names_ == ["yield"] and model.kept_features_ == ["m2"]
    assert model.categories_ == {"site": ["North", "South", "West"]}
    backwards = form(frame[model.get_feature_names_out()[::-1]])
    np.testing.assert_array_equal(model.predict(backwards), expected)
    assert model.score(backwards, pa.chunked_array([y])) > 0.9
    np.testing.assert_array_equal(
        pd.DataFrame(model.transform(form(frame))).isna(),
        pd.DataFrame(model.transform(frame)).isna(),
    )
    with pytest.raises(ValueError, match="no column 'm0'"):
        model.predict(form(frame.drop(columns="m0")))


def test_the_whole_job_takes_polars():
    frame, y = X.assign(site=SITES).reset_index(drop=True), SURVIVAL.reset_index(drop=True)
    expected = analyse(SpinnCox(**LINEAR), frame, y, nested=2)
    found = analyse(SpinnCox(**LINEAR), *map(pl.from_pandas, (frame, y.iloc[:, ::-1])), nested=2)
    pd.testing.assert_frame_equal(found.held_out, expected.held_out)


@pytest.mark.parametrize(("size", "are_whole"), [(3, True), (30, False)])
def test_matched_sets_stay_in_one_fold_and_sites_do_not(size, are_whole):
    strata = np.arange(90) // size
    folds = Data(X, SURVIVAL, side=strata).folds(SpinnCox().family, 3, 0)
    assert all(set(strata[a]).isdisjoint(strata[b]) for a, b in folds) == are_whole


def test_numbers_that_arrow_has_no_type_for_are_read():
    whole = (10 * X).round().astype(int)
    expected = SpinnRegressor(**LINEAR).fit(whole, whole.m0 + whole.m1, groups=whole.m4)
    wide = pl.from_pandas(whole).cast(pl.Int128)
    # These differ only beyond the digits of a float.
    groups = pl.Series([10**30 + each for each in whole.m4.tolist()], dtype=pl.Int128)
    found = SpinnRegressor(**LINEAR).fit(wide, wide["m0"] + wide["m1"], groups=groups)
    np.testing.assert_allclose(found.predict(wide[:, ::-1]), expected.predict(whole))
