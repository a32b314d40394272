"""What the benchmarks share: flags, results that are kept as they come, and tables."""

import argparse
import json
import os
from collections.abc import Callable, Iterable
from itertools import product
from pathlib import Path
from typing import Any

import pandas as pd
from joblib import Parallel, delayed

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")

Job = tuple[str, str, int]
_KEY = ["problem", "method", "seed"]


def make_parser(description: str, seeds: int) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description.splitlines()[0])
    add = parser.add_argument
    add("--data", type=Path, default=Path("data"), help="the folder of the real data sets")
    add("--results", type=Path, default=Path(__file__).with_name("results"), help="kept fits")
    add("--seeds", type=int, default=seeds, help=f"seeds or splits (default: {seeds})")
    add("--jobs", type=int, default=-1, help="processes (default: one for each core)")
    add("--report", action="store_true", help="run nothing, and report what is there")
    return parser


def crossed(problems: Iterable[str], methods: Iterable[str], seeds: int) -> list[Job]:
    return list(product(problems, methods, range(seeds)))


def run(
    measure: Callable[..., dict[str, Any]],
    jobs: list[Job],
    options: argparse.Namespace,
    name: str = "fits",
) -> pd.DataFrame:
    """The figures of `jobs`, a row each. Those not yet in the results file `name` are measured."""
    file = options.results / f"{name}.jsonl"
    file.parent.mkdir(parents=True, exist_ok=True)
    file.touch()
    rows = {tuple(row[key] for key in _KEY): row for row in map(json.loads, file.open())}
    # By seed, so that a run that is cut short has some of everything.
    due = sorted((job for job in jobs if job not in rows), key=lambda job: job[2])
    if due and not options.report:
        if options.jobs != 1:
            os.environ |= {"TF_NUM_INTRAOP_THREADS": "1", "LOKY_MAX_CPU_COUNT": "1"}
        pool = Parallel(_processes(options.jobs), return_as="generator_unordered", batch_size=1)
        for job, row in pool(delayed(_labelled)(measure, job, options.data) for job in due):
            rows[job] = row
            with file.open("a") as results:
                print(json.dumps(row), file=results)
    return pd.DataFrame([rows[job] for job in jobs if job in rows])


def mean_and_error(values: pd.Series, decimals: int) -> str:
    """The mean, and its standard error in brackets."""
    error = f" ({values.sem():.{decimals}f})" if len(values) > 1 else ""
    return f"{values.mean():.{decimals}f}{error}" if len(values) else ""


def print_table(rows: list[dict[str, Any]]) -> None:
    """In Markdown, as the docs show it."""
    names = list(rows[0])
    for cells in (names, ["---"] * len(names), *(row.values() for row in rows)):
        print("|", " | ".join(map(str, cells)), "|")
    print()


def _processes(jobs: int) -> int:
    return jobs if jobs > 0 else os.cpu_count() or 1


def _labelled(measure: Callable[..., dict[str, Any]], job: Job, data: Path) -> tuple[Job, Any]:
    return job, dict(zip(_KEY, job, strict=True)) | measure(*job, data)
