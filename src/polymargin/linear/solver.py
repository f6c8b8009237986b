"""Minimising C sum_i weight_i loss(x_i W, y_i) + penalty(W): which method, and when to stop."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import islice
from typing import NamedTuple

import numpy as np

from polymargin.linear.continuation import HOTTEST, continuation_steps
from polymargin.linear.dual_ascent import ascent_steps
from polymargin.linear.interior_point import interior_point_steps
from polymargin.linear.newton import Iterate, Newton
from polymargin.linear.penalty import Penalty, centred
from polymargin.linear.rows import ChunkedRows, LocalRows
from polymargin.linear.stochastic import stochastic_start
from polymargin.losses import Coherence, Loss

_FEW_COEFFICIENTS = 1000  # up to here, Newton's method beats dual ascent
_ROUNDS_TO_HALVE = 20
_USUAL_COOLING_STEPS = 50  # a problem that takes more is nearly a linear program
_SAME = 1e-9  # the share by which objectives may differ through rounding
_WIDE = 1000  # features; with fewer, rows overlap too much for stochastic passes
_TALL, _STRIDE = 24, 8  # with so many rows per coefficient, the first steps use only a sample


class Solution(NamedTuple):
    """Coefficients of shape (d, m), with the duality gap as a share of the objective."""

    W: np.ndarray
    objective: float
    gap: float
    n_iter: int


def _solution(iterate: Iterate, bound: float, n_iter: int) -> Solution:
    gap = max(iterate.objective - bound, 0.0) / max(iterate.objective, 1e-300)
    return Solution(iterate.W, iterate.objective, gap, n_iter)


@dataclass
class Solver:
    """Solves one problem, or several in turn that differ in C."""

    rows: ChunkedRows
    loss: Loss
    penalty: Penalty
    tol: float
    max_iter: int
    seed: int = 0
    report: Callable[[Solution], None] | None = None
    is_trivial: bool = False  # see `SolvedClasses`
    duals: np.ndarray | None = None  # of dual ascent, carried from one problem to the next

    def solve(self, C: float, W: np.ndarray) -> Solution:
        """Start from W, and stop when the relative duality gap is at most `tol`."""
        bound, best = 0.0, None
        for n_iter, iterate in enumerate(islice(self._steps(C, W), self.max_iter), 1):
            # A method that takes over from another starts afresh.
            if best is None or iterate.objective <= (1 + _SAME) * best.objective:
                best = iterate
            if is_bounded := iterate.estimate <= self.tol * iterate.objective:
                bound = max(bound, iterate.bound())
            solution = _solution(best, bound, n_iter)
            if self.report:
                self.report(solution if is_bounded else _solution(best, iterate.bound(), n_iter))
            if is_bounded and solution.gap <= self.tol:
                break
        assert best is not None
        return solution if is_bounded else _solution(best, max(bound, iterate.bound()), n_iter)

    def approximate(self, C: float, W: np.ndarray) -> np.ndarray:
        """Return a solution that seems to be within `tol`, and spare the proof."""
        for iterate in islice(self._steps(C, W), self.max_iter):
            if iterate.estimate <= self.tol * iterate.objective:
                break
        return iterate.W

    def _steps(self, C: float, W: np.ndarray) -> Iterator[Iterate]:
        rows, loss = self.rows, self.loss
        if self.is_trivial:
            yield Iterate(np.zeros_like(W), 0.0, 0.0, lambda: 0.0)
            return
        if not self.penalty.is_separable and W.any():
            W = centred(W)
        is_cold = (
            isinstance(loss.surrogate, Coherence)
            and loss.surrogate.temperature < HOTTEST / 4 * loss.margin
        )
        if loss.is_smooth and not is_cold:
            W = self._rough_start(C, W)
            yield from Newton(rows, self.penalty, self.tol).steps(loss, C, W)
            return

        gaps: list[float] = []
        has_dual_ascent = not (loss.is_smooth or self.penalty.l1_ratio)
        if has_dual_ascent and W.size > _FEW_COEFFICIENTS and isinstance(rows, LocalRows):
            if self.duals is None or self.duals.shape != (len(rows.y), W.shape[1]):
                self.duals = np.zeros((len(rows.y), W.shape[1]))
            for iterate in ascent_steps(rows, loss, self.penalty, C, W, self.duals, self.seed):
                yield iterate
                gaps.append(iterate.estimate / iterate.objective)
                earlier, recent = gaps[:-_ROUNDS_TO_HALVE], gaps[-_ROUNDS_TO_HALVE:]
                if earlier and not min(recent) < min(earlier) / 2:
                    break  # it has stalled, as it does on correlated or badly scaled features
            if gaps[-1] < 0.1:
                W = iterate.W
        # At low temperatures few rows have curvature, which makes whole Hessians cheaper still.
        newton = Newton(rows, self.penalty, sweeps_from=_FEW_COEFFICIENTS)
        cooling = continuation_steps(newton, loss, C, W, self.tol, self.max_iter - len(gaps))
        is_polyhedral = not (loss.is_smooth or self.penalty.grouped)
        if is_polyhedral and W.size <= _FEW_COEFFICIENTS and isinstance(rows, LocalRows):
            yield from islice(cooling, _USUAL_COOLING_STEPS)
            yield from interior_point_steps(rows, loss, self.penalty, C)
        yield from cooling

    def _rough_start(self, C: float, W: np.ndarray) -> np.ndarray:
        """Replace a cold start on wide or tall data by a rough solution."""
        rows, penalty = self.rows, self.penalty
        if not isinstance(rows, LocalRows) or W.any():
            return W
        if len(rows.y) < _TALL * max(W.size, 400):
            if penalty.l1_ratio or len(W) < _WIDE:
                return W
            return stochastic_start(rows, self.loss, C, penalty.n_intercepts, self.seed)
        rough = replace(self, rows=rows.sample(_STRIDE), tol=0.1, report=None)
        return rough.approximate(C / 4, W)  # a smaller C, since fewer rows overfit more
