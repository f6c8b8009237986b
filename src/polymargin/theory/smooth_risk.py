"""The expected value of a smooth loss, minimised by Newton's method."""

from functools import cached_property

import numpy as np

from polymargin.losses import Coherence, Loss

_MAX_STEPS = 300
_MAX_HALVINGS = 60


class SmoothRisk:
    """sum_c P_c loss(g, c) for all rows of `P` at once, over scores that sum to zero."""

    def __init__(self, loss: Loss, P: np.ndarray) -> None:
        self.loss, self.P, self.scale = loss, P, loss.surrogate.scale

    @cached_property
    def minimisers(self) -> np.ndarray:
        """The scores of least risk at each point."""
        scores = np.zeros_like(self.P)
        if isinstance(self.loss.surrogate, Coherence) and self.scale < self.loss.margin / 4:
            # A cold loss is all but linear between its corners, so start from a warmer one's.
            scores = SmoothRisk(self.loss.smoothed(3 * self.scale), self.P).minimisers
        for _ in range(_MAX_STEPS):
            step = self._shortened(scores, self._newton_step(scores))
            scores = scores + step
            if np.abs(step).max() <= 1e-9 * self.scale:
                break
        return scores - scores.mean(axis=1, keepdims=True)

    def has_one_minimiser(self) -> bool:
        """Tell whether the risk curves upward in every direction from its minimiser."""
        if isinstance(self.loss.surrogate, Coherence):
            return True  # strictly convex, though by less than rounding when cold
        centring = np.eye(self.P.shape[1]) - 1 / self.P.shape[1]
        curvatures = np.linalg.eigvalsh(centring @ self._hessians(self.minimisers) @ centring)
        return bool((curvatures[:, 1] > 1e-12 * curvatures[:, -1]).all())

    def _with_each_class(self, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        n_points, n_classes = scores.shape
        return scores.repeat(n_classes, axis=0), np.tile(np.arange(n_classes), n_points)

    def _values(self, scores: np.ndarray) -> np.ndarray:
        values = self.loss.value(*self._with_each_class(scores))
        return np.vecdot(self.P, values.reshape(self.P.shape))

    def _gradients(self, scores: np.ndarray) -> np.ndarray:
        gradients = self.loss.gradient(*self._with_each_class(scores))
        return np.einsum("ic,icj->ij", self.P, gradients.reshape(*self.P.shape, -1))

    def _hessians(self, scores: np.ndarray) -> np.ndarray:
        """Difference the gradient, as a loss gives only the diagonal of its Hessian."""
        width = 1e-5 * self.scale
        nudges = width * np.eye(scores.shape[1])
        rises = [self._gradients(scores + x) - self._gradients(scores - x) for x in nudges]
        return np.stack(rises, axis=2) / (2 * width)

    def _newton_step(self, scores: np.ndarray) -> np.ndarray:
        n_points, n_classes = scores.shape
        gradients, hessians = self._gradients(scores), self._hessians(scores)
        gradients -= gradients.mean(axis=1, keepdims=True)
        # The ridge keeps steps finite where the risk is linear, and vanishes at the minimiser.
        ridge = (0.01 * np.abs(gradients) + 1e-12 * self.P) / self.scale
        system = np.ones((n_points, n_classes + 1, n_classes + 1))  # bordered by sum(step) = 0
        system[:, :-1, :-1], system[:, -1, -1] = hessians + ridge[:, None] * np.eye(n_classes), 0
        return np.linalg.solve(system, np.pad(-gradients, [(0, 0), (0, 1)])[..., None])[:, :-1, 0]

    def _shortened(self, scores: np.ndarray, step: np.ndarray) -> np.ndarray:
        """Halve each step until it descends. The slope can tell when the value no longer does."""
        values = self._values(scores)
        for _ in range(_MAX_HALVINGS):
            too_far = self._values(scores + step) >= values
            too_far &= np.vecdot(self._gradients(scores + step), step) > 0
            too_far &= np.abs(step).max(axis=1) > 1e-10 * self.scale
            if not too_far.any():
                break
            step[too_far] /= 2
        return step
