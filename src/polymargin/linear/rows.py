"""The training rows as solvers see them: something that returns sums."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from polymargin.features import Matrix
from polymargin.linear.lines import Lines, lines_of, transposed
from polymargin.linear.shard import Shard
from polymargin.runtime.threads import run_tasks, slices

_SHARD_SCORES = 2**17  # a shard's scores and their derivatives should stay near the cache
_SHARD_VALUES = 2**20
_VALUES_PER_FEATURE = 12  # with fewer, adding up the shards' results would be most of the work


class Rows(ABC):
    """Shards, wherever they are kept. Smooth losses are minimised through `total` alone."""

    @abstractmethod
    def total(self, method: Callable[..., Any], *arguments: Any) -> Any:
        """Return the sum of `method(shard, *arguments)` over the shards, in a fixed order."""

    @cached_property
    def sizes(self) -> np.ndarray:
        """The number of rows, the number of stored values and the total weight."""
        return self.total(Shard.sizes)

    @cached_property
    def mean_squares(self) -> np.ndarray:
        """Each column's weighted mean square, of shape (d, 1); 1 for a column of zeros."""
        moments = self.total(Shard.second_moments) / self.sizes[2]
        return np.where(moments > 0, moments, 1.0)


class LocalRows(Rows):
    """Rows in this process, which coordinate methods can also visit one at a time."""

    def __init__(
        self, X: Matrix, y: np.ndarray, weights: np.ndarray, n_classes: int, threads: int
    ) -> None:
        self.X, self.y, self.weights, self.threads = X, y, weights, threads
        self.n_classes, (n_rows, n_features) = n_classes, X.shape
        wanted = max(n_rows * n_classes / _SHARD_SCORES, min(X.size / _SHARD_VALUES, 8))
        affordable = X.size / (_VALUES_PER_FEATURE * n_features)
        # A power of two, so that threads get equal shares whatever their number.
        doublings = min(np.ceil(np.log2(wanted)), np.floor(np.log2(max(affordable, 1))))
        self.blocks = slices(n_rows, -(-n_rows // 2 ** max(int(doublings), 0)))
        self.shards = [
            Shard(_view(X, rows), y[rows], weights[rows], n_classes) for rows in self.blocks
        ]

    def total(self, method: Callable[..., Any], *arguments: Any) -> Any:
        total = None
        # A few shards for each thread at a time, so that few partial results are held.
        for batch in slices(len(self.shards), 8 * self.threads):
            for part in run_tasks(
                lambda s: method(s, *arguments), self.shards[batch], self.threads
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
    def columns(self) -> Lines:
        """The rows of X'."""
        return lines_of(transposed(self.X))


def _view(X: Matrix, rows: slice) -> Matrix:
    """Return `X[rows]` without the copy that SciPy would make."""
    if isinstance(X, np.ndarray):
        return X[rows]
    starts = X.indptr[rows.start : rows.stop + 1]
    stored = slice(starts[0], starts[-1])
    parts = X.data[stored], X.indices[stored], starts - starts[0]
    return type(X)(parts, (rows.stop - rows.start, X.shape[1]))
