"""Trees on top of a first stage. Sums of margin vectors are margin vectors, so it has one link."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from polymargin.boosting.forest import Forest
from polymargin.features import Matrix
from polymargin.runtime.threads import run_tasks, slices
from polymargin.stacking.stage import FirstStage
from polymargin.storage import storable

_ROWS_PER_TASK = 1024


@storable
@dataclass(frozen=True)
class Stack:
    """scores = the forest's scores + the forest's scale x the stage's starting scores."""

    stage: FirstStage
    forest: Forest

    def __post_init__(self) -> None:
        if not (
            np.array_equal(self.forest.bins.n_levels, self.stage.tree_levels)
            and self.forest.n_classes == len(self.stage.intercept)
        ):
            raise ValueError("the trees do not match the first stage")

    @property
    def n_features(self) -> int:
        return self.stage.n_features

    @property
    def n_classes(self) -> int:
        return self.forest.n_classes

    @property
    def n_rounds(self) -> int:
        return self.forest.n_rounds

    @property
    def gains(self) -> np.ndarray:
        """The fall in loss that each feature brought, in the stage and in the trees."""
        gains: np.ndarray = np.bincount(self.stage.sources, self.forest.gains, self.n_features)
        if self.stage.machines:
            # A split's gain is twice the fall that it promises, and a round's trees promise alike.
            gains = gains * min(0.5, self.stage.loss_left / (gains.sum() or 1))
        gains[self.stage.dense] += self.stage.gains
        return gains

    def scores(self, X: Matrix, threads: int) -> np.ndarray:
        """Return the margin vectors of the rows of `X`."""

        def predict(rows: Matrix) -> np.ndarray:
            return self.stage.transform(rows).scores(self.forest)

        if X.shape[0] <= _ROWS_PER_TASK:
            return predict(X)
        parts = slices(X.shape[0], _ROWS_PER_TASK)
        return np.concatenate(run_tasks(lambda part: predict(X[part]), parts, threads))

    def staged_scores(self, X: Matrix) -> Iterator[np.ndarray]:
        """Yield the margin vectors after each round."""
        inputs, forest = self.stage.transform(X), self.forest
        return (inputs.started(scores, forest.scale) for scores in forest.staged_scores(inputs.X))

    def matches(self, n_levels: np.ndarray) -> bool:
        """Tell whether the stage was made for features with these numbers of levels."""
        return np.array_equal(self.stage.n_levels, n_levels[self.stage.dense])


def forest_of(model: Forest | Stack) -> Forest:
    """Return the trees of a model that may have no first stage."""
    return model.forest if isinstance(model, Stack) else model


def with_forest(model: Forest | Stack, forest: Forest) -> Forest | Stack:
    """Return such a model with other trees."""
    return Stack(model.stage, forest) if isinstance(model, Stack) else forest
