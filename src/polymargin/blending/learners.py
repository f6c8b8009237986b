"""How each member is fitted. A learner takes what it finds on the folds to its last fit."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from statistics import geometric_mean
from typing import Any

import numpy as np

from polymargin.blending.folds import SharedRows
from polymargin.blending.model import Member
from polymargin.blending.projections import Projection, WeightedRegressors
from polymargin.boosting.constants import CONSTANTS
from polymargin.boosting.fitting import fit_forest
from polymargin.features import Matrix
from polymargin.kernel.ascent import suits_ascent
from polymargin.kernel.fitting import KernelMachine
from polymargin.kernel.settings import KernelSettings
from polymargin.kernel.working_set import MOST_ROWS

_KERNEL_ROWS, _KERNEL_ROWS_PER_CLASS, _KERNEL_SCORES = 2500, 60, 4_000_000  # at an effort of 1
_KERNEL_LOSS, _LITTLE_LOSS = 1000, 0.02
_RANK, _MOST_RANK = 600, 4096
_KERNEL_TOL, _KERNEL_STEPS = 2e-2, 30
_METRIC_ROWS = 20_000


@dataclass(frozen=True)
class Hints:
    """What the booster found out on a fold, for the learners that run after it."""

    fold: SharedRows
    gains: np.ndarray  # of each feature, on the same training rows
    log_loss: float  # on held-out rows

    @cached_property
    def regressors(self) -> WeightedRegressors:
        data = self.fold.data.take(self.fold.sample(_METRIC_ROWS))
        return WeightedRegressors(data, self.fold.layout, self.gains)


@dataclass
class MemberLearner(ABC):
    """`prior` is the share that the member gets without evidence, relative to the others'."""

    name: str
    prior: float
    projector: Callable[[Hints], Projection] | None = None

    def fit(self, hints: Hints) -> Member:
        """Fit the training rows of the hints' fold."""
        projection = self.projector(hints) if self.projector else None
        return Member(self.name, self._model(hints, projection), projection)

    @abstractmethod
    def _model(self, hints: Hints, projection: Projection | None) -> Any: ...


class LinearLearner(MemberLearner):
    def _model(self, hints: Hints, projection: Projection | None) -> Any:
        return hints.fold.linear_model


@dataclass
class TreeLearner(MemberLearner):
    """Stops early on each fold. The last fit takes the folds' mean number of rounds."""

    chosen: dict[str, Any] = field(default_factory=dict)
    seed: int = 0
    log_loss: float = 0.0  # on the latest fold
    _rounds: list[float] = field(default_factory=list)

    def _model(self, hints: Hints, projection: Projection | None) -> Any:
        fold = hints.fold
        data, task, is_last = fold.data, fold.task, not len(fold.held_out)
        rounds = geometric_mean(self._rounds or [CONSTANTS.blind_rounds])
        forest, _, curve, *_ = fit_forest(
            projection.transform(data.X) if projection else data.X,
            data.y,
            data.weights,
            n_classes=data.n_classes,
            held_out=None if is_last else fold.held_out,
            trains_on_held_out=False,
            offsets=fold.offsets,
            threads=task.threads,
            n_levels=(projection or fold.layout).n_levels,
            loss=task.loss,
            temperature=task.temperature,
            chosen=self.chosen | ({"n_estimators": round(rounds)} if is_last else {}),
            summary=None if projection else fold.summary,
            seed=task.seed + self.seed,
        )
        if not is_last:
            stretch = CONSTANTS.stretch(len(fold.held_out) / len(data.y))
            self._rounds.append(forest.n_rounds * stretch)
            self.log_loss = float(min(curve[:, 1], default=0))
        # A scale that suits this very fold would flatter the trees. The blend finds its own.
        return replace(forest, scale=1.0)


@dataclass
class KernelLearner(MemberLearner):
    """An RBF machine that is tuned once. Folds of the same features share one machine.

    Its gamma is `narrowing` times the best for a machine alone: beside trees, local detail helps.
    """

    effort: float = 1.0
    narrowing: float = 1.0
    _settings: KernelSettings | None = None
    _shared: tuple[Matrix, KernelMachine] | None = None

    def _model(self, hints: Hints, projection: Projection | None) -> Any:
        fold = hints.fold
        n_rows, most = len(fold.data.y), self._most_rows(fold.data.n_classes, hints.log_loss)
        if projection or n_rows > most:
            rows = fold.sample(most)
            return self._machine(fold, rows, projection).rough_model(np.arange(len(rows)))
        if not (self._shared and self._shared[0] is fold.data.X):
            self._shared = fold.data.X, self._machine(fold, np.arange(n_rows), None)
        return self._shared[1].rough_model(fold.train)

    def _most_rows(self, n_classes: int, log_loss: float) -> int:
        """Only rows of some loss cost work, so clean labels afford more, while any loss is left."""
        affordable = _KERNEL_LOSS * log_loss / (log_loss**2 + _LITTLE_LOSS**2)
        wanted = max(affordable, _KERNEL_ROWS, _KERNEL_ROWS_PER_CLASS * n_classes)
        return int(min(self.effort * min(wanted, _KERNEL_SCORES / n_classes), MOST_ROWS))

    def _machine(
        self, fold: SharedRows, rows: np.ndarray, projection: Projection | None
    ) -> KernelMachine:
        data, task = fold.data.take(rows), fold.task
        build = partial(
            KernelMachine,
            projection.transform(data.X) if projection else data.X,
            data.y,
            data.weights,
            n_classes=data.n_classes,
            n_levels=(projection or fold.layout).n_levels,
            loss=task.loss,
            splitter=data.splitter,
            threads=task.threads,
        )
        if self._settings is None:
            rank = math.ceil(min(_RANK * self.effort, _MOST_RANK))
            rough = KernelSettings(
                max_rank=None if suits_ascent(task.loss) else rank,  # dual ascent needs no factor
                standardize=False if projection else "robust",
                tol=_KERNEL_TOL,
                max_iter=_KERNEL_STEPS,
                seed=task.seed,
            )
            tuned = build(settings=rough)
            self._settings = replace(tuned.settings, gamma=self.narrowing * tuned.kernel.gamma)
        return build(settings=self._settings)
