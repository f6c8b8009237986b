"""The one place that decides what a column is."""

import logging
import re

import numpy as np

from polymargin.features.categories import MOST_GRADES, Category, Grade, present_counts
from polymargin.features.cells import Cells
from polymargin.features.dates import Date
from polymargin.features.encoder import Encoder, Unused
from polymargin.features.gaps import is_missing_value
from polymargin.features.notation import DATES, NUMBERS, Notation
from polymargin.features.numbers import Embedding, Number
from polymargin.features.parsing import YEAR_AND_MONTH, parse_clock
from polymargin.features.prose import is_free_text
from polymargin.features.text import Text
from polymargin.tables.spelling import listing, quote

IDENTIFIER_NAME = re.compile(
    r"(?i:(^|[\W_])(id|uuid|guid)$|^id[\W_])|[a-z]I[dD]$"
    r"|(?i:^(unnamed: 0|index)$)|^__index_level_\d+__$"  # the index of a pandas frame
)
_NUMBER_WITH_UNIT = re.compile(r"\s*-?\d[\d.,]*\s*((?:[^\W\d]|°)(?:[^\W\d]|[/²³]){0,7})\s*")
_MAY_BE_VALUE = re.compile(r"(?i)(?=.*\d).{1,40}|\s*(true|false)\s*")
_DECIMAL_CODE = re.compile(r"[0-9]+(\.[0-9]+)?")
_SAMPLE_ROWS = 1000
_ENOUGH_ROWS = 20  # below this, distinct values are no sign of an identifier
_MOST_LEVELS = 20  # of a scale such as 2, 3, 4, "5 or more"
_STRAY_SHARE = 0.02
_LAST_MINUTE = 59  # two padded digits up to here are parts of dates and times, not codes

log = logging.getLogger(__name__)


def infer_encoder(cells: Cells, kind: str | None = None) -> Encoder:
    """Learn the encoder for `kind`, or for what the cells suggest if that is None."""
    if cells.stored == "other":
        if cells.origin.source is None:
            raise TypeError(
                f"{cells}: each argument must be a string, a number, a date, or a list of numbers "
                "as long as the others."
            )
        return Unused("records, bytes or uneven lists")
    if cells.stored == "vector":
        return Embedding(cells.values.shape[1])  # type: ignore[union-attr]
    if kind == "text":
        return Text.learn(cells)
    if cells.grades and 1 < len(cells.grades) <= MOST_GRADES and kind is None:
        return Grade(cells.grades)
    if kind == "category" or (cells.stored == "category" and kind is None):
        return _unless_empty(Category.learn(cells))
    if cells.stored in ("number", "duration"):
        return Number.learn(cells, cells) if kind else _of_numbers(cells, cells, cells.values)
    sample = cells.sample(_SAMPLE_ROWS)
    if kind == "number":
        return Number.learn(cells, sample)
    if cells.stored == "date":
        return Date.learn(cells, sample) if len(sample) else Unused("empty")
    return _of_values(cells, sample) or _of_words(cells)


def _unless_empty(category: Category) -> Encoder:
    return category if category.levels else Unused("empty", holds_text=True)


def _of_values(cells: Cells, sample: Cells) -> Encoder | None:
    """Take text for numbers or dates if that is what it mostly holds."""
    options = cells.origin.options
    spellings = [text for text in sample.text.spellings if not is_missing_value(text, options)]
    if not spellings or _are_codes(cells, spellings):
        return None
    if all(parse_clock(text) is not None for text in spellings):
        return Number(is_seconds=True)
    if _mostly_holds(NUMBERS, cells, sample, spellings):
        values = _checked(NUMBERS, cells)
        return _of_numbers(cells, sample, values)
    if any(YEAR_AND_MONTH.fullmatch(text) and text[-2:] > "12" for text in spellings):
        return None  # seasons, such as 2019-20
    if _mostly_holds(DATES, cells, sample, spellings):
        _checked(DATES, sample)
        return Date.learn(cells, sample)
    return None


def _are_codes(cells: Cells, spellings: list[str]) -> bool:
    """Tell whether numbers are padded with zeros, or were given as text on purpose."""
    if cells.origin.is_typed and all(map(_DECIMAL_CODE.fullmatch, spellings)):
        # As the version 3.1 beside 3.10. Measurements are all written in one way.
        decimals = [text for text in spellings if "." in text]
        if len(set(map(float, decimals))) < len(decimals) or cells.matching(r"^0\d+\.", 1):
            return True
    if not all(text.strip().lstrip("+-").isdecimal() for text in spellings):
        return False
    if cells.origin.is_typed and not cells.matching(r"[^\d\s+-]|^\s*-*\s*$", 1):
        return True
    is_clock = all(len(text) <= 2 and int(text) <= _LAST_MINUTE for text in spellings)
    return not is_clock and bool(cells.matching(r"^\s*0\d+\s*$", 1))


