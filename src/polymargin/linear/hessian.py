"""The loss's Hessian in W: written out where that is cheap, else known by its products."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property

import numpy as np
from scipy.linalg import lapack

from polymargin.linear.chunk import Chunk
from polymargin.linear.penalty import Face, row_sums
from polymargin.linear.rows import ChunkedRows

Operator = Callable[[np.ndarray], np.ndarray]

_MAX_FULL_SIZE = 3000  # coefficients
_CALL_COST = 1e6  # what a product costs beyond its arithmetic, in multiplications
_MAX_BLOCK_ENTRIES = 2**20
_SAMPLES_PER_FEATURE = 6
_TIE_STIFFNESS = 1e3


class Hessian(ABC):
    """A symmetric operator on arrays shaped like W, with `damping` added to its diagonal."""

    diagonal: np.ndarray
    cost = 0.0  # of writing it out and factoring it, in products through the rows
    n_products = 0  # how many went through the rows, or would have

    @abstractmethod
    def times(self, V: np.ndarray) -> np.ndarray:
        """Return a new array, the product with V."""

    @abstractmethod
    def preconditioner(self, face: Face) -> Operator:
        """Approximate the inverse, on `face`, of this plus the penalty's Hessian.

        It ignores whatever part of its argument is off the face.
        """


def hessian_of(
    rows: ChunkedRows,
    features: np.ndarray | None,
    shape: tuple[int, int],
    coupled: bool,
    damping: np.ndarray,
    expected_products: int,
    thinning: float,
) -> Hessian:
    """Return the cheaper form of the Hessian on `features`, at the rows' current point."""
    n_features, n_classes = shape
    n_values, n_diagonal, n_entries = rows.total(Chunk.focus, features, thinning)
    size = n_features * n_classes
    n_terms = (n_entries - n_diagonal) / 2 if coupled else n_diagonal
    full_cost = n_terms * (n_features + 16) ** 2 + size**3 / 8
    product_cost = 4 * n_values * (n_classes + 8) + _CALL_COST
    if size <= _MAX_FULL_SIZE and full_cost <= expected_products * product_cost:
        hessian: Hessian = FullHessian(rows, shape, coupled, damping)
        hessian.cost = full_cost / product_cost
        hessian.n_products = int(0.8 * expected_products)  # so that products get another try
        return hessian
    # The blocks cost the cube of their size, and may cost about as much as the products.
    n_heavy = min(
        np.cbrt(n_values * expected_products / 16), np.sqrt(_MAX_BLOCK_ENTRIES / n_classes)
    )
    takes_all = n_features < 1.5 * n_heavy
    return ImplicitHessian(rows, damping, n_features if takes_all else int(n_heavy) + 1)


class FullHessian(Hessian):
    """The whole matrix, ordered by class and then by feature."""

    def __init__(
        self, rows: ChunkedRows, shape: tuple[int, int], coupled: bool, damping: np.ndarray
    ) -> None:
        n_classes = shape[1]
        self.matrix = assembled(rows.total(Chunk.pair_blocks, coupled), n_classes, coupled)
        np.einsum("ii->i", self.matrix)[:] += np.tile(damping[:, 0], n_classes)
        self.diagonal = self.matrix.diagonal().reshape(n_classes, -1).T

    def times(self, V: np.ndarray) -> np.ndarray:
        return np.ascontiguousarray((self.matrix @ V.T.ravel()).reshape(V.shape[::-1]).T)

    def preconditioner(self, face: Face) -> Operator:
        n_features, n_classes = self.diagonal.shape
        diagonal = self.diagonal + face.curvature
        matrix = self.matrix.copy()
        np.fill_diagonal(matrix, diagonal.T.ravel())
        # A stiff spring on each tied feature's sum stands in for the constraint.
        springs = _TIE_STIFFNESS * face.tied * diagonal.max(axis=1)
        np.einsum("jfkf->jkf", matrix.reshape(2 * (n_classes, n_features)))[:] += springs
        free = slice(None) if face.free is None else np.flatnonzero(face.free.T)
        factor = cholesky(matrix[free][:, free])

        def solve(R: np.ndarray) -> np.ndarray:
            R, flat = face.project(R), np.zeros(R.size)
            flat[free] = lapack.dpotrs(factor, R.T.ravel()[free], lower=True)[0]
            return face.project(flat.reshape(n_classes, n_features).T)

        return solve


