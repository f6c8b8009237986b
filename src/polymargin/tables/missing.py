"""The usual spellings of a missing value."""

import polars as pl

from polymargin.tables.options import ReadOptions

_EVERYWHERE = (
    *("", "na", "n/a", "n.a.", "<na>", "nan", "nat", "null", "\\n", "?"),
    *("#n/a", "#na", "#nv", "#div/0!", "#value!", "#ref!", "#num!", "#null!", "#name?"),
)
_DASHES = ("-", "--", "\N{EN DASH}", "\N{EM DASH}", ".")
_WORDS = ("none", "nil", "missing", "unknown")  # each can be a real category


def is_missing_value(text: pl.Series, options: ReadOptions) -> pl.Series:
    """Which cells of a number or date column are missing."""
    return _is_one_of(text, _EVERYWHERE + _DASHES + _WORDS + options.missing)


def is_missing_category(text: pl.Series, options: ReadOptions) -> pl.Series:
    """Which categories are missing. Beside "+", a dash is a sign."""
    dashes = () if "+" in text else _DASHES
    return _is_one_of(text, _EVERYWHERE + dashes + options.missing)


def is_missing_label(text: pl.Series, options: ReadOptions) -> pl.Series:
    """Which rows have no label. "NA" and "None" can be classes, so only the user rules them out."""
    return _is_one_of(text, ("", *options.missing))


def _is_one_of(text: pl.Series, spellings: tuple[str, ...]) -> pl.Series:
    distinct = text.drop_nulls().unique()
    lowered = [spelling.strip().lower() for spelling in spellings]
    found = distinct.filter(distinct.str.strip_chars().str.to_lowercase().is_in(lowered))
    return text.is_in(found.to_list()).fill_null(True)
