"""Everything that the commands print."""

import json
import logging
import sys
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NoReturn

from rich.cells import cell_len


def show(text: str = "") -> None:
    """Print a result."""
    print(_printable(text, sys.stdout))


def show_json(result: Any) -> None:
    print(json.dumps(result, indent=2, allow_nan=False))


def show_table(header: Sequence[str], rows: Iterable[Sequence[str]], text_columns: int = 1) -> None:
    """Print aligned columns: text to the left, then figures to the right."""
    lines = [[_printable(cell, sys.stdout) for cell in row] for row in (header, *rows)]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        gaps = (" " * (width - cell_len(cell)) for cell, width in zip(line, widths, strict=True))
        cells = (
            cell + gap if position < text_columns else gap + cell
            for position, (cell, gap) in enumerate(zip(line, gaps, strict=True))
        )
        print("  ".join(cells).rstrip())


def note(text: str) -> None:
    """Print progress, or something that the user should know."""
    print(_printable(" ".join(text.splitlines()), sys.stderr), file=sys.stderr, flush=True)


def fail(message: str) -> NoReturn:
    note(f"Error: {message.strip()}")
    sys.exit(1)


def _printable(text: str, stream: Any) -> str:
    """Escape what would control the terminal, or what its encoding lacks."""
    text = "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)
    encoding = stream.encoding or "utf-8"  # a progress bar's stand-in for the stream has none
    return text.encode(encoding, "backslashreplace").decode(encoding)


class _NoteHandler(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        self.said: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        if (message := record.getMessage()) not in self.said:  # folds repeat their warnings
            self.said.add(message)
            note(message)


@contextmanager
def showing_notes() -> Iterator[None]:
    """Show the library's log messages and warnings as plain notes."""
    log, handler = logging.getLogger("polymargin"), _NoteHandler()
    log.setLevel(logging.INFO)
    log.addHandler(handler)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: log.warning(f"Warning: {message}")
            yield
    finally:
        log.removeHandler(handler)


@contextmanager
def announcing_compilation() -> Iterator[None]:
    """Explain the pause when Numba finds nothing in its cache."""
    from numba.core import event

    class Announcer(event.Listener):
        def on_start(self, _: Any) -> None:
            logging.getLogger("polymargin").info(
                "Compiling for this computer. This happens only the first time."
            )

        def on_end(self, _: Any) -> None:
            pass

    with event.install_listener("numba:compile", Announcer()):
        yield
