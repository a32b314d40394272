"""Measures with standard errors and 95% intervals.

A measure of held-out rows is a ratio of two sums over them. So folds pool by joining their rows,
and one linearisation gives every standard error.
"""

import re
from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd
from scipy.special import expit, logit, stdtrit

from spinn_keras._utils.advice import Advice, Argument
from spinn_keras.analysis.held_out import Block, HeldOut
from spinn_keras.analysis.measures.terms import Measure, Terms
from spinn_keras.analysis.results import GroupScore, Metric

# The folds of a cross-validation train on each other's rows, which an error over rows leaves out.
FOLD_WIDENING = 1.2
_FEW_GROUPS = 12


def over_rows(held_out: HeldOut) -> tuple[Metric, ...]:
    """A row that several repeats predict counts as one draw, and so do the rows of a group."""
    models = [_terms(held_out, name) for name in (*held_out.model_names, None)]
    owners = held_out.rows if held_out.groups is None else held_out.groups[held_out.rows]
    widening, metrics = 1 if held_out.method == "test" else FOLD_WIDENING, []
    for measure in models[0]:
        numerators, denominators = np.array([each[measure] for each in models]).swapaxes(0, 1)
        if not (total := denominators[0].sum()):
            continue
        values = numerators.sum(axis=1) / total
        influences = (numerators - values[:, None] * denominators) / total * (1 + measure.of_pairs)
        draws = pd.DataFrame(influences.T).groupby(np.ravel(owners)).sum().to_numpy().T
        if "lasso" not in held_out.model_names:
            values, draws = (np.insert(each, 1, np.nan, axis=0) for each in (values, draws))
        metrics.append(_metric(measure, values, draws * draws.shape[1], widening))
    return tuple(metrics)


def over_folds(measure: Measure, values: np.ndarray, constant: float) -> Metric:
    """`values` has a row for the network and for each baseline, and a column for each fold."""
    values = np.vstack([values, np.full(values.shape[1], constant)])
    return _metric(measure, values.mean(axis=1), values, FOLD_WIDENING)


def by_group(held_out: HeldOut, headline: str) -> tuple[GroupScore, ...]:
    """With few groups, the headline of each, which has its own rows as draws."""
    if held_out.groups is None or not held_out.blocks:
        return ()
    labels = pd.unique(held_out.groups[np.sort(held_out.rows)])
    scores = []
    for label in labels.tolist() if 1 < len(labels) <= _FEW_GROUPS else ():
        own = held_out.of_group(label)
        try:
            metric = next((each for each in over_rows(own) if each.name == headline), None)
        except ValueError:
            # Its class may be one that no other group has.
            metric = None
        scores.append(GroupScore(str(label), len(np.unique(own.rows)), metric))
    return tuple(scores)


def measure_named(asked: str, names: Iterable[str]) -> str:
    """The one of `names` that is `asked` in any spelling, or else the first that begins so."""

    def plain(name: str) -> str:
        return re.sub(r"[\W_]", "", name.replace("²", "2").lower()).removeprefix("weighted")

    names = sorted(names, key=lambda name: plain(name) != plain(str(asked)))
    for name in names if plain(str(asked)) else ():
        if plain(name).startswith(plain(asked)):
            return name
    fault = f" must be one of {', '.join(map(repr, names))}. Received: {asked!r}"
    raise ValueError(Advice(Argument("metric"), fault))


def _terms(held_out: HeldOut, model: str | None) -> Terms:
    """Those that every block has, of a model or of the constant one."""
    measures, asked = held_out.measures, held_out.asked

    def of_block(block: Block) -> Terms:
        scored = block.models[model] if model else None
        sides = block.training, block.tested
        terms = measures.held_out_terms(scored and scored.predictions, *sides)
        return terms | measures.further_terms(scored, *sides, asked)

    blocks: Sequence[Terms] = list(map(of_block, held_out.blocks))
    shared = [measure for measure in blocks[0] if all(measure in each for each in blocks)]
    terms = {m: tuple(np.concatenate([each[m] for each in blocks], axis=1)) for m in shared}
    columns = held_out.columns(model) if model else None
    return terms | measures.pooled_terms(columns, held_out.tested, asked)


def _metric(measure: Measure, values: np.ndarray, draws: np.ndarray, widening: float) -> Metric:
    """`values` are the network's, each baseline's and the constant's, and so are `draws`."""
    # Sums of weights round, and a perfect AUC is to be 1.
    network, lasso, *covariates, constant = (float(f"{value:.14g}") for value in values)
    n_draws = draws.shape[1]
    errors = pd.DataFrame([draws[0], *(draws[0] - draws[1:])]).sem(axis=1).to_numpy(copy=True)
    # A perfect score shows no spread, which is not to say that it has none.
    errors[0] = errors[0] if errors[0] > 1e-13 * abs(network) else np.nan
    margins = np.outer(errors * widening * stdtrit(n_draws - 1, 0.975), [-1, 1])
    intervals = margins + (network - np.array([0, lasso, *covariates, constant]))[:, None]
    if measure.is_share and 0 < network < 1:
        intervals[0] = expit(logit(network) + margins[0] / network / (1 - network))
    elif not measure.higher_is_better:
        intervals[0] = intervals[0].clip(0)
    interval, difference_interval, *gain_interval, lead_interval = map(tuple, intervals.tolist())
    return Metric(
        measure.name,
        measure.higher_is_better,
        network,
        lasso,
        constant,
        error=float(errors[0]),
        difference_error=float(errors[1]),
        n_draws=n_draws,
        interval=interval,
        difference_interval=difference_interval,
        covariates=covariates[0] if covariates else None,
        gain_interval=gain_interval[0] if covariates else None,
        ranks_models=measure.ranks_models,
        lead_interval=lead_interval,
    )
