"""The boosting algorithms of the literature on margin vectors."""

from collections.abc import Callable
from typing import Any, ClassVar, Self

from sklearn.utils._param_validation import StrOptions

from polymargin.boosting.classic import discrete_boost, gentle_boost
from polymargin.boosting.forest import Forest
from polymargin.boosting.least_squares import LeastSquaresTrees
from polymargin.boosting.rows import Rows
from polymargin.estimators.forests import ForestClassifier
from polymargin.estimators.progress import progress_bar
from polymargin.losses import LOSS_NAMES, Logistic, Loss, OwnMargin


class _ClassicBoostClassifier(ForestClassifier):
    _algorithm: ClassVar[Callable[..., Forest]]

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
        self.categorical_features = categorical_features
        self.class_weight = class_weight
        self.cost_matrix = cost_matrix
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit `n_estimators` rounds."""
        data = self._training_set(X, y, sample_weight)
        task = data.task
        if not task.loss.is_smooth:
            raise ValueError(
                f"{type(self).__name__} needs a smooth loss. "
                "MarginBoostClassifier trains with hinge losses."
            )
        learner = LeastSquaresTrees(
            Rows.of(data.X, data.y, data.weights, len(task.classes), threads=self._threads),
            task.schema.n_levels,
            max_leaves=self.max_leaf_nodes,
            min_samples_leaf=self.min_samples_leaf,
            max_bins=self.max_bins,
            seed=self._draw_seed(),
        )
        with progress_bar(self.verbose) as show:
            forest = type(self)._algorithm(
                learner,
                task.loss,
                len(task.classes),
                self.n_estimators,
                self.learning_rate,
                lambda done: show("Boosting", done, self.n_estimators),
            )
        self._adopt(task, forest)
        return self


class GentleBoostClassifier(_ClassicBoostClassifier):
    """One regression tree per class and round, fitted to that class's Newton step.

    This is GentleBoost.C by default, LogitBoost with `loss="logit"`, and the GentleBoost of Zou,
    Zhu and Hastie with `loss="exponential"`. All are reconstructed from their losses. Trees are
    greedy and see every row and column; the parameters are those of `MarginBoostClassifier`.
    """

    _algorithm = gentle_boost


class DiscreteBoostClassifier(_ClassicBoostClassifier):
    """One voting tree per round, as in AdaBoost.ML, reconstructed from its loss.

    Each vote is a margin vector with exactly one positive element. `loss` is "logistic" for
    log(1 + exp(-g_c)), "exponential" for exp(-g_c), or any other smooth loss. The other parameters
    are those of `MarginBoostClassifier`.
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
            categorical_features=categorical_features,
            class_weight=class_weight,
            cost_matrix=cost_matrix,
            n_jobs=n_jobs,
            random_state=random_state,
            verbose=verbose,
        )

    def _make_loss(self) -> Loss:
        return OwnMargin(Logistic()) if self.loss == "logistic" else super()._make_loss()
