"""The default learner."""

from collections.abc import Callable
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils._param_validation import Interval, StrOptions

from polymargin.boosting.fitting import Report
from polymargin.boosting.forest import Forest
from polymargin.boosting.settings import Settings, held_out_share
from polymargin.boosting.training import Progress
from polymargin.estimators import targets
from polymargin.estimators.base import COUNT, NOT_NEGATIVE, Task
from polymargin.estimators.forests import ForestClassifier
from polymargin.estimators.progress import progress_bar
from polymargin.losses import Loss
from polymargin.stacking.fitting import StackFit, StackLearner, Validation
from polymargin.stacking.labelled import FeatureBlocks
from polymargin.stacking.model import Stack, forest_of

_SHARE = Interval(Real, 0, 1, closed="right")
# Parameters that go to `choose_settings`, which fills in those that are None.
_SETTINGS = {
    **{
        name: ForestClassifier._parameter_constraints[name]
        for name in (
            "n_estimators",
            "learning_rate",
            "max_leaf_nodes",
            "min_samples_leaf",
            "max_bins",
        )
    },
    "trees_per_round": [Interval(Integral, 1, 256, closed="both")],
    "l2_regularization": [NOT_NEGATIVE],
    "max_features": [COUNT, _SHARE],
    "max_samples": [COUNT, _SHARE],
    "rows_per_threshold": [NOT_NEGATIVE],
    "validation_fraction": [Interval(Real, 0, 1, closed="neither")],
    "tol": [NOT_NEGATIVE],
}


