"""Labelled rows, ready for an estimator."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from polymargin.features import Encoded
from polymargin.tables.table import Table


@dataclass(frozen=True)
class Dataset:
    source: str
    X: Encoded
    labels: np.ndarray
    weights: np.ndarray | None
    rows: np.ndarray  # where each row stands in its file
    table: Table | None = None  # the cells of the whole file, as written; none for LIBSVM
    groups: np.ndarray | None = None
    times: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def classes(self) -> list[str]:
        """The names of the classes, in the order that an estimator gives them."""
        return [str(label) for label in sorted(set(self.labels.tolist()))]

    def take(self, positions: np.ndarray) -> Self:
        names = "X", "labels", "weights", "rows", "groups", "times"
        parts: dict[str, Any] = {name: getattr(self, name) for name in names}
        return replace(
            self, **{n: part[positions] for n, part in parts.items() if part is not None}
        )

    def written(self, column: str, positions: np.ndarray) -> list[str | None]:
        """Return some rows' cells in one column, as the file has them."""
        if self.table is None or not self.table.has(column):
            return [None] * len(positions)
        places = np.searchsorted(self.table.rows.to_numpy(), self.rows[positions])
        return self.table.text(self.table.locate([column])[0]).gather(places).to_list()
