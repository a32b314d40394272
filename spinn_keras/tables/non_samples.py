"""What stands among the samples and is none: summaries, notes and annotations.

A name only raises the question, and the values answer it. Where they cannot, the user does.
"""

import re
import warnings
from dataclasses import replace

import numpy as np
import pandas as pd

from spinn_keras._utils.advice import Advice, Argument
from spinn_keras._utils.frames import has_dtype, is_sparse
from spinn_keras._utils.phrases import examples
from spinn_keras._utils.sparse_table import SparseTable
from spinn_keras.tables import cells
from spinn_keras.tables.cells import Pattern, as_text, as_texts, is_missing
from spinn_keras.tables.columns import as_numbers
from spinn_keras.tables.request import Request
from spinn_keras.tables.table import Table, span

_ASKED, _EMPTY, _SUMS_UP = "on request", "with no values", "with a summary"
_ABOUT, _DOUBTFUL = "about the features", "that may be no sample, and that the labels lack"
_CAUSES = _ASKED, _EMPTY, _SUMS_UP, _ABOUT, _DOUBTFUL
# Fewer rows do not show what a sample is like.
_FEWEST = 10
_MOST_BREAKS = 50
_names_summary = Pattern(
    r"(.*[ _.-])?(base ?)?(mean|average|avg|ave ?expr|median|(sub)?totals?|sum|variance|mittelwert"
    r"|summe|gesamt|moyenne|promedio|std?\.? ?dev(iation)?|standard (deviation|error)|m(in|ax)imum)"
    r"([ _.:(±].*)?|(?-i:([Mm]ean|[Aa]vg|[Mm]edian)[A-Z].*|.*(Mean|Avg|Median)s?)"
)
# With those that are also initials, names, diagnoses and genes.
may_be_summary = _names_summary | Pattern(
    r"(.*\W)?(s\.?d|std|s\.?e\.?m?|min|max|n|count|cv|var|range|iqr|q[123]|\d\d%)(\W.*)?"
)
_names_rows = cells.is_unnamed | cells.names_subject
_is_unnumbered = Pattern(r"\D*")
_raises_question = may_be_summary | _is_unnumbered
_ANNOTATION = (
    r"\b((gene|transcript|probe)?(ids?|names?|symbol|(bio)?type|length)|description|title|gene|len"
    r"|entrez|chr(om(osome)?)?|seqnames|strand|width|start|end|pos(ition)?|cytoband|taxonomy|gc"
    r"|mass|annotation|weight|(m ?z|rt)(med|min|max)?|retention|npeaks|peptides|coverage|score"
    r"|url|detection|charge|fold ?change|stat|log ?(fc|cpm)|lfc ?se|padj|fdr|[pq] ?val(ue)?)\b"
)


def without_non_samples(table: Table, id: str | None, request: Request, keep_empty: bool) -> Table:
    is_empty = table.cells.stores_only_gaps() if isinstance(table.cells, SparseTable) else True
    if not (np.any(is_empty) or request.drop_samples):
        return table
    ids, labels = _names_of_rows(table, id)
    is_upright, is_measure = table.column_lines is None, table.columns != ids.name
    measures = np.flatnonzero(is_measure & ~is_sparse(table.cells))
    some = table.holding(table.cells.iloc[:, span(measures[spread(len(measures), len(labels))])])
    values, stray = as_numbers(some)
    causes = pd.Categorical.from_codes(np.zeros(len(labels), np.int8), ["", *_CAUSES])
    is_empty = is_empty & np.isnan(values).all(axis=1) & ~stray.any(axis=1) & (is_measure.sum() > 1)
    if is_upright and is_empty.any():
        is_footnote = labels.str.contains(r"\D \D")
        is_empty &= is_footnote if keep_empty else ~labels.duplicated(keep=False)
    for row in np.flatnonzero(is_empty):
        is_empty[row] = all(is_missing(as_text(cell)) for cell in table.cells.iloc[row, measures])
    causes[is_empty], causes[labels.isin(request.drop_samples)] = _EMPTY, _ASKED
    if table.annotations is None:
        rows = np.flatnonzero(causes == "")
        # A stray row does no harm among labels, or among rows to predict.
        has_ids = ids.name is not None and (ids.name == id or _names_rows(ids.name))
        is_strict, left = has_ids and not keep_empty and len(rows) >= _FEWEST, span(rows)
        found = _causes(ids.iloc[left], labels.iloc[left], values[left], is_upright, is_strict)
        for cause, own in found.items():
            causes[rows[own]] = cause
    is_open = np.flatnonzero((causes == _ABOUT) | (causes == _DOUBTFUL))
    causes[[row for row in is_open if labels[row] in (request.listed or ())]] = ""
    causes[labels.isin(request.keep_samples)] = ""
    if (doubtful := causes == _DOUBTFUL).any() and request.listed is None:
        names = labels[doubtful].unique().tolist()[:10]
        place = f", from {table.row_word} {table.cells.index[doubtful][0]}" if is_upright else ""
        fault = (
            f"{table.source} has what may be a summary or an annotation, and no sample: "
            f"{examples(names, 10)}{place}. Pass "
        )
        drop, keep = Argument("drop_samples", names), Argument("keep_samples", names)
        raise ValueError(Advice(fault, drop, ", or else ", keep, "."))
    if not (stays := causes == "").any():
        raise ValueError(f"{table.source} has no sample with values, beside {examples(labels)}.")
    for cause in causes[~stays].unique():
        noun = "row" if is_upright else "column"
        table = table.noting_left_out(labels[causes == cause], noun, cause)
    if request.drop_samples and not labels.isin(request.drop_samples).any():
        unknown = examples(request.drop_samples)
        table = table.noting(f"{table.source} has no sample named {unknown}.")
    about = table.annotations and table.annotations.where(stays)
    return replace(table.where(stays), annotations=about, n_empty=int((causes == _EMPTY).sum()))


