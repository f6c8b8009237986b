"""Columns of dates: the moment itself, and the calendar parts that carry into the future."""

import datetime as dt
from bisect import bisect
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np

from polymargin.features.cells import Cells
from polymargin.features.encoder import Encoder
from polymargin.features.notation import DATES
from polymargin.features.parsing import parse_date
from polymargin.storage import storable

_HOUR, _DAY, _YEAR = 3600.0, 86_400.0, 31_556_952.0
_WEEK = 7 * 86_400
_FARTHEST_YEARS = 30  # from training's years, at which a year of two digits is still evident
_YEARS_AHEAD = 10  # the middle of a column's years lies at most so far in the future


class CalendarPart(NamedTuple):
    n_levels: int
    least_span: float  # of training's dates; over less, the part would only restate the moment
    grain: float  # the part is constant if all moments are multiples of this


PARTS = {
    "month": CalendarPart(12, 330 * _DAY, np.inf),
    "weekday": CalendarPart(7, 10 * _DAY, np.inf),
    "day": CalendarPart(0, 55 * _DAY, np.inf),
    "hour": CalendarPart(24, 1.5 * _DAY, _DAY),
    "time of day": CalendarPart(0, 1.5 * _DAY, _DAY),
    "minute": CalendarPart(0, 3 * _HOUR, _HOUR),
}


def calendar(seconds: Any, floor: Callable[[Any], Any]) -> dict[str, Any]:
    """Return all `PARTS`, counted from 0, by Hinnant's `civil_from_days`.

    It takes only arithmetic and `floor`, so that it serves for arrays and for ONNX graphs.
    """

    def remainder(value: Any, divisor: float) -> Any:
        return value - floor(value / divisor) * divisor

    days, time = floor(seconds / _DAY), remainder(seconds, _DAY)
    of_era = remainder(days + 719_468.0, 146_097.0)  # an era is 400 years from a first of March
    leap_days = floor(of_era / 1460.0) - floor(of_era / 36_524.0) + floor(of_era / 146_096.0)
    year = floor((of_era - leap_days) / 365.0)
    of_year = of_era - (year * 365.0 + floor(year / 4.0) - floor(year / 100.0))
    month = floor((of_year * 5.0 + 2.0) / 153.0)
    return {
        "month": remainder(month + 2.0, 12.0),
        "weekday": remainder(days + 3.0, 7.0),
        "day": of_year - floor((month * 153.0 + 2.0) / 5.0),
        "hour": floor(time / _HOUR),
        "time of day": time,
        "minute": floor(remainder(time, _HOUR) / 60.0),
    }


