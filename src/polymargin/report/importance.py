"""Which features a model leans on."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp

_MOST_FEATURES = 15
_SHUFFLED_CELLS = 60_000  # rows x features: each cell costs one more prediction
_FEWEST_ROWS = 20


@dataclass(frozen=True)
class Importance:
    position: int
    name: str
    share: float


@dataclass(frozen=True)
class Ranking:
    measure: str
    features: list[Importance]


def leading_features(estimator: Any, X: Any) -> Ranking | None:
    """The most important features, by the best measure that this learner affords."""
    n_features = estimator.n_features_in_
    if hasattr(estimator, "feature_importances_"):
        measure, values = "the training gain of the splits on it", estimator.feature_importances_
    elif not sp.issparse(X.matrix) and n_features * _FEWEST_ROWS <= _SHUFFLED_CELLS:
        measure, values = "how far the scores move when it is shuffled", _by_shuffling(estimator, X)
    elif hasattr(estimator, "coef_") and estimator.coef_.shape[1] == n_features:
        measure, values = "its coefficients times its spread", _by_coefficients(estimator, X)
    else:
        return None
    leading = np.argsort(-values, kind="stable")[: min(_MOST_FEATURES, np.count_nonzero(values))]
    first_index = estimator.schema_.file.first_index  # of a LIBSVM file
    name = estimator.schema_.name if first_index is None else lambda at: f"index {at + first_index}"
    features = [Importance(at, name(at), values[at] / values.sum()) for at in leading.tolist()]
    return Ranking(measure, features) if features else None


def _by_shuffling(estimator: Any, X: Any) -> np.ndarray:
    rng, n_features = np.random.default_rng(0), estimator.n_features_in_
    rows = rng.permutation(X.shape[0])[: _SHUFFLED_CELLS // n_features]
    matrix = np.array(estimator.schema_.encode(X[rows]))

    def scores() -> np.ndarray:
        return estimator.model_.scores(matrix, estimator._threads)

    before, moves = scores(), []
    for column in matrix.T:
        column[:] = np.roll(column, 1)  # the rows are in random order
        moves.append(np.abs(scores() - before).mean())
        column[:] = np.roll(column, -1)
    return np.array(moves)


def _by_coefficients(estimator: Any, X: Any) -> np.ndarray:
    matrix = sp.csr_array(estimator.schema_.encode(X), dtype=np.float64, copy=True)
    np.nan_to_num(matrix.data, copy=False)
    variance = matrix.power(2).mean(axis=0) - matrix.mean(axis=0) ** 2
    return np.abs(estimator.coef_).mean(axis=0) * np.sqrt(variance.clip(min=0))
