"""Minimising C sum_i weight_i loss(x_i W, y_i) + penalty(W): which method, and when to stop."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

import numpy as np

from polymargin.linear.dual_ascent import ascent_steps
from polymargin.linear.multipliers import multiplier_steps
from polymargin.linear.newton import Iterate, Newton
from polymargin.linear.penalty import Penalty, centred
from polymargin.linear.rows import LocalRows, Rows
from polymargin.losses import Coherence, Loss

P = dict(few=600)
_COOLING = 4.0


class Solution(NamedTuple):
    """Coefficients of shape (d, m), with the gap to the optimum relative to the objective."""

    W: np.ndarray
    objective: float
    gap: float
    n_iter: int


@dataclass
class Solver:
    """Solves one problem, or several in turn that differ in C. Hinge losses need `LocalRows`."""

    rows: Rows
    loss: Loss
    penalty: Penalty
    tol: float
    max_iter: int
    seed: int = 0
    report: Callable[[Solution], None] | None = None
    duals: np.ndarray | None = None  # of a hinge loss, carried from one problem to the next

    def solve(self, C: float, W: np.ndarray) -> Solution:
        """Start from W, and stop when the relative gap is at most `tol`."""
        if not self.penalty.is_separable:
            W = centred(W)
        steps = self._smooth_steps(C, W) if self.loss.is_smooth else self._hinge_steps(C, W)
        for n_iter, (W, objective, gap) in enumerate(islice(steps, self.max_iter), 1):
            solution = Solution(W, objective, gap / max(objective, 1e-300), n_iter)
            if self.report:
                self.report(solution)
            if solution.gap <= self.tol:
                break
        return solution

    def _smooth_steps(self, C: float, W: np.ndarray) -> Iterator[Iterate]:
        newton, loss = Newton(self.rows, self.penalty), self.loss
        if isinstance(loss.surrogate, Coherence):
            # A cold loss is nearly a hinge, on which Newton's method stalls: cool it gradually.
            temperature = loss.margin / 2
            while temperature > 2 * loss.surrogate.temperature:
                for W, objective, gap in newton.steps(loss.smoothed(temperature), C, W):
                    yield Iterate(W, objective, objective)
                    if gap <= 1e-2 * temperature / loss.margin * objective:
                        break
                temperature /= _COOLING
        yield from newton.steps(loss, C, W)

    def _hinge_steps(self, C: float, W: np.ndarray) -> Iterator[Iterate]:
        assert isinstance(self.rows, LocalRows)
        shape = len(self.rows.y), W.shape[1]
        if self.duals is None or self.duals.shape != shape:
            self.duals = np.zeros(shape)
        problem = self.rows, self.loss, self.penalty, C
        if not self.penalty.l1_ratio and W.size > P["few"]:
            # Dual ascent is the faster on wide data, unless the features are badly scaled.
            gaps = []
            for iterate in ascent_steps(*problem, W, self.duals, self.seed):
                yield iterate
                gaps.append(iterate.gap / iterate.objective)
                if len(gaps) > 12 and min(gaps[-12:]) > min(gaps[:-12]) / 2:
                    break
            if min(gaps) < 0.1:
                W = iterate.W
            else:
                self.duals[:] = 0
        yield from multiplier_steps(*problem, W, self.duals)
