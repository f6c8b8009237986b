"""The command `info`."""

from pathlib import Path
from typing import Any

from polymargin.cli.console import show, show_json
from polymargin.cli.description import (
    MOST_NAMES,
    blend_facts,
    columns_by_kind,
    show_columns,
    show_results,
)
from polymargin.estimators.loading import load
from polymargin.tables.spelling import count, listing


def describe(path: Path, as_json: bool) -> None:
    estimator = load(path)
    schema, training = estimator.schema_, getattr(estimator, "training_", {})
    defaults = type(estimator)().get_params()
    parameters = {name: _plain(value) for name, value in estimator.get_params(deep=False).items()}
    facts = {
        "estimator": type(estimator).__name__,
        "loss": parameters["loss"],
        "probabilities": estimator.loss_.is_smooth,
        "iterations": _plain(getattr(estimator, "n_iter_", None)),
        "target": schema.file.target,
        "classes": _plain(estimator.classes_),
        "n_features": schema.n_columns,
        "columns": columns_by_kind(schema),
        "parameters": parameters,
        **blend_facts(estimator),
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
        target = schema.file.target or "labels"
        show(f"Trained on {count(training['rows'], 'row')} to predict {target}")
    show(f"Classes ({len(facts['classes']):,}): {listing(facts['classes'], MOST_NAMES)}")
    show_columns(schema, training.get("left_out", {}))
    show_results(estimator)


def _plain(value: Any) -> Any:
    """A parameter as JSON can hold it."""
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, dict):
        return {str(key): _plain(item) for key, item in value.items()}
    is_json = isinstance(value, bool | int | float | str | None) and value != float("inf")
    return value if is_json else str(value)
