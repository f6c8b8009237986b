"""Each row's gradient and hessian, in the form that the trees are fitted to."""

from typing import NamedTuple, Self

import numpy as np

from polymargin.runtime import simd
from polymargin.runtime.jit import lean_kernel


class Derivatives(NamedTuple):
    """Weighted float32 derivatives of the loss in the scores."""

    gradients: np.ndarray  # (rows, classes)
    hessians: np.ndarray  # (rows, classes): the diagonals
    magnitudes: np.ndarray  # (rows,): half the L1 norm of the gradient, by which rows are sampled
    emphases: np.ndarray  # (classes,): factors on the gradients, in the search for splits alone

    @classmethod
    def allocate(cls, n_rows: int, emphases: np.ndarray) -> Self:
        """Make room for so many rows."""
        gradients, hessians = (np.empty((n_rows, len(emphases)), np.float32) for _ in range(2))
        return cls(gradients, hessians, np.empty(n_rows, np.float32), emphases.astype(np.float32))


@lean_kernel
def store_derivatives(
    gradients: np.ndarray,
    hessians: np.ndarray,
    floor: float,
    weights: np.ndarray,
    first_row: int,
    out: Derivatives,
) -> None:
    """Multiply the derivatives of consecutive rows by their weights, and write them to `out`.

    A hessian is raised to `floor` x |gradient|. A badly wrong row has a full gradient and almost
    no hessian, so plain Newton steps would overshoot wherever labels are noisy.
    """
    n_classes = gradients.shape[1]
    for i in range(len(gradients)):
        row, sizes = first_row + i, simd.filled(gradients, 0)
        for j in range(0, n_classes, simd.WIDTH):
            gradient = simd.load_some(gradients, (i, j), n_classes - j, 0) * weights[row]
            hessian = simd.load_some(hessians, (i, j), n_classes - j, 0) * weights[row]
            size = simd.maximum(gradient, gradient * -1)
            hessian = simd.maximum(hessian, size * floor)
            simd.store_some(out.gradients, (row, j), n_classes - j, gradient)
            simd.store_some(out.hessians, (row, j), n_classes - j, hessian)
            sizes += size
        out.magnitudes[row] = simd.total(sizes) / 2
