"""Lazy predictions: an ordinary estimator applied to each partition of a Dask collection."""

from typing import Any

import dask
import dask.array as da
import numpy as np
import pandas as pd

from polymargin.dask.partitions import in_whole_rows
from polymargin.estimators.base import MarginClassifier


def predict_lazily(estimator: MarginClassifier, method: str, X: Any) -> Any:
    """Return `estimator.method(X)` as an array for an array, else as a series or a frame."""
    is_array, n_features = isinstance(X, da.Array), estimator.n_features_in_
    # An array's width is NaN if Dask does not know it. Each partition is then checked in its task.
    if X.ndim != 2 or abs((X.shape[1] if is_array else len(X.columns)) - n_features) > 0:
        raise ValueError(f"X must have the {n_features} columns of training.")
    # One task holds the model, so that it travels once to each worker.
    shared = dask.delayed(estimator, traverse=False)
    if not is_array:
        meta = _on_frame(X._meta, estimator, method)
        return X.map_partitions(_on_frame, shared, method, meta=meta, enforce_metadata=False)
    X, meta = in_whole_rows(X), _on_no_rows(estimator, method)
    chunks, dropped = (X.chunks[0], *meta.shape[1:]), [1] if meta.ndim == 1 else []
    return X.map_blocks(_on_rows, shared, method, chunks=chunks, drop_axis=dropped, meta=meta)


def _on_no_rows(estimator: MarginClassifier, method: str) -> np.ndarray:
    """Estimators refuse an empty table, but Dask has empty partitions and needs the output type."""
    if method == "predict":
        return estimator.classes_[:0]
    scores = np.empty((0, len(estimator.classes_)))
    return estimator._decisions(scores) if method == "decision_function" else scores


def _on_rows(X: Any, estimator: MarginClassifier, method: str) -> np.ndarray:
    return getattr(estimator, method)(X) if X.shape[0] else _on_no_rows(estimator, method)


def _on_frame(X: Any, estimator: MarginClassifier, method: str) -> Any:
    result = _on_rows(X, estimator, method)
    if result.ndim == 2:
        return pd.DataFrame(result, X.index, estimator.classes_)
    return pd.Series(result, X.index, _label_type(estimator) if method == "predict" else None)


def _label_type(estimator: MarginClassifier) -> Any:
    """Avoid `object`, from which Dask cannot tell the type of a Parquet column."""
    classes = estimator.classes_
    if isinstance(classes[0], str):
        return "string"
    return pd.Series(classes).infer_objects().dtype
