"""The default estimator on simulations, beside the lasso and an oracle.

python benchmarks/accuracy.py
"""

import harness
from methods import measure

PAPER = [
    "additive 500 50",
    "complex 500 50",
    "high-dimensional 500 1000",
    "high-dimensional 2000 1000",
]
RECOVERY = ["product 500 200", "product 500 1000", "4-pairs 500 50", "6-pairs 500 50"]
RECOVERY += ["noise 100 1000", "noise 500 50"]


def main() -> None:
    options = harness.make_parser(__doc__, seeds=20).parse_args()
    jobs = harness.crossed(PAPER, ["default", "lasso", "oracle network"], options.seeds)
    jobs += harness.crossed(RECOVERY, ["default"], options.seeds)
    fits = harness.run(measure, jobs, options).set_index("seed")
    table = []
    for problem, rows in fits[fits.problem.isin(PAPER)].groupby("problem", sort=False):
        errors = rows.pivot(columns="method", values="error").dropna()
        ours = rows[rows.method == "default"]
        table.append(
            {
                "Simulation, n, p": problem,
                "Seeds": len(errors),
                "Default": harness.mean_and_error(errors["default"], 4),
                "Lasso": harness.mean_and_error(errors["lasso"], 4),
                "Oracle network": harness.mean_and_error(errors["oracle network"], 4),
                "Default − oracle": harness.mean_and_error(
                    errors["default"] - errors["oracle network"], 4
                ),
                "True features of 6": harness.mean_and_error(ours["true"], 1),
                "False features": harness.mean_and_error(ours["false"], 1),
            }
        )
    harness.print_table(table)
    harness.print_table(
        [
            {
                "Simulation, n, p": problem,
                "Exactly the true inputs": f"{rows.exact.sum():.0f} of {len(rows)}",
            }
            for problem, rows in fits[fits.problem.isin(RECOVERY)].groupby("problem", sort=False)
        ]
    )


if __name__ == "__main__":
    main()
