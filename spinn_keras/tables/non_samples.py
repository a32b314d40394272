"""What stands among the samples and is none: summaries, notes and annotations.

A name only raises the question, and the values answer it. Where they cannot, the user does.
"""

import re
from dataclasses import replace

import numpy as np
import pandas as pd

from spinn_keras._utils.advice import Advice, Argument
from spinn_keras._utils.frames import has_dtype, is_sparse
from spinn_keras._utils.phrases import examples
from spinn_keras._utils.sparse_table import SparseTable
from spinn_keras.tables import cells, likeness
from spinn_keras.tables.cells import Pattern, as_text, as_texts, is_missing
from spinn_keras.tables.columns import as_numbers
from spinn_keras.tables.likeness import FEWEST, spread
from spinn_keras.tables.request import Request
from spinn_keras.tables.table import Table, span

_ASKED, _EMPTY, _SUMS_UP = "on request", "with no values", "with a summary"
_ABOUT, _DOUBTFUL = "about the features", "that may be no sample, and that the labels lack"
_CAUSES = _ASKED, _EMPTY, _SUMS_UP, _ABOUT, _DOUBTFUL
# The first columns of a matrix, where annotations stand.
_LEADING = 4
_OUTCOME_CELLS = 2
_names_average = Pattern(
    r"(.*[ _.-])?(base ?|geo)?(mean|average|avg|ave ?expr|median|mittelwert|moyenne|promedio)"
    r"([ _.:(±].*)?|(?-i:([Mm]ean|[Aa]vg|[Mm]edian)[A-Z].*|.*(Mean|Avg|Median)s?)"
)
names_summary = _names_average | Pattern(
    r"(.*[ _.-])?((sub)?totals?|sum|summe|gesamt|variance|std?\.? ?dev(iation)?|m(in|ax)imum"
    r"|standard (deviation|error))([ _.:(±].*)?"
)
# With those that are also initials, names, diagnoses and genes.
may_be_summary = names_summary | Pattern(
    r"(.*\W)?(s\.?d|std|s\.?e\.?m?|min|max|n|count|cv|var|range|iqr|q[123]|\d\d%)(\W.*)?"
)
_names_quantile = Pattern(r"\W*(min|max|range|iqr|q[123]|\d\d%)\W*")
_names_rows = cells.is_unnamed | cells.names_subject
_is_unnumbered = Pattern(r"\D*")
_raises_question = may_be_summary | _is_unnumbered
_ANNOTATION = (
    r"\b((gene|transcript|probe)?(ids?|names?|symbol|(bio)?type|length)|description|title|gene|len"
    r"|entrez|chr(om(osome)?)?|seqnames|strand|width|start|end|pos(ition)?|cytoband|taxonomy|gc"
    r"|mass|annotation|weight|(m ?z|rt)(med|min|max)?|retention|npeaks|peptides|coverage|score"
    r"|url|detection|charge|fold ?change|stat|log ?(fc|cpm|p)|lfc ?se|padj|fdr|[pq] ?val(ue)?"
    r"|maf|r2|rsq|wave ?(length|number)|psms|purity)\b"
)


def without_non_samples(table: Table, id: str | None, request: Request, keep_empty: bool) -> Table:
    is_empty = table.cells.stores_only_gaps() if isinstance(table.cells, SparseTable) else True
    if not (np.any(is_empty) or request.drop_samples):
        return table
    ids, labels = _names_of_rows(table, id)
    is_upright, is_measure = table.column_lines is None, table.columns != ids.name
    has_ids = ids.name is not None and (ids.name == id or _names_rows(ids.name))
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
        is_strict, left = has_ids and not keep_empty and len(rows) >= FEWEST, span(rows)
        found = _causes(ids.iloc[left], labels.iloc[left], values[left], is_upright, is_strict)
        for cause, own in found.items():
            causes[rows[own]] = cause
    for row in np.flatnonzero(causes.isin([_ABOUT, _DOUBTFUL])):
        if any(id in (request.listed or ()) for id in cells.stems_of(labels[row])):
            causes[row] = ""
    causes[labels.isin(request.keep_samples)] = ""
    if (doubtful := causes == _DOUBTFUL).any() and request.listed is None:
        names = labels[doubtful].unique().tolist()[:10]
        place = f", from {table.row_word} {table.cells.index[doubtful][0]}" if is_upright else ""
        fault = (
            f"{table.source} has what may be a summary or an annotation, and no sample: "
            f"{examples(names, 10)}{place}. "
        )
        drop, keep = Argument("drop_samples", names), Argument("keep_samples", names)
        # Without IDs, the flag would drop every row that begins with the same word.
        if is_upright and not has_ids and labels[~doubtful].isin(names).any():
            raise ValueError(Advice(fault, "Delete it, or else pass ", keep, "."))
        raise ValueError(Advice(fault, "Pass ", drop, ", or else ", keep, "."))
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


