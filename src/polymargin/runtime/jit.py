"""The one way in which this package compiles a function."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import CompileResultCacheImpl, FunctionCache

_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}


def kernel(function: Callable[..., Any], **options: Any) -> Any:
    """Compile `function` on first use, cached on disk and free of the interpreter lock.

    Kernels are serial; `threads.run_tasks` runs several at once. They check no bounds.
    """
    compiled = numba.njit(**_OPTIONS, **options)(function)
    with suppress(RuntimeError):  # Numba found no writable cache folder
        compiled._cache = _PackageCache(function)  # where `cache=True` would put Numba's own
    return compiled


def lean_kernel(function: Callable[..., Any]) -> Any:
    """Compile a kernel that allocates nothing, and so need not count references to its arrays."""
    return kernel(function, _nrt=False)


def subkernel(function: Callable[..., Any]) -> Any:
    """Compile a function that only kernels call.

    It needs no Python entry point, which is most of the compile time of a small function.
    """
    return numba.njit(no_cpython_wrapper=True, **_OPTIONS)(function)  # type: ignore[call-overload]


@cache
def _package_prefix() -> str:
    """A digest of all our source, with which the name of each cache file starts.

    Numba watches only a kernel's own file, but compiles in the functions and constants of others.
    """
    digest = hashlib.sha256()
    for path in sorted(Path(__file__).parents[1].rglob("[!.]*.py")):
        digest.update(path.read_bytes())
    return digest.hexdigest()[:12] + "-"


class _PrefixedFiles(CompileResultCacheImpl):
    def get_filename_base(self, fullname: str, abiflags: str) -> str:
        return _package_prefix() + super().get_filename_base(fullname, abiflags)


class _PackageCache(FunctionCache):
    """A cache whose faults cost only the time to compile again."""

    _impl_class = _PrefixedFiles

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        try:
            return super().load_overload(sig, target_context)
        except Exception:  # a damaged pickle can raise anything
            self._forget()
            return None

    def save_overload(self, sig: Any, data: Any) -> None:
        self._remove(lambda name: not name.startswith(_package_prefix()))  # of other versions
        try:
            super().save_overload(sig, data)
        except Exception:  # a full disk, or a damaged index that we may not remove
            self._forget()  # the index is written first, and may now name the wrong file

    def _forget(self) -> None:
        self._remove(lambda name: name.startswith(self._impl.filename_base + "."))

    def _remove(self, is_chosen: Callable[[str], bool]) -> None:
        # Numba gives each source folder of each installation a cache folder of its own.
        for path in Path(self.cache_path).glob("*.nb[ci]"):
            if is_chosen(path.name):
                with suppress(OSError):
                    path.unlink()
