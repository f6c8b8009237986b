"""Whether a model is right as often as its probabilities say."""

from dataclasses import dataclass

import numpy as np

from polymargin.report.evaluation import Evaluation

_BINS = 10


@dataclass(frozen=True)
class Calibration:
    """Rows grouped by their highest probability, in bins of equal width that are not empty."""

    confidence: np.ndarray
    accuracy: np.ndarray
    share: np.ndarray  # of all rows

    @property
    def error(self) -> float:
        """The expected calibration error."""
        return float(np.abs(self.confidence - self.accuracy) @ self.share)


def calibrate(evaluation: Evaluation) -> Calibration | None:
    if evaluation.probabilities is None:
        return None
    confidence = evaluation.probabilities.max(axis=1)
    right = evaluation.probabilities.argmax(axis=1) == evaluation.y
    bins = np.minimum((confidence * _BINS).astype(np.intp), _BINS - 1)
    totals = np.bincount(bins, evaluation.weights)
    filled = totals > 0

    def means(values: np.ndarray) -> np.ndarray:
        return np.bincount(bins, evaluation.weights * values)[filled] / totals[filled]

    return Calibration(means(confidence), means(right), totals[filled] / totals.sum())
