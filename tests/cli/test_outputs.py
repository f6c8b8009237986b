"""Standard output under another name, full disks and signals, each in a process of its own."""

import os
import signal
import subprocess
import sys
import time
from unittest import mock

import numpy as np
import onnx
import polars as pl
import pytest

from polymargin import LinearMarginClassifier, cli

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's devices")
COMMAND = [sys.executable, "-m", "polymargin"]
# The command line's `main` around the writer alone, so that the limit on files hits only that.
WRITE = """
import resource, sys, pathlib, numpy, polars
from polymargin import cli
from polymargin.tables.writing import write_table
block = polars.DataFrame(numpy.random.default_rng(0).random((2000, 2)))
cli.app = lambda *_, **__: write_table([block] * 4, pathlib.Path(sys.argv[1]), False)
resource.setrlimit(resource.RLIMIT_FSIZE, (int(sys.argv[2]),) * 2)
cli.main()
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("outputs")
    X = pl.DataFrame({"x": np.linspace(-1, 1, 20)})
    LinearMarginClassifier().fit(X, np.repeat(["a", "b"], 10)).save(folder / "model")
    (folder / "new.csv").write_text("x\n-1\n1\n")
    return folder


def run(arguments, folder, stdout):
    command = [*COMMAND, *arguments.split()]
    return subprocess.run(command, cwd=folder, stdout=stdout, stderr=subprocess.PIPE, text=True)


def test_dev_stdout_is_written_through_when_it_is_a_file(folder):
    with open(folder / "log", "w+") as log:
        print("earlier", file=log, flush=True)
        assert run("predict model new.csv -o /dev/stdout", folder, log).returncode == 0
        log.seek(0)
        assert log.read() == "earlier\nprediction\na\nb\n"


def test_no_message_joins_a_model_on_standard_output(folder):
    done = subprocess.run(
        [*COMMAND, "export", "model", "-o", "/dev/stdout"], cwd=folder, capture_output=True
    )
    assert onnx.load_from_string(done.stdout).SerializeToString() == done.stdout != b""


@pytest.mark.parametrize("arguments", ["predict model new.csv", "--version"])
def test_a_full_standard_output_gets_one_message(folder, monkeypatch, arguments):
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)
    with open("/dev/full", "w") as full:
        done = run(arguments, folder, full)
    assert done.returncode == 1
    assert done.stderr == "Error: standard output: No space left on device.\n"


@pytest.mark.parametrize("name", ["out.csv", "out.csv.gz", "out.parquet", "out.xlsx"])
@pytest.mark.parametrize("full", ["output", "every disk"])
def test_a_full_disk_gets_one_message_that_names_the_file(tmp_path, name, full):
    if full == "output":
        (tmp_path / name).symlink_to("/dev/full")
    command = [sys.executable, "-c", WRITE, name, "-1" if full == "output" else "20000"]
    environment = os.environ | {"TMPDIR": str(tmp_path)}
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    cause = "No space left on device" if full == "output" else "File too large"
    assert (done.returncode, done.stderr) == (1, f"Error: {name}: {cause}.\n")
    assert all(path.is_symlink() for path in tmp_path.iterdir())


def test_sigterm_leaves_no_part_behind(folder, tmp_path):
    command = [*COMMAND, "predict", folder / "model", "-", "-o", tmp_path / "out.parquet"]
    environment = os.environ | {"TMPDIR": str(tmp_path)}
    with subprocess.Popen(command, stdin=subprocess.PIPE, env=environment) as process:
        while len(os.listdir(tmp_path)) < 2 and process.poll() is None:
            time.sleep(0.05)
        time.sleep(0.1)
        process.terminate()
        assert process.wait(60) == 128 + signal.SIGTERM
    assert os.listdir(tmp_path) == []


def test_a_pattern_is_left_for_the_command_to_expand_on_windows_too():
    with mock.patch.object(cli, "app") as app:
        cli.main([])
    assert app.call_args.kwargs["windows_expand_args"] is False
    assert signal.getsignal(signal.SIGTERM) == signal.SIG_DFL
