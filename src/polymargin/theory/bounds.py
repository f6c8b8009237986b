"""Whether a loss lies above the 0-1 loss."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize_scalar

from polymargin.limits import MAX_CLASSES
from polymargin.losses import Loss
from polymargin.theory.consistency import symmetric_loss

_TRUE_CLASS = 1  # so that it loses a tie with class 0
_DEFICITS = [*10.0 ** -np.arange(10), 0.0]  # the plainest errors first
_LEVELS = np.array([0, *np.outer(2.0 ** np.arange(-1, 21), [1, -1]).ravel()])


class Counterexample(NamedTuple):
    """A margin vector that misclassifies `true_class`, although its loss `value` is below 1."""

    scores: np.ndarray
    true_class: int
    value: float


def find_counterexample(loss: str | Loss, n_classes: int) -> Counterexample | None:
    """Return a margin vector on which `loss` is below the 0-1 loss, or None if it is a bound.

    Losses are convex and treat classes alike, so averaging the scores of the bystanders never
    raises one. That leaves two numbers to search: the true class's score and its rival's lead.
    """
    objective = symmetric_loss(loss)
    if n_classes not in range(2, MAX_CLASSES + 1):
        raise ValueError(f"n_classes must be an integer from 2 to {MAX_CLASSES}; got {n_classes}.")

    def errors(levels: np.ndarray, deficit: float) -> tuple[np.ndarray, np.ndarray]:
        scores = np.zeros((len(levels), n_classes))
        scores[:, :2] = levels[:, None] + [deficit, 0]
        scores -= scores.mean(axis=1, keepdims=True)
        return scores, objective.value(scores, np.full(len(levels), _TRUE_CLASS))

    # The loss is least at a tie. It is convex in the level, so the grid brackets its minimum.
    reach = 2 * abs(_LEVELS[errors(_LEVELS, 0)[1].argmin()]) + 1
    least = minimize_scalar(lambda x: errors(np.array([x]), 0)[1][0], bounds=(-reach, reach))
    for deficit in _DEFICITS:
        scores, values = errors(np.append(_LEVELS, least.x), deficit)
        for found in np.flatnonzero(values < 1 - 1e-12):
            if scores[found].argmax() != _TRUE_CLASS:
                return Counterexample(scores[found], _TRUE_CLASS, float(values[found]))
    return None
