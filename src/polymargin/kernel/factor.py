"""Randomly pivoted Cholesky: features F with F F' = K, or as near as their number allows.

Each round draws landmarks in proportion to the part of their kernel value that F does not explain
yet, and adds a feature for each. See Chen, Epperly, Tropp and Webber (2022).
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from polymargin.features import Matrix
from polymargin.kernel.functions import Kernel
from polymargin.runtime.threads import run_tasks, slices

_LANDMARKS_PER_ROUND = 192
_ROWS_PER_TASK = 1024
_MAX_EXACT_ROWS = 5000
_USUAL_RANK = 3072
_MAX_BYTES = 1.5 * 2**30
_MAX_DOUBLE_ROWS = 900  # above this, the RBF kernel's features are in single precision


class Factor(NamedTuple):
    """`features` is a feature of ones, then F; `F[landmarks]` is lower triangular."""

    features: np.ndarray
    landmarks: np.ndarray
    unexplained: float  # the share of the kernel matrix's weighted trace that F leaves out


def factorise(
    kernel: Kernel,
    rows: Matrix,
    as_landmarks: Matrix,
    weights: np.ndarray,
    max_rank: int | None,
    rng: np.random.Generator,
    threads: int,
) -> Factor:
    """Factor the kernel matrix of `rows`, until it is exact or has `max_rank` features."""
    n_rows = len(weights)
    is_single = kernel.function == "rbf" and n_rows > _MAX_DOUBLE_ROWS
    dtype = np.dtype(np.float32 if is_single else np.float64)
    affordable = max(int(_MAX_BYTES / (n_rows * dtype.itemsize)), _LANDMARKS_PER_ROUND)
    usual = n_rows if n_rows <= _MAX_EXACT_ROWS else min(_USUAL_RANK, affordable)
    max_rank = min(n_rows, max_rank or usual)
    features = np.empty((n_rows, 1 + max_rank), dtype)
    for block in slices(n_rows, _ROWS_PER_TASK):  # fresh memory is slow, and Ctrl-C must be heard
        features[block, 0] = 1
    F, landmarks = features[:, 1:], np.empty(0, np.intp)
    diagonal = kernel.diagonal(rows, as_landmarks)
    residuals = diagonal.copy()
    noise = (1e-4 if is_single else 1e-13) * np.abs(diagonal)

    while (rank := len(landmarks)) < max_rank:
        candidates = np.flatnonzero(residuals > noise)
        # A race of exponential clocks, in logarithms, samples in proportion, without replacement.
        clocks = -rng.gumbel(size=len(candidates)) - np.log(weights[candidates])
        clocks -= np.log(residuals[candidates])
        drawn = candidates[np.argsort(clocks)[: min(_LANDMARKS_PER_ROUND, max_rank - rank)]]
        if not len(drawn):
            break
        known = F[drawn, :rank].astype(np.float64)
        schur = kernel(rows[drawn], as_landmarks[drawn]) - known @ known.T
        # Near-duplicates of other draws would make the solve unstable; they can be drawn again.
        tolerance = max(1e-3 * schur.diagonal().max(), noise[drawn].min())
        root, order, n_new, _ = lapack.dpstrf(schur, tol=tolerance, lower=True)
        residuals[drawn] = np.minimum(residuals[drawn], schur.diagonal())
        if n_new:
            new = drawn[order[:n_new] - 1]
            _add_features(kernel, rows, as_landmarks[new], F, new, rank, root, residuals, threads)
            landmarks = np.concatenate([landmarks, new])
            residuals[new] = 0
        else:
            residuals[drawn] = 0
        _require_positive(residuals, diagonal)

    unexplained = weights @ np.where(residuals > noise, residuals, 0) / (weights @ diagonal or 1)
    return Factor(_leading_features(features, 1 + len(landmarks)), landmarks, float(unexplained))


def _add_features(
    kernel: Kernel,
    rows: Matrix,
    landmarks: Matrix,
    F: np.ndarray,
    positions: np.ndarray,
    rank: int,
    root: np.ndarray,
    residuals: np.ndarray,
    threads: int,
) -> None:
    n_new = len(positions)
    inverse = lapack.dtrtri(np.tril(root[:n_new, :n_new]), lower=True)[0].T.astype(F.dtype)
    known = F[positions, :rank]

    def extend(block: slice) -> None:
        unexplained = kernel(rows[block], landmarks).astype(F.dtype, copy=False)
        unexplained -= F[block, :rank] @ known.T
        F[block, rank : rank + n_new] = added = unexplained @ inverse
        residuals[block] -= np.einsum("ij,ij->i", added, added)

    run_tasks(extend, slices(len(F), _ROWS_PER_TASK), threads)


def _require_positive(residuals: np.ndarray, diagonal: np.ndarray) -> None:
    if residuals.min() < -1e-2 * np.abs(diagonal).max():
        raise ValueError("The kernel matrix must be symmetric and positive semi-definite.")


def _leading_features(matrix: np.ndarray, width: int) -> np.ndarray:
    """Return `matrix[:, :width]`, packed at the start of its own memory to spare a copy."""
    packed = matrix.reshape(-1)[: len(matrix) * width].reshape(-1, width)
    if width < matrix.shape[1]:
        for block in slices(len(matrix), _ROWS_PER_TASK):
            packed[block] = matrix[block, :width]
    return packed
