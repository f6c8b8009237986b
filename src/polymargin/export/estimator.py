"""A whole estimator as a graph: its columns, scores, probabilities and decision."""

import json

import numpy as np
import onnx
from onnx import helper

from polymargin import __version__
from polymargin.boosting.forest import Forest
from polymargin.estimators.base import MarginClassifier
from polymargin.export.graph import OPSETS, RESERVED_PREFIX, Graph, Value
from polymargin.export.links import probabilities
from polymargin.export.scores import forest_scores, linear_scores
from polymargin.features import Schema
from polymargin.limits import MAX_ONNX_BYTES, check_limit
from polymargin.linear.model import LinearModel

_BYTES_PER_ENTRY = 100  # a generous guess at what a leaf or a column adds, besides its values
_ROWS = "rows"
_LABEL, _PROBABILITIES, _SCORES = _OUTPUTS = "label", "probabilities", "margin_vectors"


def to_onnx(estimator: MarginClassifier) -> onnx.ModelProto:
    """Return a graph that predicts as a fitted boosted or linear estimator does.

    A model without categories takes `X`, float64 of shape (rows, features). One with categories
    takes an input of shape (rows,) for each column, under its name: text for a category, else
    float64. NaN and unknown text are missing values; dates are seconds since 1970, in UTC.

    The outputs are `label`, `probabilities` (if the loss has them) and `margin_vectors`.
    Raises a ValueError that names whatever cannot be exported exactly.
    """
    if not isinstance(estimator, MarginClassifier):
        raise TypeError(f"Expected a polymargin estimator; got a {type(estimator).__name__}.")
    estimator._require_fitted()
    graph, n_classes = Graph(), len(estimator.classes_)
    scores = _scores(estimator, _read_columns(graph, estimator.schema_))

    per_class, merits = {}, scores
    if estimator.loss_.is_smooth:
        per_class[_PROBABILITIES] = probabilities(estimator.loss_, scores, n_classes)
        if estimator.costs_ is not None:
            merits = -(per_class[_PROBABILITIES] @ estimator.costs_)
    classes = _as_tensor(estimator.classes_)
    label = graph.op("Gather", classes, merits.op("ArgMax", axis=1, keepdims=0))
    graph.output(label, classes.dtype, [_ROWS], _LABEL)
    for name, value in (per_class | {_SCORES: scores}).items():
        graph.output(value, np.float64, [_ROWS, n_classes], name)

    exported = helper.make_model_gen_version(
        graph.finish(),
        opset_imports=[helper.make_opsetid(*opset) for opset in OPSETS.items()],
        producer_name="polymargin",
        producer_version=__version__,
    )
    notes = {"classes": classes.tolist(), "columns": estimator.schema_.names}
    helper.set_model_props(exported, {key: json.dumps(note) for key, note in notes.items()})
    return exported


def _scores(estimator: MarginClassifier, X: Value) -> Value:
    model = estimator.model_
    if isinstance(model, Forest):
        _check_size(model.values.nbytes + model.sets.nbytes + _BYTES_PER_ENTRY * len(model.nodes))
        return forest_scores(model, X)
    if isinstance(model, LinearModel):
        _check_size(model.coefficients.nbytes + _BYTES_PER_ENTRY * model.n_features)
        return linear_scores(model, X)
    name = type(estimator).__name__
    raise ValueError(f"A {name} cannot be exported; boosted and linear models can.")


def _check_size(n_bytes: int) -> None:
    check_limit(n_bytes, MAX_ONNX_BYTES, "bytes to export", "An ONNX file cannot hold more.")


def _as_tensor(classes: np.ndarray) -> np.ndarray:
    """Keep the type of numbers and booleans. The onnx package takes text as Python objects."""
    plain = np.array(classes.tolist()) if classes.dtype.kind in "OT" else classes
    if plain.dtype.kind not in "biufU":
        raise ValueError(f"Labels of type {type(classes[0]).__name__} cannot be exported.")
    return plain.astype(object) if plain.dtype.kind == "U" else plain


def _read_columns(graph: Graph, schema: Schema) -> Value:
    """Declare the inputs, and return what `schema.encode` would."""
    if not schema.levels:
        return graph.input(np.float64, [_ROWS, schema.n_features], "X")
    columns = []
    for position, name in enumerate(_input_names(schema)):
        levels = schema.levels.get(position)
        column = graph.input(np.float64 if levels is None else object, [_ROWS], name)
        if levels is not None:
            # The operator needs a key, and a column that was always missing has no level.
            codes = np.arange(len(levels), dtype=float).tolist() or [np.nan]
            column = column.op(
                "LabelEncoder",
                keys_strings=levels or [""],
                values_floats=codes,
                default_float=np.nan,
            ).cast(np.float64)
        columns.append(column.op("Unsqueeze", [1]))
    return graph.op("Concat", *columns, axis=1)


def _input_names(schema: Schema) -> list[str]:
    """Name each input after its column, with "_" in front where that name is not to be had."""
    names, taken = [], {"", *_OUTPUTS}
    for name in map(schema.name, range(schema.n_features)):
        while name in taken or name.startswith(RESERVED_PREFIX):
            name = f"_{name}"
        names.append(name)
        taken.add(name)
    return names
