"""A file's cells under their headers, before anything is known about what they mean."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import polars as pl

from polymargin.tables.spelling import listing, match_names, quote, suggest


@dataclass(frozen=True)
class Cells:
    """One column, with what a message needs to point into the file."""

    source: str
    name: str  # empty if the header has none
    values: pl.Series
    rows: pl.Series  # as a spreadsheet numbers them
    numbers: pl.Series | None = None  # the cells that a workbook stores as numbers, else null

    def __str__(self) -> str:
        return f"{self.source}, column {quote(self.name)}"

    @property
    def text(self) -> pl.Series:
        """The values as text, whatever type the file gave them."""
        if self.values.dtype.is_float():
            return self.values.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
        if self.values.dtype.is_nested() or self.values.dtype in (pl.Binary, pl.Duration):
            raise ValueError(f"{self} holds {self.values.dtype} values, which are not text.")
        return self.values.cast(pl.String)

    @property
    def written(self) -> pl.Series:
        """The text, without the stored numbers, to which no decimal mark or date order applies."""
        if self.numbers is None:
            return self.text
        return self.text.set(self.numbers.is_not_null(), None)

    def point_to(self, mask: pl.Series) -> str:
        """The first few cells where `mask` holds, as in "'x' in row 7, 'y' in row 9"."""
        found = zip(self.text.filter(mask).head(5), self.rows.filter(mask), strict=False)
        shown = listing(
            f"{'an empty cell' if value is None else quote(value)} in row {row}"
            for value, row in found
        )
        more = int(mask.sum()) - 5
        return f"{shown} and {more:,} more" if more > 0 else shown


@dataclass(frozen=True)
class Table:
    """Consecutive rows of a file. Headers may repeat or be empty, so columns go by position."""

    source: str
    header: list[str]
    frame: pl.DataFrame
    rows: pl.Series
    separator: str | None = None  # of a delimited file
    numbers: pl.DataFrame | None = None  # of a workbook; see `Cells`

    def __len__(self) -> int:
        return len(self.rows)

    def cells(self, position: int) -> Cells:
        values = self.frame.to_series(position)
        numbers = None if self.numbers is None else self.numbers.to_series(position)
        return Cells(self.source, self.header[position], values, self.rows, numbers)

    def locate(self, names: Sequence[str]) -> list[int]:
        """The position of each named column."""
        matches = match_names(names, self.header)
        if absent := [name for name in names if not matches[name]]:
            taken = {position for positions in matches.values() for position in positions}
            others = [name for at, name in enumerate(self.header) if name and at not in taken]
            hint = (
                suggest(absent[0], others, "It also has" if taken else "It has") if others else ""
            )
            if sum(name[-1].isdigit() and name[0].isdigit() for name in others) > len(others) / 2:
                hint += " If that row is not the header, use --header-row."
            raise ValueError(f"{self.source} has no column {listing(map(quote, absent))}. {hint}")
        for name, positions in matches.items():
            if len(positions) > 1:
                numbers = listing(position + 1 for position in positions)
                raise ValueError(
                    f"{self.source} has several columns named {quote(name)} (columns {numbers}). "
                    "Rename or remove all but one."
                )
        return [matches[name][0] for name in names]

    def column(self, name: str) -> Cells:
        return self.cells(self.locate([name])[0])

    def has(self, name: str) -> bool:
        return bool(match_names([name], self.header)[name])

    def filter(self, mask: pl.Series) -> "Table":
        if mask.all():
            return self
        frame, rows = self.frame.filter(mask), self.rows.filter(mask)
        numbers = None if self.numbers is None else self.numbers.filter(mask)
        return replace(self, frame=frame, rows=rows, numbers=numbers)


def concatenate(tables: Sequence[Table]) -> Table:
    """Join the blocks of one file. A column that is text in any block becomes text."""
    frame = pl.concat([table.frame for table in tables], how="vertical_relaxed")
    return replace(tables[0], frame=frame, rows=pl.concat([table.rows for table in tables]))


def row_numbers(first: int, n_rows: int) -> pl.Series:
    return pl.int_range(first, first + n_rows, eager=True)
