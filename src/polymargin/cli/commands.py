"""The commands' arguments and help. Each imports its work only when it runs, to start quickly."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from polymargin.cli.console import note, show
from polymargin.cli.learners import Choice, Learner
from polymargin.cli.options import (
    Costs,
    Data,
    Ignore,
    Json,
    Keep,
    Model,
    Output,
    Settings,
    Target,
    Verbatim,
    Weight,
    column_roles,
    read_options,
    share,
    with_groups,
)
from polymargin.cli.outputs import check_output, default_model_path
from polymargin.tables.options import ReadOptions, Roles
from polymargin.version import VERSION


def _example(arguments: str) -> str:
    return f"\b\nExample:\n  polymargin {arguments}"  # \b keeps the line unwrapped


app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["--help", "-h"], "max_content_width": 100},
    epilog=_example("train penguins.csv --target species"),
)


def _show_version(wanted: bool) -> None:
    if wanted:
        show(f"polymargin {VERSION}")
        raise typer.Exit


@app.callback()
def _polymargin(
    version: Annotated[
        bool, Option("--version", callback=_show_version, help="Print the version.")
    ] = False,
) -> None:
    """Learn from a labelled table to classify rows, with honest probabilities."""


@app.command(epilog=_example("train penguins.csv --target species -o penguins.polymargin"))
@with_groups(roles=column_roles, options=read_options)
def train(
    data: Data,
    roles: Roles,
    output: Annotated[
        Path | None,
        Option(
            "--output", "-o", metavar="MODEL", help="The model file; named after DATA if unset."
        ),
    ] = None,
    learner: Annotated[Learner, Option(help="The kind of model.")] = Learner.boost,
    loss: Annotated[
        str | None, Option(metavar="NAME", help="The loss, such as logit or crammer_singer.")
    ] = None,
    settings: Settings = None,
    costs: Costs = None,
    test: Annotated[
        str | None, Option(metavar="FILE", help="Measure on this file instead of held-out rows.")
    ] = None,
    holdout: Annotated[
        bool, Option(help="Without --test, first fit on four fifths and measure on the rest.")
    ] = True,
    scheduler: Annotated[
        str | None,
        Option(metavar="ADDRESS", help="Train on a Dask cluster; DATA is like 'parts/*.parquet'."),
    ] = None,
    checkpoint: Annotated[
        Path | None,
        Option(metavar="FILE", help="With --scheduler, save progress here and resume from it."),
    ] = None,
    as_json: Json = False,
    *,
    options: ReadOptions,
) -> None:
    """Fit a model on all rows, save it, and measure it on rows that it has not seen."""
    output = output or default_model_path(data)
    check_output(output, data, test, costs)
    from polymargin.cli import training

    choice = Choice.parse(learner, loss, settings or [])
    if scheduler:
        from polymargin.cli import cluster

        cluster.train(
            scheduler, checkpoint, data, roles, options, choice, costs, test, output, as_json
        )
    elif checkpoint:
        raise ValueError("--checkpoint needs --scheduler.")
    else:
        training.train(data, roles, options, choice, costs, test, holdout, output, as_json)


@app.command(epilog=_example("predict penguins.polymargin new.csv --proba --keep id"))
@with_groups(options=read_options)
def predict(
    model: Model,
    data: Data,
    proba: Annotated[
        bool, Option("--proba", help="Add the probability of each class, as p_<class>.")
    ] = False,
    top: Annotated[
        int | None, Option(min=1, metavar="K", help="Add the best K classes, as top_1 and so on.")
    ] = None,
    coverage: Annotated[
        float | None, share("P", "Add a set of classes that is right for this share of rows.")
    ] = None,
    max_error: Annotated[
        float | None, share("E", "Mark as confident the rows that can be answered at this error.")
    ] = None,
    output: Output = None,
    keep: Keep = None,
    ignore: Ignore = None,
    verbatim: Verbatim = False,
    *,
    options: ReadOptions,
) -> None:
    """Write the predicted class of each row, in order, as CSV on standard output."""
    check_output(output, model, data)
    from polymargin.cli import prediction

    wanted = prediction.Wanted(proba, top, coverage, max_error)
    prediction.predict(model, data, options, keep or [], ignore or [], wanted, output, verbatim)


@app.command(epilog=_example("explain penguins.polymargin new.csv --keep id"))
@with_groups(options=read_options)
def explain(
    model: Model,
    data: Data,
    top: Annotated[int, Option(min=1, metavar="K", help="The most reasons for a row.")] = 3,
    output: Output = None,
    keep: Keep = None,
    ignore: Ignore = None,
    verbatim: Verbatim = False,
    *,
    options: ReadOptions,
) -> None:
    """Write each row's predicted class and the leading reasons for it, as CSV."""
    check_output(output, model, data)
    from polymargin.cli import explanation

    explanation.explain(model, data, options, keep or [], ignore or [], top, output, verbatim)


