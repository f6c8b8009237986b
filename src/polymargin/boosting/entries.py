"""Histograms that skip each column's commonest code.

If every leaf searches the same columns, the histogram cells that a row adds to can be listed once.
The commonest code is left off the lists, and gets what the others leave of the leaf's total. In a
mostly zero table that saves nearly all the work.
"""

from typing import NamedTuple, Self

import numpy as np

from polymargin.boosting.cells import COUNT
from polymargin.boosting.sample import Sample
from polymargin.runtime import simd
from polymargin.runtime.jit import lean_kernel, subkernel


class Entries(NamedTuple):
    """Row i adds to the cells `places[starts[i] : starts[i + 1]]`.

    The histogram of the k-th column spans `offsets[k] : offsets[k + 1]` and skips `skipped[k]`.
    """

    starts: np.ndarray
    places: np.ndarray
    offsets: np.ndarray
    skipped: np.ndarray

    @classmethod
    def of(cls, by_row: np.ndarray, n_rows: int, n_codes: np.ndarray) -> Self:
        """List the entries of the codes in all columns."""
        glimpse = np.sort(by_row[: n_rows : n_rows // 32 + 1], axis=0)
        common = glimpse[len(glimpse) // 2]  # any code that most rows have is the median
        offsets = np.append(0, n_codes.cumsum())
        starts = np.zeros(n_rows + 1, np.int64)
        places = np.empty(np.count_nonzero(by_row[:n_rows] != common) + 1, np.uint32)
        _list_entries(by_row, common, offsets, starts, places)
        return cls(starts, places, offsets, offsets[:-1] + common)


NO_ENTRIES = Entries(*(np.zeros(0, kind) for kind in (np.int64, np.uint32, np.int64, np.int64)))


@lean_kernel
def _list_entries(
    by_row: np.ndarray,
    common: np.ndarray,
    offsets: np.ndarray,
    starts: np.ndarray,
    places: np.ndarray,
) -> None:
    count = 0
    for row in range(len(starts) - 1):
        for column in range(len(common)):
            places[np.uint64(count)] = offsets[column] + by_row[row, column]
            count += by_row[row, column] != common[column]
        starts[row + 1] = count


@subkernel
def fill_from_entries(histograms: np.ndarray, entries: Entries, sample: Sample, leaf: int) -> None:
    """Do what `fill_histograms` does, for all columns."""
    whole = simd.filled(histograms, 0)
    for member in sample.order[sample.bounds[leaf, 0] : sample.bounds[leaf, 1]]:
        row, cell = sample.rows[member], simd.load(sample.cells, (member, 0))
        whole += cell
        for k in range(np.uint64(entries.starts[row]), np.uint64(entries.starts[row + 1])):
            place = entries.places[k], 0
            simd.store(histograms, place, simd.load(histograms, place) + cell)
    for column, skipped in enumerate(entries.skipped):
        rest = whole
        for code in range(entries.offsets[column], entries.offsets[column + 1]):
            rest -= simd.load(histograms, (code, 0))
        simd.store(histograms, (skipped, 0), rest)
        if histograms[skipped, COUNT] == 0:  # all that is left is rounding
            simd.store(histograms, (skipped, 0), simd.filled(histograms, 0))
