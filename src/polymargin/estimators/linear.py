"""Linear machines for every loss."""

import sys
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils._param_validation import Interval, StrOptions

from polymargin.estimators.base import POSITIVE, Task, TrainingSet
from polymargin.estimators.convex import ConvexClassifier, layout_of
from polymargin.linear.fitting import LinearSettings, solve_linear
from polymargin.linear.path import Path, first_useful_C, follow, record
from polymargin.linear.preparation.sums import RowPart
from polymargin.linear.problem import LinearProblem
from polymargin.linear.solver import Solver
from polymargin.losses import Loss
from polymargin.runtime.blas import serial_blas

_USUAL_L1_RATIO = {"l2": 0.0, "l1": 1.0, "elasticnet": 0.5, "group": 1.0}
_SELECTORS = "sklearn.feature_selection."
_RIDGE_RANGE = 1e-4, 1e4
_SPARSE_SPAN = 1e3  # from the C at which the first feature enters


class LinearBase(ConvexClassifier):
    """What a linear machine is, however its C was chosen."""

    penalty: str
    l1_ratio: float | None
    fit_intercept: bool

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **ConvexClassifier._parameter_constraints,
        "penalty": [StrOptions(set(_USUAL_L1_RATIO))],
        "l1_ratio": [Interval(Real, 0, 1, closed="both"), None],
        "fit_intercept": ["boolean"],
    }

    @property
    def coef_(self) -> np.ndarray:
        """The coefficients in the units of X, of shape (classes, regressors).

        With two classes there is one row, for the second class's lead, as in scikit-learn.
        """
        self._require_fitted()
        coef = np.atleast_2d(self._decisions(self.model_.coefficients).T)
        # scikit-learn's selectors read `coef_` as one importance for each column, with no hook.
        is_selecting = sys._getframe(1).f_globals.get("__name__", "").startswith(_SELECTORS)
        return (
            self._by_column(coef) if is_selecting and coef.shape[1] != self.n_features_in_ else coef
        )

    def _by_column(self, coef: np.ndarray) -> np.ndarray:
        """Return the size of each column's penalised coefficients, averaged over any levels."""
        design, squares = self.model_.design, (coef * getattr(self, "scales_", 1)) ** 2
        squares /= np.repeat(design.n_levels + 1, design.n_levels + 1)
        return np.sqrt(np.add.reduceat(squares, design.starts[self.schema_.starts[:-1]], axis=1))

    @property
    def intercept_(self) -> np.ndarray:
        """One intercept for each row of `coef_`."""
        self._require_fitted()
        return self._decisions(self.model_.intercept[None]).ravel()

    @property
    def coef_names_(self) -> list[str]:
        """The names of the regressors; a category has one for each level."""
        self._require_fitted()
        schema = self.schema_
        levels = {at: schema.level_names(at) for at in np.flatnonzero(schema.n_levels).tolist()}
        return self.model_.design.names(schema.feature_names, levels)

    def _settings(
        self, C: float | None, keeps_units: bool, l1_ratio: float | None
    ) -> LinearSettings:
        return LinearSettings(
            C,
            _USUAL_L1_RATIO[self.penalty] if l1_ratio is None else float(l1_ratio),
            self.penalty == "group",
            self.fit_intercept,
            self._standardizing(keeps_units),
            self.tol,
            self.max_iter,
            self._seed(),
            self._report,
        )

    @staticmethod
    def _problem(
        data: TrainingSet, settings: LinearSettings, threads: int, rows: np.ndarray | None = None
    ) -> LinearProblem:
        task, splitter = data.task, data.splitter if settings.standardize else None
        X, y, weights = data.X, data.y, data.weights
        if rows is not None:
            X, y, weights, splitter = (
                X[rows],
                y[rows],
                weights[rows],
                splitter and splitter.take(rows),
            )
        part = RowPart(X, y, weights, len(task.classes), splitter)
        return LinearProblem.of(
            part, threads, *settings.for_problem(layout_of(task.schema), task.loss)
        )

    @staticmethod
    def _grid(Cs: Any, problem: LinearProblem, solvers: list[Solver]) -> np.ndarray:
        """Read `Cs`, which gives either the values or their number, as rising values."""
        if np.ndim(Cs):
            values = np.unique(np.asarray(Cs, np.float64))
            if not (len(values) and values[0] > 0 and np.isfinite(values[-1])):
                raise ValueError(f"Cs must hold positive, finite numbers; got {Cs!r}.")
            return values
        ends: list[float] = []
        for solver in solvers:
            if solver.penalty.l1_ratio:
                first = first_useful_C(problem.rows, solver.loss, solver.penalty, problem.shape[1])
                ends += first, first * _SPARSE_SPAN
            else:
                ends += (problem.usual_C * end for end in _RIDGE_RANGE)
        return np.geomspace(min(ends), max(ends), Cs)


