"""The target column and the weights."""

import logging
import re
from collections.abc import Sequence

import numpy as np
import polars as pl

from polymargin.features.cells import Cells, Origin
from polymargin.features.frames import file_cells
from polymargin.features.gaps import is_blank, is_missing_value
from polymargin.features.notation import NUMBERS
from polymargin.features.spellings import matcher, usual_spellings
from polymargin.tables.spelling import count, listing, quote
from polymargin.tables.table import Table

_FEW_CLASSES = 20
_WHOLE = re.compile(r"0|-?[1-9][0-9]{0,17}")

log = logging.getLogger(__name__)


def column(table: Table, name: str, origin: Origin) -> Cells:
    return file_cells(table, table.locate([name])[0], origin)


def labelled_rows(table: Table, target: str, origin: Origin) -> Table:
    """Drop the rows that have no label, and say so. "NA" and "None" can be classes."""
    cells = column(table, target, origin)
    blanks = [is_blank(text, origin.options) for text in cells.text.spellings]
    missing = cells.text.spread(blanks, True, bool)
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
    return table.filter(pl.Series(~missing))


def training_labels(table: Table, target: str, origin: Origin) -> np.ndarray:
    """Return the labels as integers if that changes no spelling, and otherwise as text."""
    cells = _label_cells(table, target, origin)

    def ask(labels: list[str]) -> None:
        raise ValueError(
            f"{cells}: the common labels {listing(map(quote, labels))} differ only in letter case. "
            "Use --keep-case if they are different classes, or --merge-case if they are one."
        )

    counts = dict(zip(cells.text.spellings, cells.counts.tolist(), strict=False))
    usual = usual_spellings(cells, counts, ask)
    classes = sorted(set(usual.values()))
    _check_classes(cells, classes)
    if doubtful := [label for label in classes if is_missing_value(label, origin.options)]:
        label = quote(doubtful[0])
        log.info(
            f"{cells}: {label} counts as a class. If it means no label, use --missing {label}."
        )
    labels = [usual[text] for text in cells.text.spellings]
    if all(map(_WHOLE.fullmatch, classes)):
        return cells.text.spread(list(map(int, labels)), 0, np.int64)
    return cells.text.spread(labels, None, object)


def known_labels(table: Table, target: str, origin: Origin, classes: Sequence[str]) -> np.ndarray:
    """Return the labels as text. One that stands for one of `classes` gets its spelling."""
    text = _label_cells(table, target, origin).text
    find = matcher(classes, origin.options.keep_case, as_codes=False)
    labels = [
        label.strip() if (at := find(label)) is None else classes[at] for label in text.spellings
    ]
    return text.spread(labels, None, object)


def _label_cells(table: Table, target: str, origin: Origin) -> Cells:
    """Take the labels as the file would spell them, whatever their type."""
    position = table.locate([target])[0]
    spelled = Table(
        table.source, [table.header[position]], table.text(position).to_frame(), table.rows
    )
    return file_cells(spelled, 0, origin)


def _check_classes(cells: Cells, classes: list[str]) -> None:
    n_classes, n_rows = len(classes), len(cells)
    if n_classes == 1:
        raise ValueError(f"{cells} has only one class, {quote(classes[0])}. It needs two or more.")
    if n_classes <= _FEW_CLASSES:
        return
    n_lone = np.count_nonzero(cells.counts == 1)
    n_fractions = sum(bool(re.fullmatch(r"[-+\d]*[.,]\d*[1-9]\S*", label)) for label in classes)
    # Fractions can be codes, as in a medical classification, but codes recur.
    if (n_fractions > n_classes / 2 and n_lone > n_classes / 10) or n_lone > n_rows / 2:
        raise ValueError(
            f"{cells} has {n_classes:,} different values in {count(n_rows, 'row')}, so it looks "
            "like a continuous quantity or an identifier. --target must be a column of classes."
        )


def read_amounts(cells: Cells, what: str) -> np.ndarray:
    """Read finite numbers, none of them missing or negative."""
    values = NUMBERS.attempt(cells, NUMBERS.style(cells))[0].astype(np.float64)
    if (wrong := ~(np.isfinite(values) & (values >= 0))).any():
        raise ValueError(f"{cells} must hold {what} of 0 or more, but has {cells.point_to(wrong)}.")
    return values


def read_weights(table: Table, name: str, origin: Origin) -> np.ndarray:
    cells = column(table, name, origin)
    weights = read_amounts(cells, "weights")
    if not weights.any():
        raise ValueError(f"{cells}: every weight is 0.")
    return weights
