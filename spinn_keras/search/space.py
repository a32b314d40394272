"""Which candidates a search tries."""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from typing import Any

import numpy as np

from spinn_keras._utils import arguments
from spinn_keras._utils.executor import Executor, Finished
from spinn_keras.core.logs import LOG_SCALES
from spinn_keras.search.cross_validation import CrossValidation, Score, gather_scores
from spinn_keras.search.policy import POLICY
from spinn_keras.search.selection import preferred, usual_length
from spinn_keras.search.study import Study
from spinn_keras.solver.heads import longest_head
from spinn_keras.solver.problem import Candidate, Problem
from spinn_keras.solver.sample import Sample

_NARROW, _BROAD = (POLICY.narrow_width,), (POLICY.broad_width,)
PREPROCESSING = ("auto", "none", "rank", *LOG_SCALES)
SEARCHED = ("strength", "group_ratio", "ridge", "hidden_units", "concavity", "start")


@dataclass(frozen=True)
class SearchSpace:
    """The values to try of each setting. `None` stands for `"auto"`.

    Attributes:
        exact_size: Whether the model must use just the problem's `max_features`.
        any_size: Whether the number of features is no concern.
        rival_loss: That of the best list, which a network must approach to be tuned further.
    """

    strength: tuple[float, ...] | None = None
    group_ratio: tuple[float, ...] | None = None
    ridge: tuple[float, ...] | None = None
    hidden_units: tuple[tuple[int, ...], ...] | None = None
    concavity: tuple[float, ...] | None = None
    start: tuple[str, ...] | None = None
    average: bool = True
    preprocess: str = "auto"
    exact_size: bool = False
    any_size: bool = False
    rival_loss: float = math.inf

    @classmethod
    def from_arguments(cls, given: Mapping[str, Any]) -> "SearchSpace":
        """Checks and reads the estimator's arguments of the same names."""
        checks: dict[str, Callable[[str, Any], Any]] = {
            "strength": arguments.number,
            "group_ratio": partial(arguments.number, most=1),
            "ridge": arguments.number,
            "hidden_units": arguments.widths,
            "concavity": arguments.number,
            "start": partial(arguments.option, options=("sparse", "relaxed", "dense")),
        }
        values: dict[str, Any] = {
            name: arguments.choices(name, given.get(name, "auto"), check)
            for name, check in checks.items()
        }
        average = arguments.option("average", given.get("average", True), (True, False))
        preprocess = arguments.option("preprocess", given.get("preprocess", "auto"), PREPROCESSING)
        prefer = arguments.option(
            "prefer", given.get("prefer", "sparsity"), ("sparsity", "prediction")
        )
        return cls(
            **values,
            average=average,
            preprocess=preprocess,
            exact_size=given.get("panel_size") is not None,
            any_size=prefer == "prediction",
        )

    @property
    def is_automatic(self) -> bool:
        """Whether the user has left the model open. Any other space asks for the network."""
        return self.average and all(getattr(self, name) is None for name in SEARCHED)

    @property
    def size_charge(self) -> float:
        return POLICY.short_size_charge if self.is_automatic else POLICY.size_charge

    @property
    def scales(self) -> tuple[str, ...]:
        """Those that a list's features come in. Logs are taken before, by the problem's intake."""
        return {"auto": ("none", "rank"), "rank": ("rank",)}.get(self.preprocess, ("none",))

    def list_sizes(self, problem: Problem) -> list[int]:
        """The lengths of the lists to score, beside the unpenalised features. The last is all."""
        usable = np.flatnonzero((Sample.of(problem).scaling > 0) & (problem.factors > 0))
        if not (len(usable) and (self.is_automatic or self.exact_size or self.any_size)):
            return []
        most = min(problem.n_features(usable), longest_head(problem))
        limit = (problem.max_features or math.inf) - problem.n_unpenalised
        sizes = {
            int(min(size, most))
            for size in (*POLICY.list_sizes, usual_length(problem), limit, most)
        }
        return sorted(sizes) if limit else []

    def search(
        self, problem: Problem, score: Callable[[list[Candidate]], list[Score]]
    ) -> list[Score]:
        """Has `score` score a first list of candidates, then variations of the winner.

        The kinds of model that lose the first round are given up: only the winner's `"auto"`
        settings are tuned. With no `"auto"` setting there is one round, the full grid.
        """
        first = self.first_round(problem)
        if not (scores := score(first)):
            return scores
        winner = preferred(scores, problem, self.size_charge)
        second: list[Candidate] = []
        if winner.loss <= POLICY.rival_margin * self.rival_loss:
            variations = self.variations(problem, winner.candidate)
            second = [each for each in _distinct(variations) if each not in first]
        strength = POLICY.empty_strength_factor * max(each.strength for each in scores)
        if self.strength is None and problem.n_unpenalised:
            second += self._on_covariates(first[-1], strength)
        elif self.is_automatic and min(each.size for each in scores) > 0:
            # The choice needs the empty model, and a concave path can begin with an input.
            second.append(replace(first[-1], strengths=(strength,)))
        return scores + (score(second) if second else [])

    def _on_covariates(self, kind: Candidate, strength: float) -> list[Candidate]:
        """Models of the unpenalised features alone: no other enters near `strength`."""
        # Each step gives a network a few more units.
        steps = POLICY.covariate_steps
        strengths = tuple(strength * (1 + step / steps) for step in range(steps))
        models = [replace(kind, start="sparse", strengths=strengths)]
        if self.hidden_units is None:
            models.append(Candidate(1.0, 0.0, (), 0.0, "sparse", strengths=(strength,)))
        return models if kind.hidden_units else []

    def explore(self, study: Study, executor: Executor, most: int | None = None) -> list[Score]:
        """`search`, with each candidate a job of `executor`, and `most` of them in all."""
        finished: list[Finished[Score]] = []

        def score(candidates: list[Candidate]) -> list[Score]:
            room = None if most is None else most - len(finished)
            done = executor.map(study, [CrossValidation(each) for each in candidates[:room]])
            finished.extend(done)
            return [step for each in done if not each.error for step in each.steps]

        self.search(study.problem, score)
        return gather_scores(finished)

    def first_round(self, problem: Problem) -> list[Candidate]:
        """Each kind of model, crossed with every value that the user listed."""
        kinds = self.kinds(problem)
        if self.is_automatic:
            # Lists do the work of the paper's penalty, which keeps many weak features.
            kinds = [kind for kind in kinds if kind.concavity]
            if self.preprocess == "auto" and _is_skewed(problem):
                kinds += [replace(kind, ranked=True) for kind in kinds]
        return _distinct(
            replace(kind, group_ratio=group_ratio, ridge=ridge, hidden_units=hidden_units)
            for kind in kinds
            for group_ratio, ridge, hidden_units in product(
                self.group_ratio or [kind.group_ratio],
                self.ridge or [kind.ridge],
                self.hidden_units or [kind.hidden_units],
            )
        )

    def kinds(self, problem: Problem) -> list[Candidate]:
        """The ways to penalise and to start, each with the settings that usually suit it."""
        unit, kinds = Sample.of(problem).loss_unit, []
        for concavity in self.concavity or (POLICY.concavity, 0.0):
            ridge = POLICY.concave_ridge if concavity else POLICY.convex_ridge
            ridge = unit * (POLICY.erratic_ridge if problem.family.erratic_loss else ridge)
            # A dense start needs the concave penalty to shed the inputs that it does not use.
            for start in self.start or (("dense", "relaxed") if concavity else ("sparse",)):
                hidden_units = _BROAD if start == "dense" else _NARROW
                kinds.append(
                    Candidate(1.0, ridge, hidden_units, concavity, start, 1, self.strength)
                )
        return [replace(kind, ranked=self.preprocess == "rank") for kind in kinds]

    def variations(self, problem: Problem, winner: Candidate) -> list[Candidate]:
        """The winner with one `"auto"` setting changed at a time."""
        changes: list[dict[str, Any]] = []
        if self.hidden_units is None:
            changes.append({"hidden_units": _NARROW if winner.hidden_units == _BROAD else _BROAD})
            if problem.n_observations >= POLICY.rows_for_two_layers:
                changes.append({"hidden_units": 2 * _BROAD})
        if self.ridge is None and winner.hidden_units:
            changes += [
                {"ridge": round(winner.ridge * factor, 12)} for factor in POLICY.ridge_steps
            ]
        # Only the pure group lasso keeps or drops a group as a whole.
        if self.group_ratio is None and problem.group_ids is None:
            changes.append({"group_ratio": POLICY.mixed_group_ratio})
        return [replace(winner, **change) for change in changes]


def _is_skewed(problem: Problem) -> bool:
    """Whether ranks differ enough from the values to be tried too, and are few enough to hold."""
    sample = Sample.of(problem)
    inputs = np.flatnonzero(sample.scaling > 0)
    if not len(inputs) or problem.n_inputs * problem.n_rows > POLICY.most_ranked_cells:
        return False
    inputs = inputs[:: -(-len(inputs) // POLICY.elastic_net_inputs)]
    raw, ranks = sample.curves(inputs, ["none", "rank"])[1].swapaxes(0, 1)
    correlations = (raw * ranks) @ sample.shares / (raw**2 @ sample.shares)
    return bool(np.median(correlations) < POLICY.skewed_correlation)


def _distinct(candidates: Iterable[Candidate]) -> list[Candidate]:
    return list(dict.fromkeys(candidates))
