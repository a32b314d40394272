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
MODULES = ["modules 250 200", "modules 500 1000"]
METHODS = ["default", "lasso", "oracle network"]
MODULE_METHODS = ["default", "lasso", "boosted trees", "ridge-only network"]
RECOVERY = ["product 500 200", "product 500 1000", "4-pairs 500 50", "6-pairs 500 50"]
RECOVERY += ["switch 300 1000", "noise 100 1000", "noise 500 50"]


def main() -> None:
    parser = harness.make_parser(__doc__, seeds=20)
    parser.add_argument("--methods", nargs="+", default=METHODS, help="default: all")
    options = parser.parse_args()
    jobs = harness.crossed(PAPER, options.methods, options.seeds)
    jobs += harness.crossed(RECOVERY, ["default"], options.seeds)
    jobs += harness.crossed(MODULES, MODULE_METHODS, options.seeds // 2)
    fits = harness.run(measure, jobs, options).set_index("seed")
    table = []
    for problem, rows in fits[fits.problem.isin(PAPER)].groupby("problem", sort=False):
        errors = rows.pivot(columns="method", values="error").dropna()
        ours = rows[rows.method == "default"]
        table.append(
            {
                "Simulation, n, p": problem,
                "Seeds": len(errors),
                **{name: harness.mean_and_error(errors[name], 4) for name in options.methods},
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
    table = []
    for problem, rows in fits[fits.problem.isin(MODULES)].groupby("problem", sort=False):
        own = {name: rows[rows.method == name] for name in MODULE_METHODS}
        table.append(
            {
                "Simulation, n, p": problem,
                **{name: harness.mean_and_error(own[name].error, 3) for name in own},
                "True features of 90": harness.mean_and_error(own["default"]["true"], 0),
                "False features": harness.mean_and_error(own["default"]["false"], 0),
            }
        )
    harness.print_table(table)


if __name__ == "__main__":
    main()
