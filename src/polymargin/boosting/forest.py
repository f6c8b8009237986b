"""The fitted model of every boosting algorithm."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from polymargin.boosting.binning import Bins
from polymargin.boosting.prediction import Predictor
from polymargin.boosting.trees import IN_SET, MAX_LEAVES, NODE, Trees
from polymargin.features import Matrix
from polymargin.runtime.jit import lean_kernel
from polymargin.runtime.threads import run_tasks
from polymargin.storage import check_array, check_indices, storable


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
        scores, predictor = np.empty((X.shape[0], self.n_classes)), self._predictor

        def predict(rows: slice) -> None:
            _finish(predictor.sums(X, rows), float(self.scale), scores[rows])

        run_tasks(predict, predictor.parts(len(scores), threads), threads)
        return scores

    def write_sums(self, X: Matrix, sums: np.ndarray, threads: int) -> None:
        """Write the unscaled float32 scores, exactly as training had them."""
        predictor = self._predictor

        def predict(rows: slice) -> None:
            sums[rows] = predictor.sums(X, rows)

        run_tasks(predict, predictor.parts(len(sums), threads), threads)

    def staged_scores(self, X: Matrix) -> Iterator[np.ndarray]:
        """Yield the margin vectors after each round."""
        blocks, sums = self._predictor.start(X, slice(0, X.shape[0]))
        for first in range(0, len(self.starts) - 1, self.trees_per_round):
            self._predictor.add(self.starts[first : first + self.trees_per_round + 1], blocks, sums)
            _finish(sums, float(self.scale), scores := np.empty(sums.shape))
            yield scores

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_predictor"}

    @cached_property
    def _predictor(self) -> Predictor:
        return Predictor(self.bins, self.trees, self.values, self.baseline)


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
