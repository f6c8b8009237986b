"""The methods of an ordinary estimator that change when its rows are on a cluster."""

import os
from typing import Any, ClassVar, NamedTuple

import dask
from sklearn.metrics import accuracy_score
from sklearn.utils.metaestimators import available_if

from polymargin.dask.partitions import Partitions
from polymargin.dask.prediction import predict_lazily
from polymargin.dask.team import Team
from polymargin.estimators import targets
from polymargin.estimators.base import MarginClassifier, Task, has_probabilities
from polymargin.features import Matrix, Schema


class Read(NamedTuple):
    """A Dask frame whose columns the command line has already read."""

    frame: Any
    schema: Schema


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
        if self.__sklearn_is_fitted__():  # so that the pickle opens without Dask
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

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the accuracy. The labels and predictions, but not `X`, come to the client."""
        predicted, y, sample_weight = dask.compute(
            self.predict(X), y, sample_weight, traverse=False
        )
        return float(accuracy_score(y, predicted, sample_weight=sample_weight))

    def _apply(self, method: str, X: Any) -> Any:
        self._require_fitted()
        local = self.to_local()
        if not dask.is_dask_collection(X):
            return getattr(local, method)(X)
        if self.n_jobs is None or self.n_jobs < 0:
            local.n_jobs = 1  # Dask already runs a task on each of a worker's threads
        return predict_lazily(local, method, X)

    def _read(
        self, team: Team, X: Any, y: Any, sample_weight: Any, resume: bool = False, **units: Any
    ) -> tuple[Task, Partitions]:
        """Do what `_training_set` does, on the workers."""
        self._validate_params()
        rows = Partitions.read(
            team, X.frame if isinstance(X, Read) else X, y, sample_weight, **units
        )
        rows.factors = targets.training_factors(self.class_weight, rows.labels, rows.totals)
        if resume:
            return self._resumed_task(rows.labels[rows.totals > 0]), rows
        if isinstance(X, Read):
            return self._make_task(X.schema, True, rows.labels), rows
        schema, has_names = rows.learn_schema(*self._chosen_kinds)
        return self._make_task(schema, has_names, rows.labels), rows

    def _threads_on(self, team: Team, address: str) -> int:
        """Read `n_jobs` with the threads that Dask gave this worker in place of the cores."""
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
