"""The reader of tables: its time and memory at and past the limits, and a fuzz test.

python benchmarks/reading.py [--fuzz FILE...]
"""

import argparse
import gzip
import io
import resource
import tempfile
import time
import warnings
import zipfile
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import harness
import numpy as np
import pandas as pd

from spinn_keras.tables import read_data

SPLINTERS = [
    *(b'"', b",", b"\t", b";", b"\n", b"\r", b" ", b"#", b"\0", b"\xff", b"-", b".", b"", b"NA"),
    *(b"1e999", b"99999999999", b"Mean", b"<LOD", b"__no_feature", b"#1.3\n", b"!Sample_", b"=A1"),
]


def write_numbers(path: Path, n_rows: int, n_columns: int, form: str) -> None:
    """The same few rows again and again would compress too well, so there are 500."""
    block = io.BytesIO()
    np.savetxt(block, np.random.default_rng(0).normal(size=(500, n_columns)), form, ",")
    rows = block.getvalue().splitlines(keepends=True)
    with path.open("wb") as file:
        file.write(",".join(f"g{j}" for j in range(n_columns + 1)).encode() + b"\n")
        file.writelines(b"s%d,%b" % (row, rows[row % 500]) for row in range(n_rows))


def large_files(folder: Path) -> Iterator[tuple[str, Path, bool]]:
    """What each is, its path, and whether it is to be transposed."""
    path = folder / "table"
    write_numbers(path, 9_000, 5_400, "%.4f")
    yield "CSV, 49 million cells of 4 decimals", path, False
    yield "The same, transposed", path, True
    write_numbers(path, 400, 44_000, "%.16f")
    yield "CSV, 18 million cells of 16 decimals", path, False
    pd.DataFrame(np.random.default_rng(0).normal(size=(9_000, 2_000))).add_prefix("g").to_parquet(
        path
    )
    yield "Parquet, 18 million cells", path, False
    write_numbers(path, 16_000, 5_400, "%.1f")
    yield "CSV, 86 million cells", path, False
    with gzip.open(path, "wb", 1) as file:
        file.writelines(b"1,2\n" * 10**6 for _ in range(500))
    yield "gzip that unpacks to 2 GB", path, False


def measure(path: Path, transpose: bool) -> dict[str, object]:
    def peak() -> float:
        status = Path("/proc/self/status").read_text()
        return int(status.partition("VmHWM:")[2].split()[0]) * 1024

    # A reader that ignored the limits would end here, and not in the swap.
    resource.setrlimit(resource.RLIMIT_DATA, (4 * 10**9,) * 2)
    before, began = peak(), time.perf_counter()
    try:
        numbers = 8 * read_data(path, id="g0", transpose=transpose).size
        outcome = f"{(peak() - before) / numbers:.1f}"
    except ValueError as error:
        outcome = "Refused" if "too large" in str(error) else str(error)
    return {
        "File, MB": round(path.stat().st_size / 1e6),
        "Seconds": round(time.perf_counter() - began, 1),
        "Peak memory, GB": round(peak() / 1e9, 2),
        "Beside the imports, over that of the numbers": outcome,
    }


def damaged(content: bytes, rng: np.random.Generator) -> bytes:
    if zipfile.is_zipfile(io.BytesIO(content)) and rng.random() < 0.8:
        with (
            zipfile.ZipFile(io.BytesIO(content)) as old,
            zipfile.ZipFile(out := io.BytesIO(), "w") as new,
        ):
            chosen = rng.choice(old.namelist())
            for name in old.namelist():
                new.writestr(
                    name, damaged(old.read(name), rng) if name == chosen else old.read(name)
                )
        return out.getvalue()
    data = bytearray(content)
    for _ in range(rng.geometric(0.5)):
        start = rng.integers(min(len(data), rng.choice([200, len(data)])) + 1)
        splinter = SPLINTERS[rng.integers(len(SPLINTERS))] if rng.random() < 0.7 else rng.bytes(2)
        data[start : start + rng.choice([0, 1, len(splinter), 10, 100, 10**4])] = splinter
    return bytes(data)


def fuzz(samples: list[Path], seconds: float, folder: Path) -> None:
    """Reads damaged copies of `samples`. A file that raises anything but a ValueError is kept."""
    outcomes, end, path = Counter[str](), time.process_time() + seconds, folder / "fuzzed"
    rng = np.random.default_rng()
    warnings.simplefilter("ignore")
    while time.process_time() < end:
        path.write_bytes(damaged(samples[rng.integers(len(samples))].read_bytes(), rng))
        labels = samples[rng.integers(len(samples))] if rng.random() < 0.2 else None
        try:
            read_data(path, transpose=rng.random() < 0.3, labels=labels)
            outcomes["A table"] += 1
        except BaseException as error:
            # Any other ValueError is a library's, which does not name the file.
            named = any(str(each) in str(error) for each in (path, labels))
            outcome = "A message" if isinstance(error, ValueError) and named else repr(error)[:90]
            if outcome not in (*outcomes, "A message"):
                print(outcome, "in", path.rename(Path(tempfile.mkdtemp(), "fuzzed")), flush=True)
            if isinstance(error, KeyboardInterrupt):
                raise
            outcomes[outcome] += 1
    harness.print_table([{"Outcome": name, "Files": n} for name, n in outcomes.most_common()])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument(
        "--fuzz", nargs="+", type=Path, metavar="FILE", help="small tables to damage"
    )
    parser.add_argument("--seconds", type=float, default=600, help="of fuzzing (default: 600)")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        if options.fuzz:
            return fuzz(options.fuzz, options.seconds, Path(folder))
        rows = []
        for name, *job in large_files(Path(folder)):
            with ProcessPoolExecutor(1, get_context("spawn")) as fresh:
                rows.append({"File": name} | fresh.submit(measure, *job).result())
        harness.print_table(rows)


if __name__ == "__main__":
    main()
