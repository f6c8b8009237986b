"""A model's answers on labelled rows, and the figures that follow from them."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import scipy.sparse as sp

from polymargin.datasets.dataset import Dataset
from polymargin.estimators.targets import encode_labels, warn_of_unknown_labels
from polymargin.validation.uncertainty import error_interval


def classify(
    estimator: Any, scores: np.ndarray, proba: bool
) -> tuple[np.ndarray, np.ndarray | None]:
    """What `predict` (as class positions) and `predict_proba` would give for these scores."""
    probabilities = estimator._probabilities(scores.copy()) if proba else None
    labels = estimator._labels(scores.copy())  # both of these may overwrite their argument
    return encode_labels(labels, estimator.classes_), probabilities


@dataclass(frozen=True)
class ClassResult:
    label: str
    rows: int
    recall: float | None  # None where there is nothing to divide by
    precision: float | None
    f1: float | None


@dataclass(frozen=True)
class Evaluation:
    """Classes are positions in `labels`: the model's, then any that only the data has."""

    labels: list[str]
    y: np.ndarray
    predicted: np.ndarray
    scores: np.ndarray
    probabilities: np.ndarray | None
    weights: np.ndarray
    costs: np.ndarray | None
    units: np.ndarray | None = None  # rows that are not independent share a number

    @classmethod
    def of(cls, estimator: Any, data: Dataset, scores: np.ndarray | None = None) -> Self:
        names = np.array([str(label) for label in estimator.classes_], dtype=object)
        y = encode_labels(data.labels, names if data.labels.dtype == object else estimator.classes_)
        warn_of_unknown_labels(data.labels, y)
        unknown, positions = np.unique(data.labels[y < 0].astype(str), return_inverse=True)
        y[y < 0] = len(names) + positions
        scores = estimator.margin_vectors(data.X) if scores is None else scores
        predicted, probabilities = classify(estimator, scores, estimator.loss_.is_smooth)
        weights = np.ones(len(y)) if data.weights is None else data.weights
        labels = [*names, *unknown.tolist()]
        return cls(labels, y, predicted, scores, probabilities, weights, estimator.costs_)

    @property
    def known(self) -> np.ndarray:
        """The rows whose class the model has. The others are errors, and stay out of the loss."""
        return np.flatnonzero(self.y < self.scores.shape[1])

    @property
    def commonest(self) -> int:
        """The best guess among the model's classes for one who sees no column."""
        n_classes = self.scores.shape[1]
        return int(np.bincount(self.y, self.weights, n_classes)[:n_classes].argmax())

    def error(self) -> float:
        return float(np.average(self.predicted != self.y, weights=self.weights))

    def log_loss(self) -> float | None:
        if self.probabilities is None:
            return None
        known = self.known
        return self._mean_over(known, -np.log(self.probabilities[known, self.y[known]]))

    def cost(self) -> float | None:
        if self.costs is None:
            return None
        known = self.known
        return self._mean_over(known, self.costs[self.y[known], self.predicted[known]])

    def _mean_over(self, rows: np.ndarray, values: np.ndarray) -> float | None:
        return _ratio(values @ self.weights[rows], self.weights[rows].sum())

    def summary(self) -> dict[str, Any]:
        return {
            "rows": len(self.y),
            "weighted": bool((self.weights != 1).any()),
            "error": self.error(),
            "error_interval": error_interval(self.predicted != self.y, self.weights, self.units),
            "baseline_error": float(np.average(self.y != self.commonest, weights=self.weights)),
            "log_loss": self.log_loss(),
            "cost": self.cost(),
        }

    def confusion(self) -> sp.csr_array:
        """The total weight at each [true, predicted]."""
        size = len(self.labels)
        return sp.coo_array((self.weights, (self.y, self.predicted)), shape=(size, size)).tocsr()

    def per_class(self) -> list[ClassResult]:
        confusion = self.confusion()
        rows = np.bincount(self.y, minlength=len(self.labels)).tolist()
        totals = confusion.diagonal(), confusion.sum(axis=1), confusion.sum(axis=0)
        return [
            ClassResult(
                label,
                n_rows,
                recall=_ratio(right, true),
                precision=_ratio(right, predicted),
                f1=_ratio(2 * right, true + predicted),
            )
            for label, n_rows, right, true, predicted in zip(
                self.labels, rows, *totals, strict=True
            )
        ]


def _ratio(part: float, whole: float) -> float | None:
    return float(part / whole) if whole else None


def percent(share: float | None) -> str:
    return "-" if share is None else f"{share:.1%}"
