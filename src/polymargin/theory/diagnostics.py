"""Propositions 5 and 6: the error of a margin vector, and the counts that bound it."""

from dataclasses import dataclass, fields

import numpy as np
from numpy.typing import ArrayLike

from polymargin.losses.base import checked_rows
from polymargin.runtime.jit import kernel


@dataclass(frozen=True)
class Diagnostics:
    """One entry for each row, whose margin vector is g and whose class is c. On every row,

        own_not_positive <= error <= any_rival_positive <= n_rivals_positive
        error <= n_rivals_ahead

    and the first line is all equalities where `one_positive` holds.
    """

    own_not_positive: np.ndarray  # [g_c <= 0]
    error: np.ndarray  # [argmax g != c], which is [some rival is ahead of c]
    any_rival_positive: np.ndarray  # [some j != c has g_j > 0]
    n_rivals_positive: np.ndarray  # what the constrained comparison bounds
    n_rivals_ahead: np.ndarray  # what the pairwise comparison bounds
    one_positive: np.ndarray  # [g has exactly one positive element]
    tied: np.ndarray  # [several classes share the top score]
    margins: np.ndarray  # g_c - the highest rival score

    def rates(self, sample_weight: ArrayLike | None = None) -> dict[str, float]:
        """Return the weighted mean of each indicator and count, by its name."""
        weights = np.ones(len(self.error)) if sample_weight is None else np.asarray(sample_weight)
        if weights.shape != self.error.shape:
            raise ValueError(f"Expected {len(self.error)} weights; got shape {weights.shape}.")
        if not (0 < weights.sum() < np.inf and weights.min() >= 0):
            raise ValueError("Weights must be finite and not negative, with a positive sum.")
        names = [field.name for field in fields(self) if field.name != "margins"]
        return {name: float(np.average(getattr(self, name), weights=weights)) for name in names}


def diagnose(scores: ArrayLike, y: ArrayLike) -> Diagnostics:
    """Evaluate Propositions 5 and 6 on scores of shape (n, m) and labels in 0..m-1.

    Rows are centred first, so any library's scores will do; a score within rounding of its row's
    mean counts as zero. Scores of shape (n,) are the second of two classes' lead.

    The propositions leave out ties and the zero vector. Here, as in `predict`, the earlier of two
    tied classes is ahead, and the first class is the zero vector's one positive element. With that
    rule they hold for every row.
    """
    scores = np.asarray(scores)
    if scores.ndim == 1:
        scores = np.outer(scores, [-0.5, 0.5])
    scores, y = checked_rows(scores, y)
    if not np.isfinite(scores).all():
        raise ValueError("Scores must be finite.")
    n_positive, n_ahead = np.empty((2, len(y)), np.int32)
    own_positive, tied = np.empty((2, len(y)), np.bool_)
    margins, rounding = np.empty(len(y)), float(np.finfo(scores.dtype).eps)
    _count(scores, y, rounding, own_positive, n_positive, n_ahead, tied, margins)
    n_rivals_positive = n_positive - own_positive
    return Diagnostics(
        own_not_positive=~own_positive,
        error=n_ahead > 0,
        any_rival_positive=n_rivals_positive > 0,
        n_rivals_positive=n_rivals_positive,
        n_rivals_ahead=n_ahead,
        one_positive=n_positive == 1,
        tied=tied,
        margins=margins,
    )


@kernel
def _count(
    scores: np.ndarray,
    y: np.ndarray,
    rounding: float,
    own_positive: np.ndarray,
    n_positive: np.ndarray,
    n_ahead: np.ndarray,
    tied: np.ndarray,
    margins: np.ndarray,
) -> None:
    for i in range(len(y)):
        row, own = scores[i], np.float64(scores[i, y[i]])
        excess, size, strongest, ahead = 0.0, 0.0, -np.inf, 0
        for j in range(len(row)):
            excess += row[j] - own
            size = max(size, abs(row[j]))
            strongest = max(strongest, -np.inf if j == y[i] else row[j])
            ahead += (row[j] > own) | ((row[j] == own) & (j < y[i]))
        zero, top = own + excess / len(row) + 4 * rounding * size, max(own, strongest)
        positive, at_top = 0, 0
        for j in range(len(row)):
            positive += row[j] > zero
            at_top += row[j] == top
        own_positive[i], n_positive[i] = own > zero or ahead == 0, max(positive, 1)
        n_ahead[i], tied[i], margins[i] = ahead, at_top > 1, own - strongest
