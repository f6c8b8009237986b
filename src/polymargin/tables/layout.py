"""The rows of a sheet that are no data: titles, the header and its repeats, gaps and totals."""

import logging
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass

import polars as pl

from polymargin.tables.spelling import count, fold, fold_name, listing
from polymargin.tables.table import Table

SAMPLE_ROWS = 200
_TOTAL = re.compile(r"((grand )?totals?|totale|totaal|sum|summe|gesamt):?")
_LETTER = re.compile(r"[^\W\deE]")  # but not the "e" of an exponent

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Header:
    row: int  # counted from 1; 0 if there is none
    names: list[str]
    matches: int  # how many of the wanted names it holds


def find_header(sample: Sequence[Sequence[str]], wanted: Sequence[str], row: int | None) -> Header:
    """The row with the most wanted names, among those that are wide enough to be a header.

    `sample` holds the first rows. `row` overrides the search.
    """
    filled = [sum(1 for cell in cells if cell.strip()) for cells in sample]
    if not any(filled):
        raise ValueError("the file is empty")
    if row == 0:
        return Header(0, [str(at + 1) for at in range(max(map(len, sample)))], 0)
    if row is not None and row > len(sample):
        raise ValueError(f"--header-row must be at most {len(sample)}")

    # A title fills few cells. Below the first full row, only a row of fresh words can be no data.
    widest = max(filled)
    first_full = filled.index(widest)
    wide = [
        at
        for at in range(len(sample))
        if 2 * filled[at] > widest and (at <= first_full or _has_only_fresh_words(sample, at))
    ]
    keys = set(map(fold_name, wanted))
    headers = [
        Header(at + 1, names, len(keys.intersection(map(fold_name, names))))
        for at in ([row - 1] if row else wide)
        if (names := [cell.strip() for cell in sample[at]] or [""])
    ]
    return max(headers, key=lambda header: header.matches)


def _has_only_fresh_words(sample: Sequence[Sequence[str]], at: int) -> bool:
    """Whether no cell of this row is a number, or comes again below it."""
    below = sample[at + 1 :]
    return bool(below) and all(
        any(map(str.isalpha, cell)) and all(cell not in row[column : column + 1] for row in below)
        for column, cell in enumerate(sample[at])
        if cell
    )


def only_data(table: Table) -> Table:
    """Drop empty rows, and the header where it comes again because files were joined."""
    empty = _holds_only(table, [""])
    last_filled = table.rows.filter(~empty).max() or 0
    _note_skipped(table, empty & (table.rows < last_filled), "empty row")
    table = table.filter(~empty)
    repeats = _repeated_headers(table)
    _note_skipped(table, repeats, "repeated header")
    return table.filter(~repeats)


def _repeated_headers(table: Table) -> pl.Series:
    names = table.header
    repeats = _holds_only(table, names)
    found = table.frame.filter(repeats).unique().rows() if repeats.any() else []
    rows = [[(cell or "").strip() for cell in cells] for cells in found]
    # Names such as 0, 1, 2 or A, C, G, T are values too.
    if not any(map(_LETTER.search, names)) or any(sorted(row) != sorted(names) for row in rows):
        return repeats & False
    if any(row != names for row in rows):
        raise ValueError(
            f"the header comes again in row {listing(table.rows.filter(repeats))}, with the "
            "columns in another order. Give files the same order before you join them"
        )
    return repeats


def _holds_only(table: Table, words: list[str]) -> pl.Series:
    """The rows whose every cell is one of `words`, but for spaces. A null is an empty word."""
    found = pl.repeat(True, len(table), eager=True)
    for column in table.frame:
        if column.dtype == pl.String:
            found &= column.str.strip_chars().fill_null("").is_in(words)
        else:
            found &= column.is_null() & ("" in words)
        if not found.any():
            break
    return found


def _note_skipped(table: Table, mask: pl.Series, noun: str) -> None:
    if len(rows := table.rows.filter(mask)):
        log.info(f"{table.source}: skipped {count(len(rows), noun)} (row {listing(rows)}).")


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
