"""Excel workbooks."""

import io
import logging
import re
import zipfile
from collections.abc import Sequence
from typing import Any

import polars as pl

from polymargin.extras import needs_extra
from polymargin.limits import MAX_SHEET_CELLS, check_limit
from polymargin.tables.layout import SAMPLE_ROWS, Header, find_header
from polymargin.tables.options import ReadOptions
from polymargin.tables.spelling import quote, suggest
from polymargin.tables.table import Table, row_numbers

_EXTENT = re.compile(r'<dimension ref="\w+:([A-Z]+)(\d+)"')

log = logging.getLogger(__name__)


def read_workbook(data: bytes, source: str, options: ReadOptions, wanted: Sequence[str]) -> Table:
    """The chosen sheet, or else the first visible one that has the most of the wanted columns."""
    with needs_extra("excel"):
        import fastexcel
    try:
        _check_extents(data)
        book = fastexcel.read_excel(data)
        sheet, text, header = _choose_sheet(book, options, wanted)
        floats, truths = (_load(book, sheet, dtype).to_polars() for dtype in ("float", "boolean"))
    except (fastexcel.FastExcelError, zipfile.BadZipFile, RuntimeError) as error:
        raise ValueError("the file is not an Excel workbook, or is damaged") from error
    if len(book.sheet_names) > 1 and not options.sheet:
        log.info(f"{source}: reading the sheet {quote(sheet)}. Use --sheet for another.")
    numbers = pl.DataFrame(map(_stored_numbers, text, floats, truths))
    frame = pl.DataFrame(map(_restore_digits, text, numbers)).slice(header.row)
    rows = row_numbers(header.row + 1, frame.height)
    return Table(source, header.names, frame, rows, numbers=numbers.slice(header.row))


def _check_extents(data: bytes) -> None:
    """The reader allocates a sheet's whole rectangle, which one stray cell can make enormous."""
    if not data.startswith(b"PK"):  # the older format has a small grid
        return
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        for member in archive.namelist():
            with archive.open(member) as file:
                extent = _EXTENT.search(file.read(4096).decode(errors="replace"))
            if extent:
                letters, row = extent.groups()
                column = sum(26**at * (ord(c) - ord("@")) for at, c in enumerate(letters[::-1]))
                advice = f"Delete the cells outside the table, up to {letters}{row}."
                check_limit(column * int(row), MAX_SHEET_CELLS, "cells in a sheet", advice)


def _choose_sheet(
    book: Any, options: ReadOptions, wanted: Sequence[str]
) -> tuple[str, pl.DataFrame, Header]:
    if options.sheet and options.sheet not in book.sheet_names:
        hint = suggest(options.sheet, book.sheet_names)
        raise ValueError(f"there is no sheet {quote(options.sheet)}. {hint}")
    candidates = []
    for sheet in [options.sheet] if options.sheet else book.sheet_names:
        loaded = _load(book, sheet, "string")
        if loaded.visible != "visible" and not options.sheet:
            continue
        text = loaded.to_polars()
        sample = text.head(SAMPLE_ROWS + (options.header_row or 0)).fill_null("").rows()
        if any(cell.strip() for cells in sample for cell in cells):
            header = find_header(sample, wanted, options.header_row)
            candidates.append((sheet, text, header))
            if header.matches == len(wanted) and text.width > 1:
                return candidates[-1]
    if not candidates:
        raise ValueError("the workbook is empty. If the table is on a hidden sheet, use --sheet")
    return max(candidates, key=lambda candidate: candidate[2].matches)


def _load(book: Any, sheet: str, dtype: str) -> Any:
    # One type for all cells: left to guess, the reader drops labels such as "NA" among numbers.
    return book.load_sheet(sheet, header_row=None, skip_rows=0, dtypes=dtype)


def _stored_numbers(text: pl.Series, floats: pl.Series, truths: pl.Series) -> pl.Series:
    """The reader also makes floats of booleans and of text, but it makes no booleans of text."""
    return floats.set(truths.is_null() | text.cast(pl.Float64, strict=False).is_null(), None)


def _restore_digits(text: pl.Series, numbers: pl.Series) -> pl.Series:
    """The reader rounds a number to nine decimals when it gives it as text."""
    rounded = (text.cast(pl.Float64, strict=False) != numbers).fill_null(False)
    return numbers.cast(pl.String).zip_with(rounded, text)
