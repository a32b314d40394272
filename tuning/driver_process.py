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
import time
import warnings
from multiprocessing import Pipe
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import cloudpickle

from .messages import CLOSE, CONNECTED, NO_ROOM, Failure, Launch, Outcome
from .processes import end_session

_CONNECT_SECONDS = 90
_CLOSE_SECONDS = 60
# Ray's socket files lie some 70 characters below it, and their paths may have 103.
_LONGEST_TEMP_PATH = 16

_DRIVER_SWITCHES = {
    "RAY_USAGE_STATS_ENABLED": "0",
    # The dispatcher decides how many trials wait. Tune's default would start workers one by one.
    "TUNE_MAX_PENDING_TRIALS_PG": "100000",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    # Under `uv run`, Ray would upload the working folder, data and all.
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
    # Relative paths in the user's code keep their meaning.
    "RAY_CHDIR_TO_TRIAL_DIR": "0",
}


def find_cluster(address: str | None) -> tuple[str | None, dict[str, Any] | None]:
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
    """The running driver. `end` must be called; if this process dies, the driver ends itself."""

    def __init__(self, launch: Launch) -> None:
        self._launch = launch
        self._log = Path(launch.experiment, "driver.log")
        self._log.parent.mkdir(parents=True, exist_ok=True)
        short = len(tempfile.gettempdir()) <= _LONGEST_TEMP_PATH
        self._scratch = tempfile.mkdtemp(prefix="spinn-", dir=None if short else "/tmp")
        self._connection, theirs = Pipe()
        command = [sys.executable, "-P", "-m", "spinn_tuning.driver", str(theirs.fileno())]
        with theirs, self._log.open("wb") as log:
            self._process = subprocess.Popen(
                [*command, self._scratch],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                pass_fds=[theirs.fileno()],
                env=_environment(launch, self._scratch),
                start_new_session=True,
            )

    def connect(self) -> None:
        """Hands over the work, and waits until the driver has reached Ray."""
        self.send(self._launch)
        patience = None if self._launch.address is None else _CONNECT_SECONDS
        if not self._connection.poll(patience):
            raise ConnectionError(
                f"{self._launch.address} did not answer as a Ray cluster in {patience} seconds."
            )
        self.receive(0)

    def send(self, message: Any) -> None:
        try:
            self._connection.send_bytes(cloudpickle.dumps(message))
        except ConnectionError:
            while True:  # Its last message says why it has gone.
                self.receive(None)

    def receive(self, timeout: float | None) -> Outcome | None:
        """The next finished trial, or `None` if there is none yet."""
        try:
            message = self._connection.recv() if self._connection.poll(timeout) else CONNECTED
        except (EOFError, ConnectionError):
            last_lines = self._log.read_text(errors="replace").splitlines()[-5:]
            raise ChildProcessError(
                "The Ray driver ended unexpectedly. Its last output:\n" + "\n".join(last_lines)
            ) from None
        if isinstance(message, Failure):
            raise message.exception()
        if message == NO_ROOM:
            warnings.warn(
                f"No node of the Ray cluster has {self._launch.cpus_per_trial} CPUs and "
                f"{self._launch.gpus_per_trial:g} GPUs for a trial. The search waits for one.",
                stacklevel=2,
            )
        return message if isinstance(message, Outcome) else None

    def finish(self) -> None:
        """Lets Tune write its files."""
        deadline = time.monotonic() + _CLOSE_SECONDS
        try:
            self._connection.send(CLOSE)
            while self._connection.poll(max(0, deadline - time.monotonic())):
                self._connection.recv()
        except (EOFError, ConnectionError):
            return

    def end(self) -> None:
        # Closed first: should a second Ctrl-C interrupt us, the driver cleans up by itself.
        self._connection.close()
        end_session(self._process.pid)
        self._process.wait()
        shutil.rmtree(self._scratch, ignore_errors=True)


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
    Path(scratch, "ray_bootstrap_config.yaml").write_text("{}\n")
    environment.pop("RAY_AUTH_TOKEN_PATH", None)
    environment.pop("RAY_RUNTIME_ENV_HOOK", None)  # It belongs to some cluster, and may upload.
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
