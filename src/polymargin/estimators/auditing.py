"""Finding the rows of a table whose labels are probably wrong."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.base import clone

from polymargin.estimators.base import MarginClassifier
from polymargin.estimators.boost import MarginBoostClassifier
from polymargin.estimators.cross_validation import out_of_fold
from polymargin.features import Encoded
from polymargin.validation.mislabels import chances_of_error

_FOLDS = 2, 3  # of the two passes, which cost less than five folds and rank wrong labels better
_STRETCHES = 12
_PROBABLE = 0.5
_WEIGHT_OF_SUSPECTS = 0.01  # not 0, which could take a whole class out of training


@dataclass(frozen=True)
class Audit:
    """What `audit` found. The arrays other than `rows` have one entry for each row of the table.

    Attributes
    ----------
    rows : the positions of the rows that are probably mislabelled, worst first.
    likeliest : the label that models which never saw the row find likeliest.
    doubt : the estimated chance that the given label is wrong. A row that cannot be judged, such
        as the only one of its class, has 0.
    """

    rows: np.ndarray
    likeliest: np.ndarray
    doubt: np.ndarray


def audit(
    X: Any,
    y: Any,
    estimator: MarginClassifier | None = None,
    *,
    groups: Any = None,
    time: Any = None,
) -> Audit:
    """Find the rows whose label is more likely wrong than right, from out-of-fold margins.

    Clones of `estimator`, by default the booster, score the rows that they were not trained on,
    and then again with the first pass's suspects all but left out. Its costs and class weights are
    ignored. `groups` and `time` keep related rows in one fold, as in `fit`.
    """
    if not isinstance(estimator, MarginClassifier | None):
        raise TypeError(f"Expected a polymargin estimator; got a {type(estimator).__name__}.")
    judge = clone(MarginBoostClassifier() if estimator is None else estimator)
    judge.cost_matrix = judge.class_weight = None
    data = judge._training_set(X, y, None, groups=groups, time=time)
    rows, splitter = Encoded(data.task.schema, data.X), data.splitter
    if splitter.times is not None:  # hindsight is fair here, so stretches of time act as groups
        splitter = replace(splitter, times=None, groups=splitter.folds(_STRETCHES, seed=0) + 1)

    logits, doubt = np.zeros((len(data.y), len(data.task.classes))), np.zeros(len(data.y))
    n_scores = np.zeros(len(data.y), np.intp)
    steering = {"groups": data.groups, "time": data.times}
    for seed, n_folds in enumerate(_FOLDS):
        weights = np.where(doubt > _PROBABLE, _WEIGHT_OF_SUSPECTS, 1.0)
        splits = splitter.splits(n_folds, seed)
        for fold in out_of_fold(judge, rows, data.y, splits, sample_weight=weights, **steering):
            logits[fold.rows] += _logits(fold.estimator, fold.scores)
            n_scores[fold.rows] += 1
        if not len(scored := np.flatnonzero(n_scores)):
            raise ValueError(
                "There are too few rows or groups to score any without training on it."
            )
        means = logits[scored] / n_scores[scored, None]
        doubt[scored] = chances_of_error(means, data.y[scored], splitter.units[scored])

    likeliest = np.where(n_scores, logits.argmax(axis=1), data.y)
    suspects = np.flatnonzero((doubt > _PROBABLE) & (likeliest != data.y))
    worst_first = suspects[np.argsort(-doubt[suspects], kind="stable")]
    return Audit(worst_first, data.task.classes[likeliest], doubt)


def _logits(estimator: MarginClassifier, scores: np.ndarray) -> np.ndarray:
    return np.log(estimator._probabilities(scores)) if estimator.loss_.is_smooth else scores
