"""Tables with a row for each feature: how to tell one, and which of its columns are samples."""

import collections
import re
from collections.abc import Collection
from dataclasses import replace

import numpy as np
import pandas as pd

from spinn_keras._utils.advice import Advice, Argument
from spinn_keras._utils.phrases import examples
from spinn_keras.tables import cells
from spinn_keras.tables.grid import Body, Grid
from spinn_keras.tables.likeness import are_unlike, spread
from spinn_keras.tables.non_samples import names_annotation
from spinn_keras.tables.request import Request

_FEATURE_COUNTS = ["geneid", "chr", "start", "end", "strand", "length"]
_CBIOPORTAL = {"hugo_symbol", "entrez_gene_id", "composite.element.ref"}
_CBIOPORTAL |= {"entity_stable_id", "geneset_id"}
_USUAL_ANNOTATIONS, _MOST_FLAGS, _SOME_NAMES = 4, 10, 10_000
# Kinds of column that say how sure a value is. The second may also be arms of a pull-down.
_QUALITY = r"[pq].?val|detection|std.?(err|dev)|nbeads|narrays|quality|coverage"
_QUALITY_OR_ARM = r"(\b|_)(call|flag)s?(\b|_)|beads|peptides"
# These may also name a treatment, and count only if every kind has one.
_PART = (
    r"\b(ref|alt|reference|alternate|alternative|var|major|minor|total|reads|depth|dp|ad|cov|[vbm]?af"
    r"|lrr|fwd|rev|forward|reverse|plus|minus|(anti)?sense|(un)?(meth|spliced)|beta|m|u|red|gre?e?n"
    r"|cy[35]|fg|bg|heavy|light|raw|norm|normali[sz]ed|mean|median|sd|se|sem|cv|c[tq]|allele"
    r"|(ex|intr)on(ic)?|inclusion|exclusion|lower|upper|min|max|theta|r|width|ratio)\b|^$"
)
_BETWEEN_WORDS = re.compile(r"[ ._:|-]+|(?<=\d)(?=[A-Za-z])|(?<=[a-z])(?=[A-Z])")


def has_features_in_rows(body: Body) -> bool:
    """True only for the formats and the tools that never have anything else."""
    if body.outline.annotations:  # GEO and GCT do, and AnnData never.
        return isinstance(body, Grid)
    names = [name.lower() for name in body.header[cells.is_unnamed(body.header[0]) :][:6]]
    return names == _FEATURE_COUNTS or names[0] in _CBIOPORTAL or is_counted(body)


def require_names(body: Body, columns: np.ndarray) -> None:
    """Of the features."""
    shapes, table = set(cells.shapes_of(body.header[columns[:3]])), body.outline
    is_like_the_next = len(columns) > 2 and len(shapes) == 1 and "0" in shapes.pop()
    if is_like_the_next and all(map(cells.looks_like_number, body.text(columns[:1])[:100, 0])):
        raise ValueError(
            f"{table.source} needs the names of the features in its first column, and has what "
            f"seems to be the sample {body.header[columns[0]]!r} there."
        )


def annotation_columns(body: Body, columns: np.ndarray, listed: Collection[str]) -> np.ndarray:
    """Which of `columns` describe the features: by the format, or since they hold words."""
    if about := body.outline.annotations:
        return np.arange(len(columns)) < len(columns) - len(about.cells)
    names, rows = body.header[columns].tolist(), spread(len(body.lines))
    fixed = _FEATURE_COUNTS if {*_FEATURE_COUNTS} <= {*map(str.lower, body.header)} else ()
    is_known = np.array([name.lower() in (*fixed, "entrez_gene_id") for name in names], bool)
    values, stray = (each[:, columns] for each in body.numbers(rows))
    is_named = np.array(list(map(names_annotation, names)), bool)
    # A feature that is a category has words for every sample.
    numbers, words = (each[:, ~is_named].sum(axis=1) for each in (np.isfinite(values), stray))
    measured = (numbers > 0) & (words <= np.maximum(numbers, _USUAL_ANNOTATIONS))
    if not measured.any():  # The samples hold words too, and share them.
        text = body.text(columns, rows)
        is_apart = np.array(list(map({*text[stray & ~is_named]}.isdisjoint, text.T)), bool)
        return is_known | (is_named & stray.any(axis=0) & is_apart)
    n_words, n_numbers = (each[measured].sum(axis=0) for each in (stray, np.isfinite(values)))
    is_prose = n_words > np.where(is_named, 0, n_numbers)
    # A sample whose cells are mostly like <LOD or 1,234 is at fault, and no annotation.
    places = np.flatnonzero(is_prose)
    for place, text in zip(places, body.text(columns[places], rows).T, strict=True):
        is_prose[place] = cells.is_reading.among(text[stray[:, place]]).mean() < 0.5
    # So is one that the labels list, or that is numbered as the samples are, whatever it holds.
    shapes = cells.shapes_of(names)
    is_sample = shapes.isin(shapes[~is_prose & (n_numbers > 0)]) | pd.Series(names).isin(listed)
    return is_known | (is_prose & ~is_sample.to_numpy())


