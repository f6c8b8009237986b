"""A forest under construction."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np

from polymargin.boosting.binning import Bins
from polymargin.boosting.forest import Forest
from polymargin.boosting.trees import IN_SET, Trees


@dataclass
class ForestBuilder:
    """Collects trees, with their leaves' values and covers, without copying the earlier ones."""

    bins: Bins
    baseline: np.ndarray
    trees_per_round: int
    scale: float = 1.0
    _parts: list[tuple[Trees, np.ndarray, np.ndarray]] = field(default_factory=list)
    _n_trees: int = 0
    _gains: np.ndarray | None = None
    _n_parts_in_gains: int = 0

    @classmethod
    def of(cls, forest: Forest) -> Self:
        """Go on from a finished forest."""
        builder = cls(forest.bins, forest.baseline, forest.trees_per_round, forest.scale)
        builder.add(forest.trees, forest.values, forest.covers)
        return builder

    @property
    def n_rounds(self) -> int:
        return self._n_trees // self.trees_per_round

    def add(self, trees: Trees, values: np.ndarray, covers: np.ndarray) -> None:
        """Append trees."""
        self._parts.append((trees, values, covers.astype(np.float32)))
        self._n_trees += len(trees.starts) - 1

    def truncate(self, n_rounds: int) -> None:
        """Keep the first `n_rounds` only."""
        n_trees, self._gains, self._n_parts_in_gains = n_rounds * self.trees_per_round, None, 0
        while self._n_trees > n_trees:
            (starts, nodes, sets), values, covers = self._parts.pop()
            self._n_trees -= len(starts) - 1
            if self._n_trees < n_trees:
                starts = starts[: n_trees - self._n_trees + 1]
                nodes = nodes[: starts[-1]]
                kept = Trees(starts, nodes, sets[: np.count_nonzero(nodes["rule"] == IN_SET)])
                self.add(kept, values[: starts[-1]], covers[: starts[-1]])

    def zero_leaves(self) -> None:
        """Let the trees so far add nothing to any score, and no feature count as important."""
        for trees, values, _ in self._parts:
            values[:], trees.nodes["gain"] = 0, 0
        self._gains, self._n_parts_in_gains = None, 0

    def gains(self) -> np.ndarray:
        """Return each feature's total gain so far."""
        if self._gains is None:
            self._gains = np.zeros(len(self.bins.n_levels))
        for trees, _, _ in self._parts[self._n_parts_in_gains :]:
            np.add.at(self._gains, trees.nodes["feature"], trees.nodes["gain"].astype(np.float64))
        self._n_parts_in_gains = len(self._parts)
        return self._gains

    def build(self) -> Forest:
        """Return the forest of the trees so far."""
        trees, values, covers = zip(*self._parts, strict=True)
        return Forest(
            self.bins,
            self.baseline,
            *Trees.concatenate(trees),
            np.concatenate(values),
            np.concatenate(covers),
            self.trees_per_round,
            self.scale,
        )
