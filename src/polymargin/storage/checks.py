"""What a stored record demands of its arrays, which go on to kernels that check no bounds."""

from typing import Any

import numpy as np


def check_array(array: Any, name: str, dtype: Any, shape: tuple[int | None, ...]) -> None:
    """Require an array of this dtype and shape (None is any length), finite if it holds floats."""
    if not (
        isinstance(array, np.ndarray)
        and array.dtype == dtype
        and array.ndim == len(shape)
        and all(wanted in (None, found) for wanted, found in zip(shape, array.shape, strict=True))
    ):
        raise ValueError(f"{name} must be a {np.dtype(dtype)} array of shape {shape}")
    if array.dtype.kind == "f" and not np.isfinite(array).all():
        raise ValueError(f"{name} must be finite")


def check_indices(indices: np.ndarray, name: str, stop: Any, start: int = 0) -> None:
    """Require `start <= indices < stop`, where `stop` is a number or one bound for each index."""
    if not ((indices >= start) & (indices < stop)).all():
        raise ValueError(f"{name} is out of range")
