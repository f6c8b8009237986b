"""The weight of each machine's scores, by a logistic regression on their out-of-fold values."""

from typing import NamedTuple

import numpy as np

_MOST_SCORES = 2**17  # of one machine; a few factors need no more
_USUAL_FACTOR, _PRIOR_PRECISION = 2.0, 0.25  # what tables of a few rows fall back on


class Mixture(NamedTuple):
    """The logits are `intercept` + the sum of `factors` x scores."""

    factors: np.ndarray
    intercept: np.ndarray
    log_loss: float  # the mean
    gain: float  # its fall from that of the class shares


def thinned(rows: np.ndarray, n_classes: int) -> np.ndarray:
    """Return evenly spaced rows, as many as it takes to fit a few factors."""
    return rows[:: len(rows) // max(_MOST_SCORES // n_classes, 1000) + 1]


def fit_mixture(
    scores: list[np.ndarray], y: np.ndarray, weights: np.ndarray, rows: np.ndarray
) -> Mixture:
    """Fit factors of zero or more to some `rows`, by Newton's method with step halving.

    The intercept is a multiple of the logarithms of the class shares, which each machine has
    already learned in part.
    """
    n_classes = scores[0].shape[1]
    prior = np.log(np.bincount(y[rows], weights[rows], n_classes) + 1).astype(np.float32)
    prior -= prior.mean()
    rows = thinned(rows, n_classes)
    y, weights = y[rows], weights[rows]
    terms = np.stack([np.tile(prior, (len(rows), 1)), *(part[rows] for part in scores)])
    terms -= terms[:, np.arange(len(y)), y, None]
    usual = np.append(0.0, np.full(len(scores), _USUAL_FACTOR / len(scores)))

    def evaluate(factors: np.ndarray) -> tuple[float, float, np.ndarray]:
        logits = np.tensordot(factors.astype(np.float32), terms, 1)
        peaks = logits.max(axis=1)
        shares = np.exp(logits - peaks[:, None])
        sums = shares.sum(axis=1)
        loss = float(weights @ (np.log(sums) + peaks))
        penalty = _PRIOR_PRECISION * np.square(factors - usual).sum() / 2
        return loss + penalty, loss, shares / sums[:, None]

    factors = usual
    objective, loss, shares = evaluate(factors)
    for _ in range(20):
        weighted = terms * shares
        means = weighted.sum(axis=2)
        gradient = means @ weights + _PRIOR_PRECISION * (factors - usual)
        weighted *= weights[:, None]
        hessian = np.tensordot(weighted, terms, ((1, 2), (1, 2))) - (means * weights) @ means.T
        hessian += _PRIOR_PRECISION * np.eye(len(factors))
        free = np.append(True, ((factors > 0) | (gradient < 0))[1:])
        step = np.zeros(len(factors))
        step[free] = np.linalg.solve(hessian[np.ix_(free, free)], -gradient[free])
        if -gradient @ step < 0.02:
            break
        for length in 0.5 ** np.arange(10):
            trial = factors + length * step
            trial[1:] = trial[1:].clip(0)
            if (found := evaluate(trial))[0] < objective:
                factors, (objective, loss, shares) = trial, found
                break
    total = weights.sum() or 1.0
    gain = evaluate(np.eye(len(factors))[0])[1] - loss
    return Mixture(factors[1:], factors[0] * prior, loss / total, gain / total)
