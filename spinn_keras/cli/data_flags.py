"""The flags that say how to read tables. This imports nothing slow."""

import argparse
import sys
from typing import Any

# Each is named as the side column of a family.
SIDE_FLAGS = ("exposure", "strata")
_SURVIVAL_FLAGS = ("time", "event", "entry", "event_value", "censored_value")
# A run records these beside its target, so that new rows can be read as its own were.
RECORDED_FLAGS = (*_SURVIVAL_FLAGS, "missing_codes", "group_by")
_COLUMNS: dict[str, Any] = {"nargs": "+", "action": "extend", "default": [], "metavar": "COLUMN"}


def add_reading_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("reading the table").add_argument
    add("--id", metavar="COLUMN", help="a column that names the rows and is no feature")
    add("--transpose", action="store_true", help="features are rows, and the header holds IDs")
    add("--labels", metavar="FILE", help="a second table, joined by --id or by its first column")
    add("--labels-id", metavar="COLUMN", help="its column of IDs, if that has another name")
    add(
        "--label-columns",
        nargs="*",
        action="extend",
        metavar="COLUMN",
        help="read only these of it, and those that other flags name",
    )
    add(
        "--sheet",
        action="append",
        metavar="NAME",
        help="the sheet of a workbook; give it again for each further workbook",
    )
    ids: dict[str, Any] = _COLUMNS | {"metavar": "ID"}
    add("--drop-samples", **ids, help="samples to leave out")
    add("--keep-samples", **ids, help="samples that could be taken for a summary or an annotation")
    add("--measure", metavar="KIND", help="which to read of several columns that each sample has")
    add("--decimal", choices=[".", ","], metavar="MARK", help=". or , if the file leaves it open")
    add("--encoding", metavar="NAME", help="of text that is not UTF-8, UTF-16 or Windows-1252")


def reading_options(options: argparse.Namespace) -> dict[str, Any]:
    """The values of the flags above, as arguments of a `Request`."""
    given = vars(options)
    names = ("id", "transpose", "labels", "decimal", "labels_id", "label_columns")
    more = ("encoding", "drop_samples", "keep_samples", "measure")

    def columns(*flags: str) -> list[Any]:
        return [name for flag in flags for name in given.get(flag) or ()]

    written = [given.get(flag) for flag in ("time", "event", "entry", "group_by", *SIDE_FLAGS)]
    written += columns("target", "categorical")
    chosen = {"written": written, "wanted": written + columns("keep", "drop")}
    chosen["sheet"] = columns("sheet")
    return {name: given[name] for name in (*names, *more)} | chosen


def add_side_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("beside the outcome").add_argument
    add("--exposure", metavar="COLUMN", help="for counts: the time or size behind each")
    add("--strata", metavar="COLUMN", help="for survival: each label has its own baseline hazard")


def add_outcome_flags(parser: argparse.ArgumentParser, target: dict[str, Any]) -> Any:
    """Gives their group. `target` says how `--target` takes its values."""
    group = parser.add_argument_group("what to predict")
    add = group.add_argument
    add("--target", **target, metavar="COLUMN", help="one column, or several")
    add("--time", metavar="COLUMN", help="for survival: the time to the event or to censoring")
    add("--event", metavar="COLUMN", help="for survival: 1 for an event, 0 for censoring")
    add("--event-value", metavar="VALUE", help="the value of --event that stands for the event")
    add(
        "--censored-value",
        action="append",
        metavar="VALUE",
        help="that for censoring (default: 0, or a word for it); other values compete",
    )
    add("--entry", metavar="COLUMN", help="for survival: the time from which a row was followed")
    add(
        "--missing-codes",
        nargs="*",
        metavar="CODE",
        help="what stands for an unknown outcome, such as -9; with no CODE, nothing does",
    )
    return group


def add_training_flags(parser: argparse.ArgumentParser) -> None:
    files = "tables of text, Excel, Parquet or AnnData; several are blocks, joined by ID"
    # --target and --test swallow a DATA that follows them, and `check` takes that back.
    parser.add_argument("data", nargs="+", metavar="DATA", help=files).required = False

    add = add_outcome_flags(parser, target={"nargs": "+", "action": "append"}).add_argument
    add(
        "--task",
        choices=["auto", "regression", "classification", "counts"],
        default="auto",
        help="auto: classification if the target is text or has two values",
    )
    add_side_flags(parser)

    add = parser.add_argument_group("columns and rows").add_argument
    add("--drop", **_COLUMNS, help="columns to leave out")
    add("--keep", **_COLUMNS, help="features that are always in the model, with no penalty")
    add("--categorical", **_COLUMNS, help="features that are categories, even if numbered")
    add("--group-by", metavar="COLUMN", help="rows that share this label stay in one fold")
    add("--feature-groups", metavar="FILE", help="two columns: a feature, and its group")
    add(
        "--test",
        nargs="+",
        metavar="FILE",
        help="held-out rows to score the model on, laid out as DATA",
    )
    add_reading_flags(parser)


def check(parser: argparse.ArgumentParser, options: argparse.Namespace) -> None:
    """Refuses flags that do not go together, and leaves `options.target` a list or None."""
    given = options.target or []
    if options.data is None:
        followed = [names for names in (options.test or [], *given) if len(names) > 1]
        if not followed:
            parser.error("DATA is required; put it before any flag that takes several values")
        options.data = [followed[-1].pop()]
    options.target = given[-1] if given else None
    if (options.time is None) != (options.event is None):
        parser.error("--time and --event go together")
    if (options.target is None) == (options.time is None):
        parser.error("give either --target, or both --time and --event")
    if options.time is not None and options.task != "auto":
        parser.error("--task does not apply to --time and --event")
    if options.task not in ("auto", "regression") and len(options.target) > 1:
        parser.error(f"--task {options.task} takes one --target column")
    if options.exposure is not None and options.task != "counts":
        parser.error("--exposure needs --task counts")
    for flag in ("strata", "entry", "event-value", "censored-value"):
        if getattr(options, flag.replace("-", "_")) is not None and options.time is None:
            parser.error(f"--{flag} is for survival: it needs --time and --event")
    if options.censored_value and options.event_value is None:
        parser.error("--censored-value needs --event-value")
    if len(given) > 1:
        print(
            f"spinn: warning: only the last --target counts ({' '.join(given[-1])}). To predict "
            "several responses, put them all after one --target.",
            file=sys.stderr,
        )
