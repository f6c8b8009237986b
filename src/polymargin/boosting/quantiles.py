"""Each feature's distribution in brief, and the bin edges that follow from it."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
import scipy.sparse as sp

from polymargin.features import Matrix
from polymargin.runtime.jit import lean_kernel, subkernel
from polymargin.runtime.threads import run_tasks, slices

# Edges are placed on a sample of about so many non-zero values, within limits on its rows.
_SAMPLE_VALUES, _FEWEST_ROWS, _MOST_ROWS = 1_500_000, 8_000, 100_000
_VALUES_PER_TASK = 2**17
_MOST_QUANTILES = 1024  # of one feature, in a summary that is sent to another machine


class Summary(NamedTuple):
    """Feature j has the rising, distinct `values[starts[j] : starts[j + 1]]`, each with a count."""

    starts: np.ndarray
    values: np.ndarray
    counts: np.ndarray
    n_rows: float  # what a feature's counts add up to if no value is missing

    @classmethod
    def of_rows(cls, X: Matrix, rows: np.ndarray, threads: int) -> Self:
        """Summarise the `rows`, which may repeat."""
        if not isinstance(X, np.ndarray):
            sample = X[rows]
            n_zeros = sample.shape[0] - np.bincount(sample.indices, minlength=X.shape[1])
            features = np.concatenate([sample.indices, np.arange(X.shape[1])])
            values = np.concatenate([sample.data, np.zeros(X.shape[1])])
            counts = np.concatenate([np.ones(sample.nnz), n_zeros])
            return cls.of_entries(features, values, counts, X.shape[1], len(rows))

        def summarise(features: slice) -> Summary:
            values = np.array(X[rows, features].T, order="C")
            values.sort(axis=1)
            starts = np.arange(len(values) + 1) * len(rows)
            flat = np.asarray(values.ravel(), np.float64)
            return cls._of_sorted(starts, flat, np.ones(len(flat)), len(rows))

        groups = slices(X.shape[1], max(_VALUES_PER_TASK // (len(rows) + 1), 4))
        parts = run_tasks(summarise, groups, threads)
        starts = np.concatenate([[0], *(np.diff(part.starts) for part in parts)]).cumsum()
        values = np.concatenate([part.values for part in parts])
        return cls(starts, values, np.concatenate([part.counts for part in parts]), len(rows))

    @classmethod
    def of_entries(
        cls,
        features: np.ndarray,
        values: np.ndarray,
        counts: np.ndarray,
        n_features: int,
        n_rows: float,
    ) -> Self:
        """Summarise (feature, value, count) entries in any order."""
        by_value = np.argsort(values)
        # Converting to CSC is a counting sort by feature that keeps the order of the values.
        entries = by_value, features[by_value], np.arange(len(values) + 1)
        grouped = sp.csr_array(entries, shape=(len(values), n_features)).tocsc()
        starts, order = grouped.indptr.astype(np.int64), grouped.data
        return cls._of_sorted(starts, values[order], counts[order], n_rows)

    @classmethod
    def merged(cls, parts: Sequence["Summary"]) -> Self:
        """Summarise the rows of several summaries together."""
        n_features = len(parts[0].starts) - 1
        entries = zip(
            *((part._features(), part.values, part.counts) for part in parts), strict=True
        )
        features, values, counts = map(np.concatenate, entries)
        return cls.of_entries(features, values, counts, n_features, sum(p.n_rows for p in parts))

    @classmethod
    def _of_sorted(
        cls, starts: np.ndarray, values: np.ndarray, counts: np.ndarray, n_rows: float
    ) -> Self:
        _merge_repeats(starts, values, counts)
        return cls(starts, values[: starts[-1]].copy(), counts[: starts[-1]].copy(), n_rows)

    def _features(self) -> np.ndarray:
        return np.repeat(np.arange(len(self.starts) - 1), np.diff(self.starts))

    def thinned(self, n_rows: float) -> Self:
        """Return a smaller summary, whose counts stand for `n_rows`. Extremes and zeros stay."""
        features, lengths = self._features(), np.diff(self.starts)
        ranks = np.arange(len(features)) - self.starts[features]
        is_kept = ranks % (lengths // _MOST_QUANTILES + 1)[features] == 0
        kept = np.flatnonzero(is_kept | (ranks == lengths[features] - 1) | (self.values == 0))
        counts = np.add.reduceat(self.counts, kept) * (n_rows / self.n_rows)
        return type(self)(kept.searchsorted(self.starts), self.values[kept], counts, n_rows)

    def zero_shares(self) -> np.ndarray:
        """Return the share of the rows in which each feature is zero."""
        zeros, shares = np.flatnonzero(self.values == 0), np.zeros(len(self.starts) - 1)
        shares[self.starts.searchsorted(zeros, "right") - 1] = self.counts[zeros] / self.n_rows
        return shares

    def varies(self) -> np.ndarray:
        """Tell which features have two values, or one value and missing ones."""
        n_values = np.diff(self.starts)
        first_counts = np.append(self.counts, 0)[self.starts[:-1]]
        return (n_values > 1) | ((n_values == 1) & (first_counts < self.n_rows * (1 - 1e-9)))

    def edges(self, most_bins: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the starts and values of the edges of at most `most_bins[j]` bins a feature."""
        starts, edges = np.zeros_like(self.starts), np.empty_like(self.values)
        _place_edges(self.starts, self.values, self.counts, most_bins, starts, edges)
        return starts, edges[: starts[-1]].copy()


