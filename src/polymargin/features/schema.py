"""What training saw of each column, so that prediction reads it the same way."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self, TypeAlias, cast

import narwhals.stable.v2 as nw
import numpy as np
import scipy.sparse as sp
from sklearn.utils import check_array

from polymargin.features.columns import (
    Column,
    Kind,
    LevelCodes,
    as_numbers,
    is_missing,
    kind_of,
    levels_of,
)
from polymargin.limits import MAX_CATEGORIES, MAX_FEATURES, check_limit
from polymargin.storage import storable

# Float32 or float64, without infinities. NaN is a missing value, and a category is its position
# among the column's levels. Sparse rows have sorted indices, no duplicates and no stored zeros.
Matrix: TypeAlias = np.ndarray | sp.csr_array
Table: TypeAlias = Matrix | nw.DataFrame[Any]

_PLAIN_NUMBERS = float, int, np.floating, np.integer, np.bool_, type(None)  # None becomes NaN


def as_table(X: Any) -> Table:
    """Return a data frame, an array of objects or text, or a `Matrix`, of two dimensions."""
    if type(X) is np.ndarray and X.dtype in (np.float32, np.float64) and X.ndim == 2 and X.size:
        return X  # the usual case, spared the cost of the general checks
    if isinstance(X, nw.DataFrame) or nw.dependencies.is_into_dataframe(X):
        frame = X if isinstance(X, nw.DataFrame) else nw.from_native(X, eager_only=True)
        if 0 in frame.shape:
            raise ValueError(f"X must have rows and columns; got shape {frame.shape}.")
        return frame
    if isinstance(X, np.ma.MaskedArray):
        X = np.where(X.mask, np.nan, X.data if X.dtype.kind in "biuf" else X.data.astype(object))
    if isinstance(X, list | tuple) and np.asarray(X).dtype.kind == "U":
        X = np.array(X, dtype=object)  # else NaN would become the text "nan"
    if sp.issparse(X) and X.format in ("csr", "csc"):
        X.check_format(full_check=True)
    X = check_array(X, accept_sparse="csr", dtype=None, ensure_all_finite=False, input_name="X")
    if X.dtype.kind in "OUST":
        return X
    if X.dtype.kind == "M":
        return X.astype("M8[us]").astype(object)
    dtype = np.float32 if np.can_cast(X.dtype, np.float32) else np.float64
    if not sp.issparse(X):
        return X.astype(dtype, copy=False)
    rows = sp.csr_array(X, dtype=dtype)
    if not (rows.has_canonical_format and rows.data.all()):
        rows = rows.copy()
        rows.sum_duplicates()
        rows.eliminate_zeros()
    return rows


def column_names(table: Table) -> list[str] | None:
    """Return a frame's column names as text, or None for an array."""
    return list(map(str, table.columns)) if isinstance(table, nw.DataFrame) else None


def _is_numeric(table: Table) -> bool:
    return not isinstance(table, nw.DataFrame) and table.dtype.kind == "f"


def _columns(table: Table) -> Iterable[Any]:
    if sp.issparse(table):
        raise ValueError("A sparse matrix cannot hold categories or dates; give a data frame.")
    return table.iter_columns() if isinstance(table, nw.DataFrame) else table.T


def _positions(chosen: Any, names: list[str] | None, n_features: int) -> set[int]:
    """Read `categorical_features`: column names, positions or a mask."""
    chosen = [] if chosen is None else [chosen] if isinstance(chosen, str) else list(chosen)
    if len(chosen) == n_features and all(isinstance(item, bool | np.bool_) for item in chosen):
        return set(np.flatnonzero(chosen).tolist())
    positions = {name: position for position, name in enumerate(names or [])}
    for item in chosen:
        if item not in (positions if isinstance(item, str) else range(n_features)):
            raise ValueError(f"categorical_features names {item!r}, which is not a column of X.")
    return {positions[item] if isinstance(item, str) else int(item) for item in chosen}


