"""Reading a file for a fitted model, each column as training read it."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl
import scipy.sparse as sp

from polymargin.tables.categories import match_spellings
from polymargin.tables.dataset import Dataset
from polymargin.tables.labels import labelled_rows, read_weights
from polymargin.tables.layout import without_totals
from polymargin.tables.libsvm import LABEL, read_libsvm, select_indices
from polymargin.tables.missing import is_missing_category
from polymargin.tables.notation import NOTATIONS, NUMBERS
from polymargin.tables.numbers import parse_numbers
from polymargin.tables.options import ReadOptions
from polymargin.tables.recipe import Column, Recipe
from polymargin.tables.source import Source, open_source
from polymargin.tables.spelling import listing, quote
from polymargin.tables.table import Cells, Table, concatenate
from polymargin.tables.values import read_values

log = logging.getLogger(__name__)


def feature_blocks(
    path: str, recipe: Recipe, options: ReadOptions, others: Sequence[str]
) -> Iterator[tuple[Any, Table]]:
    """Yield the features of each block of rows, with the table that holds its `others` columns."""
    with open_source(path, recipe.complete(options)) as source:
        if source.format == "libsvm":
            yield from _sparse_blocks(source, recipe)
        else:
            reader = _FeatureReader(recipe, source.options, others)
            for table in reader.tables(source):
                yield reader.read(table), table


def read_labelled_file(
    path: str,
    recipe: Recipe,
    options: ReadOptions,
    classes: Sequence[str],
    ignore: Sequence[str] = (),
    require_weight: bool = True,
) -> Dataset:
    """Read features, weights and labels. A label that is one of `classes` gets its spelling."""
    with open_source(path, recipe.complete(options)) as source:
        options, weights = source.options, None
        if source.format == "libsvm":
            blocks, tables = zip(*_sparse_blocks(source, recipe), strict=True)
            X, table, target = sp.vstack(blocks, format="csr"), concatenate(tables), LABEL
        else:
            others = [name for name in (recipe.target, recipe.weight, *ignore) if name]
            reader = _FeatureReader(recipe, options, others)
            table = concatenate(list(reader.tables(source, classes)))
            target = recipe.target or _only_other_column(table, reader)
            table = labelled_rows(table, target, options)
            X = reader.read(table)
        if recipe.weight and (require_weight or table.has(recipe.weight)):
            weights = read_weights(table, recipe.weight, options)
    text = table.column(target).text
    labels = match_spellings(text, classes, options.keep_case).fill_null(text.str.strip_chars())
    return Dataset(table.source, X, labels.to_numpy(), weights, table.rows.to_numpy())


def _only_other_column(table: Table, reader: "_FeatureReader") -> str:
    if reader.recipe.named:
        taken = table.locate([*(column.name for column in reader.columns), *reader.others])
        rest = [name for at, name in enumerate(table.header) if name and at not in taken]
        if len(rest) == 1:
            return rest[0]
    raise ValueError("This model does not know which column holds the classes. Use --target.")


def _sparse_blocks(source: Source, recipe: Recipe) -> Iterator[tuple[sp.csr_array, Table]]:
    if recipe.columns is not None:
        raise ValueError(
            f"{source.name} is a LIBSVM file, but the model needs a table with its columns."
        )
    first_index = source.options.first_index
    for X, table in read_libsvm(source):
        if first_index is None:  # the model was trained in Python
            first_index = _evident_first_index(X, recipe.n_features, source.name)
        yield select_indices(X, first_index, recipe.n_features), table


def _evident_first_index(X: sp.csr_array, n_features: int, source: str) -> int:
    if 0 in X.indices:
        return 0
    if X.shape[1] == n_features + 1:
        return 1
    raise ValueError(
        f"{source}: its indices could start at 0 or at 1. Say which with --first-index."
    )


@dataclass
class _FeatureReader:
    """Reads one file's blocks. What earlier blocks showed holds for later ones."""

    recipe: Recipe
    options: ReadOptions
    others: Sequence[str]  # columns that are no features
    styles: dict[str, str] = field(default_factory=dict)
    warned: set[str] = field(default_factory=set)

    @property
    def columns(self) -> Sequence[Column]:
        unnamed = (Column(f"x{position}", "number") for position in range(self.recipe.n_features))
        return self.recipe.columns or list(unnamed)

    def tables(self, source: Source, classes: Sequence[str] = ()) -> Iterator[Table]:
        columns = self.columns
        features = [column.name for column in columns]
        if self.recipe.named:
            categories = [column.name for column in columns if column.kind == "category"]
            tables = source.tables([*features, *self.others], as_text=[*categories, *self.others])
        else:
            as_text = None if self.recipe.columns else self.others
            tables = source.tables(self.others, as_text)
        levels = (level for column in columns for level in column.categories)
        return without_totals(tables, known=[*classes, *levels])

    def read(self, table: Table) -> pl.DataFrame | np.ndarray:
        columns = self.columns
        if self.recipe.named:
            positions = table.locate([column.name for column in columns])
            if len(set(positions)) < len(positions):
                raise ValueError(
                    f"{table.source} must spell the column names exactly, as the model has some "
                    "that differ only in letter case or spaces."
                )
        else:
            positions = self._positions_in_order(table)
        X = pl.DataFrame(
            self._read_column(column, table.cells(position), table).alias(column.name)
            for column, position in zip(columns, positions, strict=True)
        )
        if self.recipe.named:
            return X
        return X.to_numpy() if self.recipe.columns is None else np.array(X.rows(), dtype=object)

    def _positions_in_order(self, table: Table) -> list[int]:
        skipped = table.locate(self.others)
        positions = [at for at, name in enumerate(table.header) if name and at not in skipped]
        if len(positions) != self.recipe.n_features:
            raise ValueError(
                f"The model was trained without column names, so it takes its "
                f"{self.recipe.n_features:,} features in order, but {table.source} has "
                f"{len(positions):,} columns for them. Use --ignore for any that are no features."
            )
        names = pl.Series([table.header[position] for position in positions], dtype=pl.String)
        numbers = parse_numbers(names, "point").fill_null(parse_numbers(names, "comma"))
        counts_columns = numbers.null_count() == 0 and (numbers.diff() == 1).all()
        if numbers.count() > len(names) / 2 and not counts_columns and not self.options.header_row:
            raise ValueError(
                f"{table.source} starts with numbers. Use --header-row 0 if they are data, or "
                "--header-row 1 if they are the header."
            )
        return positions

    def _read_column(self, column: Column, cells: Cells, table: Table) -> pl.Series:
        if column.kind == "category":
            return self._read_categories(column, cells)
        notation = NOTATIONS[column.kind]
        # Another separator means another locale, in which training's decimal mark says nothing.
        alike = notation is not NUMBERS or table.separator == self.recipe.separator
        usual = self.styles.get(column.name, column.style if alike else None)
        values = read_values(cells, notation, table, self.options, usual)
        if values.style:
            self.styles[column.name] = values.style
        return values.checked()

    def _read_categories(self, column: Column, cells: Cells) -> pl.Series:
        text = cells.text
        known = match_spellings(text, column.categories, self.options.keep_case)
        if known.null_count() > text.null_count() and column.name not in self.warned:
            unseen = text.filter(known.is_null()).unique().sort()
            if len(unseen := unseen.filter(~is_missing_category(unseen, self.options))):
                self.warned.add(column.name)
                log.info(
                    f"{cells}: reading as missing what training did not see: "
                    f"{listing(map(quote, unseen))}."
                )
        return known
