"""Gradient sketching: a row's derivatives as one vector of 16 floats, whatever the classes.

    lanes  0..6  gradients of 7 groups of classes      lane  7  the squared norm of those gradients
    lanes 8..14  hessians of the same groups           lane 15  the number of rows

A bin of a histogram is the sum of its rows' sketches, and fills one cache line. Class j belongs to
group j mod 7, and adds its gradient with a sign drawn anew for each tree, as in a count sketch. Up
to seven classes that loses nothing. With more, the squared sums that rank splits stay right on
average. Leaf values never come from sketches, but from the exact derivatives.
"""

from typing import Any

import numpy as np

from polymargin.boosting.gradients import Derivatives
from polymargin.boosting.randomness import uniform
from polymargin.runtime import simd
from polymargin.runtime.jit import subkernel

N_GROUPS = simd.WIDTH // 2 - 1
SQUARES, COUNT = N_GROUPS, simd.WIDTH - 1


@subkernel
def draw_signs(signs: np.ndarray, emphases: np.ndarray, key: int) -> None:
    """Give each class its emphasis, with a random sign. A vector of zeros must follow."""
    for j in range(len(emphases)):
        signs[j] = emphases[j] if uniform(key, j) < 0.5 else -emphases[j]


@subkernel
def sketch_of(derivatives: Derivatives, row: int, signs: np.ndarray, weight: float) -> Any:
    """Return the sketch of one row's derivatives, times `weight`."""
    gradients, hessians = derivatives.gradients, derivatives.hessians
    n_classes = gradients.shape[1]
    gradient = hessian = simd.filled(gradients, 0)
    for j in range(0, n_classes, N_GROUPS):
        count = min(N_GROUPS, n_classes - j)
        gradient += simd.load_some(gradients, (row, j), count, 0) * simd.load(signs, (j,))
        hessian += simd.load_some(hessians, (row, j), count, 0)
    gradient, hessian = simd.halves(gradient * weight)[0], simd.halves(hessian * weight)[0]
    return simd.join(
        simd.with_lane(gradient, N_GROUPS, simd.total(gradient * gradient)),
        simd.with_lane(hessian, N_GROUPS, 1),
    )


@subkernel
def gradient_and_hessian(sums: Any) -> tuple[Any, Any]:
    """Return those of each group of classes, from a sum of sketches."""
    gradient, hessian = simd.halves(sums)
    return simd.with_lane(gradient, N_GROUPS, 0), simd.with_lane(hessian, N_GROUPS, 0)


@subkernel
def ridge_for(whole: Any, ridge: float) -> Any:
    """Return what `split_score` adds to the hessians of the parts of `whole`."""
    # The first term outweighs the rounding error of a hessian that is found by subtraction.
    each = simd.halves(whole)[1] * 2e-7 + (ridge + 1e-30)
    return simd.with_lane(each, N_GROUPS, np.inf)  # so that this lane scores nothing


@subkernel
def split_score(part: Any, whole: Any, ridge: Any) -> float:
    """Return G^2 / (H + ridge), summed over the groups of `part` and of the rest of `whole`.

    That is twice the fall in loss that a Newton step on each side promises.
    """
    (left_gradient, left_hessian), (right_gradient, right_hessian) = (
        simd.halves(part),
        simd.halves(whole - part),
    )
    gradient = simd.join(left_gradient, right_gradient)
    hessian = simd.maximum(simd.join(left_hessian, right_hessian), 0) + simd.join(ridge, ridge)
    return simd.total(gradient * (gradient / hessian))


@subkernel
def split_gain(part: Any, whole: Any, ridge: Any) -> float:
    """Return by how much the split scores better than none."""
    return split_score(part, whole, ridge) - split_score(whole, whole, ridge)


@subkernel
def gain_by_chance(sums: np.ndarray, place: int) -> float:
    """Return the mean gain, in one group of classes, of splitting some rows at random."""
    hessian = gradient_and_hessian(simd.load(sums, (place, 0)))[1]
    return sums[place, SQUARES] / (simd.total(hessian) + 1e-30)
