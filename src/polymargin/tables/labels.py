"""The target column and the weights."""

import logging

import numpy as np
import polars as pl

from polymargin.tables.categories import merge_spellings
from polymargin.tables.missing import is_missing_label, is_missing_value
from polymargin.tables.notation import NUMBERS
from polymargin.tables.numbers import parse_numbers
from polymargin.tables.options import ReadOptions
from polymargin.tables.spelling import count, listing, quote
from polymargin.tables.table import Cells, Table
from polymargin.tables.values import read_values

_FEW_CLASSES = 20

log = logging.getLogger(__name__)


def labelled_rows(table: Table, target: str, options: ReadOptions) -> Table:
    """Drop the rows that have no label, and say so."""
    cells = table.column(target)
    missing = is_missing_label(cells.text, options)
    if missing.all():
        raise ValueError(
            f"{cells} has no labels." if len(table) else f"{table.source} has no rows."
        )
    if missing.any():
        rows = table.rows.filter(missing)
        log.info(
            f"{table.source}: left out {count(len(rows), 'row')} without a label "
            f"(row {listing(rows)})."
        )
    return table.filter(~missing)


def training_labels(cells: Cells, options: ReadOptions) -> np.ndarray:
    """The labels as integers if that changes no spelling, and otherwise as text."""
    labels = merge_spellings(cells, cells.text.is_null(), options.keep_case)
    classes = labels.unique().sort()
    _check_classes(cells, classes)
    if doubtful := classes.filter(is_missing_value(classes, options)).to_list():
        label = quote(doubtful[0])
        log.info(
            f"{cells}: {label} counts as a class. If it means no label, use --missing {label}."
        )
    whole = classes.cast(pl.Int64, strict=False)
    values = whole if whole.cast(pl.String).equals(classes) else classes
    return values.to_numpy()[labels.cast(pl.Enum(classes)).to_physical().to_numpy()]


def _check_classes(cells: Cells, classes: pl.Series) -> None:
    n_classes, n_rows = len(classes), len(cells.values)
    if n_classes == 1:
        raise ValueError(f"{cells} has only one class, {quote(classes[0])}. It needs two or more.")
    if n_classes <= _FEW_CLASSES:
        return
    numbers = parse_numbers(classes, "point").fill_null(parse_numbers(classes, "comma"))
    lone = cells.values.is_unique().sum()
    # Fractions can be codes, as in a medical classification, but codes recur.
    measured = (numbers.round() != numbers).sum() > n_classes / 2 and lone > n_classes / 10
    if measured or lone > n_rows / 2:
        raise ValueError(
            f"{cells} has {n_classes:,} different values in {count(n_rows, 'row')}, so it looks "
            "like a continuous quantity or an identifier. --target must be a column of classes."
        )


def read_weights(table: Table, name: str, options: ReadOptions) -> np.ndarray:
    """A column of finite weights, none of them missing or negative."""
    cells = table.column(name)
    values = read_values(cells, NUMBERS, table, options).parsed
    wrong = (values < 0).fill_null(True)
    if wrong.any():
        raise ValueError(
            f"{cells} must hold weights of 0 or more, but has {cells.point_to(wrong)}."
        )
    if not values.sum():
        raise ValueError(f"{cells}: every weight is 0.")
    return values.to_numpy()
