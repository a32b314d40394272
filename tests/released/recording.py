"""Has a release store a few small estimators, and records what it says of each.

    PYTHONPATH=<checkout of the release> python recording.py <its commit>

A release's folder is written once, and never again. For a new release, add what it can newly
store to `fitted`.
"""

import copy
import json
import pickle
import shutil
import sys
from pathlib import Path

import numpy as np
import pandas as pd

import spinn_keras

RELEASES = ["2e86c3d", "1a6174e", "728db25", "bae5077"]
ESTIMATORS = ["SpinnRegressor", "SpinnClassifier", "SpinnCox", "SpinnPoisson"]
QUICK = {
    "strength": [0.05, 0.02],
    "group_ratio": 1.0,
    "ridge": 0.01,
    "hidden_units": 3,
    "concavity": 20.0,
    "start": "sparse",
    "cv": 3,
    "n_restarts": 1,
    "random_state": 0,
}
ATTRIBUTES = [
    "best_index_",
    "best_params_",
    "best_score_",
    "categories_",
    "classes_",
    "cumulative_hazard_",
    "cv_results_",
    "feature_importances_",
    "feature_names_in_",
    "first_layer_",
    "kept_features_",
    "n_features_in_",
    "n_iter_",
    "null_score_",
    "parts_",
    "path_",
    "side_name_",
    "size_curve_",
    "strata_",
    "target_names_",
]


def table(kind, rows):
    """Made-up rows, from no random generator, whose stream could change."""
    values = np.sin((5.0 * np.array(rows)[:, None] + np.arange(5)) ** 2)
    if kind == "array":
        return values
    if kind == "counts":
        values = np.round(np.exp(2 + 3 * values))
    frame = pd.DataFrame(values, columns=list("abcde"))
    if kind == "mixed":
        frame["e"] = np.array(["north", "south", "west"])[np.array(rows) % 3]
        frame.loc[1, "a"] = np.nan
    return frame


def observed(estimator, kind):
    """All that `estimator` tells its user, as JSON would give it back."""
    found = {"class": type(estimator).__name__, "arguments": estimator.get_params(deep=False)}
    if kind is None:
        return plain(found)
    X = table(kind, range(100, 106))
    found |= {name: getattr(estimator, name) for name in ATTRIBUTES if hasattr(estimator, name)}
    found["selected"] = estimator.get_feature_names_out()
    found["predict"] = estimator.predict(X)
    if hasattr(estimator, "predict_proba"):
        found["predict_proba"] = estimator.predict_proba(X)
    if hasattr(estimator, "predict_survival"):
        strata = {"strata": ["x", "y"] * 3} if found.get("strata_") else {}
        found["predict_survival"] = estimator.predict_survival(X, [0.5, 1], **strata)
    return plain(found)


def plain(value):
    if isinstance(value, pd.DataFrame):
        return plain(value.to_dict("split"))
    if isinstance(value, pd.Series):
        return plain(value.to_frame())
    if isinstance(value, dict):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple | np.ndarray):
        return [plain(item) for item in value]
    if type(value).__name__ == "RaySearch":
        return plain(vars(value))
    return value.item() if isinstance(value, np.generic) else value


def fitted(release):
    """The name, the kind of table and the estimator of each fit that `release`, from 1, can do."""
    rows = np.arange(90)
    a, b, _, _, noise = table("array", rows).T
    y = pd.Series(2 * np.tanh(2 * a) + 2 * b**2 + 0.2 * np.roll(noise, 1), name="outcome")
    by_site = y + 2 * (rows % 3 == 1)
    labels = np.array(["low", "middle", "high"])[np.digitize(y, [0, 2])]
    times = np.column_stack([np.exp(-by_site / 2 + np.roll(noise, 2)).round(1), rows % 4 > 0])

    def fit(name, kind, y, arguments, **per_row):
        return kind, getattr(spinn_keras, name)(**arguments).fit(table(kind, rows), y, **per_row)

    yield "regressor", *fit("SpinnRegressor", "numbers", y, QUICK | {"hidden_units": (3, 2)})
    yield "classifier", *fit("SpinnClassifier", "array", labels, QUICK | {"activation": "relu"})
    if release >= 2:
        yield "cox", *fit("SpinnCox", "mixed", times, QUICK | {"keep": ["c"]})
    if release >= 3:
        strata, exposure = np.array(["x", "y"])[rows % 2], 1 + rows % 2
        counts = np.round(exposure * np.exp(by_site / 2))
        yield "strata", *fit("SpinnCox", "numbers", times, QUICK | {"ties": "efron"}, strata=strata)
        yield "poisson", *fit("SpinnPoisson", "mixed", counts, QUICK, exposure=exposure)
    if release == 4:
        from spinn_keras.search.policy import POLICY

        # The real width would make each file a hundred times as large.
        object.__setattr__(POLICY, "wide_units", 24)
        default = {"cv": 3, "n_restarts": 1, "random_state": 0}
        noisy = by_site + 2 * np.roll(noise, 3)
        yield "default", *fit("SpinnRegressor", "mixed", noisy, default | {"prefer": "prediction"})
        yield "blend", *fit("SpinnClassifier", "mixed", by_site > 1, QUICK | {"panel_size": 3})
        yield "ranked", *fit("SpinnRegressor", "counts", y, QUICK | {"preprocess": "rank"})
        yield "clr", *fit("SpinnRegressor", "counts", y, QUICK | {"preprocess": "clr"})


def record(commit):
    from spinn_tuning import RaySearch

    release, folder = RELEASES.index(commit) + 1, Path(__file__).with_name(commit)
    folder.mkdir()
    cases = {name: (kind, estimator) for name, kind, estimator in fitted(release)}
    for name, (_, estimator) in cases.items():
        assert estimator.model_ is not None
        # tests/estimators holds the run folders of the first two releases.
        if release >= 3:
            estimator.save(run := folder / name)
            (run / "report.html").unlink()
            shutil.rmtree(run / "saved_model")
            shutil.rmtree(run / "figures", ignore_errors=True)
    search = RaySearch(method="random", n_trials=3, storage_path="trials")
    cases["search"] = "numbers", copy.copy(cases["regressor"][1]).set_params(search=search)
    for name in ESTIMATORS:
        if hasattr(spinn_keras, name):
            unfitted = getattr(spinn_keras, name)(max_features=2, hidden_units=[2, (3, 2)])
            cases[f"unfitted_{name.removeprefix('Spinn').lower()}"] = None, unfitted
    for name, (kind, estimator) in cases.items():
        (folder / f"{name}.pickle").write_bytes(pickle.dumps(estimator))
        text = json.dumps({"table": kind, "observed": observed(estimator, kind)})
        (folder / f"{name}.json").write_text(text + "\n")


if __name__ == "__main__":
    record(sys.argv[1])
