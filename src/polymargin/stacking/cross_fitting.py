"""Scores for each row from a linear machine that never saw its label."""

from typing import NamedTuple

import numpy as np

from polymargin.boosting.rows import NO_ROWS
from polymargin.linear.products import RowMatrix
from polymargin.runtime.threads import run_tasks, slices
from polymargin.stacking.ascent import Ascent, Problem, row_scores
from polymargin.stacking.bayes import counting_machines
from polymargin.stacking.mixing import fit_mixture
from polymargin.validation import Split, Splitter

_N_FOLDS = 4
_PASSES, _WARM_PASSES = 3, 2
_LADDER, _MOST_STEPS = 4.0, 4  # C falls by this factor, at most so often


class FoldPlan(NamedTuple):
    """Who trains on what. Rows that are `held_out` are in no fold, and train no fold's machine."""

    folds: list[Split]
    training: np.ndarray
    held_out: np.ndarray
    trains_on_held_out: bool  # whether the final machine does, once all rows have their scores
    seed: int

    @classmethod
    def of(
        cls, splitter: Splitter, held_out: np.ndarray, trains_on_held_out: bool, seed: int
    ) -> "FoldPlan":
        training = np.delete(np.arange(len(splitter.y)), held_out)
        numbers = splitter.take(training).folds(_N_FOLDS, seed)
        folds = [Split(training[numbers != k], training[numbers == k]) for k in range(_N_FOLDS)]
        folds = [fold for fold in folds if len(fold.train) and len(fold.held_out)]
        return cls(folds, training, held_out, trains_on_held_out, seed)

    @property
    def final_rows(self) -> np.ndarray:
        """The rows that the final machine is trained on."""
        return np.append(self.training, self.held_out if self.trains_on_held_out else NO_ROWS)


class CrossFit(NamedTuple):
    """The final machine, and honest scores. A row that no fold can spare scores zero."""

    W: np.ndarray
    C: float
    scores: np.ndarray
    shares: tuple[float, ...] = ()  # of the margin machine and the counting ones, if they are mixed


def scorable_rows(folds: list[Split], y: np.ndarray) -> np.ndarray:
    """Return the rows of the folds whose class their machine was shown."""
    parts = [fold.held_out[np.isin(y[fold.held_out], y[fold.train])] for fold in folds]
    return np.concatenate([NO_ROWS, *parts])


def cross_fit(
    problem: Problem,
    plan: FoldPlan,
    C: float,
    searches: bool,
    threads: int,
    shown: RowMatrix | None = None,
) -> CrossFit:
    """Fit a machine for each fold, one for the held-out rows, and the final one.

    With `searches`, C is lowered for as long as that helps the first fold. Rows are scored as they
    are `shown`, if that is not how they are trained on.
    """
    shown = shown or problem.matrix
    scores = np.zeros((len(problem.y), problem.n_classes), np.float32)
    whole, waiting = Ascent.start(problem), plan.folds

    def fit(job: tuple[Split, float]) -> tuple[Ascent, np.ndarray]:
        (train, held_out), ascent = job[0], Ascent.start(problem)
        ascent.visit(problem, train, job[1], _PASSES, plan.seed)
        return ascent, row_scores(shown, held_out, ascent.W, problem.n_classes)

    def keep(fold: Split, ascent: Ascent, of_fold: np.ndarray) -> None:
        scores[fold.held_out] = of_fold
        for total, part in (whole.W, ascent.W), (whole.duals, ascent.duals):
            total += np.divide(part, len(plan.folds), out=part)  # their mean is a warm start

    if searches and waiting:
        fold, *waiting = waiting
        best, rival = run_tasks(fit, [(fold, C), (fold, C / _LADDER)], threads)
        for step in range(_MOST_STEPS):
            if _log_loss(problem, fold, rival[1]) >= _log_loss(problem, fold, best[1]):
                break
            C, best = C / _LADDER, rival
            if step + 1 < _MOST_STEPS:
                rival = fit((fold, C / _LADDER))
        keep(fold, *best)
        del best, rival
    for wave in slices(len(waiting), threads):
        fits = run_tasks(fit, [(fold, C) for fold in waiting[wave]], threads)
        for fold in waiting[wave]:
            keep(fold, *fits.pop(0))

    whole.visit(problem, plan.training, C, _WARM_PASSES, plan.seed + 1)
    scores[plan.held_out] = row_scores(shown, plan.held_out, whole.W, problem.n_classes)
    if plan.trains_on_held_out and len(plan.held_out):
        whole.visit(problem, plan.held_out, C, 1, plan.seed)
        whole.visit(problem, plan.final_rows, C, 1, plan.seed)
    return CrossFit(whole.W, C, scores)


def with_counting_machines(
    fit: CrossFit, problem: Problem, plan: FoldPlan, shares: tuple[float, ...] | None, threads: int
) -> CrossFit:
    """Mix in the counting machines, cross-fitted alike. None finds the best `shares`."""
    n_classes = problem.n_classes
    parts = [fit.scores, np.zeros_like(fit.scores), np.zeros_like(fit.scores)]

    def score(split: Split) -> None:
        for part, W in zip(parts[1:], counting_machines(problem, split.train), strict=True):
            found = row_scores(problem.matrix, split.held_out, W, n_classes)
            part[split.held_out] = found - found.mean(axis=1, keepdims=True)

    splits = [*plan.folds, Split(plan.training, plan.held_out)]
    run_tasks(score, [split for split in splits if len(split.held_out)], threads)
    if shares is None:
        rows = scorable_rows(plan.folds, problem.y)
        factors = fit_mixture(parts, problem.y, problem.weights, rows).factors
        shares = tuple((factors / (factors.sum() or 1)).tolist())
    machines = [fit.W, *counting_machines(problem, plan.final_rows)]
    for arrays in machines, parts:
        arrays[0] = shares[0] * arrays[0]
        for share, other in zip(shares[1:], arrays[1:], strict=True):
            arrays[0] += np.multiply(other, share, out=other)
    W = machines[0]
    W -= np.einsum("ij->i", W)[:, None] / n_classes
    return CrossFit(W, fit.C, parts[0], shares)


def _log_loss(problem: Problem, fold: Split, scores: np.ndarray) -> float:
    rows = np.flatnonzero(np.isin(problem.y[fold.held_out], problem.y[fold.train]))
    return fit_mixture(
        [scores], problem.y[fold.held_out], problem.weights[fold.held_out], rows
    ).log_loss
