"""A stream of bytes as blocks of whole lines, so that no file needs to fit in memory."""

import io
import logging
from collections.abc import Iterator

from charset_normalizer import from_bytes

from polymargin.limits import MAX_ROW_BYTES, check_limit

BLOCK_BYTES = 1 << 24
_ENCODINGS = ["utf_8", "cp1252"]  # in order of preference

log = logging.getLogger(__name__)


def text_blocks(stream: io.BufferedReader, encoding: str | None) -> Iterator[str]:
    """Yield blocks that end with a line, with "\\n" for every kind of line end."""
    if encoding is None and stream.peek().startswith((b"\xff\xfe", b"\xfe\xff")):
        encoding = "utf_16"
    # Latin-1 keeps the bytes as they are, until a block that is not ASCII shows what they mean.
    with io.TextIOWrapper(stream, encoding or "latin_1") as text:
        yield from _blocks(text, is_decoded=encoding is not None)


def _blocks(text: io.TextIOWrapper, is_decoded: bool) -> Iterator[str]:
    encoding = None
    while block := text.read(BLOCK_BYTES) + text.readline(MAX_ROW_BYTES + 1):
        check_row_length(len(block) - block.rfind("\n", 0, -1) - 1)
        if not is_decoded and not block.isascii():
            data = block.encode("latin_1")
            block = data.decode(encoding := encoding or _encoding_of(data))
        # Files that were joined each bring their byte-order mark.
        block = block.removeprefix("\ufeff").replace("\n\ufeff", "\n")
        yield block if block.endswith("\n") else block + "\n"


def check_row_length(length: int) -> None:
    check_limit(length, MAX_ROW_BYTES, "bytes in one row")


def _encoding_of(data: bytes) -> str:
    fits = from_bytes(data, cp_isolation=_ENCODINGS, threshold=float("inf"))
    # Not `fits.best()`, which takes valid UTF-8 such as "€5" for Windows-1252.
    encoding = min((fit.encoding for fit in fits), key=_ENCODINGS.index, default="utf_8")
    if encoding == "cp1252":
        log.info("Reading the text as Windows-1252. If letters look wrong, use --encoding.")
    return encoding
