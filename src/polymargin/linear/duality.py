"""A lower bound on the optimal objective, by Fenchel duality.

Each term of the loss lies above its tangent and, as it is never negative, above that tangent scaled
by any factor from 0 to 1. The slopes of the scaled tangents are the dual variables. They give a
finite bound once they cancel in the intercept and, under a pure L1 penalty, pull on no coefficient
by more than the penalty does. Near the optimum, factors near 1 do that.
"""

import numpy as np
from scipy.linalg import lapack

from polymargin.features.design import stored, with_stored
from polymargin.linear.chunk import Chunk
from polymargin.linear.penalty import Penalty, centred
from polymargin.linear.products import times
from polymargin.linear.rows import ChunkedRows
from polymargin.losses import Coherence, Loss
from polymargin.losses.expansion import DualBox

# Sums over the rows cancel only so far. The bound is exact for features within this share of ours.
_ROUNDING = 1e-10
_MAX_REROUTINGS = 12


def dual_bound(rows: ChunkedRows, loss: Loss, penalty: Penalty, C: float) -> float:
    """Bound the optimum from below, by the chunks' `duals`."""
    factors = balancing_factors(rows.total(_class_flows), loss) if penalty.n_intercepts else None
    is_large = _ROUNDING * C * rows.sizes[2] * np.sqrt(rows.mean_squares.max()) > 1e-4
    sums = rows.total(_tangents, loss, C, factors)
    height, gradient = sums[0, 0], sums[1:]
    if not penalty.is_separable:
        gradient = centred(gradient)
    if is_large:
        doubt = _ROUNDING * rows.total(_absolute_gradient)
        gradient -= np.clip(gradient, -doubt, doubt)
    gradient[: penalty.n_intercepts] = 0

    # All tangents may be scaled once more, by any t; the conjugate then falls at least as t^2.
    pull = penalty.dual_norms(gradient).max() if penalty.l1_ratio else np.inf
    bound = height * (1.0 if pull <= penalty.l1_ratio else penalty.l1_ratio / pull)
    if penalty.l1_ratio < 1 and height > 0:
        conjugate = penalty.conjugate(gradient)
        t = height / max(2 * conjugate, height)
        bound = max(bound, t * height - t * t * conjugate)
    return float(bound) if bound > 0 else 0.0


def is_simplex(box: DualBox) -> bool:
    """Tell whether a row's loss is one maximum over its classes, and not a sum of terms."""
    return bool(np.isinf(box.upper).any())


def term_widths(box: DualBox) -> np.ndarray:
    """Return the end, other than zero, of the range of each term's dual; 0 where there is none."""
    return np.where(np.isinf(box.upper - box.lower), 0, box.upper + box.lower)


def class_flows(duals: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Add up the duals of each class's rows."""
    n_classes = duals.shape[1]
    places = y[:, None] * n_classes + np.arange(n_classes)
    return np.bincount(places.ravel(), duals.ravel(), n_classes**2).reshape(n_classes, -1)


def _class_flows(chunk: Chunk) -> np.ndarray:
    return class_flows(chunk.duals, chunk.y)


def balancing_factors(flows: np.ndarray, loss: Loss) -> np.ndarray:
    """Return, by class and score, factors after which the duals cancel in the intercept."""
    return _circulating(flows) if loss.shift_invariant else _levelling(flows)


def balanced(duals: np.ndarray, y: np.ndarray, loss: Loss, factors: np.ndarray) -> np.ndarray:
    """Apply the `balancing_factors`."""
    duals, own = duals * factors[y], (np.arange(len(y)), y)
    if loss.shift_invariant:
        duals[own] = 0
        duals[own] = -np.einsum("ij->i", duals)
    return duals


def _circulating(flows: np.ndarray) -> np.ndarray:
    """Return factors for the flows between classes, after which as much enters each as leaves it.

    The surplus is drained like a current, by lowering each flow that runs down a potential.
    """
    flows = np.maximum(flows, 0)
    np.fill_diagonal(flows, 0)
    flows /= flows.sum() or 1.0
    surplus, mutual = flows.sum(axis=1) - flows.sum(axis=0), np.minimum(flows, flows.T)
    conductances = mutual
    for _ in range(_MAX_REROUTINGS):
        laplacian = np.diag(conductances.sum(axis=1) + _ROUNDING / 100) - conductances
        potentials = lapack.dposv(laplacian, surplus)[1]
        drops = potentials[:, None] - potentials
        drained = conductances * np.maximum(drops, 0)
        if (drained <= flows).all() and np.abs(drops).max() < 100:
            return 1 - drained / np.maximum(flows, 1e-300)
        conductances = np.where(drops > 0, flows, flows.T) / np.maximum(np.abs(drops), 1)
    return mutual / np.maximum(flows, 1e-300)


def _levelling(flows: np.ndarray) -> np.ndarray:
    """Return factors after which the duals have the same sum for each score."""
    sums = np.abs(flows.sum(axis=0))
    return np.tile((sums.min() + _ROUNDING * sums.max()) / (sums + 1e-300), (len(sums), 1)).clip(
        0, 1
    )


def conjugate_height(duals: np.ndarray, y: np.ndarray, weights: np.ndarray, loss: Loss) -> float:
    """Return minus the conjugate of a hinge loss, or of its twin, which adds an entropy."""
    box = loss.dual_box(duals.shape[1])
    height = float(np.vdot(duals, box.margins[y]))
    if not isinstance(loss.surrogate, Coherence):
        return height
    shares = duals / weights[:, None]
    if is_simplex(box):
        shares[np.arange(len(y)), y] += 1
        entropies = _entropies(shares)
    else:
        widths = term_widths(box)
        shares *= np.divide(1, widths, np.zeros_like(widths), where=widths != 0)[y]
        entropies = (_entropies(1 - shares) + _entropies(shares)) * np.abs(widths)[y]
    return height + loss.surrogate.temperature * (weights @ entropies).sum()


def _tangents(chunk: Chunk, loss: Loss, C: float, factors: np.ndarray | None) -> np.ndarray:
    """Add up the scaled tangents. Row 0 is their height at zero, the rest their gradient in W."""
    y, weights = chunk.y, C * chunk.weights
    duals = chunk.duals if factors is None else balanced(chunk.duals, y, loss, factors)
    if not loss.is_smooth or isinstance(loss.surrogate, Coherence):
        height = conjugate_height(duals, y, weights, loss)
    else:  # the conjugate is unknown, so take the tangents' own heights
        box, scores = loss.dual_box(duals.shape[1]), chunk.scores
        scores = scores - loss.shift_invariant * scores[np.arange(len(y)), y][:, None]
        widths = term_widths(box)
        terms = loss.surrogate.value(loss.margin - np.sign(widths)[y] * (scores + box.margins[y]))
        terms *= (np.abs(widths) * (1 if factors is None else factors))[y]
        height = (weights @ terms).sum() - np.vdot(duals, scores)
    return np.vstack([np.full(duals.shape[1], height), times(chunk.transpose, duals)])


def _entropies(shares: np.ndarray) -> np.ndarray:
    return -shares * np.log(np.maximum(shares, 1e-300))


def _absolute_gradient(chunk: Chunk) -> np.ndarray:
    return times(with_stored(chunk.transpose, np.abs(stored(chunk.transpose))), np.abs(chunk.duals))
