"""The fitted first stage: from encoded rows to the trees' features and starting scores."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from polymargin.boosting.forest import Forest
from polymargin.features import Matrix
from polymargin.runtime import simd
from polymargin.stacking.ascent import row_scores
from polymargin.stacking.inputs import (
    LevelInputs,
    NgramInputs,
    StageRows,
    VectorInputs,
    places_of,
    sources_of,
)
from polymargin.stacking.pooling import PooledLevels
from polymargin.storage import check_array, check_indices, storable

_MOST_SCORES_FOR_LARGER_TREES = 2**20  # beyond, the usual trees are about as large, or costly


@storable
@dataclass(frozen=True)
class Machine:
    """A linear margin machine, whose scores times `factor` start the trees."""

    inputs: NgramInputs | VectorInputs | LevelInputs
    coefficients: np.ndarray  # float16, with the intercept last
    factor: float
    C: float
    shares: tuple[float, ...]  # of what was mixed into it; with C, for a warm start
    feeds_trees: bool  # whether its scores are features as well
    mean_terms: np.ndarray  # of `terms`, over the training rows

    def __post_init__(self) -> None:
        check_array(self.coefficients, "coefficients", np.float16, (self.inputs.width + 1, None))
        shape = len(self.sources), self.coefficients.shape[1]
        check_array(self.mean_terms, "mean_terms", np.float32, shape)
        check_indices(np.array([self.factor, self.C, *self.shares]), "a factor", 1e30)

    @property
    def sources(self) -> np.ndarray:
        """One feature of each column that the machine reads."""
        return sources_of(self.inputs)

    @cached_property
    def W(self) -> np.ndarray:
        """The coefficients as kernels want them, padded to whole vectors."""
        n_inputs, n_classes = self.coefficients.shape
        W = simd.aligned_zeros((n_inputs, simd.padded(n_classes)))
        W[:, :n_classes] = self.coefficients
        return W

    def scores(self, rows: StageRows) -> np.ndarray:
        every = np.arange(len(rows.dense))
        return row_scores(self.inputs.matrix(rows), every, self.W, self.coefficients.shape[1])

    def terms(self, rows: StageRows) -> np.ndarray:
        """Split the scores, less the intercept, by column: (rows, sources, classes)."""
        if not isinstance(self.inputs, LevelInputs):
            return (self.scores(rows) - self.coefficients[-1])[:, None]
        values, indices, _ = self.inputs.matrix(rows)
        return (values[:, None] * self.coefficients[indices]).reshape(-1, *self.mean_terms.shape)


class TreeInputs(NamedTuple):
    """What the trees are given."""

    X: Matrix
    offsets: np.ndarray | None  # float32 margin vectors; None without a machine

    def take(self, rows: np.ndarray) -> "TreeInputs":
        return TreeInputs(self.X[rows], None if self.offsets is None else self.offsets[rows])

    def scores(self, forest: Forest) -> np.ndarray:
        """Return the margin vectors of these rows."""
        return self.started(forest.scores(self.X, 1), forest.scale)

    def started(self, scores: np.ndarray, scale: float) -> np.ndarray:
        """Add the starting scores to those of trees, in place."""
        if self.offsets is not None:
            scores += np.multiply(self.offsets, scale, dtype=np.float64)
            scores -= scores.sum(axis=1, keepdims=True) / scores.shape[1]
        return scores


@storable
@dataclass(frozen=True)
class FirstStage:
    """The trees' features are those `passed` on, the `pooled` levels and the machines' scores.

    `gains` is the fall in out-of-fold loss that the machines owe to each of the `dense` features,
    with a text's n-grams counted in the feature before them, and `loss_left` is what remains.
    `seen` has a hash of each row that the machines were trained on, for a warm start.
    """

    n_features: int
    dense: np.ndarray  # the features that are not n-grams
    n_levels: np.ndarray  # of those
    passed: np.ndarray
    pooled: PooledLevels
    decisive: np.ndarray  # the pooled features that some training rows hid from the trees
    machines: list[Machine]
    intercept: np.ndarray
    gains: np.ndarray
    loss_left: float
    seen: np.ndarray

    def __post_init__(self) -> None:
        for name in "dense", "passed", "decisive":
            check_array(getattr(self, name), name, np.int64, (None,))
            check_indices(getattr(self, name), "a feature", self.n_features)
        check_array(self.n_levels, "n_levels", np.int64, self.dense.shape)
        check_array(self.intercept, "intercept", np.float32, (None,))
        check_array(self.gains, "gains", np.float64, self.dense.shape)
        check_array(self.seen, "seen", np.uint32, (None,))
        check_indices(np.diff(self.dense), "a step between features", self.n_features, start=1)
        self._check_dense(self.passed)
        for levels in self.pooled, *(machine.inputs for machine in self.machines):
            check_indices(levels.features, "a feature", self.n_features)
            if not isinstance(levels, NgramInputs):
                self._check_dense(levels.features)
            if isinstance(levels, PooledLevels | LevelInputs):
                n_codes = self.n_levels[self._places[levels.features]] + 1
                if (n_codes == 1).any() or (n_codes != np.diff(levels.starts)).any():
                    raise ValueError("a table of levels does not match its category")
        if any(machine.coefficients.shape[1] != len(self.intercept) for machine in self.machines):
            raise ValueError("a machine has other classes")

    @property
    def sources(self) -> np.ndarray:
        """For each of the trees' features, a feature of the column that it comes from."""
        of_scores = [
            np.full(len(self.intercept), machine.sources[0])
            for machine in self.machines
            if machine.feeds_trees
        ]
        sources = np.concatenate([self.passed, np.tile(self.pooled.features, 2), *of_scores])
        return sources if len(sources) else np.zeros(1, np.int64)

    @property
    def tree_levels(self) -> np.ndarray:
        """The number of levels of each of the trees' features; 0 for numbers."""
        known = np.append(self.n_levels[self._places[self.passed]], self.pooled.n_levels)
        return np.pad(known, (0, len(self.sources) - len(known)))

    @property
    def tree_defaults(self) -> dict[str, int]:
        """Levels that tell, such as villages, mark fine local structure: grow larger trees."""
        pooled = self.pooled
        if not len(pooled.features) or any(machine.feeds_trees for machine in self.machines):
            return {}
        n_rows = int(pooled.counts[: pooled.starts[1]].sum())
        if n_rows * len(self.intercept) > _MOST_SCORES_FOR_LARGER_TREES:
            return {}
        root = n_rows**0.5
        return {"max_leaf_nodes": int(np.clip(1.5 * root, 8, 256)), "max_samples": int(65 * root)}

    def read(self, X: Matrix) -> StageRows:
        return StageRows.of(X, self._places, len(self.dense))

    def transform(self, X: Matrix) -> TreeInputs:
        """Prepare rows that the machines were not trained on."""
        rows = self.read(X)
        return self.assemble(rows, [machine.scores(rows) for machine in self.machines])

    def assemble(
        self, rows: StageRows, scores: list[np.ndarray], units: np.ndarray | None = None
    ) -> TreeInputs:
        """Put together the given scores of each machine. Training rows give their `units`."""
        parts, offsets = [rows.take(self.passed)], self.intercept
        if len(self.pooled.features):
            parts.append(self.pooled.encode(rows.codes(self.pooled.features), units))
        for machine, own in zip(self.machines, scores, strict=True):
            offsets = offsets + np.float32(machine.factor) * own
            if machine.feeds_trees:
                parts.append(own)
        X = np.concatenate(parts, axis=1, dtype=rows.dense.dtype, casting="same_kind")
        X = X if X.shape[1] else np.zeros((len(X), 1), X.dtype)  # trees need a feature
        if not self.machines:
            return TreeInputs(X, None)
        offsets -= offsets.sum(axis=1, keepdims=True) / np.float32(offsets.shape[1])
        return TreeInputs(X, offsets)

    @cached_property
    def _places(self) -> np.ndarray:
        return places_of(np.bincount(self.dense, minlength=self.n_features) > 0)

    def _check_dense(self, features: np.ndarray) -> None:
        check_indices(self._places[features], "a dense feature", len(self.dense))
