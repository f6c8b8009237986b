"""The boosting benchmark's results as Markdown tables and a picture."""

import math
from pathlib import Path
from statistics import geometric_mean, median
from typing import Any

from benchmarks.contestants import CONTESTANTS, OURS
from benchmarks.datasets import UNTUNED

Rows = dict[str, dict[str, Any]]

# Added before taking ratios, so that near-zero figures do not dominate a mean.
_OFFSETS = {"error": 0.001, "log_loss": 0.005}
_MEASURES = ["error", "log_loss", "fit", "predict", "one_row"]


def _table(header: list[str], lines: list[list[str]]) -> None:
    for cells in [header, ["---"] * len(header), *lines]:
        print("|", " | ".join(cells), "|")
    print()


def _has_diverged(row: dict[str, Any], name: str) -> bool:
    """Whether a peer's log-loss is worse than uniform guessing, or 20 times the best peer's."""
    results, offset = row["results"], _OFFSETS["log_loss"]
    best = min(r["log_loss"] for peer, r in results.items() if peer != OURS and "log_loss" in r)
    return results[name]["log_loss"] > min(math.log(row["n_classes"]), 20 * (best + offset))


def _peers(row: dict[str, Any], measure: str) -> dict[str, float]:
    """The peers' figures. A diverged run would flatter our error, so only its times count."""
    return {
        name: result[measure]
        for name, result in row["results"].items()
        if name != OURS and measure in result
        if not (measure in _OFFSETS and _has_diverged(row, name))
    }


def _ratios(rows: Rows, measure: str, peer: str | None) -> list[float]:
    """Our figure over a peer's, for each set; without a `peer`, over each set's best."""
    offset, ratios = _OFFSETS.get(measure, 0), []
    for row in rows.values():
        figures = _peers(row, measure)
        figure = figures.get(peer) if peer else min(figures.values(), default=None)
        if figure is not None:
            ratios.append((row["results"][OURS][measure] + offset) / (figure + offset))
    return ratios


def _summary(ratios: list[float], is_time: bool) -> str:
    if not ratios:
        return ""
    wins, ties = sum(ratio < 1 - 1e-9 for ratio in ratios), sum(abs(r - 1) <= 1e-9 for r in ratios)
    mean, middle = geometric_mean(ratios), median(ratios)
    figures = f"{1 / mean:.1f}x ({1 / middle:.1f}x)" if is_time else f"{mean:.2f} ({middle:.2f})"
    return f"{figures}, {wins}-{ties}-{len(ratios) - wins - ties}"


def _print_means(rows: Rows) -> None:
    lines = [
        [
            peer or "**each set's best**",
            *(_summary(_ratios(rows, m, peer), m not in _OFFSETS) for m in _MEASURES),
        ]
        for peer in [None, *list(CONTESTANTS)[1:]]
        if _ratios(rows, "error", peer)
    ]
    _table(["against", "error", "log-loss", "fit", "predict", "one row"], lines)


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
        seconds = f"{result['fit']:.3g}" if "fit" in result else "-"
        return f"{100 * result['error']:.2f} / {result['log_loss']:.3f} / {seconds}"

    lines = [
        [key, *(cell(row["results"].get(name, {})) for name in names)] for key, row in rows.items()
    ]
    _table(["set", *names], lines)


def _draw(rows: Rows, path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(7.5, 4.2), layout="constrained")
    ax = figure.subplots()
    for peer in (name for name in CONTESTANTS if name != OURS):
        timed = {
            k: r for k, r in rows.items() if peer in _peers(r, "fit").keys() & _peers(r, "error")
        }
        times, errors = ([1 / r for r in _ratios(timed, m, peer)] for m in ("fit", "error"))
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
    print("Our error and log-loss over the peer's, and our speed-up: the geometric mean, the")
    print("median in brackets, then the sets won, tied and lost.\n")
    for label, is_untuned in ("used", False), ("not used", True):
        if chosen := {name: row for name, row in rows.items() if (name in UNTUNED) == is_untuned}:
            print(f"The {len(chosen)} sets that were {label} in choosing the defaults:\n")
            _print_means(chosen)
    print("Where a peer does better:\n")
    _print_losses(rows)
    print("Test error in % / log-loss / seconds to fit:\n")
    _print_all(rows)
    if picture:
        _draw(rows, picture)
