"""A forest's trees in the form that other libraries expect: nodes with two children each."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from polymargin.boosting.binning import Bins
from polymargin.boosting.forest import Forest
from polymargin.boosting.trees import ABOVE, IN_SET

NO_SET = -1


class Branches(NamedTuple):
    """The splits of a tree of L leaves. They are its nodes 0..L-2, and leaf k is node L-1+k.

    A row goes right if its feature is above `cuts`; or, where `sets` is not `NO_SET`, if the bin
    of its category is in that set of the forest's. Children come after their parents.
    """

    left: np.ndarray
    right: np.ndarray
    features: np.ndarray
    cuts: np.ndarray
    missing_goes_left: np.ndarray
    sets: np.ndarray
    leaves: slice  # of the forest's values and covers


def branches_of(forest: Forest) -> Iterator[Branches]:
    """Yield each tree of the forest."""
    for start, stop in zip(forest.starts[:-1].tolist(), forest.starts[1:].tolist(), strict=True):
        splits = forest.nodes[start + 1 : stop]
        left, right = np.empty((2, len(splits)), np.int64)
        # Going backward, `entry[k]` is the node that the rows now in leaf k meet next.
        entry = list(range(len(splits), 2 * len(splits) + 1))
        for split, parent in reversed(list(enumerate(splits["parent"].tolist()))):
            left[split], right[split] = entry[parent], entry[split + 1]
            entry[parent] = split
        uses_set = splits["rule"] == IN_SET
        cuts = _cuts(forest.bins, splits["feature"], np.where(uses_set, 0, splits["threshold"]))
        sets = np.where(uses_set, splits["threshold"], NO_SET)
        yield Branches(
            left, right, splits["feature"], cuts, splits["rule"] == ABOVE, sets, slice(start, stop)
        )


def _cuts(bins: Bins, features: np.ndarray, thresholds: np.ndarray) -> np.ndarray:
    """Return the greatest value that each threshold keeps on the left."""
    cuts = np.where(thresholds > 0, np.inf, -np.inf)
    edges = bins.starts[features] + thresholds - 1
    has_edge = (thresholds > 0) & (edges < bins.starts[features + 1])
    cuts[has_edge] = bins.edges[edges[has_edge]]
    return np.where(bins.n_levels[features] > 0, thresholds - 1, cuts)
