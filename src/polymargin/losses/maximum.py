"""The maximum comparison: Crammer and Singer's loss, the C-loss and the logit loss."""

import numpy as np

from polymargin.losses.base import Loss
from polymargin.losses.expansion import LEAST_EXPONENT, DualBox, Expansion
from polymargin.losses.surrogates import Coherence, Hinge, exponent_limit
from polymargin.runtime import simd
from polymargin.runtime.jit import kernel
from polymargin.storage import storable


@storable
class Maximum(Loss):
    """eta(g_c - the strongest rival's score).

    A coherence surrogate smooths the maximum too, to T log sum exp(g_j / T). That gives the
    C-loss, T log(1 + sum over rivals j of exp((u + g_j - g_c) / T)).
    """

    def __post_init__(self) -> None:
        if not isinstance(self.surrogate, Hinge | Coherence):
            raise TypeError(
                "The maximum comparison takes Hinge or Coherence; "
                "combine other surrogates with Pairwise or Constrained."
            )

    def expand(
        self, scores: np.ndarray, y: np.ndarray, weights: np.ndarray, out: np.ndarray
    ) -> Expansion:
        gradient, diagonal, terms, _ = out
        coldness, scores = 1 / self.surrogate.scale, self._with_cost_margins(scores, y)
        _exponents(scores, y, float(self.margin), coldness, -np.inf, gradient)
        np.exp(np.maximum(gradient, LEAST_EXPONENT, out=terms), out=terms)
        value = _softmax_expansion(terms, y, weights, coldness, gradient, diagonal)
        return Expansion(value, gradient, diagonal, terms, terms)

    def dual_box(self, n_classes: int) -> DualBox:
        own = np.eye(n_classes)
        margins = self.margin * self._rival_costs(n_classes)
        return DualBox(margins, -own, np.where(own, 0, np.inf))

    def _lead_over_strongest(
        self, scores: np.ndarray, y: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the true class's lead over the (smoothed) maximum, and the strongest rival."""
        rows = np.arange(len(y))
        rivals = self._with_cost_margins(scores, y) - scores[rows, y][:, None]
        rivals[rows, y] = -np.inf
        strongest = rivals.argmax(axis=1)
        highest = rivals[rows, strongest]
        if self.is_smooth:
            temperature = self.surrogate.scale
            rivals -= highest[:, None]
            rivals /= temperature
            highest += temperature * np.log(np.einsum("ij->i", np.exp(rivals, out=rivals)))
        return -highest, strongest

    def _value(self, scores: np.ndarray, y: np.ndarray) -> np.ndarray:
        return self.surrogate.value(self._lead_over_strongest(scores, y)[0])

    def _derivatives(self, scores: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if not self.is_smooth:
            lead, strongest = self._lead_over_strongest(scores, y)
            slope, rows = self.surrogate.derivatives(lead)[0], np.arange(len(y))
            gradient = np.zeros_like(scores)
            gradient[rows, y], gradient[rows, strongest] = slope, -slope
            return gradient, np.zeros_like(scores)
        terms, gradient, curvature = np.empty((3, *scores.shape), scores.dtype)
        coldness, floor = 1 / self.surrogate.scale, -exponent_limit(scores.dtype)
        scores = self._with_cost_margins(scores, y)
        _exponents(scores, y, float(self.margin), coldness, floor, terms)
        _softmax_derivatives(np.exp(terms, out=terms), y, coldness, gradient, curvature)
        return gradient, curvature

    def _link(self, scores: np.ndarray) -> np.ndarray:
        # With s = softmax(g / T), P_j is proportional to s_j ((1 - s_j) + exp(-u / T) s_j).
        # Every term can underflow, so exponents are taken relative to the largest one.
        temperature = self.surrogate.scale
        cold_margin = self.margin / temperature
        shares, top, peaks = np.empty_like(scores), scores.argmax(axis=1), np.empty(len(scores))
        _link_exponents(scores, top, 1 / temperature, cold_margin, shares, peaks)
        _link_shares(np.exp(shares, out=shares), top, np.exp(peaks), np.exp(-cold_margin))
        return shares


@kernel
def _exponents(
    scores: np.ndarray, y: np.ndarray, margin: float, coldness: float, floor: float, out: np.ndarray
) -> None:
    """Write (g_j - g_c + u [j != c]) / T, less its maximum over j, and at least `floor`."""
    n_classes = scores.shape[1]
    for i in range(len(y)):
        own = scores[i, y[i]]
        highest = simd.filled(scores, 0)
        for j in range(0, n_classes, simd.WIDTH):
            gaps = simd.load_some(scores, (i, j), n_classes - j, -np.inf) - own + margin
            highest = simd.maximum(simd.with_lane(gaps, y[i] - j, 0), highest)
        peak = simd.largest(highest)
        for j in range(0, n_classes, simd.WIDTH):
            gaps = simd.load_some(scores, (i, j), n_classes - j, 0) - own + margin
            exponents = (simd.with_lane(gaps, y[i] - j, 0) - peak) * coldness
            simd.store_some(out, (i, j), n_classes - j, simd.maximum(exponents, floor))


@kernel
def _softmax_derivatives(
    terms: np.ndarray, y: np.ndarray, coldness: float, gradient: np.ndarray, curvature: np.ndarray
) -> None:
    """With w = terms / sum(terms), write the gradient w - e_c and the curvature w (1 - w) / T."""
    n_classes = terms.shape[1]
    for i in range(len(y)):
        sums = simd.filled(terms, 0)
        for j in range(0, n_classes, simd.WIDTH):
            sums += simd.with_lane(simd.load_some(terms, (i, j), n_classes - j, 0), y[i] - j, 0)
        rivals = simd.total(sums)  # 1 - w_c comes from this sum, as the difference would cancel
        scale = np.float32(1) / (rivals + terms[i, y[i]])
        for j in range(0, n_classes, simd.WIDTH):
            shares = simd.load_some(terms, (i, j), n_classes - j, 0) * scale
            slopes = simd.with_lane(shares, y[i] - j, -rivals * scale)
            rest = simd.with_lane(simd.filled(terms, 1) - shares, y[i] - j, rivals * scale)
            simd.store_some(gradient, (i, j), n_classes - j, slopes)
            simd.store_some(curvature, (i, j), n_classes - j, shares * rest * coldness)


@kernel
def _softmax_expansion(
    terms: np.ndarray,
    y: np.ndarray,
    weights: np.ndarray,
    coldness: float,
    gradient: np.ndarray,
    diagonal: np.ndarray,
) -> float:
    """Return the total loss and expand it, with the Hessians (diag w - w w') / T.

    `gradient` comes in as the exponents of `terms`, and `terms` leaves as the Hessians' factor.
    """
    n_classes, value = terms.shape[1], 0.0
    for i in range(len(y)):
        sums = simd.filled(terms, 0)
        for j in range(0, n_classes, simd.WIDTH):
            sums += simd.with_lane(simd.load_some(terms, (i, j), n_classes - j, 0), y[i] - j, 0)
        rivals, own = simd.total(sums), terms[i, y[i]]
        value += weights[i] * (np.log1p(rivals + (own - 1)) - gradient[i, y[i]])
        scale = weights[i] / (rivals + own)
        root = np.sqrt(weights[i] * coldness / 2) / (rivals + own)
        for j in range(0, n_classes, simd.WIDTH):
            some = simd.load_some(terms, (i, j), n_classes - j, 0)
            slopes = simd.with_lane(some, y[i] - j, -rivals) * scale
            simd.store_some(gradient, (i, j), n_classes - j, slopes)
            simd.store_some(diagonal, (i, j), n_classes - j, some * (scale * coldness))
            simd.store_some(terms, (i, j), n_classes - j, some * root)
    return value / coldness


@kernel
def _link_exponents(
    scores: np.ndarray,
    top: np.ndarray,
    coldness: float,
    cold_margin: float,
    out: np.ndarray,
    peaks: np.ndarray,
) -> None:
    """Write (g_j - max g) / T, with -u / T in the top class's place, less the row's peak."""
    for i in range(len(top)):
        highest, peak = scores[i, top[i]], -cold_margin
        for j in range(scores.shape[1]):
            out[i, j] = -cold_margin if j == top[i] else (scores[i, j] - highest) * coldness
            peak = max(peak, out[i, j])
        for j in range(scores.shape[1]):
            out[i, j] = max(out[i, j] - peak, -700.0)
        peaks[i] = peak


@kernel
def _link_shares(terms: np.ndarray, top: np.ndarray, scales: np.ndarray, discount: float) -> None:
    """Finish the link from the exponentials of `_link_exponents`; `discount` is exp(-u / T)."""
    for i in range(len(top)):
        own, rivals = terms[i, top[i]], 0.0
        terms[i, top[i]] = 0.0
        for j in range(terms.shape[1]):
            rivals += terms[i, j]
        for j in range(terms.shape[1]):
            terms[i, j] *= 1 + scales[i] * (rivals - (1 - discount) * terms[i, j])
        terms[i, top[i]] = rivals + own
