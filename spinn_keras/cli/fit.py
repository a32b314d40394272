"""`spinn fit`."""

import argparse
from typing import Any

import spinn_keras
from spinn_keras.cli.parser import MODEL_FLAGS
from spinn_keras.cli.training_data import read_training_data
from spinn_keras.run_format import check_run_target

_MOST_LISTED = 200


def run(options: argparse.Namespace, search: Any = None) -> None:
    check_run_target(options.out)
    data = read_training_data(options)
    # Only now, so that a fault in the input is reported without the wait for TensorFlow.
    from spinn_keras.estimators.run_folder import save_run

    kind = spinn_keras.SpinnClassifier if data.classifies else spinn_keras.SpinnRegressor
    given = {name: value for name in MODEL_FLAGS if (value := getattr(options, name)) is not None}
    estimator = kind(search=search, **given).fit(data.X, data.y)
    save_run(estimator, options.out, {"target": options.target, "id": options.id})
    task = "Classification" if data.classifies else "Regression"
    print(f"{task} of {options.target}: {len(data.X):,} rows, {data.X.shape[1]:,} features")
    print(describe(estimator))
    print(f"\nSaved to {options.out}")


def describe(estimator: Any) -> str:
    """The cross-validated score, the chosen settings and the selected features."""
    from spinn_keras.estimators.run_folder import selected_features

    loss, null_loss = -estimator.best_score_, -estimator.null_score_
    if "mean_test_accuracy" in estimator.cv_results_:
        accuracy = estimator.cv_results_["mean_test_accuracy"][estimator.best_index_]
        score = f"log loss {loss:.4g} (with no features: {null_loss:.4g}), accuracy {accuracy:.3f}"
    else:
        score = f"MSE {loss:.4g} (with no features: {null_loss:.4g}), R² {1 - loss / null_loss:.3f}"
    settings = ", ".join(
        f"{name} {value:.3g}" if isinstance(value, float) else f"{name} {value}"
        for name, value in estimator.best_params_.items()
    )
    features = selected_features(estimator)
    listed = features.head(_MOST_LISTED)
    lines = [
        f"Cross-validated {score}",
        "  This score also chose the settings, so it is somewhat optimistic.",
        f"Settings: {settings}",
        "",
        f"Selected features: {len(features):,} of {estimator.n_features_in_:,}, by importance",
        *(f"  {share:6.1%}  {name}" for name, share in listed.itertuples(index=False)),
    ]
    if len(features) > len(listed):
        lines.append(f"  and {len(features) - len(listed):,} more, in features.csv")
    return "\n".join(lines)
