"""How each member is fitted. A learner takes what it finds on the folds to its last fit."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from polymargin.blending.folds import Fold
from polymargin.blending.model import Member
from polymargin.blending.projections import Projection, WeightedRegressors
from polymargin.boosting.constants import CONSTANTS
from polymargin.boosting.fitting import fit_forest
from polymargin.features import Matrix
from polymargin.kernel.fitting import KernelMachine, KernelSettings

_METRIC_ROWS = 20_000
_KERNEL_ROWS, _KERNEL_SCORES = 12_000, 400_000  # at an effort of 1, as is the rank
_RANK, _MOST_RANK = 600, 4096
_MOST_FACTOR_CELLS = 2**27
_KERNEL_TOL, _KERNEL_STEPS = 2e-2, 30
_WIDE = 4096  # regressors; beyond that, rows are words or genes, and linear scores fit any labels
_MOST_SCORE_FEATURES = 100

# Makes a projection from a fold, and from the gains of the features in that fold's booster.
Projector = Callable[[Fold, np.ndarray], Projection]


@dataclass
class Learner(ABC):
    """`prior` is the share that the member gets without evidence, relative to the others'."""

    name: str
    prior: float
    projector: Projector | None = None

    def fit(self, fold: Fold, gains: np.ndarray) -> Member:
        """Fit the fold's training rows."""
        projection = self.projector(fold, gains) if self.projector else None
        return Member(self.name, self._model(fold, projection), projection)

    @abstractmethod
    def _model(self, fold: Fold, projection: Projection | None) -> Any: ...


class Linear(Learner):
    def _model(self, fold: Fold, projection: Projection | None) -> Any:
        return fold.linear_model


@dataclass
class Trees(Learner):
    """Stops early on each fold. The last fit takes the folds' mean rounds and scale."""

    chosen: dict[str, Any] = field(default_factory=dict)
    seed: int = 0
    _stops: list[tuple[float, float]] = field(default_factory=list)

    def _model(self, fold: Fold, projection: Projection | None) -> Any:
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
class Kernel(Learner):
    """An RBF machine that is tuned once. Folds of the same features share one kernel factor."""

    effort: float = 1.0
    _settings: KernelSettings | None = None
    _shared: tuple[Matrix, KernelMachine] | None = None

    def _model(self, fold: Fold, projection: Projection | None) -> Any:
        n_rows = len(fold.data.y)
        most = int(self.effort * min(_KERNEL_ROWS, _KERNEL_SCORES / fold.data.n_classes))
        if projection or n_rows > most:
            rows = fold.sample(most)
            return self._machine(fold, rows, projection).rough_model(np.arange(len(rows)))
        if not (self._shared and self._shared[0] is fold.data.X):
            self._shared = fold.data.X, self._machine(fold, np.arange(n_rows), None)
        return self._shared[1].rough_model(fold.train)

    def _machine(
        self, fold: Fold, rows: np.ndarray, projection: Projection | None
    ) -> KernelMachine:
        data, task = fold.data.take(rows), fold.task
        rank = min(_RANK * self.effort, _MOST_RANK, _MOST_FACTOR_CELLS / len(rows))
        settings = self._settings or KernelSettings(
            max_rank=math.ceil(rank),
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
        self._settings = replace(settings, C=machine.C, gamma=machine.kernel.gamma)
        return machine


def choose_learners(fold: Fold, effort: float) -> list[Learner]:
    """Return those that suit the table and the effort. The first is the default booster."""
    n_rows, n_classes = len(fold.data.y), fold.data.n_classes
    width, n_trees = (fold.layout.n_levels + 1).sum(), math.ceil(2 * min(effort, 8))
    shallow = {"max_leaf_nodes": 5, "rows_per_threshold": 0, "max_features": 0.7}
    deep = {"max_leaf_nodes": int(np.clip(n_rows / 4, 8, 256)), "rows_per_threshold": 1e9}
    deep |= {"learning_rate": 0.8, "l2_regularization": 0.2, "trees_per_round": 4 * n_trees}
    usual = {"trees_per_round": 2 * n_trees}
    has_scores = width <= min(_WIDE, n_rows) and n_classes <= _MOST_SCORE_FEATURES
    offers: list[tuple[bool, Learner]] = [
        (True, Trees("boosted trees", 3, None, usual)),
        (width <= _WIDE, Kernel("kernel on a learned metric", 1, _whitened, effort)),
        (width <= _WIDE, Kernel("kernel", 1, None, effort)),
        (has_scores, Trees("trees on linear scores", 1, _linear_scores, usual, 1)),
        (True, Trees("shallow trees", 1, None, shallow | {"trees_per_round": n_trees}, 2)),
        (True, Linear("linear", 0)),
        (effort >= 2, Trees("deep random trees", 1, None, deep, 3)),
        (
            effort >= 2 and width <= _WIDE,
            Trees("trees on principal components", 1, _components, usual, 4),
        ),
        (
            effort >= 2 and width <= _WIDE,
            Kernel("kernel on weighted columns", 1, _weighted, effort),
        ),
    ]
    return [learner for is_suited, learner in offers if is_suited]


def _regressors(fold: Fold, gains: np.ndarray) -> WeightedRegressors:
    return WeightedRegressors(fold.data.take(fold.sample(_METRIC_ROWS)), fold.layout, gains)


def _linear_scores(fold: Fold, gains: np.ndarray) -> Projection:
    return Projection.of_scores(fold.linear_model)


def _components(fold: Fold, gains: np.ndarray) -> Projection:
    return _regressors(fold, gains).components()


def _weighted(fold: Fold, gains: np.ndarray) -> Projection:
    return _regressors(fold, gains).metric(whitening=0.0)


def _whitened(fold: Fold, gains: np.ndarray) -> Projection:
    return _regressors(fold, gains).metric(whitening=0.7)
