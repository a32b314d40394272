"""The reader of tables: its time and memory beside Arrow's and AnnData's, and a fuzz test.

python benchmarks/reading.py [--cohorts] [--fuzz FILE...]
"""

import argparse
import functools
import gzip
import importlib
import io
import itertools
import resource
import tempfile
import time
import timeit
import warnings
import zipfile
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import harness
import numpy as np
import pandas as pd
from pyarrow import csv
from scipy.sparse import csr_matrix, random_array, vstack

from spinn_keras.tables import read_data

SPLINTERS = [
    *(b'"', b",", b"\t", b";", b"\n", b"\r", b" ", b"#", b"\0", b"\xff", b"-", b".", b"", b"NA"),
    *(b"1e999", b"99999999999", b"Mean", b"<LOD", b"__no_feature", b"#1.3\n", b"!Sample_", b"=A1"),
]


def write_numbers(
    path: Path, shape: tuple[int, int], form: str, separator: str = ",", name: str = "r{}"
) -> None:
    """Rows repeat after 200, and a few cells are gaps."""
    values = np.random.default_rng(0).gamma(2, 50, (min(shape[0], 200), shape[1]))
    block = io.BytesIO()
    values[::7, ::501] = np.nan
    np.savetxt(block, values.round(12), form, separator)
    rows = block.getvalue().replace(b"nan", b"NA").splitlines(keepends=True)
    with path.open("wb") as file:
        file.write(separator.join(["id", *(f"c{j}" for j in range(shape[1]))]).encode() + b"\n")
        starts = (f"{name.format(i)}{separator}".encode() for i in range(shape[0]))
        file.writelines(map(bytes.__add__, starts, itertools.cycle(rows)))


