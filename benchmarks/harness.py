"""What the benchmarks share: flags, results that are kept as they come, and tables."""

import argparse
import json
import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor, as_completed
from itertools import product
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import pandas as pd

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")

Job = tuple[str, str, int]
_KEY = ["problem", "method", "seed"]
_THREAD_COUNTS = ["OMP_NUM_THREADS", "TF_NUM_INTRAOP_THREADS", "LOKY_MAX_CPU_COUNT"]


def make_parser(description: str, seeds: int) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description.splitlines()[0])
    add = parser.add_argument
    add("--data", type=Path, default=Path("data"), help="the folder of the real data sets")
    add("--results", type=Path, default=Path(__file__).with_name("results"), help="kept fits")
    add("--seeds", type=int, default=seeds, help=f"seeds or splits (default: {seeds})")
    add("--jobs", type=int, help="processes (default: one for each core)")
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
    for job, figures in () if options.report else _measured(measure, due, options):
        rows[job] = dict(zip(_KEY, job, strict=True)) | figures
        with file.open("a") as results:
            print(json.dumps(rows[job]), file=results)
    if not any(job in rows for job in jobs):
        raise SystemExit(f"{file} has no result to report.")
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


def _measured(
    measure: Callable[..., dict[str, Any]], jobs: list[Job], options: argparse.Namespace
) -> Iterator[tuple[Job, dict[str, Any]]]:
    if options.jobs != 1:
        os.environ.update(dict.fromkeys(_THREAD_COUNTS, "1"))
    pool = ProcessPoolExecutor(options.jobs, get_context("spawn"))
    try:
        futures = {pool.submit(measure, *job, options.data): job for job in jobs}
        for future in as_completed(futures):
            yield futures[future], future.result()
    finally:
        pool.shutdown(cancel_futures=True)
