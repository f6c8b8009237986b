"""The boosting algorithms of the literature on margin vectors."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar, Self

from sklearn.utils._param_validation import StrOptions

from polymargin.boosting.calibration import TRIAL_SHARE, calibrated
from polymargin.boosting.classic import discrete_boost, gentle_boost
from polymargin.boosting.forest import Forest
from polymargin.boosting.least_squares import LeastSquaresTrees
from polymargin.boosting.rows import HeldOut, Rows
from polymargin.estimators.forests import ForestClassifier
from polymargin.estimators.progress import progress_bar
from polymargin.losses import LOSS_NAMES, Logistic, Loss, OwnMargin


class _ClassicBoostClassifier(ForestClassifier):
    _algorithm: ClassVar[Callable[..., Forest]]
    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **ForestClassifier._parameter_constraints,
        "calibrate": ["boolean"],
    }

    def __init__(
        self,
        loss: str | Loss = "coherence",
        *,
        temperature: float = 1.0,
        margin: float = 1.0,
        n_estimators: int = 200,
        learning_rate: float = 1.0,
        max_leaf_nodes: int = 8,
        min_samples_leaf: int = 1,
        max_bins: int | None = None,
        calibrate: bool = True,
        categorical_features: Any = None,
        class_weight: Any = None,
        cost_matrix: Any = None,
        n_jobs: int | None = None,
        random_state: Any = 0,
        verbose: int = 0,
    ) -> None:
        self.loss = loss
        self.temperature = temperature
        self.margin = margin
        self.n_estimators = n_estimators
        self.learning_rate = learning_rate
        self.max_leaf_nodes = max_leaf_nodes
        self.min_samples_leaf = min_samples_leaf
        self.max_bins = max_bins
        self.calibrate = calibrate
        self.categorical_features = categorical_features
        self.class_weight = class_weight
        self.cost_matrix = cost_matrix
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None, time: Any = None
    ) -> Self:
        """Fit `n_estimators` rounds to all rows. `groups` or `time` steer the calibration."""
        data = self._training_set(X, y, sample_weight, groups=groups, time=time)
        task, seed = data.task, self._draw_seed()
        if not task.loss.is_smooth:
            raise ValueError(
                f"{type(self).__name__} needs a smooth loss. "
                "MarginBoostClassifier trains with hinge losses."
            )
        rows = Rows.of(data.X, data.y, data.weights, len(task.classes), threads=self._threads)
        held_out = HeldOut.empty(len(task.classes))
        with progress_bar(self.verbose) as show:

            def boost(rows: Rows, n_rounds: int, stage: str) -> Forest:
                learner = LeastSquaresTrees(
                    rows,
                    task.schema.n_levels,
                    max_leaves=self.max_leaf_nodes,
                    min_samples_leaf=self.min_samples_leaf,
                    max_bins=self.max_bins,
                    seed=seed,
                )
                return type(self)._algorithm(
                    learner,
                    task.loss,
                    len(task.classes),
                    n_rounds,
                    self.learning_rate,
                    lambda done: show(stage, done, n_rounds),
                )

            forest = boost(rows, self.n_estimators, "Boosting")
            if self.calibrate:
                n_rounds = math.ceil(TRIAL_SHARE * self.n_estimators)
                trial = partial(boost, n_rounds=n_rounds, stage="Calibrating")
                forest, held_out = calibrated(forest, trial, rows, data.splitter, task.loss, seed)
        self._adopt(task, forest)
        if len(held := held_out.rows):
            copies = None if data.splitter.copies is None else data.splitter.copies[held]
            weights = None if data.sample_weights is None else data.sample_weights[held]
            self._keep_held_out(held_out.scores, held_out.y, weights, copies)
        return self


class GentleBoostClassifier(_ClassicBoostClassifier):
    """One regression tree per class and round, fitted to that class's Newton step.

    This is GentleBoost.C by default, LogitBoost with `loss="logit"`, and the GentleBoost of Zou,
    Zhu and Hastie with `loss="exponential"`. All are reconstructed from their losses. Trees are
    greedy and see every row and column; the parameters are those of `MarginBoostClassifier`.

    With `calibrate`, the scores are multiplied by the one factor that gives the best probabilities
    on held-out rows. The trees, and so the order of the classes in each row, are the same without.
    """

    _algorithm = gentle_boost


class DiscreteBoostClassifier(_ClassicBoostClassifier):
    """One voting tree per round, as in AdaBoost.ML, reconstructed from its loss.

    Each vote is a margin vector with exactly one positive element. `loss` is "logistic" for
    log(1 + exp(-g_c)), "exponential" for exp(-g_c), or any other smooth loss. The other parameters
    are those of `GentleBoostClassifier`.
    """

    _algorithm = discrete_boost
    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **_ClassicBoostClassifier._parameter_constraints,
        "loss": [StrOptions({"logistic", *LOSS_NAMES}), Loss],
    }

    def __init__(
        self,
        loss: str | Loss = "logistic",
        *,
        temperature: float = 1.0,
        margin: float = 1.0,
        n_estimators: int = 200,
        learning_rate: float = 1.0,
        max_leaf_nodes: int = 8,
        min_samples_leaf: int = 1,
        max_bins: int | None = None,
        calibrate: bool = True,
        categorical_features: Any = None,
        class_weight: Any = None,
        cost_matrix: Any = None,
        n_jobs: int | None = None,
        random_state: Any = 0,
        verbose: int = 0,
    ) -> None:
        super().__init__(
            loss,
            temperature=temperature,
            margin=margin,
            n_estimators=n_estimators,
            learning_rate=learning_rate,
            max_leaf_nodes=max_leaf_nodes,
            min_samples_leaf=min_samples_leaf,
            max_bins=max_bins,
            calibrate=calibrate,
            categorical_features=categorical_features,
            class_weight=class_weight,
            cost_matrix=cost_matrix,
            n_jobs=n_jobs,
            random_state=random_state,
            verbose=verbose,
        )

    def _make_loss(self) -> Loss:
        return OwnMargin(Logistic()) if self.loss == "logistic" else super()._make_loss()
