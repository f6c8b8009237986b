"""The way into the linear machine: arrays in, a model out."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from polymargin.features import Matrix
from polymargin.linear.model import LinearModel
from polymargin.linear.preparation.standardizing import Layout, Standardize
from polymargin.linear.preparation.sums import RowPart
from polymargin.linear.problem import LinearProblem
from polymargin.linear.solver import Solution, Solver
from polymargin.losses import Loss
from polymargin.runtime.blas import serial_blas
from polymargin.validation import Splitter


@dataclass(frozen=True)
class LinearSettings:
    """The parameters of `LinearMarginClassifier`, with its own defaults."""

    C: float | None = None
    l1_ratio: float = 0.0
    grouped: bool = False
    fit_intercept: bool = True
    standardize: Standardize = "robust"
    tol: float = 1e-4
    max_iter: int = 1000
    seed: int = 0
    report: Callable[[Solution], None] | None = None

    def for_problem(
        self, layout: Layout, loss: Loss
    ) -> tuple[Layout, Loss, bool, Standardize, bool]:
        """Return what `LinearProblem` takes. An L1 penalty screens the features by itself."""
        return layout, loss, self.fit_intercept, self.standardize, not self.l1_ratio

    def solver(self, problem: LinearProblem, loss: Loss) -> Solver:
        """Return a solver for `problem`."""
        penalty, loss = (
            problem.penalty(loss, self.l1_ratio, self.grouped),
            problem.classes.loss(loss),
        )
        how = self.tol, self.max_iter, self.seed, self.report, problem.classes.is_trivial
        return Solver(problem.rows, loss, penalty, *how)


class LinearFit(NamedTuple):
    """A fitted linear machine, and how it came about."""

    model: LinearModel
    solution: Solution
    C: float
    duals: np.ndarray | None  # of dual ascent, for a warm start


@serial_blas()
def fit_linear(
    X: Matrix,
    y: np.ndarray,
    weights: np.ndarray,
    *,
    n_classes: int,
    n_levels: np.ndarray,
    blocks: Sequence[slice] = (),
    loss: Loss,
    settings: LinearSettings | None = None,
    splitter: Splitter | None = None,
    threads: int = 1,
) -> LinearFit:
    """Fit rows of positive weight. A `splitter` of these rows spares the search for copies."""
    settings, part = settings or LinearSettings(), RowPart(X, y, weights, n_classes, splitter)
    problem = LinearProblem.of(part, threads, *settings.for_problem(Layout(n_levels, blocks), loss))
    return solve_linear(problem, loss, settings)


def solve_linear(
    problem: LinearProblem,
    loss: Loss,
    settings: LinearSettings,
    start: LinearModel | None = None,
    duals: np.ndarray | None = None,
) -> LinearFit:
    """Solve a problem whose rows may be anywhere, perhaps from an earlier fit's model and duals."""
    solver, W = settings.solver(problem, loss), np.zeros(problem.shape)
    if start is not None:
        W, solver.duals = problem.start_from(start), duals
    C = float(settings.C or problem.usual_C)
    solution = solver.solve(C, W)
    return LinearFit(problem.model(solution.W, loss), solution, C, solver.duals)
