"""Reading a column in a notation that has two styles, as 1.234 and 01/02/2024 have."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from polymargin.features.cells import Cells
from polymargin.features.gaps import is_missing_value
from polymargin.features.parsing import parse_date, parse_number
from polymargin.tables.spelling import quote

_SERIAL_DATE = r"^\s*[1-6]\d{4}([.,]\d+)?\s*$"  # days, from about 1927 to 2091

Parser = Callable[[str, str], float | None]


@dataclass(frozen=True)
class Notation:
    noun: str
    option: str  # the field of ReadOptions that settles the style
    styles: tuple[str, str]
    parse: Parser
    telling: str  # a pattern for the cells in which the style can matter
    n_telling: int  # so many of them are compared

    def style(self, cells: Cells, usual: str | None = None) -> str | None:
        """Return the column's style, or None if it makes no difference.

        The option decides, then the column's own cells, then the rest of the file together with
        the `usual` style of this column. Where these leave a doubt, the user must say.
        """
        origin = cells.origin
        style = getattr(origin.options, self.option)
        if style is None and (fitting := self._fitting_styles(cells)):
            usual = origin.styles.get(cells.name, usual)
            style = fitting[0] if len(fitting) == 1 else self._settle(cells, usual)
            origin.styles[cells.name] = style
        return style

    def read(self, cells: Cells, style: str | None, parse: Parser | None = None) -> np.ndarray:
        """Return each cell's value, or NaN if it is missing. Any other cell is an error."""
        values, is_bad = self.attempt(cells, style, parse)
        if is_bad.any():
            raise self.refusal(cells, is_bad)
        return values

    def attempt(
        self, cells: Cells, style: str | None, parse: Parser | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the values, and which cells are neither values nor missing."""
        parse, style, options = parse or self.parse, style or self.styles[0], cells.origin.options
        if self is NUMBERS:
            cells = cells.plain_numbers(style)
        if cells.stored in ("vector", "other"):
            return np.full(len(cells), np.nan), np.ones(len(cells), bool)
        values = cells.values
        if values is not None and (cells.stored == "date") != (self is DATES):
            values = np.where(np.isnan(values), np.nan, np.inf)  # no number is a date
        if values is None or cells.stored == "text":
            parsed = [parse(text, style) for text in cells.written.spellings]
            for place, text in enumerate(cells.written.spellings):
                if parsed[place] is None:
                    parsed[place] = np.nan if is_missing_value(text, options) else np.inf
            of_text = cells.written.spread(parsed, np.nan, np.float64)
            values = of_text if values is None else np.where(np.isnan(values), of_text, values)
        # The user's own spellings of a missing value may look like values, as -999 does.
        if codes := [code for text in options.missing if (code := parse(text, style)) is not None]:
            values = np.where(np.isin(values, codes), np.nan, values)
        return values, np.isinf(values)

    def refusal(self, cells: Cells, is_bad: np.ndarray, advice: str = "") -> ValueError:
        first = cells.take(np.flatnonzero(is_bad)[:5])
        texts = Cells(first.name, "text", None, first.spell, first.origin)
        if self is DATES and texts.matching(_SERIAL_DATE, 10) == texts.text.spellings:
            # They are not read as dates, since a workbook counts from either 1900 or 1904.
            remedy = (
                "These look like a spreadsheet's serial numbers. Format the column as dates there "
                "and save the file again."
            )
        else:
            remedy = cells.origin.advice(
                f"Correct these cells, or use --missing {quote(first.texts()[0])} to read such "
                "cells as missing.",
                "Correct these cells, or make them None or NaN if they are missing.",
            )
        return ValueError(
            f"{cells} should hold {self.noun}s, but has {cells.point_to(is_bad)}. {remedy}{advice}"
        )

    def _fitting_styles(self, cells: Cells) -> list[str]:
        """Return the styles that read the most cells; none if the style makes no difference."""
        if cells.stored not in ("text", "category"):
            return []
        sample = cells.matching(self.telling, self.n_telling)
        first, second = ([self.parse(text, style) for text in sample] for style in self.styles)
        if first == second:
            return []
        unread = first.count(None), second.count(None)
        return [style for style, n in zip(self.styles, unread, strict=True) if n == min(unread)]

    def _settle(self, cells: Cells, usual: str | None) -> str:
        fits = map(self._fitting_styles, cells.origin.text_columns())
        hints = {fit[0] for fit in fits if len(fit) == 1} | ({usual} if usual else set())
        if len(hints) == 1:
            return hints.pop()
        if self is NUMBERS and _implies_decimal_point(cells):
            return "point"
        first, second = (self.attempt(cells, style)[0] for style in self.styles)
        differs = np.isfinite(first) & np.isfinite(second) & (first != second)
        flag = "--" + self.option.replace("_", "-")
        remedy = cells.origin.advice(
            f"Say which with {flag} {self.styles[0]} or {flag} {self.styles[1]}.",
            f"Convert the column to {self.noun}s first.",
        )
        example = cells.point_to(differs & (differs.cumsum() == 1))
        raise ValueError(f"{cells}: the {self.noun} {example} can be read in two ways. {remedy}")


def _implies_decimal_point(cells: Cells) -> bool:
    """Spreadsheets separate with commas where decimals have points, and otherwise with ";"."""
    if cells.origin.separator in (",", ";"):
        return cells.origin.separator == ","
    return not cells.matching(r"\d,\d", 1)


NUMBERS = Notation("number", "decimal", ("point", "comma"), parse_number, r"^[^A-Za-z]*[.,]\d", 300)
DATES = Notation(
    "date", "date_order", ("dmy", "mdy"), parse_date, r"^\s*\d\d?[-/.] ?\d\d?[-/.]", 2000
)
