"""The predictions of every model for rows that it was not trained on."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from spinn_keras.analysis.measures import Measures
from spinn_keras.analysis.measures.terms import Asked, Scored
from spinn_keras.analysis.results import Method
from spinn_keras.families.outcomes import Outcomes

# The model and its baselines. A block of predictions may hold further rivals.
MODELS = ("network", "lasso", "covariates")


class Block(NamedTuple):
    """One fold: the positions of its `rows`, and the network's and each baseline's predictions."""

    repeat: int
    fold: int
    rows: np.ndarray
    training: Outcomes
    tested: Outcomes
    models: Mapping[str, Scored]

    def take(self, places: np.ndarray) -> "Block":
        models = {
            name: each._replace(predictions=each.predictions[places])
            for name, each in self.models.items()
        }
        return self._replace(rows=self.rows[places], tested=self.tested.take(places), models=models)


@dataclass(frozen=True, eq=False)
class HeldOut:
    """Every measure and figure of a comparison follows from this.

    Attributes:
        method: As in `Evaluation`.
        ids, groups: Those of the rows that a block's positions refer to.
        outcome_names: Those of the outcome's columns.
    """

    method: Method
    measures: Measures
    asked: Asked
    blocks: Sequence[Block]
    ids: pd.Index
    groups: np.ndarray | None
    outcome_names: Sequence[str]

    @cached_property
    def tested(self) -> Outcomes:
        """The outcomes of all blocks, in turn."""
        return Outcomes.joined([block.tested for block in self.blocks])

    @property
    def rows(self) -> np.ndarray:
        return np.concatenate([block.rows for block in self.blocks])

    @property
    def model_names(self) -> list[str]:
        return [name for name in MODELS if name in self.blocks[0].models]

    def against(self, rival: str) -> "HeldOut":
        """With `rival` as the only baseline, in the lasso's place."""
        pairs = ({"network": b.models["network"], "lasso": b.models[rival]} for b in self.blocks)
        return replace(self, blocks=[b._replace(models=next(pairs)) for b in self.blocks])

    def of_group(self, label: Hashable) -> "HeldOut":
        assert self.groups is not None
        blocks = [b.take(np.flatnonzero(self.groups[b.rows] == label)) for b in self.blocks]
        return replace(self, blocks=[block for block in blocks if len(block.rows)], groups=None)

    def columns(self, model: str) -> pd.DataFrame:
        """A model's columns of `table`, by what follows its name, for all blocks in turn."""
        per_block = (
            self.measures.held_out_columns(
                block.models[model], block.training, block.tested, self.asked
            )
            for block in self.blocks
        )
        return pd.concat(map(pd.DataFrame, per_block), ignore_index=True)

    def table(self) -> pd.DataFrame:
        """What `held_out.csv` holds: a row for each row and repeat, in the data's order."""
        tested, sizes = self.tested, [len(block.rows) for block in self.blocks]
        repeats, folds = np.repeat([block[:2] for block in self.blocks], sizes, axis=0).T
        models = [self.columns(name).add_prefix(name) for name in self.model_names]
        own = pd.concat(
            [each.iloc[:, :1] for each in models] + [m.iloc[:, 1:] for m in models], axis=1
        )
        own = own.assign(repeat=repeats, basis=self.method, honest=self.method != "tuning")
        users = [(self.ids.name, self.ids[self.rows])]
        users += zip(
            self.outcome_names, self.measures.outcome_columns(tested, self.asked), strict=True
        )
        side = self.measures.family.side
        if side and tested.side is not None:
            users.append((side.name, tested.side))
        if self.groups is not None:
            users.append(("group", self.groups[self.rows]))
        own.insert(0, "fold", folds)
        for place, (name, values) in enumerate(users):
            while name in own:
                name = f"{name}_"
            own.insert(place + (place > 0), name, np.asarray(values))
        return own.iloc[np.lexsort((self.rows, repeats))].reset_index(drop=True)
