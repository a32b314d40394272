"""Digests of a run's training rows, by which a later cohort that holds them is refused."""

import hashlib
import math
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pandas as pd

from spinn_keras._utils.phrases import count, examples
from spinn_keras.analysis.leaks import is_beyond_chance
from spinn_keras.export.predictor import Predictor, one_hot

FILE = "training_rows.csv"


def digests(ids: Iterable[object], selected: np.ndarray) -> pd.DataFrame:
    """Of each ID, and of each row to the five digits that survive another saving."""
    rows = (" ".join(format(value, "z.5g") for value in row) for row in selected.tolist())
    return pd.DataFrame({"id": [_digest(str(id)) for id in ids], "row": list(map(_digest, rows))})


def refuse_training_rows(
    run: Path, predictor: Predictor, ids: pd.Series | None, selected: np.ndarray, names: pd.Index
) -> None:
    """`ids` are `None` unless both the run and the cohort have some. Messages use `names`."""
    known = _recorded(run)
    new = digests(range(len(selected)) if ids is None else ids, selected)
    if ids is not None and len(shared := ids[new["id"].isin(known["id"]).to_numpy()]):
        raise ValueError(
            f"The model was fitted on {count(len(shared), 'ID')} of these rows, so their score "
            f"would flatter it: {examples(shared)}. Leave them out with --drop-samples, or give "
            "them new IDs if they are other patients."
        )
    rows, copied = known["row"].dropna(), names[new["row"].isin(known["row"]).to_numpy()]
    sizes = rows.value_counts()
    repeated_share = sizes[sizes > 1].sum() / max(len(rows), 1)
    expected = len(new) * max(repeated_share, len(rows) * _chance_of_equal_rows(selected))
    if _has_the_training_means(predictor, selected):
        copied = names
    elif not is_beyond_chance(len(copied), expected):
        return
    raise ValueError(
        f"The model was fitted on {len(copied):,} of these {len(names):,} rows, to judge by their "
        f"values, so their score would flatter it: {names.name or 'ID'} "
        f"{examples(copied.tolist(), 10)}. A cohort needs rows that the fit never saw."
    )


def _chance_of_equal_rows(selected: np.ndarray) -> float:
    """Rows of a few rounded features can be equal, though no two of the training rows were."""
    columns = (np.unique(column, return_counts=True)[1] for column in selected.T)
    n_pairs = len(selected) * (len(selected) - 1)
    return math.prod(float(counts @ (counts - 1) + 2) / (n_pairs + 2) for counts in columns)


def _recorded(run: Path) -> pd.DataFrame:
    """A run of an earlier release has only the IDs that its folds scored."""
    if (run / FILE).is_file():
        return pd.read_csv(run / FILE, dtype=str)
    ids: list[str] = []
    if (run / "held_out.csv").is_file():
        scored = pd.read_csv(run / "held_out.csv", dtype=str, keep_default_na=False)
        ids = scored[scored["basis"] != "test"].iloc[:, 0].tolist()
    return pd.DataFrame({"id": list(map(_digest, ids)), "row": None})


def _has_the_training_means(predictor: Predictor, selected: np.ndarray) -> bool:
    """This finds the whole training set, where the run has no digests."""
    if predictor.means is None or predictor.scales is None or len(np.unique(selected)) < 10:
        return False
    means = pd.DataFrame(one_hot(selected, predictor.selected_levels)).mean()
    return bool(np.all(np.abs(means - predictor.means) <= 1e-4 * predictor.scales))


def _digest(text: str) -> str:
    """The letter keeps a spreadsheet from reading it as a number."""
    return "h" + hashlib.sha256(text.encode(errors="replace")).hexdigest()[:16]
