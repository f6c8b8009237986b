"""The training rows as solvers see them: something that returns sums."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from polymargin.features import Matrix
from polymargin.linear.chunk import Chunk
from polymargin.linear.products import RowMatrix, as_row_matrix, transposed
from polymargin.runtime.threads import run_tasks, slices

_CHUNK_SCORES = 2**17  # a chunk's scores and their derivatives should stay near the cache
_CHUNK_VALUES = 2**20
_VALUES_PER_FEATURE = 12  # with fewer, adding up the chunks' results would be most of the work


class ChunkedRows(ABC):
    """Chunks, wherever they are kept. Smooth losses are minimised through `total` alone."""

    @abstractmethod
    def total(self, method: Callable[..., Any], *arguments: Any) -> Any:
        """Return the sum of `method(chunk, *arguments)` over the chunks, in a fixed order."""

    @cached_property
    def sizes(self) -> np.ndarray:
        """The number of rows, the number of stored values and the total weight."""
        return self.total(Chunk.sizes)

    @cached_property
    def _squares(self) -> np.ndarray:
        moments = self.total(Chunk.second_moments) / self.sizes[2]
        return np.where(moments > 0, moments, 1.0)

    @property
    def mean_squares(self) -> np.ndarray:
        """Each feature's weighted mean square, of shape (d, 1); 1 for a feature of zeros."""
        return self._squares[0]

    @property
    def typical_squares(self) -> np.ndarray:
        """The same without the far rows."""
        return self._squares[1]


class LocalRows(ChunkedRows):
    """Rows in this process, which coordinate methods can also visit one at a time."""

    def __init__(
        self, X: Matrix, y: np.ndarray, weights: np.ndarray, n_classes: int, threads: int
    ) -> None:
        self.X, self.y, self.weights, self.threads = X, y, weights, threads
        self.n_classes, (n_rows, n_features) = n_classes, X.shape
        wanted = max(n_rows * n_classes / _CHUNK_SCORES, min(X.size / _CHUNK_VALUES, 8))
        affordable = X.size / (_VALUES_PER_FEATURE * n_features)
        # A power of two, so that threads get equal shares whatever their number.
        doublings = min(np.ceil(np.log2(wanted)), np.floor(np.log2(max(affordable, 1))))
        self.slices = slices(n_rows, -(-n_rows // 2 ** max(int(doublings), 0)))
        self.chunks = [
            Chunk(_view(X, rows), y[rows], weights[rows], n_classes) for rows in self.slices
        ]

    def total(self, method: Callable[..., Any], *arguments: Any) -> Any:
        total = None
        # A few chunks for each thread at a time, so that few partial results are held.
        for batch in slices(len(self.chunks), 8 * self.threads):
            for part in run_tasks(
                lambda s: method(s, *arguments), self.chunks[batch], self.threads
            ):
                if total is None:
                    total = part
                else:
                    total += part
        return total

    def sample(self, stride: int) -> "LocalRows":
        """Return every so many rows, weighted to keep each class's total."""
        by_class = np.argsort(self.y.astype(np.int16), kind="stable")
        is_kept = np.diff(self.y[by_class], prepend=-1) != 0
        is_kept[::stride] = True
        kept = by_class[is_kept]
        y, weights = self.y[kept], self.weights[kept]
        weights *= np.bincount(self.y, self.weights)[y] / np.bincount(y, weights)[y]
        return LocalRows(self.X[kept], y, weights, self.n_classes, self.threads)

    @cached_property
    def transpose(self) -> RowMatrix:
        """The rows of X'."""
        return as_row_matrix(transposed(self.X))


def _view(X: Matrix, rows: slice) -> Matrix:
    """Return `X[rows]` without the copy that SciPy would make."""
    if isinstance(X, np.ndarray):
        return X[rows]
    starts = X.indptr[rows.start : rows.stop + 1]
    stored = slice(starts[0], starts[-1])
    parts = X.data[stored], X.indices[stored], starts - starts[0]
    return type(X)(parts, (rows.stop - rows.start, X.shape[1]))
