"""What the columns were like in training, so that prediction can tell when they have moved."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import scipy.sparse as sp

from polymargin.features.categories import Category
from polymargin.features.frames import Matrix
from polymargin.features.schema import Schema
from polymargin.storage import check_array, storable

_MOST_ROWS, _FEWEST_ROWS, _MOST_CELLS = 1000, 100, 2**16  # of the sample, so that it costs nothing
_TAIL = 0.01  # left out at each end of a range, so that an outlier does not stretch it
_ESTABLISHED = 10  # rows of a level


@storable
@dataclass(frozen=True)
class ColumnProfile:
    """A summary of `n_rows` training rows. Each array has one entry for each column."""

    n_rows: int
    ranges: np.ndarray  # the low and the high end of the usual values
    outside: np.ndarray  # the share of the rows beyond those
    unknown: np.ndarray  # the share of new rows that should be missing, or of an unseen level
    commonest: np.ndarray  # at least the share of the rows that have any one value
    is_open: np.ndarray  # whether it has rare levels, so that new ones are to be expected

    def __post_init__(self) -> None:
        check_array(self.ranges, "ranges", np.float64, (None, 2))
        check_array(self.is_open, "is_open", np.bool_, (len(self.ranges),))
        for shares in (self.outside, self.unknown, self.commonest):
            check_array(shares, "shares of rows", np.float64, self.is_open.shape)
            if not (0 < self.n_rows <= _MOST_ROWS and ((shares >= 0) & (shares <= 1)).all()):
                raise ValueError("shares of rows are out of range")

    @classmethod
    def of(cls, schema: Schema, X: Matrix) -> Self | None:
        """Summarise a table. A sparse matrix of counts has no columns worth watching."""
        if sp.issparse(X) and not schema.encoders:
            return None
        size = min(max(_MOST_CELLS // schema.n_columns, _FEWEST_ROWS), _MOST_ROWS, X.shape[0])
        sample = X[np.random.default_rng(0).choice(X.shape[0], size, replace=False, shuffle=False)]
        values = np.sort(column_values(schema, sample).T)  # which puts NaN last
        n_present = size - np.isnan(values).sum(axis=1)
        tails = (_TAIL * n_present).astype(np.intp)
        ends = np.column_stack([tails, n_present - 1 - tails])
        ranges = np.nan_to_num(np.take_along_axis(values, ends, axis=1)).astype(np.float64)
        unknown, is_open = 1 - n_present / size, np.zeros(schema.n_columns, bool)
        for position in schema.levels:
            if schema.n_levels[first := schema.starts[position]]:
                codes = _dense(X[:, first : first + 1])
                counts = np.bincount(codes[~np.isnan(codes)].astype(np.intp))
                # Good-Turing: new levels are as common as those that were seen once.
                unknown[position] += (counts == 1).sum() / len(codes)
                is_open[position] = (
                    counts.min(initial=_ESTABLISHED, where=counts > 0) < _ESTABLISHED
                )
        outside = is_outside(values.T, ranges).mean(axis=0)
        medians = np.take_along_axis(values, n_present[:, None] // 2, axis=1)
        commonest = (values == medians).mean(axis=1).clip(min=0.5)  # a majority holds the median
        return cls(size, ranges, outside, unknown.clip(0, 1), commonest, is_open)


def column_values(schema: Schema, X: Matrix) -> np.ndarray:
    """Return each column's first feature: NaN for a gap, a new level or text of no known word."""
    if not schema.encoders:
        return _dense(X)
    values = _dense(X[:, schema.starts[:-1]])
    for position, encoder in schema.encoders.items():
        if isinstance(encoder, Category) and encoder.unseen_position is not None:
            values[values[:, position] == encoder.unseen_position, position] = np.nan
    for ngrams in schema.texts:
        position = np.searchsorted(schema.starts, ngrams.start - 1)
        values[:, position] = np.where(X[:, ngrams].sum(axis=1), 0, np.nan)
    return values


def is_outside(values: np.ndarray, ranges: np.ndarray) -> np.ndarray:
    return (values < ranges[:, 0]) | (values > ranges[:, 1])


def _dense(X: Matrix) -> np.ndarray:
    return X if isinstance(X, np.ndarray) else X.toarray()
