"""What the plots share: axes, colours, and users' names as plain text."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from itertools import takewhile
from typing import Any

import matplotlib
from matplotlib.artist import Artist
from matplotlib.axes import Axes

BLUE, ORANGE, INK, GREY, FAINT = "#1f669e", "#cc5a12", "#22303c", "#7b8791", "#d0d6db"
# After Okabe and Ito, so that colour-blind readers can tell them apart.
COLOURS = (BLUE, ORANGE, "#009e73", "#cc79a7", "#56b4e9", "#e6ab02", INK, "#8c6d31")
LOW_TO_HIGH = (BLUE, GREY, ORANGE)
NO_FEATURES = "The model uses no features."


def axes(ax: Axes | None) -> Axes:
    """`ax`, or else the axes of a new pyplot figure."""
    if ax is not None:
        return ax
    # Importing pyplot is slow and picks a backend, so callers with their own axes are spared it.
    import matplotlib.pyplot as plt

    new = plt.subplots(layout="constrained")[1]
    new.spines[["top", "right"]].set_visible(False)
    return new


def blank(ax: Axes, reason: str) -> Axes:
    """Says why there is nothing to draw."""
    ax.text(0.5, 0.5, reason, ha="center", va="center", color=GREY, transform=ax.transAxes)
    ax.set_axis_off()
    return ax


def width(text: str) -> int:
    """The room that `text` takes, in Latin letters."""
    return sum(2 if unicodedata.east_asian_width(letter) in "WF" else 1 for letter in text)


def label(name: object, most: int = 26) -> str:
    """`name` on one line, at most `most` letters wide, and never read as mathtext."""
    text = "".join(letter if letter.isprintable() else " " for letter in str(name))
    whole, keep = text, most // 2
    while width(text) > most:
        # Long names often differ only at their ends.
        text, keep = f"{whole[:keep]}…{whole[-keep:]}", keep - 1
    return text.replace("$", r"\$") if matplotlib.rcParams["text.parse_math"] else text


def labels(names: Iterable[object], most: int = 26) -> list[str]:
    """Like `label`, but names that were different stay so."""
    texts = [str(name) for name in names]
    # The words that all long names begin with are the first to go, and then those they end with.
    texts = _without_shared_start(texts, most)
    texts = [text[::-1] for text in _without_shared_start([text[::-1] for text in texts], most)]
    short = [label(text, most) for text in texts]
    return [f"{s} ({place})" if short.count(s) > 1 else s for place, s in enumerate(short, 1)]


def _without_shared_start(texts: list[str], most: int) -> list[str]:
    long = [text for text in texts if width(text) > most]
    agreeing = takewhile(lambda letters: len(set(letters)) == 1, zip(*long, strict=False))
    shared = re.match(r".{4,}[\W_]", "".join(letters[0] for letters in agreeing))
    if not shared or len(long) < 2:
        return texts
    return ["…" + text[shared.end() :] if text in long else text for text in texts]


def number(value: float, digits: int = 3) -> str:
    return f"{float(f'{value:.{digits}g}'):.12g}".replace("-", "−")


def legend(ax: Axes, handles: Sequence[Artist], **options: Any) -> None:
    """A legend that keeps the labels that start with an underscore, which Matplotlib hides."""
    style = {"fontsize": "small", "edgecolor": "none", **options}
    box = ax.legend(handles, ["-"] * len(handles), **style)
    for text, handle in zip(box.get_texts(), handles, strict=True):
        text.set_text(str(handle.get_label()))


def top_of(shown: int, total: int, things: str) -> str:
    """The axis label that admits to a list being cut short."""
    return f"Top {shown} of {total:,} {things}" if shown < total else ""
