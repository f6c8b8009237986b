"""The kernels, as functions from two blocks of rows to a block of the kernel matrix."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.utils.extmath import row_norms, safe_sparse_dot

from polymargin.features import Matrix
from polymargin.runtime.threads import slices
from polymargin.storage import storable

KERNEL_NAMES = ("rbf", "poly", "linear", "precomputed")


@storable
@dataclass(frozen=True)
class Kernel:
    """A kernel, with the parameters that scikit-learn's `SVC` gives it.

    With "precomputed", a row holds its kernel values, and a landmark is a sparse row with a single
    1 that picks one of them. So it is computed like the linear kernel.
    """

    function: str | Callable[[Any, Any], Any]
    gamma: float
    degree: int
    coef0: float

    def __post_init__(self) -> None:
        if not (callable(self.function) or self.function in KERNEL_NAMES):
            raise ValueError(f"unknown kernel {self.function!r}")

    def __call__(self, rows: Matrix, landmarks: Matrix) -> np.ndarray:
        """Return a new float64 array of shape (rows, landmarks)."""
        if self.function == "rbf":
            return self._rbf(rows, landmarks)
        if callable(self.function):
            block = self._called(rows, landmarks)
        else:
            block = safe_sparse_dot(rows, landmarks.T, dense_output=True)
        if self.function == "poly":
            base = self.gamma * block + self.coef0
            block = base.copy()
            for _ in range(self.degree - 1):  # many times faster than a general power
                block *= base
        if not np.isfinite(block).all():
            raise ValueError("The kernel has values that are not finite; rescale the features.")
        return block

    def diagonal(self, rows: Matrix, as_landmarks: Matrix) -> np.ndarray:
        """Return each row's kernel value with itself."""
        if self.function == "rbf":
            return np.ones(rows.shape[0])
        blocks = slices(rows.shape[0], 128)
        return np.concatenate([self(rows[b], as_landmarks[b]).diagonal().copy() for b in blocks])

    def _rbf(self, rows: Matrix, landmarks: Matrix) -> np.ndarray:
        of_rows, of_landmarks = (row_norms(X, squared=True)[:, None] for X in (rows, landmarks))
        if sp.issparse(rows) or sp.issparse(landmarks):
            block = safe_sparse_dot(rows, landmarks.T, dense_output=True)
            block = self.gamma * (2 * block - of_rows - of_landmarks.T)
        else:  # two more entries put the squared norms into the same matrix product
            left = self.gamma * np.hstack([2 * rows, -of_rows, -np.ones_like(of_rows)])
            block = left @ np.hstack([landmarks, np.ones_like(of_landmarks), of_landmarks]).T
        return np.exp(np.clip(block, -60, 0, out=block), out=block)

    def _called(self, rows: Matrix, landmarks: Matrix) -> np.ndarray:
        block = self.function(rows, landmarks)  # type: ignore[operator]
        block = np.array(block.toarray() if sp.issparse(block) else block, np.float64)
        if block.shape != (shape := (rows.shape[0], landmarks.shape[0])):
            raise ValueError(f"kernel(A, B) must have the shape {shape}; got {block.shape}.")
        return block
