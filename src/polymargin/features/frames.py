"""Whatever a user gives as `X`: a plain `Matrix`, or a `Frame` of columns that need reading."""

from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, TypeAlias

import narwhals.stable.v2 as nw
import numpy as np
import scipy.sparse as sp
from sklearn.utils import check_array

from polymargin.features.cells import Cells, Origin
from polymargin.features.sources import cells_of
from polymargin.tables.spelling import listing, quote

if TYPE_CHECKING:
    from polymargin.tables.table import Table

# Float32 or float64, without infinities. NaN is a missing value, and a category is its position
# among the column's levels. Sparse rows have sorted indices, no duplicates and no stored zeros.
Matrix: TypeAlias = np.ndarray | sp.csr_array


@dataclass(frozen=True)
class Frame:
    """A pandas or Polars frame, or an array of any type, whose columns become `Cells` on demand."""

    native: Any
    labels: Sequence[Any] | None  # of the columns, as given
    origin: Origin
    _cells: dict[int, Cells] = field(default_factory=dict, init=False)

    @property
    def shape(self) -> tuple[int, int]:
        return self.native.shape

    @property
    def names(self) -> list[str] | None:
        return None if self.labels is None else list(map(str, self.labels))

    def __getitem__(self, rows: Any) -> "Frame":
        return replace(self, native=getattr(self.native, "iloc", self.native)[rows])

    def without(self, names: Container[str | None]) -> "Frame":
        if self.labels is None:
            return self
        kept = [at for at, label in enumerate(self.labels) if label not in names]
        native = getattr(self.native, "iloc", self.native)[:, kept]
        return Frame(native, [self.labels[at] for at in kept], self.origin)

    def cells(self, position: int) -> Cells:
        if position not in self._cells:
            self._cells[position] = self._read(position)
        return self._cells[position]

    def first_row(self) -> Sequence[Any]:
        if hasattr(self.native, "iloc"):
            row = self.native.iloc[0].to_numpy()
            is_rounded = row.dtype.kind == "f" and (np.abs(row) > 2**53).any()
            return self.native.to_numpy(object)[0] if is_rounded else row
        return self.native[0] if isinstance(self.native, np.ndarray) else self.native.row(0)

    @property
    def is_plain(self) -> bool:
        """Whether all columns are numbers that make one array."""
        native = self.native
        if isinstance(native, np.ndarray):
            return native.dtype.kind in "iuf"
        if hasattr(native, "iloc"):
            return all(isinstance(t, np.dtype) and t.kind in "iuf" for t in set(native.dtypes))
        return all(dtype.is_float() for dtype in native.dtypes)

    def _read(self, position: int) -> Cells:
        name = f"x{position}" if self.labels is None else str(self.labels[position])
        return cells_of(getattr(self.native, "iloc", self.native)[:, position], name, self.origin)


@dataclass(frozen=True)
class FileFrame(Frame):
    """Some columns of a file's `Table`, which is `native`."""

    positions: Sequence[int] = ()

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.native), len(self.positions)

    def select(self, columns: Sequence[int]) -> "FileFrame":
        """Keep some of the columns, with what is already read of them."""
        positions = [self.positions[k] for k in columns]
        frame = FileFrame(self.native, None, self.origin, positions)
        frame._cells.update(enumerate(map(self.cells, columns)))
        return frame

    @property
    def is_plain(self) -> bool:
        return False

    def _read(self, position: int) -> Cells:
        return file_cells(self.native, self.positions[position], self.origin)


def file_cells(table: "Table", position: int, origin: Origin) -> Cells:
    """Return a column of a file's table. `origin` is that of the whole file."""

    def text_columns() -> Iterator[Cells]:
        texts = table.text_positions
        return (file_cells(table, at, origin) for at in texts)

    within = replace(origin, separator=table.separator, text_columns=text_columns)
    cells = cells_of(table.frame.to_series(position), table.header[position], within)
    rows = table.rows.to_numpy()
    if table.numbers is None:
        return replace(cells, rows=rows)
    stored = table.numbers.to_series(position).cast(float).to_numpy()
    return Cells(cells.name, "text", stored, cells.spell, within, rows)


