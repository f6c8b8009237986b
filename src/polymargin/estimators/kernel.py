"""Kernel machines for every loss."""

from collections.abc import Callable
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils import Tags
from sklearn.utils._param_validation import StrOptions

from polymargin.estimators.base import COUNT, NOT_NEGATIVE, POSITIVE, TrainingSet
from polymargin.estimators.convex import ConvexClassifier, layout_of
from polymargin.kernel.fitting import KernelMachine
from polymargin.kernel.functions import KERNEL_NAMES
from polymargin.kernel.settings import KernelSettings
from polymargin.losses import Loss


class KernelMarginClassifier(ConvexClassifier):
    """Minimise C sum_i weight_i loss(f(x_i) + b, y_i) + |f|^2 / 2 in a kernel's function space.

    Parameters
    ----------
    loss : a name in `losses.LOSS_NAMES`, or a `Loss`; `temperature` and `margin` go with a name.
    C : the weight of the loss. By default small pilot fits choose it, on held-out rows.
    kernel : "rbf", "poly", "linear", "precomputed", or a function of two matrices of rows. It must
        be positive semi-definite.
    gamma, degree, coef0 : as in scikit-learn's `SVC`. By default gamma is 1 over the total
        variance, which pilot fits adjust for the RBF kernel; if you give `C`, it is "scale".
    max_rank : the most landmarks to use. With as many as there are rows, the machine is exact.
        By default it is exact for as long as its kernel matrix stays small; see the manual.
    standardize : as in `LinearMarginClassifier`. "auto" is "robust", unless you give `C`, a gamma
        that is not "scale", or a kernel of your own.
    tol, max_iter : as in `LinearMarginClassifier`, whose rules for missing values also hold. By
        default `tol` is 1e-3 if you give `C`, and else 0.02.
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
        "tol": [NOT_NEGATIVE, None],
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
        standardize: bool | str = "auto",
        tol: float | None = None,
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

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None, time: Any = None
    ) -> Self:
        """Learn from an array, a sparse matrix, a data frame or a square kernel matrix.

        The pilot fits hold out whole `groups`, or the rows that are latest in `time`.
        """
        data = self._training_set(X, y, sample_weight, groups=groups, time=time)
        task, layout = data.task, layout_of(data.task.schema)
        if self.kernel == "precomputed":
            self._check_precomputed(data, len(np.asarray(y)))
        machine = KernelMachine(
            data.X,
            data.y,
            data.weights,
            n_classes=len(task.classes),
            n_levels=layout.n_levels,
            blocks=layout.blocks,
            loss=task.loss,
            settings=self._settings(),
            splitter=data.splitter if self.C is None else None,
            given_rows=data.rows,
            threads=self._threads,
        )
        fit = machine.fit()
        self._warn_if_short(fit.solution.gap, fit.solution.n_iter, machine.settings.tol)
        self._adopt(task, fit.model)
        self._record(fit.solution)
        self.C_, self.gamma_ = fit.C, float(fit.model.kernel.gamma)
        self.rank_, self.unexplained_ = len(fit.model.coefficients), fit.unexplained
        return self

    def _settings(self) -> KernelSettings:
        is_own = callable(self.kernel) or self.kernel == "precomputed"
        keeps_units = is_own or self.C is not None or self.gamma not in (None, "scale")
        return KernelSettings(
            self.C,
            self.kernel,
            self.gamma,
            self.degree,
            self.coef0,
            self.max_rank,
            self._standardizing(keeps_units),
            None,
            self.tol,
            self.max_iter,
            self._seed(),
            self._report,
        )

    def _check_precomputed(self, data: TrainingSet, n_given: int) -> None:
        width = data.X.shape[1] + data.task.schema.n_levels.sum()
        if width != n_given or self._standardizing(keeps_units=True):
            raise ValueError(
                "A precomputed kernel must be a square matrix of numbers, and cannot be "
                f"standardised; got {n_given} rows and {width} columns."
            )
