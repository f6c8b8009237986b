"""One column's cells, in one form whichever library or file they came from."""

import datetime as dt
import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, Literal, NamedTuple, Self

import numpy as np

from polymargin.tables.options import ReadOptions
from polymargin.tables.spelling import listing, quote

# The type that the source gave a column. Durations and dates are stored as seconds.
Stored = Literal["number", "duration", "date", "vector", "text", "category", "other"]

GAP = -1


@dataclass(frozen=True)
class Origin:
    """What cells cannot say themselves. All blocks of a file share its `styles` and `noted`."""

    source: str | None = None  # the file's name; None for rows given in Python
    options: ReadOptions = field(default_factory=ReadOptions)
    separator: str | None = None
    is_typed: bool = True  # whether someone chose to make text of what is text
    text_columns: Callable[[], Iterable["Cells"]] = list  # which may settle a doubt
    styles: dict[str, str] = field(default_factory=dict)  # that each column has shown so far
    noted: set[str] = field(default_factory=set)  # the columns that have had their note

    def advice(self, on_command_line: str, in_python: str) -> str:
        return in_python if self.source is None else on_command_line


class Spelled(NamedTuple):
    """Dictionary encoding: row i reads `spellings[places[i]]`, unless its place is `GAP`."""

    spellings: list[str]
    places: np.ndarray

    @classmethod
    def of(cls, texts: Sequence[str | None]) -> Self:
        place_of: dict[str | None, int] = {None: GAP}
        places = [place_of.setdefault(text, len(place_of) - 1) for text in texts]
        return cls(list(place_of)[1:], np.array(places, np.intp))  # type: ignore[arg-type]

    def spread(self, of_spellings: Sequence[Any], of_gaps: Any, dtype: Any) -> np.ndarray:
        """Give each row the value of its spelling."""
        return np.array([*of_spellings, of_gaps], dtype)[self.places]

    def take(self, rows: np.ndarray) -> "Spelled":
        used, places = np.unique(np.append(self.places[rows], GAP), return_inverse=True)
        return Spelled([self.spellings[place] for place in used[1:].tolist()], places[:-1] - 1)


