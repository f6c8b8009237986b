import contextlib
import io
import shlex
import sys
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

import polars as pl
import pytest

from polymargin.cli import main

PENGUINS = Path(__file__).parents[2] / "examples" / "penguins.csv"


@dataclass
class Result:
    code: int
    out: str
    err: str

    @property
    def table(self):
        return pl.read_csv(self.out.encode())


def run_command(line, code=0):
    """Run a command line in this process, and require its exit code."""
    out, err = (io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True) for _ in range(2))
    with mock.patch.multiple(sys, stdout=out, stderr=err), pytest.raises(SystemExit) as ending:
        main(shlex.split(line))
    result = Result(
        ending.value.code, out.buffer.getvalue().decode(), err.buffer.getvalue().decode()
    )
    assert result.code == code, result.err
    return result


@pytest.fixture(scope="session")
def penguin_model(tmp_path_factory):
    with contextlib.chdir(folder := tmp_path_factory.mktemp("model")):
        (folder / "penguins.csv").write_bytes(PENGUINS.read_bytes())
        run_command("train penguins.csv --target species")
    return (folder / "penguins.polymargin").read_bytes()


@pytest.fixture
def run(tmp_path, monkeypatch, penguin_model):
    """Run commands in a folder that holds penguins.csv and a `model` trained on it."""
    monkeypatch.chdir(tmp_path)
    Path("penguins.csv").write_bytes(PENGUINS.read_bytes())
    Path("model").write_bytes(penguin_model)
    return run_command


@pytest.fixture
def penguins():
    return pl.read_csv(PENGUINS, null_values="NA")
