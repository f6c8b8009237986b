"""One cell's text as a number or a date, as people write them. Each gives None if it is neither."""

import datetime as dt
import re
import unicodedata
from functools import lru_cache

from polymargin.features.sources import seconds

_SWAPPED_MARKS = str.maketrans(",.", ".,")
_TRUTHS = {"true": 1.0, "false": 0.0}
_NEGATIVE = re.compile(r"\(([\d.,]*[.,]\d+)\)|(\d[\d.,]*)-")  # as accountants write it
# Groups of three, or of two before the last three as in India.
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}((,\d\d)*(,\d{3})+|([ '’]\d{3})+)(\.\d*)?")  # noqa: RUF001
_CLOCK = re.compile(r"(\d\d?):([0-5]\d)(?::([0-5]\d(?:\.\d+)?))?")

_DATE_AND_TIME = re.compile(
    r"(\d{4}[-/.]\d\d?[-/.]\d\d?"
    r"|\d\d?[-/]\d\d?[-/]\d\d(?:\d\d)?"
    r"|\d\d?\. ?\d\d?\. ?\d{4}|\d\d\.\d\d\.\d\d"  # but not a version such as 1.2.10
    r"|\d\d?\.?[- ][A-Za-z]{3,9}[-,. ]+\d\d(?:\d\d)?"
    r"|[A-Za-z]{3,9}\.? \d\d?,? \d{4})"
    r"(?:[T, ]+(\d\d?:\d\d.*))?"
)
YEAR_AND_MONTH = re.compile(r"[12]\d{3}-\d\d")
_TIME = re.compile(rf"(?i){_CLOCK.pattern}\s*([ap]m)?\s*(?:z|utc|([+-])(\d\d):?(\d\d)?)?")
_MONTH_NAMES = (
    "january february march april may june july august september october november december"
)
_MONTHS = {
    name[:length]: str(month)
    for month, name in enumerate(_MONTH_NAMES.split(), 1)
    for length in (3, 4, 9)
}


def parse_number(text: str, decimal: str) -> float | None:
    """Read 1234.5, 1,234.5, $1 234, 12% or true. `decimal` is "point" or "comma"."""
    if decimal == "comma":
        text = text.translate(_SWAPPED_MARKS)
    if (number := _plain_number(text)) is not None:
        return number
    text = unicodedata.normalize("NFKC", text).replace("\N{MINUS SIGN}", "-")
    if currency := next((char for char in text if unicodedata.category(char) == "Sc"), None):
        text = "".join(map(str.strip, text.split(currency, 1)))
    text = text.strip()
    if negative := _NEGATIVE.fullmatch(text):
        text = f"-{negative[1] or negative[2]}"
    digits = text.removesuffix("%").rstrip()
    if _GROUPED.fullmatch(digits):
        digits = re.sub(r"[^\d.+-]", "", digits)
    # A spreadsheet stores 12% as 0.12. Shifting the exponent gives exactly that number.
    number = _plain_number(digits + "e-2" * text.endswith("%"))
    return _TRUTHS.get(text.lower()) if number is None else number


def _plain_number(text: str) -> float | None:
    try:
        return None if "_" in text else float(text)
    except ValueError:
        return None


def parse_clock(text: str) -> float | None:
    """Read a time of day such as 14:05 or 2:05 PM, in seconds."""
    if not (found := _TIME.fullmatch(text.strip())):
        return None
    hours, minutes, secs, half, sign, offset_hours, offset_minutes = found.groups()
    if int(hours) > (12 if half else 23):
        return None
    hour = int(hours) % 12 + 12 * (half.lower() == "pm") if half else int(hours)
    offset = 3600 * int(offset_hours or 0) + 60 * int(offset_minutes or 0)
    return 3600 * hour + 60 * int(minutes) + float(secs or 0) + (offset if sign == "-" else -offset)


def parse_date(text: str, order: str, last_year: int = 2069) -> float | None:
    """Read a date, perhaps with a time, in seconds since 1970 in UTC.

    `order` is "dmy" or "mdy". A year of two digits lies in the century that ends with `last_year`.
    """
    if text[4:5] == "-" and text[5:6] != "W":
        try:
            return seconds(dt.datetime.fromisoformat(text))
        except ValueError:
            pass
    if YEAR_AND_MONTH.fullmatch(text):
        return _parse_day(f"{text}-1", order, last_year)
    if not (found := _DATE_AND_TIME.fullmatch(text.strip())):
        return None
    day, time = _parse_day(found[1], order, last_year), parse_clock(found[2]) if found[2] else 0
    return None if day is None or time is None else day + time


@lru_cache(maxsize=2**14)
def _parse_day(text: str, order: str, last_year: int) -> float | None:
    first, second, year = re.split(r"[-/., ]+", text.lower())
    if first.isalpha():
        month, day = first, second
    elif len(first) == 4:
        year, month, day = first, second, year
    else:
        day, month = (first, second) if order == "dmy" or second.isalpha() else (second, first)
    full_year = last_year - (last_year - int(year)) % 100 if len(year) == 2 else int(year)
    try:
        return seconds(dt.date(full_year, int(_MONTHS.get(month, month)), int(day)))
    except ValueError:
        return None
