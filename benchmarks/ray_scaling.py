"""What a job costs Ray's driver, what a second worker gains, and what 100 workers would.

    python benchmarks/ray_scaling.py

It times `spinn tune --stability` on one worker and on two. Then many workers sleep through jobs
that return that run's results, as plain tasks and as Tune's trials. A bare `Tuner` shows how much
of a trial's cost is Tune's own. Run it on a quiet machine. A finished measurement is kept, and is
not repeated.
"""

import argparse
import itertools
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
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
from spinn_tuning.ray.driver_process import end_session
from spinn_tuning.ray.executor import step_of
from spinn_tuning.ray.launch import driver_environment, plan_launch
from spinn_tuning.ray.session import Session
from spinn_tuning.ray.trials import Report, Trials, Workload

Run = dict[str, Any]

JOB_SECONDS, MANY_JOBS, MANY_WORKERS = 2.0, 18_000, 100
# What a job waits for in turn: two rounds of paths, the final fit and a half.
CHAIN = 4
# Short trials keep a `Tuner` busy with few workers, each of which takes seconds to start.
TRIAL_SECONDS, TRIAL_WORKERS, N_TRIALS = 0.1, 2, 300
BARE_TUNER = f"""
import sys, time, ray
from ray import tune

def trial(config):
    for _ in range(config["steps"]):
        time.sleep({TRIAL_SECONDS} / config["steps"])
        tune.report(dict.fromkeys(["loss", *"abcd"], 1.0))

ray.init("local", num_cpus={TRIAL_WORKERS}, include_dashboard=False)
for steps, count in (1, 1), (1, {N_TRIALS}), (int(sys.argv[2]), {N_TRIALS}):
    began = time.process_time()
    tune.Tuner(
        trial,
        param_space=dict(steps=steps),
        tune_config=tune.TuneConfig(
            num_samples=count, max_concurrent_trials={TRIAL_WORKERS}, reuse_actors=True
        ),
        run_config=tune.RunConfig(storage_path=sys.argv[1], verbose=0),
    ).fit()
    print("Seconds", (time.process_time() - began) / count, flush=True)
"""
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


def sleep(results: list[list[str]], seconds: float, config: dict[str, Any], report: Report) -> None:
    steps = results[config["number"] % len(results)]
    for value in steps:
        time.sleep(seconds / len(steps))
        report(dict.fromkeys(["loss", *"abcd"], 1.0), 1.0, json.loads(value))


def sleeping_jobs(search: RaySearch, n_jobs: int, jobs: list[Any], in_tuner: bool) -> Run:
    """From the configs to the decoded results, after a few jobs to warm up."""
    kinds, results = zip(*jobs, strict=True)
    workload = Workload(partial(sleep, results, TRIAL_SECONDS if in_tuner else JOB_SECONDS), {})
    with Session(search, tqdm(total=0, disable=True)) as session:
        trials = Trials(session, "", search, workload, {})
        run = trials.tune if in_tuner else trials.run
        run([{"number": -1 - n} for n in range(4 * search.n_workers)])
        print("The workers are up.", flush=True)
        before, began = processor_seconds(), time.time()
        outcomes = run([{"number": n} for n in range(n_jobs)])
        for outcome, kind in zip(outcomes, itertools.cycle(kinds)):
            trials.finished(outcome, STEPS[kind]).result()
        wall, after = time.time() - began, processor_seconds()
    spent = {name: (after[name] - before[name]) / n_jobs for name in after}
    return {"workers": search.n_workers, "jobs": n_jobs, "wall": wall, **spent}


def bare_tuner(n_steps: int) -> Run:
    """The driver's seconds for a trial that only reports, on a Ray as private as a search's."""
    with tempfile.TemporaryDirectory(dir="/tmp") as scratch:
        process = subprocess.Popen(
            [sys.executable, "-c", BARE_TUNER, scratch, str(n_steps)],
            env=driver_environment(plan_launch(RaySearch(address="local")), scratch),
            stdout=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )
        try:
            lines = process.communicate()[0].splitlines()
        finally:
            end_session(process.pid)
    _, once, each = (float(line.split()[1]) for line in lines if line.startswith("Seconds"))
    return {"steps": n_steps, "once": once, "each step": each}


def processor_seconds() -> dict[str, float]:
    """The driver is this process and its child."""
    user = psutil.Process()
    servers = [p for p in user.children(recursive=True) if p.name() in ("raylet", "gcs_server")]
    groups = {"driver": [user, *user.children()], "servers": servers}
    return {name: sum(sum(p.cpu_times()[:2]) for p in group) for name, group in groups.items()}


def report(one: Run, two: Run, tasks: Run, tuners: Run, bare: Run) -> None:
    print(f"Measured: the real job, of {len(one['jobs'])} jobs")
    for name, run in (("One worker", one), ("Two workers", two)):
        print(f"  {name}: {run['wall']:.1f} s, with {run['work']:.1f} s of work inside jobs")
    print(f"  Speed-up, start-up included: {one['wall'] / two['wall']:.2f}")
    print(f"  Same scores and frequencies: {one['findings'] == two['findings']}")
    print(f"Measured: {tasks['jobs']} plain tasks that sleep for {JOB_SECONDS:g} s")
    print(f"  On {tasks['workers']} workers: {tasks['wall']:.1f} s")
    print(f"  Times one worker's pace: {tasks['jobs'] * JOB_SECONDS / tasks['wall']:.1f}")
    print(f"  Processor time of the driver: {1000 * tasks['driver']:.1f} ms a job")
    print(f"  Processor time of Ray's servers: {1000 * tasks['servers']:.1f} ms a job")
    print(f"Measured: the driver's processor time for a `Tuner`'s trial of {bare['steps']} steps")
    for name, run in tuners.items():
        print(f"  Reported {name}: {1000 * run['driver']:.0f} ms; bare {1000 * bare[name]:.0f} ms")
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
    many = RaySearch(address="local", n_workers=count)
    tasks = kept(f"tasks-{count}", sleeping_jobs, many, 18 * count, one["jobs"], False)
    few = RaySearch(address="local", n_workers=TRIAL_WORKERS)
    # A budget, like a scheduler or a callback, makes a trial report each step.
    searches = {"once": few, "each step": replace(few, time_budget=1e6)}
    tuners = {
        name: kept(f"tuner-{name.replace(' ', '-')}", sleeping_jobs, search, N_TRIALS, paths, True)
        for name, search in searches.items()
    }
    n_steps = round(sum(len(values) for _, values in paths) / len(paths))
    report(one, two, tasks, tuners, kept("bare-tuner", bare_tuner, n_steps))


if __name__ == "__main__":
    main()