def of_one_kind(body: Body, columns: np.ndarray, request: Request) -> tuple[np.ndarray, pd.Index]:
    """The `columns` and their IDs. Of several for each sample, only the one with its values."""
    names, source = body.header[columns].astype(object), body.outline.source
    steps = () if request.measure == "all" or body.outline.annotations else (1, -1)
    for kinds in filter(None, (_kinds(names.tolist(), step) for step in steps)):
        values = body.numbers(spread(len(body.lines)))[0].T[columns]
        are_kinds, differ = _are_kinds(values, kinds)
        stems, listed = next(iter(kinds.values())).values(), request.listed or ()
        n_listed = sum(names[j] in listed for own in kinds.values() for j in own)
        are_kinds |= not n_listed and any(stem in listed for stem in stems)
        choose = f"{examples(kinds, 10)}. Name the one to read with ", Argument("measure")
        apart = ". If each column is a sample, pass ", Argument("measure", "all"), "."
        chosen = [kind for kind in kinds if kind.lower() == str(request.measure).lower()]
        if not chosen and (n_listed > len(stems) or not are_kinds):
            if not listed and len(kinds) <= len(stems) and not "".join(kinds).isdecimal():
                doubt = f"Read each column of {source} as a sample, though they may be of kinds: "
                body.outline = body.outline.noting(Advice(doubt, *choose, *apart))
            continue
        chosen = chosen or [k for k in kinds if not (differ and _is_quality(k, kinds, values))]
        if len(chosen) != 1:
            fault = f"Each sample of {source} has columns of several kinds: "
            raise ValueError(Advice(fault, *choose, *apart))
        others = sorted(place for kind in kinds if kind != chosen[0] for place in kinds[kind])
        cause = "of another kind than the samples' values"
        table = body.outline.noting_left_out(names[others], "column", cause)
        body.outline = replace(table, kind=chosen[0].lower())
        ids = pd.Index([kinds[chosen[0]].get(place, name) for place, name in enumerate(names)])
        return np.delete(columns, others), ids.delete(others)
    return columns, names


def _is_quality(kind: str, kinds: dict[str, dict[int, str]], values: np.ndarray) -> bool:
    """An arm has many values, and does not stand beside a kind that names an amount."""
    if re.search(_QUALITY, kind.lower()):
        return True
    if not re.search(_QUALITY_OR_ARM, kind.lower()):
        return False
    is_beside_amount = bool(re.search(cells.AMOUNT, " ".join(kinds).lower()))
    return is_beside_amount or len(np.unique(values[[*kinds[kind]]])) <= _MOST_FLAGS


def _are_kinds(values: np.ndarray, kinds: dict[str, dict[int, str]]) -> tuple[bool, bool]:
    """Whether their names or values say so, and whether one kind is far from another."""
    firsts = np.isin(np.arange(len(values)), list(next(iter(kinds.values()))))
    words = [" ".join(_BETWEEN_WORDS.split(kind)).lower() for kind in kinds]
    is_named = any(
        re.search(f"{_QUALITY}|{_QUALITY_OR_ARM}|{cells.AMOUNT}", k.lower()) for k in kinds
    )
    is_named |= all(re.search(_PART, each) for each in words)
    is_apart = are_unlike(values, firsts) | np.isnan(values).all(axis=1)
    differ = any(is_apart[list(own)].all() for own in kinds.values())
    differ |= is_named and all(are_unlike(values, ~firsts)[firsts])
    return is_named or (len(kinds) <= firsts.sum() and (differ or _diverge(values, kinds))), differ


