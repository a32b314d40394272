"""`spinn tune` with a Ray of its own, as a real command that is killed and interrupted."""

import os
import signal as signals
import socketserver
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pytest

from spinn_keras import load
from spinn_keras.cli.main import main

FLAGS = [
    *["data.csv", "--target", "y", "--cv", "3", "--n-restarts", "2", "--hidden-units", "8"],
    *["--direct", "yes"],
    *["--start", "sparse", "--concavity", "20", "--group-ratio", "0.5", "0.7", "0.9", "1"],
    *["--ridge", "0.003", "0.01", "0.03", "--shrinkage", "0", "--nested", "0"],
]
# The paths, the final fit, and the lasso's path and final fit.
N_TRIALS = 4 * 3 + 1 + 2
# The command, with trials of the last ridge that wait for as long as there is a file named "hold".
COMMAND = """
import os, sys, time
from spinn_keras.cli.main import main
from spinn_tuning.ray import executor

def held(study, job, report):
    from spinn_tuning.ray.executor import _run

    while job.candidate.ridge == 0.03 and os.path.exists("hold"):
        open(f"held-{os.getpid()}", "w").close()
        time.sleep(0.05)
    with open("ran", "a") as file:
        print(os.getpid(), file=file)
    _run(study, job, report)

executor._run = held
sys.exit(main())
"""


@pytest.fixture
def proxy():
    """A server on loopback that keeps the start of every request, and answers none."""

    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            server.requests.append(self.request.recv(200))

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as server:
        server.requests = []
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def start(tmp_path, proxy):
    """Starts the command with an empty home, a proxy for all traffic and no switch of Ray's."""
    (tmp_path / "home").mkdir()
    url = f"http://127.0.0.1:{proxy.server_address[1]}"
    environment = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith("RAY_") and not name.lower().endswith("_proxy")
    }
    environment |= dict.fromkeys(["http_proxy", "https_proxy", "grpc_proxy"], url)
    environment["HOME"] = str(tmp_path / "home")
    # Importing Keras writes these two folders, with or without Ray.
    environment |= dict.fromkeys(["KERAS_HOME", "MPLCONFIGDIR"], str(tmp_path / "settings"))
    commands = []

    def start(*flags):
        command = psutil.Popen(
            [sys.executable, "-c", COMMAND, "tune", *FLAGS, "--out", "tuned", *flags],
            env=environment,
            stderr=subprocess.PIPE,
            text=True,
            # A shell starts its background jobs with Ctrl-C ignored.
            preexec_fn=lambda: signals.signal(signals.SIGINT, signals.SIG_DFL),
        )
        commands.append(command)
        return command

    yield start
    for command in commands:
        if command.poll() is None:
            command.kill()
        command.communicate()


def wait_until(condition, command=None):
    deadline = time.monotonic() + 300
    while not (value := condition()):
        assert command is None or command.poll() is None, command.stderr.read()
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return value


def finished_trials():
    journals = Path("tuned-search").rglob("journal.jsonl")
    return sum(journal.read_text().count("\n") for journal in journals)


def held_workers():
    return {int(path.name.removeprefix("held-")) for path in Path().glob("held-*")}


def has_tensorflow(process):
    return any("libtensorflow" in region.path for region in process.memory_maps())


def inspect(processes, question):
    answers = []
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            answers += question(process)
    return answers


def named(command, text):
    return inspect(command.children(recursive=True), lambda p: [p] * (text in str(p.cmdline())))


def living(processes):
    return inspect(processes, lambda p: [p] * (p.is_running() and p.status() != "zombie"))


def test_the_command_survives_faults_and_keeps_to_itself(
    signal, tmp_path, monkeypatch, start, proxy, own_lines
):
    monkeypatch.chdir(tmp_path)
    X, y = signal
    pd.DataFrame(X).add_prefix("x").assign(y=y).to_csv("data.csv", index=False)

    Path("hold").touch()
    command = start("--n-workers", "1")
    (worker,) = wait_until(held_workers, command)
    processes = command.children(recursive=True)
    assert worker in {process.pid for process in processes} and has_tensorflow(command)
    assert not any(inspect(processes, lambda process: [has_tensorflow(process)]))
    psutil.Process(worker).kill()
    sockets = inspect(processes, lambda process: process.net_connections())
    ends = {end.ip for each in sockets for end in (each.laddr, each.raddr) if end}
    assert any(each.status == "LISTEN" for each in sockets)
    assert ends <= {"127.0.0.1", "::1", "::ffff:127.0.0.1"}
    scratch = Path(named(command, "spinn_tuning.ray.driver")[0].cmdline()[-1])
    wait_until(lambda: held_workers() - {worker}, command)
    processes += command.children(recursive=True)
    command.kill()
    wait_until(lambda: not living(processes) and not scratch.exists())
    kept = finished_trials()
    assert 2 <= kept < N_TRIALS

    command = start()
    wait_until(lambda: named(command, "raylet"), command)
    processes = command.children(recursive=True)
    command.send_signal(signals.SIGINT)
    assert own_lines(command.communicate(timeout=300)[1]) == ["spinn: interrupted"]
    assert command.returncode == 130
    assert living(processes) == []
    kept = finished_trials()

    Path("hold").unlink()
    Path("ran").unlink()
    command = start("--n-workers", "2")
    processes = wait_until(lambda: named(command, "raylet"), command)
    assert own_lines(command.communicate(timeout=600)[1]) == []
    assert command.returncode == 0
    assert living(processes) == []
    workers = Path("ran").read_text().split()
    assert len(workers) == N_TRIALS - kept and len(set(workers)) <= 2
    assert proxy.requests == []
    assert list(Path("home").iterdir()) == []

    assert main(["fit", *FLAGS, "--out", "fitted"]) == 0
    for name in ("cv_results.csv", "features.csv"):
        assert Path("tuned", name).read_text() == Path("fitted", name).read_text()
    table = pd.read_csv("data.csv").drop(columns="y")
    np.testing.assert_array_equal(load("tuned").predict(table), load("fitted").predict(table))
