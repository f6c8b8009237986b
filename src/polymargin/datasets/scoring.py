"""Reading a file for a fitted model, each column as training read it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.sparse as sp

from polymargin.datasets.dataset import Dataset
from polymargin.datasets.labels import known_labels, labelled_rows, read_weights
from polymargin.features import Encoded, Schema
from polymargin.features.cells import Origin
from polymargin.features.frames import FileFrame
from polymargin.features.parsing import parse_number
from polymargin.tables.layout import without_totals
from polymargin.tables.libsvm import LABEL, read_libsvm, select_indices
from polymargin.tables.options import ReadOptions, Roles
from polymargin.tables.source import Source, open_source
from polymargin.tables.table import Table, concatenate


def feature_blocks(
    path: str, schema: Schema, options: ReadOptions, others: Sequence[str]
) -> Iterator[tuple[Encoded, Table]]:
    """Yield the features of each block of rows, with the table that holds its `others` columns."""
    with open_source(path, schema.file.complete(options)) as source:
        if source.format == "libsvm":
            yield from _sparse_blocks(source, schema)
        else:
            reader = _Reader(source, schema, others)
            for table in reader.tables():
                yield reader.encode(table), table


def read_labelled_file(
    path: str,
    schema: Schema,
    options: ReadOptions,
    classes: Sequence[str],
    roles: Roles | None = None,
) -> Dataset:
    """Read features, weights and labels. A label that is one of `classes` gets its spelling.

    Without `roles` the file is like the training file, though it may lack the weights.
    """
    target = (roles and roles.target) or schema.file.target
    weight = roles.weight if roles else schema.file.weight
    others = [name for name in (target, weight, *(roles.ignore if roles else ())) if name]
    with open_source(path, schema.file.complete(options)) as source:
        reader = _Reader(source, schema, others)
        if source.format == "libsvm":
            blocks, tables = zip(*_sparse_blocks(source, schema), strict=True)
            X = Encoded(schema, sp.vstack([block.matrix for block in blocks], format="csr"))
            table, target = concatenate(tables), LABEL
        else:
            table = concatenate(list(reader.tables(classes)))
            target = target or reader.only_other_column(table)
            table = labelled_rows(table, target, reader.origin)
            X = reader.encode(table)
    has_weights = weight and (roles or table.has(weight))
    weights = read_weights(table, weight, reader.origin) if weight and has_weights else None
    labels = known_labels(table, target, reader.origin, classes)
    cells = None if source.format == "libsvm" else table
    return Dataset(table.source, X, labels, weights, table.rows.to_numpy(), cells)


def _sparse_blocks(source: Source, schema: Schema) -> Iterator[tuple[Encoded, Table]]:
    if schema.names or schema.encoders:
        raise ValueError(
            f"{source.name} is a LIBSVM file, but the model needs a table with its columns."
        )
    first_index = source.options.first_index
    for X, table in read_libsvm(source):
        if first_index is None:  # the model was trained in Python
            first_index = _evident_first_index(X, schema.n_columns, source.name)
        X = select_indices(X, first_index, schema.n_columns)
        yield Encoded(schema, schema.encode(X) if X.shape[0] else X), table


def _evident_first_index(X: sp.csr_array, n_features: int, source: str) -> int:
    if 0 in X.indices:
        return 0
    if X.shape[1] == n_features + 1:
        return 1
    raise ValueError(
        f"{source}: its indices could start at 0 or at 1. Say which with --first-index."
    )


@dataclass
class _Reader:
    """Finds a model's columns in one file."""

    source: Source
    schema: Schema
    others: Sequence[str]  # columns that are no features

    @cached_property
    def origin(self) -> Origin:
        return Origin(self.source.name, self.source.options, is_typed=False)

    def tables(self, classes: Sequence[str] = ()) -> Iterator[Table]:
        schema = self.schema
        if schema.names:
            spelled = [*self._names_of("category"), *self._names_of("text")]
            tables = self.source.tables([*schema.names, *self.others], [*spelled, *self.others])
        else:
            tables = self.source.tables(self.others, None if schema.encoders else self.others)
        levels = (level for levels in schema.levels.values() for level in levels)
        return without_totals(tables, known=[*classes, *levels])

    def encode(self, table: Table) -> Encoded:
        schema = self.schema
        positions = self._by_name(table) if schema.names else self._in_order(table)
        if not len(table):
            return Encoded(schema, np.empty((0, schema.n_features)))
        return Encoded(schema, schema.encode(FileFrame(table, None, self.origin, positions)))

    def only_other_column(self, table: Table) -> str:
        if self.schema.names:
            taken = table.locate([*filter(table.has, self.schema.names), *self.others])
            rest = [name for at, name in enumerate(table.header) if name and at not in taken]
            if len(rest) == 1:
                return rest[0]
        raise ValueError("This model does not know which column holds the classes. Use --target.")

    def _names_of(self, kind: str) -> list[str]:
        return [self.schema.name(at) for at, e in self.schema.encoders.items() if e.kind == kind]

    def _by_name(self, table: Table) -> list[int]:
        """Locate the columns. One that the model does not use need not be there."""
        names, unused = self.schema.names or [], self.schema.unused
        needed = [name for name in names if name not in unused]
        position_of = dict(zip(needed, table.locate(needed), strict=True))
        if len(set(position_of.values())) < len(position_of):
            raise ValueError(
                f"{table.source} must spell the column names exactly, as the model has some "
                "that differ only in letter case or spaces."
            )
        return [position_of.get(name, 0) for name in names]

    def _in_order(self, table: Table) -> list[int]:
        skipped = table.locate(self.others)
        positions = [at for at, name in enumerate(table.header) if name and at not in skipped]
        if len(positions) != self.schema.n_columns:
            raise ValueError(
                f"The model was trained without column names, so it takes its "
                f"{self.schema.n_columns:,} features in order, but {table.source} has "
                f"{len(positions):,} columns for them. Use --ignore for any that are no features."
            )
        names = (table.header[position].replace(",", ".") for position in positions)
        numbers = np.array([parse_number(name, "point") for name in names], float)
        counts_columns = not np.isnan(numbers).any() and (np.diff(numbers) == 1).all()
        is_data = np.isfinite(numbers).mean() > 0.5 and not counts_columns
        if is_data and not self.source.options.header_row:
            raise ValueError(
                f"{table.source} starts with numbers. Use --header-row 0 if they are data, or "
                "--header-row 1 if they are the header."
            )
        return positions
