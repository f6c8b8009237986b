"""Hinge losses and cold coherence losses, approached through falling temperatures.

Newton's method cannot see a sharp bend until it has stepped over it. So it follows the minimisers
of the coherence twin as the temperature falls, much as an interior-point method follows its
central path. The twin's gradient is always a feasible dual of the hinge, which bounds the gap.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from polymargin.linear.newton import Iterate, Newton
from polymargin.linear.shard import Shard
from polymargin.losses import Hinge, Loss

HOTTEST = 0.5  # as a share of the margin
_COLDEST = 1e-13
_COOLING = 3.0
_SETTLED = 0.1  # a temperature is done when Newton's decrement is this share of the slack
_LOST = 10.0  # a warm start whose decrement is this many times the slack needs more heat
_PATIENCE = 15


def cooling_steps(
    newton: Newton, loss: Loss, C: float, W: np.ndarray, tol: float, max_steps: int
) -> Iterator[Iterate]:
    """Yield after each Newton step. For a hinge loss, cool until the gap can fall below `tol`."""
    rows, penalty, margin = newton.rows, newton.penalty, loss.margin
    hinge, hottest = replace(loss, surrogate=Hinge(margin)), HOTTEST * margin
    coldest = loss.surrogate.scale if loss.is_smooth else _COLDEST * margin
    reach = margin / np.sqrt(rows.mean_squares)
    is_warm = W[penalty.n_intercepts :].any()
    temperature = hottest
    if is_warm:
        temperature = coldest if loss.is_smooth else margin * np.clip(np.sqrt(tol), 1e-4, HOTTEST)
    previous, slack = None, np.inf
    best, floor = Iterate(W, np.inf, np.inf), 0.0  # the optimum lies between these

    while max_steps > 0:
        is_target = loss.is_smooth and temperature <= coldest
        start, is_lost = W, False
        for count, iterate in enumerate(newton.steps(loss.smoothed(temperature), C, start), 1):
            W, gain, max_steps = iterate.W, iterate.gap, max_steps - 1
            newton.accuracy /= min(count, _PATIENCE) ** 2  # the slower it goes, the more care
            may_be_lost = is_warm and count == 1 and temperature < hottest
            if not (may_be_lost or max_steps == 0 or gain <= _SETTLED * slack):
                yield iterate if is_target else iterate._replace(gap=iterate.objective)
                continue
            losses, slack = C * rows.total(_losses_and_slack, hinge, C)
            objective = losses + penalty.value(W)
            residual = penalty.residual_gap(W, newton.gradient(), reach)
            # The hinge's optimum also lies below that of every coherence twin.
            floor = max(floor, objective - slack - residual)
            if objective <= best.objective:
                best = Iterate(W, objective, objective)
            reported = iterate if loss.is_smooth else best
            yield (
                iterate if is_target else reported._replace(gap=max(reported.objective - floor, 0))
            )
            is_lost = may_be_lost and gain > _LOST * slack
            is_cold_enough = is_target if loss.is_smooth else slack <= 0.7 * tol * objective
            is_settled = gain <= _SETTLED * slack and (
                residual <= _LOST * slack or count > _PATIENCE
            )
            if is_lost or (is_settled and not is_cold_enough):
                break
        if is_lost:
            temperature = min(temperature * _COOLING**2, hottest)
            continue
        if temperature <= coldest:
            return
        temperature, is_warm = max(temperature / _COOLING, coldest), False
        # The minimisers approach their limit nearly in a straight line.
        ahead = W if previous is None else W + (W - previous) / _COOLING
        W, previous, slack = penalty.stopped_at_zero(W, ahead), W, slack / _COOLING


def _losses_and_slack(shard: Shard, hinge: Loss, C: float) -> np.ndarray:
    """Return the weighted hinge loss, and its excess over the linear bound that the duals give."""
    duals, margins = shard.expansion.gradient, hinge.dual_box(shard.scores.shape[1]).margins
    losses = shard.weights @ hinge.value(shard.scores, shard.y)
    bound = (np.vdot(duals, shard.scores) + np.vdot(duals, margins[shard.y])) / C
    return np.array([losses, max(losses - bound, 0.0)])
