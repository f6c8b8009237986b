"""Dense and sparse matrices as one thing for kernels: a sequence of rows."""

from typing import NamedTuple

import numpy as np

from polymargin.features import Matrix
from polymargin.runtime import simd
from polymargin.runtime.jit import kernel, subkernel

_LOOKAHEAD = np.uintp(12)


class RowMatrix(NamedTuple):
    """Compressed sparse rows. Dense rows store every value, and so no `indices`."""

    values: np.ndarray
    indices: np.ndarray
    starts: np.ndarray


def as_row_matrix(X: Matrix) -> RowMatrix:
    """View the rows of `X` as `RowMatrix`."""
    if isinstance(X, np.ndarray):
        return RowMatrix(X.ravel(), np.empty(0, np.uint32), np.arange(len(X) + 1) * X.shape[1])
    # Unsigned indices spare kernels the test for negative ones.
    indices = X.indices.astype(np.int32, copy=False).view(np.uint32)
    return RowMatrix(X.data, indices, X.indptr.astype(np.intp))


def times(X: Matrix, W: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
    """Return X W in float64."""
    out = np.empty((X.shape[0], W.shape[1])) if out is None else out
    if not isinstance(X, np.ndarray):
        _sparse_times(as_row_matrix(X), np.ascontiguousarray(W), out)
    elif X.strides[0] < X.strides[1]:  # BLAS is faster when it reads X along its storage
        out[:] = (W.astype(X.dtype, copy=False).T @ X.T).T
    else:
        np.matmul(X, W.astype(X.dtype, copy=False), out=out)
    return out


def transposed(X: Matrix) -> Matrix:
    """Return X'. Sparse rows are rebuilt, as gathering from them is far faster than scattering."""
    return X.T if isinstance(X, np.ndarray) else X.T.tocsr()


def squared(X: Matrix) -> Matrix:
    """Square each entry."""
    if isinstance(X, np.ndarray):
        return X * X
    return type(X)((X.data * X.data, X.indices, X.indptr), X.shape)


@subkernel
def row_dot(matrix: RowMatrix, i: int, vector: np.ndarray) -> float:
    """Return x_i . vector."""
    values, indices, starts = matrix
    start, length = starts[i], starts[i + 1] - starts[i]
    if len(indices):
        total = 0.0
        for k in range(np.uintp(start), np.uintp(start + length)):
            total += values[k] * vector[indices[k]]
        return total
    whole = (length - 1) // simd.WIDTH * simd.WIDTH
    sums = simd.load_some(values, (start + whole,), length - whole, 0)
    sums *= simd.load_some(vector, (whole,), length - whole, 0)
    for k in range(0, whole, simd.WIDTH):
        sums += simd.load(values, (start + k,)) * simd.load(vector, (k,))
    return simd.total(sums)


@subkernel
def row_times(matrix: RowMatrix, i: int, W: np.ndarray, out: np.ndarray, row: int) -> None:
    """Set `out[row]` to x_i W."""
    values, indices, starts = matrix
    start, stop = np.uintp(starts[i]), np.uintp(starts[i + 1])
    for j in range(0, W.shape[1], 2 * simd.WIDTH):
        low = high = simd.filled(W, 0)
        n_low, n_high = W.shape[1] - j, W.shape[1] - j - simd.WIDTH
        last = j + min(n_low, 2 * simd.WIDTH) - 1
        for k in range(start, stop):
            feature = np.uintp(indices[k]) if len(indices) else k - start
            if k + _LOOKAHEAD < stop and len(indices):
                ahead = indices[k + _LOOKAHEAD]
                simd.prefetch(W, (ahead, j))
                simd.prefetch(W, (ahead, (j + last) // 2))
                simd.prefetch(W, (ahead, last))
            low += simd.load_some(W, (feature, j), n_low, 0) * values[k]
            if n_high > 0:
                high += simd.load_some(W, (feature, j + simd.WIDTH), n_high, 0) * values[k]
        simd.store_some(out, (row, j), n_low, low)
        if n_high > 0:
            simd.store_some(out, (row, j + simd.WIDTH), n_high, high)


@subkernel
def add_outer(matrix: RowMatrix, i: int, factors: np.ndarray, W: np.ndarray) -> None:
    """Add the outer product of x_i and `factors` to W, which is padded to whole vectors."""
    values, indices, starts = matrix
    start, stop = np.uintp(starts[i]), np.uintp(starts[i + 1])
    for j in range(0, W.shape[1], simd.WIDTH):
        some = simd.load(factors, (j,))
        if simd.largest(simd.maximum(some, some * -1)) > 0:
            for k in range(start, stop):
                feature = np.uintp(indices[k]) if len(indices) else k - start
                simd.store(W, (feature, j), simd.load(W, (feature, j)) + some * values[k])


@kernel
def _sparse_times(matrix: RowMatrix, W: np.ndarray, out: np.ndarray) -> None:
    for i in range(len(out)):
        row_times(matrix, i, W, out, i)
