"""A matrix without categories or gaps, for learners that need plain numbers."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import scipy.sparse as sp

from polymargin.features.schema import Matrix, Schema
from polymargin.storage import check_array, check_indices, storable

_SPARSE_SHARE = 1 / 8  # with fewer values than this, sparse rows are the faster
_LARGEST_VALUE = 1e100  # sums of squares must stay finite


def _stored(X: Matrix) -> np.ndarray:
    return X if isinstance(X, np.ndarray) else X.data


def _with_stored(X: Matrix, values: np.ndarray) -> Matrix:
    if isinstance(X, np.ndarray):
        return values
    return sp.csr_array((values, X.indices, X.indptr), X.shape)


def _by_column(X: Matrix, per_column: np.ndarray) -> np.ndarray:
    """Line up one number for each column with the stored values."""
    return per_column if isinstance(X, np.ndarray) else per_column[X.indices]


def present_sums(X: Matrix, weights: np.ndarray) -> np.ndarray:
    """Return, as (2, d), each column's weighted sum and the weight of its missing cells.

    These add up across blocks of rows.
    """
    values = _stored(X)
    if values.dtype == np.float64 and values.size:
        extremes = np.fmin.reduce(values, axis=None), np.fmax.reduce(values, axis=None)
        if np.abs(extremes).max() > _LARGEST_VALUE:
            raise ValueError(f"X has values beyond {_LARGEST_VALUE:g}; rescale them.")
    missing = np.isnan(values)
    if not missing.any():
        return np.array([weights @ X, np.zeros(X.shape[1])])
    return np.array([weights @ _with_stored(X, a) for a in (np.where(missing, 0, values), missing)])


def in_faster_layout(X: Matrix) -> Matrix:
    """Choose dense or sparse by the share of zeros, so that the input's format changes nothing."""
    n_values = np.count_nonzero(X != 0) if isinstance(X, np.ndarray) else X.nnz
    if n_values < _SPARSE_SHARE * X.shape[0] * X.shape[1]:
        return sp.csr_array(X)
    return X if isinstance(X, np.ndarray) else X.toarray()


@storable
@dataclass(frozen=True)
class Design:
    """Turns each feature into columns, in order.

    A number is one column, with `fills` (the training mean) in place of missing values. A category
    is one indicator for each level, then one for missing and unseen values.
    """

    n_levels: np.ndarray  # of each feature; 0 for numbers
    fills: np.ndarray

    def __post_init__(self) -> None:
        check_array(self.n_levels, "n_levels", np.int64, (None,))
        check_indices(self.n_levels, "n_levels", 2**31)
        check_array(self.fills, "fills", np.float64, self.n_levels.shape)

    @classmethod
    def learn(cls, X: Matrix, weights: np.ndarray, schema: Schema) -> Self:
        """Find the weighted mean of each column's present values."""
        return cls.from_sums(present_sums(X, weights), weights.sum(), schema)

    @classmethod
    def from_sums(cls, sums: np.ndarray, total_weight: float, schema: Schema) -> Self:
        """Build the design from `present_sums`. A column with no values is filled with 0."""
        present = total_weight - sums[1]
        fills = sums[0] / np.where(present > 0, present, np.inf)
        return cls(schema.n_levels.astype(np.int64), fills)

    @cached_property
    def starts(self) -> np.ndarray:
        """Feature f has the columns `starts[f]:starts[f + 1]`."""
        return np.concatenate([[0], np.cumsum(self.n_levels + 1)])

    @property
    def width(self) -> int:
        """The number of columns."""
        return int(self.starts[-1])

    @property
    def is_indicator(self) -> np.ndarray:
        """Whether each column belongs to a category."""
        return np.repeat(self.n_levels > 0, self.n_levels + 1)

    def names(self, schema: Schema) -> list[str]:
        """Name the columns, as in "age", "island=Dream" and "island=(missing)"."""
        names = []
        for position in range(schema.n_features):
            name, levels = schema.name(position), schema.levels.get(position)
            names += [f"{name}={level}" for level in [*levels, "(missing)"]] if levels else [name]
        return names

    def transform(self, X: Matrix) -> Matrix:
        """Return the columns, which may be `X` itself."""
        values = _stored(X)
        missing = np.isnan(values)
        if missing.any():
            fills = np.where(self.n_levels > 0, self.n_levels, self.fills)
            X = _with_stored(X, np.where(missing, _by_column(X, fills), values))
        if self.width == X.shape[1]:
            return X
        is_category = self.n_levels > 0
        columns = self.starts[:-1] + np.where(is_category, X, 0).astype(np.intp)
        values = np.where(is_category, 1.0, X)
        row_starts = np.arange(len(X) + 1) * X.shape[1]
        rows = sp.csr_array((values.ravel(), columns.ravel(), row_starts), (len(X), self.width))
        rows.eliminate_zeros()
        return rows


