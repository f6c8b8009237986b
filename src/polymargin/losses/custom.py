"""A surrogate made of a user's own NumPy functions, checked before anything trains on it."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from polymargin.losses.surrogates import Surrogate

Function = Callable[[np.ndarray], ArrayLike]

_CORE = 10  # a surrogate must be finite on [-_CORE, _CORE]
_DISTANCES = np.append(np.arange(100 * _CORE) / 100, np.geomspace(_CORE, 1e6, 501))
_POINTS = np.append(-_DISTANCES[:0:-1], _DISTANCES)
_LARGEST = 1e26  # sums of many such terms still fit in a float32
_ROUNDING = 1e-9


@dataclass(frozen=True)
class CustomSurrogate(Surrogate):
    """Your own eta(z), with its first and second derivatives, for `Pairwise` or `Constrained`.

    Each function maps a float64 array elementwise. eta must be convex and decreasing, have a
    continuous slope, and lie above [z <= 0]; else a ValueError gives a point where it fails.

    The functions may overflow outside [-10, 10]. They are called only within `reach`, where they
    were checked; eta follows its tangent below that, and stays level above.
    """

    eta: Function
    slope: Function
    curvature: Function
    reach: tuple[float, float] = field(init=False, repr=False)

    def __post_init__(self) -> None:
        z = self._finite_points()
        _check_bound(self.eta, z)
        _check_derivative(self.eta, self.slope, z, "slope is not eta's derivative")
        _check_shape(self.slope, z)
        _check_no_corner(self.slope, z)
        _check_derivative(self.slope, self.curvature, z, "curvature is not slope's derivative")
        object.__setattr__(self, "reach", (float(z[0]), float(z[-1])))

    def value(self, z: np.ndarray) -> np.ndarray:
        near = self._within_reach(z)
        values = _call(self.eta, near)
        if (below := z < self.reach[0]).any():
            values[below] += _call(self.slope, near[below]) * (z[below] - near[below])
        return values.astype(z.dtype, copy=False)

    def derivatives(self, z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        near = self._within_reach(z)
        slope, curvature = _call(self.slope, near), _call(self.curvature, near)
        # The learners rely on these signs, which a user's rounding could flip.
        return np.minimum(slope, 0, dtype=z.dtype), np.maximum(curvature, 0, dtype=z.dtype)

    def _within_reach(self, z: np.ndarray) -> np.ndarray:
        return z.astype(np.float64, copy=False).clip(*self.reach)

    def _finite_points(self) -> np.ndarray:
        """Return the widest run of `_POINTS` around zero on which nothing overflows."""
        usable = np.ones(len(_POINTS), np.bool_)
        for name in ("eta", "slope", "curvature"):
            values = _call(getattr(self, name), _POINTS)
            _refuse(~np.isfinite(values) & (abs(_POINTS) <= _CORE), _POINTS, f"{name} is", values)
            usable &= (abs(values) <= _LARGEST) | (abs(_POINTS) <= 0.1)
        stops = _POINTS[~usable]
        lowest, highest = (
            stops[stops < 0].max(initial=-np.inf),
            stops[stops > 0].min(initial=np.inf),
        )
        return _POINTS[(lowest < _POINTS) & (highest > _POINTS)]


def _call(function: Function, z: np.ndarray) -> np.ndarray:
    """Return a new array like `z`, even if the function gives a number or alters its argument."""
    with np.errstate(all="ignore"):
        return np.full(z.shape, function(z.copy()), np.float64)


def _refuse(failed: np.ndarray, z: np.ndarray, problem: str, values: np.ndarray) -> None:
    """Raise at the failing point that is nearest to zero, if there is one."""
    if failed.any():
        at = np.where(failed, abs(z), np.inf).argmin()
        raise ValueError(f"Invalid surrogate at z = {z[at]:.6g}: {problem} {values[at]:.6g}.")


def _noise(values: np.ndarray) -> np.ndarray:
    return _ROUNDING * np.maximum(abs(values), 1)


def _check_bound(eta: Function, z: np.ndarray) -> None:
    values = _call(eta, z)
    _refuse(values < (z <= 0) - _ROUNDING, z, "eta is no upper bound of [z <= 0]; it is", values)


def _check_shape(slope: Function, z: np.ndarray) -> None:
    slopes = _call(slope, z)
    change = np.diff(slopes)
    _refuse(change < -_noise(slopes[1:]), z[1:], "eta must be convex; its slope falls by", -change)
    rising = np.where(z <= 0, slopes >= 0, slopes > _ROUNDING)
    _refuse(rising, z, "eta must decrease, but its slope is", slopes)


def _check_derivative(function: Function, derivative: Function, z: np.ndarray, what: str) -> None:
    """Require a short secant to lie among the derivatives along it, which holds at a corner too."""
    z = z[1:-1]
    along = z + np.outer([-1e-5, 0, 1e-5], np.maximum(abs(z), 1))
    values, claimed = _call(function, along), _call(derivative, along)
    secant = (values[2] - values[0]) / (along[2] - along[0])
    slack = 1e-4 * abs(secant) + _noise(values[1])
    agrees = (claimed.min(axis=0) - slack <= secant) & (secant <= claimed.max(axis=0) + slack)
    _refuse(~agrees, z, f"{what}, which finite differences put at", secant)


def _check_no_corner(slope: Function, z: np.ndarray) -> None:
    """Bisect each interval toward the greater change in slope; only a jump survives that."""
    low, high = z[:-1], z[1:]
    for _ in range(32):
        middle = (low + high) / 2
        left, centre, right = _call(slope, np.array([low, middle, high]))
        in_left = centre - left > right - centre
        low, high = np.where(in_left, low, middle), np.where(in_left, middle, high)
    jump = right - left
    _refuse(jump > 1e3 * _noise(left), low, "eta must be smooth, but its slope jumps by", jump)
