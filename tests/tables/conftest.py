import datetime as dt
import logging
import math

import polars as pl
import pytest

from polymargin.datasets.training import read_training_file
from polymargin.features import Encoded
from polymargin.tables.options import ReadOptions, Roles


def decoded(X, position):
    """Turn a column's first feature back into numbers, levels or dates."""
    values, kind = X.matrix[:, X.schema.starts[position]].tolist(), X.schema.encoder(position).kind
    decode = {
        "number": float,
        "category": lambda code: X.schema.levels[position][int(code)],
        "date": lambda seconds: dt.datetime(1970, 1, 1) + dt.timedelta(seconds=seconds),
    }[kind]
    return [None if math.isnan(value) else decode(value) for value in values]


@pytest.fixture(autouse=True)
def readable_rows(monkeypatch):
    """Let tests look at encoded rows as at a frame."""

    def rows(X):
        return list(zip(*(decoded(X, at) for at in range(X.schema.n_columns)), strict=True))

    def column(X, key, take=Encoded.__getitem__):
        if not isinstance(key, str):
            return take(X, key)
        return pl.Series(decoded(X, X.schema.names.index(key)))

    monkeypatch.setattr(Encoded, "rows", rows, raising=False)
    monkeypatch.setattr(Encoded, "columns", property(lambda X: X.schema.names), raising=False)
    monkeypatch.setattr(Encoded, "__getitem__", column)


@pytest.fixture
def write(tmp_path):
    """Write text or bytes to a file, and return its path."""

    def write(content, name="data.csv"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return str(tmp_path / name)

    return write


@pytest.fixture
def read(write, caplog):
    """Read text or bytes as a training file whose target is `label`."""
    caplog.set_level(logging.INFO, "polymargin")

    def read(content, roles=None, **options):
        return read_training_file(write(content), roles or Roles("label"), ReadOptions(**options))

    return read


@pytest.fixture
def read_column(read):
    """Read cells as the only feature, `x`, of a file."""

    def read_column(cells, separator=",", roles=None, **options):
        rows = (f'"{cell}"{separator}{"ab"[row % 2]}\n' for row, cell in enumerate(cells))
        X = read(f"x{separator}label\n" + "".join(rows), roles, **options).data.X
        return [value for (value,) in X.rows()]

    return read_column
