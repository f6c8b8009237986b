"""Stochastic dual coordinate ascent on a kernel matrix in memory, for the C-loss and logit loss.

Row i has a distribution q over the classes, and the coefficients C weight_i (e_y - q). A visit sets
q to its optimum. Rows far from any border keep q = e_y, and cost next to nothing. The intercept is
the multiplier of the constraint that the coefficients sum to zero (an augmented Lagrangian).
"""

import math
from typing import NamedTuple

import numpy as np

from polymargin.losses import Coherence, Loss, Maximum
from polymargin.runtime.jit import lean_kernel, subkernel

_STIFFNESS = 0.1  # of the augmented Lagrangian, for a kernel whose diagonal is 1
_MOST_MOMENTUM = 0.8
_NEGLECT = 0.3  # the share of the allowed gap that may go to updates not worth making
_ENTRIES_PER_CALL = 2**30  # keeps each call of the kernel short
_STRIDES = 15_485_863, 104_729, 611_953, 1_299_709, 2_750_159  # primes that shuffle the visits


def suits_ascent(loss: Loss) -> bool:
    """Tell whether this method can minimise `loss`."""
    return isinstance(loss, Maximum) and isinstance(loss.surrogate, Coherence)


class Terms(NamedTuple):
    """Row i costs totals_i T log sum_j exp((g_j - g_y + margins[y, j]) / T); 0 holds it out."""

    y: np.ndarray
    totals: np.ndarray
    margins: np.ndarray
    temperature: float


class Duals(NamedTuple):
    """The state of the ascent."""

    coefficients: np.ndarray  # (n, m)
    intercept: np.ndarray
    scores: np.ndarray  # (m, n) in single precision, without the intercept

    @classmethod
    def of(cls, K: np.ndarray, coefficients: np.ndarray, intercept: np.ndarray) -> "Duals":
        """Start from copies of these."""
        return cls(coefficients.copy(), intercept.copy(), coefficients.T.astype(K.dtype) @ K)

    def ascend(self, K: np.ndarray, terms: Terms, tol: float, max_passes: int) -> int:
        """Make passes until the gap seems to be within `tol`, and return their number."""
        per_call, done = _ENTRIES_PER_CALL // K.size + 1, 0
        before, scratch = Duals(*map(np.copy, self)), np.empty((3, len(self.intercept)))
        while done < max_passes:
            last = min(done + per_call, max_passes)
            done, has_ended = _passes(K, terms, self, before, scratch, tol, done, last)
            if has_ended:
                break
        return done


@subkernel
def _omega(c: float) -> float:
    """Solve x + log x = c to a few digits: Wright's omega function."""
    if c < -2:
        return 1 / (1 + math.exp(-c))
    x = c - math.log(c) if c > 3 else 0.567 + c * (0.36 + 0.065 * c)
    return x * (1 + c - math.log(x)) / (1 + x)


@subkernel
def _share_out(c: np.ndarray, total: float, level: float, floor: float, x: np.ndarray) -> None:
    """Set x_j = omega(c_j - level), at the level where they sum to `total`, by Newton's method."""
    highest = c[0]
    for j in range(len(c)):
        highest = max(highest, c[j])
    lowest_level = highest - total - math.log(total)
    step = 0.0
    for _ in range(30):
        level, excess, slope = max(level + step, lowest_level), -total, 1e-300
        for j in range(len(c)):
            x[j] = _omega(c[j] - level) if c[j] - level > floor else 0.0
            excess += x[j]
            slope += x[j] / (1 + x[j])
        step = excess / slope
        if abs(step) < 0.2:
            break
    for j in range(len(c)):
        x[j] -= step * x[j] / (1 + x[j])


@subkernel
def _measure(terms: Terms, duals: Duals, imbalance: np.ndarray) -> tuple[float, float]:
    """Return the objective and an estimate of its gap, and write the coefficients' sums."""
    coefficients, intercept, scores = duals
    imbalance.fill(0)
    y, totals, margins, temperature = terms
    objective = gap = 0.0
    for i in range(len(y)):
        if not totals[i]:
            continue
        own, odds, value = scores[y[i], i] + intercept[y[i]], 1.0, 0.0
        for j in range(len(intercept)):
            objective += coefficients[i, j] * scores[j, i] / 2
            imbalance[j] += coefficients[i, j]
            exponent = (scores[j, i] + intercept[j] - own + margins[y[i], j]) / temperature
            if j != y[i] and exponent > -16:
                odds += math.exp(min(exponent, 600.0))
            if coefficients[i, j]:
                share = (j == y[i]) - coefficients[i, j] / totals[i]
                value += share * (exponent - math.log(max(share, 1e-300)))
        loss = math.log(odds)
        objective += totals[i] * temperature * loss
        gap += totals[i] * temperature * (loss - value)
    for j in range(len(intercept)):
        gap += imbalance[j] ** 2
    return objective, gap


