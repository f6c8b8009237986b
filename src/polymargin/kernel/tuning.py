"""Choosing C and gamma by small pilot fits, scored on held-out rows.

Clean data want a C hundreds of times that of noisy data, so no fixed value gives honest
probabilities on both. C is the variance of a prior, and carries over from a pilot to all rows.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from polymargin.kernel.functions import Kernel
from polymargin.kernel.problem import KernelProblem, Sample, ridge_for
from polymargin.linear.solver import Solver
from polymargin.losses import Loss
from polymargin.runtime.threads import run_tasks

PILOT_ROWS = 1000
_HELD_ROWS = 1500
_N_FOLDS = 4
_TOO_FEW_ROWS = 24
_UNTUNED_C = 30.0
_C_STEP, _N_CS = 4.0, 7
_MAX_DOUBLINGS = 4
_WORTHWHILE = 0.01  # the least relative gain for which a larger C or another gamma is taken
_PILOT_TOL, _PILOT_STEPS = 5e-2, 30

Fold = tuple[Sample, Sample]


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
            W = solver.solve(C, W).W
            coefficients, intercept = problem.expansion(W)
            scores = block @ coefficients + intercept
            if loss.is_smooth:
                losses = -np.log(loss.probabilities(scores)[np.arange(len(scores)), held.y])
            else:
                losses = loss.value(scores, held.y)
            yield held.weights @ losses


def tune(
    kernel: Kernel, sample: Sample, pilot: Pilot, with_gamma: bool, threads: int
) -> tuple[Kernel, float]:
    """Return the kernel, with gamma doubled or halved while that helps, and C."""
    diagonal = kernel.diagonal(sample.rows, sample.as_landmarks)
    unit = 1 / (np.average(diagonal, weights=sample.weights) or 1)
    folds, n_distinct = _folds(sample)
    if not folds:
        return kernel, _UNTUNED_C * unit
    Cs = unit * n_distinct / sample.weights.sum() * _C_STEP ** np.arange(_N_CS)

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


def _folds(sample: Sample) -> tuple[list[Fold], int]:
    """Return stratified folds of bounded size, and the number of distinct rows.

    Equal rows stay together, so they leak nothing, and a weight acts like repeats.
    """
    direction = np.random.default_rng(0).normal(size=sample.rows.shape[1])
    keys = np.asarray(sample.rows @ direction)
    keys = (keys / (np.abs(keys).max() or 1)).astype(np.float32)
    _, first_rows, group_of = np.unique(keys, return_index=True, return_inverse=True)
    n_groups, class_of = len(first_rows), sample.y[first_rows]
    _, merged, merged_of = np.unique(group_of * sample.n_classes + sample.y, True, True)
    weights = np.bincount(merged_of, sample.weights)

    def take(groups: np.ndarray, limit: int) -> Sample:
        spread = groups[np.linspace(0, len(groups) - 1, min(limit, len(groups))).astype(np.intp)]
        inside = np.isin(group_of[merged], spread)
        return sample.take(merged[inside], weights[inside])

    folds, by_class = [], np.argsort(class_of, kind="stable")
    if n_groups >= _TOO_FEW_ROWS:
        for k in range(_N_FOLDS if n_groups < PILOT_ROWS else 2):
            is_held = np.arange(n_groups) % _N_FOLDS == k
            train, held = take(by_class[~is_held], PILOT_ROWS), take(by_class[is_held], _HELD_ROWS)
            known = np.flatnonzero(np.isin(held.y, train.y))
            if len(known):
                folds.append((train, held.take(known, held.weights[known])))
    return folds, n_groups
