"""Leaf values: summing the exact derivatives of all rows by leaf, and taking a step from them."""

import numpy as np

from polymargin.boosting.binning import BLOCK
from polymargin.boosting.gradients import Derivatives
from polymargin.boosting.traversal import add_leaf_values, find_leaves
from polymargin.boosting.trees import Trees
from polymargin.runtime import simd
from polymargin.runtime.jit import lean_kernel


@lean_kernel
def sum_by_leaf(
    trees: Trees,
    blocks: np.ndarray,
    derivatives: Derivatives,
    weights: np.ndarray,
    first_block: int,
    stop_block: int,
    leaves: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Record `leaves[block, tree, i]`, and add up `sums[node, gradient or hessian, class]`.

    The place after the last class's hessian collects the rows' weights.
    """
    gradients, hessians = derivatives.gradients, derivatives.hessians
    n_classes = gradients.shape[1]
    for b in range(first_block, stop_block):
        n_trees = len(trees.starts) - 1
        for t in range(n_trees):
            find_leaves(trees, t, blocks[b], leaves[b, t])
        for i in range(min(BLOCK, len(weights) - b * BLOCK)):
            row = b * BLOCK + i
            for j in range(0, n_classes + 1, simd.WIDTH):
                place, count = (row, min(j, n_classes - 1)), n_classes - j
                gradient = simd.load_some(gradients, place, count, 0)
                hessian = simd.with_lane(
                    simd.load_some(hessians, place, count, 0), count, weights[row]
                )
                for t in range(n_trees):
                    node = trees.starts[t] + leaves[b, t, i]
                    simd.store(sums, (node, 0, j), simd.load(sums, (node, 0, j)) + gradient)
                    simd.store(sums, (node, 1, j), simd.load(sums, (node, 1, j)) + hessian)


@lean_kernel
def add_to_scores(
    starts: np.ndarray, values: np.ndarray, leaves: np.ndarray, scores: np.ndarray
) -> None:
    """Add the values of the leaves that `sum_by_leaf` recorded."""
    for b in range(len(leaves)):
        add_leaf_values(starts, values, leaves[b], scores[b * BLOCK : (b + 1) * BLOCK])


@lean_kernel
def newton_steps(
    sums: np.ndarray, ridge: float, limit: float, rate: float, values: np.ndarray
) -> None:
    """Write each leaf's Newton step, clipped to `limit`, centred and times `rate`."""
    n_classes = values.shape[1]
    for leaf in range(len(values)):
        total = 0.0
        for j in range(n_classes):
            step = -sums[leaf, 0, j] / (sums[leaf, 1, j] + ridge)
            values[leaf, j] = rate * min(max(step, -limit), limit)
            total += values[leaf, j]
        for j in range(n_classes):
            values[leaf, j] -= total / n_classes