@subkernel
def _visit(
    i: int,
    K: np.ndarray,
    terms: Terms,
    duals: Duals,
    negligible: float,
    floor: float,
    c: np.ndarray,
    x: np.ndarray,
) -> None:
    """Optimise row i. Its x = q total (1 + stiffness) / T solves x + log x = c - level."""
    (y, totals, margins, temperature), (coefficients, intercept, scores) = terms, duals
    own, unit = y[i], temperature / (1 + _STIFFNESS)  # from x to a coefficient
    total, rival = totals[i] / unit, -np.inf
    for j in range(len(c)):
        c[j] = (scores[j, i] + intercept[j] + margins[own, j]) / temperature
        rival = rival if j == own else max(rival, c[j] - coefficients[i, j] / unit)
    level = c[own] - math.log(max(total - coefficients[i, own] / unit, 1e-12 * total))
    if not coefficients[i, own] and rival - level < floor:
        return
    for j in range(len(c)):
        c[j] += total * (j == own) - coefficients[i, j] / unit
    _share_out(c, total, level, floor, x)
    moved = rivals = 0.0
    for k in range(1, len(c) + 1):
        j = own + k - len(c) * (own + k >= len(c))  # the own class comes last, and takes the rest
        change = -moved if j == own else -x[j] * unit - coefficients[i, j]
        is_small = (change / unit * (1 + x[j])) ** 2 < negligible * x[j]
        if j == own or not (is_small and coefficients[i, j] <= 0 and x[own] > 0.01 * total):
            moved += change
            coefficients[i, j] = -rivals if j == own else coefficients[i, j] + change
            intercept[j] += _STIFFNESS * change
            factor = np.float32(change)
            for other in range(len(K) if change else 0):
                scores[j, other] += factor * K[i, other]
        rivals += coefficients[i, j]


@subkernel
def _extrapolate(now: np.ndarray, before: np.ndarray, momentum: float) -> None:
    for i in range(now.shape[0]):
        for j in range(now.shape[1]):
            now[i, j], before[i, j] = now[i, j] + momentum * (now[i, j] - before[i, j]), now[i, j]


@lean_kernel
def _passes(
    K: np.ndarray,
    terms: Terms,
    duals: Duals,
    before: Duals,
    scratch: np.ndarray,
    tol: float,
    first: int,
    last: int,
) -> tuple[int, bool]:
    """Run passes `first` to `last`; return the next one's number, and whether the gap is closed.

    Passes carry Nesterov's momentum, which restarts when the dual objective falls.
    """
    n_rows, n_classes = duals.coefficients.shape
    c, x, imbalance = scratch[0], scratch[1], scratch[2]
    bound, streak = -np.inf, 0
    objective, gap = _measure(terms, duals, imbalance)
    for count in range(first, last):
        momentum = min(max(streak - 2, 0) / (streak + 2), _MOST_MOMENTUM)
        for j in range(n_classes):  # the multiplier's step; `before` keeps the last imbalance there
            ahead = imbalance[j] + momentum * (imbalance[j] - before.intercept[j])
            duals.intercept[j] += _STIFFNESS * ahead
            before.intercept[j] = imbalance[j]
        _extrapolate(duals.coefficients, before.coefficients, momentum)
        _extrapolate(duals.scores, before.scores, momentum)
        negligible = _NEGLECT * tol * max(objective - gap, 1e-4 * objective) / terms.temperature
        negligible /= n_rows * (1 + n_classes / 8) * (1 + count / 32)
        floor, stride, i = math.log(negligible), _STRIDES[count % 5] % n_rows, count % n_rows
        for _ in range(n_rows):
            i += stride - n_rows * (i + stride >= n_rows)
            if terms.totals[i]:
                _visit(i, K, terms, duals, negligible, floor, c, x)
        objective, gap = _measure(terms, duals, imbalance)
        if gap <= tol * objective:
            return count + 1, True
        streak, bound = (streak + 1) * (objective - gap > bound), objective - gap
    return last, False
