"""Walking a few rows down the trees, which beats passing a whole block through every node."""

import numpy as np

from polymargin.boosting.trees import IN_SET, Trees, add_leaf_values, in_set, is_moved
from polymargin.runtime.jit import lean_kernel

FEW_ROWS = 3


@lean_kernel
def link_nodes(trees: Trees, links: np.ndarray) -> None:
    """Write `links[node, whether it moved a row]`: the next node that the row meets, or 0."""
    for tree in range(len(trees.starts) - 1):
        root = trees.starts[tree]
        for s in range(trees.starts[tree + 1] - root - 1, 0, -1):
            parent = root + trees.nodes[root + s].parent
            links[root + s, 0], links[parent, 1] = links[parent, 1], s


@lean_kernel
def walk(
    trees: Trees,
    links: np.ndarray,
    values: np.ndarray,
    block: np.ndarray,
    leaves: np.ndarray,
    scores: np.ndarray,
) -> None:
    """Add the output of every tree to the `scores` of the first rows of a block."""
    for tree in range(len(leaves)):
        root = trees.starts[tree]
        for i in range(len(scores)):
            leaf, s = 0, links[root, 1]
            while s:
                node = trees.nodes[root + s]
                code = block[node.feature, i]
                if node.rule == IN_SET:
                    moves = in_set(trees.sets[node.threshold], code)
                else:
                    moves = is_moved(node.rule, node.threshold, code)
                leaf, s = s if moves else leaf, links[root + s, np.uint8(moves)]
            leaves[tree, i] = leaf
    add_leaf_values(trees.starts, values, leaves, scores)
