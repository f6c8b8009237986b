"""Imports point down the layers of docs/architecture.md."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

import polymargin

LAYERS = [
    "extras limits runtime",
    "storage",
    "losses",
    "features theory",
    "validation",
    "boosting linear",
    "kernel",  # a linear machine on a factor of the kernel matrix
    "estimators",
    "explanations export plots tables",
    "dask report",
    "cli",
    "__init__ __main__",
]
LEVEL = {name: level for level, names in enumerate(LAYERS) for name in names.split()}
ROOT = Path(polymargin.__file__).parent


def test_imports_point_down():
    for path in ROOT.rglob("*.py"):
        own = path.relative_to(ROOT).parts[0].removesuffix(".py")
        imported = set(re.findall(r"^\s*(?:from|import) polymargin\.(\w+)", path.read_text(), re.M))
        assert all(LEVEL[name] < LEVEL[own] for name in imported - {own}), path
        assert own != "kernel" or "boosting" not in imported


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
