"""What exact solvers need from a loss: a smooth loss's Hessians, and a hinge loss's dual."""

from typing import NamedTuple

import numpy as np


class Expansion(NamedTuple):
    """A weighted sum of losses to second order in the scores. Arrays have shape (n, m).

    Row i has the Hessian diag(a) - p q' - q p', with a, p and q from `diagonal`, `left`, `right`.
    """

    value: float
    gradient: np.ndarray
    diagonal: np.ndarray
    left: np.ndarray
    right: np.ndarray


class DualBox(NamedTuple):
    """A hinge loss as the maximum over G of G . (g + margins[c]), with lower[c] <= G <= upper[c].

    If the loss is shift-invariant, G must also sum to zero. Arrays have shape (m, m).
    """

    margins: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
