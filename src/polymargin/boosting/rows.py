"""The rows that one machine is given, before they are binned."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from polymargin.boosting.forest import Forest
from polymargin.boosting.quantiles import Summary, draw_rows, sample_size
from polymargin.features import Matrix

NO_ROWS = np.empty(0, np.intp)


class WeightTotals(NamedTuple):
    """Sums over rows. Each field adds up across machines."""

    n_rows: int  # that are trained on, sooner or later
    training: np.ndarray  # the weight of each class, without the held-out rows
    joining: np.ndarray  # the same for the held-out rows that join the training later
    held_out: float
    held_out_squares: float

    @property
    def n_held_out(self) -> float:
        """The effective number of held-out rows."""
        return self.held_out**2 / (self.held_out_squares or 1)


class HeldOut(NamedTuple):
    """Held-out rows, with the margin vectors of a model that had not been trained on them."""

    rows: np.ndarray
    y: np.ndarray
    weights: np.ndarray
    scores: np.ndarray

    @classmethod
    def empty(cls, n_classes: int) -> Self:
        """Return the record of no rows."""
        return cls(NO_ROWS, NO_ROWS, np.empty(0), np.empty((0, n_classes)))


@dataclass(frozen=True)
class Rows:
    """Features, labels in 0..m-1 and weights, which average 1 over all rows that are trained on."""

    X: Matrix
    y: np.ndarray
    weights: np.ndarray
    n_classes: int
    held_out: np.ndarray
    trains_on_held_out: bool  # once they have chosen the number of rounds
    offsets: np.ndarray | None  # scores to start from
    threads: int

    @classmethod
    def of(
        cls,
        X: Matrix,
        y: np.ndarray,
        weights: np.ndarray,
        n_classes: int,
        held_out: np.ndarray = NO_ROWS,
        trains_on_held_out: bool = True,
        offsets: np.ndarray | None = None,
        threads: int = 1,
    ) -> Self:
        """Take weights of any scale."""
        mean = (weights if trains_on_held_out else np.delete(weights, held_out)).mean()
        return cls(X, y, weights / mean, n_classes, held_out, trains_on_held_out, offsets, threads)

    def training_weights(self) -> np.ndarray:
        """Return the weights, with zeros for the held-out rows."""
        weights = self.weights.copy()
        weights[self.held_out] = 0
        return weights

    def totals(self) -> WeightTotals:
        """Add up the weights."""
        weights, joins = self.weights[self.held_out], self.trains_on_held_out
        return WeightTotals(
            len(self.y) - (0 if joins else len(weights)),
            np.bincount(self.y, self.training_weights(), self.n_classes),
            np.bincount(self.y[self.held_out], weights, self.n_classes) * joins,
            weights.sum(),
            weights @ weights,
        )

    def summarise(self, seed: int, share: float = 1.0) -> Summary:
        """Describe the features, on the `share` of a sample that falls to this machine."""
        # Rare classes are favoured, to get edges of their own. No held-out label has a say.
        weights = self.training_weights()
        shares = weights / np.sqrt(np.maximum(np.bincount(self.y, weights), 1e-300))[self.y]
        if self.trains_on_held_out:
            shares[self.held_out] = self.weights[self.held_out] * shares.sum() / weights.sum()
        rows = draw_rows(shares, max(int(sample_size(self.X) * share), 1), seed)
        return Summary.of_rows(self.X, rows, self.threads)

    def score_held_out(self, forest: Forest) -> HeldOut:
        """Run the held-out rows through a forest."""
        rows = self.held_out
        scores = forest.scores(self.X[rows], self.threads)
        if self.offsets is not None:
            scores += forest.scale * self.offsets[rows]
        return HeldOut(rows, self.y[rows], self.weights[rows], scores)
