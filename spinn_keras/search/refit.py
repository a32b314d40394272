"""The final fit on all rows: restarts of the chosen candidate, and their average."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from spinn_keras.search.cross_validation import Score, score_candidate
from spinn_keras.search.study import Study
from spinn_keras.solver import policy
from spinn_keras.solver.limits import refit_on, strongest, within_limit
from spinn_keras.solver.network import average
from spinn_keras.solver.path import Path
from spinn_keras.solver.problem import Candidate
from spinn_keras.solver.sample import Sample
from spinn_keras.solver.screening import Norms
from spinn_keras.solver.strengths import schedule
from spinn_keras.solver.working_set import Scope, Solution, Solver

# A convex model has one right list. Among correlated features it settles long after the score.
_CONVEX_PRECISION = 100


@dataclass(frozen=True)
class FinalFit:
    """The job that fits `candidate` at `strength`, along the path that the folds followed.

    It does not depend on what else was searched, so the same settings give the same model.
    `validated` is the number of features that the folds used at that strength, and `norms` are
    those of the features that it is to begin from, if any.
    """

    candidate: Candidate
    strength: float
    n_restarts: int
    validated: int
    norms: Norms = ()

    @classmethod
    def of(cls, choice: Score, n_restarts: int) -> "FinalFit":
        """A network on a few inputs begins from those of its folds, and the next few.

        From a screen it could end elsewhere: with the rows learnt by heart, or the signal lost.
        """
        validated = int(np.median(choice.n_features))
        count = validated + policy.FEW_INPUTS if choice.candidate.starts_from_few else 0
        return cls(choice.candidate, choice.strength, n_restarts, validated, choice.norms[:count])

    def run(self, study: Study) -> Iterator[Solution]:
        alone = replace(self.candidate, strengths=(self.strength,))
        if alone.concavity and len(self.candidate.strengths or ()) > 1:
            # The folds came by way of other given strengths, which `best_params_` leave out.
            (score,) = score_candidate(study.problem, alone)
            yield FinalFit.of(score, self.n_restarts)._solution(study, alone)
        else:
            yield self._solution(study, alone)

    def _solution(self, study: Study, candidate: Candidate) -> Solution:
        assert study.space is not None
        sample = Sample.of(study.problem)
        # Only hidden units start at random.
        samples = [sample] * (self.n_restarts if candidate.hidden_units else 1)
        rng = np.random.default_rng([study.problem.seed, 1])
        path = Path(samples, candidate, rng, self.validated, self.norms)
        for strength, _ in schedule(sample, candidate):
            restarts = path.advance(strength)
        if candidate.is_convex and candidate.start == "sparse":
            solver = Solver([Scope(sample)], candidate, _CONVEX_PRECISION)
            restarts = solver.solve([restarts[0].network], self.strength)
        restarts = within_limit(samples, candidate, restarts, self.strength)
        best = _best(sample, candidate, restarts)
        if study.space.average and len(restarts) > 1:
            return _mean(self._on_agreed_inputs(sample, restarts, best) or [best])
        return best

    def _on_agreed_inputs(
        self, sample: Sample, restarts: list[Solution], best: Solution
    ) -> list[Solution]:
        """The sound restarts, each fitted again on the inputs that most of them chose.

        Their plain mean would use every input that any of them stumbled on. One that is clearly
        worse than the `best` has lost the signal, or was built on a twin of an input.
        """

        def sound(solutions: list[Solution]) -> list[Solution]:
            limit = policy.CLEARLY_WORSE * best.objective
            return [each for each in solutions if each.objective <= limit]

        restarts = sound(restarts) or [best]
        samples, agreed = [sample] * len(restarts), _agreed_inputs(sample, restarts)
        if all(np.array_equal(each.network.inputs, agreed) for each in restarts):
            return restarts
        inputs = [agreed] * len(restarts)
        return sound(refit_on(samples, self.candidate, restarts, self.strength, inputs))


def _best(sample: Sample, candidate: Candidate, restarts: Sequence[Solution]) -> Solution:
    """That of lowest objective, unless it owes its lead to more inputs that gain as noise would.

    A concave penalty charges little for an input once it is in, whether it is noise or not.
    """
    lowest, *others = sorted(restarts, key=lambda each: each.objective)
    n_groups = sample.problem.n_groups
    for other in others if candidate.concavity else ():
        extra = n_groups(lowest.network.inputs) - n_groups(other.network.inputs)
        if extra > max(sample.gain_over_chance(other.outputs, lowest.outputs), 0):
            return other
    return lowest


def _agreed_inputs(sample: Sample, restarts: Sequence[Solution]) -> np.ndarray:
    problem, supports = sample.problem, [each.network.inputs for each in restarts]
    inputs, votes = np.unique(np.concatenate(supports), return_counts=True)
    majority = problem.n_features(inputs[2 * votes > len(supports)])
    # Restarts may each pick another of several twins, so their usual size is kept as well.
    usual = int(np.median(list(map(problem.n_features, supports))))
    count = min(max(usual, majority), sample.max_features or problem.n_inputs)
    reach = _mean(restarts).network.input_reach()
    return strongest(problem, inputs, votes + reach / (1 + reach), count)


def _mean(solutions: Sequence[Solution]) -> Solution:
    return Solution(
        average([each.network for each in solutions]),
        np.mean([each.outputs for each in solutions], 0),
        float(np.mean([each.objective for each in solutions])),
        solutions[0].iterations,
        solutions[0].converged,
    )
