"""A file's cells under their headers, before anything is known about what they mean."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import polars as pl

from polymargin.tables.spelling import listing, match_names, quote, suggest


@dataclass(frozen=True)
class Table:
    """Consecutive rows of a file. Headers may repeat or be empty, so columns go by position."""

    source: str
    header: list[str]
    frame: pl.DataFrame
    rows: pl.Series  # as a spreadsheet numbers them
    separator: str | None = None  # of a delimited file
    numbers: pl.DataFrame | None = None  # the cells that a workbook stores as numbers, else null

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def text_positions(self) -> list[int]:
        return [position for position, dtype in enumerate(self.frame.dtypes) if dtype == pl.String]

    def text(self, position: int) -> pl.Series:
        """A column as text, whatever type the file gave it."""
        values = self.frame.to_series(position)
        if values.dtype.is_float():
            return values.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
        if values.dtype.is_nested() or values.dtype in (pl.Binary, pl.Duration):
            name = quote(self.header[position])
            raise ValueError(
                f"{self.source}, column {name} holds {values.dtype}, which is no text."
            )
        return values.cast(pl.String)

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

    def has(self, name: str) -> bool:
        return bool(match_names([name], self.header)[name])

    def filter(self, mask: pl.Series) -> "Table":
        return self if mask.all() else self.take(mask.arg_true())

    def take(self, positions: Any) -> "Table":
        numbers = None if self.numbers is None else self.numbers[positions]
        frame = self.frame[positions, :]
        return replace(self, frame=frame, rows=self.rows[positions], numbers=numbers)


def concatenate(tables: Sequence[Table]) -> Table:
    """Join the blocks of one file. A column that is text in any block becomes text."""
    frame = pl.concat([table.frame for table in tables], how="vertical_relaxed")
    return replace(tables[0], frame=frame, rows=pl.concat([table.rows for table in tables]))


def row_numbers(first: int, n_rows: int) -> pl.Series:
    return pl.int_range(first, first + n_rows, eager=True)
