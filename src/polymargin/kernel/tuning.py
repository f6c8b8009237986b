"""Choosing C, gamma and the features' weights by small pilot fits, scored on held-out rows.

Clean data want a C hundreds of times that of noisy data, so no fixed value gives honest
probabilities on both. C is the variance of a prior, and carries over from a pilot to all rows.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from polymargin.kernel.ascent import Duals, Terms
from polymargin.kernel.functions import Kernel
from polymargin.kernel.problem import KernelProblem, KernelRows, ridge_for
from polymargin.kernel.working_set import KernelSum, kernel_matrix
from polymargin.linear.solver import Solver
from polymargin.losses import Loss
from polymargin.runtime.threads import run_tasks
from polymargin.validation import Split, Splitter, log_losses

USUAL_C = 16.0  # for each row, with a kernel whose diagonal is 1
_FIRST_ROWS, _SHARE_OF_ROWS, _MOST_ROWS = 500, 1 / 6, 2000  # the size of the pilots
_TOO_FEW_ROWS = 24
_N_FOLDS, _HELD_OUT_UNITS = 4, 100
_C_STEP, _C_RANGE = 8.0, (-2, 2)
_GAMMA_STEP, _GAMMA_RANGE = 2.5, (-3, 3)
_WORTHWHILE = 0.01  # the least relative gain for which a search goes on
_BENEFIT_OF_DOUBT = 1.1
_ASCENT_TOL, _ASCENT_PASSES = 0.2, 12
_NEWTON_TOL, _NEWTON_STEPS = 5e-2, 30
_RESOLUTION, _MOST_GROWTH = 0.25, 20  # more rows resolve finer detail, with a larger gamma


class Pilots(NamedTuple):
    """A stratified sample of the rows, and splits of it."""

    positions: np.ndarray
    splits: list[Split]

    @classmethod
    def of(cls, splitter: Splitter) -> "Pilots":
        """Sample rows that are in random order and have no copies."""
        n_rows = len(splitter.y)
        size = int(min(n_rows, _FIRST_ROWS + _SHARE_OF_ROWS * n_rows, _MOST_ROWS))
        by_class = np.argsort(splitter.y, kind="stable")
        positions = np.sort(by_class[np.arange(size) * n_rows // size])
        splitter = splitter.take(positions)
        splits = splitter.splits(_N_FOLDS, seed=0) if size >= _TOO_FEW_ROWS else []
        splits = [split for split in splits if np.ptp(splitter.y[split.train])]
        # Few groups need every fold, however many rows they have.
        n_folds = max(2, -(-_HELD_OUT_UNITS * _N_FOLDS // max(splitter.n_units, 1)))
        return cls(positions, splits[-n_folds:])


class _Trial(NamedTuple):
    score: float
    C: float
    K: np.ndarray
    folds: list[Duals]


def _search(
    attempt: Callable[[int, _Trial], _Trial], best: _Trial, steps: tuple[int, int]
) -> tuple[_Trial, float]:
    """Walk up, or else down, from step 0 while that helps.

    Returns the best trial, and the vertex of the parabola through it and its neighbours.
    """
    scores, place = {0: best.score}, 0
    for direction in (1, -1):
        while steps[0] <= (step := place + direction) <= steps[1] and step not in scores:
            trial = attempt(step, best)
            scores[step] = trial.score
            if not trial.score < (1 - _WORTHWHILE) * best.score:
                break
            best, place = trial, step
    left, middle, right = (scores.get(place + side, np.inf) for side in (-1, 0, 1))
    if not 2 * middle < left + right < np.inf:
        return best, place
    return best, place + float(
        np.clip((left - right) / (2 * (left - 2 * middle + right)), -0.5, 0.5)
    )


@dataclass
class RbfTuner:
    """Fits all folds by dual ascent on one kernel matrix, each trial from the best so far."""

    pilots: Pilots
    rows: KernelRows  # all of them
    loss: Loss
    threads: int

    def tune(
        self, options: list[tuple[Kernel, KernelRows]], with_gamma: bool
    ) -> tuple[int, Kernel, float, KernelSum]:
        """Return which scaling of the rows is best, its kernel and C, and a start for all rows.

        A second option has its noise damped. It has passed a test already, so it wins a near tie.
        """
        usual, chosen = USUAL_C / self.rows.weights.mean(), len(options) - 1
        kernel, rows = options[chosen]
        best, C = self._best_C(self._trial(self._matrix(kernel, rows), usual, None), usual)
        if chosen:
            plain = self._trial(self._matrix(*options[0]), max(best.C, usual), best)
            if plain.score * _BENEFIT_OF_DOUBT < best.score:
                (kernel, rows), chosen = options[0], 0
                best, C = self._best_C(plain, usual)
        if with_gamma:

            def widened(step: float) -> Kernel:
                return replace(kernel, gamma=kernel.gamma * _GAMMA_STEP**step)

            def attempt(step: int, start: _Trial) -> _Trial:
                return self._trial(self._matrix(widened(step), rows), start.C, start)

            best, step = _search(attempt, best, _GAMMA_RANGE)
            growth = min(len(rows.y) / len(self.pilots.positions), _MOST_GROWTH) ** _RESOLUTION
            kernel = replace(kernel, gamma=widened(step).gamma * growth)
        coefficients = np.mean([fold.coefficients for fold in best.folds], axis=0)
        intercept = np.mean([fold.intercept for fold in best.folds], axis=0)
        start = KernelSum(self.pilots.positions, coefficients * min(C / best.C, 1), intercept)
        return chosen, kernel, C, start

    def _matrix(self, kernel: Kernel, rows: KernelRows) -> np.ndarray:
        return kernel_matrix(kernel, kernel.rounded(rows.rows[self.pilots.positions]), self.threads)

    def _best_C(self, first: _Trial, usual: float) -> tuple[_Trial, float]:
        place = round(np.log(first.C / usual) / np.log(_C_STEP))
        best, step = _search(
            lambda step, start: self._trial(first.K, first.C * _C_STEP**step, start),
            first,
            (_C_RANGE[0] - place, _C_RANGE[1] - place),
        )
        return best, float(first.C * _C_STEP**step)

    def _trial(self, K: np.ndarray, C: float, start: _Trial | None) -> _Trial:
        """Score a setting. One that the folds cannot reach in a few passes is too fine for them."""
        positions, splits = self.pilots
        y, weights, n_classes = (
            self.rows.y[positions],
            self.rows.weights[positions],
            self.rows.n_classes,
        )
        margins = self.loss.dual_box(n_classes).margins

        def fitted(k: int) -> tuple[Duals, bool]:
            if start is None:
                duals = Duals.of(K, np.zeros((len(y), n_classes)), np.zeros(n_classes))
            else:
                earlier = start.folds[k]
                duals = Duals.of(K, earlier.coefficients * min(C / start.C, 1), earlier.intercept)
            totals = np.zeros(len(y))
            totals[splits[k].train] = C * weights[splits[k].train]
            terms = Terms(y, totals, margins, self.loss.surrogate.scale)
            return duals, duals.ascend(K, terms, _ASCENT_TOL, _ASCENT_PASSES) < _ASCENT_PASSES

        folds, have_ended = zip(*run_tasks(fitted, range(len(splits)), self.threads), strict=True)
        held_out = np.concatenate([split.held_out for split in splits])
        scores = [f.scores.T[s.held_out] + f.intercept for f, s in zip(folds, splits, strict=True)]
        score = weights[held_out] @ log_losses(self.loss, np.vstack(scores), y[held_out])
        return _Trial(score if start is None or any(have_ended) else np.inf, C, K, list(folds))


def tune_C(
    kernel: Kernel,
    rows: KernelRows,
    pilots: Pilots,
    loss: Loss,
    max_rank: int | None,
    max_iter: int,
    threads: int,
) -> float:
    """Choose C for any kernel and loss, along a path of rough fits on the kernel's factor."""
    sample = rows.take(pilots.positions)
    unit = 1 / (np.mean(kernel.diagonal(sample.rows, sample.as_landmarks) * sample.weights) or 1)
    Cs = unit * 4.0 ** np.arange(-1, 7)

    def held_out_losses(split: Split) -> Iterator[float]:
        train, held = map(sample.take, split)
        problem = KernelProblem(kernel, train, max_rank, seed=0, threads=1)
        solver = Solver(
            problem.rows, loss, ridge_for(loss), _NEWTON_TOL, min(max_iter, _NEWTON_STEPS)
        )
        block, W = kernel(held.rows, problem.landmarks), np.zeros(problem.shape)
        for C in Cs:
            W = solver.approximate(C, W)
            coefficients, intercept = problem.expansion(W)
            scores = block @ coefficients + intercept
            losses = (
                log_losses(loss, scores, held.y) if loss.is_smooth else loss.value(scores, held.y)
            )
            yield held.weights @ losses

    paths, best = list(map(held_out_losses, pilots.splits)), (np.inf, USUAL_C * unit)
    for C in Cs if paths else ():
        score = sum(run_tasks(next, paths, threads))
        if not score < (1 - _WORTHWHILE) * best[0]:
            break
        best = score, C
    return float(best[1])
