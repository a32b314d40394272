"""The function that scores a candidate: one path for each fold, all in step."""

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from operator import methodcaller

import numpy as np
from sklearn.exceptions import FitFailedWarning

from spinn_keras._utils.executor import Finished, MapFunction
from spinn_keras.search.policy import POLICY
from spinn_keras.search.study import Study
from spinn_keras.search.validation import Validated, kept_rows, validate
from spinn_keras.solver.network import Network
from spinn_keras.solver.path import Path
from spinn_keras.solver.problem import Candidate, Problem
from spinn_keras.solver.sample import Sample
from spinn_keras.solver.strengths import schedule

_MOST_TRACED = 200


@dataclass(frozen=True)
class Score(Validated):
    """A candidate at one strength, in plain numbers. Each tuple has an entry for each fold.

    Attributes:
        losses: The validation loss, as the family defines it.
        accuracies: The validation accuracy or concordance: NaN in a fold that cannot be scored,
            and empty if the family has none.
        n_features: The number of features in use.
        agreement: The chance that an input of one fold's model is in another's too.
        norms: The strongest features, each with its ‖θ_j ⊙ β‖ as a mean over the folds.
        outputs: The out-of-fold outputs, of shape `(outputs, rows)`, for `validation.kept_rows`.
            `Sample.in_target_units` undoes their fold's scaling. A search folder of format 1
            has none.
        stalled: Whether the line search of some fold found no step.
        supports: The inputs in use. The search folders of earlier releases have none.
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
    stalled: bool = False
    supports: tuple[np.ndarray, ...] = field(default=(), compare=False, repr=False)


@dataclass(frozen=True)
class CrossValidation:
    """The job that scores `candidate`. Each strength is a step."""

    candidate: Candidate

    def run(self, study: Study, map_parts: MapFunction) -> Iterator[Score]:
        return score_candidate(study.problem, self.candidate, map_parts)


def gather_scores(finished: Sequence[Finished[Score]]) -> list[Score]:
    scores = [score for each in finished if not each.error for score in each.steps]
    report_failures([each.error for each in finished if each.error], scores)
    return scores


def report_failures(errors: Sequence[BaseException], scores: Sequence[Score]) -> None:
    """Warns of the candidates that failed, or raises the first error if none gave a score."""
    if errors and not scores:
        raise errors[0]
    if errors:
        message = f"{len(errors)} of the candidates failed. The first error: {errors[0]}"
        warnings.warn(message, FitFailedWarning, stacklevel=2)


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
        return Path(Sample.of(problem, fold, candidate.ranked), candidate, rng)

    folds = range(len(problem.folds))
    paths = list(map_folds(start, folds))
    scores: list[Score] = []
    for strength, scored in schedule(Sample.of(problem, None, candidate.ranked), candidate):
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
                agreement([solution.network.inputs for solution in solutions]),
                tuple(solution.converged for solution in solutions),
                sum(solution.iterations for solution in solutions),
                _mean_norms(problem, [solution.network for solution in solutions]),
                tuple(solutions[fold].outputs[:, kept_rows(problem, fold)] for fold in folds),
                any(solution.stalled for solution in solutions),
                tuple(solution.network.inputs for solution in solutions),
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


def agreement(supports: list[np.ndarray]) -> float:
    _, votes = np.unique(np.concatenate(supports), return_counts=True)
    pairs = votes.sum() * (len(supports) - 1)
    return float(votes @ (votes - 1) / pairs) if pairs else 1.0


def _is_past_its_best(scores: list[Score], problem: Problem) -> bool:
    """Whether the rest of the path would only overfit (going down) or underfit (going up).

    A level score is not enough: while the same inputs stay in use, a unit can still find a new
    shape and the loss drop again.
    """
    best, n_unpenalised = 0, problem.n_features(np.flatnonzero(problem.nearly_free))
    for position, score in enumerate(scores):
        not_begun = max(score.size, scores[best].size) <= n_unpenalised
        if not_begun or score.loss < POLICY.improvement * scores[best].loss:
            best = position
    last, waited = scores[-1], len(scores) - 1 - best
    excess = last.loss / max(scores[best].loss, 1e-300)
    if last.candidate.start == "dense":
        shrunk = last.size < scores[best].size
        emptied = last.size <= n_unpenalised
        # While overfitted risks do worse than none, their losses swing by orders of magnitude.
        if problem.family.erratic_loss and scores[best].loss > 1:
            return emptied
        stale = waited >= POLICY.dense_patience and excess > POLICY.dense_worse
        return emptied or stale or (shrunk and excess > POLICY.clearly_worse)
    if problem.family.erratic_loss and not last.candidate.hidden_units:
        # A lasso often orders the rows best well after such a loss has turned.
        accuracies = [score.accuracy for score in scores]
        if len(scores) - np.argmax(accuracies) <= POLICY.patience:
            return False
    # At the limit the path beneath goes on growing, though the scored models do not.
    at_limit = last.size == problem.max_features
    grown = at_limit or last.size > POLICY.growth_ratio * scores[best].size + POLICY.growth_margin
    stale = waited >= POLICY.patience and (grown or excess > POLICY.somewhat_worse)
    overfits = stale or (grown and excess > POLICY.clearly_worse)
    return overfits or waited >= POLICY.longest_patience
