"""Test concordance on the head-and-neck data and on simulations, beside a Cox lasso."""

import warnings
from pathlib import Path

import harness
import numpy as np
import pandas as pd
from sklearn.model_selection import GridSearchCV, StratifiedKFold
from sksurv.linear_model import CoxnetSurvivalAnalysis, CoxPHSurvivalAnalysis
from sksurv.metrics import concordance_index_censored
from sksurv.util import Surv

LASSOS = ("Cox lasso, by likelihood", "Cox lasso, by concordance")
RISKS = {
    "linear": lambda X: 0.5 * X[:, :5].sum(axis=1),
    "nonlinear": lambda X: X[:, 0] * X[:, 1] + np.abs(X[:, 2]) + np.tanh(2 * X[:, 3]),
    "noise": lambda X: np.zeros(len(X)),
}


def make_split(problem, seed, data):
    rng = np.random.default_rng(seed)
    if problem == "hnscc":
        table = pd.read_csv(data / "hnscc.csv.gz")
        y, X = table[["days", "event"]].to_numpy(float), table.iloc[:, 2:].to_numpy()
        test, train = np.split(rng.permutation(len(y)), [len(y) // 5])
        return X[train], y[train], X[test], y[test]
    X = rng.normal(size=(2400, 100))
    times, ends = rng.exponential(np.exp(-RISKS[problem](X))), rng.exponential(1.5, len(X))
    y = np.column_stack([np.minimum(times, ends), times <= ends])
    return X[:400], y[:400], X[400:], y[400:]


def concordance(y, risks):
    return concordance_index_censored(y[:, 1] > 0, y[:, 0], risks)[0]


def log_likelihood(y, risks):
    failed = y[:, 1] > 0
    at_risk = np.where(y[:, 0] >= y[failed, :1], risks, -np.inf)
    return np.sum(risks[failed] - np.logaddexp.reduce(at_risk, axis=1))


def cox_lasso(X, y, seed, by_likelihood):
    """scikit-survival's path, tuned on five folds as cv.glmnet does, or on their concordance."""

    def path(rows, **settings):
        model = CoxnetSurvivalAnalysis(l1_ratio=1.0, alpha_min_ratio=0.01, **settings)
        return model.fit(X[rows], Surv.from_arrays(y[rows, 1], y[rows, 0]))

    whole, scores = path(slice(None), n_alphas=50), []
    for train, test in StratifiedKFold(5, shuffle=True, random_state=seed).split(X, y[:, 1]):
        risks = (X @ path(train, alphas=whole.alphas_).coef_).T
        if by_likelihood:
            gains = [log_likelihood(y, r) - log_likelihood(y[train], r[train]) for r in risks]
        else:
            gains = [concordance(y[test], r[test]) for r in risks]
        scores.append(pd.Series(gains))
    return whole.coef_[:, pd.concat(scores, axis=1).dropna().sum(axis=1).idxmax()]


def cox_ridge(X, y, seed):
    """Tuned on the concordance of five folds. It lies in the span of the rows, which is quicker."""
    axes = np.linalg.svd(X, full_matrices=False)[2].T
    folds = list(StratifiedKFold(5, shuffle=True, random_state=seed).split(X, y[:, 1]))
    grid = {"alpha": X.shape[1] * np.geomspace(0.03, 10, 6)}
    search = GridSearchCV(CoxPHSurvivalAnalysis(), grid, cv=folds)
    return axes @ search.fit(X @ axes, Surv.from_arrays(y[:, 1], y[:, 0])).best_estimator_.coef_


def measure(problem: str, method: str, seed: int, data: Path) -> dict[str, float]:
    X, y, X_test, y_test = make_split(problem, seed, data)
    warnings.simplefilter("ignore")
    if method in LASSOS:
        mean, scale = X.mean(axis=0), X.std(axis=0)
        weights = cox_lasso((X - mean) / scale, y, seed, method == LASSOS[0])
        risks, size = X_test / scale @ weights, np.count_nonzero(weights)
    else:
        from spinn_keras import SpinnCox

        fit = SpinnCox(random_state=seed).fit(X, y)
        risks, size = fit.predict(X_test), fit.get_support().sum()
    return {"concordance": concordance(y_test, risks), "features": int(size)}


def main() -> None:
    options = harness.make_parser(__doc__, seeds=10).parse_args()
    methods = ["SpinnCox", *LASSOS]
    jobs = harness.crossed(["hnscc"], methods, options.seeds)
    jobs += harness.crossed(RISKS, methods, min(5, options.seeds))
    results, rows = harness.run(measure, jobs, options, "survival"), []
    for (problem, method), each in results.groupby(["problem", "method"], sort=False):
        ours = results.query("problem == @problem and method == 'SpinnCox'").set_index("seed")
        lead = (ours.concordance - each.set_index("seed").concordance).dropna()
        rows.append(
            {
                "Data": problem,
                "Method": method,
                "Concordance": harness.mean_and_error(each.concordance, 3),
                "SpinnCox's lead": harness.mean_and_error(lead, 3) if method in LASSOS else "",
                "Features": f"{each.features.mean():.1f}",
                "Empty": f"{(each.features == 0).sum()}/{len(each)}",
            }
        )
    harness.print_table(rows)


if __name__ == "__main__":
    main()
