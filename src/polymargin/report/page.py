"""The report: one HTML file that needs no network and runs no script."""

from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from typing import Any

import numpy as np

from polymargin.datasets.dataset import Dataset
from polymargin.extras import needs_extra
from polymargin.features.encoder import Encoder
from polymargin.report import decisions
from polymargin.report.calibration import calibrate
from polymargin.report.confusion import confused_pairs, confusion_table
from polymargin.report.evaluation import Evaluation, percent
from polymargin.report.importance import Importance, leading_columns
from polymargin.report.learning import learning_curve
from polymargin.storage import replacing
from polymargin.theory import diagnose
from polymargin.version import VERSION

with needs_extra("report"):
    import jinja2
    import matplotlib  # noqa: F401  (first here, so that its absence names this extra)

from polymargin.report import figures

_WORST_ROWS = 20
_COLUMNS_PER_ROW = 4


@dataclass(frozen=True)
class _WorstRow:
    row: int
    label: str
    predicted: str
    margin: float | None  # None for a label that the model does not have
    probability: float | None
    values: list[str]


def write_report(
    path: Path, evaluation: Evaluation, estimator: Any, data: Dataset, model_name: str
) -> None:
    known = evaluation.known
    diagnostics = diagnose(evaluation.scores[known], evaluation.y[known])
    weights = evaluation.weights[known]
    margins = np.full(len(data), -np.inf)
    margins[known] = diagnostics.margins
    calibration = calibrate(evaluation)
    importance = leading_columns(estimator, evaluation, data.X)
    readable = [c for c in importance if _is_readable(estimator.schema_.encoder(c.position))]
    shown = readable[:_COLUMNS_PER_ROW] if data.table else []
    table = confusion_table(evaluation)
    risk = decisions.risk_curve(estimator, evaluation)
    curve = learning_curve(estimator, evaluation, data)

    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined)
    environment.filters["percent"] = percent
    page = environment.from_string(_resource("page.html")).render(
        style=_resource("page.css"),
        version=VERSION,
        model_name=model_name,
        data_name=Path(data.source).name,
        estimator=type(estimator).__name__,
        loss=estimator.loss,
        summary=evaluation.summary(),
        commonest=evaluation.labels[evaluation.commonest],
        tops=decisions.top_accuracies(estimator, evaluation),
        risk_points=risk.points(),
        risk_figure=figures.risk_curve(risk),
        abstentions=decisions.abstentions(estimator, evaluation),
        sets=decisions.prediction_sets(estimator, evaluation),
        members=getattr(estimator, "members_", None),
        out_of_fold=getattr(estimator, "out_of_fold_", None),
        holds_rows=getattr(estimator.model_, "holds_rows", False),
        unknown_labels=evaluation.labels[len(estimator.classes_) :],
        classes=sorted(evaluation.per_class(), key=lambda c: 2 if c.recall is None else c.recall),
        confusion=table,
        confusion_figure=None if table.is_complete else figures.confusion(evaluation),
        pairs=confused_pairs(evaluation),
        calibration=calibration,
        calibration_figure=calibration and figures.calibration(calibration),
        rates=diagnostics.rates(weights) if weights.any() else None,
        margin_figure=figures.margins(estimator, evaluation, data) if weights.any() else None,
        learning_figure=curve and figures.learning_curve(curve),
        importance=importance,
        shown_columns=shown,
        worst_rows=_worst_rows(evaluation, data, margins, shown),
    )
    with replacing(path) as file:
        file.write(page.encode(errors="replace"))


def _is_readable(encoder: Encoder) -> bool:
    """Tell whether a column's cells are text in every format, which lists and durations are not."""
    return not (encoder.kind == "embedding" or getattr(encoder, "is_seconds", False))


def _resource(name: str) -> str:
    return files(__package__).joinpath(name).read_text("utf-8")


def _worst_rows(
    evaluation: Evaluation, data: Dataset, margins: np.ndarray, columns: list[Importance]
) -> list[_WorstRow]:
    wrong = np.flatnonzero((evaluation.predicted != evaluation.y) & (evaluation.weights > 0))
    probabilities = evaluation.probabilities
    rows = []
    for at in wrong[np.argsort(margins[wrong], kind="stable")[:_WORST_ROWS]].tolist():
        y, known = evaluation.y[at], np.isfinite(margins[at])
        rows.append(
            _WorstRow(
                row=data.rows[at],
                label=evaluation.labels[y],
                predicted=evaluation.labels[evaluation.predicted[at]],
                margin=margins[at] if known else None,
                probability=probabilities[at, y] if known and probabilities is not None else None,
                values=[data.written(column.name, np.array([at]))[0] or "-" for column in columns],
            )
        )
    return rows
