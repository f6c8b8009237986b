"""Scoring rows with copies of an estimator that never saw them."""

import time
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone

from polymargin.estimators import targets
from polymargin.estimators.base import MarginClassifier
from polymargin.validation import Split


class Fold(NamedTuple):
    """The held-out rows of one split, and the estimator that was fitted on the others."""

    rows: np.ndarray
    scores: np.ndarray  # margin vectors, with a column for every class of the whole table
    estimator: MarginClassifier
    fit_seconds: float


def out_of_fold(
    estimator: MarginClassifier,
    X: Any,
    labels: np.ndarray,
    splits: Iterable[Split],
    **per_row: np.ndarray | None,
) -> Iterator[Fold]:
    """Fit a clone of `estimator` for each split in turn, and score the rows that it held out.

    `X` must take an array of rows as an index. `per_row` holds arguments of `fit` with a value for
    each row, such as `sample_weight`. A split that would train on one class is skipped.
    """
    classes = targets.distinct_labels(labels)
    y = targets.encode_labels(labels, classes)
    costs = targets.as_costs(estimator.cost_matrix, len(classes))
    for train, held_out in splits:
        if len(present := np.unique(y[train])) < 2:
            continue
        fitted = clone(estimator)
        if costs is not None and len(present) < len(classes):
            among_present = costs[np.ix_(present, present)]
            fitted.cost_matrix = among_present if among_present.any() else None
        arguments = {name: values[train] for name, values in per_row.items() if values is not None}
        start = time.perf_counter()
        fitted.fit(X[train], labels[train], **arguments)
        seconds = time.perf_counter() - start
        columns = targets.encode_labels(fitted.classes_, classes)
        scores = _widened(fitted.margin_vectors(X[held_out]), columns, len(classes))
        yield Fold(held_out, scores, fitted, seconds)


def _widened(scores: np.ndarray, columns: np.ndarray, n_classes: int) -> np.ndarray:
    """Put the classes that a fold lacked far behind all others."""
    if len(columns) == n_classes:
        return scores
    wide = np.full((len(scores), n_classes), scores.min() - np.ptp(scores) - 1)
    wide[:, columns] = scores
    return wide - wide.mean(axis=1, keepdims=True)
