"""Which candidates a search tries."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from typing import Any

from spinn_keras._utils import arguments
from spinn_keras.solver import policy
from spinn_keras.solver.problem import Candidate, Problem
from spinn_keras.solver.sample import Sample

# No penalised feature enters a model at this strength.
BARRING_STRENGTH = 1e9
NARROW, BROAD = (policy.WIDTH // 2,), (policy.WIDTH,)
_CHECKS: dict[str, Callable[[str, Any], Any]] = {
    "strength": arguments.number,
    "group_ratio": partial(arguments.number, most=1),
    "ridge": arguments.number,
    "hidden_units": arguments.widths,
    "concavity": arguments.number,
    "start": partial(arguments.option, options=("sparse", "relaxed", "dense")),
    "direct": partial(arguments.option, options=(True, False)),
    "shrinkage": partial(arguments.number, most=1),
}
SEARCHED = tuple(_CHECKS)


@dataclass(frozen=True)
class SearchSpace:
    """The values to try of each setting. `None` stands for `"auto"`.

    Attributes:
        any_size: Whether the number of features is no concern.
    """

    strength: tuple[float, ...] | None = None
    group_ratio: tuple[float, ...] | None = None
    ridge: tuple[float, ...] | None = None
    hidden_units: tuple[tuple[int, ...], ...] | None = None
    concavity: tuple[float, ...] | None = None
    start: tuple[str, ...] | None = None
    direct: tuple[bool, ...] | None = None
    shrinkage: tuple[float, ...] | None = None
    average: bool = True
    any_size: bool = False

    @classmethod
    def from_arguments(cls, given: Mapping[str, Any]) -> "SearchSpace":
        """Checks and reads the estimator's arguments of the same names."""
        values: dict[str, Any] = {
            name: arguments.choices(name, given.get(name, "auto"), check)
            for name, check in _CHECKS.items()
        }
        average = arguments.option("average", given.get("average", True), (True, False))
        prefer = arguments.option(
            "prefer", given.get("prefer", "sparsity"), ("sparsity", "prediction")
        )
        return cls(**values, average=average, any_size=prefer == "prediction")

    def first_round(self, problem: Problem) -> list[Candidate]:
        """Linear models, a network on a few inputs, and a network on many."""
        # A few events cannot pick among more features than rows, and short lists lose to a ridge.
        is_vague = problem.family.is_censored and problem.n_inputs > problem.n_observations
        shrinkages = [0.0, policy.SHRINKAGE]
        if is_vague:
            shrinkages = [policy.PREDICTIVE_SHRINKAGE]
        elif self.any_size:
            shrinkages.append(policy.PREDICTIVE_SHRINKAGE)
        kinds = [
            *(self._kind((), 0.0, shrinkage, "sparse") for shrinkage in shrinkages),
            self._kind(BROAD, policy.CONCAVITY, 0.0, "dense"),
            # With many inputs, a direct path would take what the units should learn.
            replace(self._kind(BROAD, 0.0, policy.SHRINKAGE, "dense"), direct=False),
        ]
        return self._crossed(kinds, problem)

    def relaxed(self, problem: Problem) -> list[Candidate]:
        """The concave models that grow from the empty one, and so are not held to a screen."""
        network = self._kind(NARROW, policy.CONCAVITY, 0.0, "relaxed")
        kinds = [self._kind((), policy.CONCAVITY, 0.0, "relaxed"), _mixed(network, problem)]
        return self._crossed(kinds, problem)

    def variations(self, problem: Problem) -> list[Candidate]:
        """The network on a few inputs, with sparse units, a heavy ridge or a second layer."""
        network = self._kind(BROAD, policy.CONCAVITY, 0.0, "dense")
        kinds = [_mixed(network, problem), replace(network, ridge=policy.HEAVY_RIDGE)]
        if problem.n_observations >= policy.ROWS_FOR_TWO_LAYERS:
            kinds.append(replace(network, hidden_units=2 * BROAD))
        return self._crossed(kinds, problem)

    def on_covariates(self, problem: Problem) -> list[Candidate]:
        """Networks of the unpenalised features alone, which a path may never reach."""
        if self.strength or not problem.n_unpenalised:
            return []
        kinds = self._crossed([self._kind(NARROW, policy.CONCAVITY, 0.0, "dense")], problem)
        return [replace(each, strengths=(BARRING_STRENGTH,)) for each in kinds if each.hidden_units]

    def _kind(
        self, hidden_units: tuple[int, ...], concavity: float, shrinkage: float, start: str
    ) -> Candidate:
        if self.direct == (False,):
            hidden_units = hidden_units or NARROW
        return Candidate(1.0, 0.0, hidden_units, concavity, start, True, shrinkage, self.strength)

    def _crossed(self, kinds: Iterable[Candidate], problem: Problem) -> list[Candidate]:
        """Each kind with every value that the user gave, and a start and a ridge that suit them."""
        given = {name: values for name in SEARCHED[1:] if (values := getattr(self, name))}
        unit, candidates = Sample.of(problem).loss_unit, []
        for kind, values in product(kinds, product(*given.values())):
            fixed = dict(zip(given, values, strict=True))
            candidate = replace(kind, **fixed)
            suited: dict[str, Any] = {
                "start": _start_for(candidate),
                "ridge": unit * (kind.ridge or _ridge_for(candidate)),
            }
            if not candidate.hidden_units:
                suited |= {"direct": True, "group_ratio": 1.0, "ridge": 0.0}
            candidates.append(replace(candidate, **suited | fixed))
        return list(dict.fromkeys(candidates))


def _mixed(kind: Candidate, problem: Problem) -> Candidate:
    """Only the pure group lasso keeps or drops a group as a whole."""
    if problem.group_ids is not None:
        return kind
    return replace(kind, group_ratio=policy.MIXED_GROUP_RATIO)


def _start_for(candidate: Candidate) -> str:
    """A dense start is for hidden units. It and a relaxed one hold back some inputs, so the paper's
    penalty and the convex models, which are solved over all, have neither."""
    has_use_for_dense = candidate.hidden_units and (candidate.concavity or candidate.shrinkage)
    if candidate.start == "dense" and has_use_for_dense:
        return "dense"
    return "relaxed" if candidate.concavity else "sparse"


def _ridge_for(candidate: Candidate) -> float:
    return policy.CONCAVE_RIDGE if candidate.concavity else policy.HEAVY_RIDGE
