"""What summary.json calls the estimator of each task."""

ESTIMATORS = {
    "regression": "SpinnRegressor",
    "classification": "SpinnClassifier",
    "survival": "SpinnCox",
    "counts": "SpinnPoisson",
}
