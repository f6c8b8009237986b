"""Opening a file or standard input, in whichever format its first bytes show."""

import gzip
import io
import itertools
import re
import sys
import zlib
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import IO, Any

from polars.exceptions import PanicException, PolarsError

from polymargin.tables import text
from polymargin.tables.delimited import read_delimited
from polymargin.tables.json_lines import read_json_lines
from polymargin.tables.layout import only_data
from polymargin.tables.options import ReadOptions
from polymargin.tables.parquet import read_parquet
from polymargin.tables.table import Table
from polymargin.tables.workbook import read_workbook

_SIGNATURE_BYTES = 8
_WORKBOOK_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_LIBSVM_START = re.compile(r"(?i)[-+.\de]+\s+(qid:\d+|\d+:([-+.\de]+|nan))(\s|$)")
_JSON_START = re.compile(r'\s*(\[\s*)?\{\s*["}]')


@dataclass(frozen=True)
class Source:
    """An open file. It can be read once."""

    name: str
    format: str  # "delimited", "jsonl", "libsvm", "parquet" or "workbook"
    stream: io.BufferedReader
    blocks: Iterator[str]  # of a text format
    options: ReadOptions

    def tables(self, wanted: Sequence[str], as_text: Sequence[str] | None) -> Iterator[Table]:
        """Yield the rows in blocks, at least one.

        The `wanted` names help to find the header. The columns `as_text`, or all if it is
        None, keep their exact spelling in a format without types.
        """
        with explained(self.name):
            if self.format == "parquet":
                yield from read_parquet(self._seekable(), self.name)
            elif self.format == "jsonl":
                yield from read_json_lines(self.blocks, self.name)
            elif self.format == "workbook":
                data = self.stream.read()
                yield only_data(read_workbook(data, self.name, self.options, wanted))
            else:
                tables = read_delimited(self.blocks, self.name, self.options, wanted, as_text)
                yield from map(only_data, tables)

    def _seekable(self) -> IO[bytes]:
        return self.stream if self.stream.seekable() else io.BytesIO(self.stream.read())


class _Peekable(io.RawIOBase):
    """A stream whose first read gives a format's whole signature, however slowly that arrives."""

    def __init__(self, stream: io.BufferedIOBase) -> None:
        self._start, self._rest = io.BytesIO(stream.read(_SIGNATURE_BYTES)), stream

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        return self._start.readinto(buffer) or self._rest.readinto1(buffer)


@contextmanager
def open_source(path: str, options: ReadOptions) -> Iterator[Source]:
    """Open `path`, or standard input for "-"."""
    name = "standard input" if path == "-" else path
    with ExitStack() as stack:
        file: Any = sys.stdin.buffer if path == "-" else stack.enter_context(open(path, "rb"))
        with explained(name):
            stream = file if file.seekable() else io.BufferedReader(_Peekable(file))
            if stream.peek().startswith(b"\x1f\x8b"):
                stream = io.BufferedReader(_Peekable(stack.enter_context(gzip.open(stream))))
            blocks = text.text_blocks(stream, options.encoding)
            if stream.peek().startswith(b"PAR1\x15"):
                file_format = "parquet"
            elif stream.peek().startswith(_WORKBOOK_SIGNATURES):
                file_format = "workbook"
            else:
                first = next(blocks, "")
                blocks, file_format = itertools.chain([first], blocks), _text_format(first)
        yield Source(name, file_format, stream, blocks, options)


def _text_format(block: str) -> str:
    if _JSON_START.match(block):
        return "jsonl"
    # The first line with two fields, comments aside, is like "3 14:0.5" in LIBSVM.
    line = re.search(r"(?m)^[ \t]*([^#\s]+[ \t,;|]+[^#\s].*)", block[: 1 << 20])
    return "libsvm" if line and _LIBSVM_START.match(line[1]) else "delimited"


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
