"""The command `train` with --scheduler: Parquet files that only the workers read."""

import time
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

from polymargin.cli.console import note
from polymargin.cli.fitting import fit_showing_progress
from polymargin.cli.learners import Choice, Learner
from polymargin.cli.outputs import check_output
from polymargin.cli.training import finish, show_reading
from polymargin.datasets.costs import read_costs
from polymargin.datasets.scoring import read_labelled_file
from polymargin.datasets.training import REASONS, file_notes
from polymargin.extras import needs_extra
from polymargin.features import Schema
from polymargin.features.cells import Origin
from polymargin.report.evaluation import Evaluation
from polymargin.tables.options import ReadOptions, Roles
from polymargin.tables.spelling import count, quote, suggest

with needs_extra("dask"):
    import dask
    import dask.dataframe as dd
    from distributed import Client
    from fsspec.core import get_fs_token_paths

    from polymargin.dask import DaskLinearMarginClassifier, DaskMarginBoostClassifier
    from polymargin.dask.base import Read
    from polymargin.dask.partitions import Partitions
    from polymargin.dask.team import Team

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
    roles = choice.add_roles(roles)
    frame = _open(pattern, roles, output)
    with Client(scheduler):
        frame, n_rows, labels = _labelled_rows(frame, roles, options)
        classes = [str(label) for label in labels]
        costs = read_costs(costs_path, classes, options) if costs_path else None
        estimator = _ESTIMATORS[choice.learner](**choice.build(costs).get_params())
        X = frame.drop(columns=[name for name in (roles.target, roles.weight, roles.group) if name])
        y, weights = frame[roles.target], frame[roles.weight] if roles.weight else None
        schema = _learn_schema(X, y, roles, Origin(pattern, options, is_typed=False))
        left_out = {name: REASONS[role] for name, role in roles.pairs() if role in REASONS}
        left_out |= schema.unused
        notes = replace(file_notes(roles, options), left_out=tuple(left_out))
        schema = replace(schema.select(schema.used), file=notes)
        # Read now, so that a fault in it costs no fit.
        test = read_labelled_file(test_path, schema, options, classes) if test_path else None
        if not as_json:
            show_reading(n_rows, classes, schema, left_out)
        extra: dict[str, Any] = {"checkpoint": checkpoint} if checkpoint else {}
        units = {"groups": roles.group, "time": roles.time}
        extra |= {key: frame[name] for key, name in units.items() if name}
        note(f"Fitting on all {n_rows:,} rows")
        start = time.perf_counter()
        fit_showing_progress(estimator, Read(X[schema.names], schema), y, weights, **extra)
        note(f"Fitted in {time.perf_counter() - start:.1f} s")

    model = estimator.to_local()
    evaluation = None if test is None else Evaluation.of(model, test)
    finish(model, n_rows, left_out, evaluation, "test", {}, output, as_json)


def _learn_schema(X: Any, y: Any, roles: Roles, origin: Origin) -> Schema:
    with closing(Team()) as team:
        rows = Partitions.read(team, X, y, None)
        schema = rows.learn_schema(roles.categories, roles.text, origin=origin)[0]
    if not schema.used:
        raise ValueError(f"{origin.source} has no columns to learn from.")
    numbers = {position for position, name in enumerate(X.columns) if name in roles.numbers}
    return replace(
        schema, encoders={at: e for at, e in schema.encoders.items() if at not in numbers}
    )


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
    return frame.drop(columns=list(roles.ignore))


def _labelled_rows(frame: Any, roles: Roles, options: ReadOptions) -> tuple[Any, int, list[Any]]:
    """Drop the rows that have no label or no weight; return the rest, their number and labels."""
    blanks = ["", *(text.strip().lower() for text in options.missing)]
    spelled = frame[roles.target].astype("string").str.strip().str.lower()
    has_no_label = spelled.isna() | spelled.isin(blanks)
    n_unlabelled, frame = has_no_label.sum(), frame[~has_no_label]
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
