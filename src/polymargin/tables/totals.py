"""The row of totals that a spreadsheet may have under its table."""

import logging
import re
from collections.abc import Collection, Iterable, Iterator

import polars as pl

from polymargin.tables.spelling import fold
from polymargin.tables.table import Table

_TOTAL = re.compile(r"((grand )?totals?|totale|totaal|sum|summe|gesamt):?")
_LETTER = re.compile(r"[^\W\deE]")  # but not the "e" of an exponent

log = logging.getLogger(__name__)


def without_totals(tables: Iterable[Table], known: Collection[str] = ()) -> Iterator[Table]:
    """Pass on a file's blocks without a last row of totals. `known` words are real values."""
    previous, totals = None, None
    for table in tables:
        if len(table):
            if totals is not None:  # it was not the last row after all
                yield totals
            has_totals = _ends_with_totals(table, previous, known)
            previous, totals = table, None
            if has_totals:
                is_last = table.rows == table.rows[-1]
                table, totals = table.filter(~is_last), table.filter(is_last)
        yield table
    if totals is not None:
        log.info(f"{totals.source}: left out row {totals.rows[0]}, which holds totals.")


def _ends_with_totals(table: Table, previous: Table | None, known: Collection[str]) -> bool:
    """Whether the last row has only numbers and the word "Total", which the rows above lack."""
    texts = (column for column in table.frame if column.dtype == pl.String)
    worded = [column for column in texts if _LETTER.search(column[-1] or "")]
    if len(worded) != 1 or not _TOTAL.fullmatch(fold(word := worded[0][-1])):
        return False
    above = worded[0].head(-1)
    if previous is not None:  # a block can be as short as one row
        above = pl.concat([previous.frame[above.name].cast(pl.String), above])
    return len(above) > 0 and word not in above and fold(word) not in map(fold, known)
