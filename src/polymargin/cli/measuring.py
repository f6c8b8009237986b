"""What `train` measures before its last fit: the error on rows that are new in each sense."""

from dataclasses import replace
from typing import Any

import numpy as np

from polymargin.cli.console import note
from polymargin.cli.fitting import Experiment
from polymargin.cli.learners import Choice
from polymargin.datasets.subjects import find_subjects, find_times
from polymargin.estimators.cross_validation import Fold
from polymargin.validation import Split, Splitter

_N_FOLDS = 5
_MANY_GROUPS = 200  # with fewer, one fold of them would say too little


def fit_folds(experiment: Experiment, choice: Choice, splitter: Splitter, on: str) -> list[Fold]:
    """Hold out a fifth of the rows or, if there are few groups, each fifth in turn."""
    if splitter.groups is not None and splitter.n_units < _MANY_GROUPS:
        splits = splitter.splits(_N_FOLDS, seed=0)
    else:
        held_out = splitter.hold_out(1 / _N_FOLDS, seed=0)
        splits = [Split(np.delete(np.arange(len(splitter.y)), held_out), held_out)]
    if not (splits := experiment.usable(splits)):
        note(f"There are too few rows or groups to measure on {on}.")
        return []
    n_fits = f"{len(splits)} times" if splits[1:] else f"on {len(splits[0].train):,} rows"
    note(f"Fitting {n_fits}, to measure on {on}")
    return experiment.folds(choice, splits)


def harder_tests(experiment: Experiment, choice: Choice, usual: dict[str, Any]) -> dict[str, Any]:
    """Measure on new subjects and on the latest rows, where the table suggests them."""
    data, splitter, results = experiment.data, experiment.splitter, {}
    if data.groups is None and data.times is None and (found := find_subjects(data, splitter.y)):
        by_subject = replace(splitter, groups=found.groups)
        if folds := fit_folds(experiment, choice, by_subject, f"new values of {found.column}"):
            summary = experiment.evaluate(folds, by_subject).summary()
            if found.is_named or _differ(summary, usual):
                results["new_subjects"] = summary | {"column": found.column}
    if data.times is None and (dated := find_times(data)):
        by_time = replace(splitter, groups=None, times=dated[1])
        folds = fit_folds(experiment, choice, by_time, f"the latest rows by {dated[0]}")
        if folds and _differ(summary := experiment.evaluate(folds, by_time).summary(), usual):
            results["latest_rows"] = summary | {"column": dated[0]}
    return results


def _differ(first: dict[str, Any], second: dict[str, Any]) -> bool:
    """Tell whether the intervals of two errors lie apart."""
    lows, highs = zip(first["error_interval"], second["error_interval"], strict=True)
    return max(lows) > min(highs)
