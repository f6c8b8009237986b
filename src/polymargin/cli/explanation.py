"""The command `explain`."""

import datetime as dt
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from polymargin.cli.console import announcing_compilation
from polymargin.cli.rows import label_series, model_blocks, with_kept_columns
from polymargin.estimators.loading import load
from polymargin.explanations import contributions, explain_words
from polymargin.features import Encoded
from polymargin.report.importance import column_name
from polymargin.tables.options import ReadOptions
from polymargin.tables.table import Table
from polymargin.tables.writing import write_table

_TERMS_AT_ONCE, _ROWS_AT_ONCE = 2**23, 2048
_NO_REASON = "(no column speaks for it: it is the usual answer)"
_MOST_WORDS, _FAINT_WORD = 4, 0.15  # a word is left out if it adds under this share of the first's


def explain(
    model: Path,
    path: str,
    options: ReadOptions,
    keep: Sequence[str],
    ignore: Sequence[str],
    top: int,
    output: Path | None,
    verbatim: bool,
) -> None:
    estimator = load(model)
    n_terms = estimator.schema_.n_columns * len(estimator.classes_)
    step = min(_TERMS_AT_ONCE // n_terms + 1, _ROWS_AT_ONCE)
    top = min(top, estimator.schema_.n_columns)
    blocks = (
        with_kept_columns(_explained(estimator, X, table, top), table, keep)
        for X, table in model_blocks(estimator, path, options, [*keep, *ignore], step)
    )
    with announcing_compilation():
        write_table(blocks, output, verbatim)


def _explained(estimator: Any, X: Encoded, table: Table, top: int) -> pl.DataFrame:
    """Each row's prediction, and the columns that add the most to the score of that class."""
    n_rows = X.shape[0]
    predicted, effects = np.empty(0, np.intp), np.empty((0, top))
    reasons = np.full((n_rows, top), None)
    if n_rows:
        found = contributions(estimator, X)
        predicted = estimator._top(estimator.margin_vectors(X), 1)[:, 0]
        own = found.values[np.arange(n_rows), :, predicted]
        leading = np.argsort(-own, axis=1, kind="stable")[:, :top]
        effects = np.take_along_axis(own, leading, axis=1).round(3)
        written = _written(estimator, table, predicted)
        for row, rank in np.argwhere(effects > 0).tolist():
            at = leading[row, rank]
            cell = written[at][row] if at in written else f" = {_spell(found.shown[row, at])}"
            reasons[row, rank] = column_name(X.schema, at) + cell
        reasons[effects[:, 0] <= 0, 0] = _NO_REASON
    columns = {"prediction": label_series(estimator.classes_).gather(predicted)}
    for rank in range(top):
        columns[f"reason_{rank + 1}"] = pl.Series(reasons[:, rank].tolist(), dtype=pl.String)
        effect = np.where(effects[:, rank] > 0, effects[:, rank], np.nan)
        columns[f"effect_{rank + 1}"] = pl.Series(effect, nan_to_null=True)
    return pl.DataFrame(columns)


def _written(estimator: Any, table: Table, predicted: np.ndarray) -> dict[int, list[str]]:
    """Describe categories as the file spells them, and texts by their most telling words."""
    schema = estimator.schema_
    cells = {
        at: table.text(table.locate([schema.name(at)])[0])
        for at, encoder in schema.encoders.items()
        if schema.names and encoder.kind in ("category", "text")
    }
    written = {at: [f" = {_spell(cell)}" for cell in column] for at, column in cells.items()}
    if texts := {schema.name(at): at for at in cells if schema.encoder(at).kind == "text"}:
        blank = pl.repeat(None, len(table), eager=True)
        frame = pl.DataFrame({name: cells.get(at, blank) for at, name in enumerate(schema.names)})
        for row, found in enumerate(explain_words(estimator, frame)):
            for name, words in found.items():
                effects = {word: scores[predicted[row]] for word, scores in words.items()}
                if telling := _telling(effects):
                    written[texts[name]][row] = ": " + ", ".join(telling)
    return written


def _telling(effects: dict[str, float]) -> list[str]:
    best = sorted(effects, key=lambda word: -effects[word])[:_MOST_WORDS]
    return [word for word in best if effects[word] > max(_FAINT_WORD * effects[best[0]], 0)]


def _spell(value: Any) -> str:
    if isinstance(value, dt.datetime):
        return f"{value:%A} {value.isoformat(' ', 'seconds').removesuffix(' 00:00:00')}"
    if isinstance(value, float):
        return "(missing)" if np.isnan(value) else f"{value:.7g}" if value % 1 else f"{value:.15g}"
    return value[:200] if value else "(missing)"
