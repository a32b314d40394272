"""Simulated problems whose true function, and true features, are known."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

Seed = int | np.random.Generator | None


class Simulation(NamedTuple):
    """Simulated rows.

    Attributes:
        X: The features, of shape `(n_samples, n_features)`.
        y: The response, or labels 0 and 1.
        truth: The true function at each row: the mean of `y`, which for labels is P(y = 1).
        support: A mask of the features that the true function depends on.
    """

    X: np.ndarray
    y: np.ndarray
    truth: np.ndarray
    support: np.ndarray


def make_additive(
    n_samples: int = 500,
    n_features: int = 50,
    *,
    task: str = "regression",
    signal_to_noise: float = 2.0,
    random_state: Seed = None,
) -> Simulation:
    """Feng & Simon's additive model: `sin 2x₁ + cos 5x₂ + x₃³ − sin x₄ + x₅ − x₆²`.

    The features are uniform on [0, 1]. For a regression the noise is Gaussian, with standard
    deviation `√mean(f²) / signal_to_noise`; as in the authors' code, f is not centred. For a
    classification the log odds are `2 · signal_to_noise` times the standardised function.
    """
    return _simulate(_additive, n_samples, n_features, task, signal_to_noise, random_state)


def make_complex(
    n_samples: int = 500,
    n_features: int = 50,
    *,
    task: str = "regression",
    signal_to_noise: float = 2.0,
    random_state: Seed = None,
) -> Simulation:
    """Feng & Simon's complex model: `sin(x₁(x₁ + x₂)) · cos(x₃ + x₄x₅) · sin(eˣ⁵ + eˣ⁶ − x₂)`.

    The features and the noise are those of `make_additive`.
    """
    return _simulate(_complex, n_samples, n_features, task, signal_to_noise, random_state)


def make_high_dimensional(
    n_samples: int = 500,
    n_features: int = 1000,
    *,
    task: str = "regression",
    signal_to_noise: float = 2.0,
    random_state: Seed = None,
) -> Simulation:
    """Feng & Simon's high-dimensional model, a sum of three interactions:

    `min(x₁, x₂) · cos(1.5x₃ + 2x₄) + exp(x₅ + sin x₄) · x₂ + sin(max(x₆, x₃)) · (x₅ − x₁)`.

    The features and the noise are those of `make_additive`.
    """
    return _simulate(_interactions, n_samples, n_features, task, signal_to_noise, random_state)


def make_ridge_function(
    n_samples: int = 75_000,
    n_features: int = 500,
    *,
    function: int = 1,
    n_informative: int | None = None,
    random_state: Seed = None,
) -> Simulation:
    """`y = φ(θ · x)` with no noise, from Ghorbani, Mei, Misiakiewicz and Montanari.

    φ₁ is a scaled tanh. φ₂ is built to be nearly orthogonal to every polynomial of degree up to
    4, so that gradients carry almost no trace of θ. Both have unit variance. The features are
    uniform with unit variance, in float32.

    Args:
        function: 1 for φ₁ or 2 for φ₂.
        n_informative: θ is a random unit vector on this many features, the first ones, or on all.
    """
    n_informative = n_features if n_informative is None else n_informative
    if function not in (1, 2):
        raise ValueError(f"`function` must be 1 or 2. Received: {function!r}")
    if not 1 <= n_informative <= n_features:
        raise ValueError(
            f"`n_informative` must be from 1 to {n_features}. Received: {n_informative!r}"
        )
    rng = np.random.default_rng(random_state)
    direction = rng.normal(size=n_informative)
    X = (2 * rng.random((n_samples, n_features), np.float32) - 1) * np.float32(np.sqrt(3))
    t = np.tanh(X[:, :n_informative] @ (direction / np.linalg.norm(direction)).astype(np.float32))
    y = t / 0.628 if function == 1 else (t - 3.422 * t**3 + 2.551 * t**5) / 0.1275
    return Simulation(X, y, y.copy(), np.arange(n_features) < n_informative)


def _simulate(
    function: Callable[..., np.ndarray],
    n_samples: int,
    n_features: int,
    task: str,
    signal_to_noise: float,
    random_state: Seed,
) -> Simulation:
    if task not in ("regression", "classification"):
        raise ValueError(f"`task` must be 'regression' or 'classification'. Received: {task!r}")
    if n_samples < 1 or n_features < 6 or not signal_to_noise > 0:
        raise ValueError(
            "`n_samples` and `signal_to_noise` must be positive, and `n_features` at least 6. "
            f"Received: {n_samples=}, {n_features=}, {signal_to_noise=}"
        )
    rng = np.random.default_rng(random_state)
    X = rng.random((n_samples, n_features))
    truth = function(*X[:, :6].T)
    # The scale comes from a fixed reference, so that every draw has the same true function.
    reference = function(*np.random.default_rng(0).random((6, 100_000)))
    if task == "regression":
        y = truth + rng.normal(size=n_samples) * np.sqrt(np.mean(reference**2)) / signal_to_noise
    else:
        log_odds = 2 * signal_to_noise * (truth - reference.mean()) / reference.std()
        truth = (1 + np.tanh(log_odds / 2)) / 2
        y = (rng.random(n_samples) < truth).astype(np.int64)
    return Simulation(X, y, truth, np.arange(n_features) < 6)


def _additive(*x: np.ndarray) -> np.ndarray:
    return np.sin(2 * x[0]) + np.cos(5 * x[1]) + x[2] ** 3 - np.sin(x[3]) + x[4] - x[5] ** 2


def _complex(*x: np.ndarray) -> np.ndarray:
    return (
        np.sin(x[0] * (x[0] + x[1]))
        * np.cos(x[2] + x[3] * x[4])
        * np.sin(np.exp(x[4]) + np.exp(x[5]) - x[1])
    )


def _interactions(*x: np.ndarray) -> np.ndarray:
    return (
        np.minimum(x[0], x[1]) * np.cos(1.5 * x[2] + 2 * x[3])
        + np.exp(x[4] + np.sin(x[3])) * x[1]
        + np.sin(np.maximum(x[5], x[2])) * (x[4] - x[0])
    )
