"""Classes without training rows. Their best score is minus infinity, which no solver reaches."""

from dataclasses import replace

import numpy as np

from polymargin.losses import Constrained, Loss

_ABSENCE = 30.0  # how far such a class trails the mean of the others, in the loss's own scale


class SolvedClasses:
    """The classes that the solver sees, and the way back to all of them."""

    def __init__(self, class_weights: np.ndarray, loss: Loss) -> None:
        # A constrained link cannot ignore a shift of the other scores, but has a finite optimum.
        keeps_all = isinstance(loss, Constrained) and loss.is_smooth
        self.is_solved = (class_weights > 0) | keeps_all
        self._is_absent = ~self.is_solved
        # With rows of one class there is nothing to solve, but a loss still needs two scores.
        self.is_trivial = bool(np.count_nonzero(class_weights) < 2)
        if self.is_trivial:
            self._is_absent, self.is_solved = class_weights == 0, np.ones_like(self.is_solved)
        self.count, self.codes = int(self.is_solved.sum()), self.is_solved.cumsum() - 1

    def loss(self, loss: Loss) -> Loss:
        """Return `loss` for the solved classes."""
        if loss.costs is None:
            return loss
        return replace(loss, costs=loss.costs[np.ix_(self.is_solved, self.is_solved)])

    def widened(self, W: np.ndarray) -> np.ndarray:
        """Give each other class the mean of the solved ones' coefficients."""
        if self.is_solved.all():
            return W
        return np.where(self.is_solved, W[..., self.codes], W.mean(axis=-1, keepdims=True))

    def intercept(self, solved: np.ndarray, loss: Loss) -> np.ndarray:
        """Return the intercept of all classes, with a sum of zero."""
        lag = _ABSENCE * loss.surrogate.scale + loss.margin
        intercept = self.widened(solved) - lag * self._is_absent
        return intercept - intercept.mean()
