"""Repeat patterns: their validation, and the merging of several into one."""

from collections.abc import Mapping, Sequence
from datetime import datetime, time, timedelta, timezone, tzinfo
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field, model_validator

from tasktrail.domain import limits
from tasktrail.domain.tasks.cron import checked as checked_cron
from tasktrail.domain.tasks.moments import Moment, TimeOfDay
from tasktrail.domain.wire.errors import shorten
from tasktrail.domain.wire.messages import AnyCase, Message, Name, Nested, OneOrMany
from tasktrail.domain.wire.values import BadValue

Pattern = Mapping[str, Any]
"""A `RepeatPattern` as it is stored."""
Frequency = Literal["minutely", "hourly", "daily", "weekly", "monthly", "yearly"]

ELAPSED = {"minutely": 60, "hourly": 3600}
"""The frequencies that count elapsed time and ignore clock changes, with their seconds."""
_DAYS = ("MONDAY", "TUESDAY", "WEDNESDAY", "THURSDAY", "FRIDAY", "SATURDAY", "SUNDAY")
WEEKDAYS = [day[:2] for day in _DAYS]
_DAY_MINUTES = 24 * 60


def _weekday(text: str) -> str:
    typed = text.strip().upper()
    if len(typed) < 2 or not any(day.startswith(typed) for day in _DAYS):
        raise BadValue(f"is {shorten(text)!r}; the weekdays are {', '.join(WEEKDAYS)}")
    return typed[:2]


Weekdays = Annotated[
    list[Annotated[str, AfterValidator(_weekday)]],
    Field(min_length=1),
    AfterValidator(lambda days: [day for day in WEEKDAYS if day in days]),
    OneOrMany,
]


class RepeatPattern(Message):
    """Either a `frequency`, or `cron`. `count` and `until` go with both."""

    frequency: Annotated[Frequency, AnyCase] | None = None
    interval: int | None = Field(default=None, ge=1, le=1_000_000)
    weekdays: Weekdays | None = None
    time_of_day: TimeOfDay | None = None
    cron: Annotated[Name, AfterValidator(checked_cron)] | None = None
    count: int | None = Field(default=None, ge=1, le=limits.REPEAT_COUNT)
    until: Moment | None = None

    @model_validator(mode="after")
    def _agrees_with_itself(self) -> "RepeatPattern":
        if self.cron:
            for name in ("frequency", "interval", "weekdays", "time_of_day"):
                if getattr(self, name) is not None:
                    raise BadValue("cannot stand beside cron, which says it all").at(name)
            return self
        if self.frequency is None:
            raise BadValue("is required, unless there is cron").at("frequency")
        if self.weekdays and self.frequency != "weekly":
            raise BadValue(f"needs the frequency weekly, not {self.frequency}").at("weekdays")
        if self.time_of_day and self.frequency in ELAPSED:
            problem = f"cannot go with {self.frequency}, which counts from start_at"
            raise BadValue(problem).at("time_of_day")
        self.interval = self.interval or 1
        return self


def _few_crons(patterns: list[RepeatPattern]) -> list[RepeatPattern]:
    if sum(pattern.cron is not None for pattern in patterns) > limits.CRON_PATTERNS:
        raise BadValue(f"has more than {limits.CRON_PATTERNS} cron patterns", "too_large")
    return patterns


Repeat = Annotated[
    list[Annotated[RepeatPattern, Nested]],
    Field(max_length=limits.REPEAT_PATTERNS),
    AfterValidator(_few_crons),
    OneOrMany,
]


def collapsed(patterns: Sequence[Pattern], anchor: datetime, zone: tzinfo) -> Sequence[Pattern]:
    """Replace daily times that divide the day evenly with one minutely pattern.

    A minutely pattern counts from the anchor and ignores clock changes. So this is done only if the
    anchor is one of the times, and the zone's offset never changes.
    """
    count = len(patterns)
    if count < 2 or _DAY_MINUTES % count or not isinstance(zone, timezone):
        return patterns
    step = _DAY_MINUTES // count
    midnight = datetime.combine(anchor, time())
    grid = {(midnight + timedelta(minutes=step * n)).time().isoformat() for n in range(count)}
    ending = {name: patterns[0][name] for name in ("count", "until") if name in patterns[0]}
    daily = [{"frequency": "daily", "interval": 1, "time_of_day": at, **ending} for at in grid]
    if anchor.time().isoformat() in grid and all(pattern in patterns for pattern in daily):
        return [{"frequency": "minutely", "interval": step, **ending}]
    return patterns
