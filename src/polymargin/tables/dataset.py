"""Labelled rows, ready for an estimator."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import polars as pl


@dataclass(frozen=True)
class Dataset:
    source: str
    X: Any  # a Polars frame, an array or a sparse matrix
    labels: np.ndarray
    weights: np.ndarray | None
    rows: np.ndarray  # where each row stands in its file

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def is_table(self) -> bool:
        return isinstance(self.X, pl.DataFrame)

    @property
    def classes(self) -> list[str]:
        """The names of the classes, in the order that an estimator gives them."""
        return [str(label) for label in sorted(set(self.labels.tolist()))]

    def take(self, positions: np.ndarray) -> Self:
        return replace(
            self,
            X=self.X[positions],
            labels=self.labels[positions],
            weights=None if self.weights is None else self.weights[positions],
            rows=self.rows[positions],
        )