@storable
@dataclass(frozen=True)
class Scaling:
    """(x - centres) / scales, for each column of a design."""

    centres: np.ndarray
    scales: np.ndarray

    def __post_init__(self) -> None:
        check_array(self.centres, "centres", np.float64, (None,))
        check_array(self.scales, "scales", np.float64, self.centres.shape)
        if not (self.scales > 0).all():
            raise ValueError("scales must be positive")

    @classmethod
    def learn(cls, X: Matrix, weights: np.ndarray, centre: bool, scaled: np.ndarray) -> Self:
        """Centre on the weighted means, and divide the `scaled` columns by their deviation.

        Sparse columns are centred only if they are mostly filled, so they stay sparse.
        """
        shares = weights / weights.sum()
        means = shares @ X
        centred = np.full(len(means), centre)
        if centre and not isinstance(X, np.ndarray):
            centred = np.bincount(X.indices, minlength=len(means)) > X.shape[0] / 2
        variances = column_variances(X, shares) if scaled.any() else np.zeros(len(means))
        return cls.from_moments(means, variances, centred, scaled)

    @classmethod
    def from_moments(
        cls, means: np.ndarray, variances: np.ndarray, centred: np.ndarray, scaled: np.ndarray
    ) -> Self:
        """Centre the `centred` columns, and divide those `scaled` columns that vary."""
        deviations = np.sqrt(variances)
        varies = deviations > 1e-13 * np.abs(means)  # less than that is rounding
        return cls(np.where(centred, means, 0.0), np.where(scaled & varies, deviations, 1.0))

    def apply(self, X: Matrix, leading_ones: int = 0) -> Matrix:
        """Return the scaled rows in float64, after that many columns of ones."""
        n_rows, width = X.shape
        is_scaled = (self.scales != 1).any()
        if isinstance(X, np.ndarray):
            result = np.empty((n_rows, leading_ones + width))
            result[:, :leading_ones] = 1
            np.subtract(X, self.centres, out=result[:, leading_ones:])
            if is_scaled:
                result[:, leading_ones:] /= self.scales
            return result
        X = X.astype(np.float64, copy=False)
        if self.centres.any():
            X = X - sp.csr_array(np.ones((n_rows, 1))) @ sp.csr_array(self.centres[None])
        if is_scaled:
            X = _with_stored(X, X.data / self.scales[X.indices])
        if not leading_ones:
            return X
        return sp.hstack([sp.csr_array(np.ones((n_rows, leading_ones))), X], format="csr")


def column_variances(X: Matrix, shares: np.ndarray) -> np.ndarray:
    """Return each column's variance under row weights that sum to one."""
    means = shares @ X
    squares = _stored(X) - _by_column(X, means)
    squares *= squares
    variances = shares @ _with_stored(X, squares)
    if not isinstance(X, np.ndarray):
        has_zeros = np.bincount(X.indices, minlength=len(means)) < X.shape[0]
        share_stored = shares @ _with_stored(X, np.ones(X.nnz))
        variances += has_zeros * (1 - share_stored).clip(0) * means**2
    return variances