class LinearMarginClassifier(LinearBase):
    """Minimise C sum_i weight_i loss(W x_i + b, y_i) + l1_ratio |W|_1 + (1 - l1_ratio) |W|^2 / 2.

    Parameters
    ----------
    loss : a name in `losses.LOSS_NAMES`, or a `Loss`; `temperature` and `margin` go with a name.
    C : the weight of the loss, as in scikit-learn's `LogisticRegression`. By default 1; under
        robust scaling it allows for the weights, copies and width of the table.
    penalty : "l2", "l1", "elasticnet", or "group", which drops whole regressors.
    l1_ratio : replaces the share that `penalty` implies: 0, 1, 0.5 and 1.
    fit_intercept : whether to fit b, which is not penalised.
    standardize : True penalises as if each number had unit variance, and False in the units of X.
        "robust" also tames outliers and shrinks noise features. "auto" is "robust" unless you give
        `C`, and then False.
    tol, max_iter : stop when the objective is within a share `tol` of the optimum, or after
        `max_iter` iterations.
    warm_start : whether to start from the last fit, if its columns and classes are the same.
    random_state : the order in which dual ascent visits rows, for hinge losses.

    Attributes
    ----------
    C_ : the value that was used.
    scales_ : what each regressor was divided by; the penalty is on `coef_ * scales_`.

    The other parameters are those of every estimator. A missing number counts as the training
    mean; a missing or unseen category has an indicator of its own.
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **LinearBase._parameter_constraints,
        "C": [POSITIVE, None],
    }

    def __init__(
        self,
        loss: str | Loss = "coherence",
        *,
        C: float | None = None,
        penalty: str = "l2",
        l1_ratio: float | None = None,
        temperature: float = 1.0,
        margin: float = 1.0,
        fit_intercept: bool = True,
        standardize: bool | str = "auto",
        tol: float = 1e-4,
        max_iter: int = 1000,
        warm_start: bool = False,
        class_weight: Any = None,
        cost_matrix: Any = None,
        categorical_features: Any = None,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self.loss, self.temperature, self.margin = loss, temperature, margin
        self.C, self.penalty, self.l1_ratio = C, penalty, l1_ratio
        self.fit_intercept, self.standardize = fit_intercept, standardize
        self.tol, self.max_iter, self.warm_start = tol, max_iter, warm_start
        self.class_weight, self.cost_matrix = class_weight, cost_matrix
        self.categorical_features = categorical_features
        self.n_jobs, self.random_state, self.verbose = n_jobs, random_state, verbose

    @serial_blas()
    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None, time: Any = None
    ) -> Self:
        """Learn from an array, a sparse matrix or a data frame.

        No rows are held out, so `groups` and `time` change nothing.
        """
        data = self._training_set(X, y, sample_weight, groups=groups, time=time)
        settings = self._fit_settings()
        self._solve(data.task, self._problem(data, settings, self._threads), settings)
        self._warn_if_short(self.gap_, self.n_iter_)
        return self

    @serial_blas()
    def path(self, X: Any, y: Any, Cs: Any = 50, sample_weight: Any = None) -> Path:
        """Solve for each of `Cs`, or for that many values, as if each had been given as `C`.

        The estimator stays as it is.
        """
        data = self._training_set(X, y, sample_weight)
        settings, loss = self._settings(None, True, self.l1_ratio), data.task.loss
        problem = self._problem(data, settings, self._threads)
        solver = settings.solver(problem, loss)
        grid = self._grid(Cs, problem, [solver])
        path = record(problem, loss, grid, follow(solver, grid, problem.shape))
        self._warn_if_short(path.gaps, path.n_iter)
        return path

    def _fit_settings(self) -> LinearSettings:
        return self._settings(self.C, self.C is not None, self.l1_ratio)

    def _solve(self, task: Task, problem: LinearProblem, settings: LinearSettings) -> None:
        is_warm = self.warm_start and self._was_fitted_like(task)
        start = (self.model_, getattr(self, "_duals", None)) if is_warm else ()
        fit = solve_linear(problem, task.loss, settings, *start)
        self._adopt(task, fit.model)
        self._record(fit.solution)
        self.C_, self.scales_ = fit.C, problem.scaling.scales
        self._duals = fit.duals if self.warm_start else None

    def _was_fitted_like(self, task: Task) -> bool:
        return (
            self.__sklearn_is_fitted__()
            and self.schema_ == task.schema
            and np.array_equal(self.classes_, task.classes)
        )
