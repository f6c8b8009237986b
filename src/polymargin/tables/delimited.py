"""CSV and TSV files.

Polars parses each block. It is fast but strict, so a block with stray quotes or uneven
rows goes to the standard library's parser, which also tells us the row of a real fault.
"""

import csv
import io
import itertools
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import polars as pl

from polymargin.tables.layout import SAMPLE_ROWS, Header, find_header
from polymargin.tables.options import ReadOptions
from polymargin.tables.spelling import count, match_names
from polymargin.tables.table import Table, row_numbers

_SEPARATORS = "\t;,|"  # in order of preference: decimal commas can mimic a separator
_SAMPLE_BYTES = 1 << 18
_PLAIN_NUMBER = re.compile(r"-?\d+(\.\d+)?([eE][+-]?\d+)?")
_COMMA_IN_NUMBER = re.compile(r"\d,\d")
_BLANK_LINE = re.compile(rb"\n *(?=\n)")
_IF_SHORT = "Correct or remove it, or use --pad-rows if only its last cells are missing"
_IF_LONG = "Put quotes around cells that hold a separator, or use --separator or --header-row"


@dataclass(frozen=True)
class _Layout:
    separator: str
    header: Header
    sample: list[list[str]]  # the first rows below the header
    body_start: int  # in bytes

    @property
    def keys(self) -> list[str]:
        """Column names for Polars, which needs them distinct."""
        return [str(position) for position in range(len(self.header.names))]


def read_delimited(
    blocks: Iterator[bytes],
    source: str,
    options: ReadOptions,
    wanted: Sequence[str],
    as_text: Sequence[str] | None,
) -> Iterator[Table]:
    """Yield a table for each block. Columns of plain numbers arrive parsed, the rest as text."""
    first = next(blocks, b"")
    if b"\0" in first[:64]:
        raise ValueError("the file is not a table in a known format. If it is text, use --encoding")
    separators = options.separator or _SEPARATORS
    layout = max((_layout(first, each, wanted, options) for each in separators), key=_plausibility)
    numeric = set() if as_text is None else _plain_number_columns(layout, options)
    numeric.difference_update(*match_names(as_text or (), layout.header.names).values())

    row = layout.header.row + 1
    for block in itertools.chain([first[layout.body_start :]], blocks):
        frame = _parse_fast(block, layout, numeric)
        if frame is None:
            frame = _parse_leniently(block, layout, row, options.pad_rows)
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
            if ends[-1] > _SAMPLE_BYTES and len(sample) > (options.header_row or 1):
                break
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
        or any(_COMMA_IN_NUMBER.search("\n".join(record)) for record in layout.sample)
    ):
        return set()
    columns = itertools.zip_longest(*layout.sample, fillvalue="")
    return {
        position
        for position, cells in enumerate(columns)
        if any(cells) and all(map(_PLAIN_NUMBER.fullmatch, filter(None, cells)))
    }


def _parse_fast(block: bytes, layout: _Layout, numeric: set[int]) -> pl.DataFrame | None:
    """The block's cells, or None where Polars fails or could go wrong unnoticed."""
    separator, names = layout.separator, layout.keys
    if b'"' in block and f'{separator} "'.encode() in block:  # it would keep these quotes
        return None
    # With a header line of our own, leading blank lines count as rows.
    data = separator.join(names).encode() + b"\n" + block
    for floats in (numeric, set()):
        schema = {key: pl.Float64 if at in floats else pl.String for at, key in enumerate(names)}
        try:
            frame = pl.read_csv(data, separator=separator, schema=schema)
        except pl.exceptions.PolarsError:
            continue
        return None if _was_padded(frame, block, separator) else frame
    return None


def _was_padded(frame: pl.DataFrame, block: bytes, separator: str) -> bool:
    """Whether some row lacks separators. Polars fills such a row up with nulls."""
    if not frame.to_series(-1).has_nulls():
        return False
    texts = (column for column in frame if column.dtype == pl.String and b'"' in block)
    quoted = sum(text.str.count_matches(separator, literal=True).sum() for text in texts)
    lacking = frame.height * (frame.width - 1) - (block.count(separator.encode()) - quoted)
    return lacking > 0 and lacking != len(_BLANK_LINE.findall(b"\n" + block)) * (frame.width - 1)


def _parse_leniently(block: bytes, layout: _Layout, row: int, pad_rows: bool) -> pl.DataFrame:
    separator, names = layout.separator, layout.header.names
    width = len(names)
    n_named = max((position + 1 for position, name in enumerate(names) if name), default=0)
    text = re.sub(f'" +(?=[{re.escape(separator)}\n])', '"', block.decode())
    lines = io.StringIO(text, newline="\n")
    records: list[list[str]] = []
    try:
        for record in csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True):
            too_short = len(record) < n_named and not pad_rows and "".join(record).strip()
            if too_short or "".join(record[width:]).strip():
                raise ValueError(
                    f"row {row + len(records)} has {count(len(record), 'cell')}, but the header "
                    f"has {n_named}. {_IF_SHORT if too_short else _IF_LONG}"
                )
            records.append(record[:width] + [""] * (width - len(record)))
    except csv.Error as error:
        raise ValueError(
            f"row {row + len(records)} has a quote that is not closed properly ({error})"
        ) from error
    return pl.DataFrame(records, schema=dict.fromkeys(layout.keys, pl.String), orient="row")
