"""The command `predict`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from polymargin.cli.console import announcing_compilation
from polymargin.datasets.scoring import feature_blocks
from polymargin.estimators.loading import load
from polymargin.report.evaluation import classify
from polymargin.tables.options import ReadOptions
from polymargin.tables.spelling import quote
from polymargin.tables.table import Table
from polymargin.tables.writing import write_table

_SCORES_AT_ONCE = 2**22  # bounds the memory when there are many classes


def predict(
    model: Path,
    path: str,
    options: ReadOptions,
    keep: Sequence[str],
    ignore: Sequence[str],
    proba: bool,
    output: Path | None,
    verbatim: bool,
) -> None:
    estimator = load(model)
    if proba and not estimator.loss_.is_smooth:
        raise ValueError(
            "This model has a hinge loss, which gives no probabilities. Leave out --proba, or "
            "train with a smooth loss such as coherence."
        )
    keep = list(dict.fromkeys(keep))
    step = _SCORES_AT_ONCE // len(estimator.classes_)
    blocks = (
        _with_kept_columns(
            _predictions(estimator, X[start : start + step], proba), table, keep, start
        )
        for X, table in feature_blocks(path, estimator.schema_, options, others=[*keep, *ignore])
        for start in range(0, len(table) or 1, step)
    )
    with announcing_compilation():
        write_table(blocks, output, verbatim)


def _predictions(estimator: Any, X: Any, proba: bool) -> pl.DataFrame:
    classes = estimator.classes_
    scores = estimator.margin_vectors(X) if X.shape[0] else np.empty((0, len(classes)))
    predicted, probabilities = classify(estimator, scores, proba)
    labels = pl.Series(classes.tolist() if classes.dtype.kind in "iu" else list(map(str, classes)))
    columns = {"prediction": labels.gather(predicted)}
    if probabilities is not None:
        columns |= {f"p_{label}": p for label, p in zip(labels, probabilities.T, strict=True)}
    return pl.DataFrame(columns)


def _with_kept_columns(
    predictions: pl.DataFrame, table: Table, keep: Sequence[str], start: int
) -> pl.DataFrame:
    kept = {
        table.header[at]: table.frame[:, at]
        if table.frame.dtypes[at].is_numeric()
        else table.text(at)
        for at in table.locate(keep)
    }
    for name in kept.keys() & predictions.columns:
        raise ValueError(f"Cannot keep the column {quote(name)}: the output has one of that name.")
    columns = [values.slice(start, len(predictions)).alias(name) for name, values in kept.items()]
    return pl.DataFrame([*columns, *predictions])
