"""A path of elastic nets by ADMM, at a fixed cost for each strength.

Coordinate descent, as in scikit-learn, is a hundred times slower on near copies of a column.
"""

from collections.abc import Iterable, Iterator

import numpy as np

# The coupling of the two copies of the coefficients, over the strength.
_COUPLING = 10
_OVER_RELAXATION = 1.6


def elastic_net_path(
    columns: np.ndarray,
    responses: np.ndarray,
    strengths: Iterable[float],
    lasso_share: float,
    n_steps: int = 20,
) -> Iterator[np.ndarray]:
    """For each strength in turn, B of shape `(columns, responses)` near the minimum of

        ½‖responses − Bᵀ columns‖² + strength · Σ_j (a · ‖B_j‖ + ½(1 − a) · ‖B_j‖²)

    where a is `lasso_share`. Both matrices have the rows of the data along their last axis.
    """
    if len(columns) > columns.shape[1]:
        values, axes = np.linalg.eigh(columns.T @ columns)
        factor = columns @ axes
    else:
        values, axes = np.linalg.eigh(columns @ columns.T)
        factor = axes * np.sqrt(values.clip(0))
    values, pulls = values.clip(0)[:, None], columns @ responses.T
    sparse, dual = np.zeros((2, *pulls.shape), pulls.dtype)
    for strength in map(float, strengths):
        coupling = _COUPLING * strength
        shift = coupling + (1 - lasso_share) * strength
        for _ in range(n_steps):
            right = pulls + coupling * (sparse - dual)
            smooth = (right - factor @ (factor.T @ right / (values + shift))) / shift
            dual += sparse + _OVER_RELAXATION * (smooth - sparse)
            norms = np.sqrt(np.square(dual).sum(axis=1, keepdims=True))
            sparse = dual * (1 - lasso_share / np.maximum(_COUPLING * norms, lasso_share))
            dual -= sparse
        yield sparse
