"""What the commands that write one line for each row share."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import polars as pl

from polymargin.datasets.drift import Drift
from polymargin.datasets.scoring import feature_blocks
from polymargin.features import Encoded
from polymargin.tables.options import ReadOptions
from polymargin.tables.spelling import quote
from polymargin.tables.table import Table


def model_blocks(
    estimator: Any, path: str, options: ReadOptions, others: Sequence[str], most_rows: int
) -> Iterator[tuple[Encoded, Table]]:
    """Yield a file's features and cells in blocks, and at its end note the columns that moved."""
    drift = Drift(estimator.schema_, estimator.profile_, options)
    for X, table in feature_blocks(path, estimator.schema_, options, others):
        drift.add(X.matrix, table)
        for start in range(0, len(table) or 1, most_rows):
            rows = slice(start, start + most_rows)
            yield X[rows], table.take(rows)
    drift.note()


def label_series(labels: np.ndarray) -> pl.Series:
    """Whole numbers stay numbers in Parquet and xlsx. Other labels become text."""
    if labels.dtype.kind in "iu":
        return pl.Series(labels.tolist())
    return pl.Series(list(map(str, labels)), dtype=pl.String)


def with_kept_columns(results: pl.DataFrame, table: Table, keep: Sequence[str]) -> pl.DataFrame:
    """Put the columns `keep` of the same rows in front of `results`."""
    kept = {
        table.header[at]: table.frame[:, at]
        if table.frame.dtypes[at].is_numeric()
        else table.text(at)
        for at in table.locate(keep)
    }
    for name in kept.keys() & results.columns:
        raise ValueError(f"Cannot keep the column {quote(name)}: the output has one of that name.")
    return pl.DataFrame([*(values.alias(name) for name, values in kept.items()), *results])
