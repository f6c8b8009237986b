"""Multiclass losses, each a comparison of scores combined with a surrogate of the 0-1 step.

Losses see scores of shape (n, m) and labels in 0..m-1, never features.
"""

from polymargin.losses.base import Loss
from polymargin.losses.comparisons import Constrained, OwnMargin, Pairwise
from polymargin.losses.custom import CustomSurrogate
from polymargin.losses.maximum import Maximum
from polymargin.losses.named import LOSS_NAMES, get_loss
from polymargin.losses.surrogates import (
    Coherence,
    Exponential,
    Hinge,
    Logistic,
    SquaredHinge,
    Surrogate,
)

__all__ = [
    "LOSS_NAMES",
    "Coherence",
    "Constrained",
    "CustomSurrogate",
    "Exponential",
    "Hinge",
    "Logistic",
    "Loss",
    "Maximum",
    "OwnMargin",
    "Pairwise",
    "SquaredHinge",
    "Surrogate",
    "get_loss",
]
