"""The cache of compiled kernels, in a small package that has our `jit` module."""

import errno
import importlib
import shutil
import sys
from unittest import mock

import numba
import pytest

from polymargin.runtime import jit

CALLER = """
from toy.callee import step
from toy.runtime.jit import kernel
@kernel
def advance(x):
    return x + step()
"""
CALLEE = """
from toy.runtime.jit import subkernel
@subkernel
def step():
    return {}
"""


@pytest.fixture
def package(tmp_path, monkeypatch):
    (tmp_path / "toy/runtime").mkdir(parents=True)
    shutil.copy(jit.__file__, tmp_path / "toy/runtime")
    (tmp_path / "toy/caller.py").write_text(CALLER)
    (tmp_path / "toy/callee.py").write_text(CALLEE.format(1))
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(numba.config, "CACHE_DIR", "")
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    return tmp_path / "toy"


def run(x=10):
    """What a new process would get, and whether it would find it in the cache."""
    try:
        advance = importlib.import_module("toy.caller").advance
        return advance(x), bool(advance.stats.cache_hits)
    finally:
        for name in [name for name in sys.modules if name.partition(".")[0] == "toy"]:
            del sys.modules[name]


def test_an_upgrade_of_another_file_replaces_the_cache(package):
    assert [run(), run()] == [(11, False), (11, True)]
    (package / "callee.py").write_text(CALLEE.format(2))
    assert [run(), run()] == [(12, False), (12, True)]
    assert sorted(path.suffix for path in package.glob("__pycache__/*")) == [".nbc", ".nbi"]


@pytest.mark.parametrize("suffix", ["nbc", "nbi"])
@pytest.mark.parametrize("size", [0, 100])
def test_a_damaged_cache_is_mended(package, suffix, size):
    run()
    [path] = package.glob(f"__pycache__/*.{suffix}")
    path.write_bytes(path.read_bytes()[:size])
    assert [run(), run()] == [(11, False), (11, True)]


@pytest.mark.parametrize("step", ["_save_index", "_save_data"])
def test_a_full_disk_only_loses_the_cache(package, step):
    full = OSError(errno.ENOSPC, "No space left on device")
    run(0.5)
    next(package.glob("__pycache__/*.nbi")).unlink()  # leaves code for another type behind
    with mock.patch(f"numba.core.caching.IndexDataCacheFile.{step}", side_effect=full):
        assert run() == (11, False)
    assert [run(), run()] == [(11, False), (11, True)]
