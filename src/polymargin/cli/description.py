"""What several commands need to know and say about a model: its columns and its results."""

from pathlib import Path
from typing import Any

import polymargin
from polymargin.cli.console import show
from polymargin.tables.recipe import Recipe
from polymargin.tables.spelling import count, listing

_KINDS = {"number": "numbers", "category": "categories", "date": "dates"}
MOST_NAMES = 60


def open_model(path: Path) -> tuple[Any, Recipe]:
    """A saved estimator, and how files are to be read for it."""
    estimator = polymargin.load(path)
    return estimator, Recipe.of_model(estimator.schema_, estimator.metadata_.get("reading", {}))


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
            show(f"{kind.capitalize()} ({len(names):,}): {listing(names, MOST_NAMES)}")
    for reason in dict.fromkeys(left_out.values()):
        names = [name for name in left_out if left_out[name] == reason]
        show(f"Left out ({reason}): {listing(names, MOST_NAMES)}")


def headline(summary: dict[str, Any]) -> str:
    """The result of `Evaluation.summary` in a line."""
    parts = [f"error {summary['error']:.2%}"]
    if summary["log_loss"] is not None:
        parts.append(f"log-loss {summary['log_loss']:.4f}")
    if summary["cost"] is not None:
        parts.append(f"mean cost {summary['cost']:.4g}")
    rows = count(summary["rows"], "weighted row" if summary["weighted"] else "row")
    return f"{', '.join(parts)} on {rows}"