class _Names:
    """What the labels alone suggest of each row: `is_maybe` or `is_sure` a summary, and so on."""

    def __init__(self, labels: pd.Series, is_upright: bool) -> None:
        self.is_unnumbered = is_unnumbered = _is_unnumbered.among(labels)
        self.is_odd = is_odd = is_unnumbered & (is_unnumbered.sum() < len(labels) / 2)
        shapes, are_ids = cells.shapes_of(labels), labels.nunique() > len(labels) / 2
        n_alike = shapes.map(shapes.value_counts()).to_numpy()
        # Among categories "average" may be one, and among IDs "SD-01" may have many like it.
        self.is_rare = is_rare = n_alike <= (4 if are_ids else 1)
        self.is_maybe = may_be_summary.among(labels) & (is_odd | is_rare)
        is_sure = self.is_maybe & is_unnumbered & names_summary.among(labels)
        # Such as D7_mean. A word and then a number is the usual shape of an ID.
        is_average = _names_average.among(labels) & ~Pattern(r"\D*|[a-z]+\W?_?\d+").among(labels)
        is_sure |= is_average & (are_ids and is_average.mean() < 0.5)
        # What follows a summary at the end may be more of them, in any language.
        is_last = np.logical_and.accumulate((is_odd | self.is_maybe)[::-1])[::-1]
        self.is_sure = is_sure | np.logical_or.accumulate(is_last & is_sure)
        self.is_outer = is_odd & (is_last | np.logical_and.accumulate(is_odd))
        self.is_about = self.stands_out = self.may_be_foreign = np.zeros(len(labels), bool)
        if not is_upright:
            is_leading = np.arange(len(labels)) < _LEADING
            self.may_be_foreign = is_leading | (n_alike <= len(labels) / 2)
            self.is_about = np.array([*map(names_annotation, labels)], bool)
            self.stands_out = is_odd | (is_unnumbered & is_leading & (len(labels) >= FEWEST))
            # Such as start_hg38 beside S1 to S20.
            for row in np.flatnonzero(is_rare):
                self.stands_out[row] |= names_annotation(labels.iloc[row], is_rare=True)


def _causes(
    ids: pd.Series, labels: pd.Series, values: np.ndarray, is_upright: bool, is_strict: bool
) -> dict[str, np.ndarray]:
    """The rows that are no samples. Of two causes, the later holds."""
    is_blank, is_header = np.asarray(ids == ""), np.asarray(ids == ids.name)
    if is_upright and not (is_blank | is_header | _raises_question.among(labels)).any():
        return {_DOUBTFUL: likeness.are_computed(values)}
    names = _Names(labels, is_upright)
    is_usual = ~(names.is_sure | names.is_maybe | names.is_about)
    usual = values[span(np.flatnonzero(is_usual))]
    is_plain = is_usual & ~names.is_odd & ~names.stands_out
    differs = likeness.are_unlike(values, is_plain)
    # Among labels, N-1 to N-4 may be the class that differs.
    is_suspect = names.is_maybe & (names.is_unnumbered | is_strict | (not is_upright))
    is_doubtful = names.is_sure | ((is_suspect | names.stands_out) & differs)
    if is_strict:
        is_doubtful |= is_header | (names.is_outer & (differs | np.asarray(labels == "")))
        is_doubtful |= likeness.are_subtotals(values, names.is_odd | is_blank | names.is_maybe)
    elif not is_upright:
        are_fractions = ~(abs(values - 0.5) > 0.5).any(axis=1)
        differs |= names.is_about & are_fractions & Pattern(r".*p\W?val.*").among(labels)
        is_doubtful |= names.is_outer & (names.is_about | np.isnan(values).all(axis=1))
        is_doubtful |= names.stands_out & likeness.are_of_another_sort(values, is_plain)
        is_varied = names.is_rare & ((abs(np.diff(values)) > 0).sum(axis=1) > values.shape[1] / 2)
        is_doubtful |= is_varied & likeness.are_of_another_sort(values, is_plain & ~names.is_rare)
        is_doubtful[is_usual] |= names.may_be_foreign[is_usual] & likeness.are_foreign(usual)
    is_doubtful[is_usual] |= likeness.are_computed(usual)
    is_summary = names.is_sure | names.is_maybe
    is_summary[is_summary] = likeness.are_summaries(values[is_summary], usual)
    by_chance = is_summary & ~names.is_sure
    # The outcome of the patient TCGA-CV-7261 may well be the median.
    is_scant = ~names.is_unnumbered & (values.shape[1] <= _OUTCOME_CELLS)
    by_chance[by_chance] = likeness.are_commonplace(values[by_chance], usual) | is_scant[by_chance]
    is_doubtful[by_chance] |= _names_quantile.among(labels[by_chance])
    is_about, is_summary = names.is_about & differs, is_summary & ~by_chance
    return {_DOUBTFUL: is_doubtful, _ABOUT: is_about, _SUMS_UP: is_summary}


def names_annotation(name: str, is_rare: bool = False) -> bool:
    """As `log2FoldChange` and `chrom_start` may. Samples are numbered, and so may p-values be."""
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|[\W_]+|(?<=[Ll]og)(2|10)", " ", name).lower()
    is_numbered = re.search(r"\d", words) and not is_rare
    pattern = r"\b(p ?val|detection|unnamed)" if is_numbered else _ANNOTATION
    return bool(re.search(pattern, words))
