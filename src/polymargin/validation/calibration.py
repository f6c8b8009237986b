"""The held-out log-loss, and temperature scaling: the scale of the scores that minimises it."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from polymargin.losses import Loss
from polymargin.runtime.threads import slices

_SPACING = 0.15  # between the logarithms of the three scales that one step tries
_LONGEST_STEP = 3  # in such spacings
_MOST_STEPS = 40
_SCORES_PER_BLOCK = 2**18
_LEAST_PROBABILITY = 1e-15  # so that one hopeless row cannot outweigh all others


class Scale(NamedTuple):
    """A factor for the scores, and the mean log-loss that it gives."""

    factor: float
    log_loss: float


def log_losses(loss: Loss, scores: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Return minus the logarithm of the probability that each row's scores give its class."""
    own = loss.probabilities(scores)[np.arange(len(y)), y]
    return -np.log(np.maximum(own, _LEAST_PROBABILITY))


def scaled_log_losses(
    loss: Loss,
    scores: np.ndarray,
    y: np.ndarray,
    weights: np.ndarray,
    factors: np.ndarray,
    shift: np.ndarray | None = None,
) -> np.ndarray:
    """Return the weighted sum of log-losses at each factor. Sums add up across blocks of rows."""
    scaled = (factors[:, None, None] * scores).reshape(-1, scores.shape[1])
    if shift is not None:
        scaled += shift
    return log_losses(loss, scaled, np.tile(y, len(factors))).reshape(len(factors), -1) @ weights


def best_scale(
    loss: Loss,
    scores: np.ndarray,
    y: np.ndarray,
    weights: np.ndarray,
    spread: float,
    shift: np.ndarray | None = None,
) -> Scale:
    """Apply `fit_scale` to held-out scores in memory. A `shift` is added to the scaled scores."""
    shares, blocks = weights / weights.sum(), slices(len(y), _SCORES_PER_BLOCK // scores.shape[1])

    def mean_losses(factors: np.ndarray) -> np.ndarray:
        sums = [scaled_log_losses(loss, scores[b], y[b], shares[b], factors, shift) for b in blocks]
        return np.sum(sums, axis=0)

    return fit_scale(mean_losses, 1 / (shares @ shares), spread=spread)


def fit_scale(
    mean_log_losses: Callable[[np.ndarray], np.ndarray],
    n_rows: float,
    start: float = 1.0,
    spread: float = 0.25,
) -> Scale:
    """Find the factor of least log-loss, by Newton's method on parabolas in its logarithm.

    `mean_log_losses` takes several factors at once, since on a cluster each call is a round trip.
    The logarithm has a normal prior of deviation `spread`, which holds the factor near 1 when the
    effective number of held-out rows, `n_rows`, is small.
    """
    centre = math.log(start)
    for _ in range(_MOST_STEPS):
        points = centre + _SPACING * np.array([-1.0, 0.0, 1.0])
        prior = (points / spread) ** 2 / (2 * n_rows)
        left, middle, right = (mean_log_losses(np.exp(points)) + prior).tolist()
        slope, curvature = (right - left) / 2, max(left - 2 * middle + right, 1e-12)
        step = min(max(-slope / curvature, -_LONGEST_STEP), _LONGEST_STEP)
        centre += _SPACING * step
        if abs(step) <= _LONGEST_STEP / 2:
            break
    return Scale(math.exp(centre), max(middle + slope * step + curvature * step**2 / 2, 0.0))
