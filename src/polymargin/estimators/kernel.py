"""Kernel machines for every loss."""

from collections.abc import Callable
from typing import Any, ClassVar, Self

import numpy as np
import scipy.sparse as sp
from sklearn.utils import Tags
from sklearn.utils._param_validation import StrOptions

from polymargin.estimators.base import COUNT, NOT_NEGATIVE, POSITIVE, TrainingSet
from polymargin.estimators.convex import ConvexClassifier
from polymargin.features.design import Design, Scaling, in_faster_layout
from polymargin.kernel.functions import KERNEL_NAMES, Kernel
from polymargin.kernel.problem import KernelProblem, scale_gamma
from polymargin.linear.penalty import Penalty
from polymargin.linear.rows import LocalRows
from polymargin.losses import Loss
from polymargin.runtime.blas import serial_blas


class KernelMarginClassifier(ConvexClassifier):
    """Minimise C sum_i weight_i loss(f(x_i) + b, y_i) + |f|^2 / 2 in a kernel's function space.

    Parameters
    ----------
    loss : a name in `losses.LOSS_NAMES`, or a `Loss`; `temperature` and `margin` go with a name.
    C : the weight of the loss.
    kernel : "rbf", "poly", "linear", "precomputed", or a function of two matrices of rows. It must
        be positive semi-definite.
    gamma, degree, coef0 : as in scikit-learn's `SVC`.
    max_rank : the most landmarks to use. With as many as there are rows, the machine is exact.
        By default 4,096, or fewer if their features would take more than 1.5 GB.
    standardize : whether to give each number column zero mean and unit variance first.
    tol, max_iter : as in `LinearMarginClassifier`, whose rules for missing values also hold.
    random_state : the draw of landmarks.

    Attributes
    ----------
    gamma_ : the value of gamma.
    rank_ : the number of landmarks.
    unexplained_ : the share of the kernel matrix's trace that they leave out; 0 if exact.
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **ConvexClassifier._parameter_constraints,
        "C": [POSITIVE],
        "kernel": [StrOptions(set(KERNEL_NAMES)), callable],
        "gamma": [StrOptions({"scale", "auto"}), POSITIVE],
        "degree": [COUNT],
        "coef0": [NOT_NEGATIVE],
        "max_rank": [COUNT, None],
    }

    def __init__(
        self,
        loss: str | Loss = "coherence",
        *,
        C: float = 30.0,
        kernel: str | Callable[[Any, Any], Any] = "rbf",
        gamma: float | str = "scale",
        degree: int = 3,
        coef0: float = 0.0,
        max_rank: int | None = None,
        temperature: float = 1.0,
        margin: float = 1.0,
        standardize: bool = False,
        tol: float = 1e-4,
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
        problem, loss, n_classes = (
            self._problem(data, len(np.asarray(y)), seed),
            data.task.loss,
            len(data.task.classes),
        )
        rows = LocalRows(problem.features, data.y, data.weights, n_classes, self._threads)
        solver = self._solver(rows, loss, Penalty(0.0, False, 1, not loss.shift_invariant), seed)
        solution = solver.solve(float(self.C), np.zeros((rows.X.shape[1], n_classes)))
        self._warn_if_short(solution.gap, solution.n_iter)
        self._adopt(data.task, problem.model(solution.W))
        self._record(solution)
        self.gamma_, self.rank_ = problem.kernel.gamma, problem.landmarks.shape[0]
        self.unexplained_ = problem.unexplained
        return self

    def _problem(self, data: TrainingSet, n_given: int, seed: int) -> KernelProblem:
        design = Design.learn(data.X, data.weights, data.task.schema)
        columns = design.transform(data.X)
        if self.kernel == "precomputed":
            if design.width != n_given or self.standardize:
                raise ValueError(
                    "A precomputed kernel must be a square matrix of numbers, and cannot be "
                    f"standardised; got {n_given} rows and {design.width} columns."
                )
            scaling, rows = Scaling(np.zeros(n_given), np.ones(n_given)), columns
            as_landmarks, gamma = sp.eye_array(n_given, format="csr")[data.rows], 1.0
        else:
            columns = in_faster_layout(columns)
            # Centring leaves distances as they are, and keeps them accurate.
            centre = self.standardize or self.kernel == "rbf"
            scaling = Scaling.learn(
                columns, data.weights, centre, self.standardize & ~design.is_indicator
            )
            rows = as_landmarks = scaling.apply(columns)
            gamma = self.gamma
            if gamma == "scale":
                gamma = scale_gamma(rows, data.weights, scaling.centres * (not self.standardize))
            elif gamma == "auto":
                gamma = 1 / design.width
        kernel = Kernel(self.kernel, float(gamma), int(self.degree), float(self.coef0))
        return KernelProblem(
            design,
            scaling,
            kernel,
            rows,
            as_landmarks,
            data.weights,
            self.max_rank,
            seed,
            self._threads,
        )
