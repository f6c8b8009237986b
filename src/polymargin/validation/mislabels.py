"""Telling wrong labels from rows that are merely hard.

A model that is right 80% of the time disagrees with a fifth of all labels, and most of those are
sound. What marks wrong labels is disagreement that does not fade as the model grows sure. So a row
is taken to have a true class, drawn from softmax(scale * logits), which whoever labelled it may
have swapped for another. Each pair of classes has its own rate of such slips (a noise transition
matrix), since people confuse some classes more than others.
"""

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import softmax

_USUAL_RATE, _ROWS_OF_USUAL_RATE = 0.01, 600  # the overall rate of slips, when the rows say little
_ROWS_OF_OVERALL_RATE = 400  # so many rows' worth of it steadies the rates of each class
_LEAST_RECALL = 1 / 3
_EM_STEPS = 30
# A model that was trained on slips expects them, which fits as well as a sharp model with slips.
_PULL_TO_SHARP = 3.0  # settles that tie; in nats for each factor of e in the scale
_LOG_SCALES = -4.0, 4.0
_FITTED_CELLS = 2**21


def chances_of_error(logits: np.ndarray, y: np.ndarray, units: np.ndarray) -> np.ndarray:
    """Return the probability that each label is wrong, from out-of-fold `logits`.

    Where the rows of a unit are misjudged together, they are less evidence of slips than so many
    separate rows would be, by the design effect.
    """
    is_right = logits.argmax(axis=1) == y
    residuals = is_right - is_right.mean()
    effect = max((np.bincount(units, residuals) ** 2).sum() / (residuals @ residuals or 1), 1)
    logits = logits - logits.mean(axis=1, keepdims=True)
    logits /= logits.std() or 1
    sample = np.random.default_rng(0).permutation(len(y))[: _FITTED_CELLS // logits.shape[1]]

    def misfit(log_scale: float) -> float:
        log_loss = _fit_slips(np.exp(log_scale) * logits[sample], y[sample], effect)[0]
        return log_loss - _PULL_TO_SHARP * log_scale

    best = minimize_scalar(misfit, bounds=_LOG_SCALES, options={"xatol": 0.02})
    chances = _fit_slips(np.exp(best.x) * logits, y, effect)[1]
    # Every row of a rare class that the columns do not reveal looks like a slip. Such labels get
    # the benefit of the doubt: at most even odds.
    is_unrecognised = np.bincount(y, is_right) < _LEAST_RECALL * np.bincount(y)
    return np.where(is_unrecognised[y], chances / 2, chances)


def _fit_slips(logits: np.ndarray, y: np.ndarray, effect: float) -> tuple[float, np.ndarray]:
    """Return the log-loss and each row's chance of a slip, by expectation-maximisation.

    A wrong label is taken to stand for its strongest rival.
    """
    n_rows, n_classes = logits.shape
    shares, labelled = softmax(logits, axis=1), (np.arange(n_rows), y)
    own = shares[labelled]
    shares[labelled] = 0
    others, rivals = shares.sum(axis=1), shares.argmax(axis=1)
    pairs = np.unique(rivals * n_classes + y, return_inverse=True)[1]
    counts, chances = np.bincount(y, minlength=n_classes), others / 2
    of_usual, of_overall = effect * _ROWS_OF_USUAL_RATE, effect * _ROWS_OF_OVERALL_RATE
    for _ in range(_EM_STEPS):
        rate = (chances.sum() + _USUAL_RATE * of_usual) / (n_rows + of_usual)
        prior = rate * of_overall
        slips = np.bincount(rivals, chances, n_classes) + prior
        sizes = np.bincount(y, 1 - chances, n_classes) + slips + of_overall - prior
        sizes = np.maximum(sizes, 3 * slips)  # else slips could stand in for the whole model
        # Slips favour no label, but a class cannot have taken more than it has rows.
        room = np.minimum(counts + 1, rate * n_rows / n_classes)
        alike = np.bincount(pairs, chances)[pairs] - chances  # a slip must not vouch for itself
        slipped = others * (alike + prior * room[y] / (room.sum() - room[rivals])) / sizes[rivals]
        likelihoods = own * (1 - (slips / sizes)[y]) + slipped
        chances = slipped / likelihoods
    return -np.log(likelihoods).sum(), chances
