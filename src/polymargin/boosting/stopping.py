"""Early stopping, on the held-out log-loss after temperature scaling."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from polymargin.boosting.settings import Settings
from polymargin.validation.calibration import fit_scale


class Check(NamedTuple):
    """The held-out log-loss after so many rounds, with the scores at their best scale."""

    rounds: int
    loss: float
    scale: float


@dataclass
class Monitor:
    """Judges the scores at their best scale, so mere overconfidence does not end the training."""

    settings: Settings
    n_held_out: float
    checks: list[Check]
    has_offsets: bool  # if so, the scores before the first round are a model in their own right

    def is_due(self, rounds: int) -> bool:
        """Check about eight times for each doubling of the rounds."""
        return rounds >= (max(self.checks[-1].rounds * 1.09 + 1, 2) if self.checks else 2)

    def check(self, rounds: int, mean_losses: Callable[[np.ndarray], np.ndarray]) -> None:
        """Record the loss; `mean_losses` gives it for several scales of the scores."""
        start = self.checks[-1].scale if self.checks else 1.0
        scale = fit_scale(mean_losses, self.n_held_out, start)
        self.checks.append(Check(rounds, scale.log_loss, scale.factor))

    @property
    def best(self) -> Check:
        """The check with the lowest loss."""
        eligible = (check for check in self.checks if check.rounds or self.has_offsets)
        return min(eligible, key=lambda check: check.loss)

    @property
    def has_stalled(self) -> bool:
        """Whether the last quarter of the rounds lowered the loss by too small a share."""
        rounds, settings, constants = self.checks[-1].rounds, self.settings, self.settings.constants
        first = self.checks[0]
        is_flat = not first.rounds and self.best.loss > (1 - constants.flat_share) * first.loss
        if is_flat and rounds < constants.flat_rounds and not self.has_offsets:
            return False
        since = rounds - max(rounds / 4, constants.patience)
        earlier = min((c.loss for c in self.checks if c.rounds <= since), default=math.inf)
        tol = settings.tol * max(rounds / settings.cheap_rounds, 1)
        needed = tol * (self.best.loss + constants.negligible_loss)
        if "tol" not in settings.given:
            needed = max(needed, constants.negligible_evidence / self.n_held_out)
        return earlier - self.best.loss < needed
