"""The expected value of a hinge loss as a linear program, with all of its minimisers."""

from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.optimize import linprog

from polymargin.losses import Constrained, Loss, Maximum, OwnMargin, Pairwise

_TOLERANCE = 1e-10


def _hinges(loss: Loss, n_classes: int) -> tuple[sp.csr_array, np.ndarray, np.ndarray]:
    """Write the loss at margin 1 as a sum of terms max(0, 1 - z, 1 - z', ...).

    Returns the matrix that takes g to each z, the term of each z, and the true class of each term.
    """
    unit, classes = sp.eye_array(n_classes, format="csr"), np.arange(n_classes)
    true, rival = np.nonzero(classes[:, None] != classes)
    match loss:
        case Maximum():
            return unit[true] - unit[rival], true, classes
        case Pairwise():
            return unit[true] - unit[rival], np.arange(len(true)), true
        case Constrained():
            return -unit[rival], np.arange(len(true)), true
        case OwnMargin():
            return unit, classes, classes
    raise TypeError(f"The linear program of a {type(loss).__name__} loss is not known.")


class HingeRisk:
    """One program for all rows of `P`, each in falling order.

    A row's variables are its scores, in units of the margin, and then the values of its terms.
    """

    def __init__(self, loss: Loss, P: np.ndarray) -> None:
        self.margin, (self.n_points, self.n_classes) = loss.margin, P.shape
        to_leads, terms, true = _hinges(loss, self.n_classes)
        to_terms = sp.eye_array(len(true), format="csr")[terms]
        self.to_scores = sp.eye_array(self.n_classes, self.n_classes + len(true), format="csr")
        self.hinges = self._for_each_point(-sp.hstack([to_leads, to_terms]))  # at most -1
        self.sums = self._for_each_point(sp.csr_array(self.to_scores.sum(axis=0)[None]))
        # No vertex has a score beyond m - 1, so this box cuts off only infinite rays.
        box = [(-2 * self.n_classes, 2 * self.n_classes)] * self.n_classes
        self.bounds = np.tile(box + [(0, np.inf)] * len(true), (self.n_points, 1))
        self.tight = np.zeros(self.hinges.shape[0], np.bool_)

        best = self._solve(np.hstack([np.zeros_like(P), P[:, true]]).ravel())
        # By complementary slackness, the minimisers are the feasible points at which every
        # constraint that has a price is tight. Later programs choose among those.
        self.tight = best.ineqlin.marginals < -_TOLERANCE
        self.bounds[best.lower.marginals > _TOLERANCE, 1] = 0

    @cached_property
    def minimisers(self) -> np.ndarray:
        """For each point, the minimiser in falling order whose top score is least.

        Sorting a minimiser gives another, so this one has a tie at the top if any has.
        """
        rises = self._for_each_point(self.to_scores[1:] - self.to_scores[:-1])
        return self.margin * self._least_along(np.eye(self.n_classes)[0], rises)

    def has_one_minimiser(self) -> bool:
        """Tell whether the set of minimisers has no width, in a direction normal to no edge."""
        direction = np.random.default_rng(0).standard_normal((self.n_classes,))
        return np.allclose(self._least_along(direction), self._least_along(-direction), atol=1e-6)

    def _for_each_point(self, block: sp.sparray) -> sp.csr_array:
        return sp.kron(sp.eye_array(self.n_points), block, format="csr")

    def _least_along(self, direction: np.ndarray, *not_positive: sp.csr_array) -> np.ndarray:
        best = self._solve(np.tile(direction @ self.to_scores, self.n_points), *not_positive)
        return best.x.reshape(self.n_points, -1)[:, : self.n_classes].round(12) + 0.0

    def _solve(self, prices: np.ndarray, *not_positive: sp.csr_array) -> Any:
        loose, tight = self.hinges[~self.tight], self.hinges[self.tight]
        at_most, exactly = sp.vstack([loose, *not_positive]), sp.vstack([tight, self.sums])
        result = linprog(
            prices,
            A_ub=at_most,
            b_ub=np.where(np.arange(at_most.shape[0]) < loose.shape[0], -1, 0),
            A_eq=exactly,
            b_eq=np.where(np.arange(exactly.shape[0]) < tight.shape[0], -1, 0),
            bounds=self.bounds,
            method="highs-ds",
            options={"dual_feasibility_tolerance": _TOLERANCE},
        )
        if not result.success:
            raise ArithmeticError(f"The expected loss could not be minimised: {result.message}")
        return result
