"""Starts the Tune driver in a child process, and talks to it.

Ray reads its switches when it is imported, keeps its token for the life of a process, and takes
over signals and logging. In a child, none of that touches the user's process or depends on it.
"""

import os
import secrets
import shutil
import socket
import subprocess
import sys
import tempfile
import threading
import time
import warnings
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import cloudpickle
import psutil

from .messages import CLOSE, NO_ROOM, Failure, Launch, Outcome
from .settings import RaySettings

_CONNECT_SECONDS = 90
_CLOSE_SECONDS = 60
# Ray's socket files lie some 70 characters below it, and their paths may have 103.
_LONGEST_TEMP_PATH = 16

_DRIVER_SWITCHES = {
    "RAY_USAGE_STATS_ENABLED": "0",
    # The feed decides how many trials wait. Tune's default would start workers one by one.
    "TUNE_MAX_PENDING_TRIALS_PG": "100000",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    # Under `uv run`, Ray would upload the working folder, data and all.
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
    # Relative paths in the user's code keep their meaning.
    "RAY_CHDIR_TO_TRIAL_DIR": "0",
}


def plan_launch(search: RaySettings, experiment: Path) -> Launch:
    paths = map(os.path.abspath, sys.path)
    return Launch(
        *_find_cluster(search.address),
        str(experiment),
        search.n_workers,
        search.cpus_per_trial,
        search.gpus_per_trial,
        _worker_environment(search),
        [path for path in paths if not path.startswith((sys.prefix, sys.base_prefix))],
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
    if address not in ("local", "auto"):
        _check_reachable(address)
    return None if address == "local" else address, None


class DriverProcess:
    """The running driver. `end` must be called; if this process dies, the driver ends itself.

    A thread passes each finished trial to `record`, and in the end an error to `fail`.
    """

    def __init__(
        self,
        search: RaySettings,
        experiment: Path,
        record: Callable[[str, Outcome], None],
        fail: Callable[[BaseException], None],
    ) -> None:
        self.launch, self._record, self._fail = plan_launch(search, experiment), record, fail
        experiment.mkdir(exist_ok=True)
        self._log = experiment / "driver.log"
        short = len(tempfile.gettempdir()) <= _LONGEST_TEMP_PATH
        self._scratch = tempfile.mkdtemp(prefix="spinn-", dir=None if short else "/tmp")
        self._socket, theirs = socket.socketpair()
        self._connection = Connection(os.dup(self._socket.fileno()))
        command = [sys.executable, "-P", "-m", "spinn_tuning.ray.driver", str(theirs.fileno())]
        with theirs, self._log.open("wb") as log:
            self._process = subprocess.Popen(
                [*command, self._scratch],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                pass_fds=[theirs.fileno()],
                env=_environment(self.launch, self._scratch),
                start_new_session=True,
            )
        self._listener = threading.Thread(target=self._listen, daemon=True)
        self._listener.start()
        self.send(self.launch)

    def send(self, message: object) -> None:
        with suppress(ConnectionError):  # The listener finds out why it has gone.
            self._connection.send_bytes(cloudpickle.dumps(message))

    def finish(self) -> None:
        """Lets Tune write its files."""
        self.send(CLOSE)
        self._listener.join(_CLOSE_SECONDS)

    def end(self) -> None:
        # Closed first: should a second Ctrl-C interrupt us, the driver cleans up by itself.
        with self._socket, suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)
        end_session(self._process.pid)
        self._process.wait()
        self._listener.join()
        self._connection.close()
        shutil.rmtree(self._scratch, ignore_errors=True)

    def _listen(self) -> None:
        launch = self.launch
        try:
            if launch.address and not self._connection.poll(_CONNECT_SECONDS):
                raise ConnectionError(
                    f"{launch.address} did not answer as a Ray cluster in {_CONNECT_SECONDS} s."
                )
            while not isinstance(message := self._receive(), Failure):
                if isinstance(message, tuple):
                    self._record(*message)
                elif message == NO_ROOM:
                    warnings.warn(
                        f"No node of the Ray cluster has {launch.cpus_per_trial} CPUs and "
                        f"{launch.gpus_per_trial:g} GPUs for a trial. The search waits for one.",
                        stacklevel=1,
                    )
            raise message.exception()
        except BaseException as error:
            self._fail(error)

    def _receive(self) -> object:
        try:
            return self._connection.recv()
        except (EOFError, OSError):
            lines = self._log.read_text(encoding="utf-8", errors="replace").splitlines()
            message = "The Ray driver ended unexpectedly. Its last output:"
            return Failure("ChildProcessError", "\n".join([message, *lines[-5:]]))


def end_session(leader: int) -> None:
    """Kills every other process in the POSIX session of `leader`.

    Ray's workers have process groups of their own, and a killed parent leaves orphans, but all
    of them stay in the session.
    """
    deadline, found = time.monotonic() + 30, True
    while found and time.monotonic() < deadline:
        found = False
        for process in psutil.process_iter():
            with suppress(psutil.Error, OSError):
                inside = process.pid != os.getpid() and os.getsid(process.pid) == leader
                if inside and process.status() != psutil.STATUS_ZOMBIE:
                    process.kill()
                    found = True
        time.sleep(0.02)


def _environment(launch: Launch, scratch: str) -> dict[str, str]:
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
    if not launch.gpus_per_trial:  # What one worker has compiled, the others load.
        environment.setdefault("TF_XLA_FLAGS", f"--tf_xla_persistent_cache_directory={scratch}")
    return environment | {
        "HOME": scratch,
        "RAY_TMPDIR": scratch,
        # Binds to loopback, and does not look for this machine's address on the network.
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        # In some modes Ray reports even that statistics are off.
        "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9/",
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


def _check_reachable(address: str) -> None:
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
