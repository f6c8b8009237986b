"""From encoded rows to the matrix that solvers see, and from their solution back to a model."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from polymargin.features import Matrix
from polymargin.features.design import Scaling
from polymargin.linear.chunk import Chunk
from polymargin.linear.classes import SolvedClasses
from polymargin.linear.model import LinearModel
from polymargin.linear.penalty import Penalty
from polymargin.linear.preparation.relevance import CLEAR_SIGNAL, Relevance
from polymargin.linear.preparation.standardizing import Layout, Regressors, Standardize
from polymargin.linear.preparation.sums import Ask, RowPart
from polymargin.linear.rows import ChunkedRows, LocalRows
from polymargin.linear.solver import Solver
from polymargin.losses import Loss, get_loss

_VARIANCE_PER_CLASS = 4.0
_LEAST_PRIOR_VARIANCE = 1e-6
_SCREENING_TOL, _SCREENING_STEPS = 1e-2, 10


def scaled_rows(
    part: RowPart, scaling: Scaling, n_intercepts: int, classes: SolvedClasses, threads: int
) -> LocalRows:
    """Return the rows of an expanded part as solvers see them."""
    X: Matrix = scaling.apply(part.X, n_intercepts)
    return LocalRows(X, classes.codes[part.y], part.weights, classes.count, threads)


class LinearProblem:
    """Solvers see a feature of ones for the intercept, then the centred and scaled regressors.

    Centring changes no solution, since the intercept is free, but it speeds every method.
    """

    def __init__(
        self,
        ask: Ask,
        make_rows: Callable[[Scaling, int, SolvedClasses], ChunkedRows],
        layout: Layout,
        loss: Loss,
        fit_intercept: bool,
        standardize: Standardize,
        screens: bool,
    ) -> None:
        regressors = Regressors(ask, layout, standardize)
        self.n_intercepts, self.design = int(fit_intercept), regressors.design
        self.classes = SolvedClasses(regressors.class_weights, loss)
        self.shape = self.n_intercepts + self.design.width, self.classes.count
        self.scaling = regressors.scaling(centre=fit_intercept)
        self.rows: Any = make_rows(self.scaling, self.n_intercepts, self.classes)
        self.usual_C = 1.0
        if standardize != "robust":
            return
        self.usual_C = self._usual_C(regressors)
        if screens and (factors := self._noise_factors(Relevance(regressors))).max() > 1:
            self.scaling = replace(self.scaling, scales=self.scaling.scales * factors)
            self.usual_C = self._usual_C(regressors)
            del self.rows  # before its successor takes as much memory
            self.rows = make_rows(self.scaling, self.n_intercepts, self.classes)

    @classmethod
    def of(cls, part: RowPart, threads: int, *settings: Any) -> "LinearProblem":
        """Pose the problem of rows that are all in this process."""
        return cls(part.ask, lambda *how: scaled_rows(part, *how, threads), *settings)  # type: ignore[call-arg]

    def penalty(self, loss: Loss, l1_ratio: float, grouped: bool) -> Penalty:
        """Return the elastic net for this problem's W."""
        return Penalty(l1_ratio, grouped, self.n_intercepts, not loss.shift_invariant)

    def model(self, W: np.ndarray, loss: Loss) -> LinearModel:
        """Return the model, in the units of X, for a solver's W."""
        coefficients = W[self.n_intercepts :] / self.scaling.scales[:, None]
        intercept = W[: self.n_intercepts].sum(axis=0) - self.scaling.centres @ coefficients
        intercept = self.classes.intercept(intercept, loss)
        return LinearModel(self.design, self.classes.widened(coefficients), intercept)

    def start_from(self, model: LinearModel) -> np.ndarray:
        """Undo `model`."""
        coefficients = model.coefficients.compress(self.classes.is_solved, axis=1)
        intercept = model.intercept[self.classes.is_solved] + self.scaling.centres @ coefficients
        scaled = coefficients * self.scaling.scales[:, None]
        return np.vstack([intercept - intercept.mean(), scaled]) if self.n_intercepts else scaled

    def _usual_C(self, regressors: Regressors) -> float:
        """Return 1 for each observation, or less where many regressors share few classes."""
        variance = (regressors.variances / self.scaling.scales**2).sum()
        crowding = max(variance / (_VARIANCE_PER_CLASS * self.classes.count), 1.0)
        return float(1 / (np.sqrt(crowding) * regressors.observation_weight))

    def _noise_factors(self, relevance: Relevance) -> np.ndarray:
        """Return how much more to shrink each regressor: an empirical Bayes, or adaptive, ridge.

        A feature is spared if it shows a signal alone, or beside the others in a rough logit fit.
        """
        factors = np.ones(self.design.width)
        if self.classes.is_trivial or not len(relevance.judged):
            return factors
        statistics = relevance.of_means()
        tests = relevance.signals, relevance.shared_signal, relevance.faint_signals
        signals = np.max([test(statistics) for test in tests], axis=0)
        if signals.min() >= CLEAR_SIGNAL:
            return factors
        logit = get_loss("logit")
        ridge = self.penalty(logit, 0.0, grouped=False)
        solver = Solver(self.rows, logit, ridge, _SCREENING_TOL, _SCREENING_STEPS)
        W = solver.approximate(self.usual_C, np.zeros(self.shape))
        self.rows.total(Chunk.move_to, W, logit, self.usual_C)
        self.rows.total(Chunk.focus, None)
        judged, n_classes = self.n_intercepts + relevance.judged, self.classes.count
        information = self.rows.total(Chunk.hessian_diagonal)[judged] + 1e-100
        # Wald's statistic as if the features were uncorrelated, which errs toward sparing them.
        spread = n_classes / (n_classes - 1) * information
        wald = (W[judged] ** 2 * (1 + spread) ** 2 / spread).sum(axis=1)
        signals = np.maximum(
            signals, relevance.signals(wald) * ~self.design.is_indicator[relevance.judged]
        )
        variances = signals * (1 + signals) / relevance.feature_means(spread.mean(axis=1))
        variances /= np.maximum(1 - signals / CLEAR_SIGNAL, 1e-100)
        factors[relevance.judged] = np.clip(variances, _LEAST_PRIOR_VARIANCE, 1) ** -0.5
        return factors
