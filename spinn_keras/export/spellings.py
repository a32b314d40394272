"""Which training label a new one means, if it is spelt in another way."""

import unicodedata
from collections import Counter
from collections.abc import Sequence
from typing import Any

from spinn_keras.tables.cells import as_label, is_missing


def folded(label: str) -> str:
    """Without what seldom tells two labels apart: letter case, and a last period."""
    return label.lower().rstrip(".")


def spellings(labels: Sequence[str]) -> dict[str, str]:
    """Each of `labels` by its `folded` forms, unless another has them too or they mean a gap."""
    counts = Counter(map(folded, labels))
    return {
        unicodedata.normalize(form, key): label
        for label in labels
        if counts[key := folded(label)] == 1 and not is_missing(key)
        for form in ("NFC", "NFD")
    }


def respelt(cells: Sequence[Any], labels: Sequence[str]) -> list[Any]:
    """`cells`, with the one of `labels` for each text that can mean no other."""
    known = spellings(labels)
    texts = {cell for cell in cells if isinstance(cell, str)}
    meant = {text: known.get(folded(as_label(text)), text) for text in texts}
    return [meant[cell] if isinstance(cell, str) else cell for cell in cells]


def usual_spellings(labels: Sequence[str]) -> dict[str, int]:
    """For a runtime that can only compare text: `labels` in the usual cases, with their places."""
    cased = (spell(label) for label in labels for spell in (str.lower, str.upper, str.capitalize))
    texts = list(dict.fromkeys([*labels, *cased, *map(str.title, labels)]))
    places = {label: place for place, label in enumerate(labels)}
    meant = zip(texts, [*labels, *respelt(texts[len(labels) :], labels)], strict=True)
    return {text: places[label] for text, label in meant if label in places}
