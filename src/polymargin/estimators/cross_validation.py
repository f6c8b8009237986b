"""Scoring rows with copies of an estimator that never saw them."""

import time
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone

from polymargin.estimators import targets
from polymargin.estimators.base import MarginClassifier
from polymargin.validation import Split
from polymargin.validation.conformal import matching_scale

_MATCHED_ROWS = 500


class Fold(NamedTuple):
    """The held-out rows of one split, and the estimator that was fitted on the others."""

    rows: np.ndarray
    scores: np.ndarray  # margin vectors, with a column for every class of the whole table
    estimator: MarginClassifier
    fit_seconds: float
    train: np.ndarray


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
        yield Fold(held_out, scores, fitted, seconds, train)


def keep_folds(
    estimator: MarginClassifier,
    folds: Sequence[Fold],
    X: Any,
    labels: np.ndarray,
    weights: np.ndarray | None = None,
    copies: np.ndarray | None = None,
) -> None:
    """Base the sets and abstention of `estimator`, fitted on all rows, on its folds' scores."""
    if not folds:
        return
    classes = targets.distinct_labels(labels)
    columns = targets.encode_labels(estimator.classes_, classes)
    scores = []
    for fold in folds:
        seen = X[np.random.default_rng(0).permutation(fold.train)[:_MATCHED_ROWS]]
        scale = matching_scale(fold.estimator.margin_vectors(seen), estimator.margin_vectors(seen))
        scores.append(scale * fold.scores[:, columns])
    rows = np.concatenate([fold.rows for fold in folds])
    estimator._keep_held_out(
        np.concatenate(scores),
        targets.encode_labels(labels[rows], estimator.classes_),
        *(None if values is None else values[rows] for values in (weights, copies)),
    )


def _widened(scores: np.ndarray, columns: np.ndarray, n_classes: int) -> np.ndarray:
    """Put the classes that a fold lacked far behind all others."""
    if len(columns) == n_classes:
        return scores
    wide = np.full((len(scores), n_classes), scores.min() - np.ptp(scores) - 1)
    wide[:, columns] = scores
    return wide - wide.mean(axis=1, keepdims=True)
