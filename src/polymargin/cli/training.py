"""The command `train`."""

import time
from pathlib import Path
from typing import Any

import numpy as np

from polymargin.cli.console import note, show, show_json
from polymargin.cli.description import columns_by_kind, headline, show_columns
from polymargin.cli.fitting import assign_folds, fit, read_problem, split
from polymargin.cli.learners import Choice
from polymargin.report.evaluation import Evaluation
from polymargin.tables.dataset import Dataset
from polymargin.tables.options import ReadOptions, Roles
from polymargin.tables.recipe import Recipe
from polymargin.tables.rereading import read_labelled_file
from polymargin.tables.spelling import count

_HELD_OUT_ONE_IN = 5


def train(
    path: str,
    roles: Roles,
    options: ReadOptions,
    choice: Choice,
    costs_path: str | None,
    test_path: str | None,
    holdout: bool,
    output: Path,
    as_json: bool,
) -> None:
    file, costs = read_problem(path, roles, options, costs_path)
    data, classes = file.data, file.data.classes
    test = None
    if test_path:  # read now, so that a fault in it costs no fit
        test = read_labelled_file(test_path, file.recipe, options, classes, require_weight=False)
    if not as_json:
        show_reading(len(data), classes, file.recipe, file.left_out)

    measured = _measure_held_out(choice, data, costs) if holdout and test is None else None
    note(f"Fitting on all {len(data):,} rows")
    start = time.perf_counter()
    estimator = fit(choice, data, costs, progress=True)
    note(f"Fitted in {time.perf_counter() - start:.1f} s")
    if test is not None:
        measured = Evaluation.of(estimator, test).summary()

    training = {"rows": len(data), "left_out": file.left_out, "held_out": measured}
    kind = "Held-out" if test is None else "Test"
    finish(estimator, file.recipe, classes, training, kind, output, as_json)


def show_reading(n_rows: int, classes: list[str], recipe: Recipe, left_out: dict[str, str]) -> None:
    show(f"Read {count(n_rows, 'row')} of {len(classes):,} classes.")
    show_columns(recipe, left_out)


def finish(
    estimator: Any,
    recipe: Recipe,
    classes: list[str],
    training: dict[str, Any],
    measured_on: str,
    output: Path,
    as_json: bool,
) -> None:
    """Save the model with notes on its training, and print the result."""
    measured = training["held_out"]
    estimator.metadata_ |= {"reading": recipe.to_metadata(), "training": training}
    estimator.save(output)
    if as_json:
        columns = columns_by_kind(recipe)
        facts = {"model": str(output), "classes": classes, "columns": columns, **training}
        show_json(facts | {key: (measured or {}).get(key) for key in ("error", "log_loss")})
        return
    if measured:
        show(f"{measured_on} {headline(measured)}")
    show(f"Saved {output}")


def _measure_held_out(
    choice: Choice, data: Dataset, costs: np.ndarray | None
) -> dict[str, Any] | None:
    rest, held_out = split(data, assign_folds(data.labels, _HELD_OUT_ONE_IN) == 0)
    if not len(held_out):
        note("No rows can be held out, as each class has only one.")
        return None
    note(f"Fitting on {len(rest):,} rows, to measure on the other {len(held_out):,}")
    return Evaluation.of(fit(choice, rest, costs, progress=True), held_out).summary()
