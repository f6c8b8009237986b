"""A block of training rows. Whatever its methods return can be added up across blocks."""

from typing import Protocol

import numpy as np

from polymargin.features import Matrix
from polymargin.linear.lines import squared, times, transposed_times
from polymargin.losses.expansion import Expansion
from polymargin.runtime import simd
from polymargin.runtime.jit import kernel

_NEGLIGIBLE = 1e-12  # a curvature this far below the largest is left out of the full Hessian


class SmoothLoss(Protocol):
    """What Newton's method needs from a loss."""

    def expand(self, scores: np.ndarray, y: np.ndarray, weights: np.ndarray) -> Expansion: ...


def _dense(X: Matrix) -> np.ndarray:
    return np.ascontiguousarray(X if isinstance(X, np.ndarray) else X.toarray(), np.float64)


class Shard:
    """Rows of X with their labels and weights, and the loss's expansion at the current W.

    `move_to` sets the point for `gradient`; `focus` then sets the features for the other methods.
    """

    def __init__(self, X: Matrix, y: np.ndarray, weights: np.ndarray) -> None:
        self.X, self.y, self.weights = X, y, weights
        self.offsets: np.ndarray | None = None  # added to the scores before the loss sees them

    def sizes(self) -> np.ndarray:
        """Return the number of rows, the number of stored values and the total weight."""
        return np.array([len(self.y), self.X.size, self.weights.sum()])

    def second_moments(self) -> np.ndarray:
        """Return each column's weighted sum of squares, of shape (d, 1)."""
        return transposed_times(squared(self.X), self.weights[:, None])

    def move_to(self, W: np.ndarray, loss: SmoothLoss, C: float) -> float:
        """Return C times the weighted loss at W."""
        self.scores = times(self.X, W)
        scores = self.scores if self.offsets is None else self.scores + self.offsets
        self.expansion = loss.expand(scores, self.y, C * self.weights)
        return self.expansion.value

    def gradient(self) -> np.ndarray:
        """Return the gradient in W."""
        return transposed_times(self.X, self.expansion.gradient)

    def focus(self, features: np.ndarray | None) -> np.ndarray:
        """Keep to some features, and to rows with curvature.

        Returns the number of values left, and of the Hessians' entries that are not zero.
        """
        X, factors = self.X, self.expansion[2:]
        curvatures, curved = np.empty_like(factors[0]), np.empty(len(self.y), np.intp)
        n_curved, n_entries = _survey(*factors, curvatures, curved)
        if n_curved < 0.6 * len(self.y):  # else the copy would cost more than it saves
            curved = curved[:n_curved]
            X, curvatures, factors = X[curved], curvatures[curved], [f[curved] for f in factors]
        self._X = X if features is None else X[:, features]
        self._factors, self._curvatures = factors, curvatures
        return np.array([self._X.size, n_entries])

    def hessian_times(self, V: np.ndarray) -> np.ndarray:
        """Return the Hessian in W times V."""
        Z = times(self._X, V)
        _apply_hessians(*self._factors, Z)
        return transposed_times(self._X, Z)

    def hessian_diagonal(self) -> np.ndarray:
        """Return the Hessian's diagonal, shaped like W."""
        return transposed_times(squared(self._X), self._curvatures)

    def class_blocks(self, features: np.ndarray, samples_per_row: float) -> np.ndarray:
        """Estimate each class's own block of the Hessian on k features, as (m, k, k).

        Rows are sampled evenly along the running sum of their curvatures.
        """
        totals = np.ones(len(self._curvatures)) @ self._curvatures
        if not totals.any():
            return np.zeros((len(totals), len(features), len(features)))
        picks = np.zeros((len(totals), 1 + int(samples_per_row * len(self.y))), np.intp)
        _sample_evenly(self._curvatures, totals / picks.shape[1], picks)
        X = self._X if len(features) == self._X.shape[1] else self._X[:, features]
        samples = _dense(X[picks.ravel()]).reshape(*picks.shape, -1)
        return samples.mT @ samples * (totals / picks.shape[1])[:, None, None]

    def pair_blocks(self, coupled: bool) -> np.ndarray:
        """Return the Hessian's (d, d) blocks: those above the diagonal if `coupled`, else on it."""
        diagonal, left, right = (np.ascontiguousarray(factor.T) for factor in self._factors)
        n_classes, n_features = len(diagonal), self._X.shape[1]
        n_blocks = n_classes * (n_classes - 1) // 2 if coupled else n_classes
        blocks = np.zeros((n_blocks, n_features, n_features))
        _fill_blocks(_dense(self._X), diagonal, left, right, coupled, blocks)
        return blocks


