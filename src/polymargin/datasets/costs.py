"""A cost matrix as a table: true classes down the first column, predicted ones along the top."""

from collections.abc import Sequence

import numpy as np

from polymargin.datasets.labels import read_amounts
from polymargin.features.cells import Origin
from polymargin.features.frames import file_cells
from polymargin.features.spellings import matcher
from polymargin.tables.options import ReadOptions
from polymargin.tables.source import open_source
from polymargin.tables.spelling import listing, quote, suggest
from polymargin.tables.table import concatenate


def read_costs(path: str, classes: Sequence[str], options: ReadOptions) -> np.ndarray:
    """Return `costs[true, predicted]` in the order of `classes`."""
    options = ReadOptions(decimal=options.decimal, keep_case=options.keep_case)
    with open_source(path, options) as source:
        table = concatenate(list(source.tables(classes, as_text=None)))
    true = table.text(0).fill_null("").to_list()
    rows = _positions(true, classes, options, f"{path}, first column")
    columns = _positions(table.header[1:], classes, options, f"{path}, header")

    costs = np.empty((len(classes), len(classes)))
    for predicted, position in enumerate(columns):
        cells = file_cells(table, position + 1, Origin(table.source, options, is_typed=False))
        costs[:, predicted] = read_amounts(cells, "costs")[rows]
        if costs[predicted, predicted]:
            row = table.rows[rows[predicted]]
            raise ValueError(f"{cells}, row {row}: a right prediction must cost 0.")
    return costs


def _positions(
    names: Sequence[str], classes: Sequence[str], options: ReadOptions, where: str
) -> list[int]:
    """Where each class stands among `names`."""
    find = matcher(classes, options.keep_case, as_codes=False)
    found: dict[str, int] = {}
    for position, name in enumerate(names):
        if not name.strip():
            continue
        if (known := find(name)) is None:
            raise ValueError(f"{where}: {quote(name)} is not a class. {suggest(name, classes)}")
        if found.setdefault(label := classes[known], position) != position:
            raise ValueError(f"{where}: the class {quote(label)} occurs twice.")
    if absent := [quote(label) for label in classes if label not in found]:
        raise ValueError(f"{where}: every class is needed, and {listing(absent)} is not there.")
    return [found[label] for label in classes]