class MarginBoostClassifier(ForestClassifier):
    """Boosted trees whose leaves hold whole margin vectors.

    Parameters left at None follow the shape of the data; `settings_` shows what was chosen.

    Parameters
    ----------
    loss : a name in `polymargin.losses.LOSS_NAMES`, or a `Loss`.
    temperature : of a coherence loss. A hinge loss is reached by cooling its twin from here.
    margin : the lead that the loss asks of the true class.
    n_estimators : the number of rounds; with early stopping, the most.
    learning_rate : the share of a Newton step that one round takes.
    trees_per_round : trees that answer the same gradient, each on its own sample, in one step.
    max_leaf_nodes, min_samples_leaf : limits on each tree.
    l2_regularization : added to a leaf's curvature, in rows of average weight.
    max_features : dense features tried at each split, as a count or a share. By default there are
        fewer where few matter.
    max_samples : the most rows that choose one tree's splits, as a count or a share. They are drawn
        by their gradient. Leaf values always come from all rows.
    max_bins : for each column of numbers, at most 255.
    rows_per_threshold : a node tries one random threshold in each column, and one more for each so
        many rows. 0 tries all.
    early_stopping : whether held-out rows choose the number of rounds and calibrate the
        probabilities. "auto" means yes if `n_estimators` is None or `fit` gets a validation set.
    validation_fraction : the share of rows held out if `fit` gets no validation set. They join the
        training once the number of rounds is known.
    tol : stop when the last quarter of the rounds lowered the held-out log-loss by less than this
        share.
    categorical_features : names, positions or a mask of columns to read as categories.
    text_features : the same for columns to read as free text, which is also found by itself.
    class_weight : a dict from label to weight, or "balanced".
    cost_matrix : `[true, predicted]`, in the order of `classes_`, with a zero diagonal.
    warm_start : add rounds to the fitted model, up to `n_estimators` in all, or a quarter more if
        that is None.
    n_jobs : threads; None means every core. It never changes the model.
    random_state : the seed, fixed by default so that a fit can be repeated.
    verbose : show a progress bar on standard error.

    Attributes
    ----------
    settings_ : the value that each of the parameters above took, as a dict.
    validation_curve_ : rows of (rounds, held-out log-loss); empty without early stopping. With few
        groups or moments it has one row, for the folds of them that calibrated the model.
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **ForestClassifier._parameter_constraints,
        **{name: [*allowed, None] for name, allowed in _SETTINGS.items()},
        "early_stopping": ["boolean", StrOptions({"auto"})],
    }

    def __init__(
        self,
        loss: str | Loss = "coherence",
        *,
        temperature: float = 1.0,
        margin: float = 1.0,
        n_estimators: int | None = None,
        learning_rate: float | None = None,
        trees_per_round: int | None = None,
        max_leaf_nodes: int | None = None,
        min_samples_leaf: int | None = None,
        l2_regularization: float | None = None,
        max_features: float | None = None,
        max_samples: float | None = None,
        max_bins: int | None = None,
        rows_per_threshold: float | None = None,
        early_stopping: bool | str = "auto",
        validation_fraction: float | None = None,
        tol: float | None = None,
        categorical_features: Any = None,
        text_features: Any = None,
        class_weight: Any = None,
        cost_matrix: Any = None,
        warm_start: bool = False,
        n_jobs: int | None = None,
        random_state: Any = 0,
        verbose: int = 0,
    ) -> None:
        self.loss = loss
        self.temperature = temperature
        self.margin = margin
        self.n_estimators = n_estimators
        self.learning_rate = learning_rate
        self.trees_per_round = trees_per_round
        self.max_leaf_nodes = max_leaf_nodes
        self.min_samples_leaf = min_samples_leaf
        self.l2_regularization = l2_regularization
        self.max_features = max_features
        self.max_samples = max_samples
        self.max_bins = max_bins
        self.rows_per_threshold = rows_per_threshold
        self.early_stopping = early_stopping
        self.validation_fraction = validation_fraction
        self.tol = tol
        self.categorical_features = categorical_features
        self.text_features = text_features
        self.class_weight = class_weight
        self.cost_matrix = cost_matrix
        self.warm_start = warm_start
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        groups: Any = None,
        time: Any = None,
        X_val: Any = None,
        y_val: Any = None,
        sample_weight_val: Any = None,
    ) -> Self:
        """Fit the trees. A validation set serves early stopping, and is not trained on.

        Give `groups` or `time` if new rows will be of other groups or later, so that the model is
        judged and calibrated on such rows. It is still trained on all.
        """
        earlier = self._earlier_model()
        given = self._training_set(X, y, sample_weight, earlier is not None, groups, time)
        task, data, factors = given.task, given.merged(), given.class_factors
        validation = None
        if has_validation(X_val, y_val, sample_weight_val):
            validation, factors = self._validation_set(task, X_val, y_val, sample_weight_val)
        learner = self._learner(task, earlier)
        with progress_bar(self.verbose) as show:
            if not self._stops_early(earlier, validation is not None):
                fit = learner.fit(data, report=reporter(show))
            elif validation:
                fit = learner.fit(data, validation=validation, report=reporter(show))
            else:
                share = self._held_out_share(len(data.y))
                fit = learner.fit_holding_out(data, share, report=reporter(show))
        self._adopt_fit(task, fit, learner.seed, factors)
        return self

    def _earlier_model(self) -> Forest | Stack | None:
        return self.model_ if self.warm_start and self.__sklearn_is_fitted__() else None

    def _validation_set(
        self, task: Task, X: Any, y: Any, sample_weight: Any
    ) -> tuple[Validation, np.ndarray]:
        matrix = task.schema.encode(X, self._threads)
        labels = targets.as_labels(y, matrix.shape[0])
        weights = targets.as_weights(sample_weight, len(labels))
        codes, factors = self._weigh_validation(task, labels, weights)
        weights *= np.append(factors, 0)[codes]
        kept = np.flatnonzero(weights)
        return (matrix[kept], codes[kept], weights[kept]), factors

    def _weigh_validation(
        self, task: Task, labels: np.ndarray, weights: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return each label's class or -1, and what the weights of each class are multiplied by."""
        codes = targets.encode_labels(labels, task.classes)
        targets.warn_of_unknown_labels(labels, codes)
        totals = np.bincount(codes[codes >= 0], weights[codes >= 0], len(task.classes))
        class_weight = self.class_weight if totals.any() else None
        if isinstance(class_weight, dict):  # it may name a class that training lacked
            class_weight = {key: class_weight.get(key, 1) for key in task.classes.tolist()}
        factors = targets.class_factors(class_weight, task.classes, totals)
        if not totals @ factors:
            raise ValueError("No validation row has both a known label and a positive weight.")
        return codes, factors

    def _stops_early(self, earlier: Forest | Stack | None, is_validated: bool) -> bool:
        if earlier and (not is_validated or earlier.n_rounds == self.n_estimators):
            return False  # the earlier rounds have seen every row, or none is to be added
        if self.early_stopping == "auto":
            return is_validated or self.n_estimators is None
        return bool(self.early_stopping)

    def _held_out_share(self, n_rows: int) -> float:
        return self.validation_fraction or held_out_share(n_rows)

    def _learner(self, task: Task, earlier: Forest | Stack | None) -> StackLearner:
        chosen = {name: getattr(self, name) for name in _SETTINGS}
        if earlier:
            if self.trees_per_round not in (None, forest_of(earlier).trees_per_round):
                raise ValueError("A warm start cannot change trees_per_round.")
            chosen["trees_per_round"] = forest_of(earlier).trees_per_round
            chosen["n_estimators"] = self.n_estimators or earlier.n_rounds * 5 // 4 + 1
            if chosen["n_estimators"] < earlier.n_rounds:
                raise ValueError(
                    f"With warm_start, n_estimators must be at least the {earlier.n_rounds} "
                    f"rounds already fitted; got {self.n_estimators}."
                )
        seed = self.seed_ if earlier else self._draw_seed()
        layout = FeatureBlocks.of(task.schema)
        return StackLearner(
            layout, task.loss, self.temperature, chosen, earlier, seed, self._threads
        )

    def _adopt_fit(self, task: Task, fit: StackFit, seed: int, class_factors: np.ndarray) -> None:
        self._adopt(task, fit.model)
        self.seed_: int = seed
        self.settings_ = {name: getattr(fit.settings, name) for name in _SETTINGS}
        self.validation_curve_ = fit.curve
        _, y, weights, scores = fit.held_out
        self._keep_held_out(scores, y, weights / class_factors[y])
        if fit.out_of_fold and len(fit.out_of_fold.y):
            _, y, weights, scores = fit.out_of_fold
            self.cross_fitted_ = self._summarise(scores, y, weights / class_factors[y])


def has_validation(X: Any, y: Any, sample_weight: Any) -> bool:
    """Tell whether `fit` was given a validation set."""
    if X is None and y is None and sample_weight is None:
        return False
    if X is None or y is None:
        raise ValueError("A validation set needs both X_val and y_val.")
    return True


def reporter(show: Callable[[str, int, int], None]) -> Report:
    """Return the callback that keeps a progress bar up to date."""

    def report(progress: Progress, settings: Settings) -> None:
        if progress.last_round is not None:
            show("Boosting", progress.builder.n_rounds, progress.last_round)
        elif progress.checks:
            text = f"Held-out log-loss {progress.checks[-1].loss:.4f}"
            show(text, progress.builder.n_rounds, settings.n_estimators)

    return report
