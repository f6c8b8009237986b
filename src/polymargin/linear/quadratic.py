"""Minimising a quadratic model of the loss, plus the penalty, through Hessian products alone."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.linalg.blas import daxpy

from polymargin.linear.hessian import Hessian, Operator
from polymargin.linear.line_search import ROUNDING
from polymargin.linear.penalty import Face, Penalty, row_sums

_MAX_CONJUGATE_STEPS = 250
_MAX_ROUNDS = 10
_GRADIENT_STEPS = 10
_MAX_CORRECTIONS = 6
_EXACT = 1e-4  # the accuracy of an active-set step


def conjugate_gradients(
    hessian: Hessian,
    face: Face,
    gradient: np.ndarray,
    accuracy: float,
    precondition: Operator | None = None,
) -> tuple[np.ndarray, float]:
    """Return Newton's step on `face` and its gain, short by about a share `accuracy` of that."""
    precondition = precondition or hessian.preconditioner(face)
    residual = face.project(-(gradient + face.gradient))
    step, direction = np.zeros_like(residual), precondition(residual)
    energy = first_energy = np.vdot(residual, direction)
    gain, scratch = 0.0, np.empty_like(step)
    for count in range(1, _MAX_CONJUGATE_STEPS + 1):
        image = hessian.times(direction)
        image += np.multiply(face.curvature, direction, out=scratch)
        if face.radial is not None:
            image -= face.radial * row_sums(face.radial * direction)[:, None]
        curvature = np.vdot(direction, image)
        if not (curvature > 0 and energy > 0):
            break
        length = energy / curvature
        daxpy(direction.ravel(), step.ravel(), a=length)
        daxpy(image.ravel(), residual.ravel(), a=-length)
        gain += length * energy / 2
        solved = precondition(residual)
        energy, previous = np.vdot(residual, solved), energy
        # Nash's test, that the gains have levelled off, or a residual that leaves no doubt.
        levelled = count * length * min(energy, previous) / 2 <= accuracy * gain
        if levelled and energy <= accuracy * first_energy:
            break
        direction *= energy / previous
        direction += solved
    return step, gain


class _Point(NamedTuple):
    V: np.ndarray
    gradient: np.ndarray  # of the quadratic part
    value: float


@dataclass
class PenalisedModel:
    """gradient . D + D' H D / 2 + penalty(V) - penalty(W), with D = V - W."""

    W: np.ndarray
    gradient: np.ndarray
    hessian: Hessian
    penalty: Penalty
    is_exact: bool = False  # whether to spend a factorisation on each coefficient that reaches zero
    caution: float = 1e-2  # see `Penalty.face`; it rises when a Newton step fails
    stiffness: float = 1.0  # by how much H has been seen to exceed its diagonal

    def minimise(self, start: np.ndarray, accuracy: float) -> tuple[np.ndarray, float]:
        """Return the minimiser and the gain there.

        Proximal gradient steps find which coefficients are zero; Newton steps, which correlated
        features do not slow, then find the others.
        """
        point = self._at(start)
        for _ in range(_MAX_ROUNDS):
            before, caution = point.value, self.caution
            point = self._newton_step(self._gradient_steps(point), accuracy)
            if before - point.value <= accuracy * -point.value and (self.caution <= caution):
                break
        return point.V, abs(point.value)

    def _at(self, V: np.ndarray) -> _Point:
        step = V - self.W
        image = self.hessian.times(step) if step.any() else np.zeros_like(step)
        value = np.vdot(self.gradient + image / 2, step)
        value += self.penalty.change(self.W, V)
        return _Point(V, self.gradient + image, float(value))

    def _gradient_steps(self, point: _Point) -> _Point:
        """Run FISTA, scaled by each feature's curvature, for as long as it descends."""
        curvatures = self.hessian.diagonal.max(axis=1, keepdims=True)
        ahead, slope, count = point.V, point.gradient, 0
        while count < _GRADIENT_STEPS:
            steps = 1 / (self.stiffness * curvatures)
            trial = self._at(self.penalty.prox(ahead - steps * slope, steps))
            move = trial.V - ahead
            excess = np.vdot(move, trial.gradient - slope) / (np.vdot(move, move / steps) + 1e-300)
            if excess > 1 and self.stiffness < self.W.size:
                self.stiffness *= 1.5 * excess
                continue
            if not trial.value < point.value:
                break
            momentum, count = count / (count + 3), count + 1
            ahead = trial.V + momentum * (trial.V - point.V)
            slope = trial.gradient + momentum * (trial.gradient - point.gradient)
            point = trial
        return point

    def _newton_step(self, start: _Point, accuracy: float) -> _Point:
        """Solve on the face, hold at zero whatever crossed it, and solve again."""
        if self.is_exact:
            return self._active_set_steps(start)
        best = point = start
        for _ in range(_MAX_CORRECTIONS):
            face = self.penalty.face(point.V, self.caution)
            if face.free is not None and not face.free.any():
                break
            step = conjugate_gradients(self.hessian, face, point.gradient, accuracy)[0]
            point, has_crossed = self._stopping_at_zero(point.V, step)
            # A gain below rounding is taken on trust: it still lowers the gradient, and so the gap.
            doubt = 0.0 if has_crossed else ROUNDING * self.penalty.value(point.V)
            best = point if point.value < best.value + doubt else best
            if not has_crossed:
                break
        self.caution = min(10 * self.caution, 1) if best is start else max(self.caution / 10, 1e-5)
        return best

    def _active_set_steps(self, point: _Point) -> _Point:
        """Follow Newton's step to the first zero, and again from there (Osborne's homotopy).

        Nearly collinear features cannot mislead it, as it never leaves the face.
        """
        while (face := self.penalty.face(point.V)).free is not None and face.free.any():
            step = conjugate_gradients(self.hessian, face, point.gradient, _EXACT)[0]
            is_closing = point.V * step < 0
            is_closing[: self.penalty.n_intercepts] = False
            lengths = np.divide(-point.V, step, np.full_like(step, np.inf), where=is_closing)
            length = min(lengths.min(), 1.0)
            V = np.where(lengths <= length, 0, point.V + length * step)
            point = self._at(V)
            if length == 1:
                break
        if not self.penalty.is_separable:
            return point
        shifted = self._at(self.penalty.best_shifted(point.V))  # which damping may resist
        return shifted if shifted.value < point.value else point

    def _stopping_at_zero(self, V: np.ndarray, step: np.ndarray) -> tuple[_Point, bool]:
        stopped = self.penalty.stopped_at_zero(V, V + step)
        has_crossed = bool(np.count_nonzero(stopped) < np.count_nonzero(V))
        if self.penalty.is_separable:
            stopped = self.penalty.best_shifted(stopped)
        return self._at(stopped), has_crossed