@dataclass(frozen=True)
class Cells:
    """A column as `values`, as text, or partly as each.

    `values` is NaN where no number is stored. `spell` gives every cell as text; it is called only
    if need be, as is true of most work here: a column can have many millions of rows.
    """

    name: str
    stored: Stored
    values: np.ndarray | None
    spell: Callable[[], Spelled]
    origin: Origin
    rows: np.ndarray | None = None  # as the file numbers them
    grades: list[str] | None = None  # the declared order of an ordered categorical
    zone: dt.tzinfo | None = None  # of stored dates
    repeats: np.ndarray | None = None  # how many rows each cell stands for, after `Digest.join`
    spell_written: Callable[[], Spelled] | None = None  # a quicker way to `written`

    def __str__(self) -> str:
        name, source = quote(self.name), self.origin.source
        return f"Column {name}" if source is None else f"{source}, column {name}"

    def __len__(self) -> int:
        return len(self.text.places if self.values is None else self.values)

    @property
    def n_rows(self) -> int:
        """The number of rows that the cells stand for."""
        return len(self) if self.repeats is None else int(self.repeats.sum())

    @cached_property
    def text(self) -> Spelled:
        return self.spell()

    @cached_property
    def written(self) -> Spelled:
        """The cells that are only text: no decimal mark or date order applies to the others."""
        if self.spell_written:
            return self.spell_written()
        if self.values is None:
            return self.text
        if self.stored != "text":
            return Spelled([], np.full(len(self), GAP))
        places = np.where(np.isnan(self.values), self.text.places, GAP)
        return Spelled(self.text.spellings, places).take(np.arange(len(places)))

    @cached_property
    def counts(self) -> np.ndarray:
        """The number of rows that have each spelling, and lastly of gaps."""
        spellings, places = self.text
        counts = np.bincount(places + 1, self.repeats, len(spellings) + 1)
        return np.roll(counts, -1).astype(np.int64)

    def matching(self, pattern: str, most: int) -> list[str]:
        """Return up to `most` written cells that match, from all over the column."""
        found = list(filter(re.compile(pattern).search, self.written.spellings))
        return found[:: len(found) // most + 1]

    def plain_numbers(self, decimal: str) -> "Cells":
        """Return the same cells, with those stored as numbers that are quick to parse."""
        return self

    def take(self, positions: np.ndarray) -> "Cells":
        values = None if self.values is None else self.values[positions]
        rows = positions if self.rows is None else self.rows[positions]
        spell = partial(self._spell_some, positions)
        return Cells(
            self.name, self.stored, values, spell, self.origin, rows, self.grades, self.zone
        )

    def sample(self, size: int) -> "Cells":
        """Return about `size` cells that are no gaps, evenly spread."""
        shares = self._is_filled() * (1 if self.repeats is None else self.repeats)
        ends = shares.cumsum()
        size = min(size, ends[-1])
        # One from each stretch, at a random place, lest the sample keep step with a cycle.
        marks = (np.arange(size) + np.random.default_rng(0).random(size)) * ends[-1] / max(size, 1)
        return self.take(np.searchsorted(ends, marks, side="right"))

    def point_to(self, mask: np.ndarray) -> str:
        """Name the first few cells where `mask` holds, as in "'x' in row 7, 'y' in row 9"."""
        found = np.flatnonzero(mask)
        some = self.take(found[:5])
        shown = listing(
            f"{'an empty cell' if text is None else quote(text)} in row {row}"
            for text, row in zip(some.texts(), some.rows, strict=True)  # type: ignore[arg-type]
        )
        return f"{shown} and {len(found) - 5:,} more" if len(found) > 5 else shown

    def texts(self) -> list[str | None]:
        return self.text.spread(self.text.spellings, None, object).tolist()

    def _spell_some(self, positions: np.ndarray) -> Spelled:
        return self.text.take(positions)

    def _is_filled(self) -> np.ndarray:
        if self.values is None or self.stored == "text":
            return self.text.places != GAP
        return ~np.isnan(self.values).reshape(len(self), -1).all(axis=1)


class Digest(NamedTuple):
    """Enough of a column to learn its encoder from. Digests of partitions can be joined."""

    name: str
    stored: Stored
    values: np.ndarray | None  # a sample
    counts: Counter[str | None]  # rows by spelling, with gaps and stored values under None
    grades: list[str] | None = None
    zone: dt.tzinfo | None = None

    @classmethod
    def of(cls, cells: Cells, as_text: bool, size: int) -> Self:
        """Keep at most `size` stored values, or the counts of that many spellings."""
        if cells.values is not None and cells.stored != "text" and not as_text:
            sample = cells.sample(min(size, 1000))
            return cls(
                cells.name,
                cells.stored,
                sample.values,
                Counter({None: len(cells)}),
                zone=cells.zone,
            )
        counts = Counter(dict(zip([*cells.text.spellings, None], cells.counts, strict=True)))
        kept = Counter(dict(counts.most_common(size)))
        return cls(cells.name, cells.stored, None, +kept, cells.grades)

    @staticmethod
    def join(digests: Sequence["Digest"], origin: Origin) -> Cells:
        """Return cells that stand for the whole column. A partition of gaps has no say."""
        first = digests[0]
        if not (tallied := [digest for digest in digests if digest.counts.keys() - {None}]):
            sampled = [d for d in digests if d.values is not None and len(d.values)]
            values = np.concatenate([d.values for d in sampled] or [np.array([np.nan])])  # type: ignore[misc]
            stored = sampled[0].stored if sampled else "number"
            spell = partial(spell_values, values)
            repeats = np.full(
                len(values), sum(d.counts.total() for d in digests) // len(values) or 1
            )
            return Cells(
                first.name, stored, values, spell, origin, zone=first.zone, repeats=repeats
            )
        counts: Counter[str | None] = Counter()
        for digest in digests:
            counts.update(digest.counts)
        texts = sorted(counts, key=lambda text: (text is None, text))
        cells = Cells(first.name, tallied[0].stored, None, lambda: Spelled.of(texts), origin)
        repeats = np.array([counts[text] for text in texts])
        return replace(cells, grades=tallied[0].grades, repeats=repeats)


def is_gap(value: Any) -> bool:
    """Recognise None, NaN, NaT and pandas.NA."""
    try:
        return value is None or bool(value != value)
    except TypeError:  # pandas.NA has no truth value
        return True
    except ValueError:  # nor has an array
        return False


def spell(value: Any) -> str | None:
    """Write a cell as text. 7 and 7.0 are both "7", since a gap turns integers into floats."""
    if type(value) is str:
        return value
    if is_gap(value):
        return None
    if isinstance(value, float | np.floating) and float(value).is_integer():
        return str(int(value))
    return str(value)


def spell_distinct(distinct: Iterable[Any], places: np.ndarray) -> Spelled:
    """Spell a column that is given as its distinct values and each row's place among them."""
    spelled = Spelled.of([spell(value) for value in distinct])
    return Spelled(spelled.spellings, np.append(spelled.places, GAP)[places])


def spell_values(values: np.ndarray) -> Spelled:
    distinct, places = np.unique(values, return_inverse=True)
    return spell_distinct(distinct.tolist(), places)
