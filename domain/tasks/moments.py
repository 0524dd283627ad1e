"""Times and zones as people write them. A time stays text until its zone is known."""

import re
from contextlib import suppress
from datetime import UTC, date, datetime, time, tzinfo
from functools import cache
from typing import Annotated
from zoneinfo import ZoneInfo, available_timezones

from pydantic import AfterValidator

from tasktrail.domain.wire import times
from tasktrail.domain.wire.errors import shorten
from tasktrail.domain.wire.messages import Line
from tasktrail.domain.wire.values import BadValue

FIRST_YEAR, LAST_YEAR = 1971, 9000
_TIME_OF_DAY = re.compile(r"([01]?[0-9]|2[0-3]):([0-5][0-9])(?::([0-5][0-9]))?")


_ISO = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}(?:$|[T ][0-9]{2})")
_SPELLED = re.compile(r"(.+?)(?:(?:T|,? +)([0-9]{1,2})(:.*))?")
_DATES = ("%Y-%m-%d", "%Y/%m/%d", "%d.%m.%Y", "%d/%m/%Y", "%m/%d/%Y")
_NAMED_DATES = ("%d %b %Y", "%d %B %Y", "%b %d, %Y", "%B %d, %Y")


def _with_iso_date(typed: str) -> str:
    if not (parts := _SPELLED.fullmatch(typed)):
        return typed
    days = set()
    for spelling in (*_DATES, *_NAMED_DATES):
        with suppress(ValueError):
            days.add(datetime.strptime(parts[1], spelling).date().isoformat())
    if len(days) > 1:
        raise BadValue(f"is {parts[1]!r}, which could be {' or '.join(sorted(days))}; write one")
    clock = f"T{parts[2]:0>2}{parts[3]}" if parts[2] else ""
    return days.pop() + clock if days else typed


def _moment(text: str) -> str:
    typed = text.strip().upper()
    typed = typed if _ISO.match(typed) else _with_iso_date(typed)
    try:
        moment = datetime.fromisoformat(typed)
    except ValueError as error:
        cause = "" if "isoformat" in str(error) else f" ({error})"
        advice = "write a time as 2026-03-31, 2026-03-31T09:00 or 2026-03-31T09:00:00+02:00"
        raise BadValue(f"is {shorten(text)!r}{cause}; {advice}") from None
    if not FIRST_YEAR <= moment.year <= LAST_YEAR:
        raise BadValue(f"must be in the years {FIRST_YEAR} to {LAST_YEAR}")
    with suppress(ValueError):
        return date.fromisoformat(typed).isoformat()
    return moment.isoformat()


def _time_of_day(text: str) -> str:
    if not (parts := _TIME_OF_DAY.fullmatch(text.strip())):
        raise BadValue(f"is {shorten(text)!r}; write it on the 24-hour clock, as 09:00 or 17:30")
    hour, minute, second = map(int, parts.groups("0"))
    return time(hour, minute, second).isoformat()


@cache
def _zone_names() -> dict[str, str]:
    return {name.lower(): name for name in available_timezones() - {"localtime"}}


def _zone_name(text: str) -> str:
    if name := _zone_names().get(text.strip().lower()):
        return name
    raise BadValue(f"is {shorten(text)!r}, which is not an IANA zone such as Europe/Berlin")


Moment = Annotated[Line, AfterValidator(_moment)]
TimeOfDay = Annotated[str, AfterValidator(_time_of_day)]
ZoneName = Annotated[str, AfterValidator(_zone_name)]


def is_date(moment: str) -> bool:
    return "T" not in moment


def zone_of(name: str | None, start_at: str | None) -> tzinfo:
    if name:
        return UTC if name in ("UTC", "Etc/UTC") else ZoneInfo(name)
    return (datetime.fromisoformat(start_at).tzinfo if start_at else None) or UTC


def on_the_wall(moment: datetime, zone: tzinfo) -> int:
    """Return the instant at which the zone's clocks show this time.

    If the clocks skip or repeat the time, the offset from before the change applies.
    """
    return times.from_datetime(moment if moment.tzinfo else moment.replace(tzinfo=zone))


def instant(moment: str, zone: tzinfo) -> int:
    return on_the_wall(datetime.fromisoformat(moment), zone)


def last_instant(moment: str, zone: tzinfo) -> int:
    """Return the end of a moment that is used as a limit. A date includes its whole day."""
    return instant(f"{moment}T23:59:59.999999" if is_date(moment) else moment, zone)


def local(at: int, zone: tzinfo) -> datetime:
    return times.to_datetime(at).astimezone(zone)
