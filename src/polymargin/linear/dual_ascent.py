"""Dual block coordinate ascent, for C x hinge loss + |W|^2 / 2.

With W = -C sum_i weight_i x_i G_i', each visit to a row sets its duals G_i to their optimum.
The intercept is the multiplier of sum_i weight_i G_i = 0: it moves like the coefficient of a
constant feature, but is never pulled back to zero.
"""

from collections.abc import Iterator

import numpy as np
from sklearn.utils.extmath import row_norms

from polymargin.linear.duality import dual_bound
from polymargin.linear.newton import Iterate
from polymargin.linear.penalty import Penalty, centred
from polymargin.linear.products import RowMatrix, add_outer, as_row_matrix, row_times, times
from polymargin.linear.projection import balancing_shift
from polymargin.linear.rows import LocalRows
from polymargin.losses import Loss
from polymargin.losses.expansion import DualBox
from polymargin.runtime import simd
from polymargin.runtime.jit import kernel
from polymargin.runtime.threads import run_tasks, slices

_PRODUCTS_PER_CALL = 2**28  # keeps each call of the kernel short
_MAX_PASSES = 200
# Between two measures of the gap. Slow problems get longer rounds, on the few rows that matter.
_FIRST_VISITS, _MORE_VISITS, _MOST_VISITS = 1.0, 1.1, 20.0  # for each training row
_SINGLE_PRECISION = 1e-6  # of a score
_INTERCEPT_SHARE = 0.1  # of the mean squared norm: the square of its constant feature


def ascent_steps(
    rows: LocalRows,
    loss: Loss,
    penalty: Penalty,
    C: float,
    W: np.ndarray,
    duals: np.ndarray,
    seed: int,
) -> Iterator[Iterate]:
    """Yield after each few passes, with an estimate of the gap. `duals` is updated in place."""
    matrix, box, weights = as_row_matrix(rows.X), loss.dual_box(W.shape[1]), C * rows.weights
    first = penalty.n_intercepts

    def padded_W(dtype: type) -> tuple[np.ndarray, np.ndarray]:
        padded = simd.aligned_zeros((len(W), simd.padded(W.shape[1])), dtype)
        if duals.any():
            padded[:, : W.shape[1]] -= rows.X.T @ (weights[:, None] * duals).astype(rows.X.dtype)
        padded[:first, : W.shape[1]] = W[:first]
        return padded, padded[:, : W.shape[1]]

    # Visits are bound by memory, so they work in single precision for as long as that will do.
    working, unpadded = padded_W(np.float32)
    norms = (row_norms(rows.X, squared=True).astype(np.float64) - first).clip(0)
    intercept_rate = first * (_INTERCEPT_SHARE * norms.mean() or 1.0)
    steps = 1 / np.maximum(weights * (norms + intercept_rate), 1e-8)
    gaps, rng = np.ones(len(weights)), np.random.default_rng(seed)
    rows_per_call = 1 + int(_PRODUCTS_PER_CALL * len(weights) / (rows.sizes[1] * W.shape[1] + 1))
    problem = matrix, box, loss.shift_invariant, rows.y, weights, steps, intercept_rate - first

    def measure(k: int) -> float:
        chunk, block = rows.chunks[k], rows.slices[k]
        scores = times(chunk.X, W)
        losses = loss.value(scores, chunk.y)
        scores += box.margins[chunk.y]
        gaps[block] = losses - np.einsum("ij,ij->i", duals[block], scores)
        return weights[block] @ losses

    def bound() -> float:
        for chunk, block in zip(rows.chunks, rows.slices, strict=True):
            chunk.duals = weights[block, None] * duals[block]
        return dual_bound(rows, loss, penalty, C)

    visits_per_row = _FIRST_VISITS
    while True:
        # Shrinking: a row with no gap of its own is at its optimum for now.
        active, n_visits = np.flatnonzero(gaps > 1e-14), 0
        for _ in range(_MAX_PASSES):
            order, moved = rng.permutation(active), np.zeros(len(weights), bool)
            for part in slices(len(order), rows_per_call):
                _visit(*problem, order[part], duals, working, moved)
            if first:
                imbalance = weights @ duals
                unpadded[0] -= intercept_rate * (imbalance - imbalance.mean())
            active, n_visits = np.flatnonzero(moved), n_visits + len(order)
            if n_visits > visits_per_row * len(weights) or not len(active):
                break
        visits_per_row = min(_MORE_VISITS * visits_per_row, _MOST_VISITS)
        W = centred(unpadded.astype(np.float64))
        objective = sum(run_tasks(measure, range(len(rows.chunks)), rows.threads))
        gap = weights @ gaps
        if first:  # the duals' imbalance costs the intercept's error, taken to be under a margin
            gap += loss.margin * np.abs(imbalance - imbalance.mean()).sum()
        yield Iterate(W, objective + penalty.value(W), gap, bound)
        if working.dtype != rows.X.dtype and gap < _SINGLE_PRECISION * loss.margin * weights.sum():
            working, unpadded = padded_W(np.float64)


@kernel
def _visit(
    matrix: RowMatrix,
    box: DualBox,
    balanced: bool,
    y: np.ndarray,
    weights: np.ndarray,
    steps: np.ndarray,
    extra_rate: float,
    order: np.ndarray,
    duals: np.ndarray,
    W: np.ndarray,
    moved: np.ndarray,
) -> None:
    """Optimise the duals of each row in `order`, keep W in step, and mark the rows that moved."""
    n_classes = duals.shape[1]
    scores, change = np.empty((1, W.shape[1]), W.dtype), np.zeros(W.shape[1], W.dtype)
    point, scratch = np.empty(n_classes), np.empty(n_classes, np.intp)
    for i in order:
        row_times(matrix, i, W, scores, 0)
        lower, upper = box.lower[y[i]], box.upper[y[i]]
        step, mean = steps[i], 0.0
        for j in range(n_classes):
            mean += scores[0, j] / n_classes
        for j in range(n_classes):
            point[j] = duals[i, j] + step * (scores[0, j] - mean + box.margins[y[i], j])
        shift = balancing_shift(point, lower, upper, point[y[i]], scratch) if balanced else 0.0
        for j in range(n_classes):
            dual = min(max(point[j] - shift, lower[j]), upper[j])
            change[j], duals[i, j] = weights[i] * (duals[i, j] - dual), dual
            W[0, j] += extra_rate * change[j]
            moved[i] |= change[j] != 0
        add_outer(matrix, i, change, W)
