"""What the linear and kernel machines share: a solver, and its account of how it ended."""

import sys
import warnings
from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils._param_validation import StrOptions

from polymargin.estimators.base import COUNT, NOT_NEGATIVE, MarginClassifier
from polymargin.features import Schema
from polymargin.linear.preparation.standardizing import Layout, Standardize
from polymargin.linear.solver import Solution


def layout_of(schema: Schema) -> Layout:
    """Return what the learners need to know of the features."""
    return Layout(schema.n_levels, schema.blocks)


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
    gap_ : the duality gap: the most by which that can exceed the optimum, as a share of it.
    n_iter_ : the number of Newton steps, or of rounds of dual ascent.
    """

    standardize: bool | str
    tol: Any
    max_iter: int
    verbose: int

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **MarginClassifier._parameter_constraints,
        "standardize": ["boolean", StrOptions({"auto", "robust"})],
        "tol": [NOT_NEGATIVE],
        "max_iter": [COUNT],
    }

    def _seed(self) -> int:
        """Draw the seed for the order of rows or landmarks. None stands for a fixed one."""
        return 0 if self.random_state is None else self._draw_seed()

    @property
    def _report(self) -> Callable[[Solution], None] | None:
        return _print_progress if self.verbose else None

    def _standardizing(self, keeps_units: bool) -> Standardize:
        """Read `standardize`. A parameter given in the units of X means that X keeps them."""
        if self.standardize == "auto":
            return False if keeps_units else "robust"
        return "robust" if self.standardize == "robust" else bool(self.standardize)

    def _warn_if_short(self, gaps: Any, n_iter: Any, tol: float | None = None) -> None:
        """Warn about the worst of one or several solutions, if it missed `tol`."""
        worst = np.argmax(gaps)
        gap, count = np.ravel(gaps)[worst], np.ravel(n_iter)[worst]
        tol = self.tol if tol is None else tol
        if gap <= tol:
            return
        advice = (
            "Raise max_iter" if count >= self.max_iter else "Rounding allows no more: raise tol"
        )
        warnings.warn(
            f"The solver stopped after {count} iterations with a relative gap of {gap:.2g}, above "
            f"tol={tol:g}. {advice}, lower C or set standardize='robust'.",
            ConvergenceWarning,
            stacklevel=3,
        )

    def _record(self, solution: Solution) -> None:
        self.objective_, self.gap_ = float(solution.objective), float(solution.gap)
        self.n_iter_ = solution.n_iter
