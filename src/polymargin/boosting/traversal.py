"""Running binned rows through trees: a block at a time, or a few rows one by one."""

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from polymargin.boosting.binning import BLOCK
from polymargin.boosting.trees import IN_SET, Trees, in_set, is_moved
from polymargin.runtime import simd
from polymargin.runtime.jit import lean_kernel, subkernel

FEW_ROWS = 3  # so few are quicker to `walk` than a whole block is to pass through every node


@subkernel
def _move_by_set(
    words: np.ndarray, bins: np.ndarray, source: int, target: int, leaves: np.ndarray
) -> None:
    parent, leaf, highest = (
        leaves.dtype.type(source),
        leaves.dtype.type(target),
        bins.dtype.type(0),
    )
    for i in range(BLOCK):
        highest = max(highest, bins[i])
    if highest < 32:  # a shift of one word vectorises, where a look-up would not
        first_word = words[0]
        for i in range(BLOCK):
            bit = np.uint32(first_word >> (bins[i] & np.uint32(31))) & np.uint32(1)
            moves = (leaves[i] == parent) & (bit != 0)
            leaves[i] = max(leaves[i], leaves.dtype.type(leaf * moves))
        return
    for word, members in enumerate(simd.as_bits(simd.equal(simd.load_long(leaves), parent))):
        while members:
            row = np.uint64(64 * word) + trailing_zeros(members)  # type: ignore[call-arg]
            leaves[row] = source + (target - source) * in_set(words, bins[row])
            members &= members - np.uint64(1)


@subkernel
def find_leaves(trees: Trees, tree: int, block: np.ndarray, leaves: np.ndarray) -> None:
    """Write the leaf of each row of one block of bins."""
    nodes = trees.nodes[trees.starts[tree] : trees.starts[tree + 1]]
    current = simd.load_long(leaves) * 0
    for leaf in range(1, len(nodes)):
        node = nodes[leaf]
        bins = block[np.uint32(node.feature)]
        if node.rule == IN_SET:
            simd.store(leaves, (0,), current)
            _move_by_set(trees.sets[node.threshold], bins, node.parent, leaf, leaves)
            current = simd.load_long(leaves)
        else:
            # Subtracting ABOVE_OR_MISSING, which is 1, wraps the missing bin round to the highest.
            is_above = simd.above(simd.load_long(bins) - node.rule, node.threshold - node.rule)
            current = simd.replace(current, simd.equal(current, node.parent) & is_above, leaf)
    simd.store(leaves, (0,), current)


@subkernel
def add_leaf_values(
    starts: np.ndarray, values: np.ndarray, leaves: np.ndarray, scores: np.ndarray
) -> None:
    """Add each row's leaf values to its scores; `leaves[t]` is for the tree at `starts[t]`."""
    n_rows, n_classes = scores.shape
    # A vector spans the next rows too if classes are few, and reading memory that was just written
    # stalls the processor. So rows are taken a vector apart, and in pairs that share some work.
    stride = -(-simd.WIDTH // n_classes)
    for j in range(0, n_classes, simd.WIDTH):
        count = n_classes - j
        for first in range(min(stride, n_rows)):
            for i in range(first, n_rows, 2 * stride):
                a, b = np.uint64(i), np.uint64(i + stride if i + stride < n_rows else i)
                one = simd.load_some(scores, (a, j), count, 0)
                other = simd.load_some(scores, (b, j), count, 0)
                for t in range(len(leaves)):
                    one += simd.load_some(values, (starts[t] + leaves[t, a], j), count, 0)
                    other += simd.load_some(values, (starts[t] + leaves[t, b], j), count, 0)
                simd.store_some(scores, (a, j), count, one)
                simd.store_some(scores, (b, j), count, other)


@lean_kernel
def add_predictions(
    trees: Trees, values: np.ndarray, blocks: np.ndarray, leaves: np.ndarray, scores: np.ndarray
) -> None:
    """Add the output of every tree to `scores`, taking `len(leaves)` trees at a time."""
    n_trees = len(trees.starts) - 1
    for b in range(len(blocks)):
        rows = scores[b * BLOCK : (b + 1) * BLOCK]
        for first in range(0, n_trees, len(leaves)):
            count = min(len(leaves), n_trees - first)
            for t in range(count):
                find_leaves(trees, first + t, blocks[b], leaves[t])
            add_leaf_values(trees.starts[first:], values, leaves[:count], rows)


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
                own_bin = block[node.feature, i]
                if node.rule == IN_SET:
                    moves = in_set(trees.sets[node.threshold], own_bin)
                else:
                    moves = is_moved(node.rule, node.threshold, own_bin)
                leaf, s = s if moves else leaf, links[root + s, np.uint8(moves)]
            leaves[tree, i] = leaf
    add_leaf_values(trees.starts, values, leaves, scores)
