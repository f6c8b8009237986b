"""How each member is fitted. A learner takes what it finds on the folds to its last fit."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from polymargin.blending.folds import SharedRows
from polymargin.blending.model import Member
from polymargin.blending.projections import Projection
from polymargin.boosting.constants import CONSTANTS
from polymargin.boosting.fitting import fit_forest
from polymargin.features import Matrix
from polymargin.kernel.ascent import suits_ascent
from polymargin.kernel.fitting import KernelMachine
from polymargin.kernel.settings import KernelSettings
from polymargin.kernel.working_set import MOST_ROWS

# At an effort of 1. A kernel's work is the square of its rows of some loss, so noise gets fewer.
_FEWEST_KERNEL_ROWS, _KERNEL_LOSS, _KERNEL_SCORES = 2500, 1000, 400_000
_RANK, _MOST_RANK = 600, 4096
_KERNEL_TOL, _KERNEL_STEPS = 2e-2, 30

# Makes a projection from a fold, and from the gains of the features in that fold's booster.
Projector = Callable[[SharedRows, np.ndarray], Projection]


class Hints(NamedTuple):
    """What the booster found out, for the learners that run after it."""

    gains: np.ndarray  # of each feature, on the same training rows
    log_loss: float  # on held-out rows


@dataclass
class MemberLearner(ABC):
    """`prior` is the share that the member gets without evidence, relative to the others'."""

    name: str
    prior: float
    projector: Projector | None = None

    def fit(self, fold: SharedRows, hints: Hints) -> Member:
        """Fit the fold's training rows."""
        projection = self.projector(fold, hints.gains) if self.projector else None
        return Member(self.name, self._model(fold, projection, hints), projection)

    @abstractmethod
    def _model(self, fold: SharedRows, projection: Projection | None, hints: Hints) -> Any: ...


class LinearLearner(MemberLearner):
    def _model(self, fold: SharedRows, projection: Projection | None, hints: Hints) -> Any:
        return fold.linear_model


@dataclass
class TreeLearner(MemberLearner):
    """Stops early on each fold. The last fit takes the folds' mean rounds and scale."""

    chosen: dict[str, Any] = field(default_factory=dict)
    seed: int = 0
    log_loss: float = 0.0  # on the latest fold
    _stops: list[tuple[float, float]] = field(default_factory=list)

    def _model(self, fold: SharedRows, projection: Projection | None, hints: Hints) -> Any:
        data, task, is_last = fold.data, fold.task, not len(fold.held_out)
        rounds, scale = np.exp(np.log(self._stops or [(CONSTANTS.blind_rounds, 1)]).mean(axis=0))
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
            seed=task.seed + self.seed,
        )
        if is_last:
            return replace(forest, scale=float(scale))
        stretch = 1 + min(
            CONSTANTS.extra_rounds * len(fold.held_out) / len(data.y), CONSTANTS.most_extra
        )
        self.log_loss = float(min(curve[:, 1], default=0))
        self._stops.append((forest.n_rounds * stretch, forest.scale))
        return forest


@dataclass
class KernelLearner(MemberLearner):
    """An RBF machine that is tuned once. Folds of the same features share one machine."""

    effort: float = 1.0
    _settings: KernelSettings | None = None
    _shared: tuple[Matrix, KernelMachine] | None = None

    def _model(self, fold: SharedRows, projection: Projection | None, hints: Hints) -> Any:
        n_rows = len(fold.data.y)
        wanted = max(_KERNEL_LOSS / (hints.log_loss + 1e-3), _FEWEST_KERNEL_ROWS)
        most = int(min(self.effort * min(wanted, _KERNEL_SCORES / fold.data.n_classes), MOST_ROWS))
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
        rank = math.ceil(min(_RANK * self.effort, _MOST_RANK))
        settings = self._settings or KernelSettings(
            max_rank=None if suits_ascent(task.loss) else rank,  # dual ascent needs no factor
            standardize=False if projection else "robust",
            tol=_KERNEL_TOL,
            max_iter=_KERNEL_STEPS,
            seed=task.seed,
        )
        machine = KernelMachine(
            projection.transform(data.X) if projection else data.X,
            data.y,
            data.weights,
            n_classes=data.n_classes,
            n_levels=(projection or fold.layout).n_levels,
            loss=task.loss,
            settings=settings,
            splitter=data.splitter,
            threads=task.threads,
        )
        self._settings = machine.settings
        return machine
