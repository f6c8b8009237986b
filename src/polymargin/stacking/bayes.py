"""Two machines made from counts, whose mistakes on text differ from those of a margin machine.

Multinomial naive Bayes uses every feature. The keyword machine uses only those that a G-test ties
to a class, so one deciding word is not drowned by a long text. Both are linear too, so a mixture
of all three costs no more to keep or to predict with than one.
"""

import numpy as np

from polymargin.linear.products import RowMatrix
from polymargin.runtime import simd
from polymargin.runtime.jit import lean_kernel
from polymargin.stacking.ascent import Problem

_SMOOTHING = 0.002  # in units of TF-IDF, for a class of average size
_SIGNIFICANT = 8.0  # a log-likelihood ratio that about one feature in 30,000 passes by chance
_UNIT = 0.1  # which brings the scores to about the size of a margin machine's


def counting_machines(problem: Problem, rows: np.ndarray) -> list[np.ndarray]:
    """Return the coefficients of naive Bayes and of the keywords, each shaped as `Ascent.W`."""
    shape = problem.width + 1, simd.padded(problem.n_classes)
    bayes, keywords = simd.aligned_zeros(shape), simd.aligned_zeros(shape)
    totals, frequencies = np.zeros(shape[1]), np.zeros(shape[0], np.float32)
    _count(problem.matrix, problem.y, problem.weights, rows, bayes, frequencies, totals)
    _find_keywords(bayes, frequencies, totals / (totals.sum() or 1), keywords)
    usual = totals.sum() / problem.n_classes
    bayes *= np.divide(usual / _SMOOTHING, totals, out=totals, where=totals > 0).astype(np.float32)
    bayes += 1
    np.log(bayes, out=bayes)
    bayes *= _UNIT
    return [bayes, keywords]


@lean_kernel
def _count(
    matrix: RowMatrix,
    y: np.ndarray,
    weights: np.ndarray,
    rows: np.ndarray,
    sums: np.ndarray,
    frequencies: np.ndarray,
    totals: np.ndarray,
) -> None:
    """Add up each feature's values in each class, its rows, and each class's values."""
    values, indices, starts = matrix
    for i in rows:
        total = 0.0
        for k in range(starts[i], starts[i + 1]):
            feature = indices[k] if len(indices) else k - starts[i]
            sums[feature, y[i]] += weights[i] * values[k]
            frequencies[feature] += values[k] > 0
            total += values[k]
        totals[y[i]] += weights[i] * total


@lean_kernel
def _find_keywords(
    sums: np.ndarray, frequencies: np.ndarray, shares: np.ndarray, keywords: np.ndarray
) -> None:
    """Let a feature of its usual value add the logarithm of its excess in a class, shrunk."""
    for feature in range(len(sums)):
        if frequencies[feature] < 2:
            continue
        usual_value = 0.0
        for j in range(len(shares)):
            usual_value += sums[feature, j]
        usual_value /= frequencies[feature]
        for j in range(len(shares)):
            expected = shares[j] * frequencies[feature]
            if sums[feature, j] > (expected + 1) * usual_value:
                found = sums[feature, j] / usual_value
                excess = np.log(found / expected)
                evidence = found * excess - (found - expected)
                if evidence > _SIGNIFICANT:
                    shrunk = (1 - _SIGNIFICANT / evidence) * excess
                    keywords[feature, j] = _UNIT * shrunk / max(usual_value, 1e-3)
