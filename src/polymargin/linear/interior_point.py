"""Mehrotra's primal-dual interior-point method, for hinge losses with few coefficients.

It takes a few dozen steps whatever the features' scales, also where an L1 penalty or a large C
makes the problem a linear program. The loss and the L1 penalty are both sums of maxima.
"""

from collections.abc import Iterator
from functools import partial

import numpy as np
from scipy.linalg import helmert, lapack

from polymargin.features.design import dense
from polymargin.linear.chunk import weighted_blocks
from polymargin.linear.duality import dual_bound, is_simplex, term_widths
from polymargin.linear.hessian import assembled, cholesky
from polymargin.linear.newton import Iterate
from polymargin.linear.penalty import Penalty, centred
from polymargin.linear.rows import LocalRows
from polymargin.losses import Loss

_ROOM = 100.0  # the first slacks, in margins: a start far from the boundary takes longer steps
_TO_BOUNDARY = 0.99
_NEAR_ZERO = 100.0  # a coefficient whose removal costs less than this times the barrier's weight
_ROUNDING = 1e-13

Step = np.ndarray  # of the duals and the slacks, stacked


class _Maxima:
    """The sum over i of totals_i max_j e_ji, for values e that are linear in W.

    The duals of a maximum add up to its total. Its slacks are how far each value lies below it.
    """

    def __init__(self, values: np.ndarray, totals: np.ndarray, room: float) -> None:
        self.slacks = values.max(axis=0, initial=-np.inf) + room - values
        self.duals = totals / (self.slacks * (1 / self.slacks).sum(axis=0))

    def step(self, wanted: np.ndarray | float, change: np.ndarray | float) -> Step:
        """Return Newton's step that raises duals x slacks by `wanted`, if e moves by `change`."""
        ratios, pushes = self.duals / self.slacks, wanted / self.slacks
        duals, slacks = step = np.empty((2, *ratios.shape))
        slacks[:] = (pushes + ratios * change).sum(axis=0) / ratios.sum(axis=0) - change
        duals[:] = pushes - ratios * slacks
        # The largest dual takes up the rounding, which its ratio would magnify.
        largest = ratios.argmax(axis=0), np.arange(duals.shape[1])
        duals[largest] = 0
        duals[largest] = -duals.sum(axis=0)
        return step

    def room_for(self, step: Step) -> float:
        """Return the length of `step` at which a dual or a slack reaches zero."""
        pairs = zip(step, (self.duals, self.slacks), strict=True)
        return -1 / min((change / now).min(initial=-1e-100) for change, now in pairs)

    def complementarity(self, step: Step, length: float) -> float:
        """Return the sum of duals x slacks after that much of `step`."""
        return float(np.vdot(self.duals + length * step[0], self.slacks + length * step[1]))


