"""Eight proteins beside 3,000 genes: as blocks, as one table, and each alone.

python benchmarks/blocks.py
"""

import warnings
from pathlib import Path

import harness
import numpy as np

from spinn_keras import SpinnRegressor

ROWS, NEW_ROWS, PROTEINS, GENES = 150, 1000, 8, 3000
# The slope of each of six proteins, and of each of four genes.
SLOPES = {"both": (0.35, 0.6), "proteins": (0.35, 0), "genes": (0, 0.6)}
COLUMNS = {"blocks": slice(None), "joined": slice(None)}
COLUMNS |= {"proteins alone": slice(PROTEINS), "genes alone": slice(PROTEINS, None)}


def simulate(problem: str, n_rows: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Where they are `correlated`, genes come in modules of 50."""
    X = rng.normal(size=(n_rows, PROTEINS + GENES))
    if "correlated" in problem:
        X[:, PROTEINS:] += rng.normal(size=(n_rows, GENES // 50)).repeat(50, axis=1)
        X[:, PROTEINS:] /= np.sqrt(2)
    protein, gene = SLOPES[problem.partition(",")[0]]
    score = protein * X[:, :6].sum(axis=1) + gene * X[:, PROTEINS :: GENES // 4].sum(axis=1)
    return X, score + rng.normal(size=n_rows)


def measure(problem: str, method: str, seed: int, data: Path) -> dict[str, float]:
    rng, own = np.random.default_rng(seed), COLUMNS[method]
    (X, y), (new_X, new_y) = (simulate(problem, n_rows, rng) for n_rows in (ROWS, NEW_ROWS))
    blocks = ["protein"] * PROTEINS + ["gene"] * GENES if method == "blocks" else None
    with warnings.catch_warnings(action="ignore"):
        fit = SpinnRegressor(blocks=blocks, n_jobs=1, random_state=seed).fit(X[:, own], y)
    return {"score": fit.score(new_X[:, own], new_y)}


def main() -> None:
    options = harness.make_parser(__doc__, seeds=10).parse_args()
    problems = [f"{what}, {genes}" for genes in ("independent", "correlated") for what in SLOPES]
    jobs = harness.crossed(problems, COLUMNS, options.seeds)
    # A block of noise alone has nothing to find.
    jobs = [job for job in jobs if "alone" not in job[1] or job[0][:4] in ("both", job[1][:4])]
    scores = harness.run(measure, jobs, options, "blocks").groupby(
        ["problem", "method"], sort=False
    )
    table = scores["score"].agg(harness.mean_and_error, 3).unstack(sort=False, fill_value="")
    harness.print_table(table.reset_index().to_dict("records"))


if __name__ == "__main__":
    main()
