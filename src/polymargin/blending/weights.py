"""The members' weights, from their out-of-fold scores (stacked generalisation, Wolpert 1992).

A logistic regression with coefficients of zero or more chooses the shares. Its prior does the
choosing where there are few rows.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.optimize import minimize

from polymargin.losses import Loss, get_loss
from polymargin.stacking.labelled import Labelled
from polymargin.stacking.mixing import thinned
from polymargin.validation.calibration import Scale, best_scale

_PRECISION = 10.0  # of the prior on each coefficient, in units of one row's log-loss
_FREEDOM_OF_SCALE = 0.9  # the share of that which is lifted for scaling them all alike
_LEAST_SHARE = 0.04  # a member with less is not worth its time
_RANDOM_LABELS = 500
_USUAL_SPREAD = 2.0  # of logits
_LOGIT = get_loss("logit")


@dataclass(frozen=True)
class Judge:
    """Held-out rows, thinned to as many as a few weights need."""

    rows: np.ndarray  # positions among all that were held out
    y: np.ndarray
    weights: np.ndarray  # they add up to the effective number of rows
    n_units: int  # groups, or else rows

    @classmethod
    def of(cls, data: Labelled, held_out: np.ndarray) -> Self:
        """Count the rows between their number and Kish's effective number of units.

        A group's rows tend to be wrong together, so k of them count as the root of k.
        """
        rows = thinned(np.arange(len(held_out)), data.n_classes)
        own, groups = held_out[rows], data.splitter.groups
        shares = data.weights[own] / data.weights[own].sum()
        of_units = shares if groups is None else np.bincount(groups[own], shares)
        n_rows = np.sqrt(len(rows) / (of_units @ of_units))
        return cls(rows, data.y[own], n_rows * shares, int(np.count_nonzero(of_units)))

    def scale(self, loss: Loss, scores: np.ndarray) -> Scale:
        """Return the best factor for one member's scores, whatever their unit."""
        own = scores[self.rows]
        start = _USUAL_SPREAD * loss.surrogate.scale / (own.std() or 1)
        found = best_scale(loss, start * own, self.y, self.weights, spread=1.0)
        return found._replace(factor=start * found.factor)

    def cautious_scale(self, loss: Loss, scores: np.ndarray) -> float:
        """Return the factor for the blend, with one row's worth of random labels among the rows.

        This is label smoothing. A few thousand rows may show hardly an error, and would otherwise
        make the blend surer than they can prove. The rows also chose the weights and the rounds,
        which flatters the blend on a few groups, so k groups shrink the factor by k / (k + 1).
        """
        rng, own = np.random.default_rng(0), scores[self.rows]
        drawn = rng.choice(len(own), _RANDOM_LABELS, p=self.weights / self.weights.sum())
        y = np.append(self.y, rng.integers(own.shape[1], size=_RANDOM_LABELS))
        slight = self.weights.mean() / _RANDOM_LABELS
        weights = np.append(self.weights, np.full(_RANDOM_LABELS, slight))
        factor = best_scale(loss, np.vstack([own, own[drawn]]), y, weights, spread=1.0).factor
        return factor * self.n_units / (self.n_units + 1)

    def shares(self, scores: list[np.ndarray], priors: np.ndarray) -> np.ndarray:
        """Return a weight for each member's scores. They sum to one, and none is tiny."""
        # Whatever the loss, margin vectors at the right scale are near enough to logits.
        scales, losses = np.array([self.scale(_LOGIT, own) for own in scores]).T
        logits = np.stack([own[self.rows] for own in scores]) * scales[:, None, None]
        # Beside a flawless member a hopeless one does no harm, and would keep its prior share.
        usual = priors / (losses + 1 / self.weights.sum()) ** 2
        coefficients = self._regress(logits, usual / usual.sum())
        if not coefficients.any():  # no member has learned anything
            return np.eye(len(scores))[0]
        shares = scales * coefficients
        shares[shares < _LEAST_SHARE * shares.sum()] = 0
        return shares / shares.sum()

    def _regress(self, logits: np.ndarray, usual: np.ndarray) -> np.ndarray:
        along = np.outer(usual, usual) / (usual @ usual)
        precision = _PRECISION * (np.eye(len(usual)) - _FREEDOM_OF_SCALE * along)
        flat = logits.reshape(len(usual), -1)

        def objective(coefficients: np.ndarray) -> tuple[float, np.ndarray]:
            blend = (coefficients @ flat).reshape(logits.shape[1:])
            slopes = _LOGIT.gradient(blend, self.y) * self.weights[:, None]
            pull = precision @ (coefficients - usual)
            value = self.weights @ _LOGIT.value(blend, self.y) + pull @ (coefficients - usual) / 2
            return value, flat @ slopes.ravel() + pull

        bounds = [(0, None)] * len(usual)
        return minimize(objective, usual, jac=True, method="L-BFGS-B", bounds=bounds, tol=1e-5).x
