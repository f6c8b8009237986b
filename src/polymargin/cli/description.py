"""What several commands say about a model: its columns and its results."""

from typing import Any

from polymargin.cli.console import show
from polymargin.features import Schema
from polymargin.tables.spelling import count, listing, quote

MOST_NAMES = 60

_KINDS = {
    "number": "numbers",
    "category": "categories",
    "date": "dates",
    "text": "text",
    "embedding": "embeddings",
}
_MEASURED_ON = {"rows": "Held-out", "groups": "New-group", "time": "Latest-row", "test": "Test"}


def columns_by_kind(schema: Schema) -> dict[str, list[str]]:
    positions = range(schema.n_columns if schema.names or schema.encoders else 0)
    return {
        plural: [schema.name(at) for at in positions if schema.encoder(at).kind == kind]
        for kind, plural in _KINDS.items()
    }


def show_columns(schema: Schema, left_out: dict[str, str]) -> None:
    if not (schema.names or schema.encoders):
        show(f"Numbers ({schema.n_columns:,}): features without names")
    for kind, names in columns_by_kind(schema).items():
        if names:
            show(f"{kind.capitalize()} ({len(names):,}): {listing(names, MOST_NAMES)}")
    left_out = left_out | schema.unused
    for reason in dict.fromkeys(left_out.values()):
        names = [name for name in left_out if left_out[name] == reason]
        show(f"Left out ({reason}): {listing(names, MOST_NAMES)}")


def show_results(estimator: Any) -> None:
    """Print what `train` measured, and what the model file gives away."""
    training = getattr(estimator, "training_", {})
    if training.get("held_out"):
        on = _MEASURED_ON.get(training.get("measured_on", ""), "Measured")
        show(f"{on} {headline(training['held_out'])}")
    for key, rows, flag in (
        ("new_subjects", "new values of", "--group"),
        ("latest_rows", "the latest rows by", "--time"),
    ):
        if summary := training.get(key):
            name = quote(summary["column"])
            show(f"On {rows} {name}: {headline(summary)}")
            show(f"  If that is what the model will meet, train with {flag} {name}.")
    show_members(estimator)
    if getattr(estimator, "rank_", 0) or getattr(estimator.model_, "holds_rows", False):
        show("The model file holds training rows. Share it as you would share the data.")


def blend_facts(estimator: Any) -> dict[str, Any]:
    """A blend's members and out-of-fold results; nothing for another model."""
    if not hasattr(estimator, "members_"):
        return {}
    results = {"members": estimator.members_, "out_of_fold": estimator.out_of_fold_}
    return results | {"holds_training_rows": estimator.model_.holds_rows}


def show_members(estimator: Any) -> None:
    if not (facts := blend_facts(estimator)):
        return
    if not facts["members"]:
        show("The rows were too few to weigh members, so the blend is boosted trees alone.")
        return
    show(f"{'Members, out of fold':<32}{'weight':>7}{'error':>9}{'log-loss':>10}{'rows':>9}")
    for result in [*sorted(facts["members"], key=lambda r: -r["weight"]), facts["out_of_fold"]]:
        log_loss = "-" if result["log_loss"] is None else f"{result['log_loss']:.4f}"
        figures = f"{result['weight']:7.0%}{result['error']:9.2%}{log_loss:>10}{result['rows']:9,}"
        show(f"  {result['name']:<30}{figures}")


def headline(summary: dict[str, Any]) -> str:
    """The result of `Evaluation.summary` in a line."""
    parts = [f"error {summary['error']:.2%}"]
    if "error_interval" in summary:  # which a file of format 1 lacks
        low, high = summary["error_interval"]
        guessing = f"always guessing the commonest class {summary['baseline_error']:.2%}"
        parts[0] += f" (95% interval {low:.2%} to {high:.2%}; {guessing})"
    if summary["log_loss"] is not None:
        parts.append(f"log-loss {summary['log_loss']:.4f}")
    if summary["cost"] is not None:
        parts.append(f"mean cost {summary['cost']:.4g}")
    rows = count(summary["rows"], "weighted row" if summary["weighted"] else "row")
    return f"{', '.join(parts)} on {rows}"
