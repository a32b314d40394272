"""The suite of real tables: our three kinds of fit beside the peers, on the same folds.

`--data` is a folder of NAME.csv.gz files. The first column is the outcome: `value`, `class`, or
`time` and then `event`.
"""

import warnings
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

import harness
import numpy as np
import pandas as pd
import survival
from glmnet import cv_glmnet
from sklearn import ensemble, linear_model, svm
from sklearn.calibration import CalibratedClassifierCV
from sklearn.model_selection import GridSearchCV, KFold, StratifiedKFold, train_test_split
from sklearn.preprocessing import StandardScaler

import spinn_keras

OURS: dict[str, dict[str, Any]] = {
    "default": {},
    "panel of 10": {"panel_size": 10},
    "additive panel": {"panel_size": 10, "hidden_units": ()},
    "prediction": {"prefer": "prediction"},
}


def lasso(X: np.ndarray, y: np.ndarray, seed: int) -> Any:
    if y.dtype.kind == "f":
        return linear_model.LassoCV(alphas=50, eps=0.01, cv=_folds(y, 5, seed)).fit(X, y)
    return _logistic(y, seed, Cs=np.geomspace(0.02, 30, 10), l1_ratios=[1], solver="liblinear").fit(
        X, y
    )


def ridge(X: np.ndarray, y: np.ndarray, seed: int) -> Any:
    if y.dtype.kind == "f":
        return linear_model.RidgeCV(np.geomspace(1e-2, 1e5, 22)).fit(X, y)
    return _logistic(y, seed, Cs=np.geomspace(1e-4, 100, 13), l1_ratios=[0]).fit(X, y)


def forest(X: np.ndarray, y: np.ndarray, seed: int) -> Any:
    if y.dtype.kind == "f":
        return ensemble.RandomForestRegressor(300, max_features=1 / 3, random_state=seed).fit(X, y)
    return ensemble.RandomForestClassifier(300, random_state=seed).fit(X, y)


def boosting(X: np.ndarray, y: np.ndarray, seed: int) -> Any:
    """The depth and the number of trees are chosen on a held-out quarter."""
    is_number = y.dtype.kind == "f"
    kind = ensemble.GradientBoostingRegressor if is_number else ensemble.GradientBoostingClassifier
    share = min(1 / 3, 100 / X.shape[1])
    make = partial(kind, learning_rate=0.03, subsample=0.7, max_features=share, random_state=seed)
    train, held, y_train, y_held = train_test_split(
        X, y, random_state=seed, stratify=None if is_number else y
    )
    errors = {}
    for depth in (2, 4):
        model = make(n_estimators=400, max_depth=depth).fit(train, y_train)
        stages = (
            model.staged_predict(held)
            if is_number
            else (p[:, 1] for p in model.staged_predict_proba(held))
        )
        errors |= {(n, depth): np.mean((p - y_held) ** 2) for n, p in enumerate(stages, start=1)}
    trees, depth = min(errors, key=errors.__getitem__)
    return make(n_estimators=trees, max_depth=depth).fit(X, y)


def kernel_svm(X: np.ndarray, y: np.ndarray, seed: int) -> Any:
    widths, folds = np.array([0.1, 1]) / X.shape[1], _folds(y, 5, seed)
    if y.dtype.kind == "f":
        grid = {"C": y.std() * np.array([1, 10, 100]), "gamma": widths}
        return GridSearchCV(svm.SVR(epsilon=0.1 * y.std()), grid, cv=folds).fit(X, y)
    search = GridSearchCV(
        svm.SVC(), {"C": [1, 10, 100], "gamma": widths}, scoring="roc_auc", cv=folds
    )
    return CalibratedClassifierCV(search.fit(X, y).best_estimator_, cv=folds).fit(X, y)


PEERS: dict[str, Callable[..., Any]] = {
    "lasso": lasso,
    "ridge": ridge,
    "forest": forest,
    "boosting": boosting,
    "SVM": kernel_svm,
}
COX_PEERS: dict[str, Callable[..., np.ndarray]] = {
    "Cox lasso": partial(survival.cox_lasso, by_likelihood=False),
    "Cox ridge": survival.cox_ridge,
}


def measure(table: str, method: str, seed: int, data: Path) -> dict[str, Any]:
    """R² over all out-of-fold predictions, or the mean concordance of the three folds."""
    X, y = read(table, data)
    truth = _truth(y)
    predictions, sizes, concordances = np.zeros(truth.shape), [], []
    for train, test in folds_of(y, seed):
        with warnings.catch_warnings(action="ignore"):
            predictions[test], size = fit(method, X[train], y[train], X[test], seed)
        sizes.append(int(size))
        if y.ndim > 1:
            concordances.append(survival.concordance(y[test], predictions[test]))
    explained = 1 - np.mean((truth - predictions) ** 2) / truth.var(axis=0).mean()
    return {"score": float(np.mean(concordances) if y.ndim > 1 else explained), "sizes": sizes}


