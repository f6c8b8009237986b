"""Acting on margin vectors: the best few classes, prediction sets, and abstention."""

from collections.abc import Callable
from dataclasses import replace
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
from sklearn.utils import check_scalar

from polymargin.estimators import targets
from polymargin.losses import Loss
from polymargin.validation.conformal import HeldOutLeads, leads_of_probabilities, leads_of_scores


class DecisionsMixin:
    """The decisions of a `MarginClassifier`.

    Sets and abstention rest on `held_out_`. What `fit` leaves there gives estimates, because those
    rows also shaped the model. `conformalize` replaces it, and gives guarantees.

    Abstention hangs on a few mistakes, so it prefers the many rows of `cross_fitted_`, where a fit
    has them. They were scored by weaker models, which would make sets needlessly large.
    """

    classes_: np.ndarray
    costs_: np.ndarray | None
    loss_: Loss
    held_out_: HeldOutLeads | None = None
    cross_fitted_: HeldOutLeads | None = None
    margin_vectors: Callable[..., np.ndarray]
    _probabilities: Callable[..., np.ndarray]

    def predict_top(self, X: Any, k: int = 3) -> np.ndarray:
        """Return each row's `k` best labels, or all if there are fewer, best first.

        The first is what `predict` gives: with a cost matrix, they are in order of expected cost.
        """
        check_scalar(k, "k", Integral, min_val=1)
        best = self._top(self.margin_vectors(X), k)
        return self.classes_[best]

    def predict_set(self, X: Any, coverage: float = 0.9) -> np.ndarray:
        """Return booleans of shape (n_rows, n_classes): each row's set of plausible classes.

        The set holds the true class for the share `coverage` of new rows, on average over all
        classes. It is empty where no class is likely enough. With too few held-out rows, a warning
        says so and every set holds every class.
        """
        return self._sets(self.margin_vectors(X), coverage)

    def is_confident(self, X: Any, max_error: float = 0.02) -> np.ndarray:
        """Return one boolean for each row: whether to take `predict` as its answer.

        Among the new rows marked True, `predict` is wrong for at most the share `max_error`. If
        the held-out rows cannot show that, a warning says so and no row is marked.
        """
        return self._answers(self.margin_vectors(X), max_error)

    def conformalize(self, X: Any, y: Any) -> Self:
        """Base sets and abstention on labelled rows that played no part in training.

        If these and the new rows are drawn independently from one source, then for any number of
        rows a set holds the true class with probability at least `coverage`; and the error among
        confident rows is at most `max_error` for at least nine in ten draws of these rows.
        Predictions and probabilities stay as they are.
        """
        scores = self.margin_vectors(X)
        labels = targets.as_labels(y, len(scores))
        codes = targets.encode_labels(labels, self.classes_)
        if (codes < 0).all():
            raise ValueError(f"y has none of the model's classes, {self.classes_[:20].tolist()}.")
        if (codes < 0).any():
            targets.distinct_labels(labels)  # refuses missing labels
            targets.warn_of_unknown_labels(labels, codes)
        self.held_out_ = replace(self._summarise(scores, codes), is_exact=True)
        self.cross_fitted_ = None
        return self

    def _keep_held_out(
        self,
        scores: np.ndarray,
        y: np.ndarray,
        weights: np.ndarray | None = None,
        copies: np.ndarray | None = None,
    ) -> None:
        """After `_adopt`, keep the margin vectors that a model like this one gave unseen rows.

        `y` holds positions in `classes_`, or -1. `weights` must leave out the class weights, which
        say what matters and not what new rows are like. Copies share a number in `copies`.
        """
        if len(y) and (weights is None or weights.any()):
            self.held_out_ = self._summarise(scores, y, weights, copies)

    def _summarise(self, scores: np.ndarray, y: np.ndarray, *counts: Any) -> HeldOutLeads:
        return HeldOutLeads.of(self._leads(scores), self._top(scores, 1)[:, 0], y, *counts)

    def _sets(self, scores: np.ndarray, coverage: float) -> np.ndarray:
        _check_share(coverage, "coverage")
        return self._leads(scores) >= self._require_held_out().set_threshold(coverage)

    def _answers(self, scores: np.ndarray, max_error: float) -> np.ndarray:
        _check_share(max_error, "max_error")
        evidence = self.cross_fitted_ or self._require_held_out()
        return self._confidence(scores) > evidence.answer_threshold(max_error)

    def _require_held_out(self) -> HeldOutLeads:
        if self.held_out_ is None:
            raise ValueError(
                "This model holds no scores of held-out rows, which sets and abstention need. "
                "Call conformalize(X, y) in Python with labelled rows that it was not trained on, "
                "or train it again with `polymargin train`, without --no-holdout."
            )
        return self.held_out_

    def _top(self, scores: np.ndarray, k: int) -> np.ndarray:
        """Return the positions of the best classes. Among tied classes the first wins."""
        if self.costs_ is not None and self.loss_.is_smooth:
            scores = -self._probabilities(scores.astype(np.float64)) @ self.costs_
        if k == 1:
            return scores.argmax(axis=1, keepdims=True)
        return np.argsort(-scores, axis=1, kind="stable")[:, :k]

    def _leads(self, scores: np.ndarray) -> np.ndarray:
        """Return how far each class stands above its rivals: in log-odds, if the loss has them."""
        if self.loss_.is_smooth:
            return leads_of_probabilities(self._probabilities(scores.astype(np.float64)))
        return leads_of_scores(scores)

    def _confidence(self, scores: np.ndarray) -> np.ndarray:
        """Return the lead of the predicted class."""
        return np.take_along_axis(self._leads(scores), self._top(scores, 1), axis=1)[:, 0]


def _check_share(share: float, name: str) -> None:
    if not (isinstance(share, Real) and 0 < share < 1):
        raise ValueError(f"{name} must be a share above 0 and below 1; got {share!r}.")
