"""Which classes a model takes for which."""

from dataclasses import dataclass

import numpy as np

from polymargin.report.evaluation import Evaluation

_MOST_CLASSES = 26  # a larger table does not fit a page
_MOST_PAIRS = 10


@dataclass(frozen=True)
class ConfusionTable:
    labels: list[str]
    counts: np.ndarray  # [true, predicted]
    shares: np.ndarray  # of each true class's rows
    is_complete: bool


@dataclass(frozen=True)
class Pair:
    label: str
    predicted: str
    count: float
    share: float  # of the true class's rows


def confusion_table(evaluation: Evaluation) -> ConfusionTable:
    """The confusion matrix or, among many classes, its part that holds the most confused pairs."""
    matrix, n_classes = evaluation.confusion(), len(evaluation.labels)
    chosen = np.arange(n_classes)
    if n_classes > _MOST_CLASSES:
        true, predicted, _ = _mistakes(evaluation)
        by_confusion = dict.fromkeys(np.column_stack([true, predicted]).ravel().tolist())
        chosen = np.array(sorted(list(by_confusion)[:_MOST_CLASSES]), np.intp)
    counts = matrix[chosen][:, chosen].toarray()
    totals = matrix.sum(axis=1)[chosen, None]
    shares = counts / np.where(totals > 0, totals, 1)
    labels = [evaluation.labels[position] for position in chosen]
    return ConfusionTable(labels, counts, shares, is_complete=len(chosen) == n_classes)


def confused_pairs(evaluation: Evaluation) -> list[Pair]:
    totals, labels = np.bincount(evaluation.y, evaluation.weights), evaluation.labels
    leading = (part[:_MOST_PAIRS] for part in _mistakes(evaluation))
    return [
        Pair(labels[true], labels[predicted], count, count / totals[true])
        for true, predicted, count in zip(*leading, strict=True)
    ]


def _mistakes(evaluation: Evaluation) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The true class, predicted class and weight of each kind of mistake, most frequent first."""
    cells = evaluation.confusion().tocoo()
    wrong = np.flatnonzero((cells.row != cells.col) & (cells.data > 0))
    order = wrong[np.argsort(-cells.data[wrong], kind="stable")]
    return cells.row[order], cells.col[order], cells.data[order]
