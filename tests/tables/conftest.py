import argparse
import gzip
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from cohort import IDS

from spinn_keras.cli import data_flags


@pytest.fixture(autouse=True)
def in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def write():
    def write(text, name="data.csv"):
        data = text.encode()
        Path(name).write_bytes(gzip.compress(data) if name.endswith(".gz") else data)
        return name

    return write


@pytest.fixture
def parse():
    def parse(line):
        parser = argparse.ArgumentParser()
        data_flags.add_training_flags(parser)
        options = parser.parse_args(line.split())
        data_flags.check(parser, options)
        return options

    return parse


@pytest.fixture
def study():
    """40 samples of 20 patients."""
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "sample": [f"{row:03}" for row in range(40)],
            "patient": [f"0{row // 2}" for row in range(40)],
            "gene": rng.normal(size=40),
            "sex": rng.choice(["F", "M"], 40),
            "y": rng.normal(size=40),
        }
    )


@pytest.fixture
def levels():
    """20 samples of 30 genes, each gene at a level of its own."""
    rng = np.random.default_rng(0)
    values = rng.normal(8, 2, 30) + rng.normal(0, 0.5, (20, 30))
    return pd.DataFrame(values.round(3), IDS, [f"G{j}" for j in range(30)])
