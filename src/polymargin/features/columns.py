"""Reading one column of a data frame or object array as numbers or as category levels."""

import datetime as dt
from collections.abc import Iterable
from typing import Any, Literal

import narwhals.stable.v2 as nw
import numpy as np

Column = nw.Series[Any] | np.ndarray
Kind = Literal["number", "date", "category"]


def is_missing(value: Any) -> bool:
    """Recognise None, NaN, NaT and pandas.NA."""
    try:
        return value is None or bool(value != value)
    except TypeError:  # pandas.NA has no truth value
        return True


def _values(column: Column) -> list[Any]:
    return column.tolist() if isinstance(column, np.ndarray) else column.to_list()


def kind_of(column: Column) -> Kind:
    """Tell what a column holds, from its type or, for Python objects, from its values."""
    if isinstance(column, np.ndarray):
        # An array has one type for all columns, so its numbers may have become text.
        try:
            column.astype(np.float64)
        except (TypeError, ValueError):
            pass
        else:
            return "number"
    elif column.dtype.is_numeric() or column.dtype in (nw.Boolean, nw.Duration):
        return "number"
    elif column.dtype in (nw.Date, nw.Datetime):
        return "date"
    elif column.dtype in (nw.String, nw.Categorical, nw.Enum):
        return "category"
    present = [value for value in _values(column) if not is_missing(value)]
    if any(isinstance(value, str | bytes) for value in present):
        return "category"
    return "date" if present and isinstance(present[0], dt.date) else "number"


def _number(value: Any) -> float:
    return np.nan if is_missing(value) else float(value)


def _seconds(value: Any) -> float:
    if is_missing(value):
        return np.nan
    moment = dt.datetime.fromisoformat(str(value))
    return moment.replace(tzinfo=moment.tzinfo or dt.UTC).timestamp()


def as_numbers(column: Column, kind: Kind) -> np.ndarray:
    """Return floats with NaN for missing values; dates become seconds since 1970, in UTC."""
    if not isinstance(column, np.ndarray):
        if kind == "date" and column.dtype in (nw.Date, nw.Datetime):
            return as_numbers(column.dt.timestamp("us"), "number") / 1e6
        if kind == "number" and column.dtype == nw.Duration:
            return as_numbers(column.dt.total_microseconds(), "number") / 1e6
        if kind == "number" and (column.dtype.is_numeric() or column.dtype == nw.Boolean):
            values = column.to_numpy()
            return values if values.dtype != object else column.cast(nw.Float64).to_numpy()
    return np.fromiter(map(_seconds if kind == "date" else _number, _values(column)), np.float64)


def _level(value: Any) -> str | None:
    """Name a category. 7, 7.0 and "7" are one level, as a gap turns integers into floats."""
    if is_missing(value):
        return None
    if isinstance(value, float | np.floating) and float(value).is_integer():
        return str(int(value))
    return str(value)


def levels_of(column: Column) -> list[str]:
    """Return the sorted names of the categories that occur."""
    native = not isinstance(column, np.ndarray) and column.dtype != nw.Object
    distinct = set(_values(column.unique() if native else column))  # type: ignore[union-attr]
    return sorted({level for level in map(_level, distinct) if level is not None})


class LevelCodes(dict[Any, float]):
    """Maps a cell to the position of its level, and unseen or missing cells to NaN."""

    def __init__(self, levels: Iterable[str]) -> None:
        super().__init__((level, float(code)) for code, level in enumerate(levels))

    def __missing__(self, value: Any) -> float:
        return self.get(_level(value), np.nan)

    def encode(self, column: Column) -> np.ndarray:
        """Return the code of each cell."""
        if isinstance(column, np.ndarray) or not column.implementation.is_pandas():
            return self._look_up(_values(column))
        # pandas lists its cells slowly, so only the distinct ones are looked up. A gap is at -1.
        cells = column.to_native().array
        if cells.dtype.name == "category":
            return self._look_up([*cells.categories.tolist(), None])[cells.codes]
        if column.dtype == nw.String and cells.dtype.name != "object":
            places, distinct = cells.factorize()
            return self._look_up([*distinct.tolist(), None])[places]
        return self._look_up(_values(column))

    def _look_up(self, values: list[Any]) -> np.ndarray:
        return np.fromiter(map(self.__getitem__, values), np.float64, len(values))
