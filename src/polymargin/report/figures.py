"""The report's pictures, each as an SVG image in a data URL. None holds a user's text."""

import base64
import io
from typing import Any

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from polymargin import plots
from polymargin.datasets.dataset import Dataset
from polymargin.report.calibration import Calibration
from polymargin.report.decisions import RiskCurve
from polymargin.report.evaluation import Evaluation
from polymargin.report.learning import LearningCurve

_BLUE, _RED, _GREY = "#2563a8", "#c2410c", "#8a919c"


def calibration(bins: Calibration) -> str:
    ax = _axes(width=4.6, height=4.2)
    ax.plot([0, 1], [0, 1], "--", color=_GREY, linewidth=1, label="perfect")
    ax.plot(bins.confidence, bins.accuracy, color=_BLUE, linewidth=1, label="this model")
    ax.scatter(bins.confidence, bins.accuracy, 12 + 300 * bins.share, _BLUE, clip_on=False)
    ax.set(xlabel="highest probability", ylabel="share that is right", xlim=(0, 1), ylim=(0, 1))
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_formatter(PercentFormatter(1))
    ax.legend(frameon=False, loc="upper left")
    return _as_url(ax)


def risk_curve(curve: RiskCurve) -> str:
    ax = _axes(width=5.2, height=3.6)
    # The error of the first few rows is mostly chance.
    shares = np.linspace(0.05, 1, 191) - 1e-9
    places = np.unique(np.searchsorted(curve.answered, shares))
    marker = "." if len(places) < 50 else ""
    ax.plot(curve.answered[places], curve.error[places], color=_BLUE, marker=marker, clip_on=False)
    ax.set(xlabel="share of rows answered, surest first", ylabel="error among them")
    ax.set(xlim=(0, 1), ylim=(0, max(1.05 * curve.error[places].max(), 0.01)))
    ax.grid(color="#eceef2")
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_formatter(PercentFormatter(1))
    return _as_url(ax)


def confusion(evaluation: Evaluation) -> str:
    """Every cell of a large confusion matrix, as a dot."""
    ax = _axes(width=5.2, height=5)
    cells, n_classes = evaluation.confusion().tocoo(), len(evaluation.labels)
    totals = np.bincount(evaluation.y, evaluation.weights)[cells.row]
    full_size = max((300 / n_classes) ** 2, 2)
    sizes = full_size * (0.3 + cells.data / np.where(totals > 0, totals, 1))
    colours = np.where(cells.row == cells.col, _BLUE, _RED).tolist()
    ax.scatter(
        cells.col + 1, cells.row + 1, sizes, colours, marker="s", linewidths=0, rasterized=True
    )
    ax.set(xlim=(0, n_classes + 1), ylim=(n_classes + 1, 0), aspect="equal")
    ax.set(xlabel="predicted class, in sorted order", ylabel="true class, in sorted order")
    return _as_url(ax)


def margins(estimator: Any, evaluation: Evaluation, data: Dataset) -> str:
    ax = _axes(width=5.6, height=3.6)
    # As the estimator's own labels: a file spells them as text, and may have others.
    known = data.take(evaluation.known)
    labels = estimator.classes_[evaluation.y[evaluation.known]]
    weights = evaluation.weights[evaluation.known]
    plots.plot_margins(estimator, known.X, labels, weights, ax=ax)
    return _as_url(ax)


def learning_curve(curve: LearningCurve) -> str:
    has_loss = None not in curve.log_loss
    figure = Figure(figsize=(9.6 if has_loss else 5, 3.4), layout="constrained")
    axes = figure.subplots(1, 1 + has_loss, squeeze=False)[0]
    axes[0].plot(curve.rounds, curve.error, color=_BLUE, marker=".")
    axes[0].set(ylabel="error")
    axes[0].yaxis.set_major_formatter(PercentFormatter(1))
    if has_loss:
        axes[1].plot(curve.rounds, curve.log_loss, color=_BLUE, marker=".", label="this file")
        if len(curve.held_out):
            axes[1].plot(*curve.held_out.T, "--", color=_GREY, label="rows held out in training")
        axes[1].set(ylabel="log-loss")
        axes[1].legend(frameon=False)
    for ax in axes:
        ax.set(xlabel="rounds", xlim=(0, None), ylim=(0, None))
        ax.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    return _as_url(axes[0])


def _axes(width: float, height: float) -> Axes:
    return Figure(figsize=(width, height), layout="constrained").add_subplot()


def _as_url(ax: Axes) -> str:
    """The whole figure that `ax` is in."""
    figure: Any = ax.figure
    for each in figure.axes:
        each.spines[["top", "right"]].set_visible(False)
    image = io.BytesIO()
    with rc_context({"svg.hashsalt": "polymargin"}):  # with no date either, a report is repeatable
        figure.savefig(image, format="svg", dpi=150, metadata={"Date": None})
    return "data:image/svg+xml;base64," + base64.b64encode(image.getvalue()).decode()
