"""What is asked of the training rows before a fit. The answers add up across parts of them."""

from collections.abc import Callable
from functools import cached_property, reduce
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from polymargin.features import Matrix
from polymargin.features.design import (
    Design,
    dense,
    in_faster_layout,
    positions,
    stored,
    with_stored,
)
from polymargin.runtime.threads import slices
from polymargin.validation import Splitter
from polymargin.validation.copies import scrambled

SAMPLED_ROWS = 1000
_LARGEST_VALUE = 1e100  # sums of squares must stay finite
_VALUES_AT_ONCE = 2**16

# Runs a method on each `RowPart` of the rows, here or on a cluster, and lists the results.
Ask = Callable[..., list[Any]]


def total(ask: Ask, *question: Any) -> np.ndarray:
    """Add up the parts' answers."""
    return reduce(np.add, ask(*question))


class RowSample(NamedTuple):
    """The distinct rows of lowest hash: the same whatever the rows' order, copies or weights."""

    keys: np.ndarray
    X: Matrix
    y: np.ndarray


class RowPart:
    """Some or all of the training rows. `expand` turns their features into regressors."""

    def __init__(
        self,
        X: Matrix,
        y: np.ndarray,
        weights: np.ndarray,
        n_classes: int,
        splitter: Splitter | None = None,
    ) -> None:
        self.X, self.y, self.weights, self.n_classes = X, y, weights, n_classes
        self._given, self._splitter = X, splitter

    def ask(self, method: Callable[..., Any], *arguments: Any) -> list[Any]:
        """The `Ask` of rows that are all in this part."""
        return [method(self, *arguments)]

    @cached_property
    def splitter(self) -> Splitter:
        return self._splitter or Splitter.of(self._given, self.y)

    def class_weights(self) -> np.ndarray:
        """Return each class's total weight."""
        return np.bincount(self.y, self.weights, self.n_classes)

    def class_counts(self, total_weight: float) -> np.ndarray:
        """Return each class's number of observations, and the sum of their squared shares.

        A row and its copies are one observation.
        """
        y, weights, copies = self.y, self.weights / total_weight, self.splitter.copies
        if copies is not None:
            _, firsts, numbers = np.unique(copies * self.n_classes + y, True, True)
            y, weights = y[firsts], np.bincount(numbers, weights)
        return np.array([np.bincount(y, w, self.n_classes) for w in (None, weights**2)])

    def sample(self) -> RowSample:
        """Return this part's candidates for the sample of all rows."""
        keys, rows = np.unique(scrambled(self.splitter.keys), return_index=True)
        rows = rows[:SAMPLED_ROWS]
        return RowSample(keys[:SAMPLED_ROWS], self.X[rows], self.y[rows])

    def weights_beyond(self, features: np.ndarray, limits: np.ndarray) -> np.ndarray:
        """Return each class's weight below and above the limits, as (2, classes, features)."""
        X = self.X if len(features) == self.X.shape[1] else self.X[:, features]
        tests = (lambda x, at: x < limits[0, at]), (lambda x, at: x > limits[1, at])
        return np.array([_sums(X, self._by_class(), test) for test in tests])

    def present_sums(self, unfilled: Design) -> np.ndarray:
        """Return each feature's weighted sum and the weight of its missing values, as (2, d)."""
        limited = unfilled.transform(self.X)
        values = stored(limited)
        if float(max(values.max(initial=0), -values.min(initial=0))) > _LARGEST_VALUE:
            raise ValueError(f"X has values beyond {_LARGEST_VALUE:g}; rescale them.")
        missing, gaps = np.isnan(stored(self.X)), np.zeros(self.X.shape[1])
        if missing.any():
            gaps = self.weights @ with_stored(self.X, missing)
        sums = self.weights @ limited
        return np.array([sums - gaps * unfilled.fills, gaps])

    def expand(self, design: Design) -> np.ndarray:
        """Return each regressor's weighted sum and centre, and the weight that it is stored in."""
        self.X = X = in_faster_layout(design.transform(self.X))
        sums, weight = self.weights @ X, self.weights.sum()
        if not isinstance(X, np.ndarray):
            return np.array([sums, sums, self.weights @ with_stored(X, np.ones(X.nnz))])
        # A mean that one huge value has dragged far from the others would cost them their digits.
        probe = np.sort(X[:: len(X) // 32 + 1], axis=0).astype(np.float64)
        low, high = probe[len(probe) // 8], probe[-1 - len(probe) // 8]
        is_far = (high > low) & (np.abs(sums / weight - low) > 1e3 * (high - low))
        return np.array([sums, np.where(is_far, weight * low, sums), np.full(len(sums), weight)])

    def extremes(self) -> np.ndarray:
        """Return each regressor's least and greatest value."""
        return np.array([dense(ends).ravel() for ends in (self.X.min(axis=0), self.X.max(axis=0))])

    def power_sums(self, means: np.ndarray, units: np.ndarray, power: int) -> np.ndarray:
        """Return each regressor's weighted sum of ((x - mean) / unit) ** power, for 2 or 4."""

        def powers(x: np.ndarray, at: Any) -> np.ndarray:
            squares = np.square((x - means[at]) / units[at])
            return squares if power == 2 else np.square(squares, out=squares)

        return _sums(self.X, self.weights[None], powers)[0]

    def class_sums(self, chosen: np.ndarray, means: np.ndarray, power: int) -> np.ndarray:
        """Return each class's weighted sum of (x - mean) ** power, for the chosen regressors."""
        X = self.X if len(chosen) == self.X.shape[1] else self.X[:, chosen]
        return _sums(X, self._by_class(), lambda x, at: (x - means[at]) ** power)

    def _by_class(self) -> sp.csc_array:
        n_rows = len(self.y)
        return sp.csc_array((self.weights, self.y, np.arange(n_rows + 1)), (self.n_classes, n_rows))


def _sums(X: Matrix, weights: Any, function: Callable[[Any, Any], np.ndarray]) -> np.ndarray:
    """Return `weights @ function(values, their features)`, with the zeros that are not stored."""
    if isinstance(X, np.ndarray):
        parts = slices(len(X), _VALUES_AT_ONCE // X.shape[1] + 64)
        if len(parts) == 1:
            return weights @ function(X, positions(X))
        return np.sum([weights[:, rows] @ function(X[rows], positions(X)) for rows in parts], 0)
    sums, filled = (
        weights @ with_stored(X, values) for values in (function(X.data, X.indices), np.ones(X.nnz))
    )
    if sp.issparse(sums):
        sums, filled = sums.toarray(), filled.toarray()
    totals = weights.sum(axis=1)[:, None]
    empty = np.where(filled < (1 - 1e-12) * totals, totals - filled, 0)
    return sums + empty * function(np.zeros(X.shape[1]), slice(None))
