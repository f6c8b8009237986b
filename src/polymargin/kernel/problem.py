"""From a table's rows to features for the linear solvers, and from their solution to a model."""

import numpy as np
from scipy.linalg import solve_triangular

from polymargin.features import Matrix
from polymargin.features.design import Design, Scaling, column_variances
from polymargin.kernel.factor import factorise
from polymargin.kernel.functions import Kernel
from polymargin.kernel.model import KernelModel


def scale_gamma(rows: Matrix, weights: np.ndarray, centres: np.ndarray) -> float:
    """Return `SVC`'s gamma="scale" for `rows + centres`, with weights counting as repeats."""
    shares = weights / weights.sum()
    variance = column_variances(rows, shares).mean() + np.var(shares @ rows + centres)
    return 1 / (rows.shape[1] * variance) if variance > 0 else 1.0


class KernelProblem:
    """With F F' = K, the function F w has the norm |w|, so a kernel machine is a linear one on F."""

    def __init__(
        self,
        design: Design,
        scaling: Scaling,
        kernel: Kernel,
        rows: Matrix,
        as_landmarks: Matrix,
        weights: np.ndarray,
        max_rank: int | None,
        seed: int,
        threads: int,
    ) -> None:
        self.design, self.scaling, self.kernel = design, scaling, kernel
        rng = np.random.default_rng(seed)
        factor = factorise(kernel, rows, as_landmarks, weights, max_rank, rng, threads)
        self.features, self.unexplained = factor.features, factor.unexplained
        self.landmarks = as_landmarks[factor.landmarks]
        self._triangle = self.features[factor.landmarks, 1:]
        self._means = (weights / weights.sum()).astype(self.features.dtype) @ self.features[:, 1:]
        self.features[:, 1:] -= self._means

    def model(self, W: np.ndarray) -> KernelModel:
        """Return the model for a solver's W, whose first row is the intercept."""
        coefficients = solve_triangular(self._triangle, W[1:], trans="T", lower=True)
        intercept = W[0] - self._means @ W[1:]
        coefficients = np.ascontiguousarray(coefficients)
        return KernelModel(
            self.design, self.scaling, self.kernel, self.landmarks, coefficients, intercept
        )
