"""The command `train` with --scheduler: Parquet files that only the workers read."""

import time
from pathlib import Path
from typing import Any

from polymargin.cli.console import note
from polymargin.cli.fitting import fit_showing_progress
from polymargin.cli.learners import Choice, Learner
from polymargin.cli.outputs import check_output
from polymargin.cli.training import finish, show_reading
from polymargin.extras import needs_extra
from polymargin.report.evaluation import Evaluation
from polymargin.tables.costs import read_costs
from polymargin.tables.options import IGNORED, ReadOptions, Roles
from polymargin.tables.recipe import Recipe
from polymargin.tables.rereading import read_labelled_file
from polymargin.tables.spelling import count, quote, suggest

with needs_extra("dask"):
    import dask
    import dask.dataframe as dd
    from distributed import Client
    from fsspec.core import get_fs_token_paths

    from polymargin.dask import DaskLinearMarginClassifier, DaskMarginBoostClassifier

_ESTIMATORS = {Learner.boost: DaskMarginBoostClassifier, Learner.linear: DaskLinearMarginClassifier}


def train(
    scheduler: str,
    checkpoint: Path | None,
    pattern: str,
    roles: Roles,
    options: ReadOptions,
    choice: Choice,
    costs_path: str | None,
    test_path: str | None,
    output: Path,
    as_json: bool,
) -> None:
    if choice.learner not in _ESTIMATORS:
        raise ValueError("With --scheduler, the learner must be boost or linear.")
    if checkpoint and choice.learner != Learner.boost:
        raise ValueError("--checkpoint is for the learner boost.")
    if checkpoint and checkpoint.resolve() == output.resolve():
        raise ValueError("--checkpoint and --output must be different files.")
    if test_path:
        Path(test_path).stat()  # so that a slip costs no fit
    frame = _open(pattern, roles, output)
    with Client(scheduler):
        frame, n_rows, labels = _labelled_rows(frame, roles)
        classes = [str(label) for label in labels]
        costs = read_costs(costs_path, classes, options) if costs_path else None
        parameters = choice.build(is_table=True, costs=costs).get_params()
        if roles.categories:
            parameters["categorical_features"] = list(roles.categories)
        estimator = _ESTIMATORS[choice.learner](**parameters)
        X = frame.drop(columns=[name for name in (roles.target, roles.weight) if name])
        weights = frame[roles.weight] if roles.weight else None
        extra = {"checkpoint": checkpoint} if checkpoint else {}
        note(f"Fitting on all {n_rows:,} rows")
        start = time.perf_counter()
        fit_showing_progress(estimator, True, X, frame[roles.target], weights, **extra)
        note(f"Fitted in {time.perf_counter() - start:.1f} s")

    model = estimator.to_local()
    recipe = Recipe.of_model(model.schema_, {"target": roles.target, "weight": roles.weight})
    left_out = dict.fromkeys(roles.ignore, IGNORED)
    if not as_json:
        show_reading(n_rows, classes, recipe, left_out)
    measured = None
    if test_path:
        model.metadata_["reading"] = recipe.to_metadata()
        model.save(output)  # a fault in the test file must not cost the model
        test = read_labelled_file(test_path, recipe, options, classes, require_weight=False)
        measured = Evaluation.of(model, test).summary()
    training = {"rows": n_rows, "left_out": left_out, "held_out": measured}
    finish(model, recipe, classes, training, "Test", output, as_json)


def _open(pattern: str, roles: Roles, output: Path) -> Any:
    """Describe the files lazily, without the columns to ignore."""
    paths = get_fs_token_paths(pattern)[2]
    if not paths:
        raise ValueError(f"No file matches {pattern}.")
    check_output(output, *paths)
    try:
        frame = dd.read_parquet(pattern)
    except ValueError as error:
        raise ValueError(f"With --scheduler, {pattern} must be Parquet files: {error}") from None
    names = list(frame.columns)
    roles.required_target(names)
    for name, _ in roles.pairs():
        if name not in names:
            raise ValueError(f"{pattern} has no column {quote(name)}. {suggest(name, names)}")
    return frame.drop(columns=list(roles.ignore)).astype(dict.fromkeys(roles.numbers, float))


def _labelled_rows(frame: Any, roles: Roles) -> tuple[Any, int, list[Any]]:
    """Drop the rows that have no label or no weight; return the rest, their number and labels."""
    n_unlabelled = frame[roles.target].isna().sum()
    frame = frame.dropna(subset=[roles.target])
    if roles.weight:
        frame = frame[frame[roles.weight] != 0]
    n_unlabelled, counts = dask.compute(n_unlabelled, frame[roles.target].value_counts())
    if n_unlabelled:
        note(f"Left out {count(int(n_unlabelled), 'row')} without a label.")
    labels = sorted(counts.index[counts > 0].tolist())
    if labels and all(isinstance(label, float) and label.is_integer() for label in labels):
        # pandas reads integers with gaps as floats.
        frame, labels = frame.astype({roles.target: "int64"}), list(map(int, labels))
    return frame, int(counts.sum()), labels
