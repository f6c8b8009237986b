"""Finding the header among the first rows of a sheet, below any title."""

from collections.abc import Sequence
from dataclasses import dataclass

from polymargin.tables.spelling import fold_name

SAMPLE_ROWS = 200


@dataclass(frozen=True)
class Header:
    row: int  # counted from 1; 0 if there is none
    names: list[str]
    matches: int  # how many of the wanted names it holds


def find_header(sample: Sequence[Sequence[str]], wanted: Sequence[str], row: int | None) -> Header:
    """The row with the most wanted names, among those that are wide enough to be a header.

    `sample` holds the first rows. `row` overrides the search.
    """
    filled = [sum(1 for cell in cells if cell.strip()) for cells in sample]
    if not any(filled):
        raise ValueError("the file is empty")
    if row == 0:
        return Header(0, [str(at + 1) for at in range(max(map(len, sample)))], 0)
    if row is not None and row > len(sample):
        raise ValueError(f"--header-row must be at most {len(sample)}")

    # A title fills few cells. Below the first full row, only a row of fresh words can be no data.
    widest = max(filled)
    first_full = filled.index(widest)
    wide = [
        at
        for at in range(len(sample))
        if 2 * filled[at] > widest and (at <= first_full or _has_only_fresh_words(sample, at))
    ]
    keys = set(map(fold_name, wanted))
    headers = [
        Header(at + 1, names, len(keys.intersection(map(fold_name, names))))
        for at in ([row - 1] if row else wide)
        if (names := [cell.strip() for cell in sample[at]] or [""])
    ]
    return max(headers, key=lambda header: header.matches)


def _has_only_fresh_words(sample: Sequence[Sequence[str]], at: int) -> bool:
    """Whether no cell of this row is a number, or comes again below it."""
    below = sample[at + 1 :]
    return bool(below) and all(
        any(map(str.isalpha, cell)) and all(cell not in row[column : column + 1] for row in below)
        for column, cell in enumerate(sample[at])
        if cell
    )
