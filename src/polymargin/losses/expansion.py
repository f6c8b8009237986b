"""What exact solvers need from a loss: a smooth loss's Hessians, and a hinge loss's dual."""

from typing import NamedTuple

import numpy as np

from polymargin.runtime import simd
from polymargin.runtime.jit import kernel

LEAST_EXPONENT = -300.0  # products of two such exponentials are still normal numbers
_LINEAR_FROM = 40.0  # log(1 + exp(x)) equals x from here on


class Expansion(NamedTuple):
    """A weighted sum of losses to second order in the scores. Arrays have shape (n, m).

    Row i has the Hessian diag(a) - p q' - q p', with a, p and q from `diagonal`, `left`, `right`.
    """

    value: float
    gradient: np.ndarray
    diagonal: np.ndarray
    left: np.ndarray
    right: np.ndarray


class DualBox(NamedTuple):
    """A hinge loss as the maximum over G of G . (g + margins[c]), with lower[c] <= G <= upper[c].

    If the loss is shift-invariant, G must also sum to zero. Arrays have shape (m, m).
    """

    margins: np.ndarray
    lower: np.ndarray
    upper: np.ndarray


def expand_coherence_terms(
    scores: np.ndarray,
    y: np.ndarray,
    weights: np.ndarray,
    box: DualBox,
    temperature: float,
    pairwise: bool,
    out: np.ndarray,
) -> Expansion:
    """Expand sum_j upper[c, j] T log(1 + exp((g_j + margins[c, j] - anchor) / T)).

    The anchor is g_c if `pairwise`, else 0. Fusing the passes makes this three times as fast as
    going through the surrogate's own methods.
    """
    gradient, diagonal, left, right = out
    linear = _clipped_exponents(scores, y, weights, box, 1 / temperature, pairwise, gradient)
    np.log1p(np.exp(gradient, out=gradient), out=diagonal)
    curved = _softplus_expansion(y, weights, box.upper, 1 / temperature, pairwise, out)
    return Expansion(temperature * (linear + curved), gradient, diagonal, left, right)


@kernel
def _clipped_exponents(
    scores: np.ndarray,
    y: np.ndarray,
    weights: np.ndarray,
    box: DualBox,
    coldness: float,
    pairwise: bool,
    out: np.ndarray,
) -> float:
    """Write the exponents up to where the terms become linear; return the weighted remainder."""
    n_classes, remainder = scores.shape[1], simd.filled(scores, 0)
    for i in range(len(y)):
        anchor = scores[i, y[i]] * pairwise
        for j in range(0, n_classes, simd.WIDTH):
            count = n_classes - j
            margins = simd.load_some(box.margins, (y[i], j), count, 0)
            exponents = (simd.load_some(scores, (i, j), count, 0) - anchor + margins) * coldness
            clipped = simd.maximum(exponents * -1, -_LINEAR_FROM) * -1
            scales = simd.load_some(box.upper, (y[i], j), count, 0) * weights[i]
            remainder += (exponents - clipped) * scales
            simd.store_some(out, (i, j), count, simd.maximum(clipped, LEAST_EXPONENT))
    return simd.total(remainder)


@kernel
def _softplus_expansion(
    y: np.ndarray,
    weights: np.ndarray,
    term_weights: np.ndarray,
    coldness: float,
    pairwise: bool,
    out: np.ndarray,
) -> float:
    """Turn the odds in `out[0]` and the terms in `out[1]` into the expansion and its value."""
    n_classes, zeros = out.shape[2], simd.filled(out, 0)
    value = zeros
    for i in range(len(y)):
        slope_sum = curvature_sum = zeros
        for j in range(0, n_classes, simd.WIDTH):
            count = n_classes - j
            scales = simd.load_some(term_weights, (y[i], j), count, 0) * weights[i]
            odds = simd.load_some(out, (0, i, j), count, 0)
            value += simd.load_some(out, (1, i, j), count, 0) * scales
            rest = (zeros + 1) / (odds + 1)
            slopes = odds * rest * scales
            curvatures = slopes * rest * coldness
            slope_sum += slopes
            curvature_sum += curvatures
            simd.store_some(out, (0, i, j), count, slopes)
            simd.store_some(out, (1, i, j), count, curvatures)
            if pairwise:
                simd.store_some(out, (2, i, j), count, curvatures)
        if pairwise:
            out[0, i, y[i]], out[1, i, y[i]] = -simd.total(slope_sum), simd.total(curvature_sum)
            out[3, i, y[i]] = 1
    return simd.total(value)
