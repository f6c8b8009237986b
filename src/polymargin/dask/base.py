"""What the Dask estimators share: reading collections, predicting lazily, and being saved."""

import os
from typing import Any, ClassVar

import dask
import dask.array as da
import numpy as np
import pandas as pd
from sklearn.utils.metaestimators import available_if

from polymargin.dask.partitions import Partitions
from polymargin.dask.team import Team
from polymargin.estimators import targets
from polymargin.estimators.base import MarginClassifier, Task, has_probabilities
from polymargin.features import Matrix


class DaskClassifier(MarginClassifier):
    """Mixed in before an ordinary estimator, whose parameters and attributes it keeps."""

    _ordinary: ClassVar[type[MarginClassifier]]

    def to_local(self) -> Any:
        """Return the same model as the ordinary estimator, which needs no Dask."""
        local: Any = self._ordinary()
        vars(local).update((k, v) for k, v in vars(self).items() if k != "traffic_")
        return local

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model, which `polymargin.load` opens as the ordinary estimator."""
        self.to_local().save(path)

    def __reduce_ex__(self, protocol: Any) -> Any:
        if self.__sklearn_is_fitted__():
            return self._ordinary, (), self.to_local().__getstate__()
        return super().__reduce_ex__(protocol)

    def margin_vectors(self, X: Any) -> Any:
        """Return the scores; lazily for a Dask collection."""
        return self._apply("margin_vectors", X)

    def decision_function(self, X: Any) -> Any:
        """Return the scores or, with two classes, the second's lead; lazily for a collection."""
        return self._apply("decision_function", X)

    def predict(self, X: Any) -> Any:
        """Return the predicted classes; lazily for a Dask collection."""
        return self._apply("predict", X)

    @available_if(has_probabilities)
    def predict_proba(self, X: Any) -> Any:
        """Return the class probabilities; lazily for a Dask collection."""
        return self._apply("predict_proba", X)

    def _apply(self, method: str, X: Any) -> Any:
        self._require_fitted()
        if not dask.is_dask_collection(X):
            return getattr(self.to_local(), method)(X)
        if X.ndim != 2 or len(getattr(X, "columns", range(X.shape[1]))) != self.n_features_in_:
            raise ValueError(f"X must have the {self.n_features_in_} columns of training.")
        nothing = np.empty((0, len(self.classes_)))
        empty = {"predict": self.classes_[:0], "decision_function": self._decisions(nothing)}.get(
            method, nothing
        )
        # One task holds the model, so that it travels once to each worker.
        arguments = dask.delayed(self.to_local(), traverse=False), method, empty
        if isinstance(X, da.Array):
            X = X.rechunk({1: -1})
            chunks, dropped = (X.chunks[0], *empty.shape[1:]), [1] if empty.ndim == 1 else []
            return X.map_blocks(_on_rows, *arguments, chunks=chunks, drop_axis=dropped, meta=empty)
        meta = _on_frame(X._meta, self, method, empty)
        return X.map_partitions(_on_frame, *arguments, meta=meta, enforce_metadata=False)

    def _read(
        self, team: Team, X: Any, y: Any, sample_weight: Any, resume: bool = False
    ) -> tuple[Task, Partitions]:
        """Do what `_training_set` does, on the workers."""
        self._validate_params()
        rows = Partitions.read(team, X, y, sample_weight)
        if not rows.totals.any():
            raise ValueError("sample_weight is zero for every row.")
        rows.factors = targets.class_factors(self.class_weight, rows.labels, rows.totals)
        classes = rows.labels[rows.totals > 0]
        if resume:
            return self._resumed_task(classes), rows
        if len(classes) < 2:
            raise ValueError("y must have two or more classes of positive weight.")
        schema, has_names = rows.learn_schema(self.categorical_features)
        return self._make_task(schema, has_names, classes), rows

    def _threads_on(self, team: Team, address: str) -> int:
        wanted, available = self.n_jobs or -1, team.threads[address]
        return wanted if wanted > 0 else max(1, available + 1 + wanted)

    def _training_set(self, X: Any, *arguments: Any, **options: Any) -> Any:
        return super()._training_set(_in_memory(X), *arguments, **options)

    def _encode(self, X: Any) -> Matrix:
        return super()._encode(_in_memory(X))


def _in_memory(X: Any) -> Any:
    if dask.is_dask_collection(X):
        raise TypeError("This method needs rows in memory. If they fit, pass X.compute().")
    return X


def _on_rows(X: Any, estimator: MarginClassifier, method: str, empty: np.ndarray) -> np.ndarray:
    return getattr(estimator, method)(X) if X.shape[0] else empty


def _on_frame(X: Any, estimator: MarginClassifier, method: str, empty: np.ndarray) -> Any:
    result = _on_rows(X, estimator, method, empty)
    if result.ndim == 1:
        return pd.Series(result, X.index, result.dtype if result.dtype == object else None)
    return pd.DataFrame(result, X.index, estimator.classes_)
