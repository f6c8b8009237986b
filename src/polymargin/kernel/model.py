"""A fitted kernel machine."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from polymargin.features import Matrix
from polymargin.features.design import Design, Scaling
from polymargin.kernel.functions import Kernel
from polymargin.runtime.blas import serial_blas
from polymargin.runtime.threads import run_tasks, slices
from polymargin.storage import check_array, storable

_ROWS_PER_TASK = 256
_LANDMARKS_PER_BLOCK = 512  # with the rows, a block of the kernel matrix that stays in the cache


@storable
@dataclass(frozen=True)
class KernelModel:
    """Scores are `kernel(rows, landmarks) @ coefficients + intercept`, for the scaled design."""

    design: Design
    scaling: Scaling
    kernel: Kernel
    landmarks: Matrix  # (rank, design.width), already scaled
    coefficients: np.ndarray  # (rank, m), with rows that sum to zero
    intercept: np.ndarray

    def __post_init__(self) -> None:
        check_array(self.intercept, "intercept", np.float64, (None,))
        check_array(self.coefficients, "coefficients", np.float64, (None, self.n_classes))
        if not (
            isinstance(self.kernel, Kernel)
            and self.landmarks.shape == (len(self.coefficients), self.design.width)
            and self.scaling.centres.shape == (self.design.width,)
        ):
            raise ValueError("the landmarks do not match the regressors or the coefficients")

    @property
    def n_features(self) -> int:
        return len(self.design.n_levels)

    @property
    def n_classes(self) -> int:
        return len(self.intercept)

    def scores(self, X: Matrix, threads: int) -> np.ndarray:
        scores = np.tile(self.intercept, (X.shape[0], 1))
        is_sparse = sp.issparse(self.landmarks)
        rank = len(self.coefficients)
        parts = slices(rank, max(rank, 1) if is_sparse else _LANDMARKS_PER_BLOCK)

        def score(block: slice) -> None:
            rows = self.design.transform(X[block])
            if self.kernel.function != "precomputed" and sp.issparse(rows) != is_sparse:
                rows = sp.csr_array(rows) if isinstance(rows, np.ndarray) else rows.toarray()
            rows = self.scaling.apply(rows)
            for part in parts:
                scores[block] += self.kernel(rows, self.landmarks[part]) @ self.coefficients[part]

        with serial_blas():
            run_tasks(score, slices(len(scores), _ROWS_PER_TASK), threads)
        return scores - scores.mean(axis=1, keepdims=True)
