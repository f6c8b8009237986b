"""Trees as flat arrays, and the kernels that run rows through them.

A tree is a list of nodes. Every row starts in leaf 0, and node s moves some of the rows of the
earlier leaf `parent` to leaf s. So a block of rows passes a node with one compare and one select on
bytes, without a branch. Node 0 splits nothing; it is there so that node s and leaf s share a row.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from polymargin.boosting.binning import BLOCK, MISSING
from polymargin.runtime import simd
from polymargin.runtime.jit import lean_kernel, subkernel

MAX_LEAVES = 4096

# Which codes a node moves.
ABOVE = 0  # those above `threshold`
ABOVE_OR_MISSING = 1
IN_SET = 2  # those whose bit is set in `sets[threshold]`

NODE = np.dtype(
    [("parent", "<i4"), ("feature", "<i4"), ("rule", "<i4"), ("threshold", "<i4"), ("gain", "<f4")]
)


class Trees(NamedTuple):
    """Tree t has the nodes `starts[t] : starts[t + 1]`; `sets` holds bit sets of category codes."""

    starts: np.ndarray
    nodes: np.ndarray
    sets: np.ndarray

    @classmethod
    def concatenate(cls, parts: Sequence["Trees"]) -> Self:
        """Join lists of trees."""
        sizes = np.concatenate([[0], *(part.starts[1:] - part.starts[:-1] for part in parts)])
        # Joined as bytes, as NumPy is slow to compare record types.
        nodes = np.concatenate([part.nodes.view(np.uint8) for part in parts]).view(NODE)
        sets = np.concatenate([part.sets for part in parts])
        nodes["threshold"][nodes["rule"] == IN_SET] = np.arange(len(sets))
        return cls(sizes.cumsum(), nodes, sets)

    def with_features(self, features: np.ndarray) -> Self:
        """Return the same trees, with feature j renamed to `features[j]`."""
        nodes = self.nodes.view(np.uint8).copy().view(NODE)  # records copy faster as bytes
        nodes["feature"] = features[nodes["feature"]]
        return self._replace(nodes=nodes)


def leaf_dtype(most_leaves: int) -> type[np.unsignedinteger]:
    """Return the smallest type that can number the leaves of a tree."""
    return np.uint8 if most_leaves <= 256 else np.uint16


@subkernel
def in_set(words: np.ndarray, code: int) -> bool:
    """Look a code up in a bit set."""
    return (words[np.uint32(code) >> np.uint32(5)] >> np.uint32(code & 31)) & 1 == 1


@subkernel
def is_moved(rule: int, threshold: int, code: int) -> bool:
    """Apply a rule other than IN_SET to one code."""
    return (code > threshold) | ((code == MISSING) & (rule == ABOVE_OR_MISSING))


@subkernel
def _move_by_set(
    words: np.ndarray, codes: np.ndarray, source: int, target: int, leaves: np.ndarray
) -> None:
    parent, leaf, highest = (
        leaves.dtype.type(source),
        leaves.dtype.type(target),
        codes.dtype.type(0),
    )
    for i in range(BLOCK):
        highest = max(highest, codes[i])
    if highest < 32:  # a shift of one word vectorises, where a look-up would not
        first_word = words[0]
        for i in range(BLOCK):
            bit = np.uint32(first_word >> (codes[i] & np.uint32(31))) & np.uint32(1)
            moves = (leaves[i] == parent) & (bit != 0)
            leaves[i] = max(leaves[i], leaves.dtype.type(leaf * moves))
        return
    for word, members in enumerate(simd.as_bits(simd.equal(simd.load_long(leaves), parent))):
        while members:
            row = np.uint64(64 * word) + trailing_zeros(members)  # type: ignore[call-arg]
            leaves[row] = source + (target - source) * in_set(words, codes[row])
            members &= members - np.uint64(1)


@subkernel
def find_leaves(trees: Trees, tree: int, block: np.ndarray, leaves: np.ndarray) -> None:
    """Write the leaf of each row of one block of codes."""
    nodes = trees.nodes[trees.starts[tree] : trees.starts[tree + 1]]
    current = simd.load_long(leaves) * 0
    for leaf in range(1, len(nodes)):
        node = nodes[leaf]
        codes = block[np.uint32(node.feature)]
        if node.rule == IN_SET:
            simd.store(leaves, (0,), current)
            _move_by_set(trees.sets[node.threshold], codes, node.parent, leaf, leaves)
            current = simd.load_long(leaves)
        else:
            # Subtracting ABOVE_OR_MISSING, which is 1, wraps the missing code round to the highest.
            is_above = simd.above(simd.load_long(codes) - node.rule, node.threshold - node.rule)
            current = simd.replace(current, simd.equal(current, node.parent) & is_above, leaf)
    simd.store(leaves, (0,), current)


@subkernel
def add_leaf_values(
    starts: np.ndarray, values: np.ndarray, leaves: np.ndarray, scores: np.ndarray
) -> None:
    """Add each row's leaf values to its scores; `leaves[t]` is for the tree at `starts[t]`."""
    n_classes = scores.shape[1]
    for j in range(0, n_classes, simd.WIDTH):
        for i in range(len(scores)):
            row = simd.load_some(scores, (i, j), n_classes - j, 0)
            for t in range(len(leaves)):
                row += simd.load_some(values, (starts[t] + leaves[t, i], j), n_classes - j, 0)
            simd.store_some(scores, (i, j), n_classes - j, row)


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
