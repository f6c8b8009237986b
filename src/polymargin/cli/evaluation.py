"""The command `evaluate`."""

from dataclasses import asdict, replace
from pathlib import Path

from polymargin.cli.console import announcing_compilation, note, show, show_json, show_table
from polymargin.cli.description import headline, open_model
from polymargin.report.evaluation import Evaluation, percent
from polymargin.tables.options import ReadOptions, Roles
from polymargin.tables.rereading import read_labelled_file


def evaluate(
    model: Path, path: str, roles: Roles, options: ReadOptions, report: Path | None, as_json: bool
) -> None:
    estimator, recipe = open_model(model)
    recipe = replace(recipe, target=roles.target or recipe.target, weight=roles.weight)
    classes = [str(label) for label in estimator.classes_]
    data = read_labelled_file(path, recipe, options, classes, roles.ignore)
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
