import logging

import pytest

from polymargin.tables.options import ReadOptions, Roles
from polymargin.tables.training import read_training_file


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
        return read(f"x{separator}label\n" + "".join(rows), roles, **options).data.X["x"].to_list()

    return read_column
