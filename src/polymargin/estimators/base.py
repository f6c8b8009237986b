"""What all estimators share: reading training data, predicting and saving."""

import os
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Integral, Real
from typing import Any, ClassVar, Protocol

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags, check_random_state
from sklearn.utils._param_validation import Interval, StrOptions
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import validate_data

from polymargin.estimators import targets
from polymargin.estimators.decisions import DecisionsMixin
from polymargin.estimators.saving import save_estimator
from polymargin.features import Encoded, Matrix, Schema
from polymargin.features.frames import Frame, as_rows, is_records
from polymargin.features.profile import ColumnProfile
from polymargin.losses import LOSS_NAMES, Loss, get_loss
from polymargin.runtime.threads import run_tasks, slices, thread_count
from polymargin.stacking.labelled import Labelled
from polymargin.validation import Splitter
from polymargin.validation.conformal import HeldOutLeads

POSITIVE = Interval(Real, 0, None, closed="neither")
NOT_NEGATIVE = Interval(Real, 0, None, closed="left")
COUNT = Interval(Integral, 1, None, closed="left")

_LINK_CELLS = 2**15  # scores go through the link in blocks that stay in the cache


class Model(Protocol):
    """What a learner returns: a `@storable` dataclass that validates itself when built."""

    @property
    def n_features(self) -> int: ...

    @property
    def n_classes(self) -> int: ...

    def scores(self, X: Matrix, threads: int) -> np.ndarray:
        """Return new float64 margin vectors, of shape (n, n_classes), that sum to zero."""


@dataclass(frozen=True)
class Task:
    """What is to be learned, apart from the rows."""

    schema: Schema
    has_names: bool  # scikit-learn counts column names only if all are strings
    classes: np.ndarray
    loss: Loss
    costs: np.ndarray | None
    is_resumed: bool = False
    profile: ColumnProfile | None = None


@dataclass(frozen=True)
class TrainingSet:
    """Checked rows: `y` is in 0..m-1, and `weights` are positive and include the class weights."""

    task: Task
    X: Matrix
    y: np.ndarray
    weights: np.ndarray
    rows: np.ndarray  # their positions in the input, which may also have rows of weight zero
    groups: np.ndarray | None = None
    times: np.ndarray | None = None
    sample_weights: np.ndarray | None = None  # without the class weights

    @cached_property
    def splitter(self) -> Splitter:
        """What decides which of these rows are held out."""
        return Splitter.of(self.X, self.y, self.groups, self.times)

    @property
    def class_factors(self) -> np.ndarray:
        """What the class weights multiplied the weight of each class's rows by."""
        factors = np.ones(len(self.task.classes))
        factors[self.y] = self.weights / self.sample_weights
        return factors

    def merged(self) -> Labelled:
        """Return the rows as the trees and the blend take them, with copies merged."""
        rows = Labelled(self.X, self.y, self.weights, len(self.task.classes), self.splitter)
        return rows.merged()


def has_probabilities(estimator: "MarginClassifier") -> bool:
    return (getattr(estimator, "loss_", None) or estimator._make_loss()).is_smooth


