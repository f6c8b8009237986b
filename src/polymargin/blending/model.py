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
from polymargin.storage import check_array, check_indices, storable

_ROWS_PER_TASK = 1024


@storable
@dataclass(frozen=True)
class Member:
    """One learner's model. Trees start from the first stage's scores, if there are any."""

    name: str
    model: Forest | KernelModel | LinearModel
    projection: Projection | None = None

    @property
    def mixes_features(self) -> bool:
        """Whether its scores cannot be split among the features exactly."""
        return isinstance(self.model, KernelModel) or self.projection is not None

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

    `n_levels` describes the features that the members are given. `background` has a few rows of
    them, in which each value is that of another training row, for estimated contributions.
    """

    stage: FirstStage | None
    n_levels: np.ndarray
    members: list[Member]
    weights: np.ndarray
    background: np.ndarray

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
        if any(member.mixes_features for member in self.members) and not len(self.background):
            raise ValueError("the background has no rows")
        levels = np.nan_to_num(self.background)
        check_array(levels, "background", np.float64, (None, len(self.n_levels)))
        check_indices(levels * (self.n_levels > 0), "a level", self.n_levels.clip(1))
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

    @property
    def start_factor(self) -> float:
        """The multiple of the first stage's scores that the members' trees start from."""
        scales = [m.model.scale if isinstance(m.model, Forest) else 0 for m in self.members]
        return float(self.weights @ scales)

    def matches(self, n_levels: np.ndarray) -> bool:
        """Tell whether the blend was made for features with these numbers of levels."""
        if self.stage:
            return np.array_equal(self.stage.n_levels, n_levels[self.stage.dense])
        return np.array_equal(self.n_levels, n_levels)

    def inputs(self, X: Matrix) -> TreeInputs:
        """Return what the members are given for new rows."""
        return self.stage.transform(X) if self.stage else TreeInputs(X, None)

    def add_members(self, inputs: TreeInputs) -> np.ndarray:
        """Return the margin vectors of rows that have been through the first stage."""
        scores = np.zeros((inputs.X.shape[0], self.n_classes))
        for member, weight in zip(self.members, self.weights, strict=True):
            scores += weight * member.scores(inputs, 1)
        return scores

    @serial_blas()
    def scores(self, X: Matrix, threads: int) -> np.ndarray:
        """Return the margin vectors of the rows of `X`."""
        scores = np.empty((X.shape[0], self.n_classes))

        def predict(rows: slice) -> None:
            scores[rows] = self.add_members(self.inputs(X[rows]))

        run_tasks(predict, slices(len(scores), _ROWS_PER_TASK), threads)
        return scores
