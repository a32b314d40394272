"""The methods that we compare with. Each tunes itself on the training rows alone."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from problems import Split
from sklearn import ensemble, linear_model, neural_network
from sklearn.kernel_ridge import KernelRidge
from sklearn.model_selection import GridSearchCV, KFold, ShuffleSplit, StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, SplineTransformer, StandardScaler


class Fit(NamedTuple):
    """The test predictions, a mask of the features in use, and other figures to record."""

    predictions: np.ndarray
    support: np.ndarray
    extras: dict[str, float] | None = None


def lasso(split: Split, seed: int, unit_variance: bool = True) -> Fit:
    X, X_test = _standardised(split, unit_variance)
    if split.classifies:
        return _group_lasso(X[..., None], X_test[..., None], split, _folds(split))
    model = linear_model.LassoCV(cv=_folds(split), max_iter=5000).fit(X, split.y)
    return Fit(model.predict(X_test), model.coef_ != 0)


def spam(split: Split, seed: int) -> Fit:
    """A group lasso on an orthonormal cubic spline basis of each feature."""
    splines = SplineTransformer(n_knots=4 if len(split.y) > 200 else 2, include_bias=False)
    splines.fit([[0], [1]])
    unit = MinMaxScaler(clip=True).fit(split.X)
    basis, test_basis = (
        splines.transform(unit.transform(X).reshape(-1, 1)).reshape(*X.shape, -1)
        for X in (split.X, split.X_test)
    )
    mean = basis.mean(axis=0)
    variances, axes = np.linalg.eigh(np.einsum("njk,njl->jkl", basis - mean, basis - mean))
    whitening = axes * np.sqrt(len(basis) / np.maximum(variances, 1e-6))[:, None]
    bases = (np.einsum("njk,jkl->njl", each - mean, whitening) for each in (basis, test_basis))
    return _group_lasso(*bases, split, _validation(split, seed))


def ridge_network(split: Split, seed: int) -> Fit:
    """One tanh layer with a ridge on every weight: 3 units on real data, as in the paper, or 10."""
    X, X_test = _standardised(split)
    if X.shape[1] > len(X):
        # A ridge keeps the first layer in the span of the rows, so this changes only the time.
        axes = np.linalg.svd(X, full_matrices=False)[2].T
        X, X_test = X @ axes, X_test @ axes
    kind = neural_network.MLPClassifier if split.classifies else neural_network.MLPRegressor
    units = 3 if split.n_true is None else 10
    network = kind(
        hidden_layer_sizes=(units,),
        activation="tanh",
        solver="lbfgs",
        max_iter=300,
        random_state=seed,
    )
    mean, scale = (0, 1) if split.classifies else (split.y.mean(), split.y.std())
    grid = {"alpha": np.geomspace(0.03, 300, 9)}
    model = _tuned(network, grid, split, seed).fit(X, (split.y - mean) / scale)
    return _on_all_features(split, model.predict(X_test) * scale + mean)


def random_forest(split: Split, seed: int) -> Fit:
    if split.classifies:
        model = ensemble.RandomForestClassifier(500, random_state=seed)
    else:
        model = ensemble.RandomForestRegressor(500, max_features=1 / 3, random_state=seed)
    return Fit(model.fit(split.X, split.y).predict(split.X_test), model.feature_importances_ > 0)


def boosted_trees(split: Split, seed: int) -> Fit:
    """Depth and number of trees are chosen on the validation rows."""
    settings = {"learning_rate": 0.05, "max_bins": 63, "min_samples_leaf": 10}

    def best_stage(depth: int, train: np.ndarray, held: np.ndarray) -> tuple[float, int]:
        model = ensemble.HistGradientBoostingRegressor(
            max_depth=depth, max_iter=1500, early_stopping=True, n_iter_no_change=40, **settings
        ).fit(split.X[train], split.y[train], X_val=split.X[held], y_val=split.y[held])
        return model.validation_score_.max(), model.validation_score_.argmax()

    folds = list(_validation(split, seed).split(split.X))
    tried = {d: np.mean([best_stage(d, *fold) for fold in folds], axis=0) for d in (1, 2, 4)}
    depth = max(tried, key=lambda depth: tried[depth][0])
    trees = round(tried[depth][1])
    model = ensemble.HistGradientBoostingRegressor(
        max_depth=depth, max_iter=max(1, trees), early_stopping=False, **settings
    )
    return _on_all_features(split, model.fit(split.X, split.y).predict(split.X_test))


def lassonet(split: Split, seed: int) -> Fit:
    from lassonet import LassoNetClassifierCV, LassoNetRegressorCV

    X, X_test = _standardised(split)
    kind = LassoNetClassifierCV if split.classifies else LassoNetRegressorCV
    model = kind(hidden_dims=(10,), cv=_folds(split), verbose=0, random_state=seed, torch_seed=seed)
    mean, scale = (0, 1) if split.classifies else (split.y.mean(), split.y.std())
    model.fit(X, split.y if split.classifies else (split.y - mean) / scale)
    return Fit(model.predict(X_test).ravel() * scale + mean, np.asarray(model.best_selected_))


def oracle_network(split: Split, seed: int) -> Fit:
    return _told_the_truth(split, ridge_network(_true_features(split), seed).predictions)


def oracle_additive(split: Split, seed: int) -> Fit:
    told = _true_features(split)
    model = make_pipeline(SplineTransformer(), linear_model.RidgeCV(np.geomspace(1e-3, 1e3, 13)))
    model = _tuned(model, {"splinetransformer__n_knots": [2, 3, 4, 6]}, split, seed)
    return _told_the_truth(split, model.fit(told.X, told.y).predict(told.X_test))


def oracle_multivariate(split: Split, seed: int) -> Fit:
    """A Gaussian kernel smoother, in place of the paper's six-variate spline."""
    X, X_test = _standardised(_true_features(split))
    grid = {"gamma": [0.01, 0.03, 0.1, 0.3], "alpha": np.geomspace(1e-3, 10, 5)}
    model = _tuned(KernelRidge(kernel="rbf"), grid, split, seed).fit(X, split.y - split.y.mean())
    return _told_the_truth(split, model.predict(X_test) + split.y.mean())


