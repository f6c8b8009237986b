"""Notations with two styles, such as 1.234 or 01/02/2024, and how to tell which one a file uses."""

from collections.abc import Callable
from dataclasses import dataclass

import polars as pl

from polymargin.tables.dates import parse_dates
from polymargin.tables.numbers import parse_numbers
from polymargin.tables.options import ReadOptions
from polymargin.tables.table import Cells, Table

_SAMPLE_CELLS = 5000


@dataclass(frozen=True)
class Notation:
    noun: str
    option: str  # the field of ReadOptions that settles the style
    styles: tuple[str, str]
    parse: Callable[[pl.Series, str], pl.Series]
    possible: str  # a quick pattern that every readable cell matches
    telling: str  # a pattern for the cells in which the style can matter

    def fitting_styles(self, text: pl.Series) -> list[str]:
        """The styles that read the most cells. Empty if the style makes no difference."""
        sample = text.filter(text.str.contains(self.telling))
        if sample.is_empty():
            return []
        sample = sample.gather_every(len(sample) // _SAMPLE_CELLS + 1)
        first, second = (self.parse(sample, style) for style in self.styles)
        if first.equals(second):
            return []
        unread = first.null_count(), second.null_count()
        return [style for style, n in zip(self.styles, unread, strict=True) if n == min(unread)]

    def read(
        self, cells: Cells, table: Table, options: ReadOptions, usual: str | None = None
    ) -> tuple[pl.Series, str | None]:
        """The value of each cell or null, and the style if one mattered.

        The option decides, then the column's own cells, then the rest of the file together with
        the `usual` style of this column. Where these leave a doubt, the user must say.
        """
        text = cells.written
        style = getattr(options, self.option)
        if style is None and (fitting := self.fitting_styles(text)):
            style = fitting[0] if len(fitting) == 1 else self._settle(cells, table, usual)
        parsed = self.parse(text, style or self.styles[0])
        if self is NUMBERS and cells.numbers is not None:
            parsed = parsed.fill_null(cells.numbers)
        return parsed, style

    def _settle(self, cells: Cells, table: Table, usual: str | None) -> str:
        dtypes = enumerate(table.frame.dtypes)
        columns = (table.cells(at).written for at, dtype in dtypes if dtype == pl.String)
        hints = {fit[0] for column in columns if len(fit := self.fitting_styles(column)) == 1}
        hints |= {usual} if usual else set()
        if len(hints) == 1:
            return hints.pop()
        if self is NUMBERS and _implies_decimal_point(cells, table):
            return "point"
        first, second = (self.parse(cells.written, style) for style in self.styles)
        example = cells.point_to(first.ne_missing(second).is_first_distinct() & (first != second))
        flag = "--" + self.option.replace("_", "-")
        raise ValueError(
            f"{cells}: the {self.noun} {example} can be read in two ways. Say which with "
            f"{flag} {self.styles[0]} or {flag} {self.styles[1]}."
        )


def _implies_decimal_point(cells: Cells, table: Table) -> bool:
    """Spreadsheets separate with commas where decimals have points, and otherwise with ";"."""
    if table.separator in (",", ";"):
        return table.separator == ","
    return not cells.text.str.contains(r"\d,\d").any()


NUMBERS = Notation(
    noun="number",
    option="decimal",
    styles=("point", "comma"),
    parse=parse_numbers,
    possible=r"^\PL*\d|(?i)^\s*(true|false)\s*$",
    telling=r"^\PL*[.,]\d",
)
DATES = Notation(
    noun="date",
    option="date_order",
    styles=("dmy", "mdy"),
    parse=parse_dates,
    possible=r"\d\D+\d\d",
    telling=r"^\s*\d\d?[-/.] ?\d\d?[-/.]",
)
NOTATIONS = {notation.noun: notation for notation in (NUMBERS, DATES)}
