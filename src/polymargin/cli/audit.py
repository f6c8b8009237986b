"""The command `audit`."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import polars as pl

from polymargin.cli.console import announcing_compilation, note
from polymargin.cli.fitting import Experiment
from polymargin.cli.learners import Choice
from polymargin.cli.rows import label_series, with_kept_columns
from polymargin.estimators import auditing
from polymargin.tables.options import ReadOptions, Roles
from polymargin.tables.spelling import count
from polymargin.tables.writing import write_table


def audit(
    path: str,
    roles: Roles,
    options: ReadOptions,
    choice: Choice,
    top: int | None,
    keep: Sequence[str],
    output: Path | None,
    verbatim: bool,
) -> None:
    data = Experiment.read(path, roles, options, costs_path=None).data
    if data.table:
        data.table.locate(keep)  # a misspelt name must cost no fit
    elif keep:
        raise ValueError(f"{data.source} is a LIBSVM file, which has no named columns to keep.")
    note(f"Scoring {count(len(data), 'row')} with models that were not trained on them")
    with announcing_compilation():
        found = auditing.audit(
            data.X, data.labels, choice.build(None), groups=data.groups, time=data.times
        )

    rows = found.rows if top is None else np.argsort(-found.doubt, kind="stable")[:top]
    results = pl.DataFrame(
        {
            "row": data.rows[rows],
            "given": label_series(data.labels).gather(rows),
            "likeliest": label_series(found.likeliest).gather(rows),
            "doubt": found.doubt[rows].round(4),
        }
    )
    if data.table:
        results = with_kept_columns(results, data.table.take(rows), keep)
    write_table([results], output, verbatim)
    advice = "" if top else " Use --top for the next most doubtful."
    note(f"Probably mislabelled: {len(found.rows):,} of {count(len(data), 'row')}.{advice}")
