"""Telling wrong labels from rows that are merely hard.

A model that is right 80% of the time disagrees with a fifth of all labels, and most of those are
sound. What marks wrong labels is *more* disagreement with sure predictions than their probabilities
allow. So each label is taken to come from a mixture,

    P(y | x) = (1 - rate) softmax(scale * logits)_y + rate / n_classes,

whose second part is a label given without looking at the row.
"""

import numpy as np
from scipy.optimize import minimize
from scipy.special import softmax

_USUAL_RATE, _SPREAD_OF_LOG_RATE = 0.005, 1.0  # a log-normal prior, for when the rows say little
_RATES, _SCALES = (1e-6, 0.5), (1e-2, 1e2)
_FITTED_CELLS = 2**20


def chances_of_error(logits: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Return the probability that each label is wrong, from out-of-fold `logits`."""
    logits = logits - logits.mean(axis=1, keepdims=True)
    logits /= logits.std() or 1
    sample = np.random.default_rng(0).permutation(len(y))[: _FITTED_CELLS // logits.shape[1]]
    scale, rate = _fit_mixture(logits[sample], y[sample])
    own, blind = _of_label(scale * logits, y), rate / logits.shape[1]
    return blind * (1 - own) / ((1 - rate) * own + blind)


def _fit_mixture(logits: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Return the scale and the rate of highest posterior density."""

    def minus_log_posterior(logarithms: np.ndarray) -> float:
        scale, rate = np.exp(logarithms)
        likelihoods = (1 - rate) * _of_label(scale * logits, y) + rate / logits.shape[1]
        prior = (np.log(rate / _USUAL_RATE) / _SPREAD_OF_LOG_RATE) ** 2 / 2
        return (prior - np.log(likelihoods).sum()) / len(y)

    start, bounds = np.log([2.0, _USUAL_RATE]), np.log([_SCALES, _RATES])
    return np.exp(minimize(minus_log_posterior, start, bounds=bounds).x)


def _of_label(logits: np.ndarray, y: np.ndarray) -> np.ndarray:
    return softmax(logits, axis=1)[np.arange(len(y)), y]
