"""LIBSVM (svmlight) files: a label, then index:value pairs."""

import io
import re
from collections.abc import Iterator

import numpy as np
import polars as pl
import scipy.sparse as sp

from polymargin.limits import MAX_FEATURES, check_limit
from polymargin.tables.source import Source, explained
from polymargin.tables.spelling import quote
from polymargin.tables.table import Table

LABEL = "label"

_RECORD = re.compile(rb"\s*[^#\s]")


def read_libsvm(source: Source) -> Iterator[tuple[sp.csr_array, Table]]:
    """Yield blocks of features, whose column j is index j, with a table of their labels."""
    first_row = 1
    with explained(source.name):
        for block in map(str.encode, source.blocks):
            lines = list(enumerate(io.BytesIO(block), first_row))
            first_row += len(lines)
            try:
                X, labels = _parse(block)
            except (ValueError, OverflowError):
                raise _first_fault(lines) from None
            check_limit(X.shape[1], MAX_FEATURES, "features")
            rows = pl.Series([row for row, line in lines if _RECORD.match(line)], dtype=pl.Int64)
            yield X, Table(source.name, [LABEL], pl.DataFrame({"0": labels}), rows)


def _parse(data: bytes) -> tuple[sp.csr_array, np.ndarray]:
    from sklearn.datasets import load_svmlight_file  # slow to import, and other formats do without

    X, labels = load_svmlight_file(io.BytesIO(data), zero_based=True)
    if np.isinf(X.data).any() or not np.isfinite(labels).all():
        raise ValueError("infinite value")
    return sp.csr_array(X), labels


def _first_fault(lines: list[tuple[int, bytes]]) -> ValueError:
    """Find by bisection the line that the parser refuses, since its message names none."""
    while len(lines) > 1:
        middle = len(lines) // 2
        try:
            _parse(b"".join(line for _, line in lines[:middle]))
            lines = lines[middle:]
        except (ValueError, OverflowError):
            lines = lines[:middle]
    row, line = lines[0]
    return ValueError(
        f"row {row} is not a numeric label followed by index:value pairs, with rising indices "
        "and finite values: "
        f"{quote(line.decode(errors='replace').strip())}"
    )


def select_indices(X: sp.csr_array, first_index: int, n_features: int) -> sp.csr_array:
    """The features that training had. It learned nothing about others, so they are dropped."""
    X.resize((X.shape[0], first_index + n_features))
    return X[:, first_index:] if first_index else X
