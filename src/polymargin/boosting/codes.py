"""The training rows as codes, in the two layouts that growing and routing need."""

from typing import NamedTuple, Self

import numpy as np

from polymargin.boosting.binning import BLOCK, Bins
from polymargin.features import Matrix
from polymargin.runtime.threads import run_tasks, slices

WINDOW = 512  # the most columns of a mostly zero table that are expanded to codes at one time
_CODES_PER_TASK = 2**18


class Codes(NamedTuple):
    """`by_row[i, j]` serves sampling, which skips rows; `blocks` serves routing, which does not."""

    by_row: np.ndarray
    blocks: np.ndarray

    @classmethod
    def of(cls, X: Matrix, bins: Bins, columns: np.ndarray, threads: int) -> Self:
        """Encode the given columns of `X`."""
        blocks = bins.empty_blocks(X.shape[0], len(columns))
        by_row = np.empty((len(blocks), BLOCK, len(columns)), blocks.dtype)

        def encode(part: slice) -> None:
            rows = slice(part.start * BLOCK, min(part.stop * BLOCK, X.shape[0]))
            bins.encode(X, rows, columns, blocks[part])
            by_row[part] = blocks[part].transpose(0, 2, 1)

        run_tasks(encode, slices(len(blocks), _CODES_PER_TASK // blocks[0].size + 1), threads)
        return cls(by_row.reshape(-1, len(columns)), blocks)


def count_filled(X: Matrix) -> int:
    """Count the cells that are not zero; in a table that fits in the window, count all."""
    if X.shape[1] <= WINDOW:
        return X.shape[0] * X.shape[1]
    return int(np.count_nonzero(X)) if isinstance(X, np.ndarray) else X.nnz
