"""A run of training rows. Whatever its methods return can be added up across chunks."""

from functools import cached_property

import numpy as np

from polymargin.features import Matrix
from polymargin.features.design import dense, stored, with_stored
from polymargin.linear.penalty import row_sums
from polymargin.linear.products import squared, times, transposed
from polymargin.losses import Loss
from polymargin.runtime import simd
from polymargin.runtime.jit import kernel

_NEGLIGIBLE = 1e-4  # of the mean curvature in the class that has least
_PROBED_ROWS, _FAR = 32, 1e6  # a far square is so many times the usual one
_FEW_SCORES = 2**13  # up to here, nothing is neglected


def _features_of(X: Matrix, features: np.ndarray) -> Matrix:
    return X.take(features, axis=1) if isinstance(X, np.ndarray) else X[:, features]


def _thinned(traces: np.ndarray, stride: float) -> tuple[np.ndarray, np.ndarray]:
    """Keep the rows whose curvature is at least `stride`, and a reweighted sample of the others."""
    chances = np.minimum(traces / max(stride, 1e-300), 1)
    kept = np.flatnonzero(np.diff(np.floor(np.cumsum(chances) + 0.5), prepend=0))
    return kept, 1 / chances[kept, None]


class Chunk:
    """Rows of X with their labels and weights, and the loss's expansion at the current W.

    `move_to` sets the point for `gradient`; `focus` then sets the features for the other methods.
    """

    def __init__(self, X: Matrix, y: np.ndarray, weights: np.ndarray, n_classes: int) -> None:
        self.X, self.y, self.weights = X, y, weights
        self.n_classes, self._is_far = n_classes, np.zeros(len(y), bool)

    @cached_property
    def _buffers(self) -> np.ndarray:
        """Reused from step to step: fresh memory costs more than the arithmetic done in it."""
        return np.zeros((7, len(self.y), self.n_classes))

    @property
    def scores(self) -> np.ndarray:
        return self._buffers[0]

    @cached_property
    def transpose(self) -> Matrix:
        return transposed(self.X)

    def sizes(self) -> np.ndarray:
        """Return the number of rows, the number of stored values and the total weight."""
        return np.array([len(self.y), self.X.size, self.weights.sum()])

    def second_moments(self) -> np.ndarray:
        """Return each feature's weighted sum of squares with and without far rows, as (2, d, 1).

        A *far* row has a value that dwarfs its feature's others. Any curvature counts there.
        """
        squares = squared(self.X)
        sums = self.weights @ squares
        probe = squares[:: len(self.y) // _PROBED_ROWS + 1]
        logs, counts = (
            np.ones(probe.shape[0]) @ with_stored(probe, values)
            for values in (np.log(np.where(stored(probe), stored(probe), 1)), stored(probe) > 0)
        )
        usual = np.where(counts, np.exp(logs / np.maximum(counts, 1)), np.inf)
        if not (sums > _FAR * usual * self.weights.min()).any():
            return np.array([sums, sums])[:, :, None]
        self._is_far = squares @ (1 / (usual + 1e-300)) > _FAR * len(usual)
        return np.array([sums, (self.weights * ~self._is_far) @ squares])[:, :, None]

    def move_to(self, W: np.ndarray, loss: Loss, C: float) -> float:
        """Return C times the weighted loss at W."""
        times(self.X, W, self.scores)
        self.expansion = loss.expand(self.scores, self.y, C * self.weights, self._buffers[3:])
        self.duals = self.expansion.gradient
        return self.expansion.value

    def gradient(self) -> np.ndarray:
        """Return the gradient in W."""
        return times(self.transpose, self.expansion.gradient)

    def focus(self, features: np.ndarray | None, thinning: float = 0.0) -> np.ndarray:
        """Keep to some features; sample the rows with under `thinning` x the mean curvature.

        Returns the number of values left, then of the entries that matter on the diagonals of the
        rows' Hessians and in the whole of them.
        """
        X, factors, curvatures = self.X, self.expansion[2:], self._buffers[2]
        _diagonals(*factors, curvatures)
        least = np.zeros(len(self.y))
        if curvatures.size > _FEW_SCORES:
            means = np.ones(len(curvatures)) @ curvatures / len(curvatures)
            least = np.where(self._is_far, 0, _NEGLIGIBLE * means.min())
            kept, boosts = _thinned(
                row_sums(curvatures) + self._is_far * means.sum(), thinning * means.sum()
            )
            # A copy must save more than it costs, and a sparse one has to be transposed too.
            if len(kept) < (0.7 if isinstance(X, np.ndarray) else 0.3) * len(self.y):
                diagonal, left, right = (factor[kept] for factor in factors)
                X, curvatures, least = X[kept], boosts * curvatures[kept], least[kept]
                factors = boosts * diagonal, boosts * left, right
        counts = (curvatures > least[:, None]).astype(np.float32) @ np.ones(
            curvatures.shape[1], "f4"
        )
        self._focused = X if features is None else _features_of(X, features)
        self._focused_transpose = (
            self.transpose if self._focused is self.X else transposed(self._focused)
        )
        self._factors, self._curvatures, self._least = factors, curvatures, least
        return np.array([self._focused.size, counts.sum(dtype=float), counts @ counts])

    def hessian_times(self, V: np.ndarray) -> np.ndarray:
        """Return the Hessian in W times V."""
        Z = times(self._focused, V, self._buffers[1, : len(self._curvatures)])
        _apply_hessians(*self._factors, Z)
        return times(self._focused_transpose, Z)

    def hessian_diagonal(self) -> np.ndarray:
        """Return the Hessian's diagonal, shaped like W."""
        return times(squared(self._focused_transpose), self._curvatures)

    def class_blocks(self, features: np.ndarray, samples_per_row: float) -> np.ndarray:
        """Estimate each class's own block of the Hessian on k features, as (m, k, k).

        Rows are sampled evenly along the running sum of their curvatures.
        """
        totals = np.ones(len(self._curvatures)) @ self._curvatures
        if not len(self._curvatures):
            return np.zeros((len(totals), len(features), len(features)))
        picks = np.zeros((len(totals), 1 + int(samples_per_row * len(self.y))), np.intp)
        _sample_evenly(self._curvatures, totals / picks.shape[1], picks)
        X = (
            self._focused
            if len(features) == self._focused.shape[1]
            else _features_of(self._focused, features)
        )
        samples = dense(X[picks.ravel()]).reshape(*picks.shape, -1)
        return samples.mT @ samples * (totals / picks.shape[1])[:, None, None]

    def pair_blocks(self, coupled: bool) -> np.ndarray:
        """Return the Hessian's (d, d) blocks: those above the diagonal if `coupled`, else on it."""
        X = np.ascontiguousarray(dense(self._focused), np.float64)
        return weighted_blocks(X, self._curvatures, *self._factors[1:], self._least, coupled)


def weighted_blocks(
    X: np.ndarray,
    curvatures: np.ndarray,
    left: np.ndarray,
    right: np.ndarray,
    least: np.ndarray,
    coupled: bool,
) -> np.ndarray:
    """Return `Chunk.pair_blocks` for these rows' Hessians, without their entries below `least`."""
    n_classes, n_features = left.shape[1], X.shape[1]
    n_blocks = n_classes * (n_classes - 1) // 2 if coupled else n_classes
    blocks = np.zeros((n_blocks, n_features, n_features))
    _fill_blocks(X, curvatures, left, right, least, coupled, blocks)
    return blocks


@kernel
def _diagonals(diagonal: np.ndarray, left: np.ndarray, right: np.ndarray, out: np.ndarray) -> None:
    for k in range(out.size):
        out.flat[k] = max(diagonal.flat[k] - 2 * left.flat[k] * right.flat[k], 0.0)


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
    curvatures: np.ndarray,
    left: np.ndarray,
    right: np.ndarray,
    least: np.ndarray,
    coupled: bool,
    blocks: np.ndarray,
) -> None:
    """Set each block to the sum of |entry| x x' over the rows whose Hessian entry is not tiny."""
    n_rows, n_classes = curvatures.shape
    rows, scaled = np.empty(n_rows, np.intp), np.empty_like(X)
    block = 0
    for j in range(n_classes):
        n_candidates = 0
        for i in range(n_rows):
            rows[n_candidates] = i
            n_candidates += curvatures[i, j] > least[i]
        for k in range(j + 1, n_classes) if coupled else range(j, j + 1):
            count = 0
            for i in rows[:n_candidates]:
                coupling = left[i, j] * right[i, k] + right[i, j] * left[i, k]
                entry = coupling if coupled else curvatures[i, j]
                if entry > least[i]:
                    root = np.sqrt(entry)
                    for f in range(X.shape[1]):
                        scaled[count, f] = root * X[i, f]
                    count += 1
            if count:
                np.dot(scaled[:count].T, scaled[:count], blocks[block])
            block += 1
