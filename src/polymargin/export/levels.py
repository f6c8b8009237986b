"""Matching text to a category's levels in a graph, as `Category` does."""

from collections import Counter
from collections.abc import Mapping

import numpy as np

from polymargin.export.graph import Value
from polymargin.features.categories import Category
from polymargin.features.encoder import Encoder
from polymargin.features.format1 import Format1Category
from polymargin.features.gaps import AMONG_CATEGORIES
from polymargin.tables.spelling import fold

_NOT_FOUND = -1.0
_MARK = "|"  # goes before the text, so that even an empty one has a word


def level_positions(text: Value, encoder: Encoder) -> Value:
    """Look text up as training spelled it, and then without regard to spaces and letter case."""
    if not isinstance(encoder, Category):
        return _look_up(text, {}, np.nan)
    if isinstance(encoder, Format1Category):
        return _look_up(text, encoder.positions, np.nan)
    spelled = dict.fromkeys(encoder.gaps or (), np.nan) | encoder.positions
    tidy, keys = _single_spaced(text), [fold(level, keep_case=True) for level in encoder.levels]
    attempts = [(text, spelled), (tidy, _tidy_positions(keys))]
    if not encoder.keep_case:  # of all locales only "C" is everywhere; it knows the letters A to Z
        lower = tidy.op(
            "StringNormalizer", case_change_action="LOWER", is_case_sensitive=1, locale="C"
        )
        caseless = _tidy_positions([key.encode().lower().decode() for key in keys])
        # Only levels that differ by case alone need the attempt that keeps it.
        by_case = {k: at for k, at in attempts[1][1].items() if k.lower() not in caseless}
        attempts[1:] = [(tidy, by_case), (lower, caseless)]
    unseen = np.nan if encoder.unseen_position is None else encoder.unseen_position
    found = _look_up(*attempts.pop(), unseen)
    for form, positions in reversed(attempts):
        better = _look_up(form, positions, _NOT_FOUND)
        found = better.op("Equal", np.float32(_NOT_FOUND)).op("Where", found, better)
    return found


def _tidy_positions(keys: list[str]) -> dict[str, float]:
    """Key the levels by what `_single_spaced` makes of their spellings, where that is unique."""
    positions = _unique([key.lstrip("0") if key.isdecimal() else "" for key in keys]) | _unique(
        keys
    )
    positions |= {f"{key}.": at for key, at in positions.items() if key[-1:].isalpha()}
    positions |= {f"{key}.0": at for key, at in positions.items() if key.isdecimal()}
    positions |= dict.fromkeys(sorted(AMONG_CATEGORIES), np.nan)
    return {f" {_MARK} {key}".rstrip(): position for key, position in positions.items()}


def _unique(keys: list[str]) -> dict[str, float]:
    counts = Counter(keys)
    return {key: position for position, key in enumerate(keys) if counts[key] == 1}


def _single_spaced(text: Value) -> Value:
    """Return `_MARK` and the words, each after one space."""
    graph, body = text.graph, text.graph.subgraph()
    empty, space, mark = (np.array(each, object) for each in ("", " ", f"{_MARK} "))
    words = graph.ops("StringSplit", 2, graph.op("StringConcat", mark, text))[0]
    so_far, word = body.input(object, [None]), body.input(object, [None])
    longer = so_far.op("StringConcat", space).op("StringConcat", word)
    # StringConcat must not come last: onnxruntime would append to what an earlier step left.
    body.output(word.op("Equal", empty).op("Where", so_far, longer), object, [None])
    start = graph.op("Expand", empty, text.op("Shape"))
    return start.op("Scan", words, body=body.finish(), num_scan_inputs=1, scan_input_axes=[1])


def _look_up(text: Value, positions: Mapping[str, float], default: float) -> Value:
    positions = positions or {"": default}  # the operator needs a key
    values = list(map(float, positions.values()))
    return text.op(
        "LabelEncoder",
        keys_strings=list(positions),
        values_floats=values,
        default_float=float(default),
    )
