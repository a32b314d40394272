"""What a job costs Ray's driver, what a second worker gains, and what 100 workers would.

    python benchmarks/ray_scaling.py

It times `spinn tune --stability` on one worker and on two. Then many workers sleep through jobs
that return that run's results, as plain tasks and as Tune's trials. Run it on a quiet machine.
A finished measurement is kept, and is not repeated.
"""

import argparse
import itertools
import json
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import psutil
from tqdm.auto import tqdm

from spinn_keras import SpinnRegressor, analyse
from spinn_keras.datasets import make_complex
from spinn_keras.search.cross_validation import CrossValidation
from spinn_keras.search.refit import FinalFit
from spinn_keras.search.subsample import Subsample
from spinn_tuning import RaySearch
from spinn_tuning.ray.executor import step_of
from spinn_tuning.ray.session import open_session
from spinn_tuning.ray.trials import Report, Trials, Workload

Run = dict[str, Any]

JOB_SECONDS, MANY_JOBS, MANY_WORKERS = 2.0, 18_000, 100
# What a job waits for in turn: two rounds of paths, the final fit and a half.
CHAIN = 4
STEPS = {job.__name__: step_of(job) for job in (CrossValidation, FinalFit, Subsample)}


def real_job(n_workers: int, n_rows: int) -> Run:
    """Times one job, from before Ray starts until after it has ended."""
    data = make_complex(n_rows, random_state=0)
    with tempfile.TemporaryDirectory() as folder:
        search = RaySearch(address="local", storage_path=folder, n_workers=n_workers)
        began = time.time()
        result = analyse(
            SpinnRegressor(search=search, random_state=0), data.X, data.y, stability=100
        )
        wall = time.time() - began
        journals = [path.read_text() for path in sorted(Path(folder).rglob("journal.jsonl"))]
    outcomes = [json.loads(line)["outcome"] for text in journals for line in text.splitlines()]
    return {
        "wall": wall,
        "work": sum(each["times"][-1] for each in outcomes),
        "jobs": [(json.loads(each["task"]["key"])["job"], each["values"]) for each in outcomes],
        "findings": [repr(result.evaluation.metrics), result.stability.frequencies.tolist()],
    }


def sleep(results: list[list[str]], config: dict[str, Any], report: Report) -> None:
    steps = results[config["number"] % len(results)]
    for value in steps:
        time.sleep(JOB_SECONDS / len(steps))
        report({"loss": 1.0}, 1.0, json.loads(value))


def sleeping_jobs(n_workers: int, n_jobs: int, jobs: list[Any], in_tuner: bool) -> Run:
    """From the configs to the decoded results, on workers that have started if they are tasks'."""
    search = RaySearch(address="local", n_workers=n_workers)
    kinds, results = zip(*jobs, strict=True)
    with open_session(search, tqdm(total=0, disable=True)) as session:
        trials = Trials(session, "", search, Workload(partial(sleep, results), {}), {})
        trials.run([{"number": -1 - n} for n in range(n_workers if in_tuner else 4 * n_workers)])
        print("The workers are up.", flush=True)
        before, began = processor_seconds(), time.time()
        configs = [{"number": n} for n in range(n_jobs)]
        outcomes = trials.tune(configs) if in_tuner else trials.run(configs)
        for outcome, kind in zip(outcomes, itertools.cycle(kinds)):
            trials.finished(outcome, STEPS[kind]).result()
        wall, after = time.time() - began, processor_seconds()
    spent = {name: (after[name] - before[name]) / n_jobs for name in after}
    return {"workers": n_workers, "jobs": n_jobs, "wall": wall, **spent}


def processor_seconds() -> dict[str, float]:
    """The driver is this process and its child."""
    user = psutil.Process()
    servers = [p for p in user.children(recursive=True) if p.name() in ("raylet", "gcs_server")]
    groups = {"driver": [user, *user.children()], "servers": servers}
    return {name: sum(sum(p.cpu_times()[:2]) for p in group) for name, group in groups.items()}


def report(one: Run, two: Run, tasks: Run, tuner: Run) -> None:
    print(f"Measured: the real job, of {len(one['jobs'])} jobs")
    for name, run in (("One worker", one), ("Two workers", two)):
        print(f"  {name}: {run['wall']:.1f} s, with {run['work']:.1f} s of work inside jobs")
    print(f"  Speed-up, start-up included: {one['wall'] / two['wall']:.2f}")
    print(f"  Same scores and frequencies: {one['findings'] == two['findings']}")
    print(f"Measured: jobs that sleep for {JOB_SECONDS:g} s")
    for name, run in (("Plain tasks", tasks), ("Tune's trials", tuner)):
        print(f"  {name}: {run['jobs']} on {run['workers']} workers in {run['wall']:.1f} s")
        print(f"    Times one worker's pace: {run['jobs'] * JOB_SECONDS / run['wall']:.1f}")
        print(f"    Processor time of the driver: {1000 * run['driver']:.1f} ms a job")
        print(f"    Processor time of Ray's servers: {1000 * run['servers']:.1f} ms a job")
    serial, cost = one["wall"] - one["work"], tasks["driver"]
    gap = tasks["wall"] * tasks["workers"] / tasks["jobs"] - JOB_SECONDS
    print(f"Projected for {MANY_WORKERS} workers")
    print(f"  S = {serial:.1f} s, d = {cost:.4f} s, g = {gap:.3f} s")
    for count in (MANY_JOBS // 100, MANY_JOBS // 10, MANY_JOBS):
        alone = serial + count * JOB_SECONDS
        shared = count * (JOB_SECONDS + gap) / MANY_WORKERS + CHAIN * JOB_SECONDS
        many = serial + max(shared, count * cost)
        print(f"  {count:,} jobs: {many:.0f} s, {alone / many:.0f} times as fast as one worker")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    add = parser.add_argument
    add("--rows", type=int, default=300, help="of the real job (default: %(default)s)")
    add("--workers", type=int, default=100, help="that sleep, at 100 MB each (default: 100)")
    add("--results", type=Path, default=Path(__file__).with_name("results"))
    options = parser.parse_args()
    options.results.mkdir(parents=True, exist_ok=True)

    def kept(name: str, measure: Callable[..., Run], *arguments: Any) -> Run:
        file = options.results / f"ray_scaling-{options.rows}-{name}.json"
        if not file.exists():
            file.write_text(json.dumps(measure(*arguments)), encoding="utf-8")
        return json.loads(file.read_text(encoding="utf-8"))

    one, two = (kept(f"real-{n}", real_job, n, options.rows) for n in (1, 2))
    count, paths = options.workers, [job for job in one["jobs"] if job[0] == "CrossValidation"]
    tasks = kept(f"tasks-{count}", sleeping_jobs, count, 18 * count, one["jobs"], False)
    report(one, two, tasks, kept("tuner", sleeping_jobs, 8, 96, paths, True))


if __name__ == "__main__":
    main()
