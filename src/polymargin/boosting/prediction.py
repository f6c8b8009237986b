"""A forest made ready to predict: only what its trees use, in the layout that is fastest."""

from functools import cached_property

import numpy as np

from polymargin.boosting.binning import BLOCK, MISSING, Bins
from polymargin.boosting.traversal import FEW_ROWS, add_predictions, link_nodes, walk
from polymargin.boosting.trees import Trees, leaf_dtype
from polymargin.features import Matrix
from polymargin.runtime import simd
from polymargin.runtime.threads import slices

_TREES_AT_ONCE = 8  # their leaf values stay in the first-level cache
_BYTES_PER_TASK = 2**20
_SHORTEST_TASK, _LONGEST_TASK = 1e5, 2e6  # in nanoseconds, roughly
_MOST_ALIGNED_BYTES = 2**26  # larger leaf values are not copied


class Predictor:
    """Adds up the baseline and the leaf values of rows, in float32 and in the trees' order."""

    def __init__(self, bins: Bins, trees: Trees, values: np.ndarray, baseline: np.ndarray) -> None:
        is_used = np.bincount(trees.nodes["feature"], minlength=len(bins.n_levels)) > 0
        self._features, self._baseline = np.flatnonzero(is_used), baseline
        self._bins, trees = _without_unused_edges(bins, trees)
        self._trees, self._values = trees.with_features(is_used.cumsum() - 1), _aligned(values)
        self._leaf_dtype = leaf_dtype(np.diff(trees.starts).max())

        n_used, n_vectors = len(self._features), simd.padded(len(baseline)) // simd.WIDTH
        per_row = len(trees.nodes) / 100 + (len(trees.starts) + 8) * n_vectors / 2 + 2 * n_used
        most = min(_BYTES_PER_TASK / (n_used + 4 * len(baseline)), _LONGEST_TASK / per_row)
        self._most_rows = max(int(most) // BLOCK, 1) * BLOCK
        self._fewest_rows = max(int(_SHORTEST_TASK / per_row), BLOCK // 4)

    def parts(self, n_rows: int, threads: int) -> list[slice]:
        """Cut rows into tasks: of whole blocks, unless some threads would then lack work."""
        size = max(-(-n_rows // threads), self._fewest_rows)
        return slices(n_rows, min(size if size < BLOCK else size + -size % BLOCK, self._most_rows))

    def sums(self, X: Matrix, rows: slice) -> np.ndarray:
        """Return the sums of all trees for some rows."""
        blocks, sums = self.start(X, rows)
        self.add(self._trees.starts, blocks, sums)
        return sums

    def start(self, X: Matrix, rows: slice) -> tuple[np.ndarray, np.ndarray]:
        """Return the rows' bins, and sums that hold the baseline."""
        n_rows = rows.stop - rows.start
        blocks = self._bins.empty_blocks(n_rows, len(self._features))
        self._bins.encode(X, rows, self._features, blocks)
        return blocks, self._baseline[None].repeat(n_rows, axis=0)

    def add(self, starts: np.ndarray, blocks: np.ndarray, sums: np.ndarray) -> None:
        """Add the trees between the `starts` to the sums."""
        trees = Trees(starts, self._trees.nodes, self._trees.sets)
        if 0 < len(sums) <= FEW_ROWS:
            leaves = np.empty((len(starts) - 1, len(sums)), np.uint16)
            walk(trees, self._links, self._values, blocks[0], leaves, sums)
        else:
            leaves = np.empty((_TREES_AT_ONCE, BLOCK), self._leaf_dtype)
            add_predictions(trees, self._values, blocks, leaves, sums)

    @cached_property
    def _links(self) -> np.ndarray:
        links = np.zeros((len(self._trees.nodes), 2), np.uint16)
        link_nodes(self._trees, links)
        return links


def _without_unused_edges(bins: Bins, trees: Trees) -> tuple[Bins, Trees]:
    """Return the same splits on fewer bins, which are quicker to find."""
    trees = trees.with_features(np.arange(len(bins.n_levels)))  # a copy
    features, thresholds = trees.nodes["feature"], trees.nodes["threshold"]
    on_numbers = np.flatnonzero((bins.n_levels[features] == 0) & (thresholds != MISSING))
    features = features[on_numbers]
    edges = bins.starts[features] + thresholds[on_numbers] - 1  # the highest bin ends at none
    is_kept = np.zeros(len(bins.edges), bool)
    is_kept[edges[edges < bins.starts[features + 1]]] = True
    n_before = np.append(0, is_kept.cumsum())
    starts = n_before[bins.starts]
    thresholds[on_numbers] = n_before[edges] - starts[features] + 1
    return Bins(starts, bins.edges[is_kept], bins.n_levels), trees


def _aligned(values: np.ndarray) -> np.ndarray:
    """Pad the rows to whole cache lines, where that wastes little, to halve the lines read."""
    n_leaves, n_classes = values.shape
    if n_classes <= simd.WIDTH // 2 or values.nbytes > _MOST_ALIGNED_BYTES:
        return values
    aligned = simd.aligned_zeros((n_leaves, simd.padded(n_classes)))
    aligned[:, :n_classes] = values
    return aligned
