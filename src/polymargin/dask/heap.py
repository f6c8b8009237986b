"""Letting a worker reuse its temporary arrays.

Dask starts workers with MALLOC_TRIM_THRESHOLD_, under which glibc maps each array of more than
128 KiB afresh and unmaps it when it is freed. The page faults triple the cost of a gradient pass.
"""

import ctypes
import os
import platform
import weakref

_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3  # from malloc.h
_USUAL_MMAP_BYTES, _MMAP_BYTES, _TRIM_BYTES = 2**17, 2**23, 2**25


def keep_freed_memory(owner: object) -> None:
    """Have the process keep up to 32 MiB of freed memory in each heap while `owner` lives."""
    threshold = os.environ.get("MALLOC_TRIM_THRESHOLD_", "")
    if threshold.isdigit() and platform.libc_ver()[0] == "glibc":
        _set_thresholds(_MMAP_BYTES, _TRIM_BYTES)
        weakref.finalize(owner, _set_thresholds, _USUAL_MMAP_BYTES, int(threshold))


def _set_thresholds(mmap_bytes: int, trim_bytes: int) -> None:
    mallopt = ctypes.CDLL(None).mallopt
    mallopt(_MMAP_THRESHOLD, mmap_bytes)
    mallopt(_TRIM_THRESHOLD, trim_bytes)