def folds_of(y: np.ndarray, seed: int) -> list[tuple[np.ndarray, np.ndarray]]:
    labels = y[:, 1].astype(int) if y.ndim > 1 else y
    return list(_folds(labels, 3, seed).split(labels, labels))


def tables_in(data: Path) -> list[str]:
    return sorted(file.name.split(".")[0] for file in data.glob("*.csv.gz"))


def kind_of(y: np.ndarray) -> str:
    if y.ndim > 1:
        return "survival"
    return "one output" if y.dtype.kind == "f" or y.max() == 1 else "more classes"


def _truth(y: np.ndarray) -> np.ndarray:
    """What a method predicts. For survival only the shape counts."""
    return np.eye(y.max() + 1)[y] if kind_of(y) == "more classes" else y.reshape(len(y), -1)[:, 0]


@cache
def read(table: str, data: Path) -> tuple[np.ndarray, np.ndarray]:
    frame = pd.read_csv(data / f"{table}.csv.gz")
    if frame.columns[0] == "time":
        return frame.iloc[:, 2:].to_numpy(float), frame.iloc[:, :2].to_numpy(float)
    X, y = frame.iloc[:, 1:].to_numpy(float), frame.iloc[:, 0]
    return X, y.to_numpy(float) if y.name == "value" else pd.factorize(y, sort=True)[0]


def fit(
    method: str, X: np.ndarray, y: np.ndarray, X_test: np.ndarray, seed: int
) -> tuple[np.ndarray, int]:
    if method == "glmnet":
        return cv_glmnet(X, y, X_test, seed)[:2]
    if method in OURS:
        name = "Cox" if y.ndim > 1 else "Regressor" if y.dtype.kind == "f" else "Classifier"
        kind = getattr(spinn_keras, f"Spinn{name}")
        model = kind(random_state=seed, verbose=0, **OURS[method]).fit(X, y)
        size = model.get_support().sum()
    else:
        scaler = StandardScaler().fit(X)
        X, X_test = scaler.transform(X), scaler.transform(X_test)
        if method in COX_PEERS:
            coefficients = COX_PEERS[method](X, y, seed)
            return X_test @ coefficients, np.count_nonzero(coefficients)
        model = PEERS[method](X, y, seed)
        size = np.count_nonzero(model.coef_) if method == "lasso" else X.shape[1]
    if not hasattr(model, "predict_proba"):
        return model.predict(X_test), size
    chances = model.predict_proba(X_test)
    return chances[:, 1] if chances.shape[1] == 2 else chances, size


def _folds(y: np.ndarray, count: int, seed: int) -> KFold | StratifiedKFold:
    kind = KFold if y.dtype.kind == "f" else StratifiedKFold
    return kind(count, shuffle=True, random_state=seed)


def _logistic(y: np.ndarray, seed: int, **settings: Any) -> Any:
    return linear_model.LogisticRegressionCV(
        cv=_folds(y, 5, seed), scoring="neg_log_loss", random_state=seed, **settings
    )


def report(results: pd.DataFrame, floor: bool) -> None:
    scores = results.assign(score=results["score"].clip(0) if floor else results["score"])
    scores = scores.pivot_table("score", "problem", "method", sort=False)
    rows = [{"Table": name} | row.map("{:.3f}".format).to_dict() for name, row in scores.iterrows()]
    if floor:
        rows.append({"Table": "**Mean**"} | scores.mean().map("**{:.3f}**".format).to_dict())
    sizes = results.explode("sizes").astype({"sizes": float}).groupby("method")["sizes"].median()
    rows.append(
        {"Table": "Median features"} | sizes[scores.columns].map("{:,.0f}".format).to_dict()
    )
    harness.print_table(rows)


def main() -> None:
    parser = harness.make_parser(__doc__, seeds=3)
    parser.add_argument("--methods", nargs="+", help="run only these (default: all)")
    options = parser.parse_args()
    if not (names := tables_in(options.data)):
        parser.error(f"{options.data} has no .csv.gz file")
    for kind, peers in (("one output", PEERS), ("more classes", {}), ("survival", COX_PEERS)):
        tables = [name for name in names if kind_of(read(name, options.data)[1]) == kind]
        ours = OURS if kind == "one output" else ["default"]
        methods = [m for m in (*ours, "glmnet", *peers) if m in (options.methods or [m])]
        if tables and methods:
            jobs = harness.crossed(tables, methods, options.seeds)
            report(harness.run(measure, jobs, options, "suite"), floor=kind != "survival")


if __name__ == "__main__":
    main()
