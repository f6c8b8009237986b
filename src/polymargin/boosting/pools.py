"""Choosing the columns that a round of a wide table looks at."""

import numpy as np

from polymargin.boosting.cells import decrease, make_cell
from polymargin.boosting.sample import Derivatives
from polymargin.runtime import simd
from polymargin.runtime.jit import lean_kernel


def draw_pool(merits: np.ndarray, size: int, rng: np.random.Generator) -> np.ndarray:
    """Draw `size` positions without replacement, each in proportion to its merit."""
    waits = rng.standard_exponential(len(merits)) / (merits + 1e-100)
    return np.sort(np.argpartition(waits, size - 1)[:size])


def merits_from_gains(gains: np.ndarray) -> np.ndarray:
    """Favour columns that have been of use, and leave the others a fair chance."""
    return gains + gains.mean()


def merits_from_cells(cells: np.ndarray, ridge: float) -> np.ndarray:
    """Favour the columns of a sparse table whose non-zero rows would gain from a leaf."""
    gains = np.empty(len(cells))
    _gains(cells, ridge + 1e-30, gains)
    return gains**2


@lean_kernel
def sum_nonzero_rows(
    row_starts: np.ndarray,
    slots: np.ndarray,
    derivatives: Derivatives,
    signs: np.ndarray,
    cells: np.ndarray,
) -> None:
    """Add each row's cell to the cells of the columns in which it has an entry."""
    for row in range(len(row_starts) - 1):
        if derivatives.importances[row] > 1e-3:
            cell = make_cell(derivatives.gradients, derivatives.curvatures, row, signs, 1.0)
            for slot in slots[row_starts[row] : row_starts[row + 1]]:
                if slot >= 0:
                    simd.store(cells, (slot, 0), simd.load(cells, (slot, 0)) + cell)


@lean_kernel
def _gains(cells: np.ndarray, ridge: float, gains: np.ndarray) -> None:
    for slot in range(len(cells)):
        gains[slot] = simd.total(decrease(simd.load(cells, (slot, 0)), ridge))
