"""Coordinate descent on a quadratic model of the loss plus the elastic net.

It visits only the coefficients that are not zero or that the gradient pulls away from zero, and
each costs one pass over its feature. That suits wide data with few active features.
"""

import numpy as np

from polymargin.linear.penalty import Penalty
from polymargin.linear.products import RowMatrix, row_dot
from polymargin.linear.rows import LocalRows
from polymargin.runtime import simd
from polymargin.runtime.jit import kernel, subkernel

_MAX_SWEEPS = 200
_VALUES_PER_CALL = 2e8  # keeps each call of the kernel short


def descend(
    rows: LocalRows,
    W: np.ndarray,
    gradient: np.ndarray,
    penalty: Penalty,
    damping: np.ndarray,
    accuracy: float,
    negligible: float,
) -> tuple[np.ndarray, float, bool]:
    """Return the model's minimiser, the gain there, and whether the descent has levelled off."""
    n_rows, n_classes = len(rows.y), W.shape[1]
    factors = np.empty((3, n_classes, n_rows))
    for block, chunk in zip(rows.slices, rows.chunks, strict=True):
        for factor, part in zip(factors, chunk.expansion[2:], strict=True):
            factor[:, block] = part.T
    chosen = (W != 0) | (np.abs(gradient) > penalty.l1_ratio)
    chosen[: penalty.n_intercepts] = False
    classes, features = np.divmod(np.flatnonzero(chosen.T), len(W))
    firsts = np.searchsorted(classes, np.arange(n_classes + 1))
    V, moments = W.copy(), np.empty((len(features), 2))
    changes = np.zeros((n_classes + 2, n_rows))
    work = rows.sizes[1] / len(W) * len(features) + n_rows * n_classes
    per_call = int(min(_VALUES_PER_CALL / work + 1, _MAX_SWEEPS))
    gain, has_levelled = 0.0, False
    for done in range(0, _MAX_SWEEPS, per_call):
        gain, has_levelled = _sweeps(
            rows.transpose, factors, features, firsts, W, gradient, damping,
            float(penalty.l1_ratio), penalty.n_intercepts > 0, accuracy, negligible,
            done, done + per_call, gain, V, moments, changes,
        )  # fmt: skip
        if has_levelled:
            break
    return V, gain, has_levelled


@subkernel
def _moments(transpose: RowMatrix, f: int, weights: np.ndarray) -> tuple[float, float]:
    """Return the weighted sums of x_f and of its squares."""
    values, indices, starts = transpose
    start, stop = starts[f], starts[f + 1]
    if len(indices):
        first = second = 0.0
        for k in range(np.uintp(start), np.uintp(stop)):
            first += values[k] * weights[indices[k]]
            second += values[k] * values[k] * weights[indices[k]]
        return first, second
    firsts = seconds = simd.filled(weights, 0)
    for i in range(0, stop - start, simd.WIDTH):
        some = simd.load_some(values, (start + i,), stop - start - i, 0)
        weighted = some * simd.load_some(weights, (i,), stop - start - i, 0)
        firsts += weighted
        seconds += weighted * some
    return simd.total(firsts), simd.total(seconds)


@subkernel
def _add_product(
    transpose: RowMatrix, f: int, scale: float, factor: np.ndarray, out: np.ndarray
) -> None:
    """Add scale x_f factor to `out`, entry by entry."""
    values, indices, starts = transpose
    start, stop = np.uintp(starts[f]), np.uintp(starts[f + 1])
    if len(indices):
        for k in range(start, stop):
            out[indices[k]] += scale * values[k] * factor[indices[k]]
    else:
        for i in range(stop - start):
            out[i] += scale * values[start + i] * factor[i]


@kernel
def _sweeps(
    transpose: RowMatrix,
    factors: np.ndarray,
    features: np.ndarray,
    firsts: np.ndarray,
    W: np.ndarray,
    gradient: np.ndarray,
    damping: np.ndarray,
    l1: float,
    has_intercept: bool,
    accuracy: float,
    negligible: float,
    first_sweep: int,
    last_sweep: int,
    gain: float,
    V: np.ndarray,
    moments: np.ndarray,
    changes: np.ndarray,
) -> tuple[float, bool]:
    """Sweep over the classes and, in class j, over `features[firsts[j]:firsts[j + 1]]`.

    `changes` holds X (V - W) by class, then its products with the Hessians' left and right factor.
    The intercept follows each step at its optimum, which centres the features at no cost.
    """
    n_classes, n_rows = factors.shape[1:]
    on_left, on_right = changes[n_classes], changes[n_classes + 1]
    curvatures, slopes = np.empty(n_rows), np.empty(n_rows)
    before = np.empty(n_rows)
    for sweep in range(first_sweep, last_sweep):
        swept = 0.0
        for j in range(n_classes):
            diagonal, left, right, change = factors[0, j], factors[1, j], factors[2, j], changes[j]
            for i in range(n_rows):
                curvatures[i] = max(diagonal[i] - 2 * left[i] * right[i], 0.0)
                slope = diagonal[i] * change[i] - left[i] * on_right[i] - right[i] * on_left[i]
                slopes[i] = before[i] = slope
            mass, shift = np.inf, 0.0  # the intercept's curvature, and its change in this visit
            if has_intercept:
                mass = row_dot(transpose, 0, curvatures) + damping[0, 0]
                slope = gradient[0, j] + row_dot(transpose, 0, slopes)
                shift = -(slope + damping[0, 0] * (V[0, j] - W[0, j])) / mass
                swept += mass * shift * shift / 2
            for k in range(firsts[j], firsts[j + 1]):
                f = features[k]
                if sweep == 0:
                    first, second = _moments(transpose, f, curvatures)
                    moments[k, 0], moments[k, 1] = first, max(second - first**2 / mass, 0.0)
                old, curvature = V[f, j], moments[k, 1] + damping[f, 0] + (1 - l1)
                slope = gradient[f, j] + row_dot(transpose, f, slopes) + shift * moments[k, 0]
                slope += damping[f, 0] * (old - W[f, j]) + (1 - l1) * old
                target = old * curvature - slope
                V[f, j] = (target - min(max(target, -l1), l1)) / curvature
                step = V[f, j] - old
                if step != 0:
                    _add_product(transpose, f, step, curvatures, slopes)
                    shift -= step * moments[k, 0] / mass
                    swept -= step * (slope + curvature * step / 2) + l1 * (abs(V[f, j]) - abs(old))
            V[0, j] += shift
            for i in range(n_rows):
                moved = shift + (slopes[i] - before[i]) / (curvatures[i] + 1e-300)
                change[i] += moved
                on_left[i] += left[i] * moved
                on_right[i] += right[i] * moved
        gain += swept
        if (sweep + 1) * swept <= max(accuracy * gain, negligible * (sweep > 0)):
            return gain, True
    return gain, False
