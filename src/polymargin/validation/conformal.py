"""Thresholds learned from held-out rows: for prediction sets, and for answering or abstaining.

Both are thresholds on *leads*. A class's lead says how far it stands above its rivals in one row.
"""

import math
import warnings
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import betaincc

from polymargin.storage import check_array, storable

MATCHED_ROWS = 500  # enough for `matching_scale`
_MOST_ROWS = 50_000  # keeps the record under a megabyte; coverage then varies by about 0.1 point
_UNKNOWN_CLASS = np.finfo(np.float32).min  # the lead of a label that the model does not have
_MOST_CANDIDATES = 20
_RISK_OF_GUARANTEE = 0.1  # the chance of drawing held-out rows that make the guarantee false
_RISK_OF_ESTIMATE = 0.25  # an estimate keeps about two thirds of a standard error in hand
_MORE_ROWS = "Train on more rows, or give conformalize more labelled rows."


def leads_of_scores(scores: np.ndarray) -> np.ndarray:
    """Return each class's score minus that of its strongest rival."""
    second, first = np.partition(scores, -2, axis=1)[:, -2:].T[:, :, None]
    return (scores - np.where(scores == first, second, first)).astype(np.float32)


def leads_of_probabilities(probabilities: np.ndarray) -> np.ndarray:
    """Return each class's log-odds, which still tell rows apart where probabilities round to 1."""
    top = np.arange(len(probabilities)), probabilities.argmax(axis=1)
    others = probabilities.copy()
    others[top] = 0
    rivals = 1 - others
    rivals[top] = others.sum(axis=1)
    return np.log(probabilities / rivals).astype(np.float32)


def matching_scale(scores: np.ndarray, finished: np.ndarray) -> float:
    """Return the factor that makes a trial model as sure of itself as the finished one.

    Both give margin vectors for like rows, at best the same few hundred that both were trained on.
    More rounds or another temperature stretch all scores, which moves coverage by several points.
    """
    before, after = (leads_of_scores(each).max(axis=1).mean() for each in (scores, finished))
    return float(after / before) if before and after else 1.0


