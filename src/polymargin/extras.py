"""Optional dependencies."""

from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Turn a failed import in the block into one that names the install command."""
    try:
        yield
    except ImportError as error:
        raise ImportError(
            f"This needs polymargin's '{extra}' extra ({error}). "
            f"In the polymargin source folder, run: pip install '.[{extra}]'"
        ) from error
