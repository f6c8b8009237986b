"""A text stream as blocks of whole records in UTF-8, so that no file needs to fit in memory."""

import codecs
import logging
from collections.abc import Iterator
from typing import IO

from charset_normalizer import from_bytes

from polymargin.limits import MAX_ROW_BYTES, check_limit

BLOCK_BYTES = 1 << 24
_LONGEST_QUOTED_CELL = 1 << 17
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]  # in order of preference

log = logging.getLogger(__name__)


def text_blocks(stream: IO[bytes], encoding: str | None) -> Iterator[bytes]:
    """Yield blocks that end with a record, with "\\n" for every kind of line end."""
    rest = b""
    for chunk in _as_utf8(stream, encoding):
        # A final \r waits for the next chunk, which may start with its \n.
        data = rest + chunk
        data = _unix_lines(data[:-1]) + b"\r" if data.endswith(b"\r") else _unix_lines(data)
        end = _end_of_last_record(data)
        rest = data[end:]
        check_limit(len(rest), MAX_ROW_BYTES, "bytes in one row")
        if end:
            yield data[:end]
    if rest:
        yield _unix_lines(rest + b"\n")


def _as_utf8(stream: IO[bytes], encoding: str | None) -> Iterator[bytes]:
    decoder = codecs.getincrementaldecoder(encoding)() if encoding else None
    while chunk := stream.read(BLOCK_BYTES) + stream.readline(BLOCK_BYTES):
        if decoder is None and chunk.isascii():  # the same in every encoding that we expect
            yield chunk
            continue
        decoder = decoder or codecs.getincrementaldecoder(_encoding_of(chunk))()
        yield decoder.decode(chunk).removeprefix("\ufeff").encode()
    if decoder:
        yield decoder.decode(b"", final=True).encode()


def _encoding_of(chunk: bytes) -> str:
    whole_units = chunk.removesuffix(b"\n") if len(chunk) % 2 else chunk  # UTF-16 has two bytes
    fits = from_bytes(whole_units, cp_isolation=_ENCODINGS, threshold=float("inf"))
    # Not `fits.best()`, which takes valid UTF-8 such as "€5" for Windows-1252.
    encoding = min((fit.encoding for fit in fits), key=_ENCODINGS.index, default="utf_8")
    if encoding == "cp1252":
        log.info("Reading the text as Windows-1252. If letters look wrong, use --encoding.")
    return encoding


def _end_of_last_record(data: bytes) -> int:
    """The last line end outside quotes. A quote that stays open too long is a mere character."""
    end = cut = data.rfind(b"\n") + 1
    inside_quotes = b'"' in data and data.count(b'"', 0, end) % 2
    while inside_quotes and end - cut < _LONGEST_QUOTED_CELL:
        start = data.rfind(b"\n", 0, cut - 1) + 1
        inside_quotes ^= data.count(b'"', start, cut) % 2
        cut = start
    return end if inside_quotes else cut


def _unix_lines(block: bytes) -> bytes:
    return block.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in block else block
