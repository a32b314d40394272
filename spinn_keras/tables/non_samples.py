"""What stands among the samples and is none: summaries, notes, and numbers about the features.

A name only raises the question, and the values answer it. Where they cannot, the user does.
"""

import re
import warnings
from dataclasses import replace

import numpy as np
import pandas as pd

from spinn_keras._utils.advice import Advice, Argument
from spinn_keras._utils.frames import is_sparse
from spinn_keras.tables.cells import Pattern, as_text, is_missing
from spinn_keras.tables.columns import as_numbers
from spinn_keras.tables.request import Request
from spinn_keras.tables.table import Table, examples

_EMPTY, _SUMS_UP, _ABOUT = "with no values", "with a summary", "about the features"
_DOUBTFUL = "that may be no sample, and that the labels lack"
_SUMMARY = (
    r"(.*[ _.-])?(base ?)?(mean|average|avg|ave ?expr|median|(sub)?totals?|sum|variance|mittelwert"
    r"|summe|gesamt|moyenne|promedio|std?\.? ?dev(iation)?|standard (deviation|error)|m(in|ax)imum)"
    r"([ _.:(±].*)?"
)
# With those that are also initials, names, diagnoses and genes.
may_be_summary = Pattern(
    r"(.*\W)?(s\.?d|std|s\.?e\.?m?|min|max|n|count|cv|var|range|iqr|q[123]|\d\d%)(\W.*)?"
    f"|{_SUMMARY}"
)
_ANNOTATION = (
    r"\b((gene|transcript|probe)?(ids?|names?|symbol|(bio)?type|length)|description|title|gene|len"
    r"|entrez|chr(om(osome)?)?|seqnames|strand|width|start|end|pos(ition)?|cytoband|taxonomy|gc"
    r"|mass|annotation|weight|(m ?z|rt)(med|min|max)?|retention|npeaks|peptides|coverage|score"
    r"|url|detection|charge|fold ?change|stat|log ?(fc|cpm)|lfc ?se|padj|fdr|[pq] ?val(ue)?)\b"
)


def without_non_samples(table: Table, id: str | None, request: Request, keep_empty: bool) -> Table:
    # Each row of a sparse matrix is a sample, whose values are zeros at the least.
    if is_sparse(table.cells).any() and not request.drop_samples:
        return table
    labels, label_column = _labels(table, id)
    is_upright = table.column_lines is None
    measures = np.flatnonzero(~is_sparse(table.cells) & (table.columns != label_column))
    some = table.holding(table.cells.iloc[:, measures[spread(len(measures), len(labels))]])
    values, stray = as_numbers(some)
    causes = np.where(labels.isin(request.drop_samples), "on request", "").astype(object)
    may_be_empty = np.isnan(values).all(axis=1) & ~stray.any(axis=1) & (len(measures) > 1)
    if is_upright and may_be_empty.any():
        is_footnote = labels.str.contains(r"\D \D")
        may_be_empty &= is_footnote if keep_empty else ~labels.duplicated(keep=False)
    for row in np.flatnonzero(may_be_empty & (causes == "")):
        if all(is_missing(as_text(cell)) for cell in table.cells.iloc[row, measures]):
            causes[row] = _EMPTY
    if table.annotations is None:
        rows = causes == ""
        causes[rows] = _causes(labels[rows], values[rows], is_upright)
    is_open = np.isin(causes, [_ABOUT, _DOUBTFUL])
    causes[labels.isin(request.keep_samples) | (labels.isin(request.listed or ()) & is_open)] = ""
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
    for cause in pd.unique(causes[~stays]):
        noun = "row" if is_upright else "column"
        table = table.noting_left_out(labels[causes == cause], noun, cause)
    if request.drop_samples and not labels.isin(request.drop_samples).any():
        table = table.noting(
            f"{table.source} has no sample named {examples(request.drop_samples)}."
        )
    about = table.annotations and table.annotations.where(stays)
    return replace(table.where(stays), annotations=about, n_empty=int((causes == _EMPTY).sum()))


