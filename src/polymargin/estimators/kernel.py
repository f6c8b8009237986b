"""Kernel machines for every loss."""

from collections.abc import Callable
from typing import Any, ClassVar, Self

import numpy as np
import scipy.sparse as sp
from sklearn.utils import Tags
from sklearn.utils._param_validation import StrOptions

from polymargin.estimators.base import COUNT, NOT_NEGATIVE, POSITIVE, TrainingSet
from polymargin.estimators.convex import ConvexClassifier
from polymargin.features.design import Design, Scaling, column_variances, in_faster_layout
from polymargin.kernel.functions import KERNEL_NAMES, Kernel
from polymargin.kernel.model import KernelModel
from polymargin.kernel.problem import KernelProblem, Sample, ridge_for
from polymargin.kernel.tuning import Pilot, tune
from polymargin.losses import Loss
from polymargin.runtime.blas import serial_blas


class KernelMarginClassifier(ConvexClassifier):
    """Minimise C sum_i weight_i loss(f(x_i) + b, y_i) + |f|^2 / 2 in a kernel's function space.

    Parameters
    ----------
    loss : a name in `losses.LOSS_NAMES`, or a `Loss`; `temperature` and `margin` go with a name.
    C : the weight of the loss. By default small pilot fits choose it, on held-out rows.
    kernel : "rbf", "poly", "linear", "precomputed", or a function of two matrices of rows. It must
        be positive semi-definite.
    gamma, degree, coef0 : as in scikit-learn's `SVC`. By default gamma is "scale", which the pilot
        fits, if there are any, adjust for the RBF kernel.
    max_rank : the most landmarks to use. With as many as there are rows, the machine is exact.
        By default all of up to 5,000 rows; beyond that 3,072, or as many as fit in 1.5 GB.
    standardize : whether to give each number column zero mean and unit variance first.
    tol, max_iter : as in `LinearMarginClassifier`, whose rules for missing values also hold.
    random_state : the draw of landmarks.

    Attributes
    ----------
    C_, gamma_ : the values that were used.
    rank_ : the number of landmarks.
    unexplained_ : the share of the kernel matrix's trace that they leave out; 0 if exact.
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **ConvexClassifier._parameter_constraints,
        "C": [POSITIVE, None],
        "kernel": [StrOptions(set(KERNEL_NAMES)), callable],
        "gamma": [StrOptions({"scale", "auto"}), POSITIVE, None],
        "degree": [COUNT],
        "coef0": [NOT_NEGATIVE],
        "max_rank": [COUNT, None],
    }

    def __init__(
        self,
        loss: str | Loss = "coherence",
        *,
        C: float | None = None,
        kernel: str | Callable[[Any, Any], Any] = "rbf",
        gamma: float | str | None = None,
        degree: int = 3,
        coef0: float = 0.0,
        max_rank: int | None = None,
        temperature: float = 1.0,
        margin: float = 1.0,
        standardize: bool = False,
        tol: float = 1e-3,
        max_iter: int = 1000,
        class_weight: Any = None,
        cost_matrix: Any = None,
        categorical_features: Any = None,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self.loss, self.temperature, self.margin, self.C = loss, temperature, margin, C
        self.kernel, self.gamma, self.degree, self.coef0 = kernel, gamma, degree, coef0
        self.max_rank, self.standardize = max_rank, standardize
        self.tol, self.max_iter = tol, max_iter
        self.class_weight, self.cost_matrix = class_weight, cost_matrix
        self.categorical_features = categorical_features
        self.n_jobs, self.random_state, self.verbose = n_jobs, random_state, verbose

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.kernel == "precomputed"
        return tags

    @serial_blas()
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn from an array, a sparse matrix, a data frame or a square kernel matrix."""
        data, seed = self._training_set(X, y, sample_weight), self._seed()
        design, loss = Design.learn(data.X, data.weights, data.task.schema), data.task.loss
        scaling, sample = self._sample(data, design, len(np.asarray(y)))
        gamma = self._gamma(sample, scaling)
        kernel, C = Kernel(self.kernel, gamma, int(self.degree), float(self.coef0)), self.C
        if C is None:
            with_gamma = self.gamma is None and self.kernel == "rbf"
            pilot = Pilot(loss, self.max_rank, self.max_iter)
            kernel, C = tune(kernel, sample, pilot, with_gamma, self._threads)

        problem = KernelProblem(kernel, sample, self.max_rank, seed, self._threads)
        solver = self._solver(problem.rows, loss, ridge_for(loss), seed)
        solution = solver.solve(float(C), np.zeros(problem.shape))
        self._warn_if_short(solution.gap, solution.n_iter)
        fitted = problem.landmarks, *problem.expansion(solution.W)
        self._adopt(data.task, KernelModel(design, scaling, kernel, *fitted))
        self._record(solution)
        self.C_, self.gamma_ = float(C), float(kernel.gamma)
        self.rank_, self.unexplained_ = problem.landmarks.shape[0], problem.unexplained
        return self

    def _sample(self, data: TrainingSet, design: Design, n_given: int) -> tuple[Scaling, Sample]:
        columns = design.transform(data.X)
        if self.kernel == "precomputed":
            if design.width != n_given or self.standardize:
                raise ValueError(
                    "A precomputed kernel must be a square matrix of numbers, and cannot be "
                    f"standardised; got {n_given} rows and {design.width} columns."
                )
            scaling, rows = Scaling(np.zeros(n_given), np.ones(n_given)), columns
            as_landmarks = sp.eye_array(n_given, format="csr")[data.rows]
        else:
            columns = in_faster_layout(columns)
            # Centring leaves distances as they are, and keeps them accurate.
            centre = self.standardize or self.kernel == "rbf"
            scaled = self.standardize & ~design.is_indicator
            scaling = Scaling.learn(columns, data.weights, centre, scaled)
            rows = as_landmarks = scaling.apply(columns)
        return scaling, Sample(rows, as_landmarks, data.y, data.weights, len(data.task.classes))

    def _gamma(self, sample: Sample, scaling: Scaling) -> float:
        n_columns = sample.rows.shape[1]
        if self.gamma == "auto" or self.kernel not in ("rbf", "poly"):
            return 1 / n_columns
        if not (self.gamma is None or isinstance(self.gamma, str)):
            return float(self.gamma)
        # SVC takes the variance of all cells together, so the columns' means count too.
        shares = sample.weights / sample.weights.sum()
        means = shares @ sample.rows + (0 if self.standardize else scaling.centres)
        variance = column_variances(sample.rows, shares).mean() + means.var()
        return float(1 / (n_columns * variance)) if variance > 0 else 1.0