@storable
@dataclass(frozen=True)
class Date(Encoder):
    """Seconds since 1970 in UTC, followed by the calendar `parts` in training's time zone."""

    kind = "date"

    order: str | None = None  # of day and month in training's text, where that mattered
    parts: tuple[str, ...] = ()
    years: tuple[float, float] | None = None  # the first and the last that training saw
    clock_changes: tuple[float, ...] = ()  # the moments from which each of the `offsets` holds
    offsets: tuple[float, ...] = ()  # of local time from UTC

    def __post_init__(self) -> None:
        first, last = (0, 0) if self.years is None else self.years
        if not (self.order in (None, *DATES.styles) and set(self.parts) <= PARTS.keys()):
            raise ValueError("unknown date order or calendar part")
        if not -1e6 < first <= last < 1e6:
            raise ValueError("the years are out of range")
        clocks = np.array([self.clock_changes, self.offsets], float)
        if not (np.isfinite(clocks).all() and (np.diff(clocks[0]) > 0).all()):
            raise ValueError("the clock changes are out of order")

    @classmethod
    def learn(cls, cells: Cells, sample: Cells) -> Self:
        order = DATES.style(cells)
        early, late = (
            DATES.attempt(sample, order, partial(parse_date, last_year=year))[0]
            for year in (1999, 2099)
        )
        is_date = np.isfinite(late)
        moments, is_short = late[is_date], (early != late)[is_date]
        if is_short.any():
            last_year = _last_year(_years(moments[is_short]), _years(moments[~is_short]))
            moments = DATES.attempt(sample, order, partial(parse_date, last_year=last_year))[0]
            moments = moments[np.isfinite(moments)]
        if not len(moments):
            return cls(order)
        years = float(_years(moments.min())), float(_years(moments.max()))
        date = cls(order, (), years, *_clock_changes(cells.zone, moments.min(), moments.max()))
        local = date.local(moments)
        parts = tuple(
            name
            for name, part in PARTS.items()
            if np.ptp(local) >= part.least_span
            and (part.grain == np.inf or np.ptp(local % part.grain))
        )
        return replace(date, parts=parts)

    def local(self, moments: np.ndarray) -> np.ndarray:
        """Return what the clocks showed, so that a daily pattern survives summer time."""
        if not self.offsets:
            return moments
        periods = np.searchsorted(self.clock_changes[1:], moments, side="right")
        return moments + np.take(self.offsets, periods)

    @property
    def n_levels(self) -> Sequence[int]:
        return [0, *(PARTS[part].n_levels for part in self.parts)]

    def feature_names(self, name: str) -> list[str]:
        return [name, *(f"{name} ({part})" for part in self.parts)]

    def encode(self, cells: Cells, threads: int = 1) -> np.ndarray:
        moments = self.moments(cells)
        local = self.local(moments)
        # One number is far quicker than an array of one.
        parts = calendar(local[0] if len(local) == 1 else local, np.floor)
        return np.column_stack([moments, *(parts[part] for part in self.parts)])

    def moments(self, cells: Cells) -> np.ndarray:
        """Return the seconds since 1970. A year of two digits is the one nearest to training's."""
        order = DATES.style(cells, self.order)
        if self.years is None or cells.stored == "date":
            return DATES.read(cells, order)
        first, last = self.years
        last_year = round((first + last) / 2) + 49
        moments = DATES.read(cells, order, partial(parse_date, last_year=last_year))
        years = _years(moments)
        is_doubtful = (np.maximum(first - years, years - last) > _FARTHEST_YEARS) | (
            (years - 100 >= first) | (years + 100 <= last)
        )
        if is_doubtful.any():
            earlier = DATES.attempt(cells, order, partial(parse_date, last_year=last_year - 400))[0]
            if (is_doubtful := is_doubtful & (earlier != moments)).any():
                raise ValueError(
                    f"{cells}: the century of {cells.point_to(is_doubtful)} is not evident. "
                    "Write the years with four digits."
                )
        return moments


def _clock_changes(
    zone: dt.tzinfo | None, first: float, last: float
) -> tuple[tuple[float, ...], tuple[float, ...]]:
    """Tabulate a zone for decades around training. A model then needs no database of zones."""
    if zone is None:
        return (), ()

    def offset(moment: float) -> float:
        return dt.datetime.fromtimestamp(moment, zone).utcoffset().total_seconds()  # type: ignore[union-attr]

    start, stop = np.clip([first - 10 * _YEAR, last + 30 * _YEAR], 0, 200 * _YEAR) // _DAY * _DAY
    changes, offsets = [float(start)], [offset(start)]
    for week in range(int(start), int(stop), _WEEK):
        if offset(week + _WEEK) != offsets[-1]:
            minutes = range(week, week + _WEEK + 1, 60)
            changes.append(minutes[bisect(minutes, False, key=lambda t: offset(t) != offsets[-1])])
            offsets.append(offset(changes[-1]))
    return (tuple(changes), tuple(offsets)) if any(offsets) else ((), ())


def _years(seconds: Any) -> Any:
    return 1970 + seconds / _YEAR


def _last_year(short: np.ndarray, full: np.ndarray) -> int:
    """Place years of two digits around those in full, else in one run that is not far ahead."""
    if len(full):
        return round((full.min() + full.max()) / 2) + 49
    this_year, digits = dt.date.today().year, np.unique(np.floor(short + 0.005) % 100)
    gaps = np.diff(digits, append=digits[0] + 100)
    if gaps.max() < 5:  # as with birth dates, which end today
        return this_year
    end, span = digits[gaps.argmax()], 100 - gaps.max()
    latest_end = this_year + _YEARS_AHEAD + span / 2
    return int(end + (latest_end - end) // 100 * 100)
