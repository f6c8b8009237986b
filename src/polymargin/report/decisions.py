"""What a model's decisions come to on labelled rows: its best few classes, sets and abstention."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np

from polymargin.report.evaluation import Evaluation

_TOPS = 1, 2, 3, 5, 10
_SHARES = 1.0, 0.9, 0.8, 0.7, 0.5, 0.25
_MAX_ERRORS = 0.01, 0.02, 0.05, 0.1
_COVERAGES = 0.9, 0.95, 0.99


@dataclass(frozen=True)
class RiskCurve:
    """The error among the surest rows, against their share. Equally sure rows stay together."""

    answered: np.ndarray
    error: np.ndarray

    def points(self) -> list[tuple[float, float]]:
        """A few (share, error) pairs for a table."""
        places = np.searchsorted(self.answered, np.array(_SHARES) - 1e-9)
        return [(self.answered[at], self.error[at]) for at in dict.fromkeys(places.tolist())]


def top_accuracies(estimator: Any, evaluation: Evaluation) -> dict[int, float]:
    """The share of rows whose class is among the best k, for each k that leaves some out."""
    is_label = estimator._top(evaluation.scores, max(_TOPS)) == evaluation.y[:, None]
    shares = np.average(is_label, axis=0, weights=evaluation.weights).cumsum()
    return {k: float(shares[k - 1]) for k in _TOPS if k < len(estimator.classes_)}


def risk_curve(estimator: Any, evaluation: Evaluation) -> RiskCurve:
    rows = np.flatnonzero(evaluation.weights)
    levels = np.unique(-estimator._confidence(evaluation.scores)[rows], return_inverse=True)[1]
    weights, is_wrong = evaluation.weights[rows], (evaluation.predicted != evaluation.y)[rows]
    answered, wrong = (np.bincount(levels, each).cumsum() for each in (weights, weights * is_wrong))
    return RiskCurve(answered / answered[-1], wrong / answered)


def abstentions(estimator: Any, evaluation: Evaluation) -> list[tuple[float, float, float | None]]:
    """For some values of `max_error`: the share of rows answered, and the error among them."""
    results, is_wrong = [], evaluation.predicted != evaluation.y
    for max_error in _MAX_ERRORS if estimator.held_out_ else ():
        with warnings.catch_warnings(action="ignore"):  # the table shows that none are answered
            weights = evaluation.weights * estimator._answers(evaluation.scores, max_error)
        error = float(np.average(is_wrong, weights=weights)) if weights.any() else None
        results.append((max_error, weights.sum() / evaluation.weights.sum(), error))
    return results


def prediction_sets(estimator: Any, evaluation: Evaluation) -> list[tuple[float, float, float]]:
    """For some values of `coverage`: the share of sets that hold the class, and their mean size."""
    results, shares, known = [], evaluation.weights / evaluation.weights.sum(), evaluation.known
    for coverage in _COVERAGES if estimator.held_out_ else ():
        with warnings.catch_warnings(action="ignore"):  # the table shows that the sets are full
            sets = estimator._sets(evaluation.scores, coverage)
        covered = shares[known] @ sets[known, evaluation.y[known]]
        results.append((coverage, covered, shares @ sets.sum(axis=1)))
    return results
