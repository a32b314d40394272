"""`ray job submit`, against a head on loopback. The job server needs `ray[default]`."""

import os
import socket
import subprocess
import sys
from pathlib import Path

import pandas as pd

from spinn_keras.cli.main import main
from spinn_tuning.ray.driver_process import end_session

BIN = Path(sys.executable).parent
# The job server starts a dozen processes, which takes long beside other tests.
WAITS = ["RAY_DASHBOARD_STARTUP_TIMEOUT_S", "RAY_DASHBOARD_SUBPROCESS_MODULE_WAIT_READY_TIMEOUT"]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def test_a_submitted_job_joins_the_head_and_gives_the_run_of_one_process(
    signal, tmp_path, loopback_ray
):
    pd.DataFrame(signal[0]).add_prefix("x").assign(y=signal[1]).to_csv(
        tmp_path / "data.csv", index=False
    )
    flags = [str(tmp_path / "data.csv"), "--target", "y", "--nested", "0", "--strength", "0.3"]
    port, web = free_port(), free_port()
    start = ["start", "--head", "--block", "--num-cpus=1", f"--port={port}"]
    start += [f"--dashboard-port={web}", "--dashboard-host=127.0.0.1"]
    # The agent that takes jobs has a fixed port by default, which another test's Ray may hold.
    start += [f"--dashboard-agent-listen-port={free_port()}"]
    head = subprocess.Popen(
        [BIN / "ray", *start],
        env=os.environ | {"PYTHONUNBUFFERED": "1"} | dict.fromkeys(WAITS, "300"),
        stdout=subprocess.PIPE,
        text=True,
        start_new_session=True,
    )
    try:
        assert any("Ray runtime started" in line for line in head.stdout)
        submit = [BIN / "ray", "job", "submit", f"--address=http://127.0.0.1:{web}", "--"]
        job = [BIN / "spinn", "tune", *flags, "--out", tmp_path / "tuned"]
        done = subprocess.run([*submit, *job], capture_output=True, text=True, timeout=600)
    finally:
        end_session(head.pid)
        head.communicate()
    assert done.returncode == 0 and "succeeded" in done.stdout, done.stdout + done.stderr
    log = (tmp_path / "tuned-search" / "driver.log").read_text()
    assert f"existing Ray cluster at address: 127.0.0.1:{port}" in log
    assert main(["fit", *flags, "--out", str(tmp_path / "fitted")]) == 0
    for name in ("cv_results.csv", "features.csv"):
        assert (tmp_path / "tuned" / name).read_text() == (tmp_path / "fitted" / name).read_text()
