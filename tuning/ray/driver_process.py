"""Starts the Ray driver in a child process, and talks to it.

Ray reads its switches when it is imported, keeps its token for the life of a process, and takes
over signals and logging. In a child, none of that touches the user's process or depends on it.
"""

import os
import pickle
import shutil
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Client, Connection
from pathlib import Path
from typing import IO, Any, cast

import cloudpickle
import psutil

from .launch import Launch, check_reachable, driver_environment
from .outcomes import Failure

_CONNECT_SECONDS = 90
# Ray's socket files lie some 70 characters below it, and their paths may have 103.
_LONGEST_TEMP_PATH = 16


class DriverProcess:
    """The running driver. `end` must be called; if this process dies, the driver ends itself."""

    def __init__(self, launch: Launch, log: Path) -> None:
        if launch.address not in (None, "auto"):
            check_reachable(str(launch.address))
        self._address, self._log = launch.address, log
        short = len(tempfile.gettempdir()) <= _LONGEST_TEMP_PATH
        self._scratch = tempfile.mkdtemp(prefix="spinn-", dir=None if short else "/tmp")
        self._socket = os.path.join(self._scratch, "driver")  # Only this user may enter there.
        command = [sys.executable, "-P", "-m", "spinn_tuning.ray.driver"]
        with socket.socket(socket.AF_UNIX) as listener, log.open("ab") as output:
            listener.bind(self._socket)
            listener.listen()
            self._process = subprocess.Popen(
                [*command, str(listener.fileno()), self._scratch],
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=output,
                pass_fds=[listener.fileno()],
                env=driver_environment(launch, self._scratch),
                start_new_session=True,
            )
        self._input = cast("IO[bytes]", self._process.stdin)
        pickle.dump(launch, self._input)

    def connect(self) -> "Line":
        """Waits until Ray is up."""
        connection = Client(self._socket)
        if self._address and not connection.poll(_CONNECT_SECONDS):
            message = f"{self._address} did not answer as a Ray cluster in {_CONNECT_SECONDS} s."
            raise ConnectionError(message)
        return Line(connection, self._log)

    def end(self) -> None:
        # Closed first: should a second Ctrl-C interrupt us, the driver cleans up by itself.
        self._input.close()
        if self._process.returncode is None:
            end_session(self._process.pid)
            self._process.wait()
        shutil.rmtree(self._scratch, ignore_errors=True)


class Line:
    """The connection of one study. `n_places` is the number of jobs that Ray has room for."""

    def __init__(self, connection: Connection, log: Path) -> None:
        self._connection, self._log, self._lock = connection, log, threading.Lock()
        self.n_places: int = self._wait({})

    def call(self, method: str, *arguments: object, **served: Any) -> Any:
        """Calls a method of the driver's `RemoteStudy`, which may call the `served` functions."""
        with self._lock:
            self._connection.send_bytes(cloudpickle.dumps((method, arguments)))
            return self._wait(served)

    def close(self) -> None:
        self._connection.close()

    def _wait(self, served: dict[str, Callable[..., object]]) -> Any:
        try:
            while (message := self._connection.recv())[0]:
                self._connection.send(served[message[0]](*message[1]))
        except (EOFError, ConnectionError):
            lines = self._log.read_text(encoding="utf-8", errors="replace").splitlines()
            end = "\n".join(["The Ray driver ended unexpectedly. Its last output:", *lines[-5:]])
            raise ChildProcessError(end) from None
        except BaseException:
            self.close()  # Or the driver would wait for our answer, and hold up other studies.
            raise
        if isinstance(message[1], Failure):
            raise message[1].exception()
        return message[1]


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


if __name__ == "__main__":  # What the driver turns into when the user's process has gone.
    end_session(os.getpid())
    shutil.rmtree(sys.argv[1], ignore_errors=True)
