"""A rough first solution on wide data, for C x smooth loss + |W|^2 / 2.

Rows of text, or of a kernel's features, are almost orthogonal and hardly disturb each other. There
a few passes of stochastic dual ascent get as far as several Newton steps of many passes each.
"""

import numpy as np
from sklearn.utils.extmath import row_norms

from polymargin.linear.penalty import centred
from polymargin.linear.products import RowMatrix, add_outer, as_row_matrix, row_times
from polymargin.linear.rows import LocalRows
from polymargin.losses import Loss
from polymargin.runtime import simd
from polymargin.runtime.jit import lean_kernel
from polymargin.runtime.threads import slices

_MOST_PASSES, _BATCH = 10, 64
_WORTHWHILE = 0.08  # the least relative gain of a pass that is followed by another
_LEAST_CURVATURE = 0.4  # of the gradient, since a badly wrong row has almost no curvature


class _Ascent:
    """Moves each row's duals toward minus its gradient, and keeps W = sum_i x_i duals_i'."""

    def __init__(self, rows: LocalRows, loss: Loss, C: float, n_intercepts: int) -> None:
        self.rows, self.loss, self.n_intercepts = rows, loss, n_intercepts
        self.matrix, self.weights = as_row_matrix(rows.X), C * rows.weights[:, None]
        self.norms = (row_norms(rows.X, squared=True)[:, None] - n_intercepts).clip(0)
        self.duals = np.zeros((len(rows.y), rows.n_classes))
        self.W = simd.aligned_zeros((rows.X.shape[1], simd.padded(rows.n_classes)))
        self._room = simd.aligned_zeros((_BATCH, self.W.shape[1]))

    def visit(self, batch: np.ndarray) -> float:
        """Step on all these rows at once, and return their loss before the step."""
        loss, y, weights = self.loss, self.rows.y[batch], self.weights[batch]
        _multiply(self.matrix, batch, self.W, self._room)
        scores = self._room[: len(batch), : self.rows.n_classes]
        value = weights[:, 0] @ loss.value(scores, y)
        gradient, curvature = loss.centred_derivatives(scores, y)
        least = _LEAST_CURVATURE / loss.surrogate.scale * np.abs(gradient)
        curvatures = weights * np.maximum(curvature, least).max(axis=1, keepdims=True)
        steps = -(self.duals[batch] + weights * gradient) / (1 + curvatures * self.norms[batch])
        self.duals[batch] += steps
        # The intercept takes one step for the whole batch, not one for each row.
        intercept = np.s_[: self.n_intercepts, : self.rows.n_classes]
        moved = self.W[intercept] + steps.sum(axis=0) / (1 + curvatures.sum())
        scores[:] = steps
        _add(self.matrix, batch, self._room, self.W)
        self.W[intercept] = moved
        return value


@np.errstate(all="ignore")
def stochastic_start(
    rows: LocalRows, loss: Loss, C: float, n_intercepts: int, seed: int
) -> np.ndarray:
    """Return W after the passes that pay; zero if the rows overlap so much that steps overshoot."""
    ascent, rng = _Ascent(rows, loss, C, n_intercepts), np.random.default_rng(seed)
    at_zero = C * rows.weights @ loss.value(ascent.duals, rows.y)
    objective = np.inf  # the first pass says little, as it scores rows that it has not seen
    for _ in range(_MOST_PASSES):
        order, previous = rng.permutation(len(rows.y)), objective
        objective = sum(ascent.visit(order[part]) for part in slices(len(order), _BATCH))
        objective += np.vdot(ascent.W[n_intercepts:], ascent.W[n_intercepts:]) / 2
        if not objective < (1 - _WORTHWHILE) * previous:
            break
    W = ascent.W[:, : rows.n_classes].astype(np.float64)
    return centred(W) if objective < at_zero else np.zeros_like(W)


@lean_kernel
def _multiply(matrix: RowMatrix, batch: np.ndarray, W: np.ndarray, out: np.ndarray) -> None:
    for k, i in enumerate(batch):
        row_times(matrix, i, W, out, k)


@lean_kernel
def _add(matrix: RowMatrix, batch: np.ndarray, factors: np.ndarray, W: np.ndarray) -> None:
    for k, i in enumerate(batch):
        add_outer(matrix, i, factors[k], W)
