"""How training read each column, saved with the model so that every later row is read alike."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import groupby
from typing import Any, Self

import numpy as np
import scipy.sparse as sp

from polymargin.features.categories import Category
from polymargin.features.cells import Cells, Origin
from polymargin.features.encoder import Encoder, Unused
from polymargin.features.frames import (
    FileFrame,
    Frame,
    Matrix,
    as_floats,
    as_rows,
    is_records,
    of_records,
)
from polymargin.features.inference import IDENTIFIER_NAME, infer_encoder
from polymargin.features.numbers import Number
from polymargin.limits import MAX_FEATURES, check_limit
from polymargin.storage import storable
from polymargin.tables.options import ReadOptions

_PLAIN = Number()


@storable
@dataclass(frozen=True)
class FileNotes:
    """What the command line was told of the training file, and holds later files to."""

    target: str | None = None
    weight: str | None = None
    missing: tuple[str, ...] = ()
    keep_case: bool = False
    first_index: int | None = None  # of a LIBSVM file's features
    left_out: tuple[str, ...] = ()  # columns that are no part of the model

    def __post_init__(self) -> None:
        if not all(isinstance(text, str) for text in [*self.missing, *self.left_out]):
            raise ValueError("names and spellings must be text")

    def complete(self, options: ReadOptions) -> ReadOptions:
        """Add to `options` those of training that describe the data rather than one file."""
        return replace(
            options,
            missing=tuple(dict.fromkeys([*options.missing, *self.missing])),
            keep_case=self.keep_case or options.keep_case,
            first_index=self.first_index if options.first_index is None else options.first_index,
        )


@storable
@dataclass(frozen=True)
class Schema:
    """The columns of a training table. One without an entry in `encoders` holds plain numbers."""

    n_columns: int
    names: list[str] | None
    encoders: dict[int, Encoder] = field(default_factory=dict)
    file: FileNotes = FileNotes()

    def __post_init__(self) -> None:
        check_limit(self.n_columns, MAX_FEATURES, "features")
        if self.names is not None and [*map(type, self.names)] != [str] * self.n_columns:
            raise ValueError("there must be one name for each column")
        for position, encoder in self.encoders.items():
            if position not in range(self.n_columns) or not isinstance(encoder, Encoder):
                raise ValueError("an encoder belongs to no column")
        check_limit(self.n_features, MAX_FEATURES, "features")

    @classmethod
    def learn(cls, X: Any, categorical_features: Any = None, text_features: Any = None) -> Self:
        """Decide what each column is. The other arguments give names, positions or masks."""
        rows = as_rows(X)
        names, kinds, columns = columns_to_read(rows, categorical_features, text_features)
        return cls.of_columns(rows.shape[1], names, columns, kinds)

    @classmethod
    def of_columns(
        cls,
        n_columns: int,
        names: list[str] | None,
        columns: Mapping[int, Cells],
        kinds: Mapping[int, str],
    ) -> Self:
        """Learn from the `columns` that may not be plain numbers."""
        encoders = {at: infer_encoder(cells, kinds.get(at)) for at, cells in columns.items()}
        return cls(n_columns, names, {at: e for at, e in encoders.items() if e != _PLAIN})

    def select(self, positions: Sequence[int]) -> Self:
        """Return the schema of some of the columns."""
        encoders = {k: self.encoders[at] for k, at in enumerate(positions) if at in self.encoders}
        names = [self.name(position) for position in positions]
        return replace(self, n_columns=len(positions), names=names, encoders=encoders)

    def name(self, position: int) -> str:
        """Return the name of a column, made up as in scikit-learn if it had none."""
        return f"x{position}" if self.names is None else self.names[position]

    def encoder(self, position: int) -> Encoder:
        return self.encoders.get(position, _PLAIN)

    @property
    def levels(self) -> dict[int, list[str]]:
        """The levels of each column of categories, by its position."""
        return {at: e.levels for at, e in self.encoders.items() if isinstance(e, Category)}

    @property
    def used(self) -> list[int]:
        return [at for at in range(self.n_columns) if not isinstance(self.encoder(at), Unused)]

    @property
    def unused(self) -> dict[str, str]:
        """Why nothing is learned from a column, by its name."""
        return {self.name(at): e.reason for at, e in self.encoders.items() if isinstance(e, Unused)}

    @cached_property
    def n_features(self) -> int:
        return self.n_columns + sum(len(e.n_levels) - 1 for e in self.encoders.values())

    @cached_property
    def starts(self) -> np.ndarray:
        """Column j becomes the features `starts[j] : starts[j + 1]`."""
        widths = np.ones(self.n_columns, np.intp)
        widths[list(self.encoders)] = [len(e.n_levels) for e in self.encoders.values()]
        return np.append(0, widths.cumsum())

    @cached_property
    def n_levels(self) -> np.ndarray:
        """The number of levels of each feature; 0 for numbers."""
        counts = np.zeros(self.n_features, np.intp)
        for position, encoder in self.encoders.items():
            counts[self.starts[position] : self.starts[position + 1]] = encoder.n_levels
        return counts

    @cached_property
    def texts(self) -> list[slice]:
        """The n-gram features of each text column."""
        return [slice(block.start + 1, block.stop) for block in self._features_of("text")]

    @property
    def embeddings(self) -> list[slice]:
        return self._features_of("embedding")

    @property
    def blocks(self) -> list[slice]:
        """The runs of features that share one unit."""
        return sorted([*self.texts, *self.embeddings], key=lambda run: run.start)

    @property
    def feature_names(self) -> list[str]:
        columns = range(self.n_columns)
        return [name for at in columns for name in self.encoder(at).feature_names(self.name(at))]

    def level_names(self, feature: int) -> list[str]:
        """Name each position of a category feature."""
        column = int(np.searchsorted(self.starts, feature, side="right")) - 1
        encoder, n_levels = self.encoder(column), self.n_levels[feature]
        levels = getattr(getattr(encoder, "common", encoder), "levels", None)
        return (
            list(map(str, range(n_levels))) if levels is None else [*levels, "(other)"][:n_levels]
        )

    def read(self, X: Any) -> "Matrix | Frame | Encoded":
        """Return `X` in a form that `encode` takes. Dicts are matched by key.

        A frame may still have the columns that the command line left out.
        """
        if isinstance(X, Encoded):
            return X
        if is_records(X):
            names = self.names or [self.name(position) for position in range(self.n_columns)]
            only_lists = all(self.encoder(at).kind == "embedding" for at in range(self.n_columns))
            return of_records(X, names, only_lists)
        rows = as_rows(X)
        if isinstance(rows, Frame) and rows.shape[1] > self.n_columns:
            return rows.without({self.file.target, self.file.weight, *self.file.left_out})
        return rows

    def encode(self, X: Any, threads: int = 1) -> Matrix:
        """Return the features of the columns of `X`, which are taken by position."""
        rows = self.read(X)
        if isinstance(rows, Encoded):
            if rows.schema is not self and rows.schema != self:
                raise ValueError("X was encoded for another model.")
            return rows.matrix
        if rows.shape[1] != self.n_columns:
            raise ValueError(f"X has {rows.shape[1]} features; expected {self.n_columns}.")
        if self.names and isinstance(rows, Frame) and rows.names not in (None, self.names):
            raise ValueError(f"X must have the columns of training, in order: {self.names[:50]}.")
        if not (self.encoders or self.file.missing):
            if not isinstance(rows, Frame):
                return self._refusing_infinity(rows)
            if rows.is_plain:  # which spares the cost of each column
                return self._refusing_infinity(as_floats(np.asarray(rows.native)))
        return self._encode_frame(self._with_options(_as_frame(rows)), threads)

    def _with_options(self, frame: Frame) -> Frame:
        """Read rows from Python as the training file was read. A file brings its own options."""
        if frame.origin.source or not self.file.missing:
            return frame
        options = self.file.complete(frame.origin.options)
        return replace(frame, origin=replace(frame.origin, options=options))

    def _encode_frame(self, frame: Frame, threads: int) -> Matrix:
        columns = range(self.n_columns)
        if frame.shape[0] == 1 and not (self.texts or isinstance(frame, FileFrame)):
            row: list[float] = []
            for at, value in enumerate(frame.first_row()):
                row.extend(self.encoder(at).encode_one(value, self.name(at), frame.origin))
            return np.array([row], np.float64)
        parts: list[Any] = [self.encoder(at).encode(frame.cells(at), threads) for at in columns]
        dtype = np.result_type(*{part.dtype for part in parts})
        runs: list[Any] = []  # SciPy is slow to join many parts
        for is_sparse, alike in groupby(parts, sp.issparse):
            run = list(alike)
            runs += run if is_sparse else [np.concatenate([part.T for part in run], dtype=dtype).T]
        return sp.hstack(list(map(sp.csr_array, runs)), "csr", dtype) if runs[1:] else runs[0]

    def _features_of(self, kind: str) -> list[slice]:
        positions = sorted(at for at, encoder in self.encoders.items() if encoder.kind == kind)
        return [slice(int(self.starts[at]), int(self.starts[at + 1])) for at in positions]

    def _refusing_infinity(self, matrix: Matrix) -> Matrix:
        values = matrix if isinstance(matrix, np.ndarray) else matrix.data
        if np.isinf(values).any():
            where = np.nonzero(np.isinf(values))[-1][0]
            position = where if isinstance(matrix, np.ndarray) else matrix.indices[where]
            raise ValueError(
                f"Column {self.name(position)!r} contains infinity; use NaN for missing values."
            )
        return matrix


@dataclass(frozen=True)
class Encoded:
    """Rows that are already read. Estimators take them as `X`, so that no fold reads them again."""

    schema: Schema
    matrix: Matrix

    @property
    def shape(self) -> tuple[int, int]:
        return self.matrix.shape[0], self.schema.n_columns

    def __getitem__(self, rows: Any) -> "Encoded":
        return Encoded(self.schema, self.matrix[rows])


def _as_frame(rows: Matrix | Frame) -> Frame:
    if sp.issparse(rows):
        raise ValueError("A sparse matrix can hold only plain numbers; give a data frame.")
    return rows if isinstance(rows, Frame) else Frame(rows, None, Origin(is_typed=False))


def columns_to_read(
    rows: Matrix | Frame, categorical_features: Any, text_features: Any
) -> tuple[list[str] | None, dict[int, str], dict[int, Cells]]:
    """Return the names, the kinds that the user chose, and the columns that may not be plain."""
    names, n_columns = rows.names if isinstance(rows, Frame) else None, rows.shape[1]
    categories = _positions("categorical_features", categorical_features, names, n_columns)
    texts = _positions("text_features", text_features, names, n_columns)
    if categories & texts:
        raise ValueError("A column cannot be in both categorical_features and text_features.")
    kinds = dict.fromkeys(categories, "category") | dict.fromkeys(texts, "text")
    positions: Sequence[int] = range(n_columns)
    if not isinstance(rows, Frame) or rows.is_plain:
        named = (at for at, name in enumerate(names or ()) if IDENTIFIER_NAME.search(name))
        positions = sorted({*kinds, *named})
    return names, kinds, {position: _as_frame(rows).cells(position) for position in positions}


def _positions(parameter: str, chosen: Any, names: list[str] | None, n_columns: int) -> set[int]:
    chosen = [] if chosen is None else [chosen] if isinstance(chosen, str) else list(chosen)
    if len(chosen) == n_columns and all(isinstance(item, bool | np.bool_) for item in chosen):
        return set(np.flatnonzero(chosen).tolist())
    positions = {name: position for position, name in enumerate(names or [])}
    for item in chosen:
        if item not in (positions if isinstance(item, str) else range(n_columns)):
            raise ValueError(f"{parameter} names {item!r}, which is not a column of X.")
    return {positions[item] if isinstance(item, str) else int(item) for item in chosen}