@storable
@dataclass(frozen=True)
class Schema:
    """The columns of a training table. Those in neither `levels` nor `dates` hold numbers."""

    n_features: int
    names: list[str] | None
    levels: dict[int, list[str]]  # by column position, sorted
    dates: list[int]

    def __post_init__(self) -> None:
        check_limit(self.n_features, MAX_FEATURES, "features")
        if (
            self.names is not None
            and sum(isinstance(name, str) for name in self.names) != self.n_features
        ):
            raise ValueError("there must be one name for each column")
        if not all(position in range(self.n_features) for position in [*self.levels, *self.dates]):
            raise ValueError("a column position is out of range")
        for position, levels in self.levels.items():
            if not (isinstance(levels, list) and all(isinstance(name, str) for name in levels)):
                raise ValueError("levels must be lists of text")
            what = f"categories in column {self.name(position)!r}"
            check_limit(len(levels), MAX_CATEGORIES, what, "If it is an identifier, leave it out.")

    @classmethod
    def learn(cls, X: Any, categorical_features: Any = None) -> Self:
        """Find the kind of each column and the levels of each category column."""
        table = as_table(X)
        n_features = table.shape[1]
        names = column_names(table)
        categorical = _positions(categorical_features, names, n_features)
        levels, dates = {}, []
        if categorical or not _is_numeric(table):
            for position, column in enumerate(_columns(table)):
                kind = "category" if position in categorical else kind_of(column)
                if kind == "category":
                    levels[position] = levels_of(column)
                elif kind == "date":
                    dates.append(position)
        return cls(n_features, names, levels, dates)

    @cached_property
    def n_levels(self) -> np.ndarray:
        """The number of levels of each column; 0 for numbers and dates."""
        counts = np.zeros(self.n_features, np.intp)
        counts[list(self.levels)] = [len(levels) for levels in self.levels.values()]
        return counts

    @cached_property
    def _codes(self) -> dict[int, LevelCodes]:
        return {position: LevelCodes(levels) for position, levels in self.levels.items()}

    def name(self, position: int) -> str:
        """Return the name of a column, made up as in scikit-learn if it had none."""
        return f"x{position}" if self.names is None else self.names[position]

    def encode(self, X: Any) -> Matrix:
        """Return the columns of `X`, taken by position, as a `Matrix`."""
        table = as_table(X)
        if table.shape[1] != self.n_features:
            raise ValueError(f"X has {table.shape[1]} features; expected {self.n_features}.")
        if self.names and column_names(table) not in (None, self.names):
            raise ValueError(f"X must have the columns of training, in order: {self.names[:50]}.")
        matrix: Any = table
        if self.levels or self.dates or not _is_numeric(table):
            matrix = self._encode_at_once(table)
        if matrix is None:
            columns = [self._encode_column(*numbered) for numbered in enumerate(_columns(table))]
            matrix = np.array(columns, np.result_type(np.float32, *{c.dtype for c in columns})).T
        self._refuse_infinity(matrix)
        return matrix

    def _encode_at_once(self, table: Table) -> np.ndarray | None:
        """Read a frame of one plain row, or of numbers alone, and spare the cost of each column."""
        if not isinstance(table, nw.DataFrame) or self.dates:
            return None
        if len(table) == 1:
            cells = list(table.row(0))
            for position, codes in self._codes.items():
                # pandas gives a row one type, which could round an integer that names a level.
                if not (isinstance(cells[position], str) or is_missing(cells[position])):
                    return None
                cells[position] = codes[cells[position]]
            if all(isinstance(cell, _PLAIN_NUMBERS) for cell in cells):
                return np.array([cells], np.float64)
        elif not self.levels and all(dtype.is_float() for dtype in table.schema.dtypes()):
            return cast(np.ndarray, as_table(table.to_numpy()))
        return None

    def _encode_column(self, position: int, column: Column) -> np.ndarray:
        if position in self.levels:
            return self._codes[position].encode(column)
        kind: Kind = "date" if position in self.dates else "number"
        try:
            return as_numbers(column, kind)
        except (TypeError, ValueError) as error:
            problem = TypeError if isinstance(error, TypeError) else ValueError
            raise problem(f"Column {self.name(position)!r} must hold {kind}s: {error}") from None

    def _refuse_infinity(self, matrix: Matrix) -> None:
        values = matrix if isinstance(matrix, np.ndarray) else matrix.data
        if np.isinf(values).any():
            where = np.nonzero(np.isinf(values))[-1][0]
            position = where if isinstance(matrix, np.ndarray) else matrix.indices[where]
            raise ValueError(
                f"Column {self.name(position)!r} contains infinity; use NaN for missing values."
            )
