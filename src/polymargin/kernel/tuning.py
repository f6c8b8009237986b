"""Choosing C and gamma by small pilot fits, scored on held-out rows.

Clean data want a C hundreds of times that of noisy data, so no fixed value gives honest
probabilities on both. C is the variance of a prior, and carries over from a pilot to all rows.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from polymargin.kernel.functions import Kernel
from polymargin.kernel.problem import KernelProblem, KernelRows, ridge_for
from polymargin.linear.solver import Solver
from polymargin.losses import Loss
from polymargin.runtime.threads import run_tasks
from polymargin.validation import Splitter, log_losses

PILOT_ROWS = 1000
_HELD_ROWS = 1500
_N_FOLDS = 4
_TOO_FEW_ROWS = 24
_UNTUNED_C = 30.0
_C_STEP, _N_CS = 4.0, 7
_MAX_DOUBLINGS = 4
_WORTHWHILE = 0.01  # the least relative gain for which a larger C or another gamma is taken
_PILOT_TOL, _PILOT_STEPS = 5e-2, 30

Fold = tuple[KernelRows, KernelRows]


@dataclass(frozen=True)
class Pilot:
    """A rough fit, within the limits that the final one has."""

    loss: Loss
    max_rank: int | None
    max_iter: int

    def held_out_losses(self, kernel: Kernel, fold: Fold, Cs: np.ndarray) -> Iterator[float]:
        """Yield for each C the held-out log-loss or, without probabilities, the hinge loss."""
        (train, held), loss = fold, self.loss
        problem = KernelProblem(kernel, train, self.max_rank, seed=0, threads=1)
        max_iter = min(self.max_iter, _PILOT_STEPS)
        solver = Solver(problem.rows, loss, ridge_for(loss), _PILOT_TOL, max_iter)
        block, W = kernel(held.rows, problem.landmarks), np.zeros(problem.shape)
        for C in Cs:
            W = solver.approximate(C, W)
            coefficients, intercept = problem.expansion(W)
            scores = block @ coefficients + intercept
            if loss.is_smooth:
                losses = log_losses(loss, scores, held.y)
            else:
                losses = loss.value(scores, held.y)
            yield held.weights @ losses


def tune(
    kernel: Kernel,
    sample: KernelRows,
    splitter: Splitter,
    pilot: Pilot,
    with_gamma: bool,
    threads: int,
) -> tuple[Kernel, float]:
    """Return the kernel, with gamma doubled or halved while that helps, and C."""
    diagonal = kernel.diagonal(sample.rows, sample.as_landmarks)
    unit = 1 / (np.average(diagonal, weights=sample.weights) or 1)
    folds, n_distinct = _folds(sample, splitter)
    if not folds:
        return kernel, _UNTUNED_C * unit
    Cs = unit * n_distinct / sample.weights.sum() * _C_STEP ** np.arange(-1, _N_CS)

    def best_C(candidate: Kernel, first: int) -> tuple[float, int]:
        paths = [pilot.held_out_losses(candidate, fold, Cs[first:]) for fold in folds]
        best = np.inf, first
        for k in range(first, len(Cs)):
            score = sum(run_tasks(next, paths, threads))
            if not score < (1 - _WORTHWHILE) * best[0]:
                break
            best = score, k
        return best

    score, k = best_C(kernel, 0)
    first_gamma = kernel.gamma
    for factor in (2.0, 0.5) if with_gamma else ():
        for _ in range(_MAX_DOUBLINGS):
            candidate = replace(kernel, gamma=factor * kernel.gamma)
            result = best_C(candidate, max(k - 1, 0))
            if not result[0] < (1 - _WORTHWHILE) * score:
                break
            kernel, (score, k) = candidate, result
        if kernel.gamma != first_gamma:
            break
    if with_gamma:  # more rows can resolve finer detail, up to what the landmarks can express
        kernel = replace(
            kernel, gamma=kernel.gamma * np.clip(n_distinct / PILOT_ROWS, 1, 20) ** 0.25
        )
    return kernel, float(Cs[k])


def _folds(sample: KernelRows, splitter: Splitter) -> tuple[list[Fold], int]:
    """Return folds of bounded size, and the number of rows that are not copies.

    A row and its copies become one row of their joint weight, so a weight acts like repeats.
    """
    kept, weights = np.arange(len(sample.y)), sample.weights
    if splitter.copies is not None:
        _, kept, numbers = np.unique(splitter.copies * sample.n_classes + sample.y, True, True)
        weights = np.bincount(numbers, weights)
    order = np.argsort(splitter.keys[kept], kind="stable")
    kept, weights = kept[order], weights[order]
    splitter = splitter.take(kept)

    def take(rows: np.ndarray, limit: int) -> KernelRows:
        rows = rows[np.argsort(splitter.y[rows], kind="stable")]
        rows = rows[np.linspace(0, len(rows) - 1, min(limit, len(rows))).astype(np.intp)]
        return sample.take(kept[rows], weights[rows])

    folds = []
    splits = splitter.splits(_N_FOLDS, seed=0) if len(kept) >= _TOO_FEW_ROWS else []
    for split in splits[-2:] if len(kept) >= PILOT_ROWS else splits:
        train, held = take(split.train, PILOT_ROWS), take(split.held_out, _HELD_ROWS)
        known = np.flatnonzero(np.isin(held.y, train.y))
        if len(known):
            folds.append((train, held.take(known, held.weights[known])))
    return folds, len(kept)
