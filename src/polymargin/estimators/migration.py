"""Bringing the document of an older model file to today's format."""

from collections.abc import Container, Sequence
from typing import Any

import numpy as np

from polymargin.features.dates import Date
from polymargin.features.encoder import Encoder
from polymargin.features.format1 import Format1Category, Format1Schema
from polymargin.features.numbers import Number
from polymargin.features.schema import FileNotes
from polymargin.storage import codec


def migrate(
    document: dict[str, Any], arrays: Sequence[np.ndarray], supplied: Container[str]
) -> None:
    """Change the document in place."""
    if document["format_version"] == 1:
        _from_format_1(document["fitted"], arrays)
        if document["parameters"].get("cv") == {"supplied": "cv"} and "cv" not in supplied:
            n_folds = len(codec.decode(document["fitted"]["scores_"], arrays, {}))
            document["parameters"]["cv"] = max(n_folds, 2)  # a splitter, which no prediction needs


def _from_format_1(fitted: dict[str, Any], arrays: Sequence[np.ndarray]) -> None:
    """Move how the command line read its file, and its results, out of the user's notes."""
    _, fields = fitted["schema_"]["record"]
    old = {name: codec.decode(tree, arrays, {}) for name, tree in fields.items()}
    notes = codec.decode(fitted["metadata_"], arrays, {})
    reading, training = notes.get("reading"), notes.get("training")
    if not (isinstance(reading, dict) and {"styles", "first_index"} <= reading.keys()):
        reading, training = {"styles": {}}, None  # a user's own notes

    encoders: dict[int, Encoder] = {}
    for position, name in enumerate(old["names"] or ()):
        if (style := reading["styles"].get(name)) and position not in old["dates"]:
            encoders[position] = Number(style, reading["separator"])
    for position in old["dates"]:
        encoders[position] = Date(old["names"] and reading["styles"].get(old["names"][position]))
    encoders |= {position: Format1Category(levels) for position, levels in old["levels"].items()}
    kept = reading.keys() & {"target", "weight", "missing", "keep_case", "first_index"}
    file = FileNotes(**{name: reading[name] for name in kept})
    schema = Format1Schema(old["n_features"], old["names"], encoders, file)
    fitted["schema_"] = codec.encode(schema, [], {})
    if training:
        fitted["training_"] = codec.encode(training, [], {})
