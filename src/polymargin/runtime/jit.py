"""The one way in which this package compiles a function."""

from collections.abc import Callable
from typing import Any

import numba

_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}


def kernel(function: Callable[..., Any], **options: Any) -> Any:
    """Compile `function` on first use, cached on disk and free of the interpreter lock.

    Kernels are serial; `threads.run_tasks` runs several at once. They check no bounds.
    """
    try:
        return numba.njit(cache=True, **_OPTIONS, **options)(function)
    except RuntimeError:  # Numba found no writable cache folder
        return numba.njit(**_OPTIONS, **options)(function)


def lean_kernel(function: Callable[..., Any]) -> Any:
    """Compile a kernel that allocates nothing, and so need not count references to its arrays."""
    return kernel(function, _nrt=False)


def subkernel(function: Callable[..., Any]) -> Any:
    """Compile a function that only kernels call.

    It needs no Python entry point, which is most of the compile time of a small function.
    """
    return numba.njit(no_cpython_wrapper=True, **_OPTIONS)(function)  # type: ignore[call-overload]
