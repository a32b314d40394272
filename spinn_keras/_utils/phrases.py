"""Parts of messages: counts, examples and spellings."""

import difflib
import itertools
from collections.abc import Collection, Hashable, Iterable


def suggestion(name: str, known: Iterable[Hashable]) -> str:
    spellings = {str(other).lower(): other for other in sorted(known, key=str)}
    close = difflib.get_close_matches(str(name).lower(), spellings, n=1, cutoff=0.75)
    return f" Did you mean {spellings[close[0]]!r}?" if close else ""


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def examples(items: Collection[object], most: int = 5) -> str:
    listed = ", ".join(map(repr, itertools.islice(items, most)))
    return listed if len(items) <= most else f"{listed} and {len(items) - most:,} more"
