"""The nearest point of a box whose coordinates sum to zero."""

import numpy as np

from polymargin.runtime.jit import subkernel


@subkernel
def balancing_shift(
    point: np.ndarray, lower: np.ndarray, upper: np.ndarray, at_least: float, undecided: np.ndarray
) -> float:
    """Return the t at which clip(point - t, lower, upper) sums to zero; `undecided` is scratch.

    Bitran and Hax's method: solve as if no bound held, fix the coordinates on whichever side is
    violated more, and repeat. A known bound t >= `at_least` fixes most coordinates beforehand.
    """
    count, fixed = 0, 0.0
    for j in range(len(point)):
        stays = point[j] - at_least >= lower[j]
        undecided[count] = j
        count += stays
        fixed += 0.0 if stays else lower[j]
    shift = at_least
    while count > 0:
        total, under, over = fixed, 0.0, 0.0
        for k in range(count):
            total += point[undecided[k]]
        shift = total / count
        for k in range(count):
            j = undecided[k]
            under += max(lower[j] - (point[j] - shift), 0.0)
            over += max(point[j] - shift - upper[j], 0.0)
        if not abs(under - over) > 0:  # also stops on NaN
            break
        bound, side, kept = (lower, 1.0, 0) if under > over else (upper, -1.0, 0)
        for k in range(count):
            j = undecided[k]
            stays = side * (point[j] - shift - bound[j]) >= 0
            undecided[kept] = j
            kept += stays
            fixed += 0.0 if stays else bound[j]
        count = kept
    return shift
