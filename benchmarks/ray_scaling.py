"""How much faster two one-core Ray workers do a whole job than one, and what 100 would do.

    python benchmarks/ray_scaling.py

The job is `spinn tune --nested 5 --stability`. Run it on a quiet machine. A finished measurement
is kept, and is not repeated.
"""

import argparse
import json
import tempfile
import time
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np

from spinn_keras import SpinnRegressor, analyse
from spinn_keras.datasets import make_complex
from spinn_tuning import RaySearch

Run = dict[str, Any]


def measure(n_workers: int, n_rows: int, nested: int, stability: int) -> Run:
    """Times one job, from before Ray starts until after it has ended."""
    data = make_complex(n_rows, random_state=0)
    with tempfile.TemporaryDirectory() as folder:
        search = RaySearch(address="local", storage_path=folder, n_workers=n_workers)
        model = SpinnRegressor(search=search, random_state=0)
        began = time.time()
        result = analyse(model, data.X, data.y, nested=nested, stability=stability)
        wall = time.time() - began
        trials = [
            read_trial(path, began) for path in Path(folder).glob("run-1/trial-*/result.json")
        ]
    return {
        "wall": wall,
        "trials": sorted(trials, key=lambda trial: trial["end"]),
        "findings": [repr(result.evaluation.metrics), result.stability.frequencies.tolist()],
    }


def read_trial(log: Path, began: float) -> Run:
    reports = [json.loads(line) for line in log.read_text(encoding="utf-8").splitlines()]
    return {
        "kind": reports[-1]["config"]["job"],
        "seconds": reports[-1]["time_total_s"],  # Inside the trial's own code.
        "end": reports[-1]["timestamp"] - began,
    }


def longest_chain(trials: list[Run]) -> float:
    """What a fit waits for in turn: two rounds of paths, the final fit and then a half."""
    seconds = defaultdict(list)
    for trial in trials:
        seconds[trial["kind"]].append(trial["seconds"])
    # The very longest are those that warmed a worker up, which is a term of its own.
    long = {kind: float(np.quantile(each, 0.9)) for kind, each in seconds.items()}
    return 2 * long["CrossValidation"] + long["FinalFit"] + long["Subsample"]


def report(one: Run, two: Run) -> None:
    trials, count = one["trials"], len(one["trials"])
    work, work_of_two = (sum(trial["seconds"] for trial in run["trials"]) for run in (one, two))
    # One worker runs its trials back to back, so the time between them is all overhead.
    between = trials[-1]["end"] - trials[0]["end"] - (work - trials[0]["seconds"])
    overhead = max(0.0, between) / (count - 1)
    start_up = one["wall"] - work - count * overhead
    warm_up = max(0.0, work_of_two - work)
    work, chain = work - warm_up, longest_chain(trials)

    print(f"One worker:  {one['wall']:.1f} s")
    print(f"Two workers: {two['wall']:.1f} s")
    print(f"Speed-up, start-up included: {one['wall'] / two['wall']:.2f}")
    print(f"Share of the time that two workers were in trials: {work_of_two / 2 / two['wall']:.0%}")
    print(f"Same scores and frequencies: {one['findings'] == two['findings']}")
    print("\nThe terms of the projection")
    print(f"  N  trials                                  {count:8d}")
    print(f"  W  their work, without C                   {work:8.2f} s")
    print(f"  S  start-up, shut-down and evaluation      {start_up:8.2f} s")
    print(f"  C  extra work for a second worker          {warm_up:8.2f} s")
    print(f"  L  the chain of trials that run in turn    {chain:8.2f} s")
    print(f"  d  overhead of a trial                     {overhead:8.3f} s")
    print("C is a worker's warm-up, and also all that two workers on one machine slow each other")
    print("down.")
    for scale in (1, 10, 100):
        driver = scale * count * overhead
        total = scale * work + driver
        many = start_up + warm_up + max(total / 100 + chain, driver)
        alone = start_up + warm_up + total
        print(
            f"Projected for 100 workers and {scale * count:,} such trials: {many:.0f} s, "
            f"{alone / many:.1f} times as fast as one"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, default=3000, help="default: %(default)s")
    parser.add_argument("--nested", type=int, default=5, help="default: %(default)s")
    parser.add_argument("--stability", type=int, default=100, help="default: %(default)s")
    parser.add_argument("--results", type=Path, default=Path(__file__).with_name("results"))
    options = parser.parse_args()
    options.results.mkdir(parents=True, exist_ok=True)
    size = (options.rows, options.nested, options.stability)
    runs = []
    for n_workers in (1, 2):
        file = options.results / f"ray_scaling-{'-'.join(map(str, size))}-{n_workers}.json"
        if not file.exists():
            file.write_text(json.dumps(measure(n_workers, *size)), encoding="utf-8")
        runs.append(json.loads(file.read_text(encoding="utf-8")))
    report(*runs)


if __name__ == "__main__":
    main()
