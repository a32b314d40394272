"""Writing the folder of `spinn evaluate`."""

import json
import os
from collections.abc import Sequence
from pathlib import Path

from spinn_keras._utils.folders import check_replaceable, replacing
from spinn_keras.analysis.later_cohort import LaterCohort
from spinn_keras.report import gallery
from spinn_keras.report.cohort_page import cohort_page
from spinn_keras.runs.writing import plain_evaluation
from spinn_keras.tables import write_table

_MARK = "evaluation.json"


def check_cohort_target(path: str | os.PathLike[str], run: str | os.PathLike[str]) -> None:
    target, source = Path(path).resolve(), Path(run).resolve()
    if target.is_relative_to(source) or source.is_relative_to(target):
        raise ValueError(f"{path} overlaps the run {run}, which stays as it is. Name a new folder.")
    check_replaceable(path, [_MARK], "cohort's folder")


def save_cohort(cohort: LaterCohort, path: str | os.PathLike[str], notes: Sequence[str]) -> None:
    figures = gallery.performance_figures(cohort)
    files = {f"figures/{name}": content for name, content in gallery.files(figures).items()}
    summary = {"evaluation": plain_evaluation(cohort.evaluation), "notes": notes, "files": [*files]}
    files[_MARK] = json.dumps(summary, indent=2).encode()
    files["report.html"] = cohort_page(cohort, figures, notes).encode(errors="replace")
    with replacing(path, _own_files) as folder:
        write_table(cohort.predictions.table(), folder / "held_out.csv")
        write_table(cohort.shifts, folder / "shifts.csv")
        for name, content in files.items():
            (folder / name).parent.mkdir(exist_ok=True)
            (folder / name).write_bytes(content)


def _own_files(folder: Path) -> list[str]:
    return json.loads(mark.read_bytes())["files"] if (mark := folder / _MARK).is_file() else []
