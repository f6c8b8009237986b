"""l1 |W|_1 + l2 / 2 |W|_F^2, where W has a row for each feature and a column for each class."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from polymargin.linear.projection import balancing_shift
from polymargin.runtime.jit import kernel


class Face(NamedTuple):
    """The steps along which the penalty is smooth around some W, and its derivatives there."""

    free: np.ndarray | None  # (d, m): the coefficients that may move, if not all
    tied: np.ndarray  # (d,): the features whose steps must sum to zero
    gradient: np.ndarray
    curvature: np.ndarray  # (d, 1 or m): a feature's Hessian is diag(curvature) - radial radial'
    radial: np.ndarray | None

    def project(self, V: np.ndarray) -> np.ndarray:
        """Return the nearest step on the face."""
        if self.free is None:
            return V - (self.tied * row_sums(V) / V.shape[1])[:, None]
        V = V * self.free
        return V - self.free * (self.tied * row_sums(V) / row_sums(self.free).clip(1))[:, None]


def row_sums(V: np.ndarray) -> np.ndarray:
    """Add up each row; far faster than `sum(axis=1)` on short rows."""
    return V @ np.ones(V.shape[1])


def centred(V: np.ndarray) -> np.ndarray:
    """Subtract each row's mean."""
    return V - row_sums(V)[:, None] / V.shape[1]


def _norms(W: np.ndarray) -> np.ndarray:
    return np.sqrt(np.einsum("ij,ij->i", W, W))[:, None]


