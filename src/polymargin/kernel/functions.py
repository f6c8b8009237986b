"""The kernels, as functions from two blocks of rows to a block of the kernel matrix."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.utils.extmath import row_norms, safe_sparse_dot

from polymargin.features import Matrix
from polymargin.features.design import dense
from polymargin.runtime.threads import slices
from polymargin.storage import storable

KERNEL_NAMES = ("rbf", "poly", "linear", "precomputed")
_LARGEST_EXPONENT = 100.0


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
            return self.against(landmarks)(rows, None)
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

    def against(self, landmarks: Matrix) -> Callable[[Matrix, np.ndarray | None], np.ndarray]:
        """Return the RBF kernel as a function of rows, and of an array to fill or None."""
        gamma, of_landmarks = float(self.gamma), row_norms(landmarks, squared=True)[:, None]
        if is_dense := isinstance(landmarks, np.ndarray):
            # Two more entries put the squared norms into the same matrix product.
            lifted = np.hstack([2 * landmarks, -np.ones_like(of_landmarks), -of_landmarks])
            lifted *= gamma
        else:
            transpose = landmarks.T.tocsr()

        def block(rows: Matrix, out: np.ndarray | None) -> np.ndarray:
            of_rows = row_norms(rows, squared=True)[:, None]
            if is_dense:
                exponents = np.hstack([dense(rows), of_rows, np.ones_like(of_rows)])
                exponents = np.matmul(exponents, lifted.T, out=out)
            else:
                exponents = gamma * (2 * dense(rows @ transpose) - of_rows - of_landmarks.T)
            np.clip(exponents, -60, 0, out=exponents)
            return np.exp(exponents, out=exponents if out is None else out)

        return block

    def rounded(self, rows: Matrix) -> Matrix:
        """Return the rows in single precision, unless the RBF kernel would lose too many digits."""
        is_safe = self.gamma * row_norms(rows, squared=True).mean() < _LARGEST_EXPONENT
        return rows.astype(np.float32) if is_safe else rows

    def _called(self, rows: Matrix, landmarks: Matrix) -> np.ndarray:
        block = self.function(rows, landmarks)  # type: ignore[operator]
        block = np.array(block.toarray() if sp.issparse(block) else block, np.float64)
        if block.shape != (shape := (rows.shape[0], landmarks.shape[0])):
            raise ValueError(f"kernel(A, B) must have the shape {shape}; got {block.shape}.")
        return block
