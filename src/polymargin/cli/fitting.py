"""Fitting on a file's rows, and measuring on rows that a fit has not seen."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from polymargin.cli.console import announcing_compilation, note
from polymargin.cli.learners import Choice
from polymargin.datasets.costs import read_costs
from polymargin.datasets.dataset import Dataset
from polymargin.datasets.training import read_training_file
from polymargin.estimators.cross_validation import Fold, out_of_fold
from polymargin.estimators.targets import distinct_labels, encode_labels
from polymargin.report.evaluation import Evaluation
from polymargin.tables.options import ReadOptions, Roles
from polymargin.validation import Split, Splitter


@dataclass(frozen=True)
class Experiment:
    """A training file, and the cost matrix for its classes."""

    data: Dataset
    left_out: dict[str, str]
    costs: np.ndarray | None

    @classmethod
    def read(cls, path: str, roles: Roles, options: ReadOptions, costs_path: str | None) -> Self:
        note(f"Reading {'standard input' if path == '-' else path}")
        file = read_training_file(path, roles, options)
        costs = read_costs(costs_path, file.data.classes, options) if costs_path else None
        return cls(file.data, file.left_out, costs)

    @cached_property
    def splitter(self) -> Splitter:
        data = self.data
        y = encode_labels(data.labels, distinct_labels(data.labels))
        return Splitter.of(data.X.matrix, y, data.groups, data.times)

    def fit(self, choice: Choice) -> Any:
        estimator, data = choice.build(self.costs, self.data.table is not None), self.data
        return fit_showing_progress(estimator, data.X, data.labels, **self._per_row)

    def folds(self, choice: Choice, splits: Sequence[Split]) -> list[Fold]:
        """Score each split's held-out rows by a fit on its other rows."""
        estimator, data = choice.build(self.costs, self.data.table is not None), self.data
        with announcing_compilation():
            return list(out_of_fold(estimator, data.X, data.labels, splits, **self._per_row))

    def evaluate(self, folds: Sequence[Fold], splitter: Splitter) -> Evaluation:
        """Pool the folds that `splitter` made."""
        rows = np.concatenate([fold.rows for fold in folds])
        scores = np.concatenate([fold.scores for fold in folds])
        evaluation = Evaluation.of(folds[0].estimator, self.data.take(rows), scores)
        # Groups and copies tend to be wrong together. The rows of one day count in full.
        return replace(evaluation, units=replace(splitter, times=None).units[rows])

    def usable(self, splits: Sequence[Split]) -> list[Split]:
        """Keep the splits that have rows to score, and two classes to learn."""
        return [s for s in splits if len(s.held_out) and np.ptp(self.splitter.y[s.train])]

    @property
    def _per_row(self) -> dict[str, Any]:
        data = self.data
        return {"sample_weight": data.weights, "groups": data.groups, "time": data.times}


def fit_showing_progress(estimator: Any, *data: Any, **options: Any) -> Any:
    verbose = estimator.verbose
    estimator.verbose = verbose or sys.stderr.isatty()
    with announcing_compilation():
        estimator.fit(*data, **options)
    return estimator.set_params(verbose=verbose)  # the model file must not depend on the terminal
