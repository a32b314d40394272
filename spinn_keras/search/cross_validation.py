"""The function that scores a candidate: one path for each fold, all in step."""

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from operator import methodcaller

import numpy as np
from sklearn.exceptions import FitFailedWarning

from spinn_keras._utils.executor import Finished, MapFunction
from spinn_keras.search.study import Study
from spinn_keras.search.validation import validate
from spinn_keras.solver.network import Network
from spinn_keras.solver.path import Path
from spinn_keras.solver.problem import Candidate, Problem
from spinn_keras.solver.sample import Sample
from spinn_keras.solver.strengths import schedule

# For each observation. A lasso stays below 1, and an average of five near 2.
_MOST_INPUTS = 3
_MOST_TRACED = 200


@dataclass(frozen=True)
class Score:
    """A candidate at one strength, in plain numbers. Each tuple has an entry for each fold.

    Attributes:
        losses: The validation loss: the MSE in the user's units, the log loss, or 1 − R².
        accuracies: The validation accuracy or concordance. Empty for a regression.
        n_features: The number of features in use.
        agreement: The chance that an input of one fold's model is in another's too.
        norms: The strongest features, each with its ‖θ_j ⊙ β‖ as a mean over the folds.
    """

    candidate: Candidate
    strength: float
    losses: tuple[float, ...]
    accuracies: tuple[float, ...]
    n_features: tuple[int, ...]
    agreement: float
    converged: tuple[bool, ...]
    iterations: int
    norms: tuple[tuple[int, float], ...] = ()
    outputs: tuple[np.ndarray, ...] = field(default=(), compare=False, repr=False)

    @property
    def loss(self) -> float:
        return float(np.mean(self.losses))

    @property
    def size(self) -> float:
        return float(np.mean(self.n_features))


@dataclass(frozen=True)
class CrossValidation:
    """The job that scores `candidate`. Each strength is a step."""

    candidate: Candidate

    def run(self, study: Study, map_parts: MapFunction) -> Iterator[Score]:
        return score_candidate(study.problem, self.candidate, map_parts)


def gather_scores(finished: Sequence[Finished[Score]]) -> list[Score]:
    """Warns of the candidates that failed, or raises the first error if none gave a score."""
    errors = [each.error for each in finished if each.error]
    scores = [score for each in finished if not each.error for score in each.steps]
    if errors and not scores:
        raise errors[0]
    if errors:
        message = f"{len(errors)} of the candidates failed. The first error: {errors[0]}"
        warnings.warn(message, FitFailedWarning, stacklevel=2)
    return scores


def score_candidate(
    problem: Problem, candidate: Candidate, map_folds: MapFunction = map
) -> Iterator[Score]:
    """Yields the score at each strength of the path, until validation stops improving.

    The scores depend on `problem` and `candidate` alone: not on what ran before, nor on how
    `map_folds` spreads the folds.

    Raises:
        FloatingPointError: If a fit diverges.
    """

    def start(fold: int) -> Path:
        rng = np.random.default_rng([problem.seed, 0, fold])
        return Path(Sample.of(problem, fold), candidate, rng)

    folds = range(len(problem.folds))
    paths = list(map_folds(start, folds))
    scores: list[Score] = []
    for strength, scored in schedule(Sample.of(problem), candidate):
        solutions = list(map_folds(methodcaller("advance", strength), paths))
        if not scored:
            continue
        losses, accuracies = validate(problem, [solution.outputs for solution in solutions])
        if not np.isfinite(losses).all():
            raise FloatingPointError(f"{candidate} diverged at strength {strength:.3g}.")
        scores.append(
            Score(
                candidate,
                strength,
                losses,
                accuracies,
                tuple(problem.n_features(solution.network.inputs) for solution in solutions),
                _agreement([solution.network.inputs for solution in solutions]),
                tuple(solution.converged for solution in solutions),
                sum(solution.iterations for solution in solutions),
                _mean_norms(problem, [solution.network for solution in solutions]),
                tuple(s.outputs[:, f[1]] for s, f in zip(solutions, problem.folds, strict=True)),
            )
        )
        yield scores[-1]
        if candidate.strengths is None and _is_past_its_best(scores, problem):
            return


def _mean_norms(problem: Problem, networks: list[Network]) -> tuple[tuple[int, float], ...]:
    features, norms = [], []
    for network in networks:
        used, owners = np.unique(problem.features_of(network.inputs), return_inverse=True)
        features.append(used)
        norms.append(np.sqrt(np.bincount(owners, network.input_reach() ** 2)))
    used, owners = np.unique(np.concatenate(features), return_inverse=True)
    means = np.bincount(owners, np.concatenate(norms)) / len(networks)
    largest = np.argsort(-means, kind="stable")[:_MOST_TRACED]
    return tuple(zip(used[largest].tolist(), means[largest].round(6).tolist(), strict=True))


def _agreement(supports: list[np.ndarray]) -> float:
    _, votes = np.unique(np.concatenate(supports), return_counts=True)
    pairs = votes.sum() * (len(supports) - 1)
    return float(votes @ (votes - 1) / pairs) if pairs else 1.0


def _is_past_its_best(scores: list[Score], problem: Problem) -> bool:
    """Whether the rest of the path would only overfit (going down) or underfit (going up).

    A level score is not enough: while the same inputs stay in use, a unit can still find a new
    shape and the loss drop again.
    """
    best, n_unpenalised = 0, problem.n_unpenalised
    for position, score in enumerate(scores):
        not_begun = max(score.size, scores[best].size) <= n_unpenalised
        if not_begun or score.loss < 0.998 * scores[best].loss:
            best = position
    last, waited = scores[-1], len(scores) - 1 - best
    excess = last.loss / max(scores[best].loss, 1e-300)
    if last.candidate.start == "dense":
        shrunk = last.size < scores[best].size
        emptied = last.size <= n_unpenalised
        # While overfitted risks do worse than none, their losses swing by orders of magnitude.
        if problem.loss == "cox" and scores[best].loss > 1:
            return emptied
        return emptied or (shrunk and excess > 1.15) or (waited >= 8 and excess > 1.02)
    if problem.loss == "cox" and not last.candidate.hidden_units:
        # A Cox lasso often orders the rows best well after its likelihood has turned.
        concordances = [np.mean(score.accuracies) for score in scores]
        if len(scores) - np.argmax(concordances) <= 3:
            return False
    # At the limit the path beneath goes on growing, though the scored models do not.
    grown = last.size > 1.1 * scores[best].size + 2 or last.size == problem.max_features
    overfits = (grown and excess > 1.15) or (waited >= 3 and (grown or excess > 1.05))
    # On separable classes the loss can creep down for ever, while the inputs run into thousands.
    flooded = last.size - n_unpenalised > _MOST_INPUTS * problem.n_observations
    return overfits or flooded or waited >= 10