@dataclass(frozen=True)
class Penalty:
    """The elastic net with l1 = `l1_ratio` and l2 = 1 - `l1_ratio`."""

    l1_ratio: float
    grouped: bool  # whether |W|_1 is the sum of the rows' Euclidean norms
    n_intercepts: int  # 1 if the first row is the intercept, which costs nothing, else 0
    constrained: bool  # whether the loss needs rows that sum to zero

    @property
    def is_separable(self) -> bool:
        """Whether each coefficient is shrunk on its own. If not, the best rows sum to zero."""
        return self.l1_ratio > 0 and not (self.grouped or self.constrained)

    def value(self, W: np.ndarray) -> float:
        """Return the penalty."""
        W = W[self.n_intercepts :]
        value = (1 - self.l1_ratio) / 2 * np.vdot(W, W)
        if self.l1_ratio:
            value += self.l1_ratio * (_norms(W) if self.grouped else np.abs(W)).sum()
        return float(value)

    def dual_norms(self, gradient: np.ndarray) -> np.ndarray:
        """Return, for each feature, the least l1 that holds it at zero against `gradient`."""
        if self.grouped:
            return _norms(centred(gradient))[:, 0]
        return np.ptp(gradient, axis=1) / 2 if self.constrained else np.abs(gradient).max(axis=1)

    def prox(self, V: np.ndarray, steps: np.ndarray) -> np.ndarray:
        """Minimise penalty(W) + |W - V|^2 / (2 steps), with `steps` of shape (d, 1)."""
        steps = steps * self._is_penalised(len(V))
        thresholds = self.l1_ratio * steps
        if self.grouped or not self.l1_ratio:
            W = centred(V)
            W *= np.maximum(1 - thresholds / _norms(W).clip(1e-300), 0)
        else:
            if self.constrained:
                V = V - _shifts_before_shrinking(V, thresholds[:, 0])
            W = V - np.clip(V, -thresholds, thresholds)
            if self.constrained:  # rounding can leave a lone coefficient
                W[np.count_nonzero(W, axis=1) == 1] = 0
        return W / (1 + (1 - self.l1_ratio) * steps)

    def change(self, W: np.ndarray, V: np.ndarray) -> float:
        """Return value(V) - value(W), without the rounding of either."""
        W, V = W[self.n_intercepts :], V[self.n_intercepts :]
        squares = (V - W) * (V + W)
        if self.grouped:
            norms = row_sums(squares) / (_norms(V) + _norms(W) + 1e-300)[:, 0]
        else:
            norms = np.abs(V) - np.abs(W)
        return float((1 - self.l1_ratio) / 2 * squares.sum() + self.l1_ratio * norms.sum())

    def slope(self, W: np.ndarray, step: np.ndarray) -> float:
        """Return the derivative at W in the direction of `step`."""
        W, step = W[self.n_intercepts :], step[self.n_intercepts :]
        if self.grouped:
            norms = _norms(W)
            slopes = np.where(norms, row_sums(W * step)[:, None] / (norms + 1e-300), _norms(step))
        else:
            slopes = np.where(W, np.sign(W) * step, np.abs(step))
        return float((1 - self.l1_ratio) * np.vdot(W, step) + self.l1_ratio * slopes.sum())

    def conjugate(self, gradient: np.ndarray) -> float:
        """Return the maximum of gradient . W - value(W), for an `l1_ratio` below 1."""
        l2 = 1 - self.l1_ratio
        if self.l1_ratio:
            gradient = (1 + l2) * self.prox(gradient, np.ones((len(gradient), 1)))
        return float(np.vdot(gradient, gradient) / (2 * l2))

    def face(self, W: np.ndarray, caution: float = 0.0) -> Face:
        """Describe the penalty around W.

        `caution`, up to 1, adds that share of the curvature of the parabola that touches |W|_1
        from above. Small coefficients then take small steps, so fewer overshoot zero.
        """
        is_penalised = self._is_penalised(len(W))
        l1, l2 = self.l1_ratio * is_penalised, (1 - self.l1_ratio) * is_penalised
        tied = np.ones(len(W), bool)
        if not self.l1_ratio:
            return Face(None, tied, l2 * W, l2, None)
        if self.grouped:
            norms = _norms(W)
            free = np.broadcast_to((norms > 0) | ~is_penalised, W.shape)
            norms[norms == 0] = np.inf
            curvature = l2 + l1 / norms
            radial = np.sqrt((1 - caution) * l1 / norms) * (W / norms)
            return Face(free, tied, curvature * W, curvature, radial)
        free = (W != 0) | ~is_penalised
        # The loss has no curvature along a common shift; `best_shifted` sees to that direction.
        tied = tied if self.constrained else free.all(axis=1)
        curvature = l2 + caution * l1 / np.where(W, np.abs(W), np.inf)
        return Face(free, tied, l1 * np.sign(W) + l2 * W, curvature, None)

    def stopped_at_zero(self, W: np.ndarray, V: np.ndarray) -> np.ndarray:
        """Return V with zeros wherever W has one, or the way from W passes through one."""
        if not self.l1_ratio:
            return V
        agreement = row_sums(W * V)[:, None] if self.grouped else W * V
        agreement[: self.n_intercepts] = 1
        V = V * (agreement > 0)
        return V if self.is_separable else self.face(V).project(V)

    def best_shifted(self, W: np.ndarray) -> np.ndarray:
        """Add to each row the constant that costs least; a shift-invariant loss cannot tell."""
        n_classes = W.shape[1]
        # Li and Osher's formula: the best shift is a median of the row and m + 1 more points.
        reach = self.l1_ratio / max(1 - self.l1_ratio, 1e-100)
        anchors = (np.arange(n_classes + 1) * 2 - n_classes) * (reach / n_classes)
        points = np.concatenate([W, row_sums(W)[:, None] / n_classes + anchors], axis=1)
        points.sort(axis=1)
        return W - points[:, n_classes, None]

    def _is_penalised(self, n_features: int) -> np.ndarray:
        return np.arange(n_features)[:, None] >= self.n_intercepts


@kernel
def _shifts_before_shrinking(V: np.ndarray, thresholds: np.ndarray) -> np.ndarray:
    """Find for each row the t at which soft-thresholding V - t gives a sum of zero."""
    n_features, n_classes = V.shape
    # A thresholded value is a positive part plus a negative part, and each of those is clipped.
    parts, lower, upper = np.empty(2 * n_classes), np.empty(2 * n_classes), np.empty(2 * n_classes)
    shifts, scratch = np.empty((n_features, 1)), np.empty(2 * n_classes, np.intp)
    for j in range(n_classes):
        lower[2 * j], upper[2 * j] = 0.0, np.inf
        lower[2 * j + 1], upper[2 * j + 1] = -np.inf, 0.0
    for f in range(n_features):
        for j in range(n_classes):
            parts[2 * j], parts[2 * j + 1] = V[f, j] - thresholds[f], V[f, j] + thresholds[f]
        shifts[f, 0] = balancing_shift(parts, lower, upper, -np.inf, scratch)
    return shifts
