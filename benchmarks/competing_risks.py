"""The cumulative incidence against a known truth, beside a Cox lasso for each cause."""

import warnings
from pathlib import Path

import harness
import numpy as np
from sksurv.linear_model.coxph import BreslowEstimator
from survival import concordance, cox_lasso

# The competing cause's hazard at the mean, and the coefficient of each of its three features.
RIVALS = {"common": (0.14, 0.5), "common, no markers": (0.14, 0.0), "as rare": (0.02, 0.5)}
METHODS = ("SpinnCox", "A Cox lasso for each cause", "SpinnCox, rival as censoring")
TIME = 10


def simulate(problem, rng, n_rows):
    X, (level, slope) = rng.normal(size=(n_rows, 300)), RIVALS[problem]
    own, rival = 0.02 * np.exp(0.6 * X[:, :3].sum(1)), level * np.exp(slope * X[:, 3:6].sum(1))
    ends = rng.exponential([np.full(n_rows, 30), 1 / own, 1 / rival])
    truth = own / (own + rival) * -np.expm1(-(own + rival) * TIME)
    return X, np.column_stack([ends.min(axis=0), ends.argmin(axis=0)]), truth


def of_cause(y, cause):
    return np.column_stack([y[:, 0], y[:, 1] == cause])


def lassos(X, y, X_test, seed):
    weights, steps = [], []
    for cause in (1, 2):
        weights.append(cox_lasso(X, of_cause(y, cause), seed, by_likelihood=True))
        baseline = BreslowEstimator().fit(X @ weights[-1], y[:, 1] == cause, y[:, 0])
        hazard = baseline.cum_baseline_hazard_
        rises = np.diff(hazard.y[hazard.x <= TIME], prepend=0)
        steps.append(np.outer(np.exp(X_test @ weights[-1]), rises))
    falls = -np.diff(np.exp(-sum(steps).cumsum(axis=1)), prepend=1)
    chances = np.sum(falls * steps[0] / sum(steps).clip(1e-300), axis=1)
    return X_test @ weights[0], chances, np.any(weights, axis=0).sum()


def measure(problem: str, method: str, seed: int, data: Path) -> dict[str, float]:
    rng = np.random.default_rng(1000 + seed)
    (X, y, _), (X_test, y_test, truth) = (simulate(problem, rng, n) for n in (400, 2000))
    warnings.simplefilter("ignore")
    if method == METHODS[1]:
        risks, chances, size = lassos(X, y, X_test, seed)
    else:
        from spinn_keras import SpinnCox

        fit = SpinnCox(event_value=1, random_state=seed)
        fit.fit(X, y if method == METHODS[0] else of_cause(y, 1))
        risks, size = fit.predict(X_test), fit.get_support().sum()
        chances = fit.predict_incidence(X_test, [TIME])[TIME]
    return {
        "concordance": concordance(of_cause(y_test, 1), risks),
        "error": float(np.abs(chances - truth).mean()),
        "features": int(size),
    }


def main() -> None:
    options = harness.make_parser(__doc__, seeds=5).parse_args()
    jobs = harness.crossed(RIVALS, METHODS, options.seeds)
    results = harness.run(measure, jobs, options, "competing_risks")
    harness.print_table(
        [
            {
                "The rival is": problem,
                "Method": method,
                "Concordance": harness.mean_and_error(each.concordance, 3),
                "Error of the incidence": harness.mean_and_error(each.error, 3),
                "Features": f"{each.features.mean():.1f}",
            }
            for (problem, method), each in results.groupby(["problem", "method"], sort=False)
        ]
    )


if __name__ == "__main__":
    main()
