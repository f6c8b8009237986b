"""The summary of a row that split search adds up: one vector, which fills one cache line.

    lanes  0..6  gradients of 7 groups of classes      lane  7  the squared size of those gradients
    lanes 8..14  curvatures of the same groups         lane 15  the number of rows

Class j belongs to group j mod 7, and adds its gradient with a sign drawn anew for each tree. Up to
seven classes that loses nothing. With more, the squared sums that rank splits stay right on average
and cost the same. Leaf values never come from cells, but from the exact gradients.
"""

from typing import Any

import numpy as np

from polymargin.runtime import simd
from polymargin.runtime.jit import subkernel

N_GROUPS = simd.WIDTH // 2 - 1
COUNT = simd.WIDTH - 1


@subkernel
def make_cell(
    gradients: np.ndarray, curvatures: np.ndarray, row: int, signs: np.ndarray, weight: float
) -> Any:
    """Fold one row's derivatives, times `weight`, into a cell."""
    n_classes = gradients.shape[1]
    gradient = curvature = simd.filled(gradients, 0)
    for j in range(0, n_classes, N_GROUPS):
        count = min(N_GROUPS, n_classes - j)
        gradient += simd.load_some(gradients, (row, j), count, 0) * simd.load(signs, (j,))
        curvature += simd.load_some(curvatures, (row, j), count, 0)
    gradient, curvature = simd.halves(gradient * weight)[0], simd.halves(curvature * weight)[0]
    return simd.join(
        simd.with_lane(gradient, N_GROUPS, simd.total(gradient * gradient)),
        simd.with_lane(curvature, N_GROUPS, 1),
    )


@subkernel
def derivatives(cell: Any) -> tuple[Any, Any]:
    """Return the gradients and the curvatures of a cell's groups."""
    gradient, curvature = simd.halves(cell)
    return simd.with_lane(gradient, N_GROUPS, 0), simd.with_lane(curvature, N_GROUPS, 0)


@subkernel
def decrease(cell: Any, ridge: Any) -> Any:
    """Return, for each group, twice the fall in loss that a Newton step on these rows promises."""
    gradient, curvature = derivatives(cell)
    return gradient * gradient / (simd.maximum(curvature, 0) + ridge)