def _group_lasso(basis: np.ndarray, test_basis: np.ndarray, split: Split, folds: Any) -> Fit:
    """A cross-validated path on a basis of shape `(rows, features, functions)`."""
    size, X = basis.shape[2], basis.reshape(len(basis), -1)
    y = 2.0 * split.y - 1 if split.classifies else split.y
    slopes = (X.T @ (y - y.mean())).reshape(-1, size) / len(y) / (1 + split.classifies)
    alphas = np.linalg.norm(slopes, axis=1).max() * np.geomspace(1, 0.02, 24)
    splits = list(folds.split(X, y))
    paths = [_path(X[train], y[train], size, alphas, split.classifies) for train, _ in splits]
    losses: list[float] = []
    for fits in zip(*paths, strict=True):
        held = [
            (X[rows] @ w[:-1] + w[-1], y[rows]) for w, (_, rows) in zip(fits, splits, strict=True)
        ]
        outputs, truth = np.hstack(held)
        errors = np.logaddexp(0, -truth * outputs) if split.classifies else (outputs - truth) ** 2
        losses.append(errors.mean())
        if len(losses) - np.argmin(losses) > 4 and losses[-1] > 1.05 * min(losses):
            break
    *_, w = _path(X, y, size, alphas[: np.argmin(losses) + 1], split.classifies)
    outputs = test_basis.reshape(len(test_basis), -1) @ w[:-1] + w[-1]
    return Fit(outputs > 0 if split.classifies else outputs, w[:-1].reshape(-1, size).any(axis=1))


def _path(
    X: np.ndarray, y: np.ndarray, size: int, alphas: np.ndarray, classifies: bool
) -> Iterator[np.ndarray]:
    """The coefficients, then the intercept, at each of `alphas`."""
    from skglm import datafits, penalties, solvers
    from skglm.utils.data import grp_converter

    X, w = np.asfortranarray(X), np.zeros(X.shape[1] + 1)
    members, bounds = grp_converter(size, X.shape[1])
    loss = (datafits.LogisticGroup if classifies else datafits.QuadraticGroup)(bounds, members)
    solver = (solvers.GroupProxNewton if classifies else solvers.GroupBCD)(
        tol=1e-2 * alphas[-1], fit_intercept=True
    )
    for alpha in alphas:
        penalty = penalties.WeightedGroupL2(alpha, np.ones(len(bounds) - 1), bounds, members)
        w = solver.solve(X, y, loss, penalty, w.copy(), X @ w[:-1] + w[-1])[0]
        yield w


def _folds(split: Split) -> Any:
    """The training rows are in random order already."""
    return (StratifiedKFold if split.classifies else KFold)(5)


def _validation(split: Split, seed: int) -> Any:
    """Five folds; in a large simulation a validation set, as in the paper."""
    if split.n_true is None or len(split.y) <= 1000:
        return _folds(split)
    return ShuffleSplit(1, test_size=0.2, random_state=seed)


def _tuned(model: Any, grid: dict[str, Any], split: Split, seed: int) -> GridSearchCV:
    scoring = "neg_log_loss" if split.classifies else "neg_mean_squared_error"
    return GridSearchCV(model, grid, scoring=scoring, cv=_validation(split, seed))


def _standardised(split: Split, unit_variance: bool = True) -> tuple[np.ndarray, np.ndarray]:
    scaler = StandardScaler(with_std=unit_variance).fit(split.X)
    return scaler.transform(split.X), scaler.transform(split.X_test)


def _true_features(split: Split) -> Split:
    return split._replace(X=split.X[:, : split.n_true], X_test=split.X_test[:, : split.n_true])


def _told_the_truth(split: Split, predictions: np.ndarray) -> Fit:
    return Fit(predictions, np.arange(split.X.shape[1]) < split.n_true)


def _on_all_features(split: Split, predictions: np.ndarray) -> Fit:
    return Fit(predictions, np.ones(split.X.shape[1], bool))
