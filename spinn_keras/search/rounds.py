"""The default search: a few kinds of model, and then more of the kinds that do well."""

from dataclasses import replace

from spinn_keras._utils.executor import Executor, Finished
from spinn_keras.search.cross_validation import CrossValidation, Score, gather_scores
from spinn_keras.search.selection import contenders, discounted, real_gains
from spinn_keras.search.study import Study
from spinn_keras.solver import policy
from spinn_keras.solver.problem import Candidate, Problem
from spinn_keras.solver.sample import Sample
from spinn_keras.solver.strengths import schedule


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

    # A start that the user asks for gets its whole path.
    first = {c if space.start else _probe(c, problem): c for c in space.first_round(problem)}
    if scores := score(list(first)):
        best = min(scores, key=lambda each: discounted(each, study))
        # If a network does best, or nothing beats chance, an interaction may have yet to be found.
        may_interact = bool(best.candidate.hidden_units) or not real_gains(scores, study)
        leeway = policy.PATH_GAIN if may_interact else policy.CLEARLY_WORSE
        bar = leeway * min(each.loss for each in scores)
        near = {each.candidate for each in scores if each.loss <= bar}
        probed = {probe: each for probe, each in first.items() if probe in near and probe != each}
        second = [*probed.values(), *space.on_covariates(problem)]
        if may_interact or _few_may_matter(scores, study):
            second += space.second_round(problem)
        score(second)
        for probe, candidate in probed.items():
            if candidate in finished:
                del finished[probe]
    return gather_scores(list(finished.values()))


def _few_may_matter(scores: list[Score], study: Study) -> bool:
    """Where a convex additive model is well ahead, many features matter, and no start helps."""
    selecting = [each for each in scores if each.size > study.problem.n_unpenalised]
    return any(each.candidate.concavity for each in contenders(selecting, study))


def _probe(candidate: Candidate, problem: Problem) -> Candidate:
    """A network on many inputs is slow and seldom wins, so it is first tried at one strength.

    For survival that says nothing, since an overfit may have any loss.
    """
    is_on_many = candidate.start == "dense" and not candidate.concavity
    if not is_on_many or candidate.strengths or problem.family.is_censored:
        return candidate
    strength, _ = schedule(Sample.of(problem), candidate)[0]
    return replace(candidate, strengths=(strength,))
