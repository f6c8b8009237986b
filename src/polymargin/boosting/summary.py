"""Each column's distribution in brief, and the bin edges that follow from it."""

from typing import NamedTuple, Self

import numpy as np
import scipy.sparse as sp

from polymargin.features import Matrix
from polymargin.runtime.jit import lean_kernel, subkernel
from polymargin.runtime.threads import run_tasks, slices

_SAMPLE_CELLS, _FEWEST_ROWS, _MOST_ROWS = 1_500_000, 8_000, 100_000
_CELLS_AT_ONCE = 2**17


class Summary(NamedTuple):
    """Column j has the rising, distinct `values[starts[j] : starts[j + 1]]`, each with a count."""

    starts: np.ndarray
    values: np.ndarray
    counts: np.ndarray
    n_rows: float  # what a column's counts add up to if no value is missing

    @classmethod
    def of_rows(
        cls, X: Matrix, y: np.ndarray, weights: np.ndarray, size: int, seed: int, threads: int
    ) -> Self:
        """Summarise a sample of about `size` rows, drawn by weight."""
        rows = _draw_rows(y, weights, size, seed)
        if not isinstance(X, np.ndarray):
            sample = X[rows]
            n_zeros = sample.shape[0] - np.bincount(sample.indices, minlength=X.shape[1])
            columns = np.concatenate([sample.indices, np.arange(X.shape[1])])
            values = np.concatenate([sample.data, np.zeros(X.shape[1])])
            counts = np.concatenate([np.ones(sample.nnz), n_zeros])
            return cls.of_entries(columns, values, counts, X.shape[1], len(rows))

        def summarise(columns: slice) -> Summary:
            values = np.array(X[rows, columns].T, order="C")
            values.sort(axis=1)
            starts = np.arange(len(values) + 1) * len(rows)
            flat = np.asarray(values.ravel(), np.float64)
            return cls._of_sorted(starts, flat, np.ones(len(flat)), len(rows))

        groups = slices(X.shape[1], max(_CELLS_AT_ONCE // (len(rows) + 1), 4))
        parts = run_tasks(summarise, groups, threads)
        starts = np.concatenate([[0], *(np.diff(part.starts) for part in parts)]).cumsum()
        values = np.concatenate([part.values for part in parts])
        return cls(starts, values, np.concatenate([part.counts for part in parts]), len(rows))

    @classmethod
    def of_entries(
        cls,
        columns: np.ndarray,
        values: np.ndarray,
        counts: np.ndarray,
        n_columns: int,
        n_rows: float,
    ) -> Self:
        """Summarise (column, value, count) entries in any order."""
        by_value = np.argsort(values)
        # Converting to CSC is a counting sort by column that keeps the order of the values.
        entries = by_value, columns[by_value], np.arange(len(values) + 1)
        grouped = sp.csr_array(entries, shape=(len(values), n_columns)).tocsc()
        starts, order = grouped.indptr.astype(np.int64), grouped.data
        return cls._of_sorted(starts, values[order], counts[order], n_rows)

    @classmethod
    def _of_sorted(
        cls, starts: np.ndarray, values: np.ndarray, counts: np.ndarray, n_rows: float
    ) -> Self:
        _merge_repeats(starts, values, counts)
        return cls(starts, values[: starts[-1]].copy(), counts[: starts[-1]].copy(), n_rows)

    def varying_columns(self) -> np.ndarray:
        """List the columns with two values, or one and gaps; the first column if there are none."""
        n_values = np.diff(self.starts)
        first_counts = np.append(self.counts, 0)[self.starts[:-1]]
        varies = (n_values > 1) | ((n_values == 1) & (first_counts < self.n_rows * (1 - 1e-9)))
        return np.flatnonzero(varies) if varies.any() else np.zeros(1, np.int64)

    def edges(self, most_bins: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the starts and values of the edges of at most `most_bins[j]` bins a column."""
        starts, edges = np.zeros_like(self.starts), np.empty_like(self.values)
        _place_edges(self.starts, self.values, self.counts, most_bins, starts, edges)
        return starts, edges[: starts[-1]].copy()


def sample_size(n_columns: int) -> int:
    """Return how many rows of a dense table are enough to place its edges."""
    return min(max(_SAMPLE_CELLS // n_columns, _FEWEST_ROWS), _MOST_ROWS)


def _draw_rows(y: np.ndarray, weights: np.ndarray, size: int, seed: int) -> np.ndarray:
    """Repeat or skip rows by weight, favouring rare classes so that they get edges of their own."""
    shares = weights / np.sqrt(np.maximum(np.bincount(y, weights), 1e-300))[y]
    n_rows = np.count_nonzero(weights)
    shares *= min(size, n_rows) / shares.sum()
    if n_rows <= size:
        repeats = np.maximum(shares.round(), weights > 0)
    else:
        repeats = shares + np.random.default_rng(seed).random(len(y))
    return np.repeat(np.arange(len(y)), repeats.astype(int))


@lean_kernel
def _merge_repeats(starts: np.ndarray, values: np.ndarray, counts: np.ndarray) -> None:
    """Drop missing values and add up the counts of equal ones, in place."""
    kept = 0
    for column in range(len(starts) - 1):
        first, starts[column] = starts[column], kept
        previous = np.nan
        for i in range(first, starts[column + 1]):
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
    for column in range(len(most_bins)):
        first, last, n_bins = starts[column], starts[column + 1] - 1, most_bins[column]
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
        edge_starts[column + 1] = n_edges
