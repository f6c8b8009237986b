"""A schema's encoders as a graph, from the user's columns to the features."""

from collections.abc import Sequence

import numpy as np

from polymargin.export.graph import RESERVED_PREFIX, Graph, Value
from polymargin.export.levels import level_positions
from polymargin.features import Schema
from polymargin.features.categories import Category, Grade
from polymargin.features.dates import Date, calendar
from polymargin.features.encoder import Encoder, Unused
from polymargin.features.format1 import Format1Schema
from polymargin.features.numbers import Embedding
from polymargin.features.parsing import parse_number
from polymargin.tables.spelling import listing, quote

ROWS = "rows"


def read_columns(graph: Graph, schema: Schema, outputs: Sequence[str]) -> Value:
    """Declare the inputs, and return what `schema.encode` would."""
    encoders = [schema.encoder(position) for position in range(schema.n_columns)]
    if texts := [quote(schema.name(at)) for at, e in enumerate(encoders) if e.kind == "text"]:
        raise ValueError(
            f"ONNX cannot read the free text in {listing(texts)}. Train without it, or as "
            "categories (categorical_features, --categories), or give its embeddings instead."
        )
    missing = () if isinstance(schema, Format1Schema) else schema.file.missing
    codes = [code for text in missing if (code := parse_number(text, "point")) is not None]
    if any(_takes_text(encoder) or isinstance(encoder, Embedding) for encoder in encoders):
        columns = [
            _declare(graph, encoder, name)
            for encoder, name in zip(encoders, _input_names(schema, outputs), strict=True)
        ]
    else:
        X = graph.input(np.float64, [ROWS, schema.n_columns], "X")
        if all(encoder.kind == "number" for encoder in encoders):
            return _without(X, codes)
        columns = [X.columns([position]) for position in range(schema.n_columns)]
    features = [_encode(*pair, codes) for pair in zip(encoders, columns, strict=True)]
    return graph.op("Concat", *features, axis=1)


def _takes_text(encoder: Encoder) -> bool:
    return isinstance(encoder, Category) or (isinstance(encoder, Unused) and encoder.holds_text)


def _declare(graph: Graph, encoder: Encoder, name: str) -> Value:
    """Return an input as a float64 matrix, with categories as their positions."""
    if isinstance(encoder, Embedding):
        return graph.input(np.float64, [ROWS, encoder.length], name)
    if not _takes_text(encoder):
        return graph.input(np.float64, [ROWS], name).op("Unsqueeze", [1])
    codes = level_positions(graph.input(object, [ROWS], name), encoder)
    return codes.cast(np.float64).op("Unsqueeze", [1])


def _encode(encoder: Encoder, column: Value, missing_codes: list[float]) -> Value:
    if isinstance(encoder, Unused):
        return column.graph.op("Expand", 0.0, column.op("Shape"))
    if isinstance(encoder, Grade):
        steps = column.op("Greater", np.arange(len(encoder.levels) - 1.0)).cast(np.float64)
        return steps + column * 0.0  # which keeps NaN
    if isinstance(encoder, Date) and encoder.parts:
        local = column
        if encoder.offsets:
            has_begun = column.op("GreaterOrEqual", [-np.inf, *encoder.clock_changes[1:]])
            local += has_begun.cast(np.float64) @ np.diff(encoder.offsets, prepend=0)[:, None]
        parts = calendar(local, lambda value: value.op("Floor"))
        return column.op("Concat", *(parts[part] for part in encoder.parts), axis=1)
    return _without(column, missing_codes) if encoder.kind == "number" else column


def _without(numbers: Value, missing_codes: list[float]) -> Value:
    for code in missing_codes:
        numbers = numbers.op("Equal", code).op("Where", np.nan, numbers)
    return numbers


def _input_names(schema: Schema, outputs: Sequence[str]) -> list[str]:
    """Name each input after its column, with "_" in front where that name is not to be had."""
    names, taken = [], {"", *outputs}
    for name in map(schema.name, range(schema.n_columns)):
        while name in taken or name.startswith(RESERVED_PREFIX):
            name = f"_{name}"
        names.append(name)
        taken.add(name)
    return names
