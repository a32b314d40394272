"""What Python does differently on Windows, imitated."""

import io
import os
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from spinn_keras._utils.folders import check_replaceable
from spinn_keras.tables import write_table

# An encoding for files and streams that lacks "β", as that of a Western Windows does.
NARROW_LOCALE = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONIOENCODING": "cp1252"}


def run_in_a_narrow_locale(code):
    command = [sys.executable, "-c", code]
    done = subprocess.run(command, env=os.environ | NARROW_LOCALE, capture_output=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.decode()


def test_a_line_has_one_ending(monkeypatch):
    monkeypatch.setattr(os, "linesep", "\r\n")
    stream = io.TextIOWrapper(io.BytesIO(), "utf-8", newline="\r\n", write_through=True)
    for destination in (stream, "out.csv"):
        write_table(pd.DataFrame({"a": [1]}), destination)
    assert stream.buffer.getvalue() == b"a\r\n1\r\n"
    assert Path("out.csv").read_bytes() == b"a\n1\n"


def test_files_are_utf_8_in_any_locale(write):
    write("TGF-β\n1.5\n")
    run_in_a_narrow_locale(
        "from spinn_keras.tables import *; write_table(read_data('data.csv'), 'out.csv')"
    )
    assert Path("out.csv").read_bytes() == Path("data.csv").read_bytes()


def test_the_command_prints_utf_8_in_any_locale(write):
    write("TGF-β,x\n0.5,1\n0.7,2\n0.1,3\n")
    # The bad weight ends the command before it fits, and the print stands for its output.
    code = (
        "from spinn_keras.cli.main import main\n"
        "main('fit data.csv --target x --out run --class-weight balanced'.split())\n"
        "print('TGF-\\u03b2')"
    )
    assert run_in_a_narrow_locale(code).strip() == "TGF-β"


def test_a_mount_point_is_found_without_pathlib(monkeypatch):
    def unsupported(path):
        raise NotImplementedError("Path.is_mount() is unsupported on this system")

    monkeypatch.setattr(Path, "is_mount", unsupported)
    monkeypatch.setattr(os.path, "ismount", lambda path: Path(path).name == "volume")
    Path("volume").mkdir()
    check_replaceable("volume/run", ["summary.json"], "run folder")
    with pytest.raises(OSError, match="cannot replace the mount point"):
        check_replaceable("volume", ["summary.json"], "run folder")
