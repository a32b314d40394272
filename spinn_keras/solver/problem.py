"""What a search works on: the data, its folds and the settings that no candidate changes."""

from dataclasses import dataclass, field, fields
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from spinn_keras.core.matrices import Matrix
from spinn_keras.families.family import Family
from spinn_keras.solver import policy

# Such a factor bars its feature, and a larger one would overflow float32.
BARRING_FACTOR = 1e20


class Intake(NamedTuple):
    """What each fold does to the raw values of the inputs `columns`, before it standardises them.

    `logs` is one of `LOG_SCALES`, or `None`.
    """

    columns: np.ndarray
    logs: str | None
    min_prevalence: float


@dataclass(frozen=True, eq=False)
class Problem:
    """Plain arrays and numbers, so that it can be sent to other machines.

    Attributes:
        features: float32, of shape `(inputs, rows)`: a working set is a few contiguous reads.
            Each input is scaled and, unless sparse, centred, which keeps its precision. Every
            fold standardises again from its own rows, and that undoes this first scaling exactly.
        targets: Of shape `(columns, rows)`, as `family` encodes them.
        row_weights: The number of observations that each row stands for.
        folds: The training rows and the validation rows of each fold.
        factors: The penalty factor of each input.
        group_ids: As `core.groups.resolve_groups` gives them.
        common_scale: Whether the inputs share one scale, instead of unit variance each.
        max_features: The most features that a model may use.
        gaps: Marks the missing values of `features`, if it has any.
        feature_ids: The feature of each input, where a categorical one has made several.
        block_ids: The block of each input, if there are several.
        intake: If there is one, `features` are not scaled, and a raw 0 is 0.
        scales: Those of the copies of each input: `"none"`, `"rank"` or both.
        is_panel: Whether a model must use just `max_features`.
        samples: The cache of `Sample.of`. Clear it to free the data at once: they refer back.
    """

    features: Matrix
    targets: np.ndarray
    row_weights: np.ndarray
    family: Family
    folds: tuple[tuple[np.ndarray, np.ndarray], ...]
    factors: np.ndarray
    group_ids: np.ndarray | None = None
    common_scale: bool = False
    max_features: int | None = None
    activation: str = "tanh"
    max_iter: int = 10_000
    tol: float = 1e-3
    seed: int = 0
    gaps: csr_array | None = None
    feature_ids: np.ndarray | None = None
    intake: Intake | None = None
    block_ids: np.ndarray | None = None
    scales: tuple[str, ...] = field(default=("none",), repr=False)
    is_panel: bool = field(default=False, repr=False)
    samples: dict[int | None, Any] = field(default_factory=dict, init=False, repr=False)

    def __getstate__(self) -> dict[str, object]:
        return {**self.__dict__, "samples": {}}

    def identity(self) -> dict[str, object]:
        """What a search folder belongs to, by the names that it records.

        `scales` and `is_panel` are in the key of each trial instead.
        """
        names = [
            "loss" if each.name == "family" else each.name for each in fields(self) if each.repr
        ]
        # Without these it is what earlier releases recorded, and named their folders by.
        unused = [name for name in ("intake", "block_ids") if getattr(self, name) is None]
        return {name: getattr(self, name) for name in names if name not in unused}

    @property
    def loss(self) -> str:
        return self.family.name

    @property
    def n_inputs(self) -> int:
        return self.features.shape[0]

    @property
    def n_rows(self) -> int:
        return self.features.shape[1]

    @property
    def n_observations(self) -> float:
        return float(self.row_weights.sum())

    @property
    def n_unpenalised(self) -> int:
        return self.n_features(np.flatnonzero(self.factors == 0))

    @property
    def usual_factors(self) -> np.ndarray:
        """Which inputs' factors are linked to that nearest 1 by small steps. They set the scale of
        the strengths, so that beside them one input can be nearly free, or nearly excluded."""
        levels = np.log(distinct := np.unique(self.factors[self.factors > 0]))
        if not len(levels):
            return self.factors > 0
        tiers = np.cumsum(np.diff(levels, prepend=levels[0]) > np.log(policy.FACTOR_GAP))
        own = distinct[tiers == tiers[np.abs(levels).argmin()]]
        return (own[0] <= self.factors) & (self.factors <= own[-1])

    @property
    def nearly_free(self) -> np.ndarray:
        """Which inputs have a factor of 0, or one far below the usual ones."""
        return self.factors < self.factors[self.usual_factors].min(initial=np.inf)

    @property
    def typical_factor(self) -> float:
        usual = self.factors[self.usual_factors]
        return float(np.median(usual)) if len(usual) else 1.0

    @property
    def has_ranks(self) -> bool:
        return "rank" in self.scales

    def weights_of(self, rows: np.ndarray) -> np.ndarray:
        """The weight of every row, in a sample that lists `rows`."""
        return self.row_weights * np.bincount(rows, minlength=self.n_rows)

    def features_of(self, inputs: np.ndarray) -> np.ndarray:
        return inputs if self.feature_ids is None else self.feature_ids[inputs]

    def n_features(self, inputs: np.ndarray) -> int:
        return len(inputs if self.feature_ids is None else np.unique(self.feature_ids[inputs]))

    def group_places(self, inputs: np.ndarray) -> np.ndarray:
        """For each of `inputs`, the place of its group among theirs."""
        groups = inputs if self.group_ids is None else self.group_ids[inputs]
        return np.unique(groups, return_inverse=True)[1]

    def n_groups(self, inputs: np.ndarray) -> int:
        return len(inputs if self.group_ids is None else np.unique(self.group_ids[inputs]))

    def with_whole_groups(self, inputs: np.ndarray) -> np.ndarray:
        """`inputs`, sorted, and every input that shares a group with one of them."""
        if self.group_ids is None:
            return np.unique(inputs)
        return np.flatnonzero(np.isin(self.group_ids, self.group_ids[inputs]))


@dataclass(frozen=True)
class Candidate:
    """One setting of everything but the strength, which its path sweeps.

    Attributes:
        start: `"sparse"` walks down from the empty model, `"dense"` up from a full one.
            `"relaxed"` is sparse, but closes to new inputs once many come at once and gain little.
        direct: Whether the inputs also reach the outputs directly. With no hidden units they do.
        strengths: The strengths to score, or `None` for an automatic grid.
    """

    group_ratio: float
    ridge: float
    hidden_units: tuple[int, ...]
    concavity: float = 0.0
    start: str = "sparse"
    direct: bool = False
    shrinkage: float = 0.0
    strengths: tuple[float, ...] | None = None

    @property
    def is_convex(self) -> bool:
        return not (self.hidden_units or self.concavity)

    @property
    def starts_from_few(self) -> bool:
        """Whether it begins with a few screened inputs, which a concave penalty then sheds."""
        return self.start == "dense" and bool(self.concavity)

    @property
    def shrinks_kept_inputs(self) -> bool:
        """Whether the weights from unpenalised inputs to the units have a ridge."""
        return bool(self.hidden_units and self.concavity)
