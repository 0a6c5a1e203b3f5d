"""Times are nanoseconds since 1970 in UTC, and days are whole days since then."""

import re
from datetime import UTC, date, datetime, timedelta

from behaviour_assets.model.errors import BehaviourError

SECOND = 10**9
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR
END_OF_TIME = 7_258_118_400 * SECOND  # the year 2200, which leaves room in 64 bits to add a window

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_UNITS = {"w": 7 * DAY, "d": DAY, "h": HOUR, "m": MINUTE, "s": SECOND}
_DURATION_PART = re.compile(r"(\d+(?:\.\d+)?)\s*(w|d|h|m|s)(?:eeks?|ays?|ours?|in(?:ute)?s?|ec(?:ond)?s?)?\s*")

Moment = datetime | str | int
"""A time as callers may give it: a datetime, ISO 8601 text or nanoseconds. With no zone it is UTC."""


def to_nanoseconds(moment: Moment) -> int:
    if isinstance(moment, int):
        return moment
    if isinstance(moment, str):
        try:
            moment = datetime.fromisoformat(moment.strip().upper())
        except ValueError:
            raise BehaviourError(f"{moment!r} is not an ISO 8601 time, such as 2026-09-01T12:00:00Z") from None
    if moment.tzinfo is None:
        moment = moment.replace(tzinfo=UTC)
    time = (moment - _EPOCH) // timedelta(microseconds=1) * 1000 + getattr(moment, "nanosecond", 0)
    return int(max(0, min(time, END_OF_TIME)))


def to_datetime(time: int) -> datetime:
    return _EPOCH + timedelta(microseconds=int(time) // 1000)


def iso(time: int) -> str:
    return to_datetime(time).isoformat().replace("+00:00", "Z")


def day_text(day: int) -> str:
    return to_datetime(day * DAY).date().isoformat()


def parse_day(text: str) -> int:
    try:
        return (date.fromisoformat(text) - _EPOCH.date()).days
    except ValueError:
        raise BehaviourError(f"{text!r} is not a day, such as 2026-09-01") from None


def parse_duration(text: str) -> int:
    """Nanoseconds in `90s`, `15m`, `1h30m` or `7 days`. A bare number is seconds."""
    spelled = text.strip().lower()
    if re.fullmatch(r"\d+(\.\d+)?", spelled):
        spelled += "s"
    if not spelled or _DURATION_PART.sub("", spelled):
        raise BehaviourError(f"{text!r} is not a duration, such as 90s, 15m, 6h or 7d")
    duration = sum(float(number) * _UNITS[unit] for number, unit in _DURATION_PART.findall(spelled))
    if duration > 3650 * DAY:
        raise BehaviourError(f"{text!r} is longer than the limit of 3650 days")
    return round(duration)


def duration_text(duration: int) -> str:
    """The shortest exact spelling that `parse_duration` reads back."""
    for unit in "dhm":
        if duration and duration % _UNITS[unit] == 0:
            return f"{duration // _UNITS[unit]}{unit}"
    return f"{duration / SECOND:.9f}".rstrip("0").rstrip(".") + "s"
