"""onnxruntime against the estimators themselves."""

import json

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_iris
from sklearn.exceptions import NotFittedError

import polymargin
from polymargin import KernelMarginClassifier, LinearMarginClassifier
from polymargin.export import links, to_onnx
from polymargin.export.graph import OPSETS, Graph
from polymargin.export.levels import level_positions
from polymargin.features import Schema
from polymargin.losses import (
    LOSS_NAMES,
    Constrained,
    CustomSurrogate,
    Exponential,
    Logistic,
    Pairwise,
    SquaredHinge,
    get_loss,
)
from polymargin.stacking.model import forest_of

BOOSTERS = ["MarginBoostClassifier", "GentleBoostClassifier", "DiscreteBoostClassifier"]
COSTS = np.array([[0, 1, 1, 5], [9, 0, 1, 1], [1, 3, 0, 1], [1, 1, 1, 0]])
IRIS = load_iris(return_X_y=True)


def run(exported, inputs):
    onnx.checker.check_model(exported, full_check=True)
    session = onnxruntime.InferenceSession(exported.SerializeToString())
    names = [output.name for output in session.get_outputs()]
    return dict(zip(names, session.run(None, inputs), strict=True))


def by_column(X):
    return {
        name: column.to_numpy() if column.dtype == float else column.fillna("").to_numpy(object)
        for name, column in X.items()
    }


def assert_agrees(model, X, inputs):
    found = run(to_onnx(model), inputs)
    assert_array_equal(found["label"], model.predict(X), strict=False)
    assert_allclose(found["margin_vectors"], model.margin_vectors(X), atol=1e-6, rtol=0)
    assert ("probabilities" in found) == hasattr(model, "predict_proba")
    if "probabilities" in found:
        assert_allclose(found["probabilities"], model.predict_proba(X), atol=1e-6, rtol=0)


@pytest.mark.parametrize("loss", LOSS_NAMES)
def test_linear_model_with_gaps_categories_and_costs(table, new_rows, loss):
    model = LinearMarginClassifier(loss, standardize=True, cost_matrix=COSTS, tol=1e-2).fit(*table)
    assert_agrees(model, new_rows, by_column(new_rows))


@pytest.mark.parametrize("name", BOOSTERS)
def test_boosted_model_with_gaps_categories_and_costs(table, new_rows, name):
    model = getattr(polymargin, name)(n_estimators=30, cost_matrix=COSTS).fit(*table)
    assert len(forest_of(model.model_).sets)
    for X in (new_rows, new_rows[:1]):
        assert_agrees(model, X, by_column(X))


@pytest.mark.parametrize("kernel", ["rbf", "poly", "linear"])
def test_kernel_machine_with_gaps_categories_and_costs(table, new_rows, kernel):
    settings = {"C": 1, "standardize": "robust", "max_rank": 60, "coef0": 1, "cost_matrix": COSTS}
    model = KernelMarginClassifier(kernel=kernel, **settings).fit(*table)
    assert_agrees(model, new_rows, by_column(new_rows))


def test_numbers_a_little_and_far_beyond_those_of_training():
    X = IRIS[0][::10] + np.array([-9999, -9, 0, 9, 9999]).repeat(3)[:, None] * np.eye(4)[2]
    assert_agrees(LinearMarginClassifier().fit(*IRIS), X, {"X": X})


def test_precomputed_kernel():
    matrix = IRIS[0] @ IRIS[0].T
    model = KernelMarginClassifier(kernel="precomputed", C=1).fit(matrix, IRIS[1])
    assert_agrees(model, matrix[:9], {"X": matrix[:9]})


def test_blend_of_every_kind_of_member(full_blend, new_rows):
    for X in (new_rows, new_rows[:1]):
        assert_agrees(full_blend, X, by_column(X))


def test_values_on_and_beside_every_edge_take_the_same_side():
    model = polymargin.MarginBoostClassifier(n_estimators=20).fit(*IRIS)
    edges = model.model_.bins.edges
    values = np.concatenate([edges, np.nextafter(edges, 9), [np.nan, -1e300, 1e300]])
    X = np.random.default_rng(0).choice(values, (3000, 4))
    assert_agrees(model, X, {"X": X})


def test_more_rows_than_one_batch_and_trees_without_a_split():
    X, y = np.zeros((30, 2**12)), np.arange(30) % 4 == 0
    model = polymargin.MarginBoostClassifier(n_estimators=3).fit(X, y)
    X = np.zeros((1100, 2**12))
    assert_agrees(model, X, {"X": X})


@pytest.mark.parametrize("labels", [[7, -1], [True, False], [2.0, 1.0], ["é", "no"]])
def test_labels_keep_their_type(labels):
    X, y = IRIS[0], np.array(labels)[IRIS[1] % 2]
    model = LinearMarginClassifier().fit(X, y)
    exported = to_onnx(model)
    assert repr(run(exported, {"X": X})["label"].tolist()) == repr(model.predict(X).tolist())
    assert json.loads(exported.metadata_props[0].value) == sorted(labels)


