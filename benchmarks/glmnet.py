"""R's `cv.glmnet` as a peer. It needs `Rscript` on the path, with conda-forge's `r-glmnet`."""

import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np

_SCRIPT = r"""
suppressMessages(library(glmnet))
given <- commandArgs(TRUE)
family <- given[1]
read <- function(name, columns) {
  matrix(readBin(name, "double", file.size(name) / 8), ncol = columns, byrow = TRUE)
}
X <- read("X", as.integer(given[2]))
y <- read("y", if (family == "cox") 2 else 1)
if (family == "cox") y <- cbind(time = y[, 1] + 1e-9, status = y[, 2])
# The second run is warm.
for (run in 1:2) {
  set.seed(as.integer(given[3]))
  folds <- integer(nrow(X))
  strata <- if (family == "gaussian") rep(0, nrow(X)) else y[, ncol(y)]
  folds[order(strata, runif(nrow(X)))] <- rep_len(1:5, nrow(X))
  times <- system.time(
    fit <- cv.glmnet(X, y, family = family, foldid = folds, type.multinomial = "grouped")
  )
}
predictions <- predict(fit, read("X_test", ncol(X)), s = "lambda.min", type = "response")
writeBin(c(times[1] + times[2], fit$nzero[fit$index[1]], as.double(predictions)), "results")
"""


class Result(NamedTuple):
    """`seconds` is the processor time of the fit alone."""

    predictions: np.ndarray
    size: int
    seconds: float


def cv_glmnet(X: np.ndarray, y: np.ndarray, X_test: np.ndarray, seed: int) -> Result:
    """The lasso at `lambda.min`, on five folds that are stratified as ours are."""
    family = "binomial" if y.max() == 1 else "multinomial"
    if y.dtype.kind == "f":
        family = "gaussian" if y.ndim == 1 else "cox"
    with tempfile.TemporaryDirectory() as folder:
        for name, values in {"X": X, "y": y, "X_test": X_test}.items():
            values.astype(np.float64).tofile(Path(folder, name))
        Path(folder, "fit.R").write_text(_SCRIPT)
        command = ["Rscript", "fit.R", family, str(X.shape[1]), str(seed)]
        subprocess.run(command, cwd=folder, check=True, capture_output=True)
        seconds, size, *predictions = np.fromfile(Path(folder, "results"))
    return Result(np.reshape(predictions, (-1, len(X_test))).T.squeeze(), int(size), seconds)
