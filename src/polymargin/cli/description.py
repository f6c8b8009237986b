"""The command `info`, and the wording of models and results that other commands share."""

from pathlib import Path
from typing import Any

import polymargin
from polymargin.cli.console import show, show_json
from polymargin.tables.recipe import Recipe
from polymargin.tables.spelling import count, listing

_KINDS = {"number": "numbers", "category": "categories", "date": "dates"}
_MOST_NAMES = 60


def open_model(path: Path) -> tuple[Any, Recipe]:
    """A saved estimator, and how files are to be read for it."""
    estimator = polymargin.load(path)
    return estimator, Recipe.of_model(estimator.schema_, estimator.metadata_.get("reading", {}))


def describe(path: Path, as_json: bool) -> None:
    estimator, recipe = open_model(path)
    training = estimator.metadata_.get("training", {})
    defaults = type(estimator)().get_params()
    parameters = {name: _plain(value) for name, value in estimator.get_params(deep=False).items()}
    facts = {
        "estimator": type(estimator).__name__,
        "loss": parameters["loss"],
        "probabilities": estimator.loss_.is_smooth,
        "iterations": _plain(getattr(estimator, "n_iter_", None)),
        "target": recipe.target,
        "classes": _plain(estimator.classes_),
        "n_features": recipe.n_features,
        "columns": columns_by_kind(recipe),
        "parameters": parameters,
        **training,
    }
    if as_json:
        show_json(facts)
        return
    iterations = f", {count(facts['iterations'], 'iteration')}" if facts["iterations"] else ""
    show(f"{facts['estimator']} with the loss {facts['loss']}{iterations}")
    changed = [f"{name}={value}" for name, value in parameters.items() if value != defaults[name]]
    show(f"Settings: {', '.join(changed) or 'the defaults'}")
    if training:
        show(f"Trained on {count(training['rows'], 'row')} to predict {recipe.target or 'labels'}")
    show(f"Classes ({len(facts['classes']):,}): {listing(facts['classes'], _MOST_NAMES)}")
    show_columns(recipe, training.get("left_out", {}))
    if training.get("held_out"):
        show(f"Held-out {headline(training['held_out'])}")


def _plain(value: Any) -> Any:
    """A parameter as JSON can hold it."""
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, dict):
        return {str(key): _plain(item) for key, item in value.items()}
    is_json = isinstance(value, bool | int | float | str | None) and value != float("inf")
    return value if is_json else str(value)


def columns_by_kind(recipe: Recipe) -> dict[str, list[str]]:
    return {
        plural: [column.name for column in recipe.columns or () if column.kind == kind]
        for kind, plural in _KINDS.items()
    }


def show_columns(recipe: Recipe, left_out: dict[str, str]) -> None:
    if recipe.columns is None:
        show(f"Numbers ({recipe.n_features:,}): features without names")
    for kind, names in columns_by_kind(recipe).items():
        if names:
            show(f"{kind.capitalize()} ({len(names):,}): {listing(names, _MOST_NAMES)}")
    for reason in dict.fromkeys(left_out.values()):
        names = [name for name in left_out if left_out[name] == reason]
        show(f"Left out ({reason}): {listing(names, _MOST_NAMES)}")


def headline(summary: dict[str, Any]) -> str:
    """The result of `Evaluation.summary` in a line."""
    parts = [f"error {summary['error']:.2%}"]
    if summary["log_loss"] is not None:
        parts.append(f"log-loss {summary['log_loss']:.4f}")
    if summary["cost"] is not None:
        parts.append(f"mean cost {summary['cost']:.4g}")
    rows = count(summary["rows"], "weighted row" if summary["weighted"] else "row")
    return f"{', '.join(parts)} on {rows}"
