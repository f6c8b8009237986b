"""Multinomial naive Bayes, whose mistakes on text differ from those of a margin machine.

It is linear too, so a mixture of the two costs no more to keep or to predict with than one.
"""

import numpy as np

from polymargin.linear.products import RowMatrix
from polymargin.runtime import simd
from polymargin.runtime.jit import lean_kernel
from polymargin.stacking.ascent import Problem

_SMOOTHING = 0.002  # in units of TF-IDF, for a class of average size
_UNIT = 0.1  # which brings the scores to about the size of a margin machine's


def naive_bayes(problem: Problem, rows: np.ndarray) -> np.ndarray:
    """Return centred logarithms of each feature's share in each class, shaped as `Ascent.W`."""
    W = simd.aligned_zeros((problem.width + 1, simd.padded(problem.n_classes)))
    totals = np.zeros(W.shape[1])
    _count(problem.matrix, problem.y, problem.weights, rows, W, totals)
    usual = totals.sum() / problem.n_classes
    W *= np.divide(usual / _SMOOTHING, totals, out=totals, where=totals > 0).astype(np.float32)
    W += 1
    np.log(W, out=W)
    W -= np.einsum("ij->i", W)[:, None] / problem.n_classes
    W *= _UNIT
    return W


@lean_kernel
def _count(
    matrix: RowMatrix,
    y: np.ndarray,
    weights: np.ndarray,
    rows: np.ndarray,
    counts: np.ndarray,
    totals: np.ndarray,
) -> None:
    values, indices, starts = matrix
    for i in rows:
        total = 0.0
        for k in range(starts[i], starts[i + 1]):
            counts[indices[k] if len(indices) else k - starts[i], y[i]] += weights[i] * values[k]
            total += values[k]
        totals[y[i]] += weights[i] * total
