"""Dual block coordinate ascent, for C x hinge loss + |W|^2 / 2.

With W = -C sum_i weight_i x_i G_i', each visit to a row sets its duals G_i to their optimum.
The intercept is the multiplier of sum_i weight_i G_i = 0: it moves like the coefficient of a
constant feature, but is never pulled back to zero.
"""

from collections.abc import Iterator

import numpy as np

from polymargin.linear.lines import Lines, add_outer, line_times, lines_of, times
from polymargin.linear.newton import Iterate
from polymargin.linear.penalty import Penalty
from polymargin.linear.projection import balancing_shift
from polymargin.linear.rows import LocalRows
from polymargin.losses import Loss
from polymargin.losses.expansion import DualBox
from polymargin.runtime.jit import kernel
from polymargin.runtime.threads import run_tasks, slices

_PRODUCTS_PER_CALL = 2**28  # keeps each call of the kernel short
P = dict(passes=4, work=1.5, drop=0.0, relax=1.0)


def ascent_steps(
    rows: LocalRows,
    loss: Loss,
    penalty: Penalty,
    C: float,
    W: np.ndarray,
    duals: np.ndarray,
    seed: int,
) -> Iterator[Iterate]:
    """Yield after each few passes, with the duality gap. `duals` is updated in place."""
    lines, box, weights = lines_of(rows.X), loss.dual_box(W.shape[1]), C * rows.weights
    first = penalty.n_intercepts
    intercept, W = W[:first], np.zeros(W.shape)
    if duals.any():
        W -= rows.X.T @ (weights[:, None] * duals).astype(rows.X.dtype)
    W[:first] = intercept
    norms = _squared_norms(lines)
    gaps, rng = np.ones(len(weights)), np.random.default_rng(seed)
    rows_per_call = 1 + int(_PRODUCTS_PER_CALL * len(weights) / (rows.sizes[1] * W.shape[1] + 1))

    def measure(k: int) -> float:
        shard, block = rows.shards[k], rows.blocks[k]
        scores = times(shard.X, W)
        losses = loss.value(scores, shard.y)
        scores += box.margins[shard.y]
        gaps[block] = losses - np.einsum("ij,ij->i", duals[block], scores)
        return weights[block] @ losses

    while True:
        # Shrinking: a row with no gap of its own is at its optimum for now.
        active, n_visits = np.flatnonzero(gaps > 1e-14), 0
        for _ in range(P["passes"]):
            order, n_visits = rng.permutation(active), n_visits + len(active)
            moved = np.zeros(len(weights), bool)
            for part in slices(len(order), rows_per_call):
                _visit(
                    lines,
                    box,
                    loss.shift_invariant,
                    rows.y,
                    weights,
                    norms,
                    order[part],
                    duals,
                    W,
                    moved,
                    P["relax"],
                )
            active = np.flatnonzero(moved)
            if first:
                W[0] -= weights @ duals * (1 - P["drop"])
            if n_visits > P["work"] * len(weights):
                break
        if not loss.shift_invariant:
            W -= W.mean(axis=1, keepdims=True)
        objective = sum(run_tasks(measure, range(len(rows.shards)), rows.threads))
        gap = weights @ gaps
        if first:  # the duals' imbalance costs the intercept's error, taken to be under a margin
            imbalance = weights @ duals
            gap += loss.margin * np.abs(imbalance - imbalance.mean()).sum()
        yield Iterate(W, objective + penalty.value(W), gap)


@kernel
def _squared_norms(lines: Lines) -> np.ndarray:
    norms = np.zeros(len(lines.starts) - 1)
    for i in range(len(norms)):
        for value in lines.values[lines.starts[i] : lines.starts[i + 1]]:
            norms[i] += value * value
    return norms


@kernel
def _visit(
    lines: Lines,
    box: DualBox,
    balanced: bool,
    y: np.ndarray,
    weights: np.ndarray,
    norms: np.ndarray,
    order: np.ndarray,
    duals: np.ndarray,
    W: np.ndarray,
    moved: np.ndarray,
    relax: float,
) -> None:
    n_classes = W.shape[1]
    scores, change = np.empty((1, n_classes)), np.empty(n_classes)
    point, scratch = np.empty(n_classes), np.empty(n_classes, np.intp)
    for i in order:
        line_times(lines, i, W, scores, 0)
        lower, upper = box.lower[y[i]], box.upper[y[i]]
        step, mean = relax / max(weights[i] * norms[i], 1e-8), 0.0
        for j in range(n_classes):
            mean += scores[0, j] / n_classes
        for j in range(n_classes):
            point[j] = duals[i, j] + step * (scores[0, j] - mean + box.margins[y[i], j])
        shift = balancing_shift(point, lower, upper, point[y[i]], scratch) if balanced else 0.0
        count = 0
        for j in range(n_classes):
            dual = min(max(point[j] - shift, lower[j]), upper[j])
            change[j], duals[i, j] = weights[i] * (duals[i, j] - dual), dual
            scratch[count] = j
            count += change[j] != 0
        if count:
            add_outer(lines, i, change, scratch[:count], W)
            moved[i] = True
