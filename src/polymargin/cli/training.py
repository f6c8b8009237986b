"""The command `train`."""

import time
from pathlib import Path
from typing import Any

import numpy as np

from polymargin.cli.console import note, show, show_json
from polymargin.cli.description import blend_facts, columns_by_kind, show_columns, show_results
from polymargin.cli.fitting import Experiment
from polymargin.cli.learners import Choice
from polymargin.cli.measuring import fit_folds, harder_tests
from polymargin.datasets.scoring import read_labelled_file
from polymargin.estimators.cross_validation import keep_folds
from polymargin.features import Schema
from polymargin.report.evaluation import Evaluation
from polymargin.tables.options import ReadOptions, Roles
from polymargin.tables.spelling import count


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
    experiment = Experiment.read(path, choice.add_roles(roles), options, costs_path)
    data, classes = experiment.data, experiment.data.classes
    # Read now, so that a fault in it costs no fit.
    test = read_labelled_file(test_path, data.X.schema, options, classes) if test_path else None
    if not as_json:
        show_reading(len(data), classes, data.X.schema, experiment.left_out)

    on = "groups" if roles.group else "time" if roles.time else "rows"
    evaluation, folds, harder = None, [], {}
    if holdout and test is None:
        rows = {"groups": "new groups", "time": "the latest rows", "rows": "the others"}[on]
        if folds := fit_folds(experiment, choice, experiment.splitter, rows):
            evaluation = experiment.evaluate(folds, experiment.splitter)
            harder = harder_tests(experiment, choice, evaluation.summary())
    note(f"Fitting on all {len(data):,} rows")
    start = time.perf_counter()
    estimator = experiment.fit(choice)
    note(f"Fitted in {time.perf_counter() - start:.1f} s")
    own = estimator.held_out_
    if evaluation and (own is None or own.n_rows < len(evaluation.y)):
        keep_folds(estimator, folds, data.X, data.labels, data.weights, experiment.splitter.copies)
    if test is not None:
        evaluation, on = Evaluation.of(estimator, test), "test"
    finish(estimator, len(data), experiment.left_out, evaluation, on, harder, output, as_json)


def show_reading(n_rows: int, classes: list[str], schema: Schema, left_out: dict[str, str]) -> None:
    show(f"Read {count(n_rows, 'row')} of {len(classes):,} classes.")
    show_columns(schema, left_out)


def finish(
    estimator: Any,
    n_rows: int,
    left_out: dict[str, str],
    evaluation: Evaluation | None,
    measured_on: str,
    harder: dict[str, Any],
    output: Path,
    as_json: bool,
) -> None:
    """Save the model with what was read and measured, and print the result."""
    if evaluation and estimator.held_out_ is None:  # else test rows stay out, to stay a fair test
        y = np.where(evaluation.y < len(estimator.classes_), evaluation.y, -1)
        estimator._keep_held_out(evaluation.scores, y, evaluation.weights)
    measured = evaluation and evaluation.summary()
    estimator.training_ = {"rows": n_rows, "left_out": left_out, "held_out": measured}
    estimator.training_ |= {"measured_on": measured and measured_on, **harder}
    estimator.save(output)
    if as_json:
        classes, columns = list(map(str, estimator.classes_)), columns_by_kind(estimator.schema_)
        facts = {"model": str(output), "classes": classes, "columns": columns}
        figures = {key: (measured or {}).get(key) for key in ("error", "log_loss")}
        show_json(facts | blend_facts(estimator) | estimator.training_ | figures)
        return
    show_results(estimator)
    show(f"Saved {output}")
