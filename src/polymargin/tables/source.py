"""Opening a file or standard input, in whichever format its first bytes show."""

import gzip
import itertools
import logging
import re
import sys
import zlib
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import IO, Any

import polars as pl
from polars.exceptions import PanicException, PolarsError

from polymargin.tables import text
from polymargin.tables.delimited import read_delimited
from polymargin.tables.options import ReadOptions
from polymargin.tables.spelling import count, listing
from polymargin.tables.table import Table, row_numbers
from polymargin.tables.workbook import read_workbook

_WORKBOOK_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_LIBSVM_LINE = re.compile(rb"(?i)[-+.\de]+(\s+qid:\d+)?\s+\d+:([-+.\de]+|nan)(\s|$)")
_BYTES_PER_CELL = 8

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Source:
    """An open file. It can be read once."""

    name: str
    format: str  # "delimited", "libsvm", "parquet" or "workbook"
    stream: IO[bytes]
    blocks: Iterator[bytes]  # of a text format
    options: ReadOptions

    def tables(self, wanted: Sequence[str], as_text: Sequence[str] | None) -> Iterator[Table]:
        """Yield the rows in blocks, at least one.

        The `wanted` names help to find the header. The columns `as_text`, or all if it is
        None, keep their exact spelling.
        """
        with explained(self.name):
            if self.format == "parquet":
                yield from self._parquet_tables()
            elif self.format == "workbook":
                data = self.stream.read()
                yield _without_empty_rows(read_workbook(data, self.name, self.options, wanted))
            else:
                tables = read_delimited(self.blocks, self.name, self.options, wanted, as_text)
                yield from map(_without_empty_rows, tables)

    def _parquet_tables(self) -> Iterator[Table]:
        on_disk = self.stream.seekable() and not isinstance(self.stream, gzip.GzipFile)
        file = pl.scan_parquet(self.stream if on_disk else self.stream.read())
        header = file.collect_schema().names()
        # Polars would take a name such as "^a$" for a pattern.
        file = file.rename({name: str(position) for position, name in enumerate(header)})
        step = text.BLOCK_BYTES // (_BYTES_PER_CELL * max(len(header), 1)) * 4 + 1
        for start in range(0, file.select(pl.len()).collect().item() or 1, step):
            frame = file.slice(start, step).collect()
            yield Table(self.name, header, frame, row_numbers(start + 1, frame.height))


@contextmanager
def open_source(path: str, options: ReadOptions) -> Iterator[Source]:
    """Open `path`, or standard input for "-"."""
    name = "standard input" if path == "-" else path
    with ExitStack() as stack:
        stream: Any = sys.stdin.buffer if path == "-" else stack.enter_context(open(path, "rb"))
        with explained(name):
            if stream.peek(2).startswith(b"\x1f\x8b"):
                stream = stack.enter_context(gzip.open(stream))
            start = stream.peek(4)
            blocks = text.text_blocks(stream, options.encoding)
            if start.startswith(b"PAR1\x15"):
                file_format = "parquet"
            elif start.startswith(_WORKBOOK_SIGNATURES):
                file_format = "workbook"
            else:
                first = next(blocks, b"")
                blocks = itertools.chain([first], blocks)
                file_format = "libsvm" if _is_libsvm(first) else "delimited"
        yield Source(name, file_format, stream, blocks, options)


def _is_libsvm(block: bytes) -> bool:
    """Whether the first line with two fields, comments aside, starts like "3 14:0.5"."""
    line = re.search(rb"(?m)^[ \t]*([^#\s]+[ \t,;|]+[^#\s].*)", block[: 1 << 20])
    return bool(line and _LIBSVM_LINE.match(line[1]))


@contextmanager
def explained(name: str) -> Iterator[None]:
    """Turn what the readers raise about a file into a message that names it."""
    try:
        yield
    except UnicodeError as error:
        raise ValueError(
            f"{name}: cannot decode the text ({error}). Use --encoding to name its encoding."
        ) from error
    except (EOFError, zlib.error, gzip.BadGzipFile, PolarsError, PanicException) as error:
        cause = str(error).partition("\n")[0]
        raise ValueError(f"{name} is damaged or cut short ({cause}).") from error
    except (ValueError, OverflowError) as error:
        raise ValueError(f"{name}: {str(error).rstrip('.')}.") from error


def _without_empty_rows(table: Table) -> Table:
    empty = pl.repeat(True, len(table), eager=True)
    for column in table.frame:
        blank = column.str.strip_chars() == "" if column.dtype == pl.String else column.is_null()
        empty &= blank.fill_null(True)
        if not empty.any():
            return table
    last_filled = table.rows.filter(~empty).max() or 0
    if len(inner := table.rows.filter(empty & (table.rows < last_filled))):
        log.info(
            f"{table.source}: skipped {count(len(inner), 'empty row')} (row {listing(inner)})."
        )
    return table.filter(~empty)
