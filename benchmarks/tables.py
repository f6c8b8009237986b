"""The boosting benchmark's results as Markdown tables and a picture."""

import math
from pathlib import Path
from statistics import geometric_mean
from typing import Any

from benchmarks.contestants import CONTESTANTS, OURS

Rows = dict[str, dict[str, Any]]

# Added before taking ratios, so that near-zero figures do not dominate a mean.
_OFFSETS = {"error": 0.001, "log_loss": 0.005}
_MEASURES = ["error", "log_loss", "fit", "predict", "one_row"]


def _table(header: list[str], lines: list[list[str]]) -> None:
    for cells in [header, ["---"] * len(header), *lines]:
        print("|", " | ".join(cells), "|")
    print()


def _peers(row: dict[str, Any], measure: str) -> dict[str, float]:
    results = row["results"].items()
    return {name: result[measure] for name, result in results if name != OURS and measure in result}


def _ratios(rows: Rows, measure: str, peer: str | None) -> list[float]:
    """Our figure over a peer's, for each set; without a `peer`, over each set's best."""
    offset, ratios = _OFFSETS.get(measure, 0), []
    for row in rows.values():
        figures = _peers(row, measure)
        figure = figures.get(peer) if peer else min(figures.values(), default=None)
        if figure is not None:
            ratios.append((row["results"][OURS][measure] + offset) / (figure + offset))
    return ratios


def _print_means(rows: Rows) -> None:
    lines = []
    for peer in [None, *CONTESTANTS.keys() - {OURS}]:
        if n_sets := len(_ratios(rows, "error", peer)):
            error, log_loss, *times = (geometric_mean(_ratios(rows, m, peer)) for m in _MEASURES)
            figures = f"{error:.2f}", f"{log_loss:.2f}", *(f"{1 / time:.1f}x" for time in times)
            lines.append([peer or "**each set's best**", str(n_sets), *figures])
    header = ["against", "sets", "error", "log-loss", "fit", "predict", "one row"]
    _table(header, sorted(lines))


def _print_races(rows: Rows) -> None:
    for label, is_many in ("10 or more classes", True), ("fewer classes", False):
        races = {
            name: row["race"]
            for name, row in rows.items()
            if "race" in row and (row["n_classes"] >= 10) == is_many
        }
        if won := [race["peer"] / race["ours"] for race in races.values() if race["ours"]]:
            never = [name for name, race in races.items() if not race["ours"]]
            print(
                f"- With {label}, the better of LightGBM's and XGBoost's errors is reached "
                f"{geometric_mean(won):.1f}x sooner (least {min(won):.1f}x, {len(won)} sets"
                + (f"; not reached on {', '.join(never)})." if never else ").")
            )
    print()


def _print_losses(rows: Rows) -> None:
    lines = []
    for name, row in rows.items():
        cells = []
        for measure in _MEASURES:
            ours, figures = row["results"][OURS][measure], _peers(row, measure)
            peer = min(figures, key=figures.__getitem__, default=None)
            if peer is None or figures[peer] >= ours:
                cells.append("")
            elif measure == "error":
                spread = math.sqrt(
                    max(figures[peer], 1 / row["n_test"]) * (1 - figures[peer]) / row["n_test"]
                )
                cells.append(f"{peer}, by {(ours - figures[peer]) / spread:.1f} s.e.")
            else:
                cells.append(f"{peer}, {ours / figures[peer]:.2f}x")
        if any(cells):
            lines.append([name, *cells])
    _table(
        [
            "set",
            "lower error",
            "lower log-loss",
            "faster fit",
            "faster predict",
            "faster on one row",
        ],
        lines,
    )


def _print_all(rows: Rows) -> None:
    names = [name for name in CONTESTANTS if any(name in row["results"] for row in rows.values())]

    def cell(result: dict[str, Any]) -> str:
        if "error" not in result:
            return result.get("skipped", "")
        return f"{100 * result['error']:.2f} / {result['log_loss']:.3f} / {result['fit']:.3g}"

    lines = [
        [key, *(cell(row["results"].get(name, {})) for name in names)] for key, row in rows.items()
    ]
    _table(["set", *names], lines)


def _draw(rows: Rows, path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(7.5, 4.2), layout="constrained")
    ax = figure.subplots()
    for peer in (name for name in CONTESTANTS if name != OURS):
        times, errors = ([1 / r for r in _ratios(rows, m, peer)] for m in ("fit", "error"))
        if times:
            dots = ax.scatter(times, errors, s=12, alpha=0.45, linewidths=0)
            mean = geometric_mean(times), geometric_mean(errors)
            ax.scatter(
                *mean, s=110, c=dots.get_facecolor()[:, :3], ec="black", label=peer, zorder=3
            )
    ax.scatter(1, 1, marker="*", s=260, c="black", label=OURS, zorder=3)
    ax.axhline(1, color="grey", linewidth=0.6)
    ax.axvline(1, color="grey", linewidth=0.6)
    ax.set(xscale="log", yscale="log", title="Small dots are data sets; large ones are means")
    ax.set(xlabel="fit time, relative to polymargin", ylabel="test error, relative to polymargin")
    ax.legend(fontsize=8, labelspacing=0.9)
    figure.savefig(path, dpi=110)


def print_tables(rows: Rows, picture: Path | None) -> None:
    """Print the means, every figure in which a peer wins, and all errors, losses and fit times."""
    print("Geometric means: our error and log-loss over the peer's, and our speed-up.\n")
    _print_means(rows)
    _print_races(rows)
    print("Where a peer does better:\n")
    _print_losses(rows)
    print("Test error in % / log-loss / seconds to fit:\n")
    _print_all(rows)
    if picture:
        _draw(rows, picture)