class _HingeTerms:
    """A hinge loss as maxima: one over each row's classes, or one of each term and zero."""

    def __init__(self, loss: Loss, y: np.ndarray, weights: np.ndarray, n_classes: int) -> None:
        box, self._is_anchored = loss.dual_box(n_classes), loss.shift_invariant
        self._own, self.margins = (np.arange(len(y)), y), box.margins[y]
        self._is_one_maximum, widths = is_simplex(box), term_widths(box)[y]
        self._is_term = widths != 0
        self._signs = np.sign(widths[self._is_term])
        self.totals = (
            weights if is_simplex(box) else (weights[:, None] * abs(widths))[self._is_term]
        )

    def values(self, scores: np.ndarray) -> np.ndarray:
        """Return the values under the maxima; it is linear in `scores`."""
        if self._is_one_maximum:
            return np.ascontiguousarray(scores.T)
        leads = scores - self._is_anchored * scores[self._own][:, None]
        return np.array([self._signs * leads[self._is_term], np.zeros(len(self.totals))])

    def first_values(self) -> np.ndarray:
        """Return the values where all scores are zero."""
        if self._is_one_maximum:
            return self.values(self.margins)
        return np.array([self._signs * self.margins[self._is_term], np.zeros(len(self.totals))])

    def gradient(self, duals: np.ndarray) -> np.ndarray:
        """Return the gradient in the scores that `duals` stand for."""
        gradient = duals.T.copy() if self._is_one_maximum else self._spread(self._signs * duals[0])
        if self._is_anchored:
            gradient[self._own] = 0
            gradient[self._own] = -np.einsum("ij->i", gradient)
        return gradient

    def hessian(self, X: np.ndarray, ratios: np.ndarray) -> np.ndarray:
        """Return the barrier's Hessian in W, for these ratios of duals to slacks."""
        if self._is_one_maximum:
            curvatures = left = right = (ratios / np.sqrt(2 * ratios.sum(axis=0))).T.copy()
        else:
            curvatures = left = self._spread(1 / (1 / ratios).sum(axis=0))
            right = np.zeros_like(left)
            right[self._own] = 1
        curvatures = np.ones_like(left) if self._is_anchored else curvatures
        blocks = weighted_blocks(X, curvatures, left, right, np.zeros(len(X)), self._is_anchored)
        return assembled(blocks, left.shape[1], self._is_anchored)

    def _spread(self, of_terms: np.ndarray) -> np.ndarray:
        result = np.zeros(self._is_term.shape)
        result[self._is_term] = of_terms
        return result


