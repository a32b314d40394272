"""How much faster two one-core Ray workers search than one, and what Ray adds to each trial.

    python benchmarks/ray_scaling.py

Run it on a quiet machine. A finished measurement is kept, and is not repeated.
"""

import argparse
import json
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np

from spinn_keras import SpinnRegressor
from spinn_keras.datasets import make_complex
from spinn_tuning import RaySearch

GROUP_RATIOS = [0.25, 0.5, 0.75, 1.0]


def measure(n_workers: int, n_trials: int, n_rows: int) -> dict[str, Any]:
    """Times one fit, from before Ray starts until after it has ended."""
    data = make_complex(n_rows, random_state=0)
    with tempfile.TemporaryDirectory() as folder:
        model = SpinnRegressor(
            ridge=np.geomspace(1e-3, 3e-2, n_trials // len(GROUP_RATIOS)),
            group_ratio=GROUP_RATIOS,
            hidden_units=16,
            concavity=20.0,
            start="sparse",
            average=False,
            random_state=0,
            search=RaySearch(address="local", storage_path=folder, n_workers=n_workers),
        )
        began = time.perf_counter()
        model.fit(data.X, data.y)
        wall = time.perf_counter() - began
        journal = Path(folder, "journal.jsonl").read_text().splitlines()
        logs = [path.read_text().splitlines() for path in Path(folder).glob("run-1/*/result.json")]
    ends = [json.loads(line)["outcome"]["seconds"] for line in journal]
    # `time_total_s` is the time that a worker spent inside the trial's own code.
    trials = sorted((json.loads(lines[-1]) for lines in logs), key=lambda r: r["timestamp"])
    first = min(trials, key=lambda result: result["timestamp"] - result["time_total_s"])
    return {
        "wall": wall,
        "first_end": ends[0],
        "last_end": ends[-1],
        "first_trial": first["time_total_s"],
        "paths": [r["time_total_s"] for r in trials if "final_restart" not in r["config"]],
        "restarts": [r["time_total_s"] for r in trials if "final_restart" in r["config"]],
        "reports": sum(map(len, logs)),
        "best_score": model.best_score_,
    }


def report(one: dict[str, Any], two: dict[str, Any]) -> None:
    work, work_of_two = (sum(run["paths"] + run["restarts"]) for run in (one, two))
    count = len(one["paths"] + one["restarts"])
    # One worker runs its trials back to back, so the time between them is all overhead.
    idle = one["last_end"] - one["first_end"] - (work - one["first_trial"])
    overhead = idle / (count - 1)
    start_up = one["wall"] - work - count * overhead
    warm_up = max(0.0, work_of_two - work)
    paths = max(0.0, sum(one["paths"]) - warm_up)
    longest, restart = np.quantile(one["paths"], 0.95), max(one["restarts"])
    n_paths = len(one["paths"])

    print(f"One worker:  {one['wall']:.1f} s" + " (under 3 minutes)" * (one["wall"] < 180))
    print(f"Two workers: {two['wall']:.1f} s")
    print(f"Speed-up, start-up included: {one['wall'] / two['wall']:.2f}")
    print(f"Overhead: {overhead:.3f} s a trial, with {one['reports'] / count:.1f} reports a trial")
    print(f"Same best score: {one['best_score'] == two['best_score']}")
    print("\nThe terms of the projection")
    print(f"  N  trials of the search                    {n_paths:8d}")
    print(f"  S  start-up and shut-down                  {start_up:8.2f} s")
    print(f"  C  extra work for a second worker          {warm_up:8.2f} s")
    print(f"  W  work of the search, without C           {paths:8.2f} s")
    print(f"  L  a long trial (95th percentile)          {longest:8.2f} s")
    print(f"  R  the longest final restart               {restart:8.2f} s")
    print(f"  d  overhead of a trial                     {overhead:8.3f} s")
    print("C is a worker's compilation, and also all that two workers on one machine slow each")
    print("other down. So it is an upper bound, and W is too small by as much.")
    for scale in (1, 10, 100):
        driver = scale * n_paths * overhead
        total = scale * paths + driver
        many = start_up + warm_up + max(total / 100 + longest, driver) + restart
        alone = start_up + warm_up + total + sum(one["restarts"])
        print(
            f"Projected for 100 workers and {scale * n_paths:,} such trials: {many:.0f} s, "
            f"{alone / many:.1f} times as fast as one"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--trials", type=int, default=120, help="a multiple of 4 (default: 120)")
    parser.add_argument("--rows", type=int, default=1000, help="default: 1000")
    parser.add_argument("--results", type=Path, default=Path(__file__).with_name("results"))
    options = parser.parse_args()
    options.results.mkdir(parents=True, exist_ok=True)
    runs = []
    for n_workers in (1, 2):
        file = options.results / f"ray_scaling-{options.trials}-{options.rows}-{n_workers}.json"
        if not file.exists():
            file.write_text(json.dumps(measure(n_workers, options.trials, options.rows)))
        runs.append(json.loads(file.read_text()))
    report(*runs)


if __name__ == "__main__":
    main()