@np.errstate(all="ignore")
def _diverge(values: np.ndarray, kinds: dict[str, dict[int, str]]) -> bool:
    """Two samples of one patient have like amounts, which agree as well as two patients' do."""
    first, second = (
        pd.DataFrame({stem: np.arcsinh(values[place]) for place, stem in own.items()})
        for own in list(kinds.values())[:2]
    )
    alike = min(each.corrwith(each.shift(axis=1)).mean() for each in (first, second))
    chance = 4 / np.sqrt(first.count().sum())
    shifts = (first - second).mean()
    is_shifted = len(shifts) > 3 and max(shifts.min(), -shifts.max()) > np.log(1.5)
    is_unrelated = first.corrwith(second).mean() < alike / 2 - chance
    return not (values < 0).any() and (is_shifted or is_unrelated)


def _kinds(names: list[str], step: int) -> dict[str, dict[int, str]]:
    """The endings that most names' stems all have, each with its places and their stems.

    With a `step` of -1, the beginnings. An ending may be empty.
    """
    known = set(names)
    cuts = [_cuts(name, known, step) for name in names]
    stems = collections.Counter(stem for own in cuts for stem, _ in own)
    uses = collections.Counter(kind for own in cuts for stem, kind in own if stems[stem] > 1)
    kinds = collections.defaultdict[str, dict[int, str]](dict)
    for place, own in enumerate(cuts):
        if shared := [cut for cut in own if stems[cut[0]] > 1]:
            stem, kind = max(shared, key=lambda cut: uses[cut[1]])
            kinds[kind][place] = stem
    most = max(({*own.values()} for own in kinds.values()), key=len, default=set())
    whole = {kind: own for kind, own in kinds.items() if 0.8 <= len(own) / len(most) <= 1}
    are_most = 2 * len(whole) * len(most) > len(names)
    return whole if are_most and min(len(whole), len(most)) > 1 else {}


def _cuts(name: str, known: set[str], step: int) -> list[tuple[str, ...]]:
    """Stems and kinds. A stem that is a `known` name needs no mark beside it, as in `PS1`."""
    bare = ((name[:j], name[j:])[::step] for j in range(len(name)))
    cuts = [(name[: at.start()], name[at.end() :])[::step] for at in _BETWEEN_WORDS.finditer(name)]
    unmarked = [(stem, kind) for stem, kind in bare if stem in known and kind.isalpha()]
    return [*dict.fromkeys(cuts[::step] + unmarked[::step]), (name, "")]


def feature_names(body: Body, about: np.ndarray) -> tuple[pd.Index, int]:
    """The names, and which of the columns `about` the features they are from.

    It is the first, unless words follow one that only numbers the rows, as R and pandas save them,
    or that sorts the features into a few classes, such as chromosomes.
    cBioPortal leaves the symbol of some genes empty, and gives their number beside it.
    """

    def text(place: int) -> pd.Series:
        return cells.as_texts(body.frame(about[[place]], False, True).iloc[:, 0])

    names, place = text(0), 0
    if len(about) > 1 and names.str.isdecimal().all():
        counts, words = np.sort(names.astype(float)), text(1)
        are_rows = counts[0] <= 1 and (np.diff(counts) == 1).all()
        are_none = cells.is_missing.among(words).any() or cells.looks_like_number.among(words).all()
        if not are_none and (are_rows or cells.is_unnamed(body.header[about[0]])):
            names, place = words, 1
    if len(about) > 1 and names[:_SOME_NAMES].nunique() <= min(len(names), _SOME_NAMES) / 10:
        distinct = (j for j in range(len(about)) if text(j).nunique() > len(names) / 2)
        names = text(place := next(distinct, place))
    if len(about) > place + 1 and (names == "").any():
        names = names.where(names != "", text(place + 1))
    return pd.Index(names).rename(None), place


def is_counted(body: Body) -> bool:
    ends = slice(None, None, max(len(body.lines) - 1, 1))
    return any(map(cells.is_counting_total, body.text(np.array([0]), ends)[:, 0]))
