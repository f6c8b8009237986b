"""A kernel machine as a linear one: with F F' = K, the function F w has the norm |w|."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.linalg import solve_triangular

from polymargin.features import Matrix
from polymargin.kernel.factor import factorise
from polymargin.kernel.functions import Kernel
from polymargin.linear.penalty import Penalty
from polymargin.linear.rows import LocalRows
from polymargin.losses import Loss


@dataclass(frozen=True)
class KernelRows:
    """Training rows, as the kernel's first and as its second argument."""

    rows: Matrix
    as_landmarks: Matrix
    y: np.ndarray
    weights: np.ndarray
    n_classes: int

    def take(self, positions: np.ndarray) -> Self:
        """Return some of the rows."""
        rows = self.rows[positions]
        as_landmarks = rows if self.as_landmarks is self.rows else self.as_landmarks[positions]
        return type(self)(
            rows, as_landmarks, self.y[positions], self.weights[positions], self.n_classes
        )


def ridge_for(loss: Loss) -> Penalty:
    """Return the kernel machine's penalty."""
    return Penalty(0.0, grouped=False, n_intercepts=1, constrained=not loss.shift_invariant)


class KernelProblem:
    """Solvers see a feature of ones for the intercept, then the centred factor F."""

    def __init__(
        self, kernel: Kernel, sample: KernelRows, max_rank: int | None, seed: int, threads: int
    ) -> None:
        rng, weights = np.random.default_rng(seed), sample.weights
        features, chosen, self.unexplained = factorise(
            kernel, sample.rows, sample.as_landmarks, weights, max_rank, rng, threads
        )
        self.landmarks, self._triangle = sample.as_landmarks[chosen], features[chosen, 1:]
        self._means = (weights / weights.sum()).astype(features.dtype) @ features[:, 1:]
        features[:, 1:] -= self._means
        self.rows = LocalRows(features, sample.y, weights, sample.n_classes, threads)
        self.shape = features.shape[1], sample.n_classes

    def expansion(self, W: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the landmarks' coefficients and the intercept for a solver's W."""
        coefficients = solve_triangular(self._triangle, W[1:], trans="T", lower=True)
        return np.ascontiguousarray(coefficients), W[0] - self._means @ W[1:]
