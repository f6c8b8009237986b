"""CSV and TSV files.

Polars parses each block. It is fast but strict, so a block with stray quotes or uneven
rows goes to the standard library's parser, which also tells us the row of a real fault.
"""

import csv
import itertools
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from operator import itemgetter
from typing import Any

import polars as pl

from polymargin.tables.layout import SAMPLE_ROWS, Header, find_header
from polymargin.tables.options import ReadOptions
from polymargin.tables.spelling import count, match_names
from polymargin.tables.table import Table, row_numbers
from polymargin.tables.text import check_row_length

_ONE_COLUMN = "\x1f"  # as a separator, it leaves each line whole
_SEPARATORS = _ONE_COLUMN + "\t;,|"  # in order of preference: decimal commas can mimic a separator
_SAMPLE_LENGTH = 1 << 18
_WHOLE_NUMBER = re.compile(r"-?\d+")
_PLAIN_NUMBER = re.compile(r"-?\d+(\.\d+)?([eE][+-]?\d+)?")
_COMMA_IN_NUMBER = re.compile(r"\d,\d")
_LINE = re.compile(r".*\n")
_BLANK_LINE = re.compile(r"\n *(?=\n)")
_EXACT_FLOATS = 2**53  # whole numbers from here on lose digits as floats
_IF_SHORT = "Correct or remove it, or use --pad-rows if only its last cells are missing"
_IF_LONG = "Put quotes around cells that hold a separator, or use --separator or --header-row"

csv.field_size_limit(2**31 - 1)  # a cell may hold a whole document; we limit the row instead

ColumnTypes = dict[int, type[pl.DataType]]  # by position; other columns are text


@dataclass(frozen=True)
class _Dialect:
    separator: str
    header: Header
    sample: list[list[str]]  # the first rows below the header
    body_start: int  # in lines

    @property
    def keys(self) -> list[str]:
        """Column names for Polars, which needs them distinct."""
        return [str(position) for position in range(len(self.header.names))]


def read_delimited(
    blocks: Iterator[str],
    source: str,
    options: ReadOptions,
    wanted: Sequence[str],
    as_text: Sequence[str] | None,
) -> Iterator[Table]:
    """Yield a table for each block. Columns of plain numbers arrive parsed, the rest as text."""
    first = next(blocks, "")
    if "\0" in first[:64]:
        raise ValueError("the file is not a table in a known format. If it is text, use --encoding")
    dialects = (_dialect(first, each, wanted, options) for each in options.separator or _SEPARATORS)
    dialect = max(dialects, key=_plausibility)
    names, separator = dialect.header.names, dialect.separator
    types = {} if as_text is None else _number_columns(dialect, options)
    for position in itertools.chain(*match_names(as_text or (), names).values()):
        types.pop(position, None)

    row = dialect.header.row + 1
    body = itertools.chain([_after_lines(first, dialect.body_start)], blocks)
    for block in _whole_records(body, separator):
        frame = _parse_fast(block, dialect, types)
        if frame is None:
            frame = _parse_leniently(block, dialect, row, options.pad_rows)
        rows = row_numbers(row, frame.height)
        yield Table(source, names, frame, rows, None if separator == _ONE_COLUMN else separator)
        row += frame.height


def _records(block: str, separator: str, strict: bool = False) -> Any:
    lines = map(itemgetter(0), _LINE.finditer(block))  # lazy, unlike io.StringIO
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


def _after_lines(block: str, n_lines: int) -> str:
    return block.split("\n", n_lines)[-1]


def _whole_records(blocks: Iterable[str], separator: str) -> Iterator[str]:
    """Where a block may end inside a quoted cell, pass its last record on to the next."""
    rest = ""
    for block in blocks:
        block, rest = rest + block, ""
        if '"' in block and block.count('"') % 2:
            records = _records(block, separator)
            ends = [0, *(records.line_num for _ in records)]
            rest = _after_lines(block, ends[-2])
            check_row_length(len(rest))
        yield block.removesuffix(rest)
    if rest:
        yield rest


def _dialect(block: str, separator: str, wanted: Sequence[str], options: ReadOptions) -> _Dialect:
    sample, ends, length = [], [0], 0
    records = _records(block, separator)
    for record in itertools.islice(records, SAMPLE_ROWS + (options.header_row or 0)):
        sample.append(record)
        ends.append(records.line_num)
        length += len(record) + sum(map(len, record))
        if length > _SAMPLE_LENGTH and len(sample) > (options.header_row or 1):
            break
    header = find_header(sample, wanted, options.header_row)
    return _Dialect(separator, header, sample[header.row :], ends[header.row])


def _plausibility(dialect: _Dialect) -> tuple[int, bool, int]:
    """The right separator reveals the wanted names, and rows as wide as their header."""
    width = len(dialect.header.names)
    if width == 1:  # every line fits, whatever it holds
        return dialect.header.matches, False, 0
    alike = Counter(map(len, dialect.sample))[width]
    return dialect.header.matches, True, alike - dialect.header.row