def write_sparse(path: Path, shape: tuple[int, int], compression: str | None) -> None:
    """Counts in 5% of the cells, by rows, as single cells are stored."""
    import anndata

    rng = np.random.default_rng(0)
    rows = random_array((1000, shape[1]), density=0.05, dtype=np.float32, random_state=rng).tocsr()
    X = csr_matrix(vstack([rows] * (shape[0] // 1000)))
    X.data = rng.geometric(0.4, X.nnz).astype(np.float32)
    with pd.option_context("future.infer_string", False):
        cells = pd.DataFrame(index=[f"AAACCTG{i}-1" for i in range(shape[0])])
        genes = pd.DataFrame(index=[f"ENSG{j:011}" for j in range(shape[1])])
        anndata.AnnData(X, cells, genes).write_h5ad(path, compression=compression)


def large_files(path: Path, cohorts: bool) -> Iterator[tuple[str, str, dict[str, object]]]:
    """Writes each in turn: what it is, its separator or "h5ad", and the arguments to read it."""
    tall, wide = {"transpose": True}, {"id": "id"}
    texts = [((20_000, 900), "%.4f", "\t", tall), ((900, 20_000), "%.4f", ",", wide)]
    texts += [((20_000, 900), "%.0f", ",", tall), ((20_000, 900), "%.15f", ",", wide)]
    texts += [((300_000, 40), "%.4f", ",", wide), ((300_000, 40), "%.4f", "\t", tall)]
    texts += [((300_000, 40), "%.0f", ",", wide), ((1_000_000, 10), "%.4f", ",", wide)]
    texts += [((1_000_000, 10), "%.4f", "\t", tall), ((1_000_000, 10), "%.0f", ",", wide)]
    if cohorts:
        texts += [((60_660, 1_100), "%.4f", "\t", tall), ((450_000, 300), "%.4f", "\t", tall)]
    for shape, form, separator, given in texts:
        write_numbers(path, shape, form, separator)
        kind = "CSV" if separator == "," else "TSV"
        name = f"{kind}, {shape[0]:,} × {shape[1]:,}, {form[2:-1]} decimals"
        yield name + (", transposed" if given is tall else ""), separator, given
    write_numbers(path, (300_000, 40), "%.4f", name='"r{}"')
    yield "CSV, 300,000 × 40, 4 decimals, IDs in quotes", ",", wide
    write_numbers(path, (1_000_000, 10), "%.4f", "\t", "cg{:08}")
    yield "TSV, 1,000,000 × 10, 4 decimals, transposed, names of probes", "\t", tall
    # Arrow alone needs many gigabytes for so many columns, and is left out.
    for shape in ((100, 200_000), (10, 1_000_000)):
        write_numbers(path, shape, "%.4f")
        yield f"CSV, {shape[0]:,} × {shape[1]:,}, 4 decimals", "", wide
    for n_cells, compression in ((5_000, None), (50_000, None), (50_000, "gzip")):
        write_sparse(path, (n_cells, 20_000), compression)
        yield f"Sparse AnnData, {n_cells:,} × 20,000, {compression or 'not packed'}", "h5ad", {}
    with gzip.open(path, "wb", 1) as file:
        file.writelines(b"1,2\n" * 10**6 for _ in range(500))
    yield "gzip that unpacks to 2 GB", "", {}


def peak() -> int:
    return int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]) * 1024


def measure_peer(path: Path, kind: str, block_size: int) -> tuple[float, int]:
    """The seconds, and the bytes beside the imports."""
    if kind == "h5ad":
        read = functools.partial(importlib.import_module("anndata").read_h5ad, path)
    else:
        options = csv.ReadOptions(block_size=block_size), csv.ParseOptions(delimiter=kind)
        read = functools.partial(csv.read_csv, path, *options)
    before = peak()
    return timeit.timeit(read, number=1), peak() - before


def measure(path: Path, kind: str, given: dict[str, object]) -> tuple[float, int, int | str]:
    """As `measure_peer`, and the bytes of the numbers in float64, or else why there are none."""
    if kind == "h5ad":
        importlib.import_module("anndata")
    warnings.simplefilter("ignore")
    # A reader that ignored the limit would end here, and not in the swap.
    resource.setrlimit(resource.RLIMIT_DATA, (5 * 10**9,) * 2)
    before, began = peak(), time.perf_counter()
    try:
        X = read_data(path, **given)
    except ValueError as error:
        return (
            time.perf_counter() - began,
            0,
            "Refused" if "too large" in str(error) else str(error),
        )
    return time.perf_counter() - began, peak() - before, 8 * (X.nnz if kind == "h5ad" else X.size)


def compared(path: Path, kind: str, given: dict[str, object]) -> dict[str, object]:
    """The best of three, since the first touch of the machine's memory may be slow."""
    seconds, taken, numbers = min(in_new_process(measure, path, kind, given) for _ in range(3))
    if isinstance(numbers, str) or not kind:
        alone = numbers if isinstance(numbers, str) else round(taken / numbers, 2)
        return {"Seconds": round(seconds, 2), "Library alone": "", "Ratio": "", "Memory": alone}
    # For Arrow, its own size of block and one that suits wide tables.
    sizes = [0] if kind == "h5ad" else [1 << 20, 1 << 25]
    peer, its_bytes = min(in_new_process(measure_peer, path, kind, size) for size in sizes * 3)
    times = {"Seconds": seconds, "Library alone": peer, "Ratio": seconds / peer}
    memory = {"Memory": taken / numbers, "Library's memory": its_bytes / numbers}
    return {key: round(each, 2) for key, each in (times | memory).items()}


def in_new_process(job: Callable, *arguments: object) -> Any:
    with ProcessPoolExecutor(1, get_context("spawn")) as fresh:
        return fresh.submit(job, *arguments).result()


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
    parser.add_argument("--cohorts", action="store_true", help="also files of 600 MB and 1 GB")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        if options.fuzz:
            return fuzz(options.fuzz, options.seconds, Path(folder))
        rows, path = [], Path(folder, "table")
        for name, kind, given in large_files(path, options.cohorts):
            row = {"File": name, "MB": round(path.stat().st_size / 1e6)}
            rows.append(row | compared(path, kind, given))
        harness.print_table(rows)


if __name__ == "__main__":
    main()
