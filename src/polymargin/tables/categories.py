"""Text that names one of several things: categories and labels."""

import logging
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Sequence

import polars as pl

from polymargin.tables.spelling import fold, listing, matcher, quote
from polymargin.tables.table import Cells

log = logging.getLogger(__name__)


def merge_spellings(cells: Cells, missing: pl.Series, keep_case: bool) -> pl.Series:
    """Give each value its most frequent spelling, and say what that merged."""
    text = cells.text
    groups: dict[str, dict[str, int]] = defaultdict(dict)
    for spelling, n_cells in text.filter(~missing).alias("text").value_counts().iter_rows():
        groups[fold(spelling, keep_case)][spelling] = n_cells

    usual, merged = {}, []
    for spellings in groups.values():
        counts: Counter[str] = Counter()
        for spelling in sorted(spellings):
            counts[unicodedata.normalize("NFC", spelling.strip())] += spellings[spelling]
        best, *others = (spelling for spelling, _ in counts.most_common())
        usual.update(dict.fromkeys(spellings, best))
        merged += [f"{quote(other)} as {quote(best)}" for other in others]
    if merged:
        hint = "" if keep_case else " If letter case matters, use --keep-case."
        log.info(f"{cells}: merged spellings, reading {listing(sorted(merged))}.{hint}")
    return text.replace_strict(usual, default=None, return_dtype=pl.String)


def match_spellings(text: pl.Series, known: Sequence[str], keep_case: bool) -> pl.Series:
    """Replace each cell by the known value that it stands for, or by null."""
    find = matcher(known, keep_case)
    found = {spelling: find(spelling) for spelling in text.drop_nulls().unique()}
    return text.replace_strict(found, default=None, return_dtype=pl.String)
