"""Which columns a model leans on: how much worse it does when one is shuffled among the rows.

Unlike the gain of splits or the size of coefficients, this permutation importance gives nothing to
a column that only fits the training rows, however many levels it has.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp

from polymargin.features import Encoded, Matrix, Schema
from polymargin.report.evaluation import Evaluation
from polymargin.validation import log_losses

_MOST_SHOWN, _MOST_SHUFFLED = 15, 60
_MOST_ROWS, _MOST_SCORES = 2000, 2**17  # for each column; a short file is shuffled several times


@dataclass(frozen=True)
class Importance:
    position: int
    name: str
    share: float  # of the rise in loss over all columns
    added_error: float


def leading_columns(estimator: Any, evaluation: Evaluation, X: Encoded) -> list[Importance]:
    """The most important columns, or none if no shuffle does any harm."""
    rng, schema = np.random.default_rng(0), estimator.schema_
    rows = rng.permutation(evaluation.known[evaluation.weights[evaluation.known] > 0])
    if not len(rows):
        return []
    size = min(_MOST_ROWS, max(_MOST_SCORES // len(estimator.classes_), 200))
    rows = np.tile(rows[:size], max(size // len(rows), 1))
    y, weights, matrix = evaluation.y[rows], evaluation.weights[rows], X.matrix[rows]
    donors = matrix[rng.permutation(len(rows))]

    def loss_and_error(features: Matrix) -> np.ndarray:
        scores, loss = estimator.margin_vectors(Encoded(schema, features)), estimator.loss_
        losses = log_losses(loss, scores, y) if loss.is_smooth else loss.value(scores, y)
        return np.average([losses, estimator._top(scores, 1)[:, 0] != y], 1, weights)

    candidates = _candidates(estimator, matrix, evaluation.scores[rows]).tolist()
    shuffled = (_replaced(matrix, donors, *schema.starts[at : at + 2]) for at in candidates)
    rises, added_errors = (list(map(loss_and_error, shuffled)) - loss_and_error(matrix)).T
    if not (total := rises.clip(min=0).sum()):
        return []
    return [
        Importance(at, column_name(schema, at), max(rises[k], 0) / total, added_errors[k])
        for k in np.argsort(-rises, kind="stable")[:_MOST_SHOWN]
        for at in [candidates[k]]
    ]


def column_name(schema: Schema, position: int) -> str:
    """A column's name, or its index in a LIBSVM file."""
    first_index = schema.file.first_index
    return schema.name(position) if first_index is None else f"index {position + first_index}"


def _candidates(estimator: Any, matrix: Matrix, scores: np.ndarray) -> np.ndarray:
    """Of very many columns, choose those that the trees use or that move with the scores."""
    schema = estimator.schema_
    if schema.n_columns <= _MOST_SHUFFLED:
        return np.arange(schema.n_columns)
    if (merits := getattr(estimator, "feature_importances_", None)) is None:
        values = sp.csr_array(matrix, dtype=np.float64, copy=True)
        np.nan_to_num(values.data, copy=False)
        spreads = np.sqrt((values.power(2).mean(axis=0) - values.mean(axis=0) ** 2).clip(1e-300))
        covariances = np.linalg.norm(values.T @ (scores - scores.mean(axis=0)), axis=1)
        merits = np.maximum.reduceat(covariances / spreads, schema.starts[:-1])
    return np.argsort(-merits, kind="stable")[:_MOST_SHUFFLED]


def _replaced(matrix: Matrix, donors: Matrix, start: int, stop: int) -> Matrix:
    parts = [matrix[:, :start], donors[:, start:stop], matrix[:, stop:]]
    return sp.hstack(parts, format="csr") if sp.issparse(matrix) else np.hstack(parts)
