"""How far a measured error may be from the error on many more such rows."""

import math

import numpy as np
from scipy.special import stdtrit

_LEVEL = 0.95


def error_interval(
    is_wrong: np.ndarray, weights: np.ndarray, units: np.ndarray | None = None
) -> tuple[float, float]:
    """Return Wilson's 95% interval, at the effective number of rows (Korn and Graubard, 1998).

    Rows of one unit tend to be wrong together, so they count for less than independent ones.
    """
    units = np.arange(len(weights)) if units is None else np.unique(units, return_inverse=True)[1]
    shares = weights / weights.sum()
    error, of_units = float(shares @ is_wrong), np.bincount(units, shares)
    n_units = np.count_nonzero(of_units)
    if n_units < 2:
        return 0.0, 1.0
    variance = (
        (np.bincount(units, shares * (is_wrong - error)) ** 2).sum() * n_units / (n_units - 1)
    )
    # Without any variation, nothing shows that a unit's rows are independent.
    n_rows = 1 / float(of_units @ of_units)
    if variance > 1e-30:
        n_rows = min(float(error * (1 - error) / variance), 1 / float(shares @ shares))
    pull = float(stdtrit(n_units - 1, (1 + _LEVEL) / 2)) ** 2 / n_rows
    reach = math.sqrt(max(pull * error * (1 - error), 0) + pull**2 / 4)
    low, high = ((error + pull / 2 + side * reach) / (1 + pull) for side in (-1, 1))
    return max(float(low), 0.0), min(float(high), 1.0)
