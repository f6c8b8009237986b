"""The way into the kernel machine: arrays in, a model out."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from polymargin.features import Matrix
from polymargin.features.design import Scaling
from polymargin.kernel.functions import Kernel
from polymargin.kernel.model import KernelModel
from polymargin.kernel.problem import KernelProblem, KernelRows, ridge_for
from polymargin.kernel.tuning import Pilot, tune
from polymargin.linear.classes import SolvedClasses
from polymargin.linear.preparation.standardizing import Layout, Regressors, Standardize
from polymargin.linear.preparation.sums import Part
from polymargin.linear.rows import LocalRows
from polymargin.linear.solver import Solution, Solver
from polymargin.losses import Loss
from polymargin.runtime.blas import serial_blas
from polymargin.validation import Splitter


@dataclass(frozen=True)
class KernelSettings:
    """The parameters of `KernelMarginClassifier`, with its own defaults."""

    C: float | None = None
    function: str | Callable[[Any, Any], Any] = "rbf"
    gamma: float | str | None = None
    degree: int = 3
    coef0: float = 0.0
    max_rank: int | None = None
    standardize: Standardize = "robust"
    tol: float = 1e-3
    max_iter: int = 1000
    seed: int = 0
    report: Callable[[Solution], None] | None = None


class KernelFit(NamedTuple):
    """A fitted kernel machine, and how it came about."""

    model: KernelModel
    solution: Solution
    C: float
    unexplained: float


class KernelMachine:
    """Scales the rows and chooses C and gamma when built. All its fits share one kernel factor.

    With a precomputed kernel, `X` has a feature for each of the rows as the user gave them, and
    `given_rows` says which of those are here.
    """

    @serial_blas()
    def __init__(
        self,
        X: Matrix,
        y: np.ndarray,
        weights: np.ndarray,
        *,
        n_classes: int,
        n_levels: np.ndarray,
        blocks: Sequence[slice] = (),
        loss: Loss,
        settings: KernelSettings | None = None,
        splitter: Splitter | None = None,
        given_rows: np.ndarray | None = None,
        threads: int = 1,
    ) -> None:
        self._settings = settings = settings or KernelSettings()
        part, self._threads = Part(X, y, weights, n_classes, splitter), threads
        regressors = Regressors(part.ask, Layout(n_levels, blocks), settings.standardize)
        self._design, self._classes = (
            regressors.design,
            SolvedClasses(regressors.class_weights, loss),
        )
        self._loss = self._classes.loss(loss)
        # Centring leaves distances as they are, and keeps them accurate.
        self._scaling = regressors.scaling(bool(settings.standardize) or settings.function == "rbf")
        if settings.function == "precomputed":
            picks = sp.eye_array(X.shape[1], format="csr")
            rows, as_landmarks = (
                self._design.transform(X),
                picks if given_rows is None else picks[given_rows],
            )
        else:
            rows = as_landmarks = self._scaling.apply(part.X)
        self._rows = KernelRows(
            rows, as_landmarks, self._classes.codes[y], weights, self._classes.count
        )
        gamma = _first_gamma(settings, regressors, self._scaling)
        self.kernel = Kernel(settings.function, gamma, int(settings.degree), float(settings.coef0))
        if settings.C is not None:
            self.C = float(settings.C)
            return
        with_gamma = settings.gamma is None and settings.function == "rbf"
        pilot = Pilot(self._loss, settings.max_rank, settings.max_iter)
        self.kernel, self.C = tune(
            self.kernel, self._rows, part.splitter, pilot, with_gamma, threads
        )

    @serial_blas()
    def fit(self) -> KernelFit:
        """Fit all the rows."""
        problem = self._problem
        solution = self._solver(problem.rows).solve(self.C, np.zeros(problem.shape))
        return KernelFit(self._model(solution.W), solution, self.C, problem.unexplained)

    @serial_blas()
    def rough_model(self, train: np.ndarray) -> KernelModel:
        """Fit the rows `train`, with no proof of the gap. Others lend only their features."""
        rows = self._problem.rows
        if len(train) < len(rows.y):
            rows = LocalRows(
                rows.X[train], rows.y[train], rows.weights[train], rows.n_classes, rows.threads
            )
        solver = replace(self._solver(rows), report=None)
        return self._model(solver.approximate(self.C, np.zeros(self._problem.shape)))

    def _model(self, W: np.ndarray) -> KernelModel:
        coefficients, intercept = self._problem.expansion(W)
        return KernelModel(
            self._design,
            self._scaling,
            self.kernel,
            self._problem.landmarks,
            self._classes.widened(coefficients),
            self._classes.intercept(intercept, self._loss),
        )

    @cached_property
    def _problem(self) -> KernelProblem:
        settings = self._settings
        return KernelProblem(
            self.kernel, self._rows, settings.max_rank, settings.seed, self._threads
        )

    def _solver(self, rows: LocalRows) -> Solver:
        loss, settings = self._loss, self._settings
        limits = settings.tol, settings.max_iter
        return Solver(rows, loss, ridge_for(loss), *limits, settings.seed, settings.report)


def _first_gamma(settings: KernelSettings, regressors: Regressors, scaling: Scaling) -> float:
    gamma, width = settings.gamma, regressors.design.width
    if gamma == "auto" or settings.function not in ("rbf", "poly"):
        return 1 / width
    if not (gamma is None or isinstance(gamma, str)):
        return float(gamma)
    variance = (regressors.variances * regressors.varies / scaling.scales**2).sum()
    if settings.standardize != "robust" and (gamma == "scale" or settings.C is not None):
        # SVC takes the variance of all values together, so the features' means count too.
        means = regressors.means - (scaling.centres if settings.standardize else 0)
        variance += width * (means / scaling.scales).var()
    return float(1 / variance) if variance > 0 else 1.0
