"""The method of multipliers (augmented Lagrangian), for C x hinge loss + penalty.

Each round minimises a smooth lower bound of the hinge loss by Newton's method, and moves the dual
variables G to that bound's gradient. The bound is exact once G is optimal, so the hinge loss itself
is solved. Only the rows on a margin have curvature, which makes the steps cheap.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from polymargin.linear.newton import Iterate, Newton
from polymargin.linear.penalty import Penalty
from polymargin.linear.projection import balancing_shift
from polymargin.linear.rows import LocalRows
from polymargin.linear.shard import Shard
from polymargin.losses import Loss
from polymargin.losses.expansion import DualBox, Expansion
from polymargin.runtime.jit import kernel

P = dict(first=1.0, grow=3.0, inner=0.1, easy=3, acc=0.1)


@dataclass(frozen=True)
class Envelope:
    """max over the dual box of G . (g + margins) - |G|^2 / (2 sharpness)."""

    box: DualBox
    balanced: bool  # whether G must sum to zero
    sharpness: float

    def expand(self, scores: np.ndarray, y: np.ndarray, weights: np.ndarray) -> Expansion:
        gradient, diagonal, factor = np.empty((3, *scores.shape))
        value = _expand(
            self.box, self.balanced, self.sharpness, scores, y, weights, gradient, diagonal, factor
        )
        return Expansion(value, gradient, diagonal, factor, factor)


def multiplier_steps(
    rows: LocalRows, loss: Loss, penalty: Penalty, C: float, W: np.ndarray, duals: np.ndarray
) -> Iterator[Iterate]:
    """Yield after each Newton step. `duals`, of shape (n, m), is updated in place."""
    box, newton = loss.dual_box(W.shape[1]), Newton(rows, penalty, accuracy=P["acc"])
    sharpness = P["first"] / np.abs(box.margins).max()
    best = Iterate(W, np.inf, np.inf)
    while True:
        # Centring the envelope on the duals is a shift of the scores, less a constant.
        for block, shard in zip(rows.blocks, rows.shards, strict=True):
            shard.offsets = duals[block] / sharpness
        constant = C * rows.weights @ np.einsum("ij,ij->i", duals, duals) / (2 * sharpness)
        envelope = Envelope(box, loss.shift_invariant, sharpness)
        n_steps = 0
        for W, smooth_objective, smooth_gap in newton.steps(envelope, C, W):
            n_steps += 1
            objective = C * rows.total(hinge_value, loss) + penalty.value(W)
            slack = max(objective - (smooth_objective - constant), 0.0)
            yield Iterate(W, objective, slack + smooth_gap)
            if smooth_gap <= P["inner"] * slack:
                break
        for block, shard in zip(rows.blocks, rows.shards, strict=True):
            np.divide(shard.expansion.gradient, C * shard.weights[:, None], out=duals[block])
        if n_steps <= P["easy"]:
            sharpness = min(P["grow"] * sharpness, 1e6 / loss.margin)


def hinge_value(shard: Shard, loss: Loss) -> float:
    """Return the weighted loss at the shard's current point."""
    return shard.weights @ loss.value(shard.scores, shard.y)


@kernel
def _expand(
    box: DualBox,
    balanced: bool,
    sharpness: float,
    scores: np.ndarray,
    y: np.ndarray,
    weights: np.ndarray,
    gradient: np.ndarray,
    diagonal: np.ndarray,
    factor: np.ndarray,
) -> float:
    """The best G is a projection, and the Hessian projects on its coordinates inside the box."""
    n_classes, value = scores.shape[1], 0.0
    point, scratch = np.empty(n_classes), np.empty(n_classes, np.intp)
    for i in range(len(y)):
        lower, upper, weight = box.lower[y[i]], box.upper[y[i]], weights[i]
        for j in range(n_classes):
            point[j] = sharpness * (scores[i, j] + box.margins[y[i], j])
        shift = balancing_shift(point, lower, upper, point[y[i]], scratch) if balanced else 0.0
        n_inside, row_value = 0, 0.0
        for j in range(n_classes):
            dual = min(max(point[j] - shift, lower[j]), upper[j])
            inside = (dual > lower[j]) & (dual < upper[j])
            row_value += dual * (point[j] - shift - dual / 2)
            gradient[i, j], factor[i, j] = weight * dual, inside
            n_inside += inside
        value += weight * row_value
        curvature = weight * sharpness * (n_inside > balanced)
        root = np.sqrt(curvature / (2 * max(n_inside, 1))) * balanced
        for j in range(n_classes):
            diagonal[i, j] = curvature * factor[i, j]
            factor[i, j] *= root
    return value / sharpness