def _names_of_rows(table: Table, id: str | None) -> tuple[pd.Series, pd.Series]:
    """The IDs or else the first words, and those with the next words, such as Mean, in any gaps."""
    if table.column_lines is not None:
        header = pd.Series(table.cells.index, dtype=str)
        return header, header
    firsts = np.flatnonzero(has_dtype(table.cells.iloc[:0, :2], lambda own: own.kind == "O"))
    places = dict.fromkeys([*np.flatnonzero(table.columns == id), *firsts])
    texts = [as_texts(table.cells.iloc[:, j]).reset_index(drop=True) for j in places]
    ids = labels = texts[0] if texts else pd.Series("", range(len(table.cells)), str)
    for other in texts[1:]:
        labels = labels.where(labels != "", other)
    return ids, labels


def _causes(
    ids: pd.Series, labels: pd.Series, values: np.ndarray, is_upright: bool, is_strict: bool
) -> dict[str, np.ndarray]:
    """The rows that are no samples. Of two causes, the later holds."""
    is_blank, is_header = np.asarray(ids == ""), np.asarray(ids == ids.name)
    if is_upright and not (is_blank | is_header | _raises_question.among(labels)).any():
        return {_DOUBTFUL: _are_computed(values)}
    is_maybe = may_be_summary.among(labels)
    is_unnumbered, are_ids = _is_unnumbered.among(labels), labels.nunique() > len(labels) / 2
    is_odd = is_unnumbered & (is_unnumbered.sum() < len(labels) / 2)
    # Among categories "average" may be one, and among IDs "SD-01" may have many like it.
    shapes = cells.shapes_of(labels)
    is_rare = shapes.map(shapes.value_counts()).to_numpy() <= (4 if are_ids else 1)
    is_maybe &= is_odd | is_rare
    is_sure = is_maybe & is_unnumbered
    is_sure[is_sure] = _names_summary.among(labels[is_sure])
    is_column = np.full(len(labels), not is_upright)
    is_about = is_column if is_upright else np.array([*map(names_annotation, labels)], bool)
    stands_out = is_column & is_rare
    # Such as start_hg38 beside S1 to S20.
    stands_out[stands_out] = [names_annotation(name, True) for name in labels[stands_out]]
    stands_out |= is_column & is_odd
    # What follows a summary at the end may be more of them, in any language.
    is_last = np.logical_and.accumulate((is_odd | is_maybe)[::-1])[::-1]
    is_sure |= np.logical_or.accumulate(is_last & is_sure)
    is_usual = ~(is_sure | is_maybe | is_about)
    differs = are_unlike(values, is_usual & ~is_odd & ~stands_out)
    are_fractions = ~(abs(values[is_about] - 0.5) > 0.5).any(axis=1)
    differs[is_about] |= are_fractions & Pattern(r".*p\W?val.*").among(labels[is_about])
    is_outer = is_odd & (is_last | np.logical_and.accumulate(is_odd))
    is_doubtful = is_sure | (is_about & is_outer) | (differs & (is_maybe | stands_out))
    if is_strict:
        is_doubtful |= is_header | (is_outer & (differs | np.asarray(labels == "")))
        is_doubtful |= _are_subtotals(values, is_odd | is_blank)
    is_doubtful[is_outer] |= np.isnan(values[is_outer]).all(axis=1) & is_column[is_outer]
    is_doubtful[is_usual] |= _are_computed(usual := values[span(np.flatnonzero(is_usual))])
    is_summary = is_sure | is_maybe
    is_summary[is_summary] = are_summaries(values[is_summary], usual)
    return {_DOUBTFUL: is_doubtful, _ABOUT: is_about & differs, _SUMS_UP: is_summary}


