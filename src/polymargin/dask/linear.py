"""The linear machine, on rows that stay on a cluster."""

from collections.abc import Callable
from contextlib import closing
from functools import partial
from typing import Any, Self

from polymargin.dask.base import DaskClassifier
from polymargin.dask.partitions import Block
from polymargin.dask.team import Team
from polymargin.estimators.convex import layout_of
from polymargin.estimators.linear import LinearMarginClassifier
from polymargin.linear.preparation.sums import RowPart
from polymargin.linear.problem import LinearProblem, scaled_rows
from polymargin.linear.rows import ChunkedRows
from polymargin.runtime.blas import serial_blas


class WorkerPart(RowPart):
    """A worker's rows, first as the preparation asks for them and then as the solvers do."""

    def __init__(self, blocks: list[Block], n_classes: int, threads: int) -> None:
        X, y, weights = Block.stack(blocks)[:3]
        super().__init__(X, y, weights, n_classes)
        self._threads = threads

    def scale(self, *how: Any) -> None:
        """Make the rows ready for `total`, as `scaled_rows` does."""
        vars(self).pop("_rows", None)  # before their successors take as much memory
        self._rows = scaled_rows(self, *how, threads=self._threads)  # type: ignore[misc]

    def total(self, method: Callable[..., Any], *arguments: Any) -> Any:
        """Return this worker's share of `ChunkedRows.total`."""
        with serial_blas():
            return self._rows.total(method, *arguments)


class RemoteRows(ChunkedRows):
    """The sum of a team's scaled `WorkerPart`s."""

    def __init__(self, team: Team, *how: Any) -> None:
        team.defer(WorkerPart.scale, *how)
        self._team = team

    def total(self, method: Callable[..., Any], *arguments: Any) -> Any:
        return self._team.total(WorkerPart.total, method, *arguments)


class DaskLinearMarginClassifier(DaskClassifier, LinearMarginClassifier):
    """`LinearMarginClassifier` on the workers of the current `distributed.Client`.

    `n_jobs` and `traffic_` are as in `DaskMarginBoostClassifier`.
    """

    _ordinary = LinearMarginClassifier

    @serial_blas()
    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None, time: Any = None
    ) -> Self:
        """Learn from Dask collections. No rows are held out, so `groups` and `time` are unused."""
        with closing(Team()) as team:
            task, rows = self._read(team, X, y, sample_weight)
            dealt = rows.deal(task.schema, task.classes, list(team.threads))
            n_classes, settings = len(task.classes), self._fit_settings()
            team.settle(
                WorkerPart,
                {at: (own, n_classes, self._threads_on(team, at)) for at, own in dealt.items()},
            )
            del rows, dealt  # lets Dask free the partitions
            how = settings.for_problem(layout_of(task.schema), task.loss)
            self._solve(task, LinearProblem(team.call, partial(RemoteRows, team), *how), settings)
        self._warn_if_short(self.gap_, self.n_iter_)
        self.traffic_ = team.traffic
        return self