def _mostly_holds(notation: Notation, cells: Cells, sample: Cells, spellings: list[str]) -> bool:
    possible = list(filter(_MAY_BE_VALUE.fullmatch, spellings))
    rows_of = dict(zip(sample.text.spellings, sample.counts.tolist(), strict=False))
    is_rare = 2 * sum(map(rows_of.__getitem__, possible)) < sum(map(rows_of.__getitem__, spellings))
    if is_rare and 2 * len(possible) <= len(spellings):
        return False
    values, is_bad = notation.attempt(sample, notation.styles[0])
    if is_bad.any():
        other = notation.attempt(sample, notation.styles[1])
        values, is_bad = min((values, is_bad), other, key=lambda attempt: attempt[1].sum())
    good, n_bad = values[np.isfinite(values)], is_bad.sum()
    words = sample.take(np.flatnonzero(is_bad)).text.spellings
    n_distinct = len(np.unique(good))
    if not len(good) or (len(good) < n_bad and n_distinct <= max(len(words), _MOST_LEVELS)):
        return False
    if notation is NUMBERS and cells.origin.is_typed and n_bad:
        # Codes such as 113803 beside "PC 17599", which someone chose to keep as text.
        is_mixed = n_distinct <= _MOST_LEVELS or n_bad > _STRAY_SHARE * len(sample)
        if len(words) >= _MOST_LEVELS / 2 or (is_mixed and not (good % 1).any()):
            return False
    # A few numbers and words that all recur are a scale, unlike measurements and slips.
    recur = n_distinct <= min(_MOST_LEVELS, len(good) / 5) and len(words) <= n_bad / 5
    if notation is NUMBERS and recur and n_bad >= len(good) / 10:
        shown = listing(map(quote, sorted(words)))
        log.info(f"{cells}: reading categories, as there is {shown} beside a few numbers.")
        return False
    return True


def _checked(notation: Notation, cells: Cells) -> np.ndarray:
    values, is_bad = notation.attempt(cells, notation.style(cells))
    if is_bad.any():
        raise notation.refusal(cells, is_bad, f" If they are right, {_ways_round(cells)}")
    return values


def _ways_round(cells: Cells) -> str:
    name = quote(cells.name)
    return cells.origin.advice(
        f"use --categories {name}, --text {name} or --ignore {name}.",
        "name the column in categorical_features or text_features.",
    )


def _of_numbers(cells: Cells, sample: Cells, values: np.ndarray | None) -> Encoder:
    """Leave out whole numbers that all differ under a name such as "id", or count a file's rows."""
    assert values is not None
    is_named, is_file = IDENTIFIER_NAME.search(cells.name), cells.origin.source is not None
    if is_named or is_file:
        numbers = values[~np.isnan(values)]
        if not len(numbers):
            return Unused("empty")
        if is_named:
            # A caller's numbers may mean something, unless they just count.
            counts = is_file or np.ptp(numbers) < 10 * cells.n_rows
            differ = len(np.unique(numbers)) > 0.75 * len(numbers)
            is_identifier = counts and differ and not (numbers % 1).any()
        else:
            spans_rows = numbers[-1] - numbers[0] == len(numbers) - 1 >= _ENOUGH_ROWS - 1
            is_identifier = spans_rows and (np.diff(numbers) == 1).all()
        if is_identifier:
            return Unused("an identifier: it numbers the rows")
    return Number.learn(cells, sample)


def _of_words(cells: Cells) -> Encoder:
    counts = present_counts(cells)
    texts, n_rows = sorted(counts), sum(counts.values())
    _refuse_units(cells, texts)
    is_named = IDENTIFIER_NAME.search(cells.name)
    if not is_named and counts and is_free_text(texts, np.array([counts[t] for t in texts])):
        return Text.learn(cells)
    if len(counts) > (0.75 * n_rows if is_named else max(0.95 * n_rows, _ENOUGH_ROWS - 1)):
        return Unused("an identifier: nearly every value differs", holds_text=True)
    return _unless_empty(Category.learn(cells))


def _refuse_units(cells: Cells, spellings: list[str]) -> None:
    """Measurements such as "12.5 kg" would lose their order as categories."""
    some = spellings[:: len(spellings) // _SAMPLE_ROWS + 1]
    found = [match for text in some if (match := _NUMBER_WITH_UNIT.fullmatch(text))]
    if len(found) > max(_MOST_LEVELS, len(some) / 2) and len({match[1] for match in found}) <= 3:
        has_unit = [bool(_NUMBER_WITH_UNIT.fullmatch(text)) for text in cells.text.spellings]
        example = cells.point_to(cells.text.spread(has_unit, False, bool))
        raise ValueError(
            f"{cells} has numbers with units: {example}. Remove the units, or {_ways_round(cells)}"
        )
