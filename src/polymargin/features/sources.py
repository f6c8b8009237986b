"""The columns of NumPy, pandas and Polars, and plain lists, as `Cells`."""

import datetime as dt
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, SupportsFloat
from zoneinfo import ZoneInfo

import numpy as np

from polymargin.features.cells import (
    GAP,
    Cells,
    Origin,
    Spelled,
    Stored,
    is_gap,
    spell,
    spell_distinct,
    spell_values,
)

# Short columns do without Polars' query engine, which is slow to start and hangs after a fork.
_LONG_COLUMN = 10_000
_EPOCH, _SECOND = np.datetime64(0, "s"), np.timedelta64(1, "s")
_NAIVE_EPOCH = dt.datetime(1970, 1, 1)


def cells_of(column: Any, name: str, origin: Origin) -> Cells:
    """Take a series, an array of one dimension or a sequence."""
    library = type(column).__module__.partition(".")[0]
    if library == "pandas":
        return _of_pandas(column, name, origin)
    if library == "polars":
        return _of_polars(column, name, origin)
    if isinstance(column, Sequence):
        return _of_objects(column, name, origin)
    return _of_array(np.asarray(column), name, origin)


def _of_array(array: np.ndarray, name: str, origin: Origin) -> Cells:
    kind = array.dtype.kind
    if kind in "biuf":
        numbers = array.astype(np.result_type(array.dtype, np.float32), copy=False)
        return Cells(name, "number", numbers, partial(spell_values, array), origin)
    if kind not in "mM":
        return _of_objects(array.tolist(), name, origin)
    array = array.astype(f"{kind}8[us]")
    seconds = (array if kind == "m" else array - _EPOCH) / _SECOND
    stored: Stored = "duration" if kind == "m" else "date"
    return Cells(name, stored, seconds, partial(spell_values, array), origin)


def _of_pandas(column: Any, name: str, origin: Origin) -> Cells:
    array, dtype = column.array, column.dtype
    if isinstance(dtype, np.dtype) and dtype.kind != "O":
        return _of_array(column.to_numpy(), name, origin)
    if dtype.name == "category":
        declared = array.categories.tolist()
        text = partial(spell_distinct, declared, array.codes)
        grades = list(map(spell, declared)) if array.ordered else None
        return Cells(name, "category", None, text, origin, grades=grades)  # type: ignore[arg-type]
    if dtype.name in ("str", "string"):
        places, distinct = array.factorize()
        return Cells(
            name,
            "text",
            None,
            partial(Spelled, np.asarray(distinct, object).tolist(), places),
            origin,
        )
    listed = partial(_spell_listed, column)
    if dtype.kind in "biuf":
        return Cells(name, "number", array.to_numpy(float, na_value=np.nan), listed, origin)
    if hasattr(array, "to_timestamp"):  # a period stands for its start
        array = array.to_timestamp()
    if hasattr(array, "tz_convert"):
        moments = (array.tz_convert(None) if array.tz else array).to_numpy()
        return replace(_of_array(moments, name, origin), spell=listed, zone=array.tz)
    if dtype.name == "object":
        with suppress(TypeError):  # lists cannot be hashed
            places, distinct = array.factorize()
            return replace(
                _of_objects([*np.asarray(distinct), None], name, origin).take(places), rows=None
            )
    is_arrow = hasattr(dtype, "pyarrow_dtype")
    return _of_objects(
        array.__arrow_array__().to_pylist() if is_arrow else array.tolist(), name, origin
    )


def _spell_listed(column: Any) -> Spelled:
    return Spelled.of([spell(value) for value in column.to_list()])


def _of_polars(column: Any, name: str, origin: Origin) -> Cells:
    import polars as pl

    dtype, listed = column.dtype, partial(_spell_listed, column)
    if dtype == pl.String and len(column) > _LONG_COLUMN:
        return _LongText(name, "text", None, partial(_spell_long, column), origin, series=column)
    if dtype in (pl.String, pl.Categorical, pl.Enum):
        text = partial(_spell_long, column) if len(column) > _LONG_COLUMN else listed
        grades = dtype.categories.to_list() if dtype == pl.Enum else None
        stored: Stored = "text" if dtype == pl.String else "category"
        return Cells(name, stored, None, text, origin, grades=grades)
    if dtype.is_numeric() or dtype in (pl.Boolean, pl.Null):
        numbers = column if dtype.is_float() else column.cast(pl.Float64)
        return Cells(name, "number", numbers.to_numpy(), listed, origin)
    if dtype in (pl.Date, pl.Datetime, pl.Duration, pl.Time):
        times = column.cast(pl.Duration("us")) if dtype == pl.Time else column
        zone = ZoneInfo(dtype.time_zone) if getattr(dtype, "time_zone", None) else None
        return replace(_of_array(times.to_numpy(), name, origin), spell=listed, zone=zone)
    if dtype in (pl.List, pl.Array) and dtype.inner.is_numeric() and not column.has_nulls():
        lengths = column.list.len() if dtype == pl.List else column.arr.len()
        if lengths.min() == lengths.max() and lengths.min():
            inner = pl.Float32 if dtype.inner == pl.Float32 else pl.Float64
            vectors = column.cast(pl.Array(inner, lengths[0])).to_numpy()
            return Cells(name, "vector", vectors, listed, origin)
    if dtype == pl.Binary:
        return Cells(name, "other", None, listed, origin)
    return _of_objects(column.to_list(), name, origin)


