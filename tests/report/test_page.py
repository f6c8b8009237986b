import base64
import html
import re
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
import scipy.sparse as sp
from sklearn.metrics import confusion_matrix, top_k_accuracy_score

from polymargin import (
    AutoMarginClassifier,
    GentleBoostClassifier,
    KernelMarginClassifier,
    LinearMarginClassifier,
    MarginBoostClassifier,
)
from polymargin.datasets.dataset import Dataset
from polymargin.features import Encoded, Schema
from polymargin.report.calibration import calibrate
from polymargin.report.confusion import confused_pairs, confusion_table
from polymargin.report.decisions import risk_curve, top_accuracies
from polymargin.report.evaluation import Evaluation
from polymargin.report.importance import leading_columns
from polymargin.report.page import write_report
from polymargin.tables.table import Table

MARKUP = '<script>"$x^$"</script>'


def dataset(n_classes=3, n_rows=300):
    """Only the column named MARKUP tells the classes apart, and not perfectly."""
    rng = np.random.default_rng(0)
    y = np.arange(n_rows) % n_classes
    X = pl.DataFrame({"noise": rng.random(n_rows), MARKUP: y + rng.normal(0, 0.4, n_rows)})
    labels = np.array([f"{MARKUP}{label:02}" for label in y], dtype=object)
    schema, rows = Schema.learn(X), np.arange(n_rows) + 2
    table = Table(MARKUP, X.columns, X, pl.Series(rows))
    return Dataset(MARKUP, Encoded(schema, schema.encode(X)), labels, None, rows, table)


def page_of(estimator, data, path):
    write_report(path / "report.html", Evaluation.of(estimator, data), estimator, data, MARKUP)
    return (path / "report.html").read_text("utf-8")


@pytest.mark.parametrize(
    ("estimator", "n_classes", "n_pictures"),
    [
        (MarginBoostClassifier(n_estimators=10), 3, 4),
        (MarginBoostClassifier(n_estimators=10, loss="crammer_singer"), 30, 4),
        (LinearMarginClassifier(), 2, 3),
    ],
)
def test_the_page_is_self_contained_and_text_stays_text(tmp_path, estimator, n_classes, n_pictures):
    data = dataset(n_classes)
    page = page_of(estimator.fit(data.X, data.labels), data, tmp_path)
    assert "<script" not in page
    assert f"{MARKUP}01" in html.unescape(page)
    assert f"{1 - estimator.score(data.X, data.labels):.2%}" in page
    pictures = re.findall(r'(?:src|href)="([^"]*)"', page)
    assert len(pictures) == n_pictures
    for picture in pictures:
        assert b"<svg" in base64.b64decode(picture.removeprefix("data:image/svg+xml;base64,"))


def test_a_wrong_label_heads_the_worst_rows(tmp_path):
    data = dataset()
    estimator = LinearMarginClassifier().fit(data.X, data.labels)
    row = int(data.X.matrix[:, 1].argmax())
    data.labels[row] = data.labels[0]
    worst = page_of(estimator, data, tmp_path).partition("Worst rows")[2]
    assert re.search(r"<tr><td>(\d+)", worst)[1] == str(data.rows[row])


def test_a_file_of_unknown_labels_still_has_a_report(tmp_path):
    data = dataset()
    estimator = MarginBoostClassifier(n_estimators=5).fit(data.X, np.arange(len(data)) % 2)
    with pytest.warns(UserWarning, match="did not occur in training"):
        assert page_of(estimator, data, tmp_path).count("<b>100.00%") == 2  # guessing too


def test_a_blend_shows_its_members(tmp_path):
    data = dataset()
    estimator = AutoMarginClassifier().fit(data.X, data.labels)
    section = page_of(estimator, data, tmp_path).partition("Members of the blend")[2]
    for member in [*estimator.members_, estimator.out_of_fold_]:
        assert f"{member['name']}<td>{member['weight']:.1%}" in section


def evaluation(y, predicted, probabilities=None):
    labels = [str(label) for label in range(max(y) + 1)]
    scores = np.eye(len(labels))[predicted]
    return Evaluation(labels, y, predicted, scores, probabilities, np.ones(len(y)), None)


