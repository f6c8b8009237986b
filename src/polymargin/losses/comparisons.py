"""The comparisons that work with any surrogate eta. Below, g is a row's scores and c its class."""

import numpy as np

from polymargin.losses import links
from polymargin.losses.base import Loss
from polymargin.losses.expansion import DualBox
from polymargin.runtime.threads import slices
from polymargin.storage import storable

_RATES_AT_ONCE = 2**16  # the pairwise link needs m x m rates for each row


def _row_sums(terms: np.ndarray) -> np.ndarray:
    return np.einsum("ij->i", terms)  # far faster than sum(axis=1) on short rows


def _at_label(y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return np.arange(len(y)), y


@storable
class Pairwise(Loss):
    """The sum over rivals j of eta(g_c - g_j)."""

    def dual_box(self, n_classes: int) -> DualBox:
        own = np.eye(n_classes)
        margins = self.margin * self._rival_costs(n_classes)
        return DualBox(margins, np.where(own, -np.inf, 0), 1 - own)

    def _leads(self, scores: np.ndarray, y: np.ndarray) -> np.ndarray:
        return scores[_at_label(y)][:, None] - self._with_cost_margins(scores, y)

    def _value(self, scores: np.ndarray, y: np.ndarray) -> np.ndarray:
        terms = self.surrogate.value(self._leads(scores, y))
        terms[_at_label(y)] = 0
        return _row_sums(terms)

    def _derivatives(self, scores: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        slope, curvature = self.surrogate.derivatives(self._leads(scores, y))
        gradient, own = -slope, _at_label(y)
        gradient[own] = curvature[own] = 0
        gradient[own], curvature[own] = -_row_sums(gradient), _row_sums(curvature)
        return gradient, curvature

    def _link(self, scores: np.ndarray) -> np.ndarray:
        # The expected gradient vanishes where P is stationary under the rates -eta'(g_c - g_j).
        n_rows, n_classes = scores.shape
        order = np.argsort(scores, axis=1)
        rising = np.take_along_axis(scores, order, axis=1)
        for rows in slices(n_rows, max(1, _RATES_AT_ONCE // n_classes**2)):
            log_rates = self.surrogate.log_steepness(rising[rows, :, None] - rising[rows, None, :])
            # Each class is timed by its steepest rate, which leads to the highest score.
            paces = log_rates[:, :, -1]
            links.stationary_distributions(np.exp(log_rates - paces[:, :, None]), rising[rows])
            rising[rows] *= np.exp(paces[:, -1:] - paces)
        np.maximum.accumulate(rising, axis=1, out=rising)  # only rounding can break the order
        probabilities = np.empty_like(scores)
        np.put_along_axis(probabilities, order, rising, axis=1)
        return probabilities


@storable
class Constrained(Loss):
    """The sum over rivals j of eta(-g_j), for scores that sum to zero."""

    shift_invariant = False

    def dual_box(self, n_classes: int) -> DualBox:
        costs = self._rival_costs(n_classes)
        return DualBox(np.full_like(costs, self.margin), np.zeros_like(costs), costs)

    def _rivals_only(self, terms: np.ndarray, y: np.ndarray) -> np.ndarray:
        terms[_at_label(y)] = 0
        if self.costs is not None:
            terms *= self.costs[y]
        return terms

    def _value(self, scores: np.ndarray, y: np.ndarray) -> np.ndarray:
        return _row_sums(self._rivals_only(self.surrogate.value(-scores), y))

    def _derivatives(self, scores: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        slope, curvature = self.surrogate.derivatives(-scores)
        return self._rivals_only(-slope, y), self._rivals_only(curvature, y)

    def _link(self, scores: np.ndarray) -> np.ndarray:
        log_steepness = self.surrogate.log_steepness(-scores)
        # Relative to the runner-up, as only its ratios to the others decide the link.
        log_steepness -= np.partition(log_steepness, -2, axis=1)[:, -2:-1]
        steepness = np.exp(np.clip(log_steepness, -600, 600))
        links.equalise_expected_slopes(steepness)
        return steepness


@storable
class OwnMargin(Loss):
    """eta(g_c), for scores that sum to zero. It looks at no rival, so it bounds no error."""

    shift_invariant = _has_rival_terms = False

    def dual_box(self, n_classes: int) -> DualBox:
        own = np.eye(n_classes)
        return DualBox(-self.margin * own, -own, np.zeros_like(own))

    def _value(self, scores: np.ndarray, y: np.ndarray) -> np.ndarray:
        return self.surrogate.value(scores[_at_label(y)])

    def _derivatives(self, scores: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        gradient, curvature, own = np.zeros_like(scores), np.zeros_like(scores), _at_label(y)
        gradient[own], curvature[own] = self.surrogate.derivatives(scores[own])
        return gradient, curvature

    def _link(self, scores: np.ndarray) -> np.ndarray:
        # At the minimiser, P_j eta'(g_j) is the same for every class.
        log_steepness = self.surrogate.log_steepness(scores)
        return np.exp(log_steepness.min(axis=1, keepdims=True) - log_steepness)
