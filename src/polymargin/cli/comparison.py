"""The command `compare`."""

import time
from collections.abc import Sequence
from statistics import fmean, median, stdev
from typing import Any

import numpy as np

from polymargin.cli.console import note, show, show_json, show_table
from polymargin.cli.fitting import assign_folds, fit, read_problem, split
from polymargin.cli.learners import Choice, Learner, parse_setting
from polymargin.report.evaluation import Evaluation
from polymargin.tables.dataset import Dataset
from polymargin.tables.options import ReadOptions, Roles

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
    file, costs = read_problem(path, roles, options, costs_path)
    for name, reason in file.left_out.items():
        note(f"Left out ({reason}): {name}")
    folds = assign_folds(file.data.labels, n_folds)
    if folds.max() < n_folds - 1:
        raise ValueError(f"{file.data.source} has too few rows for {n_folds} folds. Use --folds.")

    results = []
    for number, choice in enumerate(choices, 1):
        loss = choice.parameters.get("loss") or choice.learner.estimator_class().loss
        note(f"[{number}/{len(choices)}] {choice.learner} with {loss}")
        measured = _cross_validate(choice, file.data, costs, folds)
        results.append({"learner": str(choice.learner), "loss": loss, **measured})
    results.sort(key=lambda r: (r["cost"] or 0, r["error"], r["log_loss"] or float("inf")))

    if as_json:
        show_json({"rows": len(file.data), "folds": n_folds, "results": results})
        return
    measures = [name for name in _MEASURES if name != "cost" or costs is not None]
    show(f"Mean +/- standard deviation over {n_folds} folds of {len(file.data):,} rows")
    show_table(
        ["learner", "loss", *(name.replace("_", "-") for name in measures), "time per fit"],
        (
            [r["learner"], r["loss"], *(_spread(r, m) for m in measures), f"{r['fit_time']:.2f} s"]
            for r in results
        ),
        text_columns=2,
    )


def _cross_validate(
    choice: Choice, data: Dataset, costs: np.ndarray | None, folds: np.ndarray
) -> dict[str, Any]:
    summaries, seconds = [], []
    for fold in range(folds.max() + 1):
        rest, held_out = split(data, folds == fold)
        start = time.perf_counter()
        estimator = fit(choice, rest, costs, progress=False)
        seconds.append(time.perf_counter() - start)
        summaries.append(Evaluation.of(estimator, held_out).summary())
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
