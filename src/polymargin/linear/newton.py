"""The proximal Newton method, for C x smooth loss + penalty."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from polymargin.linear import coordinates
from polymargin.linear.chunk import Chunk
from polymargin.linear.duality import dual_bound
from polymargin.linear.hessian import FullHessian, Hessian, ImplicitHessian, Operator, hessian_of
from polymargin.linear.line_search import ROUNDING, step_length
from polymargin.linear.penalty import Penalty, centred
from polymargin.linear.quadratic import PenalisedModel, conjugate_gradients
from polymargin.linear.rows import ChunkedRows, LocalRows
from polymargin.losses import Loss

# Damping is curvature added to every coefficient, as a share of the objective per squared score.
_LEAST_DAMPING, _TRUSTED_DAMPING, _FIRST_DAMPING = 1e-12, 1e-9, 1e-5
_MAX_BLIND_STEPS = 3  # steps whose gain is lost in rounding
_ROUGH, _FINE, _CAREFUL = 0.5, 0.1, 0.01  # the share of its gain that a step may forgo
_STALLED = 1e-4  # a gain, as a share of the objective
_FEWEST_PRODUCTS, _USUAL_PRODUCTS = 4, 15
_FEW = 300


class Iterate(NamedTuple):
    """A point and its objective, with two accounts of how far that is above the optimum."""

    W: np.ndarray
    objective: float
    estimate: float  # of the distance; it says when the bound is worth its cost
    bound: Callable[[], float]  # returns a true lower bound on the optimum, until the next step


@dataclass
class Newton:
    """Takes Newton steps, and keeps what it learns of the problem from one loss to the next."""

    rows: ChunkedRows
    penalty: Penalty
    tol: float = 0.0  # steps that gain less than this share of the objective only close the gap
    sweeps_from: int = 200  # with fewer coefficients, whole Hessians beat coordinate descent
    damping: float = _LEAST_DAMPING
    expected_products: int = _USUAL_PRODUCTS
    accuracy: float = _FINE
    _factor: tuple[Operator | None, float] = None, 0.0
    _is_polishing: bool = False
    _gradient: np.ndarray | None = None

    def steps(self, loss: Loss, C: float, W: np.ndarray) -> Iterator[Iterate]:
        """Yield after each step, with the rows moved there, until rounding stops the descent.

        The estimate is the gain that the model promised before the step, Newton's decrement.
        """
        objective, n_blind, least_gain = self._move_to(W, loss, C), 0, np.inf
        bound = partial(dual_bound, self.rows, loss, self.penalty, C)
        while n_blind < _MAX_BLIND_STEPS:
            V, gain = self._model_minimum(W, objective)
            length, trial, reached = self._line_search(loss, C, W, objective, gain, V)
            estimate = max(gain, objective - reached, 0.0)
            if self.damping > _TRUSTED_DAMPING:  # a damped model promises too little
                estimate = max(estimate, min(objective, estimate * self.damping / _TRUSTED_DAMPING))
            self._is_polishing = estimate <= self.tol * objective
            # Below rounding, the gradient still falls, or a far row is still being pushed out.
            is_useful = gain > ROUNDING * objective or (
                0 < gain < 0.7 * least_gain and self._moves_scores(trial - W)
            )
            n_blind += not is_useful or (not length and self.damping > 1)
            least_gain = min(least_gain, gain)
            self._adapt_damping(length, is_stalled=gain < _STALLED * objective)
            self.accuracy = _ROUGH if gain > 0.2 * reached else _FINE
            if self._is_polishing or (length < 1 and gain < 1e-2 * reached):
                self.accuracy = _CAREFUL  # so near the end, blame the approximations
            W, objective = trial, reached
            yield Iterate(W, objective, estimate, bound)

    def _moves_scores(self, step: np.ndarray) -> bool:
        return bool((step**2 * self.rows.mean_squares).max() > ROUNDING**2)

    def gradient(self) -> np.ndarray:
        """Return the gradient of C x loss at the last iterate."""
        if self._gradient is None:
            self._gradient = self.rows.total(Chunk.gradient)
        return self._gradient

    def _line_search(
        self, loss: Loss, C: float, W: np.ndarray, objective: float, gain: float, V: np.ndarray
    ) -> tuple[float, np.ndarray, float]:
        """Move toward V, and return the share of the way, the point and its objective."""
        step, trial = V - W, V

        def value_at(length: float) -> float:
            nonlocal trial
            trial = V if length == 1 else W + length * step
            return self._move_to(trial, loss, C)

        def slope_here() -> float:
            return float(np.vdot(self.gradient(), step)) + self.penalty.slope(trial, step)

        first_gradient = self.gradient()

        def first_slope() -> float:
            return float(np.vdot(first_gradient, step)) + self.penalty.slope(W, step)

        length, reached = step_length(value_at, slope_here, objective, first_slope, gain)
        return length, trial, reached

    def _adapt_damping(self, length: float, is_stalled: bool) -> None:
        """Levenberg and Marquardt's rule, for directions in which no row has curvature yet."""
        if length == 1:  # one huge value makes its feature's damping too strong for the others
            self.damping = max(self.damping / 30, 1e-100 if is_stalled else _LEAST_DAMPING)
        elif length < 0.2:
            self.damping = max(self.damping / max(length, 1e-4), _FIRST_DAMPING)

    def _move_to(self, W: np.ndarray, loss: Loss, C: float) -> float:
        self._gradient = None
        return self.rows.total(Chunk.move_to, W, loss, C) + self.penalty.value(W)

    def _model_minimum(self, W: np.ndarray, objective: float) -> tuple[np.ndarray, float]:
        rows, penalty = self.rows, self.penalty
        gradient = self.gradient()
        damping = self.damping * max(objective, 1e-150) * rows.typical_squares
        if not penalty.l1_ratio:
            return self._ridge_minimum(W, gradient, damping)

        start = W
        if penalty.is_separable and isinstance(rows, LocalRows) and W.size > self.sweeps_from:
            negligible = 0.0 if self._is_polishing else self.tol / 10 * objective
            start, gain, has_levelled = coordinates.descend(
                rows, W, gradient, penalty, damping, self.accuracy, negligible
            )
            if has_levelled:
                return start, gain
        # Screening: a feature at zero that the gradient cannot move stays out of this step.
        working = (
            start.any(axis=1) | W.any(axis=1) | (penalty.dual_norms(gradient) > penalty.l1_ratio)
        )
        working[0] = True
        features = np.flatnonzero(working)
        hessian = self._hessian(features, (len(features), W.shape[1]), damping[features])
        is_exact = (
            isinstance(hessian, FullHessian)
            and not penalty.grouped
            and hessian.diagonal.size <= _FEW
        )
        slopes = centred(gradient[features]) if penalty.constrained else gradient[features]
        model = PenalisedModel(W[features], slopes, hessian, penalty, is_exact)
        V = np.zeros_like(W)
        V[features], gain = model.minimise(start[features], self.accuracy)
        self.expected_products = max(hessian.n_products, _USUAL_PRODUCTS)
        return V, gain

    def _ridge_minimum(
        self, W: np.ndarray, gradient: np.ndarray, damping: np.ndarray
    ) -> tuple[np.ndarray, float]:
        """Take Newton's step. A costly factor preconditions later steps while that pays."""
        face, (factor, cost) = self.penalty.face(W), self._factor
        if factor is not None:
            self.rows.total(Chunk.focus, None, 3 * min(self.accuracy, _FINE))
            hessian: Hessian = ImplicitHessian(self.rows, damping, 0)
        else:
            hessian = self._hessian(None, W.shape, damping)
            factor, cost = hessian.preconditioner(face), hessian.cost
        step, gain = conjugate_gradients(hessian, face, gradient, self.accuracy, factor)
        if hessian.cost or not cost:
            self.expected_products = max(hessian.n_products, _USUAL_PRODUCTS)
        n_products = _FEWEST_PRODUCTS if hessian.cost else max(hessian.n_products, _FEWEST_PRODUCTS)
        pays = self.tol > 0 and 1.5 * n_products < cost and not self._is_polishing
        self._factor = (factor, cost) if pays else (None, 0.0)
        return W + step, gain

    def _hessian(
        self, features: np.ndarray | None, shape: tuple[int, int], damping: np.ndarray
    ) -> Hessian:
        coupled = not self.penalty.constrained
        thinning = 3 * min(self.accuracy, _FINE)
        return hessian_of(
            self.rows, features, shape, coupled, damping, self.expected_products, thinning
        )
