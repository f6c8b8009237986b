"""Checking where a result will go, before any work is spent on it."""

import os
import sys
from contextlib import suppress
from pathlib import Path


def default_model_path(data: str) -> Path:
    """A file in the current folder that is named after the data."""
    stem = "model" if data == "-" else Path(Path(data).name.removesuffix(".gz")).stem
    return Path("model.polymargin" if "*" in stem else f"{stem}.polymargin")


def check_output(output: Path | None, *inputs: str | Path | None) -> None:
    """Refuse an output that cannot be written, or that is one of the inputs under any name.

    If it is standard output, all that the command prints goes to standard error from now on.
    """
    from polymargin.storage.atomic import open_descriptor

    if output is None:
        return
    descriptor = open_descriptor(output)
    if descriptor == 1 and not output.is_char_device():
        sys.stdout = sys.stderr
    if output.is_dir():
        raise ValueError(f"{output} is a folder. Give the name of a file to write.")
    if not output.parent.is_dir():
        raise ValueError(f"Cannot write {output}: there is no folder {output.parent}.")
    place = output if output.exists() else output.parent
    if descriptor is None and not os.access(place, os.W_OK):
        raise ValueError(f"Cannot write {output}: permission denied.")
    for path in filter(None, inputs if output.is_file() else ()):
        with suppress(OSError):  # an input that is not there is reported when it is read
            status = os.stat(sys.stdin.fileno() if path == "-" else path)
            if os.path.samestat(status, output.stat()):
                raise ValueError(f"{output} is also an input. Choose another name for the output.")
