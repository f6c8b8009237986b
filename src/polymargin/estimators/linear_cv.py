"""A linear machine whose C, and perhaps temperature and `l1_ratio`, are cross-validated."""

from collections.abc import Iterator
from concurrent.futures import CancelledError
from dataclasses import replace
from itertools import product
from numbers import Integral
from threading import Event
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.metrics import get_scorer
from sklearn.model_selection import check_cv

from polymargin.estimators.base import COUNT, MarginClassifier, Task, TrainingSet
from polymargin.estimators.linear import LinearBase
from polymargin.estimators.targets import deal_folds
from polymargin.features import Matrix
from polymargin.linear.model import LinearModel
from polymargin.linear.path import follow, record
from polymargin.linear.penalty import Penalty
from polymargin.linear.solver import Solution
from polymargin.losses import Coherence, Loss
from polymargin.runtime.blas import serial_blas
from polymargin.runtime.threads import run_tasks

Fold = tuple[np.ndarray, np.ndarray]


class _Candidate(MarginClassifier):
    """A fold's model as an estimator for scorers, on rows that are already encoded."""

    n_jobs = 1

    def _encode(self, X: Matrix) -> Matrix:
        return X


class LinearMarginClassifierCV(LinearBase):
    """A `LinearMarginClassifier` tuned along a warm-started path, with folds in parallel.

    Parameters
    ----------
    Cs : the values of C, or how many to spread evenly in log C: from 1e-4 to 1e4 for the L2
        penalty, else over three decades from where the first feature enters.
    temperatures, l1_ratios : values to try in place of `temperature` and `l1_ratio`.
    cv : a number of stratified folds, a scikit-learn splitter, or pairs of row positions.
    scoring : a scikit-learn scorer or its name. By default, minus the log-loss or, for a hinge
        loss, minus the error rate or the mean cost.

    Attributes
    ----------
    C_, temperature_, l1_ratio_ : the choice. Among equal scores the least C wins.
    Cs_ : the values of C, rising.
    scores_ : the held-out scores, of shape (folds, temperatures, l1_ratios, Cs).
    path_ : the `Path` on all rows, for the chosen temperature and `l1_ratio`.
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **LinearBase._parameter_constraints,
        "Cs": [COUNT, "array-like"],
        "temperatures": ["array-like", None],
        "l1_ratios": ["array-like", None],
        "cv": ["cv_object"],
        "scoring": [str, callable, None],
    }

    def __init__(
        self,
        loss: str | Loss = "coherence",
        *,
        Cs: Any = 20,
        temperatures: Any = None,
        l1_ratios: Any = None,
        cv: Any = 5,
        scoring: Any = None,
        penalty: str = "l2",
        l1_ratio: float | None = None,
        temperature: float = 1.0,
        margin: float = 1.0,
        fit_intercept: bool = True,
        standardize: bool = False,
        tol: float = 1e-4,
        max_iter: int = 1000,
        class_weight: Any = None,
        cost_matrix: Any = None,
        categorical_features: Any = None,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self.Cs, self.temperatures, self.l1_ratios = Cs, temperatures, l1_ratios
        self.cv, self.scoring = cv, scoring
        self.loss, self.temperature, self.margin = loss, temperature, margin
        self.penalty, self.l1_ratio = penalty, l1_ratio
        self.fit_intercept, self.standardize = fit_intercept, standardize
        self.tol, self.max_iter = tol, max_iter
        self.class_weight, self.cost_matrix = class_weight, cost_matrix
        self.categorical_features = categorical_features
        self.n_jobs, self.random_state, self.verbose = n_jobs, random_state, verbose

    @serial_blas()
    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Choose the settings and fit all rows. `groups` goes to the splitter in `cv`."""
        data = self._training_set(X, y, sample_weight)
        folds, seed = self._folds(data, X, y, groups), self._seed()
        losses, ratios = self._losses(data.task.loss), self._ratios()
        settings = [(loss, self._penalty(loss, ratio)) for loss, ratio in product(losses, ratios)]
        problem = self._problem(data, self._threads)
        Cs = self._grid(self.Cs, problem, settings)

        # Each of these has shape (folds, settings x Cs).
        scores, gaps, n_iter = np.moveaxis(self._try_folds(data, folds, settings, Cs, seed), -1, 0)
        self._warn_if_short(gaps, n_iter.astype(int))
        means = np.average(scores, axis=0, weights=[data.weights[held].sum() for _, held in folds])
        if np.isnan(means).all():
            raise ValueError("scoring gave NaN for every candidate; some fold may lack a class.")
        best_C, best_setting = divmod(
            int(np.nanargmax(means.reshape(-1, len(Cs)).T)), len(settings)
        )

        loss, penalty = settings[best_setting]
        chosen: list[Solution] = []

        def keeping_the_best() -> Iterator[Solution]:
            solver = self._solver(problem.rows, loss, penalty, seed)
            for k, solution in enumerate(follow(solver, Cs, problem.shape)):
                if k == best_C:
                    chosen.append(solution)
                yield solution

        path = record(problem, Cs, keeping_the_best())
        self._warn_if_short(path.gaps, path.n_iter)
        self._adopt(replace(data.task, loss=loss), problem.model(chosen[0].W))
        self._record(chosen[0])
        self.path_, self.Cs_, self.C_ = path, Cs, float(Cs[best_C])
        self.temperature_ = getattr(loss.surrogate, "temperature", None)
        self.l1_ratio_ = penalty.l1_ratio
        self.scores_ = scores.reshape(len(folds), len(losses), len(ratios), len(Cs))
        return self

    def _losses(self, loss: Loss) -> list[Loss]:
        if self.temperatures is None:
            return [loss]
        if not isinstance(loss.surrogate, Coherence) or self.loss == "logit":
            raise ValueError("temperatures needs a coherence loss; this one has no temperature.")
        if not len(self.temperatures):
            raise ValueError("temperatures must not be empty.")
        return [loss.smoothed(float(temperature)) for temperature in self.temperatures]

    def _ratios(self) -> list[float | None]:
        if self.l1_ratios is None:
            return [self.l1_ratio]
        if not (len(self.l1_ratios) and all(0 <= ratio <= 1 for ratio in self.l1_ratios)):
            raise ValueError(f"l1_ratios must hold numbers from 0 to 1; got {self.l1_ratios!r}.")
        return list(self.l1_ratios)

    def _folds(self, data: TrainingSet, X: Any, y: Any, groups: Any) -> list[Fold]:
        """Return the training and held-out rows of each fold, as positions in `data`."""
        if self.cv is None or isinstance(self.cv, Integral):
            folds = _dealt_folds(data.y, 5 if self.cv is None else int(self.cv))
        else:  # a splitter counts the rows of weight zero too
            splits = check_cv(self.cv).split(X, y, groups)
            given = np.arange(len(np.asarray(y)))
            folds = [
                (
                    np.flatnonzero(np.isin(data.rows, given[train])),
                    np.flatnonzero(np.isin(data.rows, given[held])),
                )
                for train, held in splits
            ]
        folds = [(train, held) for train, held in folds if len(train) and len(held)]
        if not folds:
            raise ValueError("cv leaves no rows to hold out; some class needs two rows or more.")
        return folds

    def _try_folds(
        self,
        data: TrainingSet,
        folds: list[Fold],
        settings: list[tuple[Loss, Penalty]],
        Cs: np.ndarray,
        seed: int,
    ) -> np.ndarray:
        """Return the held-out score, the gap and the iterations for each fold, setting and C."""
        has_ended = Event()  # a fold is a long task, so Ctrl-C must reach inside the other threads

        def check(_: Solution) -> None:
            if has_ended.is_set():
                raise CancelledError

        def candidates(train: np.ndarray, held: np.ndarray) -> Iterator[tuple[float, float, int]]:
            problem = self._problem(data, 1, train)
            held_out = data.X[held], data.y[held], data.weights[held]
            for loss, penalty in settings:
                solver = replace(self._solver(problem.rows, loss, penalty, seed), report=check)
                task = replace(data.task, loss=loss)
                for solution in follow(solver, Cs, problem.shape):
                    score = self._score(task, problem.model(solution.W), *held_out)
                    yield score, solution.gap, solution.n_iter

        def run(fold: Fold) -> list[Any]:
            try:
                return list(candidates(*fold))
            except CancelledError:
                return []
            except BaseException:
                has_ended.set()
                raise

        try:
            return np.array(run_tasks(run, folds, self._threads))
        finally:
            has_ended.set()

    def _score(
        self, task: Task, model: LinearModel, X: Matrix, y: np.ndarray, weights: np.ndarray
    ) -> float:
        if self.scoring is not None:
            candidate = _Candidate()
            candidate._adopt(task, model)
            weighting = {"sample_weight": weights} if np.ptp(weights) else {}
            return get_scorer(self.scoring)(candidate, X, task.classes[y], **weighting)
        scores = model.scores(X, 1)
        if task.loss.is_smooth:
            penalties = -np.log(task.loss.probabilities(scores)[np.arange(len(y)), y])
        else:
            predicted = scores.argmax(axis=1)
            penalties = predicted != y if task.costs is None else task.costs[y, predicted]
        return -np.average(penalties, weights=weights)


def _dealt_folds(y: np.ndarray, n_folds: int) -> list[Fold]:
    if n_folds < 2:
        raise ValueError(f"cv must be at least 2; got {n_folds}.")
    fold_of = deal_folds(y, n_folds, np.arange(len(y)))
    return [(np.flatnonzero(fold_of != k), np.flatnonzero(fold_of == k)) for k in range(n_folds)]
