"""The rows that one tree is grown on: drawing them, and partitioning them among its leaves."""

from typing import NamedTuple, Self

import numpy as np

from polymargin.boosting.frontier import Frontier
from polymargin.boosting.gradients import Derivatives
from polymargin.boosting.randomness import mix, uniform
from polymargin.boosting.sketching import draw_signs, sketch_of
from polymargin.boosting.trees import IN_SET, in_set, is_moved
from polymargin.runtime import simd
from polymargin.runtime.jit import subkernel

LOOK_AHEAD = 12  # rows to prefetch: those of a leaf are too scattered for the processor to foresee

# A row of the sample: its number in the training set, and the place of its sketch.
_MEMBER = np.dtype([("row", "<u4"), ("place", "<u4")])


class Sample(NamedTuple):
    """A leaf has the rows `members[bounds[leaf, 0] : bounds[leaf, 1]]`."""

    members: np.ndarray
    bounds: np.ndarray
    sketches: np.ndarray
    signs: np.ndarray
    spare: np.ndarray  # room for partitioning

    @classmethod
    def allocate(cls, capacity: int, n_classes: int, max_leaves: int) -> Self:
        """Make room for `capacity` rows."""
        members, spare = np.zeros((2, capacity + LOOK_AHEAD), _MEMBER)
        sketches = simd.aligned_zeros((capacity, simd.WIDTH))
        signs = np.zeros(n_classes + simd.WIDTH, np.float32)
        return cls(members, np.zeros((max_leaves, 2), np.int64), sketches, signs, spare)


@subkernel
def draw_sample(sample: Sample, derivatives: Derivatives, cutoff: float, key: int) -> None:
    """Keep each row with probability min(1, magnitude / cutoff), and weigh it by the inverse.

    This is minimal-variance sampling: sums stay unbiased, and rows that are already fitted well
    cost next to nothing.
    """
    magnitudes, members, capacity = derivatives.magnitudes, sample.members, len(sample.sketches)
    draw_signs(sample.signs, derivatives.emphases, mix(key, np.int64(1)))
    size, row_key = 0, mix(key, np.int64(2))
    for row in range(len(magnitudes)):
        members[np.uint64(size)].row = row
        size = min(size + (magnitudes[row] > cutoff * uniform(row_key, row)), capacity)
    for place in range(size):
        member, soon = members[place], members[np.uint64(place + LOOK_AHEAD)].row
        simd.prefetch(derivatives.gradients, (soon, 0))
        simd.prefetch(derivatives.hessians, (soon, 0))
        weight = max(np.float32(cutoff) / magnitudes[member.row], np.float32(1))
        sketch = sketch_of(derivatives, member.row, sample.signs, weight)
        simd.store(sample.sketches, (place, 0), sketch)
        member.place = place
    sample.bounds[0, 0], sample.bounds[0, 1] = 0, size


@subkernel
def partition(sample: Sample, by_row: np.ndarray, tree: Frontier, leaf: int) -> None:
    """Take a new leaf's rows from its parent. Both keep their rows in order."""
    node, words = tree.nodes[leaf], tree.sets[leaf]
    feature, rule, threshold = np.uint32(node.feature), node.rule, node.threshold
    start, stop = sample.bounds[node.parent, 0], sample.bounds[node.parent, 1]
    members, moved, n_moved = sample.members[start:stop], sample.spare[start:stop], 0
    for k in range(len(members)):
        own_bin = by_row[members[k].row, feature]
        moves = in_set(words, own_bin) if rule == IN_SET else is_moved(rule, threshold, own_bin)
        moved[np.uint64(n_moved)] = members[k]  # both are written, to spare a branch
        members[np.uint64(k - n_moved)] = members[k]
        n_moved += moves
    for k in range(n_moved):
        members[np.uint64(len(members) - n_moved + k)] = moved[k]
    sample.bounds[node.parent, 1] = sample.bounds[leaf, 0] = stop - n_moved
    sample.bounds[leaf, 1] = stop
