"""Writing blocks of rows as CSV, TSV, Parquet or xlsx."""

import gzip
import io
import itertools
import logging
import os
import re
import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

import polars as pl

from polymargin.extras import needs_extra
from polymargin.limits import check_limit
from polymargin.storage.atomic import naming_full_disk, replacing
from polymargin.tables.spelling import quote

# What a spreadsheet would run as a formula. A sign is harmless alone, or before a number or a
# word such as "+ve", which can neither call a function nor name a cell.
_FORMULA = r"^\s*[=+\-@]"
_HARMLESS = r"^([+-]?(\d+[.,]?\d*|\.\d+)([eE][+-]?\d+)?|[+-]+|[+-]\pL+)$"
_SHEET_ROWS, _SHEET_COLUMNS, _CELL_LENGTH = 2**20 - 1, 2**14, 2**15 - 1
_WORKBOOK_SETTINGS = {"constant_memory": True, "nan_inf_to_errors": True}

log = logging.getLogger(__name__)


def write_table(blocks: Iterable[pl.DataFrame], path: Path | None, verbatim: bool) -> None:
    """Write to `path` in the format of its suffix, or CSV to standard output.

    Unless `verbatim`, CSV cells that a spreadsheet would run get an apostrophe in front.
    """
    if path is None:
        with naming_full_disk("standard output"):
            _write_delimited(blocks, sys.stdout.buffer, ",", verbatim)
            sys.stdout.buffer.flush()
        return
    name = path.name.lower()
    with replacing(path) as file:
        if name.endswith(".parquet"):
            _write_parquet(blocks, file)
        elif name.endswith(".xlsx"):
            _write_workbook(blocks, file)
        elif name.endswith(".gz"):
            with gzip.GzipFile("", "wb", 1, file, mtime=0) as packed:
                _write_delimited(blocks, packed, _separator_for(name), verbatim)
        else:
            _write_delimited(blocks, file, _separator_for(name), verbatim)


def _separator_for(name: str) -> str:
    suffix = Path(name.removesuffix(".gz")).suffix
    if suffix not in ("", ".csv", ".tsv", ".txt"):
        log.info("Writing CSV. For another format, end the name with .tsv, .parquet or .xlsx.")
    return "\t" if suffix == ".tsv" else ","


def _write_delimited(
    blocks: Iterable[pl.DataFrame], file: Any, separator: str, verbatim: bool
) -> None:
    for number, block in enumerate(blocks if verbatim else _without_formulas(blocks)):
        buffer = io.BytesIO()  # so that a closed pipe or a full disk raises Python's own error
        block.write_csv(buffer, include_header=number == 0, separator=separator)
        rest = memoryview(buffer.getvalue())  # `getbuffer` crashes if a traceback keeps it
        while rest:  # an unbuffered standard output may take only a part
            rest = rest[file.write(rest) :]


def _without_formulas(blocks: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    example = None

    def defuse(text: pl.Series) -> pl.Series:
        nonlocal example
        risky = text.str.contains(_FORMULA)
        if risky.any() and (risky := risky & ~text.str.contains(_HARMLESS)).any():
            example = text.filter(risky)[0]
            return ("'" + text).zip_with(risky, text)
        return text

    for block in blocks:
        names = defuse(pl.Series(block.columns))
        yield pl.DataFrame(
            (defuse(column.alias("")) if column.dtype == pl.String else column).alias(name)
            for name, column in zip(names, block, strict=True)
        )
    if example is not None:
        log.info(
            f"Put an apostrophe before text such as {quote(example)}, so that spreadsheets do not "
            "run it as a formula. Use --verbatim to leave it as it is."
        )


def _write_parquet(blocks: Iterable[pl.DataFrame], file: IO[bytes]) -> None:
    with tempfile.TemporaryDirectory() as folder:  # Polars cannot append, but it can stream a join
        parts = []
        for number, block in enumerate(blocks):
            parts.append(Path(folder, f"{number}.arrow"))
            parts[-1].write_bytes(block.write_ipc(None).getvalue())
        try:
            pl.scan_ipc(parts).sink_parquet(file)
        except (OSError, pl.exceptions.PolarsError) as error:
            if code := re.search(r"os error (\d+)", str(error)):  # Polars keeps only the text
                raise OSError(int(code[1]), os.strerror(int(code[1]))) from error
            raise


def _write_workbook(blocks: Iterable[pl.DataFrame], file: IO[bytes]) -> None:
    with needs_extra("excel"):
        import xlsxwriter
        from xlsxwriter.exceptions import FileCreateError

    packed = io.BytesIO()  # an archive that failed on a disk would try again when it is collected
    with tempfile.TemporaryDirectory() as folder:
        book = xlsxwriter.Workbook(packed, _WORKBOOK_SETTINGS | {"tmpdir": folder})
        sheet = book.add_worksheet("predictions")
        try:
            _fill_sheet(sheet, blocks)
            book.close()
        except FileCreateError as error:  # it wraps an OSError, such as a full disk
            raise error.args[0] from None
        finally:
            with suppress(OSError):
                sheet.row_data_fh.close()
    file.write(packed.getvalue())


def _fill_sheet(sheet: Any, blocks: Iterable[pl.DataFrame]) -> None:
    advice = "A sheet holds no more; write CSV or Parquet instead."

    def write_text(_: Any, row: int, column: int, text: str, _style: None) -> int:
        check_limit(len(text), _CELL_LENGTH, "characters in a cell", advice)
        return sheet.write_string(row, column, text)

    def write_integer(_: Any, row: int, column: int, number: int, _style: None) -> int:
        if abs(number) < 10**15:  # a spreadsheet would round a longer identifier
            return sheet.write_number(row, column, number)
        return sheet.write_string(row, column, str(number))

    sheet.add_write_handler(int, write_integer)
    sheet.add_write_handler(str, write_text)  # else "=..." becomes a formula, and a URL a link
    row = 0
    for block in blocks:
        check_limit(block.width, _SHEET_COLUMNS, "columns", advice)
        check_limit(max(row - 1, 0) + block.height, _SHEET_ROWS, "rows", advice)
        for cells in itertools.chain([] if row else [block.columns], block.iter_rows()):
            sheet.write_row(row, 0, cells)
            row += 1
