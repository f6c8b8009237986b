import subprocess
import sys
from pathlib import Path

import pytest

TRAIN = "train penguins.csv -t species"


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("train absent.csv -t species", "absent.csv: No such file"),
        ("train penguins.csv", "with --target. There are: 'species', 'island'"),
        ("train penguins.csv -t speceis", "Did you mean 'species'?"),
        (f"{TRAIN} --ignore ilsand", "Did you mean 'island'?"),
        (f"{TRAIN} --weight sex", "'male' in row 2"),
        (f"{TRAIN} --loss coherance", "Did you mean 'coherence'?"),
        (f"{TRAIN} --set learning_rat=1", "Did you mean 'learning_rate'?"),
        (f"{TRAIN} --set temperature=-1", "'temperature' parameter"),
        (f"{TRAIN} --set temperature", "NAME=VALUE"),
        (f"{TRAIN} -o nowhere/model", "there is no folder nowhere"),
        (f"{TRAIN} -o .", "is a folder"),
        ("train penguins.csv -t bill_length_mm", "continuous"),
        ("predict penguins.csv model", "not a polymargin model"),
        ("predict model penguins.csv --keep yaer", "Did you mean 'year'?"),
        ("compare penguins.csv -t species --set gama=1", "no parameter 'gama'"),
    ],
)
def test_a_mistake_gives_one_message(run, line, message):
    result = run(line, 1)
    assert result.out == ""
    assert result.err.count("Error: ") == 1
    assert message in result.err.splitlines()[-1]


@pytest.mark.parametrize(
    "line",
    [
        f"{TRAIN} -o penguins.csv",
        f"{TRAIN} -o link",
        f"{TRAIN} --test model -o model",
        "predict model penguins.csv -o ./penguins.csv",
        "predict model penguins.csv -o model",
        "evaluate model penguins.csv --report link",
        "export model -o model",
    ],
)
def test_no_output_overwrites_an_input(run, line):
    Path("link").symlink_to("penguins.csv")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert "is also an input" in run(line, 1).err
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_a_hinge_model_has_no_probabilities(run):
    assert "log-loss" not in run(f"{TRAIN} --loss crammer_singer -o hinge").out
    assert "no probabilities" in run("predict hinge penguins.csv --proba", 1).err


def test_labels_cannot_control_the_terminal(run):
    Path("a.csv").write_text("x,y\n1,\x1b[2Ja\n2,b\n")
    run("train a.csv -t y")
    for line in ["info a.polymargin", "evaluate a.polymargin a.csv"]:
        assert "\\x1b[2Ja" in run(line).out


@pytest.mark.parametrize(
    ("module", "line", "extra"),
    [
        ("xlsxwriter", "predict model penguins.csv -o out.xlsx", "excel"),
        ("jinja2", "evaluate model penguins.csv --report out.html", "report"),
    ],
)
def test_a_missing_extra_names_its_install_command(run, monkeypatch, module, line, extra):
    monkeypatch.setitem(sys.modules, module, None)
    monkeypatch.delitem(sys.modules, "polymargin.report.page", raising=False)
    assert f"pip install '.[{extra}]'" in run(line, 1).err


@pytest.mark.parametrize(
    "command", ["", "train", "predict", "evaluate", "compare", "info", "export"]
)
def test_every_help_has_an_example(run, command):
    assert f"Example:\n    polymargin {command}" in run(f"{command} --help").out


def test_help_needs_nothing_heavy():
    code = "import sys, polymargin.cli; print({'numpy', 'polars'} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