@storable
@dataclass(frozen=True)
class HeldOutLeads:
    """How a model did on rows that it had not seen, with one entry for each row."""

    of_label: np.ndarray
    of_prediction: np.ndarray
    is_wrong: np.ndarray
    weights: np.ndarray  # they add up to the effective number of rows
    is_exact: bool  # whether the finished model scored the rows, and they all count alike

    def __post_init__(self) -> None:
        check_array(self.of_label, "of_label", np.float32, (None,))
        check_array(self.of_prediction, "of_prediction", np.float32, self.of_label.shape)
        check_array(self.is_wrong, "is_wrong", np.bool_, self.of_label.shape)
        check_array(self.weights, "weights", np.float32, self.of_label.shape)
        if not (self.weights.any() and ((self.weights >= 0) & (self.weights <= 1e6)).all()):
            raise ValueError("held-out rows need weights that count rows")

    @classmethod
    def of(
        cls,
        leads: np.ndarray,
        predicted: np.ndarray,
        y: np.ndarray,
        weights: np.ndarray | None = None,
        copies: np.ndarray | None = None,
        is_exact: bool = False,
    ) -> Self:
        """Summarise rows whose classes are `y`, or -1 for a class that the model lacks.

        Uneven `weights`, and rows that share a number in `copies`, lower the effective number of
        rows (Kish's formula).
        """
        rows = np.arange(len(y)) if weights is None else np.flatnonzero(weights)
        if len(rows) > _MOST_ROWS:
            rows = np.random.default_rng(0).choice(rows, _MOST_ROWS, replace=False)
        shares = np.ones(len(rows)) if weights is None else weights[rows] / weights[rows].max()
        totals = shares if copies is None else np.bincount(copies[rows], shares)
        return cls(
            np.where(y[rows] < 0, _UNKNOWN_CLASS, leads[rows, y[rows]]),
            leads[rows, predicted[rows]],
            predicted[rows] != y[rows],
            (shares * (totals.sum() / (totals @ totals))).astype(np.float32),
            is_exact,
        )

    @property
    def n_rows(self) -> float:
        """The effective number of rows."""
        return float(self.weights.sum(dtype=np.float64))

    def set_threshold(self, coverage: float) -> float:
        """Return the lead that a class must reach to be in a row's set.

        This is split conformal prediction: the new row counts as one more, whose label may have
        the lowest lead of all. Ties with the threshold are inside, so they only add coverage.
        """
        order = np.argsort(-self.of_label)
        covered = self.weights[order].cumsum(dtype=np.float64)
        last = np.searchsorted(covered, coverage * (covered[-1] + 1) - 1e-9)
        if last == len(order):
            needed = math.ceil(coverage / (1 - coverage) - 1e-9)
            _warn(
                f"{self._too_few(f'a coverage of {_percent(coverage)}', needed)}, "
                f"so every set holds every class. {_MORE_ROWS}"
            )
            return -math.inf
        if (threshold := self.of_label[order[last]]) == _UNKNOWN_CLASS:
            _warn(
                f"A coverage of {_percent(coverage)} is out of reach, as too many held-out rows "
                "have labels that the model was not trained on. Every set holds every class."
            )
        return float(threshold)

    def answer_threshold(self, max_error: float) -> float:
        """Return the lead that a prediction must exceed to be given as the answer.

        It is the lowest candidate at which a binomial test shows the error to be below
        `max_error`. The rows above an order statistic are an independent sample of all rows above
        it, so each test is exact, and Bonferroni's correction makes them hold together (as in
        Learn then Test). An estimate tries the lead of every mistake, without that correction.
        """
        order = np.argsort(-self.of_prediction)
        thresholds = np.append(self.of_prediction[order], -np.inf)
        answered = np.append(0, self.weights[order].cumsum(dtype=np.float64))
        wrong = np.append(0, (self.weights * self.is_wrong)[order].cumsum(dtype=np.float64))
        candidates = np.append(np.flatnonzero(self.is_wrong[order]), len(order))
        risk = _RISK_OF_ESTIMATE
        if self.is_exact:  # candidates under two permitted mistakes apart only dilute the risk
            count = int(np.clip(len(order) * max_error / 2, 1, _MOST_CANDIDATES))
            candidates = np.arange(1, count + 1) * len(order) // count
            risk = _RISK_OF_GUARANTEE / count
        above = np.searchsorted(-thresholds, -thresholds[candidates])  # a tie is not above
        passes = _chance_of_so_few(wrong[above], answered[above], max_error) <= risk
        if passes.any():
            return float(thresholds[candidates[passes][-1]])
        goal = f"an error of at most {_percent(max_error)}"
        if self.n_rows < (needed := math.ceil(math.log(risk) / math.log1p(-max_error))):
            _warn(f"{self._too_few(goal, needed)}, so no row is answered. {_MORE_ROWS}")
        else:
            _warn(
                f"Even the surest of the {self.n_rows:,.0f} held-out rows do not show {goal}, "
                "so no row is answered."
            )
        return math.inf

    def _too_few(self, goal: str, needed: int) -> str:
        rows = f"{self.n_rows:,.0f} held-out rows are" if self.n_rows >= 1.5 else "One row is"
        return f"{rows} too few to promise {goal} (that takes at least {needed:,})"


def _chance_of_so_few(wrong: np.ndarray, answered: np.ndarray, error: float) -> np.ndarray:
    """The binomial distribution function, in a form that also takes weighted counts."""
    return betaincc(wrong + 1, np.maximum(answered - wrong, 1e-9), error)


def _percent(share: float) -> str:
    return f"{100 * share:.6g}%"


def _warn(message: str) -> None:
    warnings.warn(message, stacklevel=5)