def _labels(table: Table, id: str | None) -> tuple[pd.Series, str | None]:
    """The IDs, or else the first columns of words, where a label such as Mean would stand."""
    if table.column_lines is not None:
        return pd.Series(table.cells.index, dtype=object), None
    firsts = (name for name, dtype in table.cells.dtypes.iloc[:2].items() if dtype.kind == "O")
    names = [*table.columns[table.columns == id], *firsts]
    labels = pd.Series("", range(len(table.cells)), object)
    for name in dict.fromkeys(names):
        labels = labels.where(
            labels != "", np.array([*map(as_text, table.cells[name].tolist())], object)
        )
    return labels, next(iter(names), None)


def _causes(labels: pd.Series, values: np.ndarray, is_upright: bool) -> np.ndarray:
    """Why each row is no sample, or an empty string."""
    is_unnumbered = Pattern(r"\D*").among(labels)
    is_odd = is_unnumbered & (is_unnumbered.sum() < len(labels) / 2)
    # Among categories "average" may be one, and among IDs "SD-01" may have many like it.
    is_maybe = may_be_summary.among(labels)
    shapes = labels[is_maybe].str.replace(r"\d+", "0", regex=True)
    most = 4 if labels.nunique() > len(labels) / 2 else 1
    is_maybe[is_maybe.copy()] = is_odd[is_maybe] | (shapes.map(shapes.value_counts()) <= most)
    is_sure = is_maybe & is_unnumbered & Pattern(_SUMMARY).among(labels)
    is_column = np.full(len(labels), not is_upright)
    is_about = is_column if is_upright else np.array([*map(names_annotation, labels)], bool)
    # What follows a summary at the end may be more of them, in any language.
    is_last = np.logical_and.accumulate((is_odd | is_maybe)[::-1])[::-1]
    is_sure |= np.logical_or.accumulate(is_last & is_sure)
    is_usual = ~(is_sure | is_maybe | is_about)
    differs = are_unlike(values, is_usual & ~is_odd)
    are_fractions = ~((values < 0) | (values > 1)).any(axis=1)
    differs |= is_about & are_fractions & Pattern(r".*p\W?val.*").among(labels)
    is_outer = is_odd & (is_last | np.logical_and.accumulate(is_odd))
    is_doubtful = is_sure | (is_about & is_outer) | (differs & (is_maybe | (is_odd & is_column)))
    is_doubtful |= is_outer & is_column & np.isnan(values).all(axis=1)
    is_doubtful[is_usual] |= _are_computed(values[is_usual])
    is_summary = is_sure | is_maybe
    is_summary[is_summary] = are_summaries(values[is_summary], values[is_usual])
    return np.select(
        [is_summary, is_about & differs, is_doubtful], [_SUMS_UP, _ABOUT, _DOUBTFUL], ""
    )


def names_annotation(name: str) -> bool:
    """As `log2FoldChange` and `chrom_start` may. Samples are numbered, and so may p-values be."""
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|[\W_]+|(?<=[Ll]og)(2|10)", " ", name).lower()
    pattern = r"\b(p ?val|detection|unnamed)" if re.search(r"\d", words) else _ANNOTATION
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


def _are_computed(values: np.ndarray) -> np.ndarray:
    """Whatever its name, a row near the end may hold the means or the sums of ten or more above."""
    found, values = np.zeros(len(values), bool), values[:, :30]
    with warnings.catch_warnings(action="ignore"):
        for row in range(max(10, len(values) - 5), len(values)):
            slack = np.nanstd(values[spread(row)], axis=0) / 20
            n_known = (np.isfinite(values[row]) & (slack > 0)).sum()
            for exact in (np.nanmean(values[:row], axis=0), np.nansum(values[:row], axis=0)):
                agrees = _agree(values[row], exact, slack)
                # A row of zeros is near the means of any rare features.
                found[row] |= n_known == agrees.sum() and np.count_nonzero(values[row, agrees]) >= 3
    return found


def _agree(cells: np.ndarray, exact: np.ndarray, slack: np.ndarray) -> np.ndarray:
    """Whether a cell is the `exact` value as far as its decimals go, and within the `slack`."""
    errors = abs(cells - exact)
    rounded = [(cells == cells.round(d)) & (errors <= 0.51 * 10.0**-d) for d in range(10)]
    return (np.any(rounded, axis=0) | (errors < slack / 1000)) & (errors < slack)
