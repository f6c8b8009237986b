"""Reading a column as numbers or dates, and refusing the cells that are neither."""

import math
from dataclasses import dataclass

import numpy as np
import polars as pl

from polymargin.tables.missing import is_missing_value
from polymargin.tables.notation import DATES, NUMBERS, Notation
from polymargin.tables.options import ReadOptions
from polymargin.tables.spelling import quote
from polymargin.tables.table import Cells, Table

_SERIAL_DATE = r"^\s*[1-6]\d{4}([.,]\d+)?\s*$"  # days, from about 1927 to 2091


@dataclass(frozen=True)
class Values:
    """A column read in one notation."""

    cells: Cells
    notation: Notation
    parsed: pl.Series  # null where a cell is missing or bad
    bad: pl.Series
    style: str | None

    def checked(self, advice: str = "") -> pl.Series:
        """The values, if no cell is bad."""
        if not self.bad.any():
            return self.parsed
        bad = self.cells.text.filter(self.bad)
        if self.notation is DATES and bad.str.contains(_SERIAL_DATE).all():
            # They are not read as dates, since a workbook counts from either 1900 or 1904.
            remedy = (
                "These look like a spreadsheet's serial numbers. Format the column as dates there "
                "and save the file again."
            )
        else:
            remedy = (
                f"Correct these cells, or use --missing {quote(bad[0])} to read such cells as "
                "missing."
            )
        raise ValueError(
            f"{self.cells} should hold {self.notation.noun}s, but has "
            f"{self.cells.point_to(self.bad)}. {remedy}{advice}"
        )


def stored_notation(cells: Cells) -> Notation | None:
    """The notation that the file itself gave this column."""
    dtype = cells.values.dtype
    if dtype.is_numeric() or dtype in (pl.Boolean, pl.Duration):
        return NUMBERS
    return DATES if dtype in (pl.Date, pl.Datetime) else None


def read_values(
    cells: Cells, notation: Notation, table: Table, options: ReadOptions, usual: str | None = None
) -> Values:
    """Read a column as float64 numbers or as UTC moments. A column of booleans is 1 and 0."""
    if stored_notation(cells) is notation:
        parsed, style = _stored_values(cells.values, notation), None
        bad = pl.Series(np.zeros(len(parsed), bool))
    else:
        parsed, style = notation.read(cells, table, options, usual)
        bad = parsed.is_null() & cells.values.is_not_null()
    if notation is NUMBERS and not math.isfinite(parsed.sum()):
        bad |= parsed.is_infinite().fill_null(False)
        parsed = parsed.set(~parsed.is_finite(), None)
    if options.missing:  # these may look like values, as -999 does
        codes = notation.parse(pl.Series(options.missing), style or notation.styles[0])
        parsed = parsed.set(parsed.is_in(codes.drop_nulls().implode()), None)
    if bad.any():
        bad &= ~is_missing_value(cells.text.set(~bad, None), options)
    if notation is NUMBERS and bad.any() and parsed.is_null().all():
        truths = cells.text.str.strip_chars().str.to_lowercase()
        truths = truths.replace_strict({"true": 1.0, "false": 0.0}, default=None)
        if truths.count() == bad.sum():
            parsed, bad = truths, bad & False
    return Values(cells, notation, parsed, bad, style)


def _stored_values(values: pl.Series, notation: Notation) -> pl.Series:
    if notation is DATES:
        return values.dt.epoch("us").cast(pl.Datetime("us"))
    if values.dtype == pl.Duration:
        return values.dt.total_microseconds() / 1e6
    return values.cast(pl.Float64)
