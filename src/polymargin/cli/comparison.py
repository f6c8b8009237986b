"""The command `compare`."""

from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean, median, stdev
from typing import Any

import numpy as np

from polymargin.cli.console import note, show, show_json, show_table
from polymargin.cli.fitting import Experiment
from polymargin.cli.learners import Choice, Learner, parse_setting
from polymargin.datasets.subjects import find_subjects
from polymargin.tables.options import ReadOptions, Roles
from polymargin.tables.spelling import quote
from polymargin.validation import Split

_MAIN_LEARNERS = (Learner.boost, Learner.linear, Learner.kernel)
_MAIN_LOSSES = ("coherence", "logit", "crammer_singer")
_MEASURES = {"error": ".2%", "log_loss": ".4f", "cost": ".4g"}


def candidates(
    learners: Sequence[Learner], losses: Sequence[str], settings: Sequence[str]
) -> list[Choice]:
    """Each learner with each loss. A setting goes to the learners that have that parameter."""
    learners = learners or _MAIN_LEARNERS
    names = {setting: parse_setting(setting)[0] for setting in settings}
    known = {name for learner in learners for name in learner.parameters}
    choices = []
    for learner in dict.fromkeys(learners):
        foreign = known - set(learner.parameters)
        own = [setting for setting, name in names.items() if name not in foreign]
        usual = _MAIN_LOSSES if learner in _MAIN_LEARNERS and "loss" not in names.values() else [""]
        choices += [Choice.parse(learner, loss, own) for loss in dict.fromkeys(losses or usual)]
    return choices


def compare(
    path: str,
    roles: Roles,
    options: ReadOptions,
    choices: Sequence[Choice],
    costs_path: str | None,
    n_folds: int,
    as_json: bool,
) -> None:
    for choice in choices:
        roles = choice.add_roles(roles)
    experiment = Experiment.read(path, roles, options, costs_path)
    for name, reason in experiment.left_out.items():
        note(f"Left out ({reason}): {name}")
    splitter, group = experiment.splitter, roles.group
    found = None if roles.group or roles.time else find_subjects(experiment.data, splitter.y)
    if found and found.is_named:
        splitter, group = replace(splitter, groups=found.groups), found.column
        note(f"{quote(group)} looks like a subject, so each fold holds whole values of it.")
    splits = experiment.usable(splitter.splits(n_folds, seed=0))
    if len(splits) < (2 if group or roles.time else n_folds):
        raise ValueError(
            f"{experiment.data.source} has too few rows for {n_folds} folds. Use --folds."
        )

    results = []
    for number, choice in enumerate(choices, 1):
        loss = choice.parameters.get("loss") or choice.learner.estimator_class().loss
        note(f"[{number}/{len(choices)}] {choice.learner} with {loss}")
        measured = _cross_validate(experiment, choice, splits)
        results.append({"learner": str(choice.learner), "loss": loss, **measured})
    results.sort(key=lambda r: (r["cost"] or 0, r["error"], r["log_loss"] or float("inf")))

    n_rows, totals = len(experiment.data), np.bincount(splitter.y, experiment.data.weights)
    baseline = float(1 - totals.max() / totals.sum())
    if as_json:
        facts = {"rows": n_rows, "folds": len(splits), "group": group, "time": roles.time}
        show_json(facts | {"baseline_error": baseline, "results": results})
        return
    measures = [name for name in _MEASURES if name != "cost" or experiment.costs is not None]
    by = f", split by {quote(group or roles.time)}" if group or roles.time else ""
    show(f"Mean +/- standard deviation over {len(splits)} folds of {n_rows:,} rows{by}")
    show_table(
        ["learner", "loss", *(name.replace("_", "-") for name in measures), "time per fit"],
        (
            [r["learner"], r["loss"], *(_spread(r, m) for m in measures), f"{r['fit_time']:.2f} s"]
            for r in results
        ),
        text_columns=2,
    )
    show(f"Always guessing the commonest class has error {baseline:.2%}.")


def _cross_validate(
    experiment: Experiment, choice: Choice, splits: Sequence[Split]
) -> dict[str, Any]:
    folds = experiment.folds(choice, splits)
    summaries = [experiment.evaluate([fold], experiment.splitter).summary() for fold in folds]
    seconds = [fold.fit_seconds for fold in folds]
    result: dict[str, Any] = {}
    for name in _MEASURES:
        values = [summary[name] for summary in summaries if summary[name] is not None]
        result[name], result[f"{name}_std"] = (
            (fmean(values), stdev(values)) if values else (None, None)
        )
    return result | {"fit_time": median(seconds)}  # the first fit may include compiling


def _spread(result: dict[str, Any], name: str) -> str:
    if result[name] is None:
        return "-"
    return f"{result[name]:{_MEASURES[name]}} +/- {result[f'{name}_std']:{_MEASURES[name]}}"
