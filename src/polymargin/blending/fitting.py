"""The way into the blend: try the learners on folds, weigh them, and refit those with weight."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from polymargin.blending.folds import Fold, choose_splits
from polymargin.blending.learners import Learner, choose_learners
from polymargin.blending.model import Blend, Member
from polymargin.blending.weights import Judge
from polymargin.boosting.rows import NO_ROWS, HeldOut
from polymargin.losses import Loss
from polymargin.runtime.blas import serial_blas
from polymargin.runtime.threads import run_tasks
from polymargin.stacking.fitting import StackLearner
from polymargin.stacking.labelled import Labelled
from polymargin.validation import log_losses
from polymargin.validation.conformal import matching_scale

_MOST_SHARED_CELLS = 2**23  # of X and the scores; beyond that, learners take turns to save memory
_MATCHED_ROWS = 500
_USUAL_SPREAD = 0.25  # of the logarithm of the blend's scale; its members are calibrated already

Report = Callable[[str, int, int], None]  # what is under way, the folds done, and all folds


class Result(NamedTuple):
    """How a member, or the blend, did on the rows that it was tried on."""

    name: str
    weight: float
    rows: int
    error: float
    log_loss: float | None


class BlendFit(NamedTuple):
    """A fitted blend, and how it came about. Without folds there are no results."""

    model: Blend
    results: list[Result]  # of each member that was tried, and last of the blend
    held_out: HeldOut  # with margin vectors as sure as the model's own


@dataclass
class Candidate:
    """A learner, and what is known of it so far."""

    learner: Learner
    scores: list[np.ndarray] = field(default_factory=list)  # out of fold, for each fold
    seen: np.ndarray | None = None  # of some rows that the latest fit was trained on
    weight: float = 1.0


@serial_blas()
def fit_blend(task: StackLearner, data: Labelled, effort: float, report: Report) -> BlendFit:
    """Blend the default booster, which `task` describes, with other learners of the same loss."""
    splits = choose_splits(data.splitter, effort, task.seed)
    candidates: list[Candidate] = []
    rows = seen = NO_ROWS
    for number, split in enumerate(splits):
        report("Trying the members", number, len(splits) + 1)
        fold = Fold.of(task, data, split)
        candidates = candidates or [Candidate(each) for each in choose_learners(fold, effort)]
        running = _running(candidates)
        some = fold.sample(_MATCHED_ROWS)
        held_out, trained = fold.inputs.take(fold.held_out), fold.inputs.take(some)
        for candidate, member in zip(running, _fit_members(running, fold), strict=True):
            candidate.scores.append(member.scores(held_out, task.threads))
            candidate.seen = member.scores(trained, task.threads)
        rows, seen = np.append(rows, split.held_out), split.train[fold.train.searchsorted(some)]
        del fold, held_out
        judge = Judge.of(data.y[rows], data.weights[rows], data.n_classes)
        priors = np.array([candidate.learner.prior for candidate in running])
        shares = judge.shares([np.concatenate(each.scores) for each in running], priors)
        for candidate, share in zip(running, shares, strict=True):
            candidate.weight = share

    report("Fitting on all rows", len(splits), len(splits) + 1)
    whole = Fold.of(task, data)
    running = _running(candidates or [Candidate(choose_learners(whole, effort)[0])])
    members = [m for c, m in zip(running, _fit_members(running, whole), strict=True) if c.weight]
    kept = [candidate for candidate in running if candidate.weight]
    weights, n_levels = np.array([each.weight for each in kept]), whole.layout.n_levels
    if not splits:
        blend = Blend(whole.stage, n_levels.astype(np.int64), members, weights)
        return BlendFit(blend, [], HeldOut.empty(data.n_classes))

    scores = sum(each.weight * np.concatenate(each.scores) for each in kept)
    scale = judge.scale(task.loss, scores, spread=_USUAL_SPREAD) if task.loss.is_smooth else 1.0
    blend = Blend(whole.stage, n_levels.astype(np.int64), members, scale * weights)
    inputs = whole.inputs.take(seen)
    before = sum(each.weight * each.seen for each in kept)
    after = sum(w * m.scores(inputs, task.threads) for w, m in zip(weights, members, strict=True))
    held = HeldOut(rows, data.y[rows], data.weights[rows], scale * scores)
    results = [
        _result(each.learner.name, each.weight, np.concatenate(each.scores), held, task.loss)
        for each in candidates
    ]
    results.append(_result("blend", 1.0, held.scores, held, task.loss))
    report("Fitted", len(splits) + 1, len(splits) + 1)
    return BlendFit(
        blend, results, held._replace(scores=held.scores * matching_scale(before, after))
    )


def _running(candidates: list[Candidate]) -> list[Candidate]:
    """The booster always runs, since it tells the others which features matter."""
    return [candidates[0], *(candidate for candidate in candidates[1:] if candidate.weight)]


def _fit_members(candidates: list[Candidate], fold: Fold) -> list[Member]:
    booster = candidates[0].learner.fit(fold, np.zeros(0))
    gains = booster.model.gains
    n_cells = fold.data.X.size + len(fold.data.y) * fold.data.n_classes
    threads = fold.task.threads if n_cells <= _MOST_SHARED_CELLS else 1
    return [booster, *run_tasks(lambda c: c.learner.fit(fold, gains), candidates[1:], threads)]


def _result(name: str, weight: float, scores: np.ndarray, held: HeldOut, loss: Loss) -> Result:
    y, weights = held.y[: len(scores)], held.weights[: len(scores)]
    error = float(np.average(scores.argmax(axis=1) != y, weights=weights))
    log_loss = (
        float(np.average(log_losses(loss, scores, y), weights=weights)) if loss.is_smooth else None
    )
    return Result(name, float(weight), len(y), error, log_loss)