class MarginClassifier(DecisionsMixin, ClassifierMixin, BaseEstimator):
    """Base of the estimators.

    A subclass's `fit` calls `_training_set`, runs its learner and calls `_adopt`. Nothing is set
    before that, so a fit that fails or is interrupted leaves the earlier model whole.

    Attributes
    ----------
    classes_ : the sorted labels, in the order of all class columns.
    loss_ : the `Loss` that was minimised.
    model_ : the learner's plain fitted model.
    schema_ : how the columns are read.
    costs_ : the checked `cost_matrix`, or None.
    training_ : what `polymargin train` read and measured, if that made the model.
    profile_ : what the columns were like in training, or None.
    held_out_, cross_fitted_ : what sets and abstention know of held-out rows, or None.
    metadata_ : a dict for your own JSON-like notes, which `save` keeps.
    """

    loss: str | Loss
    temperature: float
    margin: float
    cost_matrix: Any
    class_weight: Any
    n_jobs: int | None
    random_state: Any
    profile_: ColumnProfile | None = None

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "loss": [StrOptions(set(LOSS_NAMES)), Loss],
        "temperature": [POSITIVE],
        "margin": [NOT_NEGATIVE],
        "cost_matrix": ["array-like", None],
        "class_weight": [dict, StrOptions({"balanced"}), None],
        "categorical_features": ["array-like", str, None],
        "text_features": ["array-like", str, None],
        "n_jobs": [Integral, None],
        "random_state": ["random_state"],
        "verbose": ["verbose"],
        "warm_start": ["boolean"],
    }

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")

    def margin_vectors(self, X: Any) -> np.ndarray:
        """Return the scores, of shape (n_rows, n_classes); each row sums to zero."""
        matrix = self._encode(X)
        return self.model_.scores(matrix, self._threads)

    def decision_function(self, X: Any) -> np.ndarray:
        """Return the margin vectors or, with two classes, the second class's lead."""
        return self._decisions(self.margin_vectors(X))

    def predict(self, X: Any) -> np.ndarray:
        """Return the class of highest score or, with a cost matrix, of least expected cost.

        Among tied classes the first wins.
        """
        return self._labels(self.margin_vectors(X))

    @available_if(has_probabilities)
    def predict_proba(self, X: Any) -> np.ndarray:
        """Return class probabilities from the loss's own link. Hinge losses have none."""
        return self._probabilities(self.margin_vectors(X))

    @available_if(has_probabilities)
    def predict_log_proba(self, X: Any) -> np.ndarray:
        """Return the logarithm of `predict_proba`, which is always finite."""
        return np.log(self.predict_proba(X))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fitted estimator to one file, atomically, for `polymargin.load`."""
        self._require_fitted()
        save_estimator(self, path)

    @property
    def _threads(self) -> int:
        return thread_count(self.n_jobs)

    @property
    def _chosen_kinds(self) -> tuple[Any, Any]:
        return getattr(self, "categorical_features", None), getattr(self, "text_features", None)

    def _draw_seed(self) -> int:
        return int(check_random_state(self.random_state).randint(2**31 - 1))

    def _make_loss(self) -> Loss:
        return get_loss(self.loss, self.temperature, self.margin)

    def _make_task(self, schema: Schema, has_names: bool, classes: np.ndarray) -> Task:
        if len(classes) < 2:
            raise ValueError("y has only one class; two or more are needed.")
        loss, costs = self._make_loss(), targets.as_costs(self.cost_matrix, len(classes))
        if costs is not None and not loss.is_smooth:
            loss = replace(loss, costs=costs)
        elif loss.costs is not None:  # as in the `loss_` of a model for other classes
            loss = replace(loss, costs=targets.as_costs(loss.costs, len(classes)))
        return Task(schema, has_names, classes, loss, costs)

    def _training_set(
        self,
        X: Any,
        y: Any,
        sample_weight: Any,
        resume: bool = False,
        groups: Any = None,
        time: Any = None,
    ) -> TrainingSet:
        """Check the parameters and the data. To `resume` is to keep the columns and classes."""
        self._validate_params()
        rows = self._matched(X) if resume or isinstance(X, Encoded) else as_rows(X)
        labels = targets.as_labels(y, rows.shape[0])
        given = targets.as_weights(sample_weight, len(labels))
        classes = targets.distinct_labels(labels)
        codes = targets.encode_labels(labels, classes)
        factors = targets.training_factors(self.class_weight, classes, np.bincount(codes, given))
        weights = given * factors[codes]
        kept = np.flatnonzero(weights)
        units = targets.as_units(groups, time, len(labels), kept)
        if len(kept) < len(weights):  # the others leave no trace but a column for their class
            rows, codes, weights, given = rows[kept], codes[kept], weights[kept], given[kept]
        if resume:
            task = self._resumed_task(classes[np.unique(codes)])
            codes = targets.encode_labels(classes, self.classes_)[codes]
        elif isinstance(rows, Encoded):
            task = self._make_task(rows.schema, rows.schema.names is not None, classes)
        else:
            schema = Schema.learn(rows, *self._chosen_kinds)
            task = self._make_task(schema, has_string_names(rows), classes)
        matrix = task.schema.encode(rows, self._threads)
        if not resume:
            task = replace(task, profile=ColumnProfile.of(task.schema, matrix))
        return TrainingSet(task, matrix, codes, weights, kept, *units, given)

    def _resumed_task(self, classes: np.ndarray) -> Task:
        if added := classes[targets.encode_labels(classes, self.classes_) < 0].tolist():
            raise ValueError(f"A warm start cannot add classes: {added}.")
        task = self._make_task(self.schema_, hasattr(self, "feature_names_in_"), self.classes_)
        return replace(task, is_resumed=True, profile=self.profile_)

    def _adopt(self, task: Task, model: Model) -> None:
        """Become the fitted estimator for `model`."""
        self.schema_, self.classes_ = task.schema, task.classes
        self.loss_, self.costs_ = task.loss, task.costs
        self.n_features_in_ = task.schema.n_columns
        self.__dict__.pop("feature_names_in_", None)
        if task.has_names:
            self.feature_names_in_ = np.array(task.schema.names, dtype=object)
        self.__dict__.pop("training_", None)
        self.held_out_, self.cross_fitted_, self.profile_ = None, None, task.profile
        self.metadata_: dict[str, Any] = self.metadata_ if task.is_resumed else {}
        self.model_: Any = model

    def _check_loaded(self) -> None:
        """Require that the parts of a loaded estimator, each valid alone, fit together."""
        self._validate_params()
        targets.as_costs(self.costs_, len(self.classes_))
        if not (
            isinstance(self.schema_, Schema)
            and isinstance(self.loss_, Loss)
            and isinstance(self.metadata_, dict)
            and isinstance(self.held_out_, HeldOutLeads | None)
            and isinstance(self.cross_fitted_, HeldOutLeads | None)
            and (self.profile_ is None or len(self.profile_.ranges) == self.schema_.n_columns)
            and self.classes_.shape == (self.model_.n_classes,)
            and self.n_features_in_ == self.schema_.n_columns
            and len(set(self.schema_.names or ())) in (0, self.schema_.n_columns)
            and self.schema_.n_features == self.model_.n_features
        ):
            raise ValueError("the model does not match its columns, classes or loss")

    def _require_fitted(self) -> None:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet; call fit first.")

    def _matched(self, X: Any) -> Any:
        """Return the rows of `X`, if its columns are those of training."""
        if isinstance(X, Encoded):
            return X
        rows, schema = self.schema_.read(X), self.schema_
        names = rows.names if isinstance(rows, Frame) else None
        if not (is_records(X) or (names == schema.names and rows.shape[1] == schema.n_columns)):
            native = rows.native if isinstance(rows, Frame) else rows
            validate_data(self, native, reset=False, skip_check_array=True)
        return rows

    def _encode(self, X: Any) -> Matrix:
        self._require_fitted()
        return self.schema_.encode(self._matched(X), self._threads)

    def _decisions(self, scores: np.ndarray) -> np.ndarray:
        return scores[:, 1] - scores[:, 0] if scores.shape[1] == 2 else scores

    def _labels(self, scores: np.ndarray) -> np.ndarray:
        return self.classes_[self._top(scores, 1)[:, 0]]

    def _probabilities(self, scores: np.ndarray) -> np.ndarray:
        """Turn `scores` into probabilities, in place."""

        def link(rows: slice) -> None:
            scores[rows] = self.loss_.probabilities(scores[rows])

        run_tasks(link, slices(len(scores), _LINK_CELLS // scores.shape[1]), self._threads)
        return scores


def has_string_names(rows: Matrix | Frame) -> bool:
    """Tell whether scikit-learn would take the column names as feature names."""
    labels = rows.labels if isinstance(rows, Frame) else None
    return labels is not None and all(isinstance(label, str) for label in labels)
