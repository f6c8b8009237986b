"""The usual spellings of a missing value."""

from polymargin.tables.options import ReadOptions

_EVERYWHERE = {
    *("", "na", "n/a", "n.a.", "<na>", "nan", "nat", "null", "\\n", "?"),
    *("#n/a", "#na", "#nv", "#div/0!", "#value!", "#ref!", "#num!", "#null!", "#name?"),
}
_DASHES = {"-", "--", "\N{EN DASH}", "\N{EM DASH}", "."}
_WORDS = {"none", "nil", "missing", "unknown"}  # each can be a real category
AMONG_CATEGORIES = _EVERYWHERE | _DASHES
_AMONG_VALUES = AMONG_CATEGORIES | _WORDS


def is_missing_value(text: str, options: ReadOptions) -> bool:
    """Tell whether a cell among numbers or dates is missing."""
    return text.strip().lower() in _AMONG_VALUES or is_blank(text, options)


def may_be_missing(text: str, has_plus: bool = False) -> bool:
    """Tell whether a cell among categories looks missing. Beside "+", a dash is a sign."""
    return text.strip().lower() in (_EVERYWHERE if has_plus else AMONG_CATEGORIES)


def is_blank(text: str, options: ReadOptions) -> bool:
    """Tell whether a cell is empty, or is missing by the user's word."""
    text = text.strip()
    if not (text and options.missing):
        return not text
    return any(text.lower() == given.strip().lower() for given in options.missing)
