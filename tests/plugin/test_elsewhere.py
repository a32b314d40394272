"""Other back ends and several devices must take the steps that TensorFlow takes on one."""

import json
import os
import runpy
import socket
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest

SCRIPT = Path(__file__).with_name("elsewhere.py")


@pytest.fixture(scope="module")
def expected():
    found = runpy.run_path(str(SCRIPT))["on_this_backend"]()
    assert np.flatnonzero(found["penalty"]).tolist() == [0, 1, 2]
    assert np.flatnonzero(found["cut"]).tolist() == [0, 1]
    assert 0 < np.count_nonzero(found["later strength"]) < 8
    assert found["path"] == [0, 1, 2, 1]
    return found


def start(*arguments, **environment):
    command = [sys.executable, str(SCRIPT), *arguments]
    return subprocess.Popen(command, stdout=subprocess.PIPE, env=os.environ | environment)


def check(process, expected):
    try:
        found = json.loads(process.communicate(timeout=300)[0].splitlines()[-1])
    finally:
        process.kill()
    assert found.keys() >= {"penalty", "cut"}
    for name, values in found.items():
        np.testing.assert_allclose(values, expected[name], rtol=2e-3, err_msg=name)


@pytest.mark.parametrize("backend", ["jax", "torch"])
def test_another_backend(backend, expected):
    if not find_spec(backend):
        pytest.skip("The extra `backends` is not installed.")
    check(start(KERAS_BACKEND=backend), expected)


def test_mirrored_devices(expected):
    check(start("mirrored"), expected)


def test_two_workers_on_loopback(expected):
    with (
        socket.create_server(("127.0.0.1", 0)) as one,
        socket.create_server(("127.0.0.1", 0)) as two,
    ):
        cluster = {"worker": [f"127.0.0.1:{each.getsockname()[1]}" for each in (one, two)]}
    tasks = [{"cluster": cluster, "task": {"type": "worker", "index": n}} for n in range(2)]
    workers = [start("workers", TF_CONFIG=json.dumps(task)) for task in tasks]
    try:
        for worker in workers:
            check(worker, expected)
    finally:
        workers[1].kill()
