"""Scoring rows with copies of an estimator that never saw them."""

import time
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone

from polymargin.estimators import targets
from polymargin.estimators.base import MarginClassifier
from polymargin.validation import Split
from polymargin.validation.conformal import MATCHED_ROWS, matching_scale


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
    y = targets.encode_labels(labels, targets.distinct_labels(labels))
    one_of_each, weights = np.unique(y, return_index=True)[1], per_row.pop("sample_weight", None)
    for train, held_out in splits:
        is_absent = np.bincount(y[train], minlength=len(one_of_each)) == 0
        if np.count_nonzero(~is_absent) < 2:
            continue
        # A row of weight zero keeps the column of a class that the fold lacks.
        rows = np.append(train, one_of_each[is_absent])
        own_weights = (np.arange(len(rows)) < len(train)) * (
            1.0 if weights is None else weights[rows]
        )
        arguments = {name: values[rows] for name, values in per_row.items() if values is not None}
        start = time.perf_counter()
        fitted = clone(estimator).fit(X[rows], labels[rows], own_weights, **arguments)
        seconds = time.perf_counter() - start
        yield Fold(held_out, fitted.margin_vectors(X[held_out]), fitted, seconds, train)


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
    scores = []
    for fold in folds:
        seen = X[np.random.default_rng(0).permutation(fold.train)[:MATCHED_ROWS]]
        scale = matching_scale(fold.estimator.margin_vectors(seen), estimator.margin_vectors(seen))
        scores.append(scale * fold.scores)
    rows = np.concatenate([fold.rows for fold in folds])
    estimator._keep_held_out(
        np.concatenate(scores),
        targets.encode_labels(labels[rows], estimator.classes_),
        *(None if values is None else values[rows] for values in (weights, copies)),
    )
