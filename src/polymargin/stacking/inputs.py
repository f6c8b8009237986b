"""What a linear machine reads of the encoded matrix: n-grams, an embedding, or categories."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from polymargin.features import Matrix
from polymargin.linear.products import RowMatrix, as_row_matrix
from polymargin.storage import check_array, check_indices, storable

_FARTHEST = 10.0  # standard deviations, so that one wild value cannot decide a row


class StageRows(NamedTuple):
    """An encoded matrix, with all features but the n-grams as a dense array."""

    X: Matrix
    dense: np.ndarray
    places: np.ndarray  # of each feature in `dense`; -1 for an n-gram

    @classmethod
    def of(cls, X: Matrix, places: np.ndarray, n_dense: int) -> "StageRows":
        if isinstance(X, np.ndarray):
            return cls(X, X if n_dense == len(places) else X[:, places >= 0], places)
        dense = np.zeros((X.shape[0], n_dense), X.dtype)
        entries = np.flatnonzero((places >= 0).take(X.indices))
        rows = X.indptr.searchsorted(entries, side="right") - 1
        dense[rows, places[X.indices[entries]]] = X.data[entries]
        return cls(X, dense, places)

    def take(self, features: Any) -> np.ndarray:
        return self.dense[:, self.places[features]]

    def codes(self, features: Any) -> np.ndarray:
        """Number the levels of categories from 1, with 0 for a missing or unseen one."""
        return np.fmax(self.take(features) + 1, 0).astype(np.intp)


def places_of(is_dense: np.ndarray) -> np.ndarray:
    """Return `StageRows.places` for a mask of the features that are not n-grams."""
    return np.where(is_dense, is_dense.cumsum() - 1, -1)


@storable
@dataclass(frozen=True)
class NgramInputs:
    """The first `width` n-grams of a text column, which are its most useful."""

    start: int
    width: int

    @property
    def features(self) -> np.ndarray:
        return np.arange(self.start, self.start + self.width)

    def matrix(self, rows: StageRows) -> RowMatrix:
        X, stop = rows.X, self.start + self.width
        if isinstance(X, np.ndarray):
            return as_row_matrix(np.ascontiguousarray(X[:, self.start : stop], np.float32))
        indices = (X.indices - self.start).astype(np.uint32)  # those below wrap around
        is_own = indices < self.width
        starts = X.indptr - np.flatnonzero(~is_own).searchsorted(X.indptr)
        return RowMatrix(X.data[is_own].astype(np.float32, copy=False), indices[is_own], starts)


@storable
@dataclass(frozen=True)
class VectorInputs:
    """An embedding, standardised and scaled to a length of about one. A gap reads as the mean."""

    start: int
    means: np.ndarray
    scales: np.ndarray

    def __post_init__(self) -> None:
        check_array(self.means, "means", np.float64, (None,))
        check_array(self.scales, "scales", np.float64, self.means.shape)

    @classmethod
    def learn(cls, rows: StageRows, block: slice) -> Self:
        values = rows.take(block)[:: len(rows.dense) // 20_000 + 1].astype(np.float64)
        known = np.maximum((~np.isnan(values)).sum(axis=0), 1)
        means = np.nansum(values, axis=0) / known
        squares = np.nansum((values - means) ** 2, axis=0) / known
        varies = squares > 1e-24 * means**2
        return cls(block.start, means, varies / np.sqrt(np.where(varies, squares, 1) * len(means)))

    @property
    def width(self) -> int:
        return len(self.means)

    @property
    def features(self) -> np.ndarray:
        return np.arange(self.start, self.start + self.width)

    @property
    def limit(self) -> float:
        return _FARTHEST / self.width**0.5

    def matrix(self, rows: StageRows) -> RowMatrix:
        first = rows.places[self.start]
        values = np.empty((len(rows.dense), self.width), np.float32)
        for start in range(0, len(values), 4096):  # float64 only in small pieces
            part = rows.dense[start : start + 4096, first : first + self.width] - self.means
            part = (part * self.scales).clip(-self.limit, self.limit)
            values[start : start + 4096] = np.where(np.isnan(part), 0, part)
        return as_row_matrix(values)


@storable
@dataclass(frozen=True)
class LevelInputs:
    """Indicators of the levels of categories, scaled by how much each category tells.

    Code c of category k is the input `positions[starts[k] + c]`. Input 0 is always zero, and
    stands for the levels too rare to keep.
    """

    features: np.ndarray
    scales: np.ndarray
    starts: np.ndarray
    positions: np.ndarray

    def __post_init__(self) -> None:
        check_array(self.features, "features", np.int64, (None,))
        check_array(self.scales, "scales", np.float32, self.features.shape)
        check_array(self.starts, "starts", np.int64, (len(self.features) + 1,))
        check_array(self.positions, "positions", np.uint32, (self.starts[-1],))
        check_indices(self.starts, "a start", len(self.positions) + 1)

    @classmethod
    def learn(cls, features: np.ndarray, scales: np.ndarray, counts: list, most: int) -> Self:
        """Keep at most so many levels, by `counts` of the rows of each code of each category."""
        starts, joined = np.cumsum([0, *map(len, counts)]), np.concatenate(counts)
        kept = np.argsort(-joined, kind="stable")[: min(most, np.count_nonzero(joined))]
        positions = np.zeros(len(joined), np.uint32)
        positions[kept] = 1 + np.arange(len(kept))
        return cls(features, scales.astype(np.float32), starts, positions)

    @property
    def width(self) -> int:
        return int(self.positions.max(initial=0)) + 1

    def matrix(self, rows: StageRows) -> RowMatrix:
        indices = self.positions[rows.codes(self.features) + self.starts[:-1]]
        starts = np.arange(len(indices) + 1) * len(self.features)
        return RowMatrix((self.scales * (indices > 0)).ravel(), indices.ravel(), starts)


Inputs = NgramInputs | VectorInputs | LevelInputs


def sources_of(inputs: Inputs) -> np.ndarray:
    """Return one feature of each column that is read."""
    return inputs.features if isinstance(inputs, LevelInputs) else np.array([inputs.start])
