"""Plain numbers for the linear and kernel machines: no categories, gaps or outliers.

They make up the *design matrix*, whose own columns are the *regressors*.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp

from polymargin.features import Matrix
from polymargin.storage import check_array, check_indices, storable

NO_LIMIT = 1e300
_SPARSE_SHARE = 1 / 8  # with fewer values than this, sparse rows are the faster


def dense(X: Matrix) -> np.ndarray:
    """Return `X` as an array, which may be `X` itself."""
    return X if isinstance(X, np.ndarray) else X.toarray()


def stored(X: Matrix) -> np.ndarray:
    """Return the values that `X` stores."""
    return X if isinstance(X, np.ndarray) else X.data


def with_stored(X: Matrix, values: np.ndarray) -> Matrix:
    """Return a matrix like `X` that stores `values`."""
    if isinstance(X, np.ndarray):
        return values
    return sp.csr_array((values, X.indices, X.indptr), X.shape)


def positions(X: Matrix) -> Any:
    """Return the index that lines up one number for each feature with the stored values."""
    return slice(None) if isinstance(X, np.ndarray) else X.indices


def in_faster_layout(X: Matrix) -> Matrix:
    """Choose dense or sparse by the share of zeros, so that the input's format changes nothing."""
    n_values = np.count_nonzero(X != 0) if isinstance(X, np.ndarray) else X.nnz
    return sp.csr_array(X) if n_values < _SPARSE_SHARE * X.shape[0] * X.shape[1] else dense(X)


@storable
@dataclass(frozen=True)
class Design:
    """Turns each feature into regressors, in order.

    A number is one regressor. `fills` take the place of its missing values, and `substitutes` that
    of values below or above its `limits`. Values beyond its `far_limits` count as missing.
    A category is one indicator for each level, then one for missing and unseen values.
    """

    n_levels: np.ndarray  # of each feature; 0 for numbers
    fills: np.ndarray
    limits: np.ndarray | None = None  # (2, features), lower and upper; else -NO_LIMIT and NO_LIMIT
    substitutes: np.ndarray | None = None
    far_limits: np.ndarray | None = None  # like `limits`, and beyond them

    def __post_init__(self) -> None:
        check_array(self.n_levels, "n_levels", np.int64, (None,))
        check_indices(self.n_levels, "n_levels", 2**31)
        check_array(self.fills, "fills", np.float64, self.n_levels.shape)
        if self.limits is not None or self.substitutes is not None:
            for name in ("limits", "substitutes"):
                check_array(getattr(self, name), name, np.float64, (2, len(self.fills)))
            if self.n_levels[(np.abs(np.asarray(self.limits)) < NO_LIMIT).any(axis=0)].any():
                raise ValueError("a category cannot have limits")
        if self.far_limits is not None:
            check_array(self.far_limits, "far_limits", np.float64, np.shape(self.limits))  # type: ignore[arg-type]

    @cached_property
    def starts(self) -> np.ndarray:
        """Feature f has the regressors `starts[f]:starts[f + 1]`."""
        return np.concatenate([[0], np.cumsum(self.n_levels + 1)])

    @property
    def width(self) -> int:
        """The number of regressors."""
        return int(self.starts[-1])

    @property
    def is_indicator(self) -> np.ndarray:
        """Whether each regressor belongs to a category."""
        return np.repeat(self.n_levels > 0, self.n_levels + 1)

    @cached_property
    def _recoded(self) -> np.ndarray:
        """The features in which even a zero becomes something else."""
        zeros = self._within_limits(np.zeros(len(self.fills)), slice(None))
        return np.flatnonzero((self.n_levels > 0) | (zeros != 0))

    @cached_property
    def _missing_as(self) -> np.ndarray:
        return np.where(self.n_levels > 0, self.n_levels, self.fills)

    def names(self, features: Sequence[str], levels: dict[int, Sequence[str]]) -> list[str]:
        """Name the regressors, as in "age", "island=Dream" and "island=(missing)"."""
        names = []
        for at, (name, count) in enumerate(zip(features, self.n_levels, strict=True)):
            known = levels.get(at, range(count))
            names += [f"{name}={level}" for level in [*known, "(missing)"]] if count else [name]
        return names

    def transform(self, X: Matrix) -> Matrix:
        """Return the regressors, which may be `X` itself."""
        values, recoded = stored(X), self._recoded
        if (missing := np.isnan(values)).any():
            X = with_stored(X, np.where(missing, self._missing_as[positions(X)], values))
        if isinstance(X, np.ndarray):
            X = self._within_limits(X, slice(None))
            return X if self.width == X.shape[1] else self._spread(X, slice(None))
        others = self._within_limits(X.data, X.indices)
        if not len(recoded):
            return with_stored(X, others)
        others = np.where(np.isin(X.indices, recoded, kind="table"), 0, others)
        others = sp.csr_array((others, self.starts[X.indices], X.indptr), (X.shape[0], self.width))
        return others + self._spread(self._within_limits(X[:, recoded].toarray(), recoded), recoded)

    def _within_limits(self, values: np.ndarray, features: Any) -> np.ndarray:
        if self.limits is None or self.substitutes is None:
            return values
        result = values
        for side, test in enumerate((np.less, np.greater)):
            if (is_beyond := test(values, self.limits[side, features])).any():
                result = np.where(is_beyond, self.substitutes[side, features], result)
                if self.far_limits is not None:
                    is_far = is_beyond & test(values, self.far_limits[side, features])
                    result = np.where(is_far, self.fills[features], result)
        return result

    def _spread(self, values: np.ndarray, features: Any) -> sp.csr_array:
        """Put the values of some features in their regressors, one-hot if they are levels."""
        (n_rows, n_features), is_category = values.shape, self.n_levels[features] > 0
        regressors = self.starts[:-1][features] + np.where(is_category, values, 0).astype(np.intp)
        parts = np.where(is_category, 1.0, values).ravel(), regressors.ravel()
        rows = sp.csr_array((*parts, np.arange(n_rows + 1) * n_features), (n_rows, self.width))
        rows.eliminate_zeros()
        return rows


@storable
@dataclass(frozen=True)
class Scaling:
    """(x - centres) / scales, for each regressor."""

    centres: np.ndarray
    scales: np.ndarray

    def __post_init__(self) -> None:
        check_array(self.centres, "centres", np.float64, (None,))
        check_array(self.scales, "scales", np.float64, self.centres.shape)
        if not (self.scales > 0).all():
            raise ValueError("scales must be positive")

    def apply(self, X: Matrix, leading_ones: int = 0) -> Matrix:
        """Return the scaled rows in float64, after that many ones."""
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
            X = with_stored(X, X.data / self.scales[X.indices])
        if not leading_ones:
            return X
        return sp.hstack([sp.csr_array(np.ones((n_rows, leading_ones))), X], format="csr")
