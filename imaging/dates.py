"""Dates and clock times as people write them."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime, timedelta, timezone

from tracermap.imaging.errors import InputError

NO_DATE = datetime(1, 7, 1)
"""A time of day alone falls on this day, which is far enough from the calendar's start to count back from."""
DAY_S = 86400
_NUMERIC_DATE = re.compile(r"\s*(\d{1,2})([./-])\s?(\d{1,2})\2\s?(\d{4}|\d{2})(?!\d)")
_CLOCK = re.compile(r"\d:\d\d|\d\s*[ap]\.?m|T\d{4}|^\d{12,14}$", re.IGNORECASE)
_LONE_OFFSET = re.compile(r"^[\d./-]+ ?\+\d\d?:\d\d$|^\d{4}-\d\d-\d\d-\d\d:00$")
"""A date with its zone, whose offset is no time of day."""
_ISO = re.compile(r"\d{4}-\d\d-\d\d[ T]([01]\d|2[0-3]):\d\d(:\d\d(\.\d+)?)?")
_ZONE_HOURS = {
    "WET": 0, "WEST": 1, "BST": 1, "CET": 1, "CEST": 2, "MEZ": 1, "MESZ": 2, "EET": 2, "EEST": 3, "JST": 9,
    "AEST": 10, "AEDT": 11, "EST": -5, "EDT": -4, "CDT": -5, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7,
}  # fmt: skip
"""Names with several common meanings are left out: IST is Indian and Irish, and CST American and Chinese."""


def has_clock(text: str) -> bool:
    return bool(_CLOCK.search(text))


def on_clock(moment: datetime, zone: timedelta | None) -> datetime:
    """What a clock with this offset from UTC shows. A moment without an offset is on that clock already."""
    own = moment.utcoffset()
    plain = moment.replace(tzinfo=None)
    return plain if own is None or zone is None else plain + (zone - own)


def time_of_day_apart(later: datetime, earlier: datetime) -> float:
    """Seconds between two readings of a clock, within half a day, whatever their dates and zones."""
    apart = (later.replace(tzinfo=None) - earlier.replace(tzinfo=None)).total_seconds()
    return apart - DAY_S * round(apart / DAY_S)


def day_comes_first(texts: Sequence[str], source: object, order: str | None = None) -> bool:
    """Whether 01/02/2024 is in February, judged by all the dates that were written together."""
    dates = [found for text in texts if (found := _NUMERIC_DATE.match(text))]
    if order is not None:
        return order == "dmy"
    if any(int(date[3]) > 12 for date in dates):
        return False
    unclear = [date for date in dates if int(date[1]) != int(date[3]) and date[2] != "."]
    if unclear and not any(int(date[1]) > 12 for date in dates):
        raise InputError(
            source,
            f"the date {unclear[0][0].strip()!r} could have its day or its month first. "
            "Write dates as 2024-03-01 or, for "
            "a table, give --date-order dmy or mdy.",
        )
    return True


def parse_moment(text: object, source: object, day_first: bool | None = None) -> datetime:
    """With its offset from UTC, if it has one. A time of day alone falls on `NO_DATE`."""
    written = str(text).strip()
    if _ISO.fullmatch(written):  # forty times quicker
        with suppress(ValueError):
            return datetime.fromisoformat(written)
    from dateutil import parser

    def zone(name: str | None, seconds: int | None) -> timezone | None:
        if name and seconds is None:
            if name not in _ZONE_HOURS:
                raise InputError(source, f"the zone {name!r} is not understood. Write its offset, as in 10:00+01:00.")
            seconds = 3600 * _ZONE_HOURS[name]
        return None if seconds is None else timezone(timedelta(seconds=seconds))

    if day_first is None:
        day_first = day_comes_first([written], source)
    # dateutil takes UTC+1 for an hour behind UTC, as POSIX does and people do not.
    plain = re.sub(r"(?<![A-Z])(UTC|GMT|[A-Z]{2,3}T) ?(?=[+-]\d\d?(:?\d\d)?$)", "", written.upper().replace("−", "-"))
    plain = re.sub(r"(?<=:\d\d) ?(H|HRS?|UHR)\b", "", plain)
    try:
        # dateutil would apply day-first to 2024-03-01 as well.
        swap = day_first and bool(_NUMERIC_DATE.match(plain))
        moment: datetime = parser.parse(plain, default=NO_DATE, dayfirst=swap, tzinfos=zone)
    except InputError:
        raise
    except (ValueError, OverflowError):
        moment = datetime.min
    if not has_clock(_LONE_OFFSET.sub("", plain)) or (moment.year == 1 and moment.date() != NO_DATE.date()):
        raise InputError(source, f"{written!r} is not a date with a time of day. Write it like 2024-03-01 10:00.")
    return moment