@app.command(epilog=_example("audit penguins.csv --target species --keep island"))
@with_groups(roles=column_roles, options=read_options)
def audit(
    data: Data,
    roles: Roles,
    top: Annotated[
        int | None, Option(min=1, metavar="N", help="List the N most doubtful rows instead.")
    ] = None,
    learner: Annotated[Learner, Option(help="The kind of model that judges.")] = Learner.boost,
    settings: Settings = None,
    output: Output = None,
    keep: Keep = None,
    verbatim: Verbatim = False,
    *,
    options: ReadOptions,
) -> None:
    """List the rows that are probably mislabelled, worst first, with the likeliest label."""
    check_output(output, data)
    from polymargin.cli.audit import audit

    choice = Choice.parse(learner, None, settings or [])
    audit(data, roles, options, choice, top, keep or [], output, verbatim)


@app.command(epilog=_example("evaluate penguins.polymargin test.csv --report report.html"))
@with_groups(options=read_options)
def evaluate(
    model: Model,
    data: Data,
    target: Target = None,
    weight: Weight = None,
    ignore: Ignore = None,
    report: Annotated[
        Path | None, Option(metavar="FILE.html", help="Also write a report for the browser.")
    ] = None,
    as_json: Json = False,
    *,
    options: ReadOptions,
) -> None:
    """Measure a model on labelled rows, overall and for each class."""
    check_output(report, model, data)
    from polymargin.cli import evaluation

    evaluation.evaluate(model, data, Roles(target, weight, ignore or ()), options, report, as_json)


@app.command(epilog=_example("compare penguins.csv --target species --learner linear"))
@with_groups(roles=column_roles, options=read_options)
def compare(
    data: Data,
    roles: Roles,
    learner: Annotated[
        list[Learner] | None,
        Option(help="A learner to try. Can be repeated.", show_default="boost, linear, kernel"),
    ] = None,
    loss: Annotated[
        list[str] | None,
        Option(
            metavar="NAME",
            help="A loss to try with each learner. Can be repeated.",
            show_default="coherence, logit, crammer_singer",
        ),
    ] = None,
    settings: Settings = None,
    costs: Costs = None,
    folds: Annotated[int, Option(min=2, max=100, help="The number of folds.")] = 5,
    as_json: Json = False,
    *,
    options: ReadOptions,
) -> None:
    """Cross-validate learners and losses, and list them from best to worst."""
    from polymargin.cli import comparison

    choices = comparison.candidates(learner or [], loss or [], settings or [])
    comparison.compare(data, roles, options, choices, costs, folds, as_json)


@app.command("info", epilog=_example("info penguins.polymargin"))
def describe(model: Model, as_json: Json = False) -> None:
    """Describe a model: its learner, classes, columns and held-out results."""
    from polymargin.cli import info

    info.describe(model, as_json)


@app.command(epilog=_example("export penguins.polymargin -o penguins.onnx"))
def export(
    model: Model,
    output: Annotated[Path, Option("--output", "-o", metavar="FILE.onnx", help="The ONNX file.")],
) -> None:
    """Write a model as ONNX, to predict without Python."""
    check_output(output, model)
    from polymargin.estimators.loading import load
    from polymargin.export import to_onnx
    from polymargin.storage import replacing

    graph = to_onnx(load(model))
    with replacing(output) as file:
        file.write(graph.SerializeToString())
    note(f"Wrote {output}")
