"""The rows that all members share in one fold, and which folds there are."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from polymargin.boosting.quantiles import Summary
from polymargin.boosting.rows import NO_ROWS, Rows
from polymargin.features.design import dense
from polymargin.linear.fitting import LinearSettings, fit_linear
from polymargin.linear.model import LinearModel
from polymargin.linear.preparation.standardizing import Layout
from polymargin.stacking.fitting import StackLearner
from polymargin.stacking.labelled import Labelled
from polymargin.stacking.stage import FirstStage, TreeInputs
from polymargin.validation import Split, Splitter

_FEWEST_FOLDS, _MOST_FOLDS = 5, 10
_WANTED_ROWS = 1500  # held out, at an effort of 1; a few weights need no more
_WANTED_GROUPS = 200
_FEWEST_ROWS = 24
_DONORS = 64
_LINEAR_ROWS, _LINEAR_TOL, _LINEAR_STEPS = 100_000, 1e-2, 30


def choose_splits(splitter: Splitter, effort: float, seed: int) -> list[Split]:
    """Return as many folds as it takes to hold out enough rows: on a large table, one.

    With times, the latest come first. Too few rows to judge anything by give no folds.
    """
    wanted = effort * _WANTED_ROWS
    n_folds = int(
        np.clip(min(len(splitter.y), splitter.n_units) / wanted, _FEWEST_FOLDS, _MOST_FOLDS)
    )
    splits, rows = [], NO_ROWS
    for split in reversed(splitter.splits(n_folds, seed)):
        if np.ptp(splitter.y[split.train]):
            splits.append(split)
            rows = np.append(rows, split.held_out)
        has_groups = (
            splitter.groups is None or len(np.unique(splitter.groups[rows])) >= _WANTED_GROUPS
        )
        if len(rows) >= 0.9 * wanted and has_groups:
            break
    return splits if len(rows) >= _FEWEST_ROWS else []


@dataclass(frozen=True)
class SharedRows:
    """Rows as the first stage leaves them. The last "fold" holds out nothing."""

    task: StackLearner
    stage: FirstStage | None
    data: Labelled
    offsets: np.ndarray | None
    held_out: np.ndarray

    @classmethod
    def of(cls, task: StackLearner, data: Labelled, split: Split | None = None) -> Self:
        """Fit the first stage, if the table needs one, without the split's held-out labels."""
        held_out = split.held_out if split else NO_ROWS
        if split and len(rows := np.union1d(*split)) < len(data.y):
            data, held_out = data.take(rows), rows.searchsorted(held_out)
        stage, (X, offsets) = task.prepare(data, held_out)
        return cls(task, stage, replace(data, X=X), offsets, held_out)

    @property
    def inputs(self) -> TreeInputs:
        return TreeInputs(self.data.X, self.offsets)

    @cached_property
    def layout(self) -> Layout:
        return Layout(self.stage.tree_levels if self.stage else self.task.layout.n_levels)

    @cached_property
    def train(self) -> np.ndarray:
        return np.delete(np.arange(len(self.data.y)), self.held_out)

    def sample(self, most: int) -> np.ndarray:
        """Return about `most` of the training rows, with each class in proportion and present."""
        if len(self.train) <= most:
            return self.train
        shuffled = np.random.default_rng(self.task.seed).permutation(self.train)
        rows = shuffled[np.argsort(self.data.y[shuffled], kind="stable")]
        is_kept = np.diff(self.data.y[rows], prepend=-1) != 0
        is_kept[np.linspace(0, len(rows) - 1, most).astype(np.intp)] = True
        return np.sort(rows[is_kept])

    def shuffled_rows(self, n_rows: int) -> np.ndarray:
        """Return made-up rows, whose values are each drawn from a training row of their own."""
        rng = np.random.default_rng(self.task.seed)
        donors = dense(self.data.X[rng.integers(len(self.data.y), size=n_rows * _DONORS)])
        return rng.permuted(donors.astype(np.float64), axis=0)[:n_rows].copy()

    @cached_property
    def summary(self) -> Summary:
        """What the trees on these features place their bins by."""
        data, task = self.data, self.task
        parts = data.X, data.y, data.weights, data.n_classes, self.held_out
        return Rows.of(*parts, trains_on_held_out=False, threads=task.threads).summarise(task.seed)

    @cached_property
    def linear_model(self) -> LinearModel:
        """A member by itself, and the source of features for another."""
        data, task = self.data.take(self.sample(_LINEAR_ROWS)), self.task
        return fit_linear(
            data.X,
            data.y,
            data.weights,
            n_classes=data.n_classes,
            n_levels=self.layout.n_levels,
            loss=task.loss,
            settings=LinearSettings(tol=_LINEAR_TOL, max_iter=_LINEAR_STEPS, seed=task.seed),
            splitter=data.splitter,
            threads=task.threads,
        ).model
