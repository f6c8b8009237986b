"""Fitting on a file's rows, or on all but a fold of them."""

import sys
from typing import Any

import numpy as np

from polymargin.cli.console import announcing_compilation, note
from polymargin.cli.learners import Choice
from polymargin.estimators.targets import deal_folds, distinct_labels, encode_labels
from polymargin.tables.costs import read_costs
from polymargin.tables.dataset import Dataset
from polymargin.tables.options import ReadOptions, Roles
from polymargin.tables.training import TrainingFile, read_training_file


def read_problem(
    path: str, roles: Roles, options: ReadOptions, costs_path: str | None
) -> tuple[TrainingFile, np.ndarray | None]:
    """The training file and the cost matrix for its classes."""
    note(f"Reading {'standard input' if path == '-' else path}")
    file = read_training_file(path, roles, options)
    return file, read_costs(costs_path, file.data.classes, options) if costs_path else None


def fit(choice: Choice, data: Dataset, costs: np.ndarray | None, progress: bool) -> Any:
    estimator = choice.build(data.is_table, costs)
    return fit_showing_progress(estimator, progress, data.X, data.labels, data.weights)


def fit_showing_progress(estimator: Any, progress: bool, *data: Any, **options: Any) -> Any:
    verbose = estimator.verbose
    estimator.verbose = verbose or (progress and sys.stderr.isatty())
    with announcing_compilation():
        estimator.fit(*data, **options)
    return estimator.set_params(verbose=verbose)  # the model file must not depend on the terminal


def assign_folds(labels: np.ndarray, n_folds: int) -> np.ndarray:
    """Give each row a fold, in a seeded order."""
    y = encode_labels(labels, distinct_labels(labels))
    return deal_folds(y, n_folds, np.random.default_rng(0).permutation(len(y)))


def split(data: Dataset, held_out: np.ndarray) -> tuple[Dataset, Dataset]:
    """The rows to fit on, and those where the mask `held_out` is set."""
    return data.take(np.flatnonzero(~held_out)), data.take(np.flatnonzero(held_out))
