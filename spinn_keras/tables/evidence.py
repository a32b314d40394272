"""Signs that a row is no sample: in its name, and in its values."""

import re
import warnings

import numpy as np

SUMMARY = re.compile(
    r"(.*[ _.-])?(base ?)?(mean|average|avg|ave ?expr|median|(sub)?totals?|sum|variance|mittelwert"
    r"|summe|gesamt|moyenne|promedio|std?\.? ?dev(iation)?|standard (deviation|error)|m(in|ax)imum)"
    r"([ _.:(±].*)?",
    re.IGNORECASE,
)
# These are also initials, names, diagnoses and genes.
_MAYBE_SUMMARY = (
    r"(?i)(.*\W)?(s\.?d|std|s\.?e\.?m?|min|max|n|count|cv|var|range|iqr|q[13]|\d\d%)(\W.*)?"
)
_ANNOTATION = (
    r"\b((gene|transcript|probe)?(ids?|names?|symbol|(bio)?type|length)|description|title|gene|len"
    r"|entrez|chr(om(osome)?)?|seqnames|strand|width|start|end|pos(ition)?|cytoband|taxonomy|gc"
    r"|mass|annotation|weight|(m ?z|rt)(med|min|max)?|retention|npeaks|peptides|coverage|score"
    r"|charge|fold ?change|stat|log ?(fc|cpm)|lfc ?se|padj|fdr|[pq] ?val(ue)?)\b"
)


def names_summary(name: str) -> bool:
    return bool(SUMMARY.fullmatch(name) or re.fullmatch(_MAYBE_SUMMARY, name))


def names_annotation(name: str) -> bool:
    """As `log2FoldChange` and `chrom_start` may. Samples are numbered, and so may p-values be."""
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|[\W_]+|(?<=[Ll]og)(2|10)", " ", name).lower()
    return bool(re.search(r"\bp ?val" if re.search(r"\d", words) else _ANNOTATION, words))


def spread(n: int) -> np.ndarray:
    """Enough of `n` positions to judge by."""
    return np.arange(0, n, n // 200 + 1)


def are_unlike(values: np.ndarray, usual: np.ndarray) -> np.ndarray:
    """Which rows lie several times as far from the `usual` ones as nearly all of those do."""
    with warnings.catch_warnings(action="ignore"):
        logs, some = np.arcsinh(values), np.flatnonzero(usual)[spread(usual.sum())]
        distances = np.nanmean(abs(logs - np.nanmedian(logs[some], axis=0)), axis=1)
        return distances > 2.5 * np.nanquantile(distances[some], 0.9)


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


def are_computed(values: np.ndarray) -> np.ndarray:
    """Whatever its name, a row near the end may hold the means or the sums of ten or more above."""
    found, values = np.zeros(len(values), bool), values[:, :30]
    with warnings.catch_warnings(action="ignore"):
        for row in range(max(10, len(values) - 5), len(values)):
            slack = np.nanstd(values[:row], axis=0) / 20
            n_known = (np.isfinite(values[row]) & (slack > 0)).sum()
            for exact in (np.nanmean(values[:row], axis=0), np.nansum(values[:row], axis=0)):
                found[row] |= 3 <= n_known == _agree(values[row], exact, slack).sum()
    return found


def _agree(cells: np.ndarray, exact: np.ndarray, slack: np.ndarray) -> np.ndarray:
    """Whether a cell is the `exact` value as far as its decimals go, and within the `slack`."""
    errors = abs(cells - exact)
    rounded = [(cells == cells.round(d)) & (errors <= 0.51 * 10.0**-d) for d in range(10)]
    return (np.any(rounded, axis=0) | (errors < slack / 1000)) & (errors < slack)
