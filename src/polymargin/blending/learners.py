"""How each member is fitted. A learner takes what it finds on the folds to its last fit."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from polymargin.blending.folds import SharedRows
from polymargin.blending.model import Member
from polymargin.blending.projections import Projection
from polymargin.boosting.constants import CONSTANTS
from polymargin.boosting.fitting import fit_forest
from polymargin.features import Matrix
from polymargin.kernel.fitting import KernelMachine, KernelSettings

_KERNEL_ROWS, _KERNEL_SCORES = 12_000, 400_000  # at an effort of 1, as is the rank
_RANK, _MOST_RANK = 600, 4096
_MOST_FACTOR_CELLS = 2**27
_KERNEL_TOL, _KERNEL_STEPS = 2e-2, 30
_PILOT_RANK = 200

# Makes a projection from a fold, and from the gains of the features in that fold's booster.
Projector = Callable[[SharedRows, np.ndarray], Projection]


@dataclass
class MemberLearner(ABC):
    """`prior` is the share that the member gets without evidence, relative to the others'."""

    name: str
    prior: float
    projector: Projector | None = None

    def fit(self, fold: SharedRows, gains: np.ndarray) -> Member:
        """Fit the fold's training rows."""
        projection = self.projector(fold, gains) if self.projector else None
        return Member(self.name, self._model(fold, projection), projection)

    @abstractmethod
    def _model(self, fold: SharedRows, projection: Projection | None) -> Any: ...


class LinearLearner(MemberLearner):
    def _model(self, fold: SharedRows, projection: Projection | None) -> Any:
        return fold.linear_model


@dataclass
class TreeLearner(MemberLearner):
    """Stops early on each fold. The last fit takes the folds' mean rounds and scale."""

    chosen: dict[str, Any] = field(default_factory=dict)
    seed: int = 0
    _stops: list[tuple[float, float]] = field(default_factory=list)

    def _model(self, fold: SharedRows, projection: Projection | None) -> Any:
        data, task, is_last = fold.data, fold.task, not len(fold.held_out)
        rounds, scale = np.exp(np.log(self._stops or [(CONSTANTS.blind_rounds, 1)]).mean(axis=0))
        forest = fit_forest(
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
            seed=task.seed + self.seed,
        ).forest
        if is_last:
            return replace(forest, scale=float(scale))
        stretch = 1 + min(
            CONSTANTS.extra_rounds * len(fold.held_out) / len(data.y), CONSTANTS.most_extra
        )
        self._stops.append((forest.n_rounds * stretch, forest.scale))
        return forest


@dataclass
class KernelLearner(MemberLearner):
    """An RBF machine that is tuned once. Folds of the same features share one kernel factor.

    `sharpness` is gamma as a multiple of the usual one. With None, the pilot fits choose that too.
    """

    effort: float = 1.0
    sharpness: float | None = None
    _settings: KernelSettings | None = None
    _shared: tuple[Matrix, KernelMachine] | None = None

    def _model(self, fold: SharedRows, projection: Projection | None) -> Any:
        n_rows = len(fold.data.y)
        most = int(self.effort * min(_KERNEL_ROWS, _KERNEL_SCORES / fold.data.n_classes))
        if projection or n_rows > most:
            rows = fold.sample(most)
            return self._machine(fold, rows, projection).rough_model(np.arange(len(rows)))
        if not (self._shared and self._shared[0] is fold.data.X):
            self._shared = fold.data.X, self._machine(fold, np.arange(n_rows), None)
        return self._shared[1].rough_model(fold.train)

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
        if not self._settings:
            rough = KernelSettings(
                gamma="scale" if self.sharpness else None,
                max_rank=math.ceil(_PILOT_RANK * self.effort),
                standardize=False if projection else "robust",
                tol=_KERNEL_TOL,
                max_iter=_KERNEL_STEPS,
                seed=task.seed,
            )
            pilot, factor = build(settings=rough), 1.0
            if self.sharpness:  # more rows can resolve finer detail
                factor = self.sharpness * max(len(rows) / 1000, 1) ** 0.25
            rank = math.ceil(min(_RANK * self.effort, _MOST_RANK, _MOST_FACTOR_CELLS / len(rows)))
            self._settings = replace(
                rough, C=pilot.C, gamma=factor * pilot.kernel.gamma, max_rank=rank
            )
        return build(settings=self._settings)
