"""The way into the kernel machine: arrays in, a model out."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from polymargin.features import Matrix
from polymargin.features.design import Scaling
from polymargin.kernel.ascent import suits_ascent
from polymargin.kernel.functions import Kernel
from polymargin.kernel.model import KernelModel
from polymargin.kernel.problem import KernelProblem, KernelRows, ridge_for
from polymargin.kernel.settings import KernelSettings, damping_factors
from polymargin.kernel.tuning import Pilots, RbfTuner, tune_C
from polymargin.kernel.working_set import KernelSum, WorkingSet
from polymargin.linear.classes import SolvedClasses
from polymargin.linear.preparation.standardizing import Layout, Regressors
from polymargin.linear.preparation.sums import RowPart
from polymargin.linear.rows import LocalRows
from polymargin.linear.solver import Solution, Solver
from polymargin.losses import Loss, get_loss
from polymargin.runtime.blas import serial_blas
from polymargin.validation import Splitter

_ASCENT_TOL = 1e-2  # dual ascent comes this near at once, but then Newton's method is faster
_NOTABLE_DAMPING, _IGNORED = 1.3, 1e3


class KernelFit(NamedTuple):
    """A fitted kernel machine, and how it came about."""

    model: KernelModel
    solution: Solution
    C: float
    unexplained: float


class KernelMachine:
    """Scales the rows and chooses C and gamma when built. All its fits share one kernel factor.

    `settings` then holds the choices, for a machine on other rows that should make the same.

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
        self.settings = settings = settings or KernelSettings()
        part, self._threads = RowPart(X, y, weights, n_classes, splitter), threads
        regressors = Regressors(part.ask, Layout(n_levels, blocks), settings.standardize)
        self._design = regressors.design
        self._classes = classes = SolvedClasses(regressors.class_weights, loss)
        self._loss = classes.loss(loss)

        def rows_for(scaling: Scaling) -> KernelRows:
            if settings.function == "precomputed":
                rows, picks = self._design.transform(X), sp.eye_array(X.shape[1], format="csr")
                as_landmarks = picks if given_rows is None else picks[given_rows]
            else:
                rows = as_landmarks = scaling.apply(part.X)
            return KernelRows(rows, as_landmarks, classes.codes[y], weights, classes.count)

        scalings = self._scalings(regressors)
        options = [(settings.first_kernel(regressors, each), rows_for(each)) for each in scalings]
        (self.kernel, self._rows), self.C, chosen = options[0], float(settings.C or 0), 0
        self._places, self._start = np.arange(len(y)), KernelSum.zero(classes.count)
        if settings.C is None:
            chosen = self._tune(options, part.splitter)
        self._scaling, damps_noise = scalings[chosen], bool(settings.damps_noise or chosen)
        tuned = {"C": self.C, "gamma": self.kernel.gamma, "tol": settings.tolerance}
        self.settings = replace(settings, damps_noise=damps_noise, **tuned)  # type: ignore[arg-type]

    def _scalings(self, regressors: Regressors) -> list[Scaling]:
        """Return the scaling, and then any other that pilot fits should try."""
        settings, is_rbf = self.settings, self.settings.function == "rbf"
        # Centring leaves distances as they are, and keeps them accurate.
        plain = regressors.scaling(centre=bool(settings.standardize) or is_rbf)
        if is_rbf and settings.standardize == "robust":
            # What never varied, such as the indicator of unseen levels, makes no row a stranger.
            plain = replace(plain, scales=plain.scales * np.where(regressors.varies, 1, _IGNORED))
        may_damp = settings.C is None if settings.damps_noise is None else settings.damps_noise
        if not (is_rbf and may_damp and settings.standardize == "robust"):
            return [plain]
        factors = damping_factors(regressors)
        damped = replace(plain, scales=plain.scales * factors)
        if settings.damps_noise:
            return [damped]
        return [plain, damped] if factors.max() > _NOTABLE_DAMPING else [plain]

    def _tune(self, options: list[tuple[Kernel, KernelRows]], splitter: Splitter) -> int:
        """Set the kernel, C and the rows by pilot fits, and return which option they came from."""
        settings, loss, threads, chosen = self.settings, self._loss, self._threads, 0
        kept, self._places = _distinct_in_random_order(self._rows, splitter)
        weights = np.bincount(self._places, self._rows.weights)
        options = [(kernel, replace(rows.take(kept), weights=weights)) for kernel, rows in options]
        pilots = Pilots.of(_splitter_of(splitter, kept))
        if is_searched := settings.function == "rbf" and bool(pilots.splits):
            stand_in = loss if suits_ascent(loss) else get_loss("coherence")
            tuner = RbfTuner(pilots, options[0][1], stand_in, threads)
            chosen, self.kernel, self.C, self._start = tuner.tune(options, settings.gamma is None)
        self._rows = options[chosen][1]
        if not (is_searched and suits_ascent(loss)):
            limits = settings.max_rank, settings.max_iter
            self.C = tune_C(self.kernel, self._rows, pilots, loss, *limits, threads)
        return chosen

    @serial_blas()
    def fit(self) -> KernelFit:
        """Fit all the rows."""
        if found := self._by_ascent(self._rows, self._start, self.settings.report):
            return KernelFit(*found, self.C, 0.0)
        problem = self._problem
        solution = self._solver(problem.rows).solve(self.C, np.zeros(problem.shape))
        model = self._model(problem.landmarks, *problem.expansion(solution.W))
        return KernelFit(model, solution, self.C, problem.unexplained)

    @serial_blas()
    def rough_model(self, train: np.ndarray) -> KernelModel:
        """Fit the rows `train`, with no proof of the gap. Others lend only their features."""
        own = np.unique(self._places[train])
        cold = KernelSum.zero(self._rows.n_classes)  # the pilots saw the held-out rows
        if self._may_ascend and (found := self._by_ascent(self._rows.take(own), cold, None)):
            return found[0]
        problem = self._problem
        rows = problem.rows
        if len(own) < len(rows.y):
            rows = LocalRows(
                rows.X[own], rows.y[own], rows.weights[own], rows.n_classes, rows.threads
            )
        W = replace(self._solver(rows), report=None).approximate(self.C, np.zeros(problem.shape))
        return self._model(problem.landmarks, *problem.expansion(W))

    @property
    def _may_ascend(self) -> bool:
        is_rough = self.settings.tolerance >= _ASCENT_TOL and self.settings.max_rank is None
        is_rbf = self.kernel.function == "rbf"
        return is_rough and is_rbf and suits_ascent(self._loss) and not self._classes.is_trivial

    def _by_ascent(
        self, rows: KernelRows, start: KernelSum, report: Callable[[Solution], None] | None
    ) -> tuple[KernelModel, Solution] | None:
        if not self._may_ascend:
            return None
        working_set = WorkingSet(self.kernel, rows, self._loss, self.C, self._threads)
        if not (
            found := working_set.solve(
                start, self.settings.tolerance, self.settings.max_iter, report
            )
        ):
            return None
        (landmarks, coefficients, intercept), solution = found
        return self._model(rows.rows[landmarks], coefficients, intercept), solution

    def _model(
        self, landmarks: Matrix, coefficients: np.ndarray, intercept: np.ndarray
    ) -> KernelModel:
        fitted = self._classes.widened(coefficients), self._classes.intercept(intercept, self._loss)
        return KernelModel(self._design, self._scaling, self.kernel, landmarks, *fitted)

    @cached_property
    def _problem(self) -> KernelProblem:
        settings = self.settings
        return KernelProblem(
            self.kernel, self._rows, settings.max_rank, settings.seed, self._threads
        )

    def _solver(self, rows: LocalRows) -> Solver:
        loss, settings = self._loss, self.settings
        limits = self.settings.tolerance, settings.max_iter
        return Solver(
            rows,
            loss,
            ridge_for(loss),
            *limits,
            settings.seed,
            settings.report,
            self._classes.is_trivial,
        )


def _distinct_in_random_order(
    rows: KernelRows, splitter: Splitter
) -> tuple[np.ndarray, np.ndarray]:
    """Return one row for all its copies, and each row's place among those.

    The order follows from the rows' values, so that sorting or repeating a table changes nothing.
    """
    numbers = np.arange(len(rows.y))
    if splitter.copies is not None:
        numbers = splitter.copies * rows.n_classes + rows.y
    _, firsts, places = np.unique(numbers, return_index=True, return_inverse=True)
    keys = rows.rows @ np.random.default_rng(0).normal(size=rows.rows.shape[1])
    ranked = np.lexsort((rows.y[firsts], keys[firsts]))
    order = ranked[np.random.default_rng(0).permutation(len(ranked))]
    return firsts[order], np.argsort(order)[places]


def _splitter_of(splitter: Splitter, kept: np.ndarray) -> Splitter:
    """Return the splitter of the `kept` rows, with the units that all the rows gave them."""
    units = {
        name: splitter.units for name in ("groups", "times") if getattr(splitter, name) is not None
    }
    return replace(
        replace(splitter, **units).take(kept), keys=np.arange(len(kept), dtype=np.uint64)
    )
