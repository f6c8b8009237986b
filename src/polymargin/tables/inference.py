"""Deciding what each column of a training file holds."""

import logging
import re
from dataclasses import dataclass

import polars as pl

from polymargin.tables.categories import merge_spellings
from polymargin.tables.missing import is_missing_category
from polymargin.tables.notation import NOTATIONS, NUMBERS
from polymargin.tables.options import ReadOptions
from polymargin.tables.recipe import Column
from polymargin.tables.spelling import listing, quote
from polymargin.tables.table import Cells, Table
from polymargin.tables.values import Values, read_values, stored_notation

_IDENTIFIER_NAME = re.compile(
    r"(?i:(^|[\W_])(id|uuid|guid)$|^id[\W_])|[a-z]I[dD]$"
    r"|(?i:^unnamed: 0$)|^__index_level_\d+__$"  # the index of a pandas frame
)
_NUMBER_WITH_UNIT = r"^\s*-?\d[\d.,]*\s*([\pL°][\pL/²³]{0,7})\s*$"
_ENOUGH_ROWS = 20  # below this, distinct values are no sign of an identifier
_MOST_LEVELS = 20  # of a scale such as 2, 3, 4, "5 or more"

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Feature:
    column: Column
    values: pl.Series


@dataclass(frozen=True)
class LeftOut:
    reason: str


def infer_feature(
    cells: Cells, table: Table, options: ReadOptions, kind: str | None
) -> Feature | LeftOut:
    """Read a column as `kind`, or as what its cells suggest if that is None."""
    dtype = cells.values.dtype
    if dtype.is_nested() or dtype == pl.Binary:
        return LeftOut("lists, records or bytes")
    if kind == "number":
        values: Values | None = read_values(cells, NUMBERS, table, options)
    elif kind == "category" or dtype in (pl.Categorical, pl.Enum):
        values = None
    else:
        values = _as_values(cells, table, options)

    if values is None:
        missing = is_missing_category(cells.text, options)
        if kind is None and dtype == pl.String:
            _refuse_units(cells, missing)
        if kind is None and _names_rows(cells.text.filter(~missing), cells.name):
            return LeftOut("an identifier or free text: nearly every value differs")
        series = merge_spellings(cells, missing, options.keep_case)
        column = Column(
            cells.name, "category", categories=tuple(series.drop_nulls().unique().sort())
        )
    else:
        if kind is None and _numbers_rows(values):
            return LeftOut("an identifier: it numbers the rows")
        name = quote(cells.name)
        column = Column(cells.name, values.notation.noun, values.style)
        series = values.checked(f" If they are right, use --categories {name} or --ignore {name}.")
    return LeftOut("empty") if series.null_count() == len(series) else Feature(column, series)


def _as_values(cells: Cells, table: Table, options: ReadOptions) -> Values | None:
    """The column as numbers or dates, bad cells and all, if that is what it mostly holds."""
    if notation := stored_notation(cells):
        return read_values(cells, notation, table, options)
    for notation in NOTATIONS.values():
        if not cells.text.str.contains(notation.possible).any():
            continue
        values = read_values(cells, notation, table, options)
        good, bad = values.parsed.drop_nulls(), cells.text.filter(values.bad)
        if bad.is_empty():
            return values
        if len(good) < len(bad) and good.n_unique() <= max(bad.n_unique(), _MOST_LEVELS):
            continue
        if notation is NUMBERS and _is_scale(good, bad):
            words = listing(map(quote, bad.unique().sort()))
            log.info(f"{cells}: reading categories, as there is {words} beside a few numbers.")
            return None
        return values
    return None


def _is_scale(numbers: pl.Series, words: pl.Series) -> bool:
    """Whether a few numbers and words all recur often, unlike measurements and slips."""
    return (
        numbers.n_unique() <= min(_MOST_LEVELS, len(numbers) / 5)
        and words.n_unique() <= len(words) / 5
        and len(words) >= len(numbers) / 10
    )


def _refuse_units(cells: Cells, missing: pl.Series) -> None:
    """Measurements such as "12.5 kg" would lose their order as categories."""
    distinct = cells.text.filter(~missing).unique()
    units = distinct.str.extract(_NUMBER_WITH_UNIT).drop_nulls()
    if len(units) > max(_MOST_LEVELS, len(distinct) / 2) and units.n_unique() <= 3:
        example = cells.point_to(cells.text.str.contains(_NUMBER_WITH_UNIT).fill_null(False))
        raise ValueError(
            f"{cells} has numbers with units: {example}. Remove the units, or use "
            f"--categories {quote(cells.name)} or --ignore {quote(cells.name)}."
        )


def _names_rows(values: pl.Series, name: str) -> bool:
    share = values.n_unique() / max(len(values), 1)
    if _IDENTIFIER_NAME.search(name):
        return share > 0.75
    return share > 0.95 and len(values) >= _ENOUGH_ROWS


def _numbers_rows(values: Values) -> bool:
    """Whether whole numbers count upwards, or all differ under a name such as "customer_id"."""
    if values.notation is not NUMBERS:
        return False
    numbers, name = values.parsed.drop_nulls(), values.cells.name
    if _IDENTIFIER_NAME.search(name):
        return (numbers.round() == numbers).all() and _names_rows(numbers, name)
    spans_rows = len(numbers) >= _ENOUGH_ROWS and numbers[-1] - numbers[0] == len(numbers) - 1
    return spans_rows and (numbers.diff() == 1).all()
