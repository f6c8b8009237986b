"""CSV and TSV files.

Polars parses each block. It is fast but strict, so a block with stray quotes or surplus
separators goes to the standard library's parser, which also tells us the row of a real fault.
"""

import csv
import io
import itertools
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import polars as pl

from polymargin.tables.header import SAMPLE_ROWS, Header, find_header
from polymargin.tables.options import ReadOptions
from polymargin.tables.spelling import match_names
from polymargin.tables.table import Table, row_numbers

_SEPARATORS = "\t;,|"  # in order of preference: decimal commas can mimic a separator
_PLAIN_NUMBER = re.compile(r"-?\d+(\.\d+)?([eE][+-]?\d+)?")
_COMMA_IN_NUMBER = re.compile(r"\d,\d")


@dataclass(frozen=True)
class _Layout:
    separator: str
    header: Header
    sample: list[list[str]]  # the first rows below the header
    body_start: int  # in bytes


def read_delimited(
    blocks: Iterator[bytes],
    source: str,
    options: ReadOptions,
    wanted: Sequence[str],
    as_text: Sequence[str],
) -> Iterator[Table]:
    """Yield a table for each block. Columns of plain numbers arrive parsed, the rest as text."""
    first = next(blocks, b"")
    if b"\0" in first[:64]:
        raise ValueError("the file is not a table in a known format. If it is text, use --encoding")
    separators = options.separator or _SEPARATORS
    layout = max((_layout(first, each, wanted, options) for each in separators), key=_plausibility)
    text_positions = itertools.chain(*match_names(as_text, layout.header.names).values())
    numeric = _plain_number_columns(layout, options) - set(text_positions)

    row = layout.header.row + 1
    for block in itertools.chain([first[layout.body_start :]], blocks):
        frame = _parse(block, layout, numeric, row)
        rows = row_numbers(row, frame.height)
        yield Table(source, layout.header.names, frame, rows, layout.separator)
        row += frame.height


def _layout(block: bytes, separator: str, wanted: Sequence[str], options: ReadOptions) -> _Layout:
    stream = io.BytesIO(block)
    records = csv.reader(map(bytes.decode, stream), delimiter=separator, skipinitialspace=True)
    sample, ends = [], [0]
    try:
        for record in itertools.islice(records, SAMPLE_ROWS + (options.header_row or 0)):
            sample.append(record)
            ends.append(stream.tell())
    except csv.Error:  # a wrong separator makes huge cells; a real fault is reported when parsing
        sample = sample or [["?"]]
        ends.append(0)
    header = find_header(sample, wanted, options.header_row)
    return _Layout(separator, header, sample[header.row :], ends[header.row])


def _plausibility(layout: _Layout) -> tuple[int, bool, int]:
    """The right separator reveals the wanted names, and rows as wide as their header."""
    width = len(layout.header.names)
    alike = Counter(map(len, layout.sample))[width]
    return layout.header.matches, width > 1, alike - layout.header.row


def _plain_number_columns(layout: _Layout, options: ReadOptions) -> set[int]:
    """The columns that Polars may parse directly, which saves a pass over their text."""
    if (
        layout.separator == ";"
        or options.decimal == "comma"
        or options.missing
        or any(_COMMA_IN_NUMBER.search("\n".join(record)) for record in layout.sample)
    ):
        return set()
    columns = itertools.zip_longest(*layout.sample, fillvalue="")
    return {
        position
        for position, cells in enumerate(columns)
        if any(cells) and all(map(_PLAIN_NUMBER.fullmatch, filter(None, cells)))
    }


def _parse(block: bytes, layout: _Layout, numeric: set[int], first_row: int) -> pl.DataFrame:
    separator = layout.separator
    names = [str(position) for position in range(len(layout.header.names))]
    # Polars would keep the quotes of a cell that follows a space.
    if not (b'"' in block and f'{separator} "'.encode() in block):
        # With a header line of our own, leading blank lines and short rows count as rows.
        data = separator.join(names).encode() + b"\n" + block
        for floats in (numeric, set()):
            schema = {
                name: pl.Float64() if at in floats else pl.String() for at, name in enumerate(names)
            }
            try:
                return pl.read_csv(data, separator=separator, schema=schema)
            except pl.exceptions.PolarsError:
                continue
    records = list(_lenient_records(block.decode(), separator, len(names), first_row))
    return pl.DataFrame(records, schema=dict.fromkeys(names, pl.String), orient="row")


def _lenient_records(text: str, separator: str, width: int, row: int) -> Iterator[list[str]]:
    text = re.sub(f'" +(?=[{re.escape(separator)}\n])', '"', text)
    lines = io.StringIO(text, newline="\n")
    try:
        for record in csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True):
            if any(cell.strip() for cell in record[width:]):
                raise ValueError(
                    f"row {row} has {len(record)} cells, but the header has {width}. Put quotes "
                    f"around cells that hold {separator!r}, or use --separator or --header-row"
                )
            yield record[:width] + [""] * (width - len(record))
            row += 1
    except csv.Error as error:
        raise ValueError(f"row {row} has a quote that is not closed properly ({error})") from error
