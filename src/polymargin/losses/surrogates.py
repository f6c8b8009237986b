"""Convex, decreasing functions eta(z) that stand in for the step [z <= 0]."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from polymargin.storage import storable


def exponent_limit(dtype: np.dtype) -> float:
    """Return a bound on |x| within which exp(x), and sums of many such terms, stay normal."""
    return 60.0 if dtype == np.float32 else 600.0


class Surrogate(ABC):
    """A function eta of a score difference z. Methods work elementwise and keep the dtype."""

    is_smooth: ClassVar[bool] = True

    @property
    def scale(self) -> float:
        """The change in z over which the slope changes markedly."""
        return 1.0

    @abstractmethod
    def value(self, z: np.ndarray) -> np.ndarray:
        """Return eta(z)."""

    @abstractmethod
    def derivatives(self, z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return eta'(z), or a subgradient, and eta''(z), as new arrays."""

    def log_steepness(self, z: np.ndarray) -> np.ndarray:
        """Return log(-eta'(z)), from which the links are built."""
        return np.log(np.maximum(-self.derivatives(z)[0], np.finfo(z.dtype).tiny))


def _check_positive(name: str, value: float, *, or_zero: bool = False) -> None:
    if not (0 < value < math.inf or (or_zero and value == 0)):
        wanted = "zero or more" if or_zero else "positive"
        raise ValueError(f"{name} must be finite and {wanted}; got {value!r}.")


@storable
@dataclass(frozen=True)
class Hinge(Surrogate):
    """eta(z) = max(0, margin - z)."""

    margin: float = 1.0
    is_smooth = False

    def __post_init__(self) -> None:
        _check_positive("The margin of a hinge", self.margin)

    def value(self, z: np.ndarray) -> np.ndarray:
        return np.maximum(self.margin - z, 0)

    def derivatives(self, z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return -(z < self.margin).astype(z.dtype), np.zeros_like(z)


def _softplus(x: np.ndarray) -> np.ndarray:
    """Return log(1 + exp(x)); several times faster than `np.logaddexp`."""
    return np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x)))


@storable
@dataclass(frozen=True)
class Coherence(Surrogate):
    """eta(z) = T log(1 + exp((margin - z) / T)), which falls to the hinge as T goes to 0."""

    temperature: float = 1.0
    margin: float = 1.0

    def __post_init__(self) -> None:
        _check_positive("temperature", self.temperature)
        _check_positive("margin", self.margin, or_zero=True)

    @property
    def scale(self) -> float:
        return self.temperature

    def value(self, z: np.ndarray) -> np.ndarray:
        return self.temperature * _softplus((self.margin - z) / self.temperature)

    def derivatives(self, z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        limit = exponent_limit(z.dtype)
        odds = np.exp(np.clip((z - self.margin) * (1 / self.temperature), -limit, limit))
        slope = -1 / (1 + odds)
        odds *= slope
        odds *= slope
        odds *= 1 / self.temperature
        return slope, odds

    def log_steepness(self, z: np.ndarray) -> np.ndarray:
        return -_softplus((z - self.margin) / self.temperature)


@storable
@dataclass(frozen=True)
class Logistic(Surrogate):
    """eta(z) = log2(1 + exp(-z))."""

    _natural: ClassVar = Coherence(temperature=1.0, margin=0.0)

    def value(self, z: np.ndarray) -> np.ndarray:
        return self._natural.value(z) / math.log(2)

    def derivatives(self, z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        slope, curvature = self._natural.derivatives(z)
        return slope / math.log(2), curvature / math.log(2)


@storable
@dataclass(frozen=True)
class Exponential(Surrogate):
    """eta(z) = exp(-z), continued along its tangent where it would overflow."""

    def value(self, z: np.ndarray) -> np.ndarray:
        exponent = np.minimum(-z, exponent_limit(z.dtype))
        return np.exp(exponent) * (1 + (-z - exponent))

    def derivatives(self, z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        curvature = np.exp(np.minimum(-z, exponent_limit(z.dtype)))
        return -curvature, curvature

    def log_steepness(self, z: np.ndarray) -> np.ndarray:
        return -z


@storable
@dataclass(frozen=True)
class SquaredHinge(Surrogate):
    """eta(z) = max(0, 1 - z)^2."""

    def value(self, z: np.ndarray) -> np.ndarray:
        return np.maximum(1 - z, 0) ** 2

    def derivatives(self, z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return -2 * np.maximum(1 - z, 0), 2 * (z < 1).astype(z.dtype)
