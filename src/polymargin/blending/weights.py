"""The members' weights, from their out-of-fold scores (stacked generalisation, Wolpert 1992).

A logistic regression with coefficients of zero or more chooses the shares. Its prior does the
choosing where there are few rows.
"""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize

from polymargin.losses import Loss, get_loss
from polymargin.stacking.mixing import thinned
from polymargin.validation import best_scale

_PRECISION = 10.0  # of the prior on each coefficient, in units of one row's log-loss
_FREEDOM_OF_SUM = 0.9  # the share of that which is lifted for the sum of the coefficients
_LEAST_SHARE = 0.04  # a member with less is not worth its time
_LOGIT = get_loss("logit")


@dataclass(frozen=True)
class Judge:
    """Held-out rows, thinned to as many as a few weights need."""

    rows: np.ndarray  # positions among all that were held out
    y: np.ndarray
    weights: np.ndarray  # they add up to the effective number of rows

    @classmethod
    def of(cls, y: np.ndarray, weights: np.ndarray, n_classes: int) -> "Judge":
        rows = thinned(np.arange(len(y)), n_classes)
        shares = weights[rows] / weights[rows].sum()
        return cls(rows, y[rows], shares / (shares @ shares))

    def scale(
        self, loss: Loss, scores: np.ndarray, start: float = 1.0, spread: float = 1.0
    ) -> float:
        """Return the factor on `scores` that gives the least log-loss, near `start`."""
        own = start * scores[self.rows]
        return start * best_scale(loss, own, self.y, self.weights, spread).factor

    def shares(self, scores: list[np.ndarray], priors: np.ndarray) -> np.ndarray:
        """Return a weight for each member's scores. They sum to one, and none is tiny."""
        # Whatever the loss, margin vectors that spread by a few units are near enough to logits.
        scales = np.array([self.scale(_LOGIT, own, 2 / (own.std() or 1)) for own in scores])
        logits = np.stack([own[self.rows] for own in scores]) * scales[:, None, None]
        coefficients = self._regress(logits, priors / priors.sum())
        if not coefficients.any():  # no member has learned anything
            return np.eye(len(scores))[0]
        shares = scales * coefficients
        shares[shares < _LEAST_SHARE * shares.sum()] = 0
        return shares / shares.sum()

    def _regress(self, logits: np.ndarray, usual: np.ndarray) -> np.ndarray:
        precision = _PRECISION * (np.eye(len(usual)) - _FREEDOM_OF_SUM / len(usual))
        flat = logits.reshape(len(usual), -1)

        def objective(coefficients: np.ndarray) -> tuple[float, np.ndarray]:
            blend = (coefficients @ flat).reshape(logits.shape[1:])
            slopes = _LOGIT.gradient(blend, self.y) * self.weights[:, None]
            pull = precision @ (coefficients - usual)
            value = self.weights @ _LOGIT.value(blend, self.y) + pull @ (coefficients - usual) / 2
            return value, flat @ slopes.ravel() + pull

        bounds = [(0, None)] * len(usual)
        return minimize(objective, usual, jac=True, method="L-BFGS-B", bounds=bounds, tol=1e-5).x
