"""JSON Lines: one object on each line, whose keys are the columns."""

import json
import pickle
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import repeat
from typing import Any

import polars as pl

from polymargin.limits import MAX_SHEET_CELLS, check_limit
from polymargin.storage.atomic import naming_full_disk
from polymargin.tables.spelling import quote
from polymargin.tables.table import Table

_SPOOL_BYTES = 1 << 26
_NUMBER_TYPES = {int, float, type(None)}
_DECODER = json.JSONDecoder(parse_constant=lambda word: None if word == "NaN" else float(word))


def read_json_lines(blocks: Iterable[str], source: str) -> Iterator[Table]:
    """Yield a table for each block, all with the same columns and types. Absent keys are null.

    A key or a type can first appear on the last line, so the blocks wait in a temporary file.
    """
    dtypes: dict[str, set[pl.DataType]] = defaultdict(set)
    first_row, n_blocks = 1, 0
    with tempfile.SpooledTemporaryFile(_SPOOL_BYTES) as spool:
        for block in blocks:
            lines = block.split("\n")[:-1]
            rows = [row for row, line in enumerate(lines, first_row) if line.strip()]
            columns = _columns(_parse([lines[row - first_row] for row in rows], rows))
            for key, values in columns.items():
                dtypes[key].add(_dtype_of(values))
            with naming_full_disk(tempfile.gettempdir()):
                pickle.dump((rows, columns), spool)
            first_row, n_blocks = first_row + len(lines), n_blocks + 1
        schema = {key: _common_dtype(found) for key, found in dtypes.items()}
        spool.seek(0)
        for _ in range(n_blocks):
            rows, columns = pickle.load(spool)
            _check_size(len(rows), len(schema))
            frame = pl.DataFrame(
                _series(columns.get(key) or [None] * len(rows), dtype).alias(str(position))
                for position, (key, dtype) in enumerate(schema.items())
            )
            yield Table(source, list(schema), frame, pl.Series(rows, dtype=pl.Int64))


def _parse(lines: list[str], rows: list[int]) -> list[dict[str, Any]]:
    records = _objects(lines)
    if records is None:
        row, line = next(pair for pair in zip(rows, lines, strict=True) if not _objects([pair[1]]))
        raise ValueError(
            f"row {row} is not one whole JSON object, as each line of JSON Lines must be: "
            f"{quote(line)}"
        )
    return records


def _objects(lines: list[str]) -> list[dict[str, Any]] | None:
    """One object for each line, or None. A single call is faster, as it shares the keys."""
    with suppress(ValueError, RecursionError):
        values = _DECODER.decode("[" + ",\n".join(lines) + "]")
        if len(values) == len(lines) and set(map(type, values)) <= {dict}:
            return values
    return None


def _columns(records: list[dict[str, Any]]) -> dict[str, list[Any]]:
    keys: dict[str, Any] = {}
    for record in records:
        keys |= record
    _check_size(len(records), len(keys))
    return {key: list(map(dict.get, records, repeat(key))) for key in keys}


def _check_size(n_rows: int, n_keys: int) -> None:
    check_limit(n_rows * n_keys, MAX_SHEET_CELLS, "cells in a block", "Each key is a column.")


def _dtype_of(values: list[Any]) -> pl.DataType:
    """The type that holds all these values exactly. Text holds anything."""
    types = set(map(type, values)) - {type(None)}
    if not types:
        return pl.Null()
    if types == {bool}:
        return pl.Boolean()
    if types == {float}:
        return pl.Float64()
    if types == {list}:
        are_numbers = all(set(map(type, items)) <= _NUMBER_TYPES for items in filter(None, values))
        return pl.List(pl.Float64) if are_numbers else pl.String()
    if types <= _NUMBER_TYPES and all(abs(v) < 2**53 for v in values if type(v) is int):
        return pl.Int64() if types == {int} else pl.Float64()
    return pl.String()


def _common_dtype(dtypes: set[pl.DataType]) -> pl.DataType:
    dtypes = dtypes - {pl.Null()}
    if dtypes == {pl.Int64(), pl.Float64()}:
        return pl.Float64()
    return dtypes.pop() if len(dtypes) == 1 else pl.String()


def _series(values: list[Any], dtype: pl.DataType) -> pl.Series:
    if dtype == pl.String:
        values = [
            value if value is None or type(value) is str else json.dumps(value, ensure_ascii=False)
            for value in values
        ]
    return pl.Series(values, dtype=dtype)
