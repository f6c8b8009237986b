"""Dates as people write them: 2024-01-31 or 31/01/2024 or Jan 31, 2024, perhaps with a time."""

import polars as pl

_DATE_AND_TIME = (
    r"^(?<date>\d{4}[-/.]\d\d?[-/.]\d\d?"
    r"|\d\d?[-/]\d\d?[-/]\d\d(?:\d\d)?"
    r"|\d\d?\. ?\d\d?\. ?\d{4}|\d\d\.\d\d\.\d\d"  # but not a version such as 1.2.10
    r"|\d\d?\.?[- ]\pL{3,9}[-,. ]+\d\d(?:\d\d)?"
    r"|\pL{3,9}\.? \d\d?,? \d{4})"
    r"(?:[T, ]+(?<time>\d\d?:\d\d.*))?$"
)
# Two-digit years come first, because %Y would read 24 as the year 24.
_DATE_FORMATS = {
    "dmy": ["%d %m %y", "%d %m %Y"],
    "mdy": ["%m %d %y", "%m %d %Y"],
    "year first": ["%Y %m %d"],
    "named month": ["%d %B %y", "%d %B %Y", "%B %d %Y"],
}
_TIME_FORMATS = ["%H:%M:%S%.f", "%H:%M", "%I:%M:%S%p", "%I:%M%p", "%H:%M:%S%.f%#z", "%H:%M%#z"]
_ANY_DAY = "1970-01-01 "


def parse_dates(text: pl.Series, order: str) -> pl.Series:
    """The moment in each cell, in UTC, or null. `order` is "dmy" or "mdy"."""
    distinct = text.drop_nulls().unique()
    parts = distinct.str.strip_chars().str.extract_groups(_DATE_AND_TIME).struct
    date = parts.field("date").str.replace_all(r"[-/., ]+", " ")
    year_first = date.str.contains(r"^\d{4}")
    days = _first_fit(date, _DATE_FORMATS["year first"]).zip_with(
        year_first.fill_null(False),
        _first_fit(date.set(year_first, None), _DATE_FORMATS[order] + _DATE_FORMATS["named month"]),
    )
    time = parts.field("time").str.replace_all(r"\s", "").str.replace("UTC$", "Z").fill_null("0:00")
    times = _first_fit(_ANY_DAY + time, [f"%Y-%m-%d {each}" for each in _TIME_FORMATS])
    moments = (days.cast(pl.Int64) + times.cast(pl.Int64)).cast(pl.Datetime("us"))
    return text.replace_strict(distinct, moments, default=None, return_dtype=moments.dtype)


def _first_fit(text: pl.Series, formats: list[str]) -> pl.Series:
    moments = pl.repeat(None, len(text), dtype=pl.Datetime("us"), eager=True)
    for each in formats:
        if moments.null_count() == text.null_count():
            break
        parsed = text.str.to_datetime(each, time_unit="us", strict=False)
        moments = moments.fill_null(parsed.dt.replace_time_zone(None))
    return moments
