"""The fitted blend. A sum of margin vectors is a margin vector, so it has one link."""

from dataclasses import dataclass

import numpy as np

from polymargin.blending.projections import Projection
from polymargin.boosting.forest import Forest
from polymargin.features import Matrix
from polymargin.kernel.model import KernelModel
from polymargin.linear.model import LinearModel
from polymargin.runtime.blas import serial_blas
from polymargin.runtime.threads import run_tasks, slices
from polymargin.stacking.stage import FirstStage, TreeInputs
from polymargin.storage import check_array, storable

_ROWS_PER_TASK = 1024


@storable
@dataclass(frozen=True)
class Member:
    """One learner's model. Trees start from the first stage's scores, if there are any."""

    name: str
    model: Forest | KernelModel | LinearModel
    projection: Projection | None = None

    def scores(self, inputs: TreeInputs, threads: int) -> np.ndarray:
        """Return the margin vectors of rows that have been through the first stage."""
        X = self.projection.transform(inputs.X) if self.projection else inputs.X
        scores = self.model.scores(X, threads)
        if isinstance(self.model, Forest):
            return inputs.started(scores, self.model.scale)
        return scores

    def matches(self, n_levels: np.ndarray) -> bool:
        """Tell whether the member was made for features with these numbers of levels."""
        if self.projection:
            if not np.array_equal(self.projection.design.n_levels, n_levels):
                return False
            n_levels = self.projection.n_levels
        reader = self.model.bins if isinstance(self.model, Forest) else self.model.design
        return np.array_equal(reader.n_levels, n_levels)


@storable
@dataclass(frozen=True)
class Blend:
    """scores = the sum of weight x member's scores, on what the one first stage makes of the rows.

    `n_levels` describes the features that the members are given.
    """

    stage: FirstStage | None
    n_levels: np.ndarray
    members: list[Member]
    weights: np.ndarray

    def __post_init__(self) -> None:
        check_array(self.n_levels, "n_levels", np.int64, (None,))
        check_array(self.weights, "weights", np.float64, (len(self.members),))
        if not self.members or not all(
            isinstance(member, Member)
            and member.matches(self.n_levels)
            and member.model.n_classes == self.n_classes
            for member in self.members
        ):
            raise ValueError("the members do not match the features, or each other")
        if self.stage and not (
            np.array_equal(self.stage.tree_levels, self.n_levels)
            and len(self.stage.intercept) == self.n_classes
        ):
            raise ValueError("the members do not match the first stage")

    @property
    def n_features(self) -> int:
        return self.stage.n_features if self.stage else len(self.n_levels)

    @property
    def n_classes(self) -> int:
        return self.members[0].model.n_classes

    @property
    def holds_rows(self) -> bool:
        """Whether a member keeps training rows, as a kernel machine keeps its landmarks."""
        return any(isinstance(member.model, KernelModel) for member in self.members)

    def matches(self, n_levels: np.ndarray) -> bool:
        """Tell whether the blend was made for features with these numbers of levels."""
        if self.stage:
            return np.array_equal(self.stage.n_levels, n_levels[self.stage.dense])
        return np.array_equal(self.n_levels, n_levels)

    def inputs(self, X: Matrix) -> TreeInputs:
        """Return what the members are given for new rows."""
        return self.stage.transform(X) if self.stage else TreeInputs(X, None)

    @serial_blas()
    def scores(self, X: Matrix, threads: int) -> np.ndarray:
        """Return the margin vectors of the rows of `X`."""
        scores = np.zeros((X.shape[0], self.n_classes))

        def predict(rows: slice) -> None:
            inputs = self.inputs(X[rows])
            for member, weight in zip(self.members, self.weights, strict=True):
                scores[rows] += weight * member.scores(inputs, 1)

        run_tasks(predict, slices(len(scores), _ROWS_PER_TASK), threads)
        return scores
