"""The fitted model of every boosting algorithm."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from polymargin.boosting.binning import BLOCK, Bins
from polymargin.boosting.prediction import FEW_ROWS, add_predictions, link_nodes, walk
from polymargin.boosting.trees import IN_SET, MAX_LEAVES, NODE, Trees, leaf_dtype
from polymargin.features import Matrix
from polymargin.runtime.jit import lean_kernel
from polymargin.runtime.threads import run_tasks, slices
from polymargin.storage import check_array, check_indices, storable

_TREES_AT_ONCE = 8  # their leaf values stay in the first-level cache
_BYTES_PER_TASK = 2**20
_VISITS_PER_TASK = 2**23  # of a row to a node


@storable
@dataclass(frozen=True)
class Forest:
    """scores = scale x (baseline + the values of a row's leaves).

    `starts`, `nodes` and `sets` are as in `Trees`. Row s of `values` is the margin vector of leaf
    s, and `covers[s]` the training weight that reached it.
    """

    bins: Bins
    baseline: np.ndarray
    starts: np.ndarray
    nodes: np.ndarray
    sets: np.ndarray
    values: np.ndarray
    covers: np.ndarray
    trees_per_round: int
    scale: float = 1.0

    def __post_init__(self) -> None:
        nodes, starts = self.nodes, self.starts
        check_array(self.baseline, "baseline", np.float32, (None,))
        check_array(starts, "the starts of the trees", np.int64, (None,))
        check_array(nodes, "nodes", NODE, (starts[-1],))
        check_array(self.sets, "category sets", np.uint32, (None, self.bins.set_words))
        check_array(self.values, "leaf values", np.float32, (len(nodes), self.n_classes))
        check_array(self.covers, "covers", np.float32, (len(nodes),))
        sizes = np.diff(starts)
        check_indices(sizes, "the size of a tree", MAX_LEAVES + 1, start=1)
        if not (starts[0] == 0 and self.n_rounds > 0 and 0 < self.scale < np.inf):
            raise ValueError("the trees do not form whole rounds, or their scale is not positive")
        positions = np.arange(len(nodes)) - np.repeat(starts[:-1], sizes)
        check_indices(nodes["parent"], "a node's parent", np.maximum(positions, 1))
        check_indices(nodes["feature"], "a node's feature", self.n_features)
        check_indices(nodes["rule"], "a node's rule", IN_SET + 1)
        uses_set, n_bins = nodes["rule"] == IN_SET, self.bins.n_bins[nodes["feature"]]
        check_indices(nodes["threshold"], "a threshold", np.where(uses_set, len(self.sets), n_bins))
        if not self.bins.n_levels[nodes["feature"][uses_set]].all():
            raise ValueError("a column of numbers is split as categories")

    @property
    def n_features(self) -> int:
        return len(self.bins.n_levels)

    @property
    def n_classes(self) -> int:
        return len(self.baseline)

    @property
    def n_rounds(self) -> int:
        return (len(self.starts) - 1) // self.trees_per_round

    @property
    def trees(self) -> Trees:
        return Trees(self.starts, self.nodes, self.sets)

    @property
    def gains(self) -> np.ndarray:
        """The gain of the splits on each feature, beyond what chance would give."""
        return np.bincount(self.nodes["feature"], self.nodes["gain"], self.n_features)

    def scores(self, X: Matrix, threads: int) -> np.ndarray:
        """Return the margin vectors of the rows of `X`."""
        scores = np.empty((X.shape[0], self.n_classes))

        def predict(rows: slice) -> None:
            _finish(self._sums_of(X, rows), float(self.scale), scores[rows])

        run_tasks(predict, slices(len(scores), self._rows_per_task), threads)
        return scores

    def write_sums(self, X: Matrix, sums: np.ndarray, threads: int) -> None:
        """Write the unscaled float32 scores, exactly as training had them."""

        def predict(rows: slice) -> None:
            sums[rows] = self._sums_of(X, rows)

        run_tasks(predict, slices(len(sums), self._rows_per_task), threads)

    def staged_scores(self, X: Matrix) -> Iterator[np.ndarray]:
        """Yield the margin vectors after each round."""
        blocks, sums = self._start(X, slice(0, X.shape[0]))
        for first in range(0, len(self.starts) - 1, self.trees_per_round):
            self._add(self.starts[first : first + self.trees_per_round + 1], blocks, sums)
            _finish(sums, float(self.scale), scores := np.empty(sums.shape))
            yield scores

    @cached_property
    def _used(self) -> tuple[np.ndarray, Trees]:
        """The features that the trees look at, and the trees in terms of those alone."""
        is_used = np.bincount(self.nodes["feature"], minlength=self.n_features) > 0
        return np.flatnonzero(is_used), self.trees.with_features(is_used.cumsum() - 1)

    @cached_property
    def _links(self) -> np.ndarray:
        links = np.zeros((len(self.nodes), 2), np.uint16)
        link_nodes(self.trees, links)
        return links

    @cached_property
    def _leaf_dtype(self) -> type[np.unsignedinteger]:
        return leaf_dtype(np.diff(self.starts).max())

    @cached_property
    def _rows_per_task(self) -> int:
        bytes_per_row = len(self._used[0]) + 4 * self.n_classes
        n_rows = min(_BYTES_PER_TASK // bytes_per_row, _VISITS_PER_TASK // len(self.nodes))
        return max(n_rows // BLOCK, 1) * BLOCK

    def _start(self, X: Matrix, rows: slice) -> tuple[np.ndarray, np.ndarray]:
        features, n_rows = self._used[0], rows.stop - rows.start
        blocks = self.bins.empty_blocks(n_rows, len(features))
        self.bins.encode(X, rows, features, blocks)
        return blocks, self.baseline[None].repeat(n_rows, axis=0)

    def _add(self, starts: np.ndarray, blocks: np.ndarray, sums: np.ndarray) -> None:
        trees = Trees(starts, self._used[1].nodes, self.sets)
        if 0 < len(sums) <= FEW_ROWS:
            leaves = np.empty((len(starts) - 1, len(sums)), np.uint16)
            walk(trees, self._links, self.values, blocks[0], leaves, sums)
        else:
            leaves = np.empty((_TREES_AT_ONCE, BLOCK), self._leaf_dtype)
            add_predictions(trees, self.values, blocks, leaves, sums)

    def _sums_of(self, X: Matrix, rows: slice) -> np.ndarray:
        blocks, sums = self._start(X, rows)
        self._add(self.starts, blocks, sums)
        return sums


@lean_kernel
def _finish(sums: np.ndarray, scale: float, scores: np.ndarray) -> None:
    """Scale the sums into `scores`, and remove what float32 rounding left of their mean."""
    for i in range(len(sums)):
        mean = 0.0
        for j in range(sums.shape[1]):
            mean += sums[i, j]
        mean /= sums.shape[1]
        for j in range(sums.shape[1]):
            scores[i, j] = scale * (sums[i, j] - mean)
