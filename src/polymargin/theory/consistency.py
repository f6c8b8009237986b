"""Fisher consistency: whether the scores of least expected loss pick the likeliest class."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from polymargin.limits import MAX_THEORY_CLASSES, check_limit
from polymargin.losses import Loss, get_loss
from polymargin.runtime.threads import slices
from polymargin.theory.hinge_risk import HingeRisk
from polymargin.theory.smooth_risk import SmoothRisk

_SAME_PROBABILITY = 1e-9
_SAME_SCORE = 1e-11  # in units of the surrogate's scale
_CELLS_AT_ONCE = 2**14  # each point takes m x m cells or constraints


@dataclass(frozen=True)
class Minimiser:
    """The margin vector of least expected loss, `risk`, at given class probabilities.

    A hinge loss can have many. Then `unique` is False, and `scores` is the one in which the
    likeliest class leads by least. `top_classes` lists the classes that some minimiser ranks first,
    and `likeliest_classes` those of highest probability; either has several entries in a tie.
    """

    scores: np.ndarray
    risk: float
    unique: bool
    top_classes: tuple[int, ...]
    likeliest_classes: tuple[int, ...]

    @property
    def consistent(self) -> bool:
        """Whether every minimiser predicts a likeliest class, however its ties are broken."""
        return set(self.top_classes) <= set(self.likeliest_classes)


def population_minimiser(loss: str | Loss, probabilities: ArrayLike) -> Minimiser:
    """Minimise sum_c P_c loss(g, c) over sum(g) = 0, for one vector P of class probabilities."""
    objective = symmetric_loss(loss)
    if np.ndim(probabilities) != 1:
        raise ValueError("Give one vector of class probabilities.")
    (P,) = _as_probabilities(probabilities, objective)
    order = np.argsort(-P, kind="stable")
    risk = _risk(objective, P[None, order])
    # Averaging over equally likely classes keeps a minimiser one, as the risk is convex.
    alike = np.abs(P[:, None] - P[order]) <= _SAME_PROBABILITY * P[order]
    scores = alike @ risk.minimisers[0] / alike.sum(axis=1)
    return Minimiser(
        scores=scores,
        risk=float(P @ objective.value(np.tile(scores, (len(P), 1)), np.arange(len(P)))),
        unique=risk.has_one_minimiser(),
        top_classes=tuple(np.flatnonzero(_is_top(scores, objective)).tolist()),
        likeliest_classes=tuple(np.flatnonzero(_is_likeliest(P)).tolist()),
    )


def is_consistent(loss: str | Loss, probabilities: ArrayLike) -> np.ndarray:
    """Return `population_minimiser(loss, P).consistent` for one P, or for each row of many."""
    objective = symmetric_loss(loss)
    falling = -np.sort(-_as_probabilities(probabilities, objective))
    points, positions = np.unique(falling, axis=0, return_inverse=True)
    parts = slices(len(points), _CELLS_AT_ONCE // points.shape[1] ** 2 + 1)
    scores = np.concatenate([_risk(objective, points[part]).minimisers for part in parts])
    consistent = np.asarray((_is_top(scores, objective) <= _is_likeliest(points)).all(axis=1))
    return consistent[positions.reshape(np.shape(probabilities)[:-1])]


def symmetric_loss(loss: str | Loss) -> Loss:
    """Return the loss, which must treat all classes alike."""
    objective = get_loss(loss)
    if objective.costs is not None:
        raise ValueError("The theory is that of the 0-1 loss; give a loss without costs.")
    return objective


def _risk(loss: Loss, falling: np.ndarray) -> HingeRisk | SmoothRisk:
    return SmoothRisk(loss, falling) if loss.is_smooth else HingeRisk(loss, falling)


def _is_top(scores: np.ndarray, loss: Loss) -> np.ndarray:
    return scores >= scores.max(axis=-1, keepdims=True) - _SAME_SCORE * loss.surrogate.scale


def _is_likeliest(P: np.ndarray) -> np.ndarray:
    return P.max(axis=-1, keepdims=True) - P <= _SAME_PROBABILITY


def _as_probabilities(probabilities: ArrayLike, loss: Loss) -> np.ndarray:
    P = np.atleast_2d(np.asarray(probabilities, np.float64))
    if P.ndim != 2 or not len(P) or P.shape[1] < 2:
        raise ValueError(f"Give the probabilities of two or more classes; got shape {P.shape}.")
    check_limit(P.shape[1], MAX_THEORY_CLASSES, "classes for a population minimiser")
    if not ((P >= 0).all() and np.allclose(P.sum(axis=1), 1, rtol=0, atol=1e-6)):
        raise ValueError("Class probabilities must not be negative, and must sum to one.")
    if loss.is_smooth and not P.all():
        raise ValueError(
            "A smooth loss needs positive probabilities: at zero, its minimiser can be infinite."
        )
    return P / P.sum(axis=1, keepdims=True)
