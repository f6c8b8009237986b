"""Random numbers computed from keys, so that no order of work changes them."""

import numpy as np

from polymargin.runtime.jit import subkernel

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_MULTIPLIER = np.uint64(0xBF58476D1CE4E5B9)


@subkernel
def mix(key: int, index: int) -> int:
    """Derive the key of item `index` from its parent's key."""
    bits = (np.uint64(key) + np.uint64(index)) * _GOLDEN
    bits = (bits ^ (bits >> np.uint64(31))) * _MULTIPLIER
    return np.int64(bits ^ (bits >> np.uint64(29)))  # type: ignore[return-value]


@subkernel
def uniform(key: int, index: int) -> float:
    """Return the draw in [0, 1) of item `index`."""
    return (mix(key, index) >> 32 & 0xFFFFFF) * 2.0**-24
