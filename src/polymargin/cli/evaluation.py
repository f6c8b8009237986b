"""The command `evaluate`."""

from dataclasses import asdict
from pathlib import Path

from polymargin.cli.console import announcing_compilation, note, show, show_json, show_table
from polymargin.cli.description import headline
from polymargin.datasets.drift import Drift
from polymargin.datasets.scoring import read_labelled_file
from polymargin.estimators.loading import load
from polymargin.report.evaluation import Evaluation, percent
from polymargin.tables.options import ReadOptions, Roles


def evaluate(
    model: Path, path: str, roles: Roles, options: ReadOptions, report: Path | None, as_json: bool
) -> None:
    estimator = load(model)
    classes = [str(label) for label in estimator.classes_]
    data = read_labelled_file(path, estimator.schema_, options, classes, roles)
    drift = Drift(estimator.schema_, estimator.profile_, options)
    drift.add(data.X.matrix, data.table)
    drift.note()
    with announcing_compilation():
        evaluation = Evaluation.of(estimator, data)
        if report:
            from polymargin.report.page import write_report

            write_report(report, evaluation, estimator, data, model.name)
            note(f"Wrote {report}")

    results = evaluation.per_class()
    if as_json:
        show_json(evaluation.summary() | {"classes": [asdict(result) for result in results]})
        return
    show(headline(evaluation.summary()).capitalize())
    show()
    show_table(
        ["class", "rows", "recall", "precision"],
        ([r.label, f"{r.rows:,}", percent(r.recall), percent(r.precision)] for r in results),
    )