def test_a_large_confusion_matrix_shows_its_most_confused_classes():
    y = np.arange(990) % 99
    predicted = np.where(y == 97, 60, np.where(np.arange(990) == 5, 80, y))
    table = confusion_table(evaluation(y, predicted))
    shown = list(map(int, table.labels))
    assert shown == [5, 60, 80, 97]
    np.testing.assert_array_equal(table.counts, confusion_matrix(y, predicted, labels=shown))
    pairs = [(p.label, p.predicted, p.share) for p in confused_pairs(evaluation(y, predicted))]
    assert pairs == [("97", "60", 1.0), ("5", "80", 0.1)]


def test_calibration_measures_the_gap_between_confidence_and_accuracy():
    probabilities = np.repeat([[0.95, 0.05], [0.25, 0.75]], [10, 40], axis=0)
    y = np.repeat([0, 1, 1, 0], [5, 5, 30, 10])
    bins = calibrate(evaluation(y, probabilities.argmax(axis=1), probabilities))
    assert bins.accuracy.tolist() == [0.75, 0.5]
    assert bins.error == pytest.approx(0.2 * 0.45)


@pytest.mark.parametrize(
    ("estimator", "sparse"),
    [
        (MarginBoostClassifier(), False),
        (KernelMarginClassifier(), False),
        (LinearMarginClassifier(), True),
    ],
)
def test_the_telling_feature_leads(estimator, sparse):
    data = dataset()
    X = Encoded(Schema(2, None), sp.csr_array(data.X.matrix)) if sparse else data.X
    measured = Evaluation.of(estimator.fit(X, data.labels), replace(data, X=X))
    leader = leading_columns(estimator, measured, X)[0]
    assert leader.position == 1
    assert leader.share > 0.5


def ranked_names(estimator, X, y):
    """Train on one half of the rows, and rank the columns on the other."""
    half = len(y) // 2
    schema = estimator.fit(X[:half], y[:half]).schema_
    rows = Encoded(schema, schema.encode(X[half:]))
    data = Dataset("", rows, y[half:], None, np.arange(half))
    return [c.name for c in leading_columns(estimator, Evaluation.of(estimator, data), rows)]


@pytest.mark.parametrize(
    "estimator",
    [
        MarginBoostClassifier(),
        GentleBoostClassifier(n_estimators=10),
        KernelMarginClassifier(),
        LinearMarginClassifier(loss="crammer_singer"),
    ],
)
def test_noise_ranks_last_however_many_levels_or_features_it_has(estimator):
    rng = np.random.default_rng(0)
    strong, weak = rng.normal(size=2000), rng.integers(2, size=2000)
    X = pl.DataFrame(
        {
            "code": [f"c{level}" for level in rng.integers(200, size=2000)],
            "day": np.datetime64("2020-01-01") + rng.integers(900, size=2000),
            "weak": np.array(["no", "yes"])[weak],
            "strong": strong,
        }
    )
    y = np.digitize(2 * strong + 1.5 * weak + rng.normal(size=2000), [0, 2])
    assert ranked_names(estimator, X, y)[:2] == ["strong", "weak"]


@pytest.mark.parametrize("estimator", [MarginBoostClassifier(), LinearMarginClassifier()])
def test_the_telling_column_is_found_among_very_many(estimator):
    X = np.random.default_rng(0).normal(size=(1000, 150))
    assert ranked_names(estimator, X, X[:, 140] > 0)[0] == "x140"


def test_top_accuracy_and_the_risk_curve_match_their_definitions():
    data = replace(dataset(8), weights=np.arange(300.0) % 4)
    estimator = LinearMarginClassifier(C=0.1).fit(data.X, data.labels)
    measured, probabilities = Evaluation.of(estimator, data), estimator.predict_proba(data.X)
    assert top_accuracies(estimator, measured) == {
        k: pytest.approx(
            top_k_accuracy_score(data.labels, probabilities, k=k, sample_weight=data.weights)
        )
        for k in (1, 2, 3, 5)
    }
    sure = probabilities.max(axis=1) > np.median(probabilities.max(axis=1))
    curve, share = risk_curve(estimator, measured), np.average(sure, weights=data.weights)
    accuracy = estimator.score(data.X, data.labels, sure * data.weights)
    assert np.interp(share, curve.answered, curve.error) == pytest.approx(1 - accuracy)
