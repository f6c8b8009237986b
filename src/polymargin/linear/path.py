"""Solving for one C after another, each from the last solution."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np
import scipy.sparse as sp

from polymargin.linear.chunk import Chunk
from polymargin.linear.penalty import Penalty
from polymargin.linear.problem import LinearProblem
from polymargin.linear.rows import LocalRows
from polymargin.linear.solver import Solution, Solver
from polymargin.losses import Loss
from polymargin.storage import storable


def follow(solver: Solver, Cs: np.ndarray, shape: tuple[int, int]) -> Iterator[Solution]:
    """Yield the solution at each of the rising `Cs`."""
    W = previous = np.zeros(shape)
    spacings = np.diff(np.log(Cs))
    for k, C in enumerate(Cs):
        start = W
        if k >= 2 and solver.loss.is_smooth and spacings[k - 1] <= min(1, 2 * spacings[k - 2]):
            # Coefficients move nearly in straight matrix in log C, until they reach zero.
            start = W + spacings[k - 1] / spacings[k - 2] * (W - previous)
            start = solver.penalty.stopped_at_zero(W, start)
        solution = solver.solve(C, start)
        previous, W = W, solution.W
        yield solution


def first_useful_C(rows: LocalRows, loss: Loss, penalty: Penalty, n_classes: int) -> float:
    """Return the C up to which a sparse penalty keeps every coefficient at zero.

    For a hinge loss this is an estimate, from its smooth twin.
    """
    smooth = loss if loss.is_smooth else loss.smoothed(loss.margin)
    W = np.zeros((rows.X.shape[1], n_classes))
    if penalty.n_intercepts:
        totals = np.bincount(rows.y, rows.weights, n_classes)
        ones = LocalRows(np.ones((n_classes, 1)), np.arange(n_classes), totals, n_classes, 1)
        intercept_only = Solver(ones, smooth, replace(penalty, l1_ratio=0), 1e-12, 100)
        W[:1] = intercept_only.approximate(1.0, W[:1])
    rows.total(Chunk.move_to, W, smooth, 1.0)
    pull = penalty.dual_norms(rows.total(Chunk.gradient)[penalty.n_intercepts :]).max()
    return penalty.l1_ratio / pull if pull > 0 else 1.0


@storable
@dataclass(frozen=True)
class Path:
    """Solutions along `Cs`, in the units of X. Every array's first axis runs along the path."""

    Cs: np.ndarray
    sparse_coefs: sp.csr_array  # a row for each C, flattened from (regressors, classes)
    intercepts: np.ndarray
    gaps: np.ndarray
    n_iter: np.ndarray

    @property
    def coefs(self) -> np.ndarray:
        """The coefficients, of shape (len(Cs), classes, regressors)."""
        return self.sparse_coefs.toarray().reshape(len(self.Cs), -1, self.intercepts.shape[1]).mT


def record(
    problem: LinearProblem, loss: Loss, Cs: np.ndarray, solutions: Iterable[Solution]
) -> Path:
    """Collect a path, keeping only the coefficients that are not zero."""
    steps = []
    for solution in solutions:
        model = problem.model(solution.W, loss)
        flat = model.coefficients.ravel()
        kept = np.flatnonzero(flat != 0)
        steps.append((flat[kept], kept, model.intercept, solution.gap, solution.n_iter))
    values, positions, *others = zip(*steps, strict=True)
    parts = np.concatenate(values), np.concatenate(positions), np.cumsum([0, *map(len, values)])
    return Path(Cs, sp.csr_array(parts, (len(Cs), flat.size)), *map(np.array, others))