def names_annotation(name: str, is_rare: bool = False) -> bool:
    """As `log2FoldChange` and `chrom_start` may. Samples are numbered, and so may p-values be."""
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|[\W_]+|(?<=[Ll]og)(2|10)", " ", name).lower()
    is_numbered = re.search(r"\d", words) and not is_rare
    pattern = r"\b(p ?val|detection|unnamed)" if is_numbered else _ANNOTATION
    return bool(re.search(pattern, words))


def spread(n: int, n_cells_each: int = 1) -> np.ndarray:
    """Enough of `n` positions to judge by."""
    return np.arange(0, n, n // np.clip(500_000 // n_cells_each, 10, 200) + 1)


def are_unlike(values: np.ndarray, usual: np.ndarray) -> np.ndarray:
    """Which other rows lie several times as far from the `usual` ones as nearly all of those do."""
    some, is_far = np.flatnonzero(usual)[spread(usual.sum())], np.zeros(len(usual), bool)
    with warnings.catch_warnings(action="ignore"):
        logs = np.arcsinh(values[some]), np.arcsinh(values[~usual])
        centre = np.nanmedian(logs[0], axis=0)
        own, others = (np.nanmean(abs(each - centre), axis=1) for each in logs)
        is_far[~usual] = others > 2.5 * np.nanquantile(own, 0.9)
    return is_far


def are_summaries(rows: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Which of `rows` hold one statistic of the `others` in most of their cells, and in two."""
    if not rows.size or len(others) < 2:
        return np.zeros(len(rows), bool)
    with warnings.catch_warnings(action="ignore"):
        n, mean = np.isfinite(others).sum(axis=0), np.nanmean(others, axis=0)
        quartiles = np.nanquantile(others, np.linspace(0, 1, 5), axis=0)
        exact = [n, mean, n * mean, *quartiles, *(quartiles[3:] - quartiles[1::-1])]
        for sd in (np.nanstd(others, axis=0, ddof=ddof) for ddof in (0, 1)):
            exact += [sd, sd**2, sd / np.sqrt(n), sd / mean, 100 * sd / mean]
        n_agreeing = np.max([_agree(rows, each, sd / 2).sum(axis=1) for each in exact], axis=0)
    return n_agreeing >= np.maximum(0.7 * np.isfinite(rows).sum(axis=1), min(rows.shape[1], 2))


def _are_subtotals(values: np.ndarray, is_break: np.ndarray) -> np.ndarray:
    """Which of the first breaks in the rows sum up those since the last, or until the next."""
    found, edges = np.zeros(len(values), bool), [-1, *np.flatnonzero(is_break), len(values)]
    for last, row, following in zip(edges[:_MOST_BREAKS], edges[1:], edges[2:], strict=False):
        for group in values[last + 1 : row], values[row + 1 : following]:
            # Among scores and flags, a patient often equals a median or a rounded mean.
            is_new = (group != values[row]).all(axis=0) & np.isfinite(values[row])
            if is_new.sum() > np.isfinite(values[row]).sum() / 2:
                found[row] |= are_summaries(values[[row]], group)[0]
    return found


def _are_computed(values: np.ndarray) -> np.ndarray:
    """Whatever its name, a row near the end may hold the means, sums or SDs of ten or more."""
    found, values = np.zeros(len(values), bool), values[:, :30]
    with warnings.catch_warnings(action="ignore"):
        is_known = np.isfinite(values)
        total, n = values.sum(axis=0, where=is_known), np.count_nonzero(is_known, axis=0)
        for row in range(max(_FEWEST, len(values) - 5), len(values)):
            rough = np.nanstd(values[spread(row)], axis=0)
            slack, is_far = rough / 20, abs(values[row] - rough) > rough / 2
            n_known = (np.isfinite(values[row]) & (slack > 0)).sum()
            sums, counts = total - np.nansum(values[row:], axis=0), n - is_known[row:].sum(axis=0)
            # Small counts may equal their SDs by chance.
            is_near = not is_far.any() and (values[row] > np.floor(values[row])).any()
            sds = [np.nanstd(values[:row], axis=0, ddof=1)] if is_near else []
            for exact in (sums / counts, sums, *sds):
                agrees = _agree(values[row], exact, slack)
                # A row of zeros is near the means of any rare features.
                found[row] |= n_known == agrees.sum() and np.count_nonzero(values[row, agrees]) >= 3
    return found


def _agree(found: np.ndarray, exact: np.ndarray, slack: np.ndarray) -> np.ndarray:
    """Whether a cell is the `exact` value as far as its decimals go, and within the `slack`."""
    errors = abs(found - exact)
    rounded = [(found == found.round(d)) & (errors <= 0.51 * 10.0**-d) for d in range(10)]
    return (np.any(rounded, axis=0) | (errors < slack / 1000)) & (errors < slack)
