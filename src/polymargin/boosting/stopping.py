"""Watching held-out rows: when to stop, and at what scale the scores give honest probabilities."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

_SPACING = 0.15  # between the logarithms of the three scales tried
_USUAL_SPREAD = 0.25  # of the best scale's logarithm, from one data set to another
_SHORTEST_PATIENCE = 8
_NEGLIGIBLE_LOSS = 0.02  # near-perfect models stop on absolute, not relative, progress


class Check(NamedTuple):
    """The held-out log-loss after so many rounds, with the scores at their best scale."""

    rounds: int
    loss: float
    scale: float


@dataclass
class Monitor:
    """Judges the scores at their best scale, so mere overconfidence does not end the training.

    `n_rows` is the effective number of held-out rows. The fewer they are, the closer the scale
    stays to 1.
    """

    n_rows: float
    tol: float
    checks: list[Check] = field(default_factory=list)

    def is_due(self, rounds: int) -> bool:
        """Check about eight times for each doubling of the rounds."""
        return rounds >= (self.checks[-1].rounds * 1.09 + 1 if self.checks else 2)

    def check(self, rounds: int, mean_losses: Callable[[np.ndarray], np.ndarray]) -> None:
        """Record the loss; `mean_losses` gives it for several scales of the scores."""
        centre = math.log(self.checks[-1].scale) if self.checks else 0.0
        for _ in range(8):  # Newton's method on parabolas; one step, unless the scale has jumped
            points = centre + _SPACING * np.array([-1.0, 0.0, 1.0])
            pull = (points / _USUAL_SPREAD) ** 2 / (2 * self.n_rows)
            left, middle, right = (mean_losses(np.exp(points)) + pull).tolist()
            slope, bend = (right - left) / 2, max(left - 2 * middle + right, 1e-12)
            step = min(max(-slope / bend, -3), 3)
            centre += _SPACING * step
            if abs(step) <= 1.5:
                break
        loss = middle + slope * step + bend * step**2 / 2
        self.checks.append(Check(rounds, max(loss, 0.0), math.exp(centre)))

    @property
    def best(self) -> Check:
        """The check with the lowest loss."""
        return min(self.checks, key=lambda check: check.loss)

    @property
    def has_stalled(self) -> bool:
        """Whether the last quarter of the rounds brought a relative gain of less than `tol`."""
        rounds = self.checks[-1].rounds
        since = rounds - max(rounds / 4, _SHORTEST_PATIENCE)
        earlier = min((c.loss for c in self.checks if c.rounds <= since), default=math.inf)
        return earlier - self.best.loss < self.tol * (self.best.loss + _NEGLIGIBLE_LOSS)
