"""A linear machine whose C, and perhaps temperature and `l1_ratio`, are cross-validated."""

import os
from collections.abc import Iterator
from copy import copy
from dataclasses import replace
from itertools import product
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.metrics import get_scorer
from sklearn.model_selection import check_cv

from polymargin.estimators.base import COUNT, MarginClassifier, Task, TrainingSet
from polymargin.estimators.linear import LinearBase
from polymargin.features import Matrix
from polymargin.linear.fitting import LinearSettings
from polymargin.linear.model import LinearModel
from polymargin.linear.path import Path, follow, record
from polymargin.linear.problem import LinearProblem
from polymargin.linear.solver import Solution
from polymargin.losses import Coherence, Loss
from polymargin.runtime.blas import serial_blas
from polymargin.runtime.threads import run_tasks
from polymargin.validation import Split, log_losses

Variant = tuple[Loss, LinearSettings]  # one temperature and one `l1_ratio`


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
    cv : a number of stratified folds, which keep copies, groups and moments whole; a scikit-learn
        splitter; or pairs of row positions. A saved model keeps only the number of folds.
    standardize : as in `LinearMarginClassifier`; "auto" is False if `Cs` gives the values.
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
        standardize: bool | str = "auto",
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
    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None, time: Any = None
    ) -> Self:
        """Choose the settings and fit all rows.

        Folds hold out whole `groups`, or the rows that follow their training rows in `time`.
        """
        data = self._training_set(X, y, sample_weight, groups=groups, time=time)
        splits, losses, ratios = (
            self._splits(data, X, y, groups),
            self._losses(data.task.loss),
            self._ratios(),
        )
        choices = [self._settings(None, np.ndim(self.Cs) > 0, ratio) for ratio in ratios]
        variants, shared = list(product(losses, choices)), max(choices, key=lambda s: s.l1_ratio)
        problem = self._problem(data, shared, self._threads)
        Cs = self._grid(self.Cs, problem, [each.solver(problem, loss) for loss, each in variants])

        # Each of these has shape (splits, variants, Cs).
        scores, gaps, n_iter = np.moveaxis(self._try(data, splits, shared, variants, Cs), -1, 0)
        self._warn_if_short(gaps, n_iter.astype(int))
        sizes = [data.weights[split.held_out].sum() for split in splits]
        means = np.average(scores, axis=0, weights=sizes)
        if np.isnan(means).all():
            raise ValueError("scoring gave NaN for every candidate; some fold may lack a class.")
        best_C, best_variant = divmod(int(np.nanargmax(means.T)), len(variants))

        loss, settings = variants[best_variant]
        path, chosen = _path_through(problem, loss, settings, Cs, best_C)
        self._warn_if_short(path.gaps, path.n_iter)
        self._adopt(replace(data.task, loss=loss), problem.model(chosen.W, loss))
        self._record(chosen)
        self.path_, self.Cs_, self.C_ = path, Cs, float(Cs[best_C])
        self.temperature_ = getattr(loss.surrogate, "temperature", None)
        self.l1_ratio_, self.scales_ = settings.l1_ratio, problem.scaling.scales
        self.scores_ = scores.reshape(len(splits), len(losses), len(ratios), len(Cs))
        return self

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fitted estimator. A splitter is code, so the number of folds stands for it."""
        self._require_fitted()
        plain = copy(self)
        if not isinstance(self.cv, Integral | list | tuple | None):
            plain.cv = max(len(self.scores_), 2)
        LinearBase.save(plain, path)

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

    def _splits(self, data: TrainingSet, X: Any, y: Any, groups: Any) -> list[Split]:
        """Return the splits, as positions in `data`."""
        if not np.ptp(data.y):  # one class has all the weight, and any C will do
            return [Split(*[np.arange(len(data.y))] * 2)]
        if self.cv is None or isinstance(self.cv, Integral):
            n_folds = 5 if self.cv is None else int(self.cv)
            if n_folds < 2:
                raise ValueError(f"cv must be at least 2; got {n_folds}.")
            # If each class is one row and its copies, nothing but a copy can be held out.
            splits = data.splitter.splits(n_folds, seed=0)
            splits = splits or replace(data.splitter, copies=None).splits(n_folds, seed=0)
        elif data.times is not None:
            raise ValueError("With time, cv must be a number of folds; a splitter would ignore it.")
        else:  # a splitter counts the rows of weight zero too
            given = np.arange(len(np.asarray(y)))
            splits = [
                Split(*(np.flatnonzero(np.isin(data.rows, given[side])) for side in sides))
                for sides in check_cv(self.cv).split(X, y, groups)
            ]
        splits = [split for split in splits if all(map(len, split)) and np.ptp(data.y[split.train])]
        if not splits:
            raise ValueError("cv leaves no rows to hold out; some class needs two rows or more.")
        return splits

    def _try(
        self,
        data: TrainingSet,
        splits: list[Split],
        shared: LinearSettings,
        variants: list[Variant],
        Cs: np.ndarray,
    ) -> np.ndarray:
        """Return the held-out score, the gap and the iterations for each split, variant and C."""
        threads = self._threads

        def try_split(split: Split) -> list[Any]:
            # Threads that run out of splits help with the chunks of the remaining ones.
            problem, rows = self._problem(data, shared, threads, split.train), split.held_out
            held_out = data.X[rows], data.y[rows], data.weights[rows]

            def candidates(loss: Loss, settings: LinearSettings) -> Iterator[tuple[float, ...]]:
                task, solver = replace(data.task, loss=loss), settings.solver(problem, loss)
                for solution in follow(replace(solver, report=None), Cs, problem.shape):
                    score = self._score(task, problem.model(solution.W, loss), *held_out)
                    yield score, solution.gap, solution.n_iter

            return [list(candidates(*variant)) for variant in variants]

        return np.array(run_tasks(try_split, splits, threads))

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
            penalties = log_losses(task.loss, scores, y)
        else:
            predicted = scores.argmax(axis=1)
            penalties = predicted != y if task.costs is None else task.costs[y, predicted]
        return -np.average(penalties, weights=weights)


def _path_through(
    problem: LinearProblem, loss: Loss, settings: LinearSettings, Cs: np.ndarray, wanted: int
) -> tuple[Path, Solution]:
    """Return the path, and its solution at `Cs[wanted]`; all of them could fill the memory."""
    kept: list[Solution] = []

    def solutions() -> Iterator[Solution]:
        for k, solution in enumerate(follow(settings.solver(problem, loss), Cs, problem.shape)):
            if k == wanted:
                kept.append(solution)
            yield solution

    return record(problem, loss, Cs, solutions()), kept[0]