class ImplicitHessian(Hessian):
    """Products through the rows, preconditioned class by class.

    The features of largest curvature, which overlap most, get a dense block for each class, and the
    others only their diagonal.
    """

    def __init__(self, rows: ChunkedRows, damping: np.ndarray, n_heavy: int) -> None:
        self.rows, self.damping, self.n_heavy = rows, damping, n_heavy

    @cached_property
    def diagonal(self) -> np.ndarray:  # type: ignore[override]
        return self.rows.total(Chunk.hessian_diagonal) + self.damping

    def times(self, V: np.ndarray) -> np.ndarray:
        self.n_products += 1
        product = self.rows.total(Chunk.hessian_times, V)
        product += self.damping * V
        return product

    @cached_property
    def _heavy_blocks(self) -> tuple[np.ndarray, np.ndarray]:
        loads = row_sums(self.diagonal)
        loads[0] = np.inf  # the intercept, if there is one
        heavy = np.sort(np.argpartition(-loads, self.n_heavy - 1)[: self.n_heavy])
        n_samples = 256 + _SAMPLES_PER_FEATURE * len(heavy)
        blocks = self.rows.total(Chunk.class_blocks, heavy, n_samples / self.rows.sizes[0])
        sampled, exact = np.einsum("jff->jf", blocks), self.diagonal[heavy].T
        # A rare feature can slip through the sample.
        sampled[:] = np.where(sampled < exact / 2, exact, sampled + self.damping[heavy].T)
        return heavy, blocks

    def preconditioner(self, face: Face) -> Operator:
        inverse = self.diagonal + face.curvature
        np.divide(1.0 if face.free is None else face.free, inverse, out=inverse)
        ties = face.tied / row_sums(inverse).clip(1e-300)

        heavy, blocks = self._heavy_blocks
        inverses, tied = np.zeros_like(blocks), face.tied[heavy] & inverse[heavy].any(axis=1)
        for j, block in enumerate(blocks):
            free = np.flatnonzero(inverse[heavy, j])
            square = np.s_[:, :] if len(free) == len(heavy) else np.ix_(free, free)
            inverses[j][square] = _inverse(
                (block + np.diag(np.broadcast_to(face.curvature, inverse.shape)[heavy, j]))[square]
            )
        heavy_ties = np.zeros_like(blocks[0])
        heavy_ties[np.ix_(tied, tied)] = _inverse(inverses.sum(axis=0)[np.ix_(tied, tied)])

        def solve(R: np.ndarray) -> np.ndarray:
            # Each part solves once freely, then again for the force that keeps the sums at zero.
            V = R - (ties * np.einsum("ij,ij->i", R, inverse))[:, None]
            V *= inverse
            loose = (inverses @ R[heavy].T[:, :, None])[:, :, 0]
            V[heavy] = (loose - inverses @ (heavy_ties @ loose.sum(axis=0))).T
            return V

        return solve


def assembled(blocks: np.ndarray, n_classes: int, coupled: bool) -> np.ndarray:
    """Return the matrix that `Chunk.pair_blocks` are part of, by class and then by feature."""
    n_features, each = blocks.shape[1], np.arange(n_classes)
    matrix = np.zeros((n_classes, n_features, n_classes, n_features))
    if coupled:  # a common shift changes nothing, so each row of blocks sums to zero
        first, second = np.nonzero(each[:, None] < each)
        matrix[first, :, second] = matrix[second, :, first] = -blocks
        blocks = -matrix.sum(axis=0).transpose(1, 0, 2)
    matrix[each, :, each] = blocks
    return matrix.reshape(n_features * n_classes, -1)


def cholesky(matrix: np.ndarray) -> np.ndarray:
    """Return the lower factor, after raising the diagonal if rounding has made that necessary."""
    for jitter in 10.0 ** np.arange(-14, 2, 2):
        factor, failed = lapack.dpotrf(matrix.T, lower=True)
        if not failed:
            return factor
        np.einsum("ii->i", matrix)[:] *= 1 + jitter
    raise ValueError("The features or weights are too large for floating point; rescale them.")


def _inverse(matrix: np.ndarray) -> np.ndarray:
    if not matrix.size:
        return matrix
    root = lapack.dtrtri(cholesky(matrix), lower=True, overwrite_c=True)[0]
    return root.T @ root