def sample_size(X: Matrix) -> int:
    """Return how many rows are enough to place the edges, however `X` is stored."""
    some = X[:: X.shape[0] // 64 + 1]
    n_filled = np.count_nonzero(some if isinstance(some, np.ndarray) else some.data)
    return min(max(_SAMPLE_VALUES * some.shape[0] // (n_filled + 1), _FEWEST_ROWS), _MOST_ROWS)


def draw_rows(shares: np.ndarray, size: int, seed: int) -> np.ndarray:
    """Repeat or skip rows in proportion to their `shares`, to about `size` rows at most."""
    n_rows = np.count_nonzero(shares)
    shares = shares * (min(size, n_rows) / shares.sum())
    if n_rows <= size:
        repeats = np.maximum(shares.round(), shares > 0)
    else:
        repeats = shares + np.random.default_rng(seed).random(len(shares))
    return np.repeat(np.arange(len(shares)), repeats.astype(int))


@lean_kernel
def _merge_repeats(starts: np.ndarray, values: np.ndarray, counts: np.ndarray) -> None:
    """Drop missing values and add up the counts of equal ones, in place."""
    kept = 0
    for feature in range(len(starts) - 1):
        first, starts[feature] = starts[feature], kept
        previous = np.nan
        for i in range(first, starts[feature + 1]):
            if values[i] == previous:
                counts[kept - 1] += counts[i]
            elif counts[i] > 0 and not np.isnan(values[i]):
                previous = values[i]
                values[kept], counts[kept] = previous, counts[i]
                kept += 1
    starts[-1] = kept


@subkernel
def _gap_share(
    values: np.ndarray, counts: np.ndarray, i: int, n_rows: float, span: float, cap: float
) -> float:
    """Weigh the gap after value i by the rows beside it and by its width.

    Quantiles alone leave tails without edges, and equal widths alone leave crowded ranges without.
    The cap keeps one common value or one outlier from using up the edges.
    """
    crowding = (counts[i] + counts[i + 1]) / (2 * n_rows)
    return min(crowding + (values[i + 1] / 2 - values[i] / 2) / span, cap)


@lean_kernel
def _place_edges(
    starts: np.ndarray,
    values: np.ndarray,
    counts: np.ndarray,
    most_bins: np.ndarray,
    edge_starts: np.ndarray,
    edges: np.ndarray,
) -> None:
    """Put edges midway between values: in every gap if bins allow, else at equal shares."""
    n_edges = 0
    for feature in range(len(most_bins)):
        first, last, n_bins = starts[feature], starts[feature + 1] - 1, most_bins[feature]
        if last > first and n_bins > 1:
            n_rows, whole, passed, placed = 0.0, 2.0, 0.0, 0
            span = max(values[last] / 2 - values[first] / 2, 1e-300)
            for i in range(first, last + 1):
                n_rows += counts[i]
            for _ in range(3):  # lower the cap toward one bin's share of what it leaves
                cap, whole = whole / n_bins, 0.0
                for i in range(first, last):
                    whole += _gap_share(values, counts, i, n_rows, span, cap)
            for i in range(first, last):
                passed += _gap_share(values, counts, i, n_rows, span, cap)
                due = min(int(passed / whole * n_bins), n_bins - 1)
                if due > placed or last - first < n_bins:
                    middle = values[i] / 2 + values[i + 1] / 2
                    edges[n_edges] = middle if values[i] <= middle < values[i + 1] else values[i]
                    n_edges, placed = n_edges + 1, due
        edge_starts[feature + 1] = n_edges
