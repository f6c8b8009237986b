"""Values as small whole numbers: bin 0 is for missing values, then come ranges or levels."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.lib.stride_tricks import as_strided

from polymargin.boosting.quantiles import Summary
from polymargin.features import Matrix
from polymargin.runtime import simd
from polymargin.runtime.jit import lean_kernel, subkernel
from polymargin.storage import check_array, check_indices, storable

MISSING = 0
MAX_BINS = 255
_SHORT_ROW, _TILE_ROWS = 512, 16
BLOCK = simd.LONG_WIDTH  # rows whose bins lie side by side, a feature at a time


@storable
@dataclass(frozen=True)
class Bins:
    """A value of feature j is in bin 1 + the number of its edges that lie below the value.

    Those are `edges[starts[j] : starts[j + 1]]`. A feature with `n_levels[j] > 0` holds category
    positions instead, and its bin is 1 + the position.
    """

    starts: np.ndarray
    edges: np.ndarray
    n_levels: np.ndarray

    def __post_init__(self) -> None:
        check_array(self.n_levels, "n_levels", np.int64, (None,))
        check_array(self.starts, "the starts of the edges", np.int64, (len(self.n_levels) + 1,))
        check_array(self.edges, "edges", np.float64, (self.starts[-1],))
        check_indices(self.starts, "a start of the edges", len(self.edges) + 1)
        check_indices(np.diff(self.starts), "a number of edges", MAX_BINS)
        check_indices(self.n_levels, "a number of levels", 2**16)

    @classmethod
    def of_summary(cls, summary: Summary, n_levels: np.ndarray, max_bins: int) -> Self:
        """Place at most `max_bins` bins in each feature of numbers."""
        return cls(*summary.edges(np.where(n_levels > 0, 0, max_bins)), n_levels.astype(np.int64))

    @cached_property
    def n_bins(self) -> np.ndarray:
        """The number of bins of each feature, the one for missing values included."""
        return np.where(self.n_levels > 0, self.n_levels + 1, np.diff(self.starts) + 2)

    @cached_property
    def dtype(self) -> type:
        """The smallest type that holds every bin."""
        return np.uint8 if self.n_bins.max() <= 256 else np.uint16

    @cached_property
    def set_words(self) -> int:
        """The number of 32-bit words in a set of category bins."""
        return int(self.n_levels.max()) // 32 + 1

    @cached_property
    def zero_bins(self) -> np.ndarray:
        """The bin of the value 0 in each feature."""
        n_negative = np.append(0, np.cumsum(self.edges < 0))
        return 1 + np.diff(n_negative[self.starts])

    def empty_blocks(self, n_rows: int, n_features: int) -> np.ndarray:
        """Allocate bins indexed by [row // BLOCK, feature, row % BLOCK]."""
        return np.zeros((-(-n_rows // BLOCK), n_features, BLOCK), self.dtype)

    def encode(self, X: Matrix, rows: slice, features: np.ndarray, blocks: np.ndarray) -> None:
        """Write the bins of `X[rows, features]` to the first blocks of `blocks`."""
        tables = features, self.starts, self.edges, self.n_levels
        if isinstance(X, np.ndarray):
            _encode_dense(*_as_memory(X[rows]), *tables, blocks)
        else:
            slots = np.full(X.shape[1], -1, np.int32)
            slots[features] = np.arange(len(features))
            row_starts = X.indptr[rows.start : rows.stop + 1]
            _encode_sparse(row_starts, X.indices, X.data, slots, *tables, blocks)

    def encode_entries(
        self, starts: np.ndarray, values: np.ndarray, features: np.ndarray
    ) -> np.ndarray:
        """Return the bins of `values[starts[k] : starts[k + 1]]`, numbers of `features[k]`."""
        out = np.empty(len(values), np.uint8)
        _encode_entries(starts, values, features, self.starts, self.edges, out)
        return out


def _as_memory(X: np.ndarray) -> tuple[np.ndarray, int, int, int]:
    """Return read-only flat values, the number of rows, and the steps to the next row and feature.

    Numba would otherwise compile a kernel anew for each memory layout and flag.
    """
    if not (X.flags.aligned and min(X.strides) > 0):
        X = X.copy()
    if X.flags.c_contiguous:  # the usual case, and a far quicker call
        memory = X.reshape(-1)
        memory.flags.writeable = False
        return memory, len(X), X.shape[1], 1
    row_step, feature_step = (stride // X.itemsize for stride in X.strides)
    span = (X.shape[0] - 1) * row_step + (X.shape[1] - 1) * feature_step + 1
    return as_strided(X, (span,), (X.itemsize,), writeable=False), len(X), row_step, feature_step


@lean_kernel
def _encode_dense(
    memory: np.ndarray,
    n_rows: int,
    row_step: int,
    feature_step: int,
    features: np.ndarray,
    starts: np.ndarray,
    edges: np.ndarray,
    n_levels: np.ndarray,
    blocks: np.ndarray,
) -> None:
    # Long rows are taken a few at a time, or every value read would miss the cache.
    height = BLOCK if row_step <= _SHORT_ROW else _TILE_ROWS
    for first in range(0, n_rows, height):
        for slot in range(len(features)):
            j, out = features[slot], blocks[first // BLOCK, slot, first % BLOCK :]
            own_edges, n_own_levels = edges[starts[j] : starts[j + 1]], n_levels[j]
            pivots = _pivots(own_edges)
            if height < BLOCK and slot + 2 < len(features):
                for i in range(first, min(first + height, n_rows)):
                    simd.prefetch(memory, (i * row_step + features[slot + 2] * feature_step,))
            for i in range(min(height, n_rows - first)):
                value = np.float64(memory[np.uint64((first + i) * row_step + j * feature_step)])
                out[i] = _bin_of(value, own_edges, pivots, n_own_levels)


@subkernel
def _pivots(edges: np.ndarray) -> Any:
    """Cut the edges into runs of one vector each, and return the ends of all runs but the last."""
    pivots = simd.filled(edges, np.inf)
    for run in range((len(edges) - 1) // simd.WIDTH):
        pivots = simd.with_lane(pivots, run, edges[np.uint64((run + 1) * simd.WIDTH - 1)])
    return pivots


@subkernel
def _bin_of(value: float, edges: np.ndarray, pivots: Any, n_levels: int) -> int:
    if n_levels:
        return int(value) + 1 if 0 <= value < n_levels else MISSING
    n_below = 0
    if len(edges) > simd.WIDTH:
        n_below = simd.WIDTH * simd.count_below(pivots, value)
    if len(edges):
        run = simd.load_some(edges, (n_below,), len(edges) - n_below, np.inf)
        n_below += simd.count_below(run, value)
    return MISSING if np.isnan(value) else 1 + n_below


@lean_kernel
def _encode_entries(
    entry_starts: np.ndarray,
    values: np.ndarray,
    features: np.ndarray,
    starts: np.ndarray,
    edges: np.ndarray,
    out: np.ndarray,
) -> None:
    for k, j in enumerate(features):
        own_edges = edges[starts[j] : starts[j + 1]]
        pivots = _pivots(own_edges)
        for entry in range(entry_starts[k], entry_starts[k + 1]):
            out[entry] = _bin_of(np.float64(values[entry]), own_edges, pivots, np.int64(0))


@lean_kernel
def _encode_sparse(
    row_starts: np.ndarray,
    indices: np.ndarray,
    values: np.ndarray,
    slots: np.ndarray,
    features: np.ndarray,
    starts: np.ndarray,
    edges: np.ndarray,
    n_levels: np.ndarray,
    blocks: np.ndarray,
) -> None:
    n_rows = len(row_starts) - 1
    for first in range(0, n_rows, BLOCK):
        block = blocks[first // BLOCK]
        for slot in range(len(features)):
            j = features[slot]
            own_edges = edges[starts[j] : starts[j + 1]]
            zero = _bin_of(0.0, own_edges, _pivots(own_edges), n_levels[j])
            for i in range(BLOCK):
                block[slot, i] = zero
        for i in range(min(BLOCK, n_rows - first)):
            for entry in range(row_starts[first + i], row_starts[first + i + 1]):
                j, value = indices[entry], np.float64(values[entry])
                if slots[j] >= 0:
                    own_edges = edges[starts[j] : starts[j + 1]]
                    block[slots[j], i] = _bin_of(value, own_edges, _pivots(own_edges), n_levels[j])
