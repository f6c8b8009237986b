"""Continuation in the temperature, for hinge losses and cold coherence losses.

Newton's method cannot see a corner until it has stepped over it. So it follows the minimisers of
the coherence twin as the temperature falls, much as an interior-point method follows its central
path. The twin's gradient is a dual point of the hinge, which bounds the gap.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from polymargin.linear.chunk import Chunk
from polymargin.linear.duality import dual_bound
from polymargin.linear.newton import Iterate, Newton
from polymargin.losses import Hinge, Loss

HOTTEST = 0.5  # as a share of the margin
_COLDEST = 1e-13
_COOLING = 3.0
_SETTLED = 0.1  # a temperature is done when Newton's decrement is this share of the slack
_LOST = 10.0  # a warm start whose decrement is this many times the slack needs more heat
_PATIENCE = 15  # steps at one temperature before a large residual no longer holds up the cooling


class _Bracket:
    """The best point for the hinge loss so far, and the best lower bound on its optimum."""

    def __init__(self, newton: Newton, loss: Loss, C: float, W: np.ndarray) -> None:
        self.newton, self.hinge, self.C = newton, replace(loss, surrogate=Hinge(loss.margin)), C
        self.W, self.ceiling, self.floor = W, np.inf, 0.0

    def measure(self, W: np.ndarray) -> tuple[float, float]:
        """Return the two parts of the gap: the slack, which cooling shrinks, and the residual."""
        rows, penalty = self.newton.rows, self.newton.penalty
        losses, slack = self.C * rows.total(_losses_and_slack, self.hinge, self.C)
        objective, floor = losses + penalty.value(W), dual_bound(rows, self.hinge, penalty, self.C)
        self.floor = max(self.floor, floor)
        if objective <= self.ceiling:
            self.W, self.ceiling = W, objective
        return slack, objective - slack - floor

    def iterate(self, twin: Iterate, is_hinge: bool) -> Iterate:
        """Bound the gap. The hinge's optimum also lies below that of every coherence twin."""
        W, objective = (self.W, self.ceiling) if is_hinge else twin[:2]
        return Iterate(W, objective, objective - self.floor, lambda: self.floor)


def continuation_steps(
    newton: Newton, loss: Loss, C: float, W: np.ndarray, tol: float, max_steps: int
) -> Iterator[Iterate]:
    """Yield after each Newton step. For a hinge loss, cool until the gap can fall below `tol`."""
    is_hinge, bracket = not loss.is_smooth, _Bracket(newton, loss, C, W)
    temperature = hottest = HOTTEST * loss.margin
    coldest = _COLDEST * loss.margin if is_hinge else loss.surrogate.scale
    if is_warm := bool(W[newton.penalty.n_intercepts :].any()):
        temperature = loss.margin * np.clip(np.sqrt(tol), 1e-4, HOTTEST) if is_hinge else coldest
    previous, slack = None, np.inf

    while True:
        is_target = is_cold_enough = temperature <= coldest
        is_lost = False
        for count, iterate in enumerate(newton.steps(loss.smoothed(temperature), C, W), 1):
            W, gain, max_steps = iterate.W, iterate.estimate, max_steps - 1
            newton.accuracy /= min(count, _PATIENCE) ** 2  # the slower it goes, the more care
            is_first = is_warm and count == 1
            # Measuring costs half a step, so it waits until it can decide something.
            if is_first or max_steps <= 0 or gain <= _SETTLED * max(slack, tol * iterate.objective):
                slack, residual = bracket.measure(W)
            else:
                residual = np.inf
            yield iterate if is_target and not is_hinge else bracket.iterate(iterate, is_hinge)

            is_lost = is_first and temperature < hottest and gain > _LOST * slack
            is_cold_enough = is_target or (is_hinge and slack <= 0.7 * tol * bracket.ceiling)
            is_balanced = residual <= _LOST * slack or count > _PATIENCE
            is_settled = gain <= _SETTLED * slack and is_balanced
            if is_lost or (is_settled and not is_cold_enough):
                break
        if is_lost:
            temperature = min(temperature * _COOLING**2, hottest)
        elif is_cold_enough:
            return
        else:
            temperature, is_warm = max(temperature / _COOLING, coldest), False
            # The minimisers approach their limit nearly in a straight line.
            ahead = W if previous is None else W + (W - previous) / _COOLING
            W, previous, slack = newton.penalty.stopped_at_zero(W, ahead), W, slack / _COOLING


def _losses_and_slack(chunk: Chunk, hinge: Loss, C: float) -> np.ndarray:
    """Return the weighted hinge loss, and its excess over the linear bound that the duals give."""
    duals, margins = chunk.expansion.gradient, hinge.dual_box(chunk.scores.shape[1]).margins
    losses = chunk.weights @ hinge.value(chunk.scores, chunk.y)
    bound = (np.vdot(duals, chunk.scores) + np.vdot(duals, margins[chunk.y])) / C
    return np.array([losses, max(losses - bound, 0.0)])
