"""What every loss offers."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from polymargin.losses.expansion import DualBox, Expansion, expand_coherence_terms
from polymargin.losses.links import keep_positive_and_ordered
from polymargin.losses.surrogates import Coherence, Hinge, Surrogate


@dataclass(frozen=True)
class Loss(ABC):
    """A way to compare the true class's score with the others', applied to a surrogate.

    `scores` has shape (n, m) and `y` holds n labels in 0..m-1. Values and derivatives are float32
    for float32 scores and float64 otherwise. `costs[true, predicted]`, which estimators set for
    hinge losses only, scales each rival's margin or term.
    """

    surrogate: Surrogate
    costs: np.ndarray | None = field(default=None, compare=False, repr=False)

    # Whether adding a constant to a row's scores leaves the loss as it is.
    # If not, a learner must keep the scores' sum at zero while it optimises.
    shift_invariant: ClassVar[bool] = True
    _has_rival_terms: ClassVar[bool] = True  # whether it is a sum of one term for each rival

    def __post_init__(self) -> None:
        if not isinstance(self.surrogate, Surrogate):
            raise TypeError(f"Expected a Surrogate, such as Hinge(); got {self.surrogate!r}.")

    @property
    def is_smooth(self) -> bool:
        """Whether the loss has a gradient everywhere, and so a link to probabilities."""
        return self.surrogate.is_smooth

    @property
    def margin(self) -> float:
        """The lead that the loss asks of the true class."""
        return self.surrogate.margin if isinstance(self.surrogate, Hinge | Coherence) else 1.0

    def smoothed(self, temperature: float) -> Self:
        """Return the coherence twin of a hinge loss."""
        return replace(self, surrogate=Coherence(temperature, self.margin))

    def value(self, scores: ArrayLike, y: ArrayLike) -> np.ndarray:
        """Return the loss of each row, of shape (n,)."""
        return self._value(*checked_rows(scores, y))

    def derivatives(self, scores: ArrayLike, y: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        """Return the gradient and the curvature in one pass."""
        return self._derivatives(*checked_rows(scores, y))

    def centred_derivatives(self, scores: ArrayLike, y: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        """Return the derivatives of loss(G - mean G) in G, for learners that centre their steps."""
        gradient, curvature = self.derivatives(scores, y)
        if not self.shift_invariant:
            n_classes = gradient.shape[1]
            gradient -= np.einsum("ij->i", gradient)[:, None] / n_classes
            spread = np.einsum("ij->i", curvature)[:, None] / n_classes**2
            curvature = (1 - 2 / n_classes) * curvature + spread
        return gradient, curvature

    def gradient(self, scores: ArrayLike, y: ArrayLike) -> np.ndarray:
        """Return the gradient, or a subgradient, in the scores, of shape (n, m)."""
        return self.derivatives(scores, y)[0]

    def curvature(self, scores: ArrayLike, y: ArrayLike) -> np.ndarray:
        """Return the diagonal of the Hessian in the scores, of shape (n, m)."""
        return self.derivatives(scores, y)[1]

    def probabilities(self, scores: ArrayLike) -> np.ndarray:
        """Return the class probabilities for which `scores` minimise the expected loss.

        They are positive, sum to one and keep the order of the scores.
        """
        if not self.is_smooth:
            raise ValueError("A hinge loss carries no probabilities; use its coherence twin.")
        checked = _as_scores(np.asarray(scores, np.float64))
        probabilities = self._link(checked)
        keep_positive_and_ordered(probabilities, checked)
        return probabilities

    def expand(
        self, scores: np.ndarray, y: np.ndarray, weights: np.ndarray, out: np.ndarray
    ) -> Expansion:
        """Expand a smooth loss. This is for solvers: it takes float64 and checks nothing.

        `out`, of shape (4, n, m), holds zeros or an earlier expansion for the same rows.
        """
        if isinstance(self.surrogate, Coherence) and self._has_rival_terms:
            box, temperature = self.dual_box(scores.shape[1]), self.surrogate.temperature
            pairwise = self.shift_invariant
            return expand_coherence_terms(scores, y, weights, box, temperature, pairwise, out)
        np.multiply(self._derivatives(scores, y), weights[:, None], out=out[:2])
        if self.shift_invariant:  # each term couples one rival with the true class
            own = np.arange(len(y)), y
            out[2] = out[1]
            out[2][own], out[3][own] = 0, 1
        return Expansion(weights @ self._value(scores, y), *out)

    @abstractmethod
    def dual_box(self, n_classes: int) -> DualBox:
        """Describe a hinge loss by the set of its subgradients."""

    @abstractmethod
    def _value(self, scores: np.ndarray, y: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def _derivatives(self, scores: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]: ...

    @abstractmethod
    def _link(self, scores: np.ndarray) -> np.ndarray:
        """Return a new array whose rows are proportional to the probabilities."""

    def _rival_costs(self, n_classes: int) -> np.ndarray:
        return 1 - np.eye(n_classes) if self.costs is None else self.costs

    def _with_cost_margins(self, scores: np.ndarray, y: np.ndarray) -> np.ndarray:
        """Move the rivals' scores so that the usual margin acts as margin x cost."""
        if self.costs is None:
            return scores
        head_start = self.margin * (self.costs[y] - 1).astype(scores.dtype)
        head_start[np.arange(len(y)), y] = 0
        return scores + head_start


def checked_rows(scores: ArrayLike, y: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    """Return scores and labels that are safe to hand to a kernel."""
    scores, y = _as_scores(scores), np.asarray(y)
    n_rows, n_classes = scores.shape
    if y.shape != (n_rows,) or y.dtype.kind not in "iu":
        raise ValueError(f"y must hold {n_rows} integers; got {y.dtype} of shape {y.shape}.")
    if n_rows and (y.min() < 0 or y.max() >= n_classes):
        raise ValueError(f"y must lie in 0..{n_classes - 1}, the columns of the scores.")
    return scores, np.ascontiguousarray(y, np.intp)


def _as_scores(scores: ArrayLike) -> np.ndarray:
    scores = np.asarray(scores)
    if scores.ndim != 2 or scores.shape[1] < 2:
        raise ValueError(f"Scores must have shape (rows, 2 or more classes); got {scores.shape}.")
    return np.ascontiguousarray(scores, np.float32 if scores.dtype == np.float32 else np.float64)
