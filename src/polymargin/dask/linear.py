"""A linear problem whose rows are on a cluster."""

from collections.abc import Callable
from typing import Any

import numpy as np

from polymargin.dask.partitions import Block
from polymargin.dask.team import Team
from polymargin.features import Schema
from polymargin.features.design import (
    Design,
    Scaling,
    column_variances,
    in_faster_layout,
    present_sums,
)
from polymargin.linear.problem import LinearProblem
from polymargin.linear.rows import LocalRows, Rows
from polymargin.runtime.blas import serial_blas


class WorkerRows:
    """A worker's rows, which go through the stages of `LinearProblem` one call at a time."""

    def __init__(self, blocks: list[Block], n_classes: int, threads: int) -> None:
        self._X, self._y, self._weights = Block.stack(blocks)
        self._n_classes, self._threads = n_classes, threads

    def present_sums(self) -> tuple[np.ndarray, float]:
        """Return what the design is made from, and the total weight."""
        return present_sums(self._X, self._weights), self._weights.sum()

    def transform(self, design: Design) -> np.ndarray:
        """Return each design column's mean, variance and share of stored values."""
        self._X = X = in_faster_layout(design.transform(self._X))
        shares, stored = self._weights / self._weights.sum(), np.ones(design.width)
        if not isinstance(X, np.ndarray):
            stored = np.bincount(X.indices, minlength=design.width) / X.shape[0]
        return np.array([shares @ X, column_variances(X, shares), stored])

    def scale(self, scaling: Scaling, n_intercepts: int) -> None:
        """Make the rows ready for `total`."""
        self._X = scaling.apply(self._X, n_intercepts)
        self._rows = LocalRows(self._X, self._y, self._weights, self._n_classes, self._threads)

    def total(self, method: Callable[..., Any], *arguments: Any) -> Any:
        """Return this worker's part of `Rows.total`."""
        with serial_blas():
            return self._rows.total(method, *arguments)


class ClusterRows(Rows):
    """The sum of a team's `WorkerRows`."""

    def __init__(self, team: Team) -> None:
        self._team = team

    def total(self, method: Callable[..., Any], *arguments: Any) -> Any:
        return self._team.total(WorkerRows.total, method, *arguments)


class ClusterProblem(LinearProblem):
    """Finds the design and the scaling from the workers' sums."""

    def __init__(
        self, team: Team, schema: Schema, n_classes: int, fit_intercept: bool, standardize: bool
    ) -> None:
        self.n_intercepts = int(fit_intercept)
        sums, weights = map(np.array, zip(*team.call(WorkerRows.present_sums), strict=True))
        self.design = Design.from_sums(sums.sum(axis=0), weights.sum(), schema)
        means, variances, stored = np.stack(team.call(WorkerRows.transform, self.design), axis=1)
        shares = weights / weights.sum()
        mean = shares @ means
        self.scaling = Scaling.from_moments(
            mean,
            shares @ (variances + (means - mean) ** 2),
            centred=fit_intercept & (stored.min(axis=0) > 0.5),
            scaled=standardize & ~self.design.is_indicator,
        )
        team.defer(WorkerRows.scale, self.scaling, self.n_intercepts)
        self.rows = ClusterRows(team)  # type: ignore[assignment]
        self.shape = self.n_intercepts + self.design.width, n_classes
