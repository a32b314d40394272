"""The paper's Tables 1 and 2, with more methods, and Madelon.

python benchmarks/real_data.py --data FOLDER
"""

import harness
from methods import measure

# Feng & Simon's figures. They report half the MSE, so theirs is doubled here.
PUBLISHED = {
    "sparse group lasso": {"riboflavin": 0.248, "leukemia": 0.133},
    "lasso only": {"riboflavin": 0.322, "leukemia": 0.174},
    "group lasso only": {"riboflavin": 0.288, "leukemia": 0.130},
    "ridge-only network": {"riboflavin": 0.474, "leukemia": 0.191},
    "SpAM": {"riboflavin": 0.290, "leukemia": 0.153},
    "lasso": {"riboflavin": 0.290, "leukemia": 0.150},
}
METHODS = ["default", "default, common scale", *PUBLISHED, "lasso, common scale", "random forest"]


def main() -> None:
    parser = harness.make_parser(__doc__, seeds=30)
    parser.add_argument("--methods", nargs="+", default=METHODS, help="default: all")
    parser.add_argument("--lassonet", type=int, default=2, help="its splits: it takes minutes")
    options = parser.parse_args()
    genes, methods = ["riboflavin", "leukemia"], options.methods
    jobs = harness.crossed(genes, methods, options.seeds)
    jobs += harness.crossed(genes, ["LassoNet"], options.lassonet)
    quick = [name for name in ("default", "lasso", "random forest") if name in methods]
    jobs += harness.crossed(["madelon"], quick, min(3, options.seeds))
    fits = harness.run(measure, jobs, options).set_index("seed")
    for problem, rows in fits.groupby("problem", sort=False):
        print(f"{problem}\n")
        ours = rows.error[rows.method == "default"]
        harness.print_table(
            [
                {
                    "Method": method,
                    "Splits": len(each),
                    "MSE" if problem == "riboflavin" else "Error": harness.mean_and_error(
                        each.error, 3
                    ),
                    "Minus default": ""
                    if method == "default"
                    else harness.mean_and_error((each.error - ours).dropna(), 3),
                    "Features": harness.mean_and_error(each.features, 0),
                    "Paper": PUBLISHED.get(method, {}).get(problem, ""),
                }
                for method, each in rows.groupby("method", sort=False)
            ]
        )


if __name__ == "__main__":
    main()
