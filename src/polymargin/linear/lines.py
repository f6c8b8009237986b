"""Dense and sparse matrices as one thing for kernels: a sequence of rows."""

from typing import NamedTuple

import numpy as np

from polymargin.features import Matrix
from polymargin.runtime import simd
from polymargin.runtime.jit import kernel, subkernel


class Lines(NamedTuple):
    """Compressed sparse rows. Dense rows store every value, and so no `indices`."""

    values: np.ndarray
    indices: np.ndarray
    starts: np.ndarray


def lines_of(X: Matrix) -> Lines:
    """View the rows of `X` as `Lines`."""
    if isinstance(X, np.ndarray):
        return Lines(X.ravel(), np.empty(0, np.uint32), np.arange(len(X) + 1) * X.shape[1])
    # Unsigned indices spare kernels the test for negative ones.
    indices = X.indices.astype(np.int32, copy=False).view(np.uint32)
    return Lines(X.data, indices, X.indptr.astype(np.intp))


def times(X: Matrix, W: np.ndarray) -> np.ndarray:
    """Return X W in float64."""
    if isinstance(X, np.ndarray):
        return (X @ W.astype(X.dtype, copy=False)).astype(np.float64, copy=False)
    product = np.empty((X.shape[0], W.shape[1]))
    _sparse_times(lines_of(X), np.ascontiguousarray(W), product)
    return product


def transposed_times(X: Matrix, G: np.ndarray) -> np.ndarray:
    """Return X' G in float64."""
    if isinstance(X, np.ndarray):
        return np.ascontiguousarray((G.astype(X.dtype, copy=False).T @ X).T, np.float64)
    product = np.zeros((X.shape[1], G.shape[1]))
    _sparse_transposed_times(lines_of(X), np.ascontiguousarray(G), product)
    return product


def squared(X: Matrix) -> Matrix:
    """Square each entry."""
    if isinstance(X, np.ndarray):
        return X * X
    return type(X)((X.data * X.data, X.indices, X.indptr), X.shape)


@subkernel
def line_times(lines: Lines, i: int, W: np.ndarray, out: np.ndarray, row: int) -> None:
    """Set `out[row]` to x_i W."""
    values, indices, starts = lines
    start, is_sparse = starts[i], len(indices) > 0
    for j in range(0, W.shape[1], 2 * simd.WIDTH):
        low = high = simd.filled(W, 0)
        n_low, n_high = W.shape[1] - j, W.shape[1] - j - simd.WIDTH
        for k in range(start, starts[i + 1]):
            feature = np.intp(indices[np.uintp(k)]) if is_sparse else k - start
            low += simd.load_some(W, (feature, j), n_low, 0) * values[np.uintp(k)]
            if n_high > 0:
                high += (
                    simd.load_some(W, (feature, j + simd.WIDTH), n_high, 0) * values[np.uintp(k)]
                )
        simd.store_some(out, (row, j), n_low, low)
        if n_high > 0:
            simd.store_some(out, (row, j + simd.WIDTH), n_high, high)


@subkernel
def add_outer(lines: Lines, i: int, G: np.ndarray, row: int, W: np.ndarray) -> None:
    """Add the outer product of x_i and `G[row]` to W."""
    values, indices, starts = lines
    start, is_sparse = starts[i], len(indices) > 0
    for j in range(0, W.shape[1], simd.WIDTH):
        count = W.shape[1] - j
        factors = simd.load_some(G, (row, j), count, 0)
        for k in range(start, starts[i + 1]):
            feature = np.intp(indices[np.uintp(k)]) if is_sparse else k - start
            before = simd.load_some(W, (feature, j), count, 0)
            simd.store_some(W, (feature, j), count, before + factors * values[np.uintp(k)])


@kernel
def _sparse_times(lines: Lines, W: np.ndarray, out: np.ndarray) -> None:
    for i in range(len(out)):
        line_times(lines, i, W, out, i)


@kernel
def _sparse_transposed_times(lines: Lines, G: np.ndarray, out: np.ndarray) -> None:
    for i in range(len(G)):
        add_outer(lines, i, G, i, out)
