"""How far to go along a Newton step."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

ROUNDING = 1e-14  # of an objective
_SUFFICIENT = 1e-2  # of the promised gain
_FLATTENED = 0.9  # of the first slope
_MAX_TRIALS = 60


class _Probe(NamedTuple):
    length: float
    value: float
    slope: float


def step_length(
    value_at: Callable[[float], float],
    slope_here: Callable[[], float],
    first_value: float,
    first_slope: Callable[[], float],
    gain: float,
) -> tuple[float, float]:
    """Return the length at which `value_at` was last called, and its value there.

    A step that must be cut short meets the strong Wolfe conditions. A far row, or a cold loss, puts
    a wall in the way that the Hessian cannot see, and mere backtracking would creep up to it for
    ever. The tangents on its two sides cross at its foot, where the next Hessian does see it.
    """

    def is_lower(length: float, value: float) -> bool:
        # The gradient can still fall when rounding hides the objective's fall.
        return value <= (1 + 1e3 * ROUNDING) * first_value - _SUFFICIENT * length * gain

    if is_lower(1.0, value := value_at(1.0)):
        return 1.0, value
    first = low = _Probe(0.0, first_value, first_slope())
    high = _Probe(1.0, value, slope_here())
    for count in range(_MAX_TRIALS if first.slope < 0 else 0):
        width = high.length - low.length
        if not width > ROUNDING * high.length:
            break
        length = low.length + width * _likeliest_share(low, high, count)
        trial = _Probe(length, value_at(length), slope_here())
        if is_lower(*trial[:2]) and abs(trial.slope) <= -_FLATTENED * first.slope:
            return length, trial.value
        low, high = (trial, high) if is_lower(*trial[:2]) and trial.slope < 0 else (low, trial)
    return low.length, value_at(low.length)


def _likeliest_share(low: _Probe, high: _Probe, count: int) -> float:
    """Guess where in the bracket the minimum lies, by the crossing of tangents or a parabola."""
    width = high.length - low.length
    rise = np.float64(high.value - low.value) / width - low.slope
    with np.errstate(all="ignore"):
        crossing, vertex = 1 - rise / (high.slope - low.slope), -low.slope / (2 * rise)
    if not 0 < crossing < 1 or count % 4 == 3:
        return 0.5
    if crossing > 0.9 and vertex < 0.1:  # a wall that grows exponentially
        return 0.5 if low.length else 0.1
    return float(min(vertex, 0.9) if 0.3 < crossing < 0.7 and vertex > 0.1 else crossing)
