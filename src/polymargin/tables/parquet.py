"""Parquet files."""

import json
import os
from collections.abc import Iterator
from typing import IO, Any

import polars as pl

from polymargin.extras import needs_extra
from polymargin.tables import text
from polymargin.tables.table import Table, row_numbers

_BYTES_PER_CELL = 2  # a block has about as many cells as a block of single digits in CSV
_POLARS_DIGITS = 38  # of a decimal
_PERIODS = {"Y-DEC": "y", "Q-DEC": "q", "M": "mo", "D": "d", "h": "h", "min": "m", "s": "s"}


def read_parquet(file: IO[bytes], source: str) -> Iterator[Table]:
    """Yield the rows of a seekable file in blocks, with the types that it gives them."""
    # Else Polars panics at a time zone such as +05:30, which Arrow allows.
    os.environ.setdefault("POLARS_IGNORE_TIMEZONE_PARSE_ERROR", "1")
    scan = pl.scan_parquet(file)
    schema = scan.collect_schema()
    header, keys = schema.names(), [str(position) for position in range(len(schema))]
    # Polars would take a name such as "^a$" for a pattern.
    scan = scan.rename(dict(zip(header, keys, strict=True)))
    step = text.BLOCK_BYTES // (_BYTES_PER_CELL * max(sum(map(_width, schema.dtypes())), 1)) + 1
    n_rows = scan.select(pl.len()).collect().item()
    starts = range(0, n_rows or 1, step)
    long = {key: name for key, name in zip(keys, header, strict=True) if _is_long(schema[name])}
    decimals = _long_decimals(file, long) if long else pl.DataFrame()
    scan = scan.with_columns(
        _without_extension(key, dtype)
        for key, dtype in zip(keys, schema.dtypes(), strict=True)
        if hasattr(dtype, "ext_name")
    )
    scan = scan.drop(long).with_columns(
        pl.col(key).dt.convert_time_zone("UTC")
        for key, dtype in zip(keys, schema.dtypes(), strict=True)
        if isinstance(dtype, pl.Datetime) and (dtype.time_zone or "").startswith(("+", "-"))
    )
    for start in starts:
        frame = pl.DataFrame([*scan.slice(start, step).collect(), *decimals.slice(start, step)])
        yield Table(source, header, frame[keys], row_numbers(start + 1, frame.height))


def _without_extension(key: str, dtype: Any) -> pl.Expr:
    """Take a library's own type as it is stored. A period of pandas stands for its start."""
    stored = pl.col(key).ext.storage()
    if dtype.ext_name() == "pandas.period":
        frequency = json.loads(dtype.ext_metadata())["freq"]
        if unit := _PERIODS.get(frequency):
            return pl.datetime(1970, 1, 1).dt.offset_by(stored.cast(pl.String) + unit).alias(key)
    return stored


def _width(dtype: pl.DataType) -> int:
    """The cells that a value counts as. A list is likely to be an embedding."""
    return 256 if dtype.is_nested() else 1


def _is_long(dtype: pl.DataType) -> bool:
    return isinstance(dtype, pl.Decimal) and (dtype.precision or 0) > _POLARS_DIGITS


def _long_decimals(file: IO[bytes], names: dict[str, str]) -> pl.DataFrame:
    """The columns that only PyArrow can decode, as floats."""
    with needs_extra("parquet"):
        from pyarrow.parquet import ParquetFile

    columns = ParquetFile(file).read(list(names.values())).columns
    return pl.DataFrame(
        pl.Series(key, column.cast("string")).cast(pl.Float64)
        for key, column in zip(names, columns, strict=True)
    )
