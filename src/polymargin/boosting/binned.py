"""The training rows as bins, and the pool of features that one round of trees may split.

A feature is *sparse* if nearly all its values are zero, and *dense* otherwise. That depends on its
own values alone: neither on the other features, nor on how the matrix is stored.
"""

from typing import NamedTuple, Self

import numpy as np
import scipy.sparse as sp

from polymargin.boosting.binning import BLOCK, Bins
from polymargin.boosting.quantiles import Summary
from polymargin.features import Matrix
from polymargin.runtime import simd
from polymargin.runtime.jit import lean_kernel
from polymargin.runtime.threads import run_tasks, slices

_BINS_PER_TASK = 2**18


class FeatureKinds(NamedTuple):
    """Features by kind, each in rising order. Constant ones are in neither list."""

    dense: np.ndarray
    sparse: np.ndarray

    @classmethod
    def of(cls, summary: Summary, n_levels: np.ndarray, sparse_share: float) -> Self:
        """Sort the features. If all are constant, the first counts as dense."""
        varies = summary.varies()
        if not varies.any():
            return cls(np.zeros(1, np.int64), np.zeros(0, np.int64))
        is_sparse = (summary.zero_shares() > 1 - sparse_share) & (n_levels == 0)
        return cls(np.flatnonzero(varies & ~is_sparse), np.flatnonzero(varies & is_sparse))

    def joined(self) -> np.ndarray:
        """List the dense features and then the sparse ones."""
        return np.concatenate(self)


class Pool(NamedTuple):
    """The features of a round, dense ones first. Its trees number them by their place here."""

    features: np.ndarray
    n_bins: np.ndarray
    is_categorical: np.ndarray
    rates: np.ndarray  # for each dense feature, the chance that a leaf searches it
    sparse_rates: np.ndarray  # for each sparse feature, the chance that a tree searches it
    zero_bins: np.ndarray  # for each sparse feature, the bin of 0; padded to whole words

    @classmethod
    def of(
        cls, bins: Bins, kinds: FeatureKinds, rates: np.ndarray, sparse_rates: np.ndarray
    ) -> Self:
        """Describe some features."""
        features, sparse = kinds.joined(), kinds.sparse
        zero_bins: np.ndarray = np.zeros(len(sparse) + -len(sparse) % simd.WORD_WIDTH, bins.dtype)
        zero_bins[: len(sparse)] = bins.zero_bins[sparse]
        n_bins, is_categorical = bins.n_bins[features], bins.n_levels[features] > 0
        return cls(features, n_bins, is_categorical, rates, sparse_rates, zero_bins)


class PoolBins(NamedTuple):
    """The bins of a pool in two layouts, each padded with zeros."""

    blocks: np.ndarray  # [row // BLOCK, feature, row % BLOCK], for sending all rows through trees
    by_row: np.ndarray  # [row, feature], for histograms of sampled rows


class BinnedMatrix:
    """The bins of all usable features, from which each round takes those of its pool.

    Bins are stored in blocks, except that if there are more sparse features than a pool takes,
    only their non-zero entries are.
    """

    def __init__(
        self,
        X: Matrix,
        bins: Bins,
        usable: FeatureKinds,
        pool_sizes: tuple[int, int],
        threads: int,
    ) -> None:
        self._bins, self._usable, self._threads = bins, usable, threads
        (self._n_dense, n_sparse), n_rows = pool_sizes, X.shape[0]
        lists_entries = n_sparse < len(usable.sparse)
        self._stored = usable.dense if lists_entries else usable.joined()
        self._is_one_pool = pool_sizes == tuple(map(len, usable))
        self.entries = _entries(X, bins, usable.sparse) if lists_entries else None

        width = simd.padded(sum(pool_sizes))
        blocks = bins.empty_blocks(n_rows, width)
        # One more row than it takes, since a word may be read from any feature of the last.
        n_padded = len(blocks) * BLOCK + simd.WORD_WIDTH // width + 1
        self._pool_bins = PoolBins(blocks, simd.aligned_zeros((n_padded, width), bins.dtype))
        self.blocks = blocks if self._is_one_pool else bins.empty_blocks(n_rows, len(self._stored))

        def encode(part: slice) -> None:
            rows = slice(part.start * BLOCK, min(part.stop * BLOCK, n_rows))
            bins.encode(X, rows, self._stored, self.blocks[part])
            if self._is_one_pool:
                _transpose(self._pool_bins, part.start, part.stop)

        size = _BINS_PER_TASK // (BLOCK * len(self._stored) + 1) + 1
        run_tasks(encode, slices(len(blocks), size), threads)

    def select(self, pool: Pool) -> PoolBins:
        """Return the bins of the pool's features. They are valid until the next call."""
        if self._is_one_pool:
            return self._pool_bins
        blocks, (dense, sparse) = self._pool_bins.blocks, np.split(pool.features, [self._n_dense])
        sources = self._usable.dense.searchsorted(dense)
        listed = self._usable.sparse.searchsorted(sparse)
        if self.entries is None:
            sources = np.append(sources, len(self._usable.dense) + listed)

        def copy(part: slice) -> None:
            blocks[part, : len(sources)] = self.blocks[part, sources]
            if (entries := self.entries) is not None:
                arrays = entries.indptr, entries.indices, entries.data
                _expand(*arrays, listed, pool, part.start, part.stop, blocks)
            _transpose(self._pool_bins, part.start, part.stop)

        size = 4 * _BINS_PER_TASK // blocks[0].size + 1
        run_tasks(copy, slices(len(blocks), size), self._threads)
        return self._pool_bins


def _entries(X: Matrix, bins: Bins, features: np.ndarray) -> sp.csc_array:
    """Return the bins of the values of these features that are not zero."""
    if isinstance(X, np.ndarray):
        parts = slices(len(X), 16 * _BINS_PER_TASK // X.shape[1] + 1)
        X = sp.vstack([sp.csr_array(X[rows][:, features]) for rows in parts], "csc")
    else:
        X = X.tocsc()[:, features]
    X.data = bins.encode_entries(X.indptr, X.data, features)
    return X


@lean_kernel
def _expand(
    starts: np.ndarray,
    rows: np.ndarray,
    entry_bins: np.ndarray,
    listed: np.ndarray,
    pool: Pool,
    first_block: int,
    stop_block: int,
    blocks: np.ndarray,
) -> None:
    """Write the bins of the pool's sparse features, which have the columns `listed` of entries."""
    for k in range(len(listed)):
        feature, zero_bin = len(pool.rates) + k, pool.zero_bins[k]
        for block in range(first_block, stop_block):
            for i in range(BLOCK):
                blocks[block, feature, i] = zero_bin
        entry, stop = starts[listed[k]], starts[listed[k] + 1]
        above = stop
        while entry < above:  # binary search for the first entry in these blocks
            middle = entry + (above - entry) // 2
            if rows[middle] < first_block * BLOCK:
                entry = middle + 1
            else:
                above = middle
        while entry < stop and rows[entry] < stop_block * BLOCK:
            blocks[rows[entry] // BLOCK, feature, rows[entry] % BLOCK] = entry_bins[entry]
            entry += 1


@lean_kernel
def _transpose(bins: PoolBins, first_block: int, stop_block: int) -> None:
    for block in range(first_block, stop_block):
        for i in range(0, BLOCK, simd.WIDTH):
            for feature in range(0, bins.by_row.shape[1], simd.WIDTH):
                place = block * BLOCK + i, feature
                simd.transpose(bins.blocks, (block, feature, i), bins.by_row, place)