class _Barrier:
    """The point that the method has reached: W, and the maxima of the loss and the penalty."""

    def __init__(self, rows: LocalRows, loss: Loss, penalty: Penalty, C: float) -> None:
        self.X, self.penalty = np.ascontiguousarray(dense(rows.X), np.float64), penalty
        # Hessians are taken in orthonormal features, since X'X loses the digits of collinear ones.
        orthonormal, self._triangle = np.linalg.qr(self.X)
        self._orthonormal = np.ascontiguousarray(orthonormal)
        self._basis = helmert(rows.n_classes) if penalty.constrained else np.eye(rows.n_classes)
        self._to_coefficients = np.kron(self._basis.T, np.eye(self.X.shape[1]))
        self.terms = _HingeTerms(loss, rows.y, C * rows.weights, rows.n_classes)
        self.W = np.zeros((self.X.shape[1], rows.n_classes))
        self._lasso = np.s_[penalty.n_intercepts if penalty.l1_ratio else len(self.W) :]
        self.of_loss = _Maxima(self.terms.first_values(), self.terms.totals, _ROOM * loss.margin)
        l1 = np.full(self.W[self._lasso].size, penalty.l1_ratio)
        room = _ROOM * loss.margin * self.terms.totals.mean() / (penalty.l1_ratio or 1)
        self.parts = self.of_loss, _Maxima(np.zeros((2, len(l1))), l1, room)
        self._ridge = (1 - penalty.l1_ratio) * (np.arange(len(self.W)) >= penalty.n_intercepts)

    def advance(self) -> float:
        """Take a predictor and a corrector step, and return the complementarity that is left."""
        self._factorise()
        products = [part.duals * part.slacks for part in self.parts]
        before = sum(product.sum() for product in products)
        _, steps, room = self._direction([-product for product in products], 1)
        promised = sum(
            map(partial(_Maxima.complementarity, length=min(room, 1)), self.parts, steps)
        )
        target = (promised / before) ** 2 * before / sum(product.size for product in products)
        wanted = [target - now - a * b for now, (a, b) in zip(products, steps, strict=True)]
        change, steps, room = self._direction(wanted, 2)
        length = min(_TO_BOUNDARY * room, 1.0)
        self.W = self.W + length * change
        for part, (duals, slacks) in zip(self.parts, steps, strict=True):
            part.duals, part.slacks = part.duals + length * duals, part.slacks + length * slacks
        left = sum(np.vdot(part.duals, part.slacks) for part in self.parts)
        self.weight = left / sum(product.size for product in products)
        return float(left)

    def with_zeros(self) -> np.ndarray:
        """Return W with exact zeros where only the barrier keeps it from them."""
        if not self.penalty.l1_ratio:
            return centred(self.W)
        is_kept = self.W**2 * self._diagonal > _NEAR_ZERO * self.weight
        return self.penalty.stopped_at_zero(self.W * is_kept, self.W)

    def _factorise(self) -> None:
        """Factor the Hessian, by QR of the square roots of its two parts."""
        (n_features, n_classes), (of_loss, of_lasso) = self.W.shape, self.parts
        matrix = self.terms.hessian(self._orthonormal, of_loss.duals / of_loss.slacks)
        contrasts, reference = self._basis.T, 0
        if not self.penalty.constrained:
            # Only leads count. Those over the stiffest class keep the digits of the slackest.
            reference = int(matrix.diagonal().reshape(n_classes, -1).sum(axis=1).argmax())
            contrasts = np.delete(contrasts - contrasts[reference], reference, axis=0)
            is_kept = np.arange(n_classes).repeat(len(self._triangle)) != reference
            matrix = matrix[is_kept][:, is_kept]
        root = np.tril(cholesky(matrix)).T @ np.kron(contrasts, self._triangle)
        added = np.repeat(self._ridge[:, None], n_classes, axis=1)
        curvatures = 4 / (of_lasso.slacks / of_lasso.duals).sum(axis=0)
        added[self._lasso] += curvatures.reshape(-1, n_classes)
        of_penalty = np.sqrt(added.T.reshape(-1, 1)) * self._to_coefficients
        if self.penalty.n_intercepts and not self.penalty.constrained:  # hold their common shift
            held = reference * n_features
            of_penalty[held, held] = np.abs(root[:, held]).max()
        stacked = np.vstack([root, of_penalty])
        self._factor = lapack.dgeqrf(stacked, lwork=32 * len(stacked))[0][: stacked.shape[1]]
        squares = np.einsum("ij,ij->j", root, root).reshape(-1, n_features)
        self._diagonal = added + squares.T @ self._basis**2

    def _direction(
        self, wanted: list[np.ndarray], n_solves: int
    ) -> tuple[np.ndarray, list[Step], float]:
        """Return the step in W, those of the maxima, and the length at which they leave the cone.

        Solves after the first are iterative refinement.
        """
        change, steps = np.zeros_like(self.W), list(map(_Maxima.step, self.parts, wanted, (0, 0)))
        for _ in range(n_solves):
            of_loss, of_lasso = (
                part.duals + own[0] for part, own in zip(self.parts, steps, strict=True)
            )
            gradient = self.X.T @ self.terms.gradient(of_loss)
            gradient += self._ridge[:, None] * (self.W + change)
            gradient[self._lasso] += (of_lasso[0] - of_lasso[1]).reshape(-1, self.W.shape[1])
            solved = lapack.dpotrs(self._factor, (self._basis @ gradient.T).ravel())[0]
            more = -solved.reshape(len(self._basis), -1).T @ self._basis
            change += more
            moves = self.terms.values(self.X @ more), np.outer([1, -1], more[self._lasso])
            steps = list(map(np.add, steps, map(_Maxima.step, self.parts, (0, 0), moves)))
        return change, steps, min(map(_Maxima.room_for, self.parts, steps))


def interior_point_steps(
    rows: LocalRows, loss: Loss, penalty: Penalty, C: float
) -> Iterator[Iterate]:
    """Yield after each step, until rounding stops them."""
    barrier = _Barrier(rows, loss, penalty, C)

    def bound() -> float:
        gradient = barrier.terms.gradient(barrier.of_loss.duals)
        for chunk, own in zip(rows.chunks, rows.slices, strict=True):
            chunk.duals = gradient[own]
        return dual_bound(rows, loss, penalty, C)

    while True:
        gap, W = barrier.advance(), barrier.with_zeros()
        objective = C * rows.weights @ loss.value(barrier.X @ W, rows.y) + penalty.value(W)
        yield Iterate(W, objective, gap, bound)
        if not gap > _ROUNDING * objective:
            return
