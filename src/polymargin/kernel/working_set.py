"""An exact RBF machine by dual ascent, on a working set of rows that grows until no other matters.

Only the working set's kernel matrix is held: the method known as chunking.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from polymargin.kernel.ascent import Duals, Terms
from polymargin.kernel.functions import Kernel
from polymargin.kernel.problem import KernelRows
from polymargin.linear.duality import balanced, balancing_factors, class_flows, conjugate_height
from polymargin.linear.solver import Solution
from polymargin.losses import Loss
from polymargin.runtime.threads import run_tasks, slices

MOST_ROWS = 12_000  # of a working set, whose kernel matrix then takes 0.6 GB
_FEW_ROWS = 2500  # up to here, looking for the rows that matter costs more than taking all
_LEFT_OUT = 0.2  # the share of the allowed gap that may come from the other rows
_ENTRIES_PER_TASK = 2**19


class KernelSum(NamedTuple):
    """The function sum_k kernel(x, rows[k]) coefficients[k] + intercept."""

    rows: np.ndarray
    coefficients: np.ndarray
    intercept: np.ndarray

    @classmethod
    def zero(cls, n_classes: int) -> "KernelSum":
        return cls(np.empty(0, np.intp), np.empty((0, n_classes)), np.zeros(n_classes))


def kernel_matrix(kernel: Kernel, X: np.ndarray, threads: int) -> np.ndarray:
    """Return the RBF kernel's matrix, in single precision."""
    K = np.empty((X.shape[0], X.shape[0]), np.float32)
    strip = kernel.against(X)
    run_tasks(lambda rows: strip(X[rows], K[rows]), _strips(*K.shape), threads)
    np.fill_diagonal(K, 1)
    return K


def _strips(n_rows: int, width: int) -> list[slice]:
    return slices(n_rows, _ENTRIES_PER_TASK // (width + 1) + 32)


class WorkingSet:
    """The rows in hand and their duals."""

    def __init__(
        self, kernel: Kernel, rows: KernelRows, loss: Loss, C: float, threads: int
    ) -> None:
        self._kernel, self._loss, self._threads = kernel, loss, threads
        self._X, self._y, self._totals = kernel.rounded(rows.rows), rows.y, C * rows.weights
        self._margins = loss.dual_box(rows.n_classes).margins

    def solve(
        self,
        start: KernelSum,
        tol: float,
        max_iter: int,
        report: Callable[[Solution], None] | None = None,
    ) -> tuple[KernelSum, Solution] | None:
        """Return the function and how good it is, or None if too many rows matter."""
        found, n_iter, aim, K = start, 0, (1 - 2 * _LEFT_OUT) * tol, None
        if len(self._y) <= _FEW_ROWS or not len(found.rows):
            spread = np.arange(0, len(self._y), -(-len(self._y) // _FEW_ROWS))
            found = _joined(found, np.setdiff1d(spread, found.rows, assume_unique=True))
        else:
            others, losses = self._other_losses(found)
            objective = losses.sum() * len(self._y) / max(len(others), 1)
            found = self._grown(found, others, losses, _LEFT_OUT * tol * objective)
        while len(found.rows) <= MOST_ROWS:
            if K is None:
                K = kernel_matrix(self._kernel, self._X[found.rows], self._threads)
            rows, duals = found.rows, Duals.of(K, *found[1:])
            terms = Terms(
                self._y[rows], self._totals[rows], self._margins, self._loss.surrogate.scale
            )
            n_iter += duals.ascend(K, terms, aim, max_iter - n_iter)
            found = KernelSum(rows, duals.coefficients, duals.intercept)
            others, losses = self._other_losses(found)
            solution = self._certified(K, found, losses.sum(), n_iter)
            if report:
                report(solution)
            if solution.gap <= tol or n_iter >= max_iter:
                return _without_zeros(found), solution
            if losses.sum() > 1.5 * _LEFT_OUT * tol * solution.objective:
                allowed, K = _LEFT_OUT * tol * solution.objective / 2, None
                found = self._grown(found, others, losses, allowed)
            else:
                aim /= 2
        return None

    def _other_losses(self, found: KernelSum) -> tuple[np.ndarray, np.ndarray]:
        """Return the rows outside the working set, and their weighted losses."""
        others = np.setdiff1d(np.arange(len(self._y)), found.rows, assume_unique=True)
        if not len(others):
            return others, np.zeros(0)
        landmarks, coefficients, intercept = _without_zeros(found)
        strip, coefficients = self._kernel.against(self._X[landmarks]), coefficients.astype("f4")

        def losses(part: slice) -> np.ndarray:
            scores = strip(self._X[others[part]], None) @ coefficients + intercept
            return self._loss.value(scores, self._y[others[part]])

        parts = run_tasks(losses, _strips(len(others), len(landmarks)), self._threads)
        return others, self._totals[others] * np.concatenate(parts)

    @staticmethod
    def _grown(
        found: KernelSum, others: np.ndarray, losses: np.ndarray, allowed: float
    ) -> KernelSum:
        """Drop the rows without duals, and add others until the rest cost only what is allowed."""
        found, order = _without_zeros(found), np.argsort(losses)
        wanted = order[losses[order].cumsum() > allowed]
        # The worst of very many may explain the rest, but not of several times too many.
        room = MOST_ROWS - len(found.rows)
        if room > MOST_ROWS / 4 and len(wanted) < 2 * MOST_ROWS:
            wanted = wanted[-(2 * room // 3) :]
        return _joined(found, others[wanted])

    def _certified(self, K: np.ndarray, found: KernelSum, outside: float, n_iter: int) -> Solution:
        """Measure the objective afresh, and bound the optimum as `linear.duality` does."""
        (rows, coefficients, intercept), loss = found, self._loss
        y, totals = self._y[rows], self._totals[rows]
        duals = balanced(
            -coefficients, y, loss, balancing_factors(class_flows(-coefficients, y), loss)
        )
        both = np.hstack([coefficients, duals], dtype=np.float32)
        parts = run_tasks(lambda part: K[part] @ both, _strips(*K.shape), self._threads)
        scores, pulls = np.hsplit(np.vstack(parts, dtype=np.float64), 2)
        objective = totals @ loss.value(scores + intercept, y) + np.vdot(coefficients, scores) / 2
        bound = conjugate_height(duals, y, totals, loss) - np.vdot(duals, pulls) / 2
        objective += outside
        return Solution(
            coefficients, objective, float(np.clip(1 - bound / objective, 0, 1)), n_iter
        )


def _joined(found: KernelSum, rows: np.ndarray) -> KernelSum:
    zeros = np.zeros((len(rows), len(found.intercept)))
    return KernelSum(
        np.append(found.rows, rows), np.vstack([found.coefficients, zeros]), found.intercept
    )


def _without_zeros(found: KernelSum) -> KernelSum:
    kept = found.coefficients.any(axis=1)
    return KernelSum(found.rows[kept], found.coefficients[kept], found.intercept)
