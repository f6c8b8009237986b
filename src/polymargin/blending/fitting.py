"""The way into the blend: try the learners on folds, weigh them, and refit those with weight."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from polymargin.blending.folds import SharedRows, choose_splits
from polymargin.blending.learners import Hints, MemberLearner, TreeLearner
from polymargin.blending.model import Blend, Member
from polymargin.blending.roster import choose_learners
from polymargin.blending.weights import Judge
from polymargin.boosting.forest import Forest
from polymargin.boosting.rows import NO_ROWS, HeldOut
from polymargin.losses import Loss
from polymargin.runtime.blas import serial_blas
from polymargin.runtime.threads import run_tasks
from polymargin.stacking.fitting import StackLearner
from polymargin.stacking.labelled import Labelled
from polymargin.validation import Split, log_losses
from polymargin.validation.conformal import MATCHED_ROWS, matching_scale

_MOST_SHARED_CELLS = 2**23  # of X and the scores; beyond that, learners take turns to save memory
_BACKGROUND_ROWS = 8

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


@serial_blas()
def fit_blend(task: StackLearner, data: Labelled, effort: float, report: Report) -> BlendFit:
    """Blend the default booster, which `task` describes, with other learners of the same loss."""
    splits, n_done = choose_splits(data.splitter, effort, task.seed), 0

    def announce(member: str) -> None:
        step = f"Fold {n_done + 1}" if n_done < len(splits) else "All rows"
        report(f"{step}: {member}", n_done, len(splits) + 1)

    contest = Contest(data, effort, announce)
    for split in splits:
        contest.run(SharedRows.of(task, data, split), split)
        n_done += 1
    fit = contest.finish(SharedRows.of(task, data))
    report("Fitted", n_done + 1, n_done + 1)
    return fit


@dataclass
class Candidate:
    """A learner, and what is known of it so far."""

    learner: MemberLearner
    weight: float = 1.0
    scores: list[np.ndarray] = field(default_factory=list)  # out of fold, for each fold
    of_trained: Any = None  # the scores of some rows that its latest fit was trained on


class Contest:
    """Weighs the candidates after each fold. One that gets no weight runs no more."""

    def __init__(self, data: Labelled, effort: float, announce: Callable[[str], None]) -> None:
        self._data, self._effort, self._announce = data, effort, announce
        self._candidates: list[Candidate] = []
        self._held_out = self._trained = NO_ROWS

    def run(self, fold: SharedRows, split: Split) -> None:
        """Score the fold's held-out rows by each candidate that is left."""
        self._candidates = self._candidates or self._choose(fold)
        some, threads = fold.sample(MATCHED_ROWS), fold.task.threads
        held_out, trained = fold.inputs.take(fold.held_out), fold.inputs.take(some)
        self._held_out = np.append(self._held_out, split.held_out)
        self._trained = split.train[fold.train.searchsorted(some)]
        fitted = self._fit(fold)
        for candidate, member in fitted:
            candidate.scores.append(member.scores(held_out, threads))
            candidate.of_trained = member.scores(trained, threads)
        scores = [np.concatenate(candidate.scores) for candidate, _ in fitted]
        priors = np.array([candidate.learner.prior for candidate, _ in fitted])
        shares = Judge.of(self._data, self._held_out).shares(scores, priors)
        for (candidate, _), share in zip(fitted, shares, strict=True):
            candidate.weight = float(share)

    def finish(self, whole: SharedRows) -> BlendFit:
        """Fit the candidates that have weight on all rows. Without folds that is the booster."""
        self._candidates = self._candidates or self._choose(whole)[:1]
        kept = [(candidate, member) for candidate, member in self._fit(whole) if candidate.weight]
        members, weights = [m for _, m in kept], np.array([c.weight for c, _ in kept])
        n_rows = _BACKGROUND_ROWS if any(member.mixes_features for member in members) else 0
        levels = whole.layout.n_levels.astype(np.int64)
        blend = Blend(whole.stage, levels, members, weights, whole.shuffled_rows(n_rows))
        if not len(rows := self._held_out):
            return BlendFit(blend, [], HeldOut.empty(blend.n_classes))

        loss = whole.task.loss
        scores = np.tensordot(weights, [np.concatenate(c.scores) for c, _ in kept], 1)
        scale = Judge.of(self._data, rows).cautious_scale(loss, scores) if loss.is_smooth else 1.0
        held = HeldOut(rows, self._data.y[rows], self._data.weights[rows], scale * scores)
        results = [
            self._result(c.learner.name, c.weight, self._calibrated(c, loss), loss)
            for c in self._candidates
        ]
        results.append(self._result("blend", 1.0, held.scores, loss))
        before = np.tensordot(weights, [c.of_trained for c, _ in kept], 1)
        factor = matching_scale(before, blend.add_members(whole.inputs.take(self._trained)))
        held = held._replace(scores=factor * held.scores)
        return BlendFit(replace(blend, weights=scale * weights), results, held)

    def _choose(self, fold: SharedRows) -> list[Candidate]:
        return [Candidate(learner) for learner in choose_learners(fold, self._effort)]

    def _calibrated(self, candidate: Candidate, loss: Loss) -> np.ndarray:
        """Return a candidate's out-of-fold scores at the scale that it would have alone."""
        scores = np.concatenate(candidate.scores)
        judge = Judge.of(self._data, self._held_out[: len(scores)])
        return scores * judge.scale(loss, scores).factor if loss.is_smooth else scores

    def _result(self, name: str, weight: float, scores: np.ndarray, loss: Loss) -> Result:
        """Judge the scores of the rows that were held out first."""
        rows = self._held_out[: len(scores)]
        y, shares = self._data.y[rows], self._data.weights[rows] / self._data.weights[rows].sum()
        log_loss = float(shares @ log_losses(loss, scores, y)) if loss.is_smooth else None
        return Result(name, weight, len(y), float(shares @ (scores.argmax(axis=1) != y)), log_loss)

    def _fit(self, fold: SharedRows) -> list[tuple[Candidate, Member]]:
        """The booster runs first and always, since it tells the others which features matter."""

        def fit(candidate: Candidate, hints: Hints) -> Member:
            self._announce(candidate.learner.name)
            return candidate.learner.fit(hints)

        first, *others = self._candidates
        booster, data = fit(first, Hints(fold, np.zeros(0), 0.0)), fold.data
        assert isinstance(booster.model, Forest)
        assert isinstance(first.learner, TreeLearner)
        hints = Hints(fold, booster.model.gains, first.learner.log_loss)
        others = [each for each in others if each.weight]
        is_small = data.X.size + len(data.y) * data.n_classes <= _MOST_SHARED_CELLS
        threads = fold.task.threads if is_small else 1
        members = run_tasks(lambda each: fit(each, hints), others, threads)
        return [(first, booster), *zip(others, members, strict=True)]
