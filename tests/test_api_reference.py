"""docs/build_api.py, on a copy of the source."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
ADDED = '''

def make_noise(rows: int, *, scale: float = 1.0) -> Simulation:
    """Nothing but noise.

    Args:
        scale: Its standard
            deviation.

    Example:
        >>> make_noise(5)
    """
'''
RENDERED = """### `make_noise`

```python
make_noise(rows, *, scale=1.0)
```

Nothing but noise.

**Args**

- `scale`: Its standard
  deviation.

**Example**

```pycon
>>> make_noise(5)
```

Returns [`Simulation`](#simulation).
"""


@pytest.fixture
def build(tmp_path):
    for folder in ("docs", "spinn_keras", "tuning"):
        shutil.copytree(ROOT / folder, tmp_path / folder, ignore=shutil.ignore_patterns("*.pyc"))

    def build(*flags, adding=""):
        with (tmp_path / "spinn_keras/datasets.py").open("a", encoding="utf-8") as file:
            file.write(adding)
        command = [sys.executable, tmp_path / "docs/build_api.py", *flags]
        done = subprocess.run(command, capture_output=True, text=True)
        return done.returncode, done.stderr.strip()

    return build


def test_a_new_name_fails_the_check_until_the_page_is_rebuilt(build, tmp_path):
    assert build("--check", adding=ADDED) == (1, "docs/api.md is out of date. Run `make docs`.")
    assert build() == build("--check") == (0, "")
    assert RENDERED in (tmp_path / "docs/api.md").read_text(encoding="utf-8")


def test_a_public_name_needs_a_docstring(build):
    fault = "spinn_keras.datasets.make_noise has no docstring."
    assert build(adding="\n\ndef make_noise(): ...\n") == (1, fault)
