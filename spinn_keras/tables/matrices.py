"""Tables with a row for each feature: how to tell one, and which of its columns are samples."""

import re

import numpy as np

from spinn_keras.tables.cells import is_beyond_limit, is_missing, looks_like_number, parse_numbers
from spinn_keras.tables.layout import TOP_ROWS, Body
from spinn_keras.tables.non_data import is_unnamed

# The header of featureCounts, and those of cBioPortal's molecular data.
_HEADERS = (
    ["geneid", "chr", "start", "end", "strand", "length"],
    *(["hugo_symbol"], ["entrez_gene_id"], ["composite.element.ref"]),
)
# The rows that HTSeq and STAR add for the reads of no feature. R puts an X before a `_`.
COUNTING_TOTALS = re.compile(
    r"(X?__)?(no_feature|too_low_aQual|not_aligned|alignment_not_unique)|X?__ambiguous"
    r"|N_(unmapped|multimapping|noFeature|ambiguous)"
)
# In lower case, without punctuation. Any other column of words beside numbers is one too.
_ANNOTATION = re.compile(
    r"(gene|transcript|probe|probeset|protein|feature|entrez(gene)?|ensembl(gene)?|hugo|locus)?"
    r"(ids?|names?|symbol|description|title|(bio)?type|length|start|end)|gene|entrez"
    r"|chr|chrom|chromosome|seqnames|strand|width|position|cytoband|taxonomy|annotation"
)
# A sample may have these in its name too, so they count only before or after the samples.
_ANNOTATION_WORD = re.compile(
    r"\b(ids?|entrez|length|len|start|end|pos|position|gc|mass|weight|(m ?z|rt)(med|min|max)?"
    r"|retention|npeaks|peptides|coverage|score|charge|base ?mean|ave ?expr|fold ?change|stat"
    r"|log ?(fc|cpm)|lfc ?se|padj|fdr|[pq] ?val(ue)?)\b"
)
_USUAL_ANNOTATIONS = 4
_CORNER = re.compile(r"(gene|feature|ensembl|probe)?[ _.]?(id|name|symbol)?s?", re.IGNORECASE)


def has_features_in_rows(body: Body) -> bool:
    """True only for the formats and the tools that never have anything else."""
    if body.features_in_rows is not None:
        return body.features_in_rows
    names = [name.lower() for name in body.header[is_unnamed(body.header[0]) :][:6]]
    return any(names[: len(header)] == header for header in _HEADERS) or _is_counted(body)


def lacks_header(body: Body) -> bool:
    """HTSeq and STAR write none unless they are asked to."""
    corner, *others = body.header
    return all(map(str.isdecimal, others)) and not _CORNER.fullmatch(corner) and _is_counted(body)


def lacks_names(body: Body, columns: np.ndarray) -> bool:
    """Whether the first column is named as the next two are, as S1 is, and holds numbers."""
    shapes = {re.sub(r"\d+", "0", body.header[column]) for column in columns[:3]}
    if len(columns) < 3 or len(shapes) > 1 or "0" not in shapes.pop():
        return False
    rows = np.arange(min(len(body.lines), TOP_ROWS))
    return all(map(looks_like_number, body.cells.text(columns[:1], rows)[:, 0]))


def annotation_columns(body: Body, columns: np.ndarray, decimal: str | None) -> np.ndarray:
    """Which of `columns` describe the features."""
    plain = (re.sub(r"[\W_]", "", body.header[column].lower()) for column in columns)
    is_known = np.array([_ANNOTATION.fullmatch(name) is not None for name in plain], bool)
    n_rows = min(len(body.lines), TOP_ROWS if len(columns) < 2000 else 10)
    rows = np.linspace(0, len(body.lines) - 1, n_rows).astype(int)
    values, stray = parse_numbers(cells := body.cells.text(columns, rows), decimal)
    # A feature that is a category has words for every sample.
    numbers, words = (each[:, ~is_known].sum(axis=1) for each in (np.isfinite(values), stray))
    measured = (numbers > 0) & (words <= np.maximum(numbers, _USUAL_ANNOTATIONS))
    n_words, n_numbers = (each[measured].sum(axis=0) for each in (stray, np.isfinite(values)))
    # A sample whose cells are mostly like <LOD or 1,234 is at fault, and no annotation.
    is_prose = n_words > n_numbers
    for place in np.flatnonzero(is_prose):
        faulty = [
            looks_like_number(word) or is_beyond_limit(word)
            for word in cells[stray[:, place], place]
        ]
        is_prose[place] = np.mean(faulty) < 0.5
    names = [_words(body.header[column]) for column in columns]
    is_plain = np.array([re.search(r"\d", name) is None for name in names], bool)
    is_likely = is_plain & np.array([bool(_ANNOTATION_WORD.search(name)) for name in names], bool)
    # Most samples are numbered. If none is, any other name may be a sample's.
    outer = is_known | is_prose | (is_likely if is_plain.all() else is_plain)
    at_an_edge = np.logical_and.accumulate(outer) | np.logical_and.accumulate(outer[::-1])[::-1]
    return is_known | is_prose | (is_likely & at_an_edge & ~outer.all())


def name_column(body: Body, first: int, annotations: np.ndarray) -> int:
    """The `first`, unless it only numbers the rows and words follow, as R and pandas save them."""
    if not len(annotations):
        return first
    numbers, words = body.cells.text(np.array([first, annotations[0]])).T
    if not all(map(str.isdecimal, numbers)) or any(map(is_missing, words)):
        return first
    counts = np.sort(numbers.astype(float))
    are_rows = is_unnamed(body.header[first]) or (counts[0] <= 1 and (np.diff(counts) == 1).all())
    return annotations[0] if are_rows and not all(map(looks_like_number, words)) else first


def feature_names(body: Body, first: int, annotations: np.ndarray) -> list[str]:
    """cBioPortal leaves the symbol of some genes empty, and gives their number beside it."""
    return [row[0] or row[-1] for row in body.cells.text(np.array([first, *annotations[:1]]))]


def _words(name: str) -> str:
    """`log2FoldChange` and `chrom_start` become `log fold change` and `chrom start`."""
    return re.sub(r"(?<=[a-z])(?=[A-Z])|[\W_]+|(?<=[Ll]og)(2|10)", " ", name).lower()


def _is_counted(body: Body) -> bool:
    ends = np.unique([0, len(body.lines) - 1])
    return any(map(COUNTING_TOTALS.fullmatch, body.cells.text(np.array([0]), ends)[:, 0]))
