"""Which Ray a search uses, and the switches that keep a private one to itself."""

import os
import secrets
import socket
import sys
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from .settings import RaySettings

_DRIVER_SWITCHES = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_AIR_NEW_OUTPUT": "0",  # Only the older output can be silent.
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    # Under `uv run`, Ray would upload the working folder, data and all.
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
    # Relative paths in the user's code keep their meaning.
    "RAY_CHDIR_TO_TRIAL_DIR": "0",
}


class Launch(NamedTuple):
    """How the driver starts: with a Ray of its own if it has no `address`.

    `needs` are the resources of one job. Workers take on `environment` and `import_paths`.
    """

    address: str | None
    runtime_env: dict[str, Any] | None
    n_workers: int | None
    needs: dict[str, float]
    environment: dict[str, str]
    import_paths: list[str]
    home: str


def plan_launch(search: RaySettings) -> Launch:
    paths = map(os.path.abspath, sys.path)
    return Launch(
        *_find_cluster(search.address),
        search.n_workers,
        {"CPU": search.cpus_per_trial, "GPU": search.gpus_per_trial},
        _worker_environment(search),
        [path for path in paths if not path.startswith((sys.prefix, sys.base_prefix))],
        str(Path.home()),
    )


def _find_cluster(address: str | None) -> tuple[str | None, dict[str, Any] | None]:
    """The address to join, or `None` for a Ray of our own, and the workers' runtime environment."""
    ray = sys.modules.get("ray")
    if address is None and ray is not None and ray.is_initialized():
        if not ray.util.client.ray.is_connected():
            context = ray.get_runtime_context()
            return context.gcs_address, dict(context.runtime_env)
        address = "ray://"
    address = address or os.environ.get("RAY_ADDRESS") or "local"
    if "://" in address:
        raise ValueError(
            "A search cannot use Ray Client or a dashboard's URL. Run it on a node of the "
            f"cluster, or through `ray job submit`. Received: address {address!r}"
        )
    return None if address == "local" else address, None


def driver_environment(launch: Launch, scratch: str) -> dict[str, str]:
    environment = {**os.environ, **_DRIVER_SWITCHES}
    environment["PYTHONPATH"] = os.pathsep.join(map(os.path.abspath, sys.path))
    environment.pop("RAY_ADDRESS", None)
    if launch.runtime_env is not None or launch.address is None:
        # `ray job submit` sets it, and Ray refuses to merge a runtime environment with itself.
        environment.pop("RAY_JOB_CONFIG_JSON_ENV_VAR", None)
    if launch.address is not None:
        # Something listens there. If it is not Ray, twenty tries would only delay the error.
        return {"RAY_NUM_REDIS_GET_RETRIES": "2"} | environment
    # Without this file, Ray asks the cloud metadata services where it runs.
    Path(scratch, "ray_bootstrap_config.yaml").write_text("{}\n", encoding="utf-8")
    environment.pop("RAY_AUTH_TOKEN_PATH", None)
    environment.pop("RAY_RUNTIME_ENV_HOOK", None)  # It belongs to some cluster, and may upload.
    if not launch.needs["GPU"]:  # What one worker has compiled, the others load.
        environment.setdefault("TF_XLA_FLAGS", f"--tf_xla_persistent_cache_directory={scratch}")
    return environment | {
        "HOME": scratch,
        "RAY_TMPDIR": scratch,
        # Binds to loopback, and does not look for this machine's address on the network.
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        # In some modes Ray reports even that statistics are off.
        "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9/",
        # Ray's own metrics would go to this machine by way of the user's proxy.
        "no_grpc_proxy": "127.0.0.1,localhost",
        # Other users of this machine can reach its loopback too.
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN": secrets.token_hex(32),
    }


def _worker_environment(search: RaySettings) -> dict[str, str]:
    """Keeps TensorFlow to the cores and GPUs of one trial."""
    environment = {
        "KERAS_BACKEND": "tensorflow",
        "TF_CPP_MIN_LOG_LEVEL": "3",
        "TF_NUM_INTRAOP_THREADS": str(search.cpus_per_trial),
        "TF_NUM_INTEROP_THREADS": str(search.cpus_per_trial),
        "TF_FORCE_GPU_ALLOW_GROWTH": "true",  # Trials may share one.
    }
    if not search.gpus_per_trial:
        environment["CUDA_VISIBLE_DEVICES"] = "-1"
    # It changes the last digits of some results.
    if (onednn := os.environ.get("TF_ENABLE_ONEDNN_OPTS")) is not None:
        environment["TF_ENABLE_ONEDNN_OPTS"] = onednn
    return environment


def check_reachable(address: str) -> None:
    """Ray itself would retry a wrong address for minutes."""
    try:
        parts = urlsplit(f"//{address}")
        host, port = parts.hostname, parts.port
    except ValueError:
        host = port = None
    if not host or port is None:
        raise ValueError(f'A Ray address must be "HOST:PORT" or "auto". Received: {address!r}')
    try:
        socket.create_connection((host, port), timeout=10).close()
    except OSError as error:
        raise ConnectionError(f"No Ray cluster answers at {address}: {error}") from error
