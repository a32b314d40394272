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
from spinn_keras.solver.strengths import BARRING_STRENGTH

# The textbooks' rows for each feature, with which a regression needs no ridge.
_AMPLE_ROWS = 10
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
        """Linear models on many inputs and on a few, and networks likewise."""
        kinds = [
            *(self._kind((), 0.0, each, "sparse") for each in self._shrinkages(problem)),
            self._kind((), policy.CONCAVITY, 0.0, "relaxed"),
            self._both_ridges(problem)[0],
            # With many inputs, a direct path would take what the units should learn.
            replace(self._kind(BROAD, 0.0, policy.SHRINKAGE, "dense"), direct=False),
        ]
        return self._crossed(kinds, problem)

    def second_round(self, problem: Problem) -> list[Candidate]:
        """More networks on a few inputs: with sparse units, no screen, another ridge or more units.

        Most have no direct path. It takes up the linear trends from which units would grow.
        """
        dense = replace(self._kind(BROAD, policy.CONCAVITY, 0.0, "dense"), direct=False)
        relaxed = replace(self._kind(NARROW, policy.CONCAVITY, 0.0, "relaxed"), direct=False)
        others = [self._both_ridges(problem)[1]]
        if problem.n_observations >= policy.MANY_ROWS:
            others.append(replace(dense, hidden_units=(2 * policy.WIDTH,)))
        # Only the pure group lasso keeps or drops a group as a whole.
        if problem.group_ids is None:
            relaxed = replace(relaxed, group_ratio=policy.MIXED_GROUP_RATIO)
            dense = replace(dense, group_ratio=policy.MIXED_GROUP_RATIO / 2)
        return self._crossed([relaxed, dense, *others], problem)

    def on_covariates(self, problem: Problem) -> list[Candidate]:
        """Networks of the unpenalised features alone, which a path may never reach."""
        if self.strength or not problem.n_unpenalised:
            return []
        kinds = self._crossed([self._kind(NARROW, policy.CONCAVITY, 0.0, "dense")], problem)
        return [replace(each, strengths=(BARRING_STRENGTH,)) for each in kinds if each.hidden_units]

    def _both_ridges(self, problem: Problem) -> list[Candidate]:
        """Networks on a few inputs. The first has the ridge that more often finds the signal."""
        light = self._kind(BROAD, policy.CONCAVITY, 0.0, "dense")
        heavy = replace(light, ridge=policy.HEAVY_RIDGE, direct=False)
        return [heavy, light] if problem.family.is_separable else [light, heavy]

    def _shrinkages(self, problem: Problem) -> list[float]:
        """Those of the convex models. The wider the table, the less a lasso can pick from it."""
        width = max(1 - problem.n_observations / problem.n_inputs, 0)
        light, heavy = round(width * policy.SHRINKAGE / 2, 2), policy.SHRINKAGE
        almost_ridge = round(1 - (1 - heavy) ** 2, 2)
        # With only a few events to go by, short lists lose to a ridge.
        if width and problem.family.is_censored:
            return [almost_ridge]
        # The length of the list is settled, and a choice between the two would be one of noise.
        if problem.is_panel:
            return [round((light + heavy) / 2, 2)]
        if self.any_size:
            return [light, heavy, almost_ridge]
        is_tall = problem.n_observations >= _AMPLE_ROWS * problem.n_inputs
        return [light] if is_tall else [light, heavy]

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
                "ridge": unit * (kind.ridge or _ridge_for(candidate, problem)),
            }
            if not candidate.hidden_units:
                suited |= {"direct": True, "group_ratio": 1.0, "ridge": 0.0}
            candidates.append(replace(candidate, **suited | fixed))
        return list(dict.fromkeys(candidates))


def _start_for(candidate: Candidate) -> str:
    """A dense start is for hidden units. It and a relaxed one hold back some inputs, so the paper's
    penalty, the convex models and those that select nothing have neither."""
    if candidate.shrinkage == 1 or candidate.strengths == (0,):
        return "sparse"
    has_use_for_dense = candidate.hidden_units and (candidate.concavity or candidate.shrinkage)
    if candidate.start == "dense" and has_use_for_dense:
        return "dense"
    return "relaxed" if candidate.concavity else "sparse"


def _ridge_for(candidate: Candidate, problem: Problem) -> float:
    if not problem.family.is_censored:
        return policy.CONCAVE_RIDGE if candidate.concavity else policy.HEAVY_RIDGE
    if candidate.concavity or not candidate.shrinkage:
        return policy.HEAVY_RIDGE
    # The more events there are, the more a network on many inputs gains by learning their order.
    return policy.HEAVY_RIDGE * max(round(Sample.of(problem).null_loss), 1)
