"""The commands and their flags. This imports nothing slow."""

import argparse
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

from spinn_keras import __version__
from spinn_keras.cli import data_flags

# Flags that are passed to the estimator under the same name, when given.
MODEL_FLAGS = (
    "strength",
    "group_ratio",
    "ridge",
    "hidden_units",
    "concavity",
    "start",
    "direct",
    "shrinkage",
    "activation",
    "scale",
    "preprocess",
    "min_prevalence",
    "max_features",
    "panel_size",
    "prefer",
    "cv",
    "selection",
    "n_restarts",
    "average",
    "max_iter",
    "n_jobs",
    "random_state",
    "ties",
)


class _Parser(argparse.ArgumentParser):
    def __init__(self, **settings: Any) -> None:
        # An abbreviation that works today could become ambiguous with a later flag.
        super().__init__(allow_abbrev=False, **settings)

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: error: {message} (see {self.prog} --help)\n")


def parse(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = build_parser()
    options = parser.parse_args(argv)
    if options.command in ("fit", "tune"):
        data_flags.check(parser, options)
        if options.test is not None and options.nested:
            parser.error("give --test or --nested, not both")
        tuned = (options.stability_threshold, options.max_false) != (None, None)
        if tuned and options.stability is None:
            parser.error("--stability-threshold and --max-false need --stability")
        if options.fdr is not None and (options.stability is None or options.stability_threshold):
            parser.error("--fdr needs --stability, and takes the place of --stability-threshold")
        if options.repeats > 1 and (options.nested == 0 or options.test is not None):
            parser.error("--repeats needs outer folds, which --test and --nested 0 leave out")
        if options.nested == 1:
            parser.error("--nested takes 2 folds or more, or 0 for none")
        if (options.stability or 0) % 2:
            parser.error("--stability must be even, since halves come in pairs")
        if options.stability_threshold is not None and options.stability_threshold <= 0.5:
            parser.error("--stability-threshold must be above 0.5")
        if options.max_false == 0:
            parser.error("--max-false must be above 0")
        if options.selection == "concordance" and options.time is None:
            parser.error("--selection concordance is for survival: it needs --time and --event")
        if options.ties and options.time is None:
            parser.error("--ties is for survival: it needs --time and --event")
    return options


def build_parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="spinn",
        description="Sparse-input neural networks: a predictor, and the few features it needs.",
    )
    parser.add_argument("--version", action="version", version=f"spinn-keras {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str) -> argparse.ArgumentParser:
        sentence = f"{summary[0].upper()}{summary[1:]}."
        return commands.add_parser(name, help=summary, description=sentence)

    add_fit_flags(command("fit", "tune and fit a model on a table, and save it"))

    tune = command("tune", "as fit, with the search spread over Ray workers")
    add_fit_flags(tune)
    _add_ray_flags(tune)

    predict = command("predict", "predict the rows of a table with a saved model")
    predict.add_argument("run", metavar="DIR", help="a folder written by spinn fit")
    predict.add_argument(
        "data", nargs="+", metavar="DATA", help="tables with the selected features"
    )
    predict.add_argument("--out", metavar="FILE", help="the CSV file to write (default: print it)")
    predict.add_argument(
        "--times",
        nargs="+",
        type=_number(),
        metavar="T",
        help="for survival: when to give the chances",
    )
    predict.add_argument(
        "--explain", action="store_true", help="add each feature's Shapley value in each row"
    )
    data_flags.add_side_flags(predict)
    data_flags.add_reading_flags(predict)

    evaluate = command("evaluate", "score a saved model on a later cohort, which has outcomes")
    add = evaluate.add_argument
    add("run", metavar="DIR", help="a folder written by spinn fit")
    add("data", nargs="+", metavar="DATA", help="tables with the selected features")
    add("--out", required=True, metavar="DIR", help="the folder to write")
    add("--metric", metavar="NAME", help="the headline measure (default: that of the run)")
    add("--times", nargs="+", type=_number(), metavar="T", help="for survival: when to measure")
    add("--group-by", metavar="COLUMN", help="rows that share this label count as one draw")
    data_flags.add_outcome_flags(evaluate, target={"nargs": "+"})
    data_flags.add_side_flags(evaluate)
    data_flags.add_reading_flags(evaluate)

    demo = command("demo", "fit simulated data, and compare with the truth and the lasso")
    demo.add_argument("--out", metavar="DIR", help="keep the fitted model in this run folder")
    return parser


def add_fit_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--out", required=True, metavar="DIR", help="the run folder to write")
    data_flags.add_training_flags(parser)

    add = parser.add_argument_group("how sure").add_argument
    add(
        "--nested",
        type=whole_number(0),
        metavar="K",
        help="the outer folds that give the score (default: 5); 0 gives an optimistic one sooner",
    )
    add(
        "--allow",
        nargs="+",
        action="extend",
        default=[],
        metavar="COLUMN",
        help="real markers that look like the outcome in another form",
    )
    add("--repeats", type=whole_number(1), default=1, metavar="N", help="draw those folds N times")
    add("--metric", metavar="NAME", help="the headline measure, such as auc or brier")
    add("--positive", metavar="LABEL", help="the one of two classes that counts as a case")
    add("--times", nargs="+", type=_number(), metavar="T", help="for survival: when to measure")
    add(
        "--stability",
        nargs="?",
        const=100,
        type=whole_number(2),
        metavar="N",
        help="how often each feature is chosen on N halves of the rows (default: 100)",
    )
    add(
        "--fdr",
        type=_number(1),
        metavar="X",
        help="test each frequent feature against the others, for this rate of false ones",
    )
    add("--stability-threshold", type=_number(1), metavar="X", help="default: 0.75")
    add("--max-false", type=_number(), metavar="X", help="expected false selections (default: 1)")

    group = parser.add_argument_group("the length of the list")
    add = group.add_mutually_exclusive_group().add_argument
    add("--max-features", type=whole_number(1), metavar="K", help="select at most K features")
    add("--panel-size", type=whole_number(1), metavar="K", help="exactly K, beside the kept ones")
    group.add_argument(
        "--prefer",
        choices=["sparsity", "prediction"],
        help="prediction: use any number of features",
    )

    add = parser.add_argument_group(
        "searched settings", "Each takes one value, or several to search. Left out, it is tuned."
    ).add_argument
    add("--strength", nargs="+", type=_number(), metavar="X", help="the penalty on the inputs")
    add("--group-ratio", nargs="+", type=_number(1), metavar="X", help="0 lasso to 1 group lasso")
    add("--ridge", nargs="+", type=_number(), metavar="X", help="the penalty on the upper layers")
    add(
        "--hidden-units",
        nargs="+",
        type=_widths,
        metavar="N",
        help="a width; 16,8 is two layers, and 0 none",
    )
    add("--concavity", nargs="+", type=_number(), metavar="X", help="0 is the paper's penalty")
    add("--start", nargs="+", choices=["sparse", "relaxed", "dense"], help="how a path begins")
    add("--direct", nargs="+", type=_truth, metavar="{yes,no}", help="a path past the hidden units")
    add("--shrinkage", nargs="+", type=_number(1), metavar="X", help="the penalty's share of ridge")

    add = parser.add_argument_group("other settings").add_argument
    add("--activation", choices=["tanh", "relu"], help="default: tanh")
    add("--scale", choices=["unit", "common"], help="common: one scale for all the features")
    add(
        "--preprocess",
        choices=["auto", "none", "rank", "log", "cpm", "clr"],
        help="the features' scale; cpm and clr are for read counts (default: auto)",
    )
    add("--min-prevalence", type=_number(1), metavar="X", help="the least share of nonzero values")
    add("--class-weight", nargs="+", metavar="WEIGHT", help="balanced, or LABEL=WEIGHT for each")
    add("--ties", choices=["breslow", "efron"], help="for survival (default: breslow)")
    add("--cv", type=whole_number(2), metavar="K", help="the number of folds (default: 5)")
    add(
        "--selection",
        choices=["auto", "best", "one_se", "concordance"],
        help="the rule that picks the model; concordance is for survival",
    )
    add("--n-restarts", type=whole_number(1), metavar="N", help="final fits (default: 4)")
    add(
        "--no-average",
        dest="average",
        action="store_false",
        default=None,
        help="keep the best fit instead of averaging",
    )
    add("--max-iter", type=whole_number(1), metavar="N", help="the most steps of one fit")
    add("--n-jobs", type=whole_number(-1), metavar="N", help="threads (default: all cores)")
    add(
        "--seed",
        dest="random_state",
        type=whole_number(0),
        default=0,
        metavar="N",
        help="default: 0",
    )


def _add_ray_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("the search on Ray").add_argument
    add("--address", metavar="HOST:PORT", help="a cluster to join, or auto (default: start one)")
    add("--storage-path", metavar="DIR", help="the trials, to resume from (default: OUT-search)")
    add(
        "--method",
        choices=["grid", "random", "bayesian", "nelder-mead"],
        default="grid",
        help="default: grid, the search of spinn fit",
    )
    add("--scheduler", choices=["asha"], help="stop poor trials early")
    add("--n-trials", type=whole_number(1), metavar="N", help="default: the whole grid, or 32")
    add("--time-budget", type=_number(), metavar="SECONDS", help="when to stop searching")
    add("--n-workers", type=whole_number(1), metavar="N", help="default: --n-jobs, or all that fit")
    add("--cpus-per-trial", type=whole_number(1), default=1, metavar="N", help="default: 1")
    add("--gpus-per-trial", type=_number(), default=0, metavar="X", help="default: 0")


def whole_number(least: int) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if not text.removeprefix("-").isdecimal() or int(text) < least:
            raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from {least} up")
        return int(text)

    return parse


def _number(most: float = float("inf")) -> Callable[[str], float]:
    def number(text: str) -> float:
        if not 0 <= float(text) <= most:
            raise argparse.ArgumentTypeError(f"{text!r} is not a number from 0 to {most:g}")
        return float(text)

    return number


def _widths(text: str) -> tuple[int, ...]:
    if text == "0":
        return ()
    return tuple(map(whole_number(1), text.split(",")))


def _truth(text: str) -> bool:
    if text.lower() not in ("yes", "no", "true", "false"):
        raise argparse.ArgumentTypeError(f"{text!r} is neither yes nor no")
    return text.lower() in ("yes", "true")