def _spell_long(column: Any) -> Spelled:
    import polars as pl

    text = column.cast(pl.String)
    distinct = text.drop_nulls().unique(maintain_order=True)
    places = text.replace_strict(distinct, np.arange(len(distinct)), default=GAP)
    return Spelled(distinct.to_list(), places.to_numpy().astype(np.intp))


@dataclass(frozen=True)
class _LongText(Cells):
    """Text in Polars, which may be millions of different numbers: those never reach Python."""

    series: Any = None

    def __len__(self) -> int:
        return len(self.series)

    def matching(self, pattern: str, most: int) -> list[str]:
        found = self.series.filter(self.series.str.contains(pattern))
        return found.gather_every(len(found) // most + 1).to_list()

    def plain_numbers(self, decimal: str) -> Cells:
        text = self.series
        if decimal == "comma":
            text = text.str.replace_many([",", "."], [".", ","])
        numbers = text.cast(float, strict=False).fill_nan(None)
        rest = partial(_spell_long, self.series.set(numbers.is_not_null(), None))
        cells = Cells(self.name, "text", numbers.to_numpy(), self.spell, self.origin, self.rows)
        return replace(cells, spell_written=rest)

    def _spell_some(self, positions: np.ndarray) -> Spelled:
        return _spell_listed(self.series.gather(positions))

    def _is_filled(self) -> np.ndarray:
        return self.series.is_not_null().to_numpy()


def _of_objects(objects: Sequence[Any], name: str, origin: Origin) -> Cells:
    """Type a column by what it holds."""

    def text() -> Spelled:
        return Spelled.of([spell(value) for value in objects])

    if set(map(type, objects)) <= {str, type(None)} and any(objects):
        return Cells(name, "text", None, partial(Spelled.of, objects), origin)
    gaps = [type(value) is not str and is_gap(value) for value in objects]
    types = {type(value) for value, gap in zip(objects, gaps, strict=True) if not gap}
    kinds = set(map(_stored_as, types)) or {"number"}
    if kinds == {"vector"}:
        vectors = _stacked(objects, np.array(gaps))
        return Cells(name, "other" if vectors is None else "vector", vectors, text, origin)
    if kinds & {"vector", "other"}:
        return Cells(name, "other", None, text, origin)
    if len(kinds) > 1 or kinds == {"text"}:  # spelled out, numbers and dates read back the same
        return Cells(name, "text", None, text, origin)
    stored = kinds.pop()
    convert = float if stored == "number" else seconds
    values = [np.nan if gap else convert(value) for value, gap in zip(objects, gaps, strict=True)]
    return Cells(name, stored, np.array(values), text, origin)


def _stored_as(kind: type) -> Stored:
    if issubclass(kind, str | bytes):
        return "text"
    if issubclass(kind, dt.date | np.datetime64) or hasattr(kind, "to_timestamp"):
        return "date"
    if issubclass(kind, dt.time | dt.timedelta | np.timedelta64):
        return "duration"
    if issubclass(kind, list | tuple | np.ndarray):
        return "vector"
    if issubclass(kind, dict | set | complex):
        return "other"
    return "number" if issubclass(kind, SupportsFloat) else "text"


def seconds(value: Any) -> float:
    """Return a duration, a time of day, or a date since 1970 in UTC."""
    if isinstance(value, dt.datetime):
        return value.timestamp() if value.tzinfo else (value - _NAIVE_EPOCH).total_seconds()
    if isinstance(value, dt.date):
        return seconds(dt.datetime.combine(value, dt.time()))
    if isinstance(value, dt.time):
        return seconds(dt.datetime.combine(dt.date(1970, 1, 1), value, dt.UTC))
    if isinstance(value, dt.timedelta):
        return value.total_seconds()
    if isinstance(value, np.generic):
        return float((value if isinstance(value, np.timedelta64) else value - _EPOCH) / _SECOND)  # type: ignore[operator]
    return seconds(value.to_timestamp())


def _stacked(objects: Sequence[Any], gaps: np.ndarray) -> np.ndarray | None:
    """Return lists of numbers as the rows of an array, or None unless they have one length."""
    try:
        present = np.array([objects[row] for row in np.flatnonzero(~gaps).tolist()])
        if present.dtype.kind == "O":
            present = present.astype(float)  # None becomes NaN
    except (TypeError, ValueError):
        return None
    if present.ndim != 2 or not present.size or present.dtype.kind not in "biuf":
        return None
    vectors = np.full((len(gaps), present.shape[1]), np.nan, np.result_type(present, np.float32))
    vectors[~gaps] = present
    return vectors
