"""Trees as flat arrays.

A tree is a list of nodes. Every row starts in leaf 0, and node s moves some of the rows of the
earlier leaf `parent` to leaf s. So a block of rows passes a node with one compare and one select on
bytes, without a branch. Node 0 splits nothing; it is there so that node s and leaf s share a row.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from polymargin.boosting.binning import MISSING
from polymargin.runtime.jit import subkernel

MAX_LEAVES = 4096

# Which bins a node moves.
ABOVE = 0  # those above `threshold`
ABOVE_OR_MISSING = 1
IN_SET = 2  # those whose bit is set in `sets[threshold]`

NODE = np.dtype(
    [("parent", "<i4"), ("feature", "<i4"), ("rule", "<i4"), ("threshold", "<i4"), ("gain", "<f4")]
)


class Trees(NamedTuple):
    """Tree t has the nodes `starts[t] : starts[t + 1]`; `sets` holds bit sets of category bins."""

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
def in_set(words: np.ndarray, own_bin: int) -> bool:
    """Look a bin up in a bit set."""
    return (words[np.uint32(own_bin) >> np.uint32(5)] >> np.uint32(own_bin & 31)) & 1 == 1


@subkernel
def is_moved(rule: int, threshold: int, own_bin: int) -> bool:
    """Apply a rule other than IN_SET to one bin."""
    return (own_bin > threshold) | ((own_bin == MISSING) & (rule == ABOVE_OR_MISSING))
