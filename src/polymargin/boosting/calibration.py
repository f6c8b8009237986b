"""Temperature scaling for the classic boosters, which have no early stopping to provide it.

A shorter trial forest is fitted without some rows, and scaled on them. Both forests' scores keep
growing with the rounds, so the scale carries over in units of each one's own spread.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from polymargin.boosting.forest import Forest
from polymargin.boosting.rows import HeldOut, Rows
from polymargin.losses import Loss
from polymargin.validation import Splitter, best_scale

TRIAL_SHARE = 1 / 3  # of the rounds; a full trial gives hardly better probabilities
_N_FOLDS, _ENOUGH_UNITS = 4, 40  # folds are used until so many rows, or groups, were held out
_SPREAD_ROWS = 2000
_LIFT = 8.0  # of the classes that have rows, in units of the loss's scale
_PRIOR_DEVIATION = 1.0  # of the logarithm of the best spread, around the loss's scale


def calibrated(
    forest: Forest,
    fit_trial: Callable[[Rows], Forest],
    rows: Rows,
    splitter: Splitter,
    loss: Loss,
    seed: int,
) -> tuple[Forest, HeldOut]:
    """Return the forest at its best scale, and the trials' held-out scores to match."""
    held_out, scores = np.empty(0, np.intp), np.empty((0, rows.n_classes))
    for train, test in reversed(splitter.splits(_N_FOLDS, seed)):  # in time, the latest first
        X, y, weights = rows.X[train], rows.y[train], rows.weights[train]
        trial = fit_trial(Rows.of(X, y, weights, rows.n_classes, threads=rows.threads))
        own = trial.scores(rows.X[test], rows.threads) * _to_unit_spread(trial, rows, train, loss)
        held_out, scores = np.append(held_out, test), np.vstack([scores, own])
        if len(np.unique(splitter.units[held_out])) >= _ENOUGH_UNITS:
            break
    if not len(held_out):
        return forest, HeldOut.empty(rows.n_classes)
    y, weights = rows.y[held_out], rows.weights[held_out]
    tried = [
        (best_scale(loss, scores, y, weights, _PRIOR_DEVIATION, shift), shift)
        for shift in _shifts(rows, loss)
    ]
    best, shift = min(tried, key=lambda pair: pair[0].log_loss)
    scale = best.factor * _to_unit_spread(forest, rows, np.arange(len(rows.y)), loss)
    forest = replace(forest, baseline=(shift / scale).astype(np.float32), scale=scale)
    return forest, HeldOut(held_out, y, weights, best.factor * scores + shift)


def _shifts(rows: Rows, loss: Loss) -> list[np.ndarray]:
    """List margin vectors to try adding: zero, and one that rules out the classes without rows."""
    is_present = np.bincount(rows.y, minlength=rows.n_classes) > 0
    if is_present.all():
        return [np.zeros(rows.n_classes)]
    lift = (is_present - is_present.mean()) / (1 - is_present.mean())
    return [np.zeros(rows.n_classes), _LIFT * loss.surrogate.scale * lift]


def _to_unit_spread(forest: Forest, rows: Rows, trained: np.ndarray, loss: Loss) -> float:
    """Return the factor that brings the mean size of the training scores to the loss's scale."""
    some = trained[:: len(trained) // _SPREAD_ROWS + 1]
    sizes = np.abs(forest.scores(rows.X[some], rows.threads)).mean(axis=1)
    spread = float(np.average(sizes, weights=rows.weights[some]))
    return loss.surrogate.scale / spread if spread > 1e-6 * loss.surrogate.scale else 1.0
