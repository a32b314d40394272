"""`spinn tune`."""

import argparse
from pathlib import Path

from spinn_keras.cli import fit
from spinn_tuning.ray import require_ray
from spinn_tuning.ray.outcomes import RemoteError
from spinn_tuning.ray.search import RaySearch


def run(options: argparse.Namespace) -> None:
    try:
        require_ray()
    except ModuleNotFoundError as error:
        raise ValueError(str(error)) from error
    out = Path(options.out)
    folder = Path(options.storage_path or f"{out}-search")
    if folder.resolve().is_relative_to(out.resolve()):
        raise ValueError("--storage-path must lie outside --out, which each run replaces.")
    search = RaySearch(
        address=options.address,
        storage_path=folder,
        method=options.method,
        scheduler=options.scheduler,
        n_trials=options.n_trials,
        time_budget=options.time_budget,
        n_workers=options.n_workers or (options.n_jobs if (options.n_jobs or 0) > 0 else None),
        cpus_per_trial=options.cpus_per_trial,
        gpus_per_trial=options.gpus_per_trial,
    )
    try:
        fit.run(options, search=search)
    except RemoteError as error:
        raise ChildProcessError(str(error)) from error
    print(f"The trials are in {folder}")
