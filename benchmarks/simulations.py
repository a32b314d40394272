"""The paper's Figure 2, error against n, and its theorem's claim about error against p.

python benchmarks/simulations.py
"""

import harness
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from methods import measure

SIMULATIONS = {"additive": 50, "complex": 50, "high-dimensional": 1000}
ROWS = [125, 500, 2000]
FEATURES = [50, 500, 5000, 50_000]
STYLES = {
    "default": {"color": "#d55e00", "linewidth": 2.5, "zorder": 3},
    "paper's penalty": {"color": "#e69f00"},
    "ridge-only network": {"color": "#cc79a7"},
    "SpAM": {"color": "#009e73"},
    "boosted trees": {"color": "#0072b2"},
    "oracle network": {"color": "black", "linestyle": "--"},
    "oracle additive": {"color": "#009e73", "linestyle": "--"},
    "oracle multivariate": {"color": "#888888", "linestyle": "--"},
}
NETWORKS = ["default", "paper's penalty"]


def main() -> None:
    parser = harness.make_parser(__doc__, seeds=5)
    options = parser.parse_args()
    over_n = [f"{name} {n} {p}" for name, p in SIMULATIONS.items() for n in ROWS]
    over_p = [f"complex 500 {p}" for p in FEATURES]
    jobs = harness.crossed(over_n, STYLES, options.seeds)
    jobs += harness.crossed(over_p[1:], NETWORKS, options.seeds)
    fits = harness.run(measure, jobs, options)
    fits[["name", "n", "p"]] = fits.problem.str.split(expand=True)
    fits = fits.astype({"n": int, "p": int})
    plot_errors(fits[fits.problem.isin(over_n)]).savefig(options.results / "errors.png", dpi=110)
    plot_norms(fits[fits.problem.isin(over_n)]).savefig(options.results / "norms.png", dpi=110)
    print_growth(fits[fits.problem.isin(over_p) & fits.method.isin(NETWORKS)])


def plot_errors(fits: pd.DataFrame) -> Figure:
    figure, panels = _panels("MSE against the true function")
    for name, axes in panels.items():
        for method, style in STYLES.items():
            _line(axes, fits[(fits.name == name) & (fits.method == method)], "error", method, style)
        axes.set_yscale("log", subs=[2, 5])
        axes.yaxis.set_major_formatter("{x:g}")
        axes.yaxis.set_minor_formatter("{x:g}")
    figure.legend(*axes.get_legend_handles_labels(), loc="outside right center", frameon=False)
    return figure


def plot_norms(fits: pd.DataFrame) -> Figure:
    figure, panels = _panels("Sum of the inputs' weight norms")
    for name, axes in panels.items():
        rows = fits[(fits.name == name) & (fits.method == "paper's penalty")]
        _line(axes, rows, "relevant_norm", "the 6 relevant inputs", {"color": "#0072b2"})
        _line(axes, rows, "irrelevant_norm", "all the others", {"color": "#d55e00"})
        axes.set_ylim(bottom=0)
    figure.legend(*axes.get_legend_handles_labels(), loc="outside right center", frameon=False)
    return figure


def print_growth(fits: pd.DataFrame) -> None:
    errors = fits.pivot(index="seed", columns=["method", "p"], values="error").dropna()
    table = []
    for p in FEATURES:
        row = {"p": f"{p:,}", "log p / log 50": f"{np.log(p) / np.log(FEATURES[0]):.2f}"}
        for method in NETWORKS:
            ratio = errors[method, p].mean() / errors[method, FEATURES[0]].mean()
            row[f"MSE, {method}"] = harness.mean_and_error(errors[method, p], 4)
            row[f"Growth, {method}"] = f"{ratio:.2f}"
        table.append(row)
    print(f"The complex simulation, n = 500, {len(errors)} seeds\n")
    harness.print_table(table)


def _panels(label: str) -> tuple[Figure, dict[str, Axes]]:
    figure = Figure((11, 3.4), layout="constrained")
    panels = dict(zip(SIMULATIONS, figure.subplots(1, 3), strict=True))
    for name, axes in panels.items():
        axes.set(title=f"{name.capitalize()}, p = {SIMULATIONS[name]}", xlabel="Rows", xscale="log")
        axes.set_xticks(ROWS, map(str, ROWS))
        axes.set_xticks([], minor=True)
        axes.spines[["top", "right"]].set_visible(False)
    figure.axes[0].set_ylabel(label)
    return figure, panels


def _line(axes: Axes, rows: pd.DataFrame, column: str, label: str, style: dict) -> None:
    values = rows.groupby("n")[column]
    axes.errorbar(values.mean().index, values.mean(), values.sem(), label=label, **style)


if __name__ == "__main__":
    main()
