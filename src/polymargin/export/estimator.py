"""A whole estimator as a graph: its columns, scores, probabilities and decision."""

import json

import numpy as np
import onnx
from onnx import helper

from polymargin.estimators.base import MarginClassifier
from polymargin.export.columns import ROWS, read_columns
from polymargin.export.graph import OPSETS, Graph
from polymargin.export.links import probabilities
from polymargin.export.scores import model_scores
from polymargin.version import VERSION

_TEXT_OPSET = 20  # which only graphs with categories ask of their runtime
_LABEL, _PROBABILITIES, _SCORES = _OUTPUTS = "label", "probabilities", "margin_vectors"


def to_onnx(estimator: MarginClassifier) -> onnx.ModelProto:
    """Return a graph that predicts as a fitted estimator does.

    A model without categories takes `X`, float64 of shape (rows, features). One with categories
    or embeddings takes an input for each column, under its name: text for a category, else
    float64. NaN and unknown text are missing values; dates are seconds since 1970, in UTC.

    The outputs are `label`, `probabilities` (if the loss has them) and `margin_vectors`.
    Raises a ValueError that names whatever cannot be exported exactly.
    """
    if not isinstance(estimator, MarginClassifier):
        raise TypeError(f"Expected a polymargin estimator; got a {type(estimator).__name__}.")
    estimator._require_fitted()
    graph, n_classes = Graph(), len(estimator.classes_)
    scores = model_scores(estimator.model_, read_columns(graph, estimator.schema_, _OUTPUTS))

    per_class, merits = {}, scores
    if estimator.loss_.is_smooth:
        per_class[_PROBABILITIES] = probabilities(estimator.loss_, scores, n_classes)
        if estimator.costs_ is not None:
            merits = -(per_class[_PROBABILITIES] @ estimator.costs_)
    classes = _as_tensor(estimator.classes_)
    label = graph.op("Gather", classes, merits.op("ArgMax", axis=1, keepdims=0))
    graph.output(label, classes.dtype, [ROWS], _LABEL)
    for name, value in (per_class | {_SCORES: scores}).items():
        graph.output(value, np.float64, [ROWS, n_classes], name)

    finished = graph.finish()
    splits_text = any(node.op_type == "StringSplit" for node in finished.node)
    opsets = OPSETS | ({"": _TEXT_OPSET} if splits_text else {})
    exported = helper.make_model_gen_version(
        finished,
        opset_imports=[helper.make_opsetid(*opset) for opset in opsets.items()],
        producer_name="polymargin",
        producer_version=VERSION,
    )
    notes = {"classes": classes.tolist(), "columns": estimator.schema_.names}
    helper.set_model_props(exported, {key: json.dumps(note) for key, note in notes.items()})
    return exported


def _as_tensor(classes: np.ndarray) -> np.ndarray:
    """Keep the type of numbers and booleans. The onnx package takes text as Python objects."""
    plain = np.array(classes.tolist()) if classes.dtype.kind in "OT" else classes
    if plain.dtype.kind not in "biufU":
        raise ValueError(f"Labels of type {type(classes[0]).__name__} cannot be exported.")
    return plain.astype(object) if plain.dtype.kind == "U" else plain
