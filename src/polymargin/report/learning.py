"""How a boosted model's results change as its rounds add up."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from polymargin.datasets.dataset import Dataset
from polymargin.report.evaluation import Evaluation, classify

_MOST_ROWS = 5000
_MOST_POINTS = 40


@dataclass(frozen=True)
class LearningCurve:
    rounds: list[int]
    error: list[float]
    log_loss: list[Any]  # all None without probabilities
    held_out: np.ndarray  # rows of (rounds, log-loss) from training


def learning_curve(estimator: Any, evaluation: Evaluation, data: Dataset) -> LearningCurve | None:
    """The results on a sample of the rows, or None if the model has no rounds."""
    if not (hasattr(estimator, "staged_margin_vectors") and estimator.n_iter_):
        return None
    rows = np.random.default_rng(0).permutation(np.flatnonzero(evaluation.weights))[:_MOST_ROWS]
    sample = replace(evaluation, y=evaluation.y[rows], weights=evaluation.weights[rows])
    # Closer together at the start, where the curve bends most.
    rounds = np.unique(np.ceil(np.linspace(0, 1, _MOST_POINTS)[1:] ** 2 * estimator.n_iter_))
    summaries = []
    for number, scores in enumerate(estimator.staged_margin_vectors(data.X[rows]), 1):
        if number in rounds:
            predicted, probabilities = classify(estimator, scores, estimator.loss_.is_smooth)
            stage = replace(sample, scores=scores, predicted=predicted, probabilities=probabilities)
            summaries.append(stage.summary())
    return LearningCurve(
        rounds=rounds.tolist(),
        error=[summary["error"] for summary in summaries],
        log_loss=[summary["log_loss"] for summary in summaries],
        held_out=getattr(estimator, "validation_curve_", np.empty((0, 2))),
    )
