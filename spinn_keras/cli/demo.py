"""`spinn demo`."""

import argparse

import numpy as np
import pandas as pd
from sklearn.linear_model import LassoCV

import spinn_keras
from spinn_keras.cli.describe import describe
from spinn_keras.datasets import make_complex
from spinn_keras.runs.format import check_run_target

_TRAINING_ROWS, _TEST_ROWS = 500, 2000


def run(options: argparse.Namespace) -> None:
    if options.out:
        check_run_target(options.out)
    data = make_complex(_TRAINING_ROWS + _TEST_ROWS, random_state=0)
    X = pd.DataFrame(data.X, columns=[f"x{j + 1}" for j in range(data.X.shape[1])])
    train, test = slice(_TRAINING_ROWS), slice(_TRAINING_ROWS, None)
    print(
        f"Simulated data: {_TRAINING_ROWS} rows and {X.shape[1]} features, of which x1 to x6 "
        "matter:\n"
        "  y = sin(x1·(x1 + x2)) · cos(x3 + x4·x5) · sin(exp(x5) + exp(x6) − x2) + noise\n",
        flush=True,
    )
    fit = spinn_keras.SpinnRegressor(random_state=0).fit(X[train], data.y[train])
    lasso = LassoCV().fit(X[train], data.y[train])
    print(describe(fit))
    print(f"\nError against the true function, on {_TEST_ROWS:,} new rows")
    for name, model, kept in (
        ("spinn", fit, fit.get_support()),
        ("lasso", lasso, lasso.coef_ != 0),
    ):
        error = np.mean((model.predict(X[test]) - data.truth[test]) ** 2)
        found, false = np.sum(kept & data.support), np.sum(kept & ~data.support)
        print(f"  {name:8} MSE {error:.4f}, with {found} true features and {false} false ones")
    if options.out:
        fit.save(options.out)
        print(f"\nSaved to {options.out}")