@pytest.mark.parametrize("dtype", ["int8", "uint16", "int32", "uint64", "float32"])
def test_numeric_labels_keep_their_width(dtype):
    X, y = IRIS[0], IRIS[1].astype(dtype)
    model = LinearMarginClassifier().fit(X, y)
    assert_array_equal(run(to_onnx(model), {"X": X})["label"], model.predict(X), strict=True)


def test_dates_numbered_levels_an_empty_column_and_a_column_named_as_an_output():
    days, y = pd.date_range("2020-01-01", periods=60), np.arange(60) // 20
    X = pd.DataFrame({"label": days, "code": y + np.arange(60) % 2, "empty": np.nan})
    model = LinearMarginClassifier(standardize=True, categorical_features=["code", "empty"])
    inputs = {
        "_label": np.array([day.timestamp() for day in days]),
        "code": X["code"].astype(str).to_numpy(object),
        "empty": np.full(60, "", object),
    }
    assert_agrees(model.fit(X, y), X, inputs)


@pytest.mark.parametrize("n_classes", [2, 3, 40])
@pytest.mark.parametrize(
    "loss",
    [
        *(get_loss(name, T) for name in LOSS_NAMES[:3] for T in (1e-4, 0.3, 1e4)),
        *(
            c(eta())
            for c in (Pairwise, Constrained)
            for eta in (Exponential, Logistic, SquaredHinge)
        ),
        get_loss("logit"),
        get_loss("exponential"),
    ],
    ids=repr,
)
def test_links_agree_from_tiny_to_huge_scores(loss, n_classes):
    scores = np.random.default_rng(0).normal(size=(60, n_classes))
    scores = (scores - scores.mean(axis=1, keepdims=True)) * np.geomspace(1e-4, 1e4, 60)[:, None]
    graph, shape = Graph(), [None, n_classes]
    shares = links.probabilities(loss, graph.input(float, shape, "g"), n_classes)
    graph.output(shares, float, shape, "P")
    opsets = [onnx.helper.make_opsetid(*opset) for opset in OPSETS.items()]
    exported = onnx.helper.make_model_gen_version(graph.finish(), opset_imports=opsets)
    found = run(exported, {"g": scores})["P"]
    assert (found > 0).all()
    assert_allclose(found, loss.probabilities(scores), atol=1e-8, rtol=0)


def test_what_cannot_be_exported_is_named():
    eta = CustomSurrogate(lambda z: np.exp(-z), lambda z: -np.exp(-z), lambda z: np.exp(-z))
    with pytest.raises(ValueError, match="CustomSurrogate cannot"):
        to_onnx(LinearMarginClassifier(Pairwise(eta)).fit(*IRIS))
    with pytest.raises(ValueError, match="kernel function of your own cannot"):
        to_onnx(KernelMarginClassifier(kernel=lambda A, B: A @ B.T).fit(*IRIS))
    with pytest.raises(ValueError, match="datetime64 cannot"):
        to_onnx(LinearMarginClassifier().fit(IRIS[0], IRIS[1].astype("datetime64[ns]")))
    with pytest.raises(NotFittedError):
        to_onnx(LinearMarginClassifier())
    with pytest.raises(TypeError, match="got a dict"):
        to_onnx({})


@pytest.mark.parametrize("n_others", [0, 50])
def test_the_graph_matches_spellings_as_python_does(n_others):
    levels = ["New York", "Köln", "AA", "Aa", "", "007", "12", *(f"v{k}" for k in range(n_others))]
    encoder = Schema.learn(pd.DataFrame({"c": levels * 9})).encoder(0)
    texts = [
        "new  YORK ",
        "New York.",
        "KöLN",
        "Aa",
        "aa",
        " Aa",
        "Newyork",
        "a b c d e f",
        "7",
        "12.0",
        "",
        " ",
        "N/A",
        "V7",
    ]
    graph = Graph()
    graph.output(level_positions(graph.input(object, [None], "c"), encoder), np.float32, [None])
    opsets = [onnx.helper.make_opsetid(*opset) for opset in (OPSETS | {"": 20}).items()]
    exported = onnx.helper.make_model_gen_version(graph.finish(), opset_imports=opsets)
    session = onnxruntime.InferenceSession(exported.SerializeToString())
    expected = Schema(1, ["c"], {0: encoder}).encode(pd.DataFrame({"c": texts}))[:, 0]
    assert np.isfinite(expected[:4]).all()
    assert_array_equal(session.run(None, {"c": np.array(texts, object)})[0], expected)


@pytest.mark.parametrize("tells", [True, False])
def test_a_lone_category_of_many_levels_whether_it_tells_or_not(tells):
    rng = np.random.default_rng(0)
    codes = rng.integers(300, size=1500)
    X = pd.DataFrame({"shop": [None if code < 9 else f"s{code}" for code in codes]})
    y = codes % 3 if tells else rng.integers(3, size=1500)
    model = polymargin.MarginBoostClassifier().fit(X[:600], y[:600])
    assert bool(model.model_.stage.machines) == tells
    assert_agrees(model, X, by_column(X))
