"""How the user's `build` is recognised again, and how it reaches other nodes."""

import importlib
import linecache
import sys

import cloudpickle
import pytest

from spinn_tuning.ray.fingerprints import fingerprint
from spinn_tuning.ray.user_code import is_installed, pack, unpack

SOURCE = """
import logging
import threading
import numpy as np
import pandas as pd

LOCK, LOG = threading.Lock(), logging.getLogger(__name__)
WIDTHS, RATES, NAMES = [11], {"a": 12}, {"n13"}
FACTORS, SCALE, INNER, DEEP = np.full(2, 14), np.float32(15), 16, 17
SERIES, NAMED = pd.Series([21.0, None]), pd.Series(1, index=["x22"])
TABLE, INDEX = pd.DataFrame({"c23": [[24]], "d": pd.Categorical(["k25"])}), pd.Index([26])
real = 99

def first(n):
    return first(n - 1) if n else second()

def second():
    return DEEP

class Base:
    size = 18

class Block(Base):
    def call(self):
        return super().size + 19

def build(config):
    LOG.debug("Building", SERIES, NAMED, TABLE, INDEX)
    inner = [INNER + 20 for _ in WIDTHS]
    return [RATES, NAMES, FACTORS.sum(), SCALE.real, inner, first(1), Block().call()]

def locked(config):
    return LOCK
"""


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def load(source):
        (tmp_path / "my_model.py").write_text(source)
        sys.modules.pop("my_model", None)
        importlib.invalidate_caches()
        linecache.clearcache()
        return importlib.import_module("my_model")

    yield load
    sys.modules.pop("my_model", None)


@pytest.mark.parametrize("at_a_prompt", [False, True])
def test_every_edit_that_build_can_see_changes_its_fingerprint(at_a_prompt, load):
    def digest(source):
        names = {"__name__": "__main__"}
        exec(source, names)
        return fingerprint(names["build"] if at_a_prompt else load(source).build)

    original = digest(SOURCE)
    assert digest("\n" + SOURCE.replace("99", "0")) == original
    for number in range(11, 27):
        assert digest(SOURCE.replace(str(number), "77")) != original, number


def test_the_users_module_travels_with_build_if_it_can(load, tmp_path):
    module = load(SOURCE)
    assert not is_installed("my_model")
    assert all(map(is_installed, ["numpy", "pickle", "sys", "spinn_tuning.ray.user_code"]))
    by_value, by_name = pack(module.build, True), pack(module.locked, True)
    assert unpack(by_name) is module.locked
    assert not cloudpickle.list_registry_pickle_by_value()
    (tmp_path / "my_model.py").unlink()
    del sys.modules["my_model"]
    assert unpack(by_value)({}) == module.build({})
