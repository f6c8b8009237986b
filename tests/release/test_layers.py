"""Imports point down the layers of docs/architecture.md."""

import ast
import subprocess
import sys
from importlib.util import resolve_name
from pathlib import Path

import pytest

import polymargin

LAYERS = [
    "extras limits runtime version",
    "storage",
    "losses",
    "tables",
    "features theory",
    "datasets validation",
    "boosting linear",
    "kernel",  # a linear machine on a factor of the kernel matrix
    "stacking",
    "blending",
    "estimators",
    "explanations export plots",
    "dask report",
    "cli",
    "__init__ __main__",
]
LEVEL = {name: level for level, names in enumerate(LAYERS) for name in names.split()}
ROOT = Path(polymargin.__file__).parent


def imported_parts(code, package):
    """The parts of polymargin that `code` imports. The package itself is `__init__`."""
    for node in ast.walk(ast.parse(code)):
        if isinstance(node, ast.Import):
            names = [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            names = [f"{module}.{alias.name}" for alias in node.names]
        else:
            continue
        for top, part, *_ in (f"{name}.__init__".split(".") for name in names):
            if top == "polymargin":
                yield part if any(ROOT.glob(part)) or any(ROOT.glob(f"{part}.py")) else "__init__"


def test_imports_point_down():
    upward = []
    for path in sorted(ROOT.rglob("*.py")):
        parts = path.relative_to(ROOT.parent).parts
        own = parts[1].removesuffix(".py")
        for part in set(imported_parts(path.read_text("utf-8"), ".".join(parts[:-1]))) - {own}:
            if LEVEL[part] >= LEVEL[own] or (own, part) == ("kernel", "boosting"):
                upward.append(f"{'/'.join(parts)} imports {part}")
    assert not upward, "\n".join(upward)


@pytest.mark.parametrize(
    ("code", "parts"),
    [
        ("import polymargin", ["__init__"]),
        ("import os, polymargin.cli.commands as commands", ["cli"]),
        ("from polymargin import load, plots", ["__init__", "plots"]),
        ("def late():\n    from ..cli import main", ["cli"]),
        ("'''\nimport polymargin.cli\n'''", []),
    ],
)
def test_every_form_of_import_is_seen(code, parts):
    assert list(imported_parts(code, "polymargin.losses")) == parts


def test_importing_the_package_loads_nothing_heavy():
    code = "import sys, polymargin; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.parametrize(
    ("module", "library", "extra"),
    [("plots", "matplotlib", "plots"), ("export", "onnx", "onnx"), ("dask", "dask", "dask")],
)
def test_a_missing_extra_names_its_install_command(module, library, extra):
    code = f"import sys; sys.modules['{library}'] = None; import polymargin.{module}"
    error = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr
    assert f"pip install '.[{extra}]'" in error
