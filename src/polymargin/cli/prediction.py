"""The command `predict`."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from polymargin.cli.console import announcing_compilation, note
from polymargin.cli.rows import label_series, model_blocks, with_kept_columns
from polymargin.estimators.loading import load
from polymargin.features import Encoded
from polymargin.tables.options import ReadOptions
from polymargin.tables.spelling import count
from polymargin.tables.writing import write_table

_SCORES_AT_ONCE = 2**22  # bounds the memory when there are many classes


@dataclass(frozen=True)
class Wanted:
    """What to write beside each prediction."""

    proba: bool
    top: int | None
    coverage: float | None
    max_error: float | None


def predict(
    model: Path,
    path: str,
    options: ReadOptions,
    keep: Sequence[str],
    ignore: Sequence[str],
    wanted: Wanted,
    output: Path | None,
    verbatim: bool,
) -> None:
    estimator = load(model)
    if wanted.proba and not estimator.loss_.is_smooth:
        raise ValueError(
            "This model has a hinge loss, which gives no probabilities. Leave out --proba, or "
            "train with a smooth loss such as coherence."
        )
    held_out = estimator._require_held_out() if wanted.coverage or wanted.max_error else None
    step = _SCORES_AT_ONCE // len(estimator.classes_)
    n_rows = n_confident = 0

    def blocks() -> Iterator[pl.DataFrame]:
        nonlocal n_rows, n_confident
        for X, table in model_blocks(estimator, path, options, [*keep, *ignore], step):
            predictions = _predictions(estimator, X, wanted)
            n_rows += len(predictions)
            n_confident += int(predictions["confident"].sum()) if wanted.max_error else 0
            yield with_kept_columns(predictions, table, keep)

    with announcing_compilation():
        write_table(blocks(), output, verbatim)
    if wanted.max_error and n_rows:
        note(f"Confident of {n_confident / n_rows:.1%} of {count(n_rows, 'row')}.")
    if held_out:
        basis = "guaranteed by" if held_out.is_exact else "estimated from"
        note(f"The rates are {basis} held-out rows, and hold only for rows like those.")


def _predictions(estimator: Any, X: Encoded, wanted: Wanted) -> pl.DataFrame:
    labels = label_series(estimator.classes_)
    scores = estimator.margin_vectors(X) if X.shape[0] else np.empty((0, len(labels)))
    best = estimator._top(scores, wanted.top or 1)
    columns = {"prediction": labels.gather(best[:, 0])}
    if wanted.max_error:
        columns["confident"] = pl.Series(estimator._answers(scores, wanted.max_error))
    if wanted.top:
        columns |= {f"top_{rank}": labels.gather(at) for rank, at in enumerate(best.T, 1)}
    if wanted.coverage:
        sets = estimator._sets(scores, wanted.coverage)
        columns |= {"set": _spelled(sets, scores, labels), "set_size": pl.Series(sets.sum(axis=1))}
    if wanted.proba:
        probabilities = estimator._probabilities(scores)
        columns |= {f"p_{label}": p for label, p in zip(labels, probabilities.T, strict=True)}
    return pl.DataFrame(columns)


def _spelled(sets: np.ndarray, scores: np.ndarray, labels: pl.Series) -> pl.Series:
    """Join each set's labels with "|", best first. A label that has one is quoted as in CSV."""
    rows, members = np.nonzero(sets)
    names = labels.cast(pl.String)
    quoted = '"' + names.str.replace_all('"', '""') + '"'
    names = quoted.zip_with(names.str.contains('[|"]'), names)
    in_order = names.gather(members[np.lexsort((-scores[rows, members], rows))])
    joined = pl.DataFrame({"row": rows, "name": in_order}).group_by("row", maintain_order=True)
    filled = joined.agg(pl.col("name").str.join("|"))
    return pl.repeat(None, len(sets), dtype=pl.String, eager=True).scatter(*filled)
