"""Dates and clock times as people write them."""

import re
from collections.abc import Sequence
from datetime import datetime

from tracermap.imaging.errors import InputError

NO_DATE = datetime(1, 7, 1)
"""A time of day alone falls on this day, which is far enough from the calendar's start to count back from."""
_NUMERIC_DATE = re.compile(r"\s*(\d{1,2})([./-])\s?(\d{1,2})\2\s?(\d{4}|\d{2})(?!\d)")
_CLOCK = re.compile(r"\d:\d\d|\d\s*[ap]\.?m|T\d{4}|^\d{12,14}$", re.IGNORECASE)


def has_clock(text: str) -> bool:
    return bool(_CLOCK.search(text))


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
    from dateutil import parser

    written = str(text).strip()
    if day_first is None:
        day_first = day_comes_first([written], source)
    try:
        # dateutil would apply day-first to 2024-03-01 as well.
        swap = day_first and bool(_NUMERIC_DATE.match(written))
        moment: datetime = parser.parse(written, default=NO_DATE, dayfirst=swap, ignoretz=True)
    except (ValueError, OverflowError):
        moment = datetime.min
    if moment == datetime.min or not has_clock(written) or (moment.year == 1 and moment.date() != NO_DATE.date()):
        raise InputError(source, f"{written!r} is not a date with a time of day. Write it like 2024-03-01 10:00.")
    return moment
