"""Writing a file all at once or not at all."""

import errno
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Yield a binary file that takes the place of `path` only if the block finishes.

    A pipe, a device or a stream such as /dev/stdout is written to, not replaced.
    """
    descriptor = open_descriptor(path)
    with naming_full_disk(os.fspath(path)):
        if descriptor is not None:  # opening it anew would lose its position, or its `>>`
            with open(descriptor, "wb", closefd=False) as stream:
                yield stream
        elif os.path.exists(path) and not os.path.isfile(path):
            with open(path, "wb") as device:
                yield device
        else:
            with _draft_of(path) as draft:
                yield draft


def open_descriptor(path: str | os.PathLike[str]) -> int | None:
    """The descriptor by which this process has `path` open: an output stream, or N in /dev/fd/N."""
    name = Path(path).name
    numbered = [int(name)] if name.isdecimal() and Path(path).parent.name == "fd" else []
    for descriptor in (*numbered, 1, 2):
        with suppress(OSError):
            if os.path.samestat(os.stat(path), os.fstat(descriptor)):
                return descriptor
    return None


@contextmanager
def naming_full_disk(name: str) -> Iterator[None]:
    """Say what was being written when the disk filled up, which a failed `write` does not."""
    try:
        yield
    except OSError as error:
        if error.errno in _NO_ROOM and error.filename is None:
            error.filename = name
        raise


@contextmanager
def _draft_of(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    target = Path(path).resolve()
    draft = target.with_name(f".{os.urandom(8).hex()}.part")
    try:
        with open(draft, "xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, target)
    except OSError as error:
        if error.filename == str(draft):
            error.filename = os.fspath(path)
        raise
    finally:
        draft.unlink(missing_ok=True)
