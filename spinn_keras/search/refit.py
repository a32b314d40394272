"""The final fit on all rows: restarts of the network, and the heads of a list."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from spinn_keras._utils.executor import Executor, MapFunction
from spinn_keras.core.parts import Part, inputs_of
from spinn_keras.search.choice import Choice
from spinn_keras.search.cross_validation import Score
from spinn_keras.search.policy import POLICY
from spinn_keras.search.study import Study
from spinn_keras.search.validation import null_losses
from spinn_keras.solver.heads import fit_heads
from spinn_keras.solver.path import Path, merge, refit_on, strongest
from spinn_keras.solver.problem import Candidate, Problem
from spinn_keras.solver.ranking import Ranking
from spinn_keras.solver.sample import Sample
from spinn_keras.solver.strengths import schedule
from spinn_keras.solver.working_set import Solution


@dataclass(frozen=True)
class Restart:
    """One final fit of `candidate` at `strength`. `number` picks its random start.

    `validated` is the number of features that the folds used at that strength.
    """

    candidate: Candidate
    strength: float
    number: int
    validated: int

    def run(self, study: Study, map_parts: MapFunction) -> Iterator[Solution]:
        yield from map_parts(partial(fit_restart, study.problem), [self])


class Final(NamedTuple):
    """The `parts` read standardised inputs. `solutions` are those of the networks among them."""

    parts: list[Part]
    solutions: list[Solution]


def refit(study: Study, choice: Choice, n_restarts: int, executor: Executor) -> Final:
    """Fits every part of `choice` on all rows. A list comes after the network that it follows."""
    problem, space, sample = study.problem, study.space, Sample.of(study.problem)
    assert space is not None
    final = Final([], [])
    for chosen, share in zip(choice.parts, choice.shares, strict=True):
        if isinstance(chosen, Score):
            found = [
                each.result() for each in executor.map(study, plan_restarts(chosen, n_restarts))
            ]
            solution = average_restarts(problem, chosen, found) if space.average else _lowest(found)
            final.solutions.append(solution)
            inputs, weights = solution.network.inputs, solution.network.weights
            ranks = chosen.candidate.ranked and len(inputs)
            curves = sample.curves(inputs, ["rank"])[0] if ranks else None
            parts = [Part("network", inputs, weights, problem.activation, curves)]
        else:
            given = inputs_of(final.parts).tolist() if chosen.follows_network else []
            ranking = Ranking(sample, space.scales, given)
            parts = fit_heads(ranking, chosen.heads, sample.null_outputs() + chosen.shift)
        final.parts.extend(part.times(share) for part in parts)
    return final


def plan_restarts(chosen: Score, count: int) -> list[Restart]:
    validated = int(np.median(chosen.n_features))
    return [
        Restart(chosen.candidate, chosen.strength, number, validated) for number in range(count)
    ]


def fit_restart(problem: Problem, restart: Restart) -> Solution:
    """Follows the path that cross-validation followed, on all rows, to the chosen strength."""
    candidate = restart.candidate
    sample = Sample.of(problem, None, candidate.ranked)
    rng = np.random.default_rng([problem.seed, 1, restart.number])
    path = Path(sample, candidate, rng, restart.validated)
    on_the_way = (*(candidate.strengths or ()), restart.strength)
    for strength, _ in schedule(sample, replace(candidate, strengths=on_the_way)):
        solution = path.advance(strength)
        if strength == restart.strength:
            break
    return solution


def average_restarts(problem: Problem, chosen: Score, solutions: Sequence[Solution]) -> Solution:
    """The mean of the restarts, each fitted again on the inputs that most of them chose.

    The plain mean would use every input that any restart stumbled on.
    """
    solutions = _without_failures(problem, chosen, solutions)
    sample = Sample.of(problem, None, chosen.candidate.ranked)
    agreed = _agreed_inputs(problem, solutions)

    def on_agreed(solution: Solution) -> Solution:
        if np.array_equal(solution.network.inputs, agreed):
            return solution
        refitted = refit_on(sample, chosen.candidate, solution, chosen.strength, agreed)
        # Restarts can build on different twins of an input, and may not find their way to another.
        dropped = len(np.setdiff1d(solution.network.inputs, agreed))
        lost = sample.gain_over_chance(refitted.outputs, solution.outputs)
        return solution if dropped and lost > POLICY.needed_input_gain * dropped else refitted

    merged = merge([on_agreed(solution) for solution in solutions])
    if problem.n_features(merged.network.inputs) > (sample.max_features or problem.n_inputs):
        return _lowest(solutions)
    return merged


def _lowest(solutions: Sequence[Solution]) -> Solution:
    return min(solutions, key=lambda solution: solution.objective)


def _without_failures(
    problem: Problem, chosen: Score, solutions: Sequence[Solution]
) -> Sequence[Solution]:
    """Leaves out the restarts that fit their own rows worse than the folds fitted unseen ones.

    A restart that has lost the signal would scale down what the others found.
    """
    sample = Sample.of(problem)
    validated = chosen.loss / max(float(np.mean(null_losses(problem))), 1e-300)
    limit = 1 - POLICY.sound_restart_share * (1 - validated)
    sound = [solution for solution in solutions if sample.unexplained(solution.outputs) <= limit]
    return sound or [_lowest(solutions)]


def _agreed_inputs(problem: Problem, solutions: Sequence[Solution]) -> np.ndarray:
    inputs, votes = np.unique(
        np.concatenate([solution.network.inputs for solution in solutions]), return_counts=True
    )
    majority = problem.n_features(inputs[2 * votes > len(solutions)])
    # Restarts may each pick another of several twins, so their usual size is kept as well.
    usual = int(np.median([problem.n_features(solution.network.inputs) for solution in solutions]))
    count = min(max(usual, majority), Sample.of(problem).max_features or problem.n_inputs)
    reach = merge(solutions).network.input_reach()
    return strongest(problem, inputs, votes + reach / (1 + reach), count)
