"""Tune an estimator on Ray: a Bayesian search in which ASHA stops poor trials early.

Run it twice: the second run finds its trials in the search folder, and does not start Ray.
"""

from ray import tune

from spinn_keras import SpinnRegressor
from spinn_keras.datasets import make_additive
from spinn_tuning import RaySearch

data = make_additive(n_samples=300, n_features=30, signal_to_noise=10, random_state=0)

search = RaySearch(
    method="bayesian",
    space={"ridge": tune.loguniform(1e-3, 0.1), "group_ratio": tune.uniform(0.5, 1)},
    scheduler="asha",
    n_trials=6,
    storage_path="ray-search",  # Add address="auto" on a node of a cluster.
)
model = SpinnRegressor(search=search, hidden_units=8, concavity=20, shrinkage=0, random_state=0)
model.fit(data.X, data.y)

print("Best settings:", model.best_params_)
print("Selected inputs:", model.get_support(indices=True).tolist())
