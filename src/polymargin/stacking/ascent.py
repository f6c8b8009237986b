"""A quick linear margin machine, by stochastic dual coordinate ascent (SDCA).

It minimises |W|^2 / 2 + C sum_i weight_i L(x_i W + margin for the rivals, y_i), where L is the
Fenchel-Young loss of 1.5-entmax. That lies between the logit loss and a squared hinge, and gives
most rivals of a row a gradient of exactly zero, so a step writes few classes' coefficients.
A few passes predict as well as the optimum does, so there is no test of optimality.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from polymargin.linear.products import RowMatrix, add_outer, row_times
from polymargin.runtime import simd
from polymargin.runtime.jit import lean_kernel
from polymargin.runtime.threads import run_tasks, slices

_MARGIN = 0.25
_TAPER = 2.0  # steps shrink over the last 1 / _TAPER of the visits
_INTERCEPT_SQUARE = 0.1  # of the constant feature, beside rows whose square is about 1
_PRODUCTS_PER_CALL = 2**28  # keeps each call of the kernel short
_NEGLIGIBLE = 1e-3  # a change in a row's probabilities that is not worth writing


@dataclass(frozen=True)
class Problem:
    """Sparse or dense rows of `width` features, with labels, and weights that average 1."""

    matrix: RowMatrix
    width: int
    y: np.ndarray
    weights: np.ndarray
    n_classes: int


@dataclass(frozen=True)
class Ascent:
    """The duals, and W = sum_i x_i duals_i' with the intercept as its last row."""

    duals: np.ndarray
    W: np.ndarray  # padded to whole vectors

    @classmethod
    def start(cls, problem: Problem) -> Self:
        duals = np.zeros((len(problem.y), problem.n_classes), np.float32)
        return cls(duals, simd.aligned_zeros((problem.width + 1, simd.padded(problem.n_classes))))

    def visit(self, problem: Problem, rows: np.ndarray, C: float, passes: int, seed: int) -> None:
        """Set the duals of each of the `rows` to their optimum, `passes` times in random order."""
        rng, matrix = np.random.default_rng(seed), problem.matrix
        order = np.concatenate([rng.permutation(rows) for _ in range(passes)])
        # Steps shrink towards the end, or the last rows would leave their mark on common features.
        steps = np.minimum(np.linspace(_TAPER, 0, len(order), endpoint=False), 1)
        size = _PRODUCTS_PER_CALL * len(problem.y) // (len(matrix.values) + len(problem.y))
        data = matrix, problem.y, C * problem.weights
        scratch = simd.aligned_zeros((3, self.W.shape[1])), np.empty(problem.n_classes, np.intp)

        def call(part: slice) -> None:
            _visit(*data, order[part], steps[part], self.duals, self.W, *scratch)

        for part in slices(len(order), size // self.W.shape[1] + 1):
            run_tasks(call, [part], 1)  # which notices Ctrl-C in another thread


def row_scores(matrix: RowMatrix, rows: np.ndarray, W: np.ndarray, n_classes: int) -> np.ndarray:
    """Return the float32 scores of some rows. The last row of `W` is the intercept."""
    scores = np.empty((len(rows), W.shape[1]), np.float32)
    _multiply(matrix, rows, W, scores)
    return scores[:, :n_classes] + W[-1, :n_classes]


@lean_kernel
def _multiply(matrix: RowMatrix, rows: np.ndarray, W: np.ndarray, scores: np.ndarray) -> None:
    for k in range(len(rows)):
        row_times(matrix, rows[k], W, scores, k)


@lean_kernel
def _visit(
    matrix: RowMatrix,
    y: np.ndarray,
    costs: np.ndarray,
    order: np.ndarray,
    steps: np.ndarray,
    duals: np.ndarray,
    W: np.ndarray,
    scratch: np.ndarray,
    support: np.ndarray,
) -> None:
    """Give each row the duals cost (e_y - p), where p are its probabilities after the step.

    They solve sqrt(p_j) + pull p_j = max(z_j - level, 0) and sum to one, with z the scores that
    p = 0 would give. Newton's method finds the level from below, so classes only ever drop out.
    """
    n_classes, intercept = duals.shape[1], len(W) - 1
    z, p, change = scratch[0], scratch[1], scratch[2]
    for visit, i in enumerate(order):
        row_times(matrix, i, W, scratch, 0)
        square = _INTERCEPT_SQUARE
        for k in range(matrix.starts[i], matrix.starts[i + 1], simd.WIDTH):
            values = simd.load_some(matrix.values, (k,), matrix.starts[i + 1] - k, 0)
            square += simd.total(values * values)
        pull, level = square * costs[i], -np.inf
        z[y[i]] += pull - _MARGIN
        for j in range(n_classes):
            z[j] += W[intercept, j] - square * duals[i, j]
            level, support[j], p[j] = max(level, z[j] - 1 - pull), j, 0
        n_support, total = n_classes, 1.0
        for _ in range(50):
            n_left, total, slope = 0, 0.0, 0.0
            for k in range(n_support):
                j = support[k]
                excess, p[j] = z[j] - level, 0
                if excess > 0:
                    radical = np.sqrt(1 + 4 * pull * excess)
                    root = 2 * excess / (1 + radical)
                    p[j], support[n_left], n_left = root * root, j, n_left + 1
                    total, slope = total + root * root, slope + 2 * root / radical
            if total < 1.01:
                break
            n_support, level = n_left, level + (total - 1) / slope
        largest, factor = 0.0, costs[i] / total
        for j in range(n_classes):
            change[j] = steps[visit] * (costs[i] * (j == y[i]) - factor * p[j] - duals[i, j])
            largest = max(largest, abs(change[j]))
        if largest > _NEGLIGIBLE * min(costs[i], 1):
            for j in range(n_classes):
                duals[i, j] += change[j]
                W[intercept, j] += _INTERCEPT_SQUARE * change[j]
            add_outer(matrix, i, change, W)