@kernel
def _survey(
    diagonal: np.ndarray,
    left: np.ndarray,
    right: np.ndarray,
    curvatures: np.ndarray,
    curved: np.ndarray,
) -> tuple[int, int]:
    """Write the Hessians' diagonals and list the rows with curvature; count those and entries."""
    highest = 0.0
    for i in range(len(diagonal)):
        peak = 0.0
        for j in range(diagonal.shape[1]):
            curvatures[i, j] = max(diagonal[i, j] - 2 * left[i, j] * right[i, j], 0.0)
            peak = max(peak, curvatures[i, j])
        highest = max(highest, peak)
    n_curved = n_entries = 0
    for i in range(len(diagonal)):
        n_classes = 0
        for j in range(diagonal.shape[1]):
            n_classes += curvatures[i, j] > _NEGLIGIBLE * highest
        curved[n_curved] = i
        n_curved += n_classes > 0
        n_entries += n_classes * n_classes
    return n_curved, n_entries


@kernel
def _apply_hessians(
    diagonal: np.ndarray, left: np.ndarray, right: np.ndarray, Z: np.ndarray
) -> None:
    """Multiply each row of Z by that row's Hessian, in place."""
    n_classes = Z.shape[1]
    for i in range(len(Z)):
        on_left = on_right = simd.filled(Z, 0)
        for j in range(0, n_classes, simd.WIDTH):
            z = simd.load_some(Z, (i, j), n_classes - j, 0)
            on_left += z * simd.load_some(left, (i, j), n_classes - j, 0)
            on_right += z * simd.load_some(right, (i, j), n_classes - j, 0)
        left_sum, right_sum = simd.total(on_left), simd.total(on_right)
        for j in range(0, n_classes, simd.WIDTH):
            z = simd.load_some(Z, (i, j), n_classes - j, 0)
            z *= simd.load_some(diagonal, (i, j), n_classes - j, 0)
            z -= simd.load_some(left, (i, j), n_classes - j, 0) * right_sum
            z -= simd.load_some(right, (i, j), n_classes - j, 0) * left_sum
            simd.store_some(Z, (i, j), n_classes - j, z)


@kernel
def _sample_evenly(curvatures: np.ndarray, strides: np.ndarray, picks: np.ndarray) -> None:
    """For each class, pick the rows at which its running sum passes the middle of a stride."""
    for j in range(curvatures.shape[1]):
        ahead, count = strides[j] / 2, 0
        for i in range(len(curvatures)):
            ahead -= curvatures[i, j]
            while ahead < 0 and count < picks.shape[1]:
                picks[j, count] = i
                ahead, count = ahead + strides[j], count + 1


@kernel
def _fill_blocks(
    X: np.ndarray,
    diagonal: np.ndarray,
    left: np.ndarray,
    right: np.ndarray,
    coupled: bool,
    blocks: np.ndarray,
) -> None:
    """Set each block to the sum of |Hessian entry| x x' over the rows where that is not zero."""
    n_classes, n_rows = diagonal.shape
    rows, scaled = np.empty(n_rows, np.intp), np.empty_like(X)
    block = 0
    for j in range(n_classes):
        n_candidates = 0
        for i in range(n_rows):
            rows[n_candidates] = i
            n_candidates += diagonal[j, i] > 0
        for k in range(j + 1, n_classes) if coupled else range(j, j + 1):
            count = 0
            for i in rows[:n_candidates]:
                entry = left[j, i] * right[k, i] + right[j, i] * left[k, i]
                if not coupled:
                    entry = diagonal[j, i]
                if entry > 0:
                    root = np.sqrt(entry)
                    for f in range(X.shape[1]):
                        scaled[count, f] = root * X[i, f]
                    count += 1
            if count:
                np.dot(scaled[:count].T, scaled[:count], blocks[block])
            block += 1
