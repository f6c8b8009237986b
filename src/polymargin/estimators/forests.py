"""What the boosted estimators share."""

from collections.abc import Iterator
from numbers import Integral, Real
from typing import Any, ClassVar

import numpy as np
from sklearn.utils._param_validation import Interval
from sklearn.utils.metaestimators import available_if

from polymargin.boosting.binning import MAX_BINS
from polymargin.boosting.forest import Forest
from polymargin.boosting.trees import MAX_LEAVES
from polymargin.estimators.base import COUNT, MarginClassifier, has_probabilities
from polymargin.stacking.model import Stack


class ForestClassifier(MarginClassifier):
    """An estimator whose `model_` is a `Forest`, which may stand on a first stage."""

    model_: Forest | Stack

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **MarginClassifier._parameter_constraints,
        "n_estimators": [COUNT],
        "learning_rate": [Interval(Real, 0, 100, closed="right")],
        "max_leaf_nodes": [Interval(Integral, 2, MAX_LEAVES, closed="both")],
        "min_samples_leaf": [COUNT],
        "max_bins": [Interval(Integral, 2, MAX_BINS, closed="both"), None],
    }

    @property
    def n_iter_(self) -> int:
        """The number of rounds in the model."""
        self._require_fitted()
        return self.model_.n_rounds

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each column's share of the fall in loss that the model owes to the columns."""
        self._require_fitted()
        gains = np.add.reduceat(self.model_.gains, self.schema_.starts[:-1])
        return gains / (gains.sum() or 1)

    def staged_margin_vectors(self, X: Any) -> Iterator[np.ndarray]:
        """Yield `margin_vectors` as it stands after each round."""
        matrix = self._encode(X)
        return self.model_.staged_scores(matrix)

    def staged_decision_function(self, X: Any) -> Iterator[np.ndarray]:
        """Yield `decision_function` as it stands after each round."""
        return map(self._decisions, self.staged_margin_vectors(X))

    def staged_predict(self, X: Any) -> Iterator[np.ndarray]:
        """Yield `predict` as it stands after each round."""
        return map(self._labels, self.staged_margin_vectors(X))

    @available_if(has_probabilities)
    def staged_predict_proba(self, X: Any) -> Iterator[np.ndarray]:
        """Yield `predict_proba` as it stands after each round."""
        return map(self._probabilities, self.staged_margin_vectors(X))

    def _check_loaded(self) -> None:
        super()._check_loaded()
        model, n_levels = self.model_, self.schema_.n_levels
        if not (
            (isinstance(model, Forest) and np.array_equal(model.bins.n_levels, n_levels))
            or (isinstance(model, Stack) and model.matches(n_levels))
        ):
            raise ValueError("the trees do not match the columns")