def _number_columns(dialect: _Dialect, options: ReadOptions) -> ColumnTypes:
    """The columns that Polars may parse directly, which saves a pass over their text."""
    if (
        dialect.separator == ";"
        or options.decimal == "comma"
        or any(_COMMA_IN_NUMBER.search("\n".join(record)) for record in dialect.sample)
    ):
        return {}
    types: ColumnTypes = {}
    columns = itertools.zip_longest(*dialect.sample, fillvalue="")
    for position, column in enumerate(itertools.islice(columns, len(dialect.keys))):
        cells = set(column) - {""}
        if not cells:
            continue
        if all(map(_WHOLE_NUMBER.fullmatch, cells)):
            types[position] = pl.Int64
        elif all(map(_PLAIN_NUMBER.fullmatch, cells)):
            types[position] = pl.Float64
    return types


def _parse_fast(block: str, dialect: _Dialect, types: ColumnTypes) -> pl.DataFrame | None:
    """The block's cells, or None where Polars fails or could go wrong unnoticed."""
    separator, keys = dialect.separator, dialect.keys
    if '"' in block and (separator == _ONE_COLUMN or f'{separator} "' in block):
        return None  # it would drop the quotes of a sentence, and keep those after a space
    # With a header line of our own, leading blank lines count as rows.
    data = f"{separator.join(keys)}\n{block}".encode()
    whole = [position for position, dtype in types.items() if dtype == pl.Int64]
    fractions = {position: types[position] for position in types.keys() - whole}
    attempts: list[ColumnTypes] = [fractions, {}]
    if whole and not _has_padded_number(data, separator):
        attempts[:0] = [types, dict.fromkeys(types, pl.Float64)]
    for attempt, _ in itertools.groupby(attempts):
        schema = {key: attempt.get(position, pl.String) for position, key in enumerate(keys)}
        try:
            frame = pl.read_csv(data, separator=separator, schema=schema)
        except pl.exceptions.PolarsError:
            continue
        if not _has_long_number(frame[[keys[at] for at in whole if at in attempt]]):
            return None if _has_short_row(frame, block, separator) else frame
    return None


def _has_padded_number(data: bytes, separator: str) -> bool:
    """Whether some cell is like 007. Polars searches much faster than `re`."""
    edge = rf'[\n "\x{{{ord(separator):x}}}]'
    return pl.Series([data]).cast(pl.String).str.contains(f"{edge}0[0-9]+{edge}").item()


def _has_long_number(numbers: pl.DataFrame) -> bool:
    columns = (column for column in numbers if column.count())
    return any(max(column.max(), -column.min()) >= _EXACT_FLOATS for column in columns)  # type: ignore


def _has_short_row(frame: pl.DataFrame, block: str, separator: str) -> bool:
    """Whether some row lacks separators. Polars fills such a row up with nulls."""
    if not frame.to_series(-1).has_nulls():
        return False
    texts = (column for column in frame if column.dtype == pl.String and '"' in block)
    quoted = sum(text.str.count_matches(separator, literal=True).sum() for text in texts)
    lacking = frame.height * (frame.width - 1) - (block.count(separator) - quoted)
    return lacking > 0 and lacking != len(_BLANK_LINE.findall("\n" + block)) * (frame.width - 1)


def _parse_leniently(block: str, dialect: _Dialect, row: int, pad_rows: bool) -> pl.DataFrame:
    names = dialect.header.names
    width = len(names)
    n_named = max((position + 1 for position, name in enumerate(names) if name), default=0)
    records = _split(block, dialect.separator, row)
    for number, record in enumerate(records, row):
        if len(record) != width:
            too_short = len(record) < n_named and not pad_rows and "".join(record).strip()
            if too_short or "".join(record[width:]).strip():
                raise ValueError(
                    f"row {number} has {count(len(record), 'cell')}, but the header "
                    f"has {n_named}. {_IF_SHORT if too_short else _IF_LONG}"
                )
            record[:] = record[:width] + [""] * (width - len(record))
    return pl.DataFrame(records, schema=dict.fromkeys(dialect.keys, pl.String), orient="row")


def _split(block: str, separator: str, row: int) -> list[list[str]]:
    with suppress(csv.Error):
        return list(_records(block, separator, strict=True))
    trimmed = re.sub(f'" +(?=[{re.escape(separator)}\n])', '"', block)
    records: list[list[str]] = []
    try:
        records.extend(_records(trimmed, separator, strict=True))
    except csv.Error as error:
        if separator == _ONE_COLUMN and "expected after" in str(error):
            return [[line] for line in block.split("\n")[:-1]]  # as in: "Stop", she said
        raise ValueError(
            f"row {row + len(records)} has a quote that is not closed properly ({error})"
        ) from error
    return records
