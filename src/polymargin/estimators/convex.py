"""What the linear and kernel machines share: a solver, and its account of how it ended."""

import sys
import warnings
from typing import Any, ClassVar

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from polymargin.estimators.base import COUNT, NOT_NEGATIVE, MarginClassifier
from polymargin.linear.penalty import Penalty
from polymargin.linear.rows import Rows
from polymargin.linear.solver import Solution, Solver
from polymargin.losses import Loss


def _print_progress(solution: Solution) -> None:
    print(
        f"iteration {solution.n_iter}: objective {solution.objective:.8g}, gap {solution.gap:.2g}",
        file=sys.stderr,
    )


class ConvexClassifier(MarginClassifier):
    """Base of the estimators that minimise a convex objective.

    Attributes
    ----------
    objective_ : the objective that was reached.
    gap_ : by how much that may exceed the optimum, as a share of it.
    n_iter_ : the number of Newton steps, or of rounds of dual ascent.
    """

    tol: float
    max_iter: int
    verbose: int

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **MarginClassifier._parameter_constraints,
        "standardize": ["boolean"],
        "tol": [NOT_NEGATIVE],
        "max_iter": [COUNT],
    }

    def _seed(self) -> int:
        """Draw the seed for the order of rows or landmarks. None stands for a fixed one."""
        return 0 if self.random_state is None else self._draw_seed()

    def _solver(self, rows: Rows, loss: Loss, penalty: Penalty, seed: int) -> Solver:
        report = _print_progress if self.verbose else None
        return Solver(rows, loss, penalty, self.tol, self.max_iter, seed, report)

    def _warn_if_short(self, gaps: Any, n_iter: Any) -> None:
        """Warn about the worst of one or several solutions, if it missed `tol`."""
        worst = np.argmax(gaps)
        gap, count = np.ravel(gaps)[worst], np.ravel(n_iter)[worst]
        if gap <= self.tol:
            return
        advice = (
            "Raise max_iter" if count >= self.max_iter else "Rounding allows no more: raise tol"
        )
        warnings.warn(
            f"The solver stopped after {count} iterations with a relative gap of {gap:.2g}, above "
            f"tol={self.tol:g}. {advice}, lower C or set standardize=True.",
            ConvergenceWarning,
            stacklevel=3,
        )

    def _record(self, solution: Solution) -> None:
        self.objective_, self.gap_ = float(solution.objective), float(solution.gap)
        self.n_iter_ = solution.n_iter
