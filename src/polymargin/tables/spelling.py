"""When two spellings of a header, label or category mean the same."""

import difflib
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence

# As in "7.0" and "yes.", but not "7,000".
_IDLE_ENDING = re.compile(r"^(?:([+-]?\d+)[.,](?!000$)0+|(.*[^\W\d])\.)$")
_FORMULA_GUARD = re.compile(r"^'(?=\s*[=+\-@])")  # which `writing` puts there


def fold(text: str, keep_case: bool = False) -> str:
    """The form shared by spellings that differ in spaces, case, Unicode form or an idle ending."""
    text = " ".join(unicodedata.normalize("NFKC", text).split())
    text = text if keep_case else text.casefold()
    if text.endswith(" 00:00:00"):  # a date that passed through a timestamp
        return text.removesuffix(" 00:00:00")
    if text.startswith("'"):
        text = _FORMULA_GUARD.sub("", text).lstrip()
    return _IDLE_ENDING.sub(r"\1\2", text) if text.endswith(("0", ".")) else text


def fold_name(name: str) -> str:
    """The form shared by "Body Mass", "body_mass" and "bodyMass"."""
    return fold(name).replace(" ", "").replace("_", "")


def match_names(wanted: Iterable[str], header: Sequence[str]) -> dict[str, list[int]]:
    """The positions in `header` that could be each wanted name. An exact match excludes others."""
    wanted = set(wanted)
    exact, loose = defaultdict(list), defaultdict(list)
    for position, name in enumerate(header):
        if name in wanted:
            exact[name].append(position)
        else:
            loose[fold_name(name)].append(position)
    return {name: exact[name] or loose[fold_name(name)] for name in wanted}


def suggest(name: str, valid: Sequence[str], intro: str = "There are") -> str:
    """A sentence that offers the nearest valid name, or else lists them."""
    folded = {fold_name(choice): choice for choice in valid}
    if nearest := difflib.get_close_matches(fold_name(name), folded, n=1):
        return f"Did you mean {quote(folded[nearest[0]])}?"
    return f"{intro}: {listing(map(quote, valid), most=12)}."


def quote(text: object, width: int = 60) -> str:
    """A user's text as messages show it: quoted, short, and with control characters escaped."""
    text = str(text)
    return repr(text if len(text) <= width else text[: width - 3] + "...")


def listing(items: Iterable[object], most: int = 5) -> str:
    """The first few items, and how many more there are."""
    items = list(items)
    shown = ", ".join(map(str, items[:most]))
    return shown if len(items) <= most else f"{shown} and {len(items) - most:,} more"


def count(number: int, noun: str) -> str:
    """A number with its noun in the singular or plural."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
