"""The default search: a few kinds of model, and then more of the kinds that do well."""

from spinn_keras._utils.executor import Executor, Finished
from spinn_keras.search.cross_validation import CrossValidation, Score, gather_scores
from spinn_keras.search.selection import preferred
from spinn_keras.search.study import Study
from spinn_keras.solver import policy
from spinn_keras.solver.problem import Candidate


def search_in_rounds(study: Study, executor: Executor, most: int | None = None) -> list[Score]:
    """The scores of at most `most` candidates, each of them a job of `executor`.

    With no `"auto"` setting there is one round, the full grid.
    """
    problem, space = study.problem, study.space
    assert space is not None
    finished: dict[Candidate, Finished[Score]] = {}

    def score(candidates: list[Candidate]) -> list[Score]:
        room = None if most is None else most - len(finished)
        new = [each for each in dict.fromkeys(candidates) if each not in finished][:room]
        done = executor.map(study, list(map(CrossValidation, new)))
        finished.update(zip(new, done, strict=True))
        return [step for each in finished.values() if not each.error for step in each.steps]

    if scores := score(space.first_round(problem)):
        winner = preferred(scores, study)
        second = space.variations(problem, winner.candidate) + space.on_covariates(problem)
        # Where a concave penalty is far behind, many features matter, and no other start helps it.
        concave = [each.loss for each in scores if each.candidate.concavity]
        if concave and min(concave) <= policy.CLEARLY_WORSE * winner.loss:
            second += space.relaxed(problem)
        score(second)
    return gather_scores(list(finished.values()))