def as_floats(array: Any) -> Any:
    return array.astype(
        np.float32 if np.can_cast(array.dtype, np.float32) else np.float64, copy=False
    )


def is_records(X: Any) -> bool:
    """Tell whether `X` is a dict, which is one row, or a list of dicts."""
    first = X[0] if isinstance(X, list | tuple) and X else X
    return isinstance(first, Mapping) and not sp.issparse(first)


def of_records(records: Any, names: Sequence[str] | None, only_lists: bool = False) -> Frame:
    """Take the keys `names`, or all. A key that only some rows have is a gap in the others.

    A dict of lists holds columns, unless the cells of a row are `only_lists` too.
    """
    if (
        isinstance(records, Mapping)
        and not only_lists
        and records
        and all(map(_is_list, records.values()))
    ):
        if len(set(map(len, records.values()))) > 1:
            raise ValueError("The lists in X must have one length.")
        records = [
            dict(zip(records, row, strict=True)) for row in zip(*records.values(), strict=True)
        ]
    records = [records] if isinstance(records, Mapping) else records
    if not all(isinstance(record, Mapping) for record in records):
        raise ValueError("X must not mix dicts with other rows.")
    keys = {str(key): key for record in records for key in record}
    names = list(keys) if names is None else names
    if absent := [quote(name) for name in names if name not in keys]:
        raise ValueError(f"X has no key {listing(absent)}. For a missing value, give None.")
    wanted = [keys[name] for name in names]
    cells = np.fromiter((record.get(key) for record in records for key in wanted), object)
    return _of_typed(cells.reshape(len(records), len(names)), names)


def _is_list(value: Any) -> bool:
    return isinstance(value, list | tuple) or bool(getattr(value, "shape", ()))


def as_rows(X: Any) -> Matrix | Frame:
    """Check that `X` has two dimensions, rows and columns."""
    if type(X) is np.ndarray and X.dtype in (np.float32, np.float64) and X.ndim == 2 and X.size:
        return X  # the usual case, spared the cost of the general checks
    if isinstance(X, Frame):
        return X
    if is_records(X):
        return of_records(X, None)
    if nw.dependencies.is_pandas_dataframe(X):
        return _of_typed(X, X.columns.tolist())
    if nw.dependencies.is_polars_dataframe(X):
        return _of_typed(X, X.columns)
    if nw.dependencies.is_into_dataframe(X):
        return as_rows(nw.from_native(X, eager_only=True).to_polars())
    if isinstance(X, np.ma.MaskedArray):
        X = np.where(X.mask, np.nan, X.data if X.dtype.kind in "biuf" else X.data.astype(object))
    if _is_list(X) and not sp.issparse(X) and isinstance(next(iter(X), None), str):
        raise ValueError(
            "X must be a table, and one column of text is not. Give a frame of that column, or "
            "[{'text': each} for each in texts]."
        )
    if isinstance(X, list | tuple) and np.asarray(X).dtype.kind == "U":
        X = np.array(X, dtype=object)  # else NaN would become the text "nan"
    if sp.issparse(X) and X.format in ("csr", "csc"):
        X.check_format(full_check=True)
    X = check_array(X, accept_sparse="csr", dtype=None, ensure_all_finite=False, input_name="X")
    if sp.issparse(X):
        rows = as_floats(sp.csr_array(X))
        if not (rows.has_canonical_format and rows.data.all()):
            rows = rows.copy()
            rows.sum_duplicates()
            rows.eliminate_zeros()
        return rows
    if X.dtype.kind in "bf" or np.can_cast(X.dtype, np.int32):
        return as_floats(X)
    # An array has one type for all columns, so its numbers may have become text.
    return Frame(X.astype(str) if X.dtype.kind == "S" else X, None, Origin(is_typed=False))


def _of_typed(native: Any, labels: Sequence[Any]) -> Frame:
    if 0 in native.shape:
        raise ValueError(f"X must have rows and columns; got shape {native.shape}.")
    if len(set(map(str, labels))) < len(labels):
        raise ValueError("X must not have two columns of one name.")
    return Frame(native, labels, Origin())
