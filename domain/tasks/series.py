"""The times at which a task is due.

A series has an anchor, which is its first occurrence, and some repeat patterns. Each time is
computed from the anchor, and never from the time before it. So nothing drifts, and finding the next
time costs no more after a pause of years.

An instant is an `int` of microseconds. A wall time is a `datetime` without a zone, as a local clock
shows it.
"""

from calendar import monthrange
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta, tzinfo
from itertools import count
from typing import Any, NamedTuple

from tasktrail.domain import limits
from tasktrail.domain.tasks import cron, moments
from tasktrail.domain.tasks.patterns import ELAPSED, WEEKDAYS, Pattern, collapsed
from tasktrail.domain.wire import times
from tasktrail.domain.wire.errors import TasktrailError

_END = times.from_datetime(datetime(moments.LAST_YEAR + 1, 1, 1))
_DAY = times.span(86_400)
_MONTHS = {"monthly": 1, "yearly": 12}


def zone_of(definition: Mapping[str, Any]) -> tzinfo:
    return moments.zone_of(definition.get("timezone"), start_at(definition))


def start_at(definition: Mapping[str, Any]) -> str | None:
    return str(definition["schedule"]["start_at"]) if "schedule" in definition else None


class Anchor(NamedTuple):
    """The start of a series, from which all its times are computed."""

    first: str
    day: int | None = None
    """The day that monthly and yearly patterns count from, if not that of the first occurrence."""
    month: str | None = None
    """The month that they count from, as 2027-01, if not that of the first occurrence."""


def stored_anchor(first: str | None, day: int | None, month: str | None) -> Anchor | None:
    return Anchor(first, day, month) if first else None


def _month_of(day: date) -> str:
    return day.isoformat()[:7]


@dataclass(frozen=True)
class Series:
    zone: tzinfo
    start: int
    anchor: datetime
    """`start` as a wall time. It stays as it was written, even if the clocks skip that time."""
    day: int
    month: str
    """Monthly and yearly patterns count from this month, and fall on `day`."""
    patterns: Sequence[Pattern]

    @classmethod
    def from_definition(cls, definition: Mapping[str, Any], anchor: Anchor) -> "Series":
        zone = zone_of(definition)
        wall = datetime.fromisoformat(anchor.first)
        start = moments.on_the_wall(wall, zone)
        wall = (wall.astimezone(zone) if wall.tzinfo else wall).replace(tzinfo=None, fold=0)
        patterns = collapsed(definition.get("repeat", ()), wall, zone)
        return cls(
            zone, start, wall, anchor.day or wall.day, anchor.month or _month_of(wall), patterns
        )

    def next_after(self, after: int, started: int) -> int | None:
        return next(self.occurrences(after, started), None)

    def occurrences(self, after: int, started: int) -> Iterator[int]:
        """Yield the times later than `after`.

        A pattern stops at its `count` of runs. There have been `started` runs so far, and each time
        that is yielded counts as one more.
        """

        def has_room(pattern: Pattern) -> bool:
            return "count" not in pattern or started < pattern["count"]

        if after < self.start and (not self.patterns or any(map(has_room, self.patterns))):
            yield self.start
            started += 1
        after = max(after, self.start)
        upcoming: list[tuple[int | None, Pattern]] = [(after, pattern) for pattern in self.patterns]
        while True:
            upcoming = [
                (self._next(pattern, after) if at == after else at, pattern)
                for at, pattern in upcoming
                if has_room(pattern)
            ]
            if not (after := min((at for at, _ in upcoming if at), default=0)):
                return
            yield after
            started += 1

    def preview(self, after: int, since: int = 0, started: int = 0) -> Iterator[int]:
        """Yield the times later than `after`, which may lie far in the future.

        `started` runs had started by `since`. Every time from then until `after` is assumed to run.
        """
        counted = max((pattern.get("count", 0) for pattern in self.patterns), default=0)
        if after > max(since, self.start) and counted * len(self.patterns) > limits.PREVIEW_STEPS:
            message = "so many patterns with so high a count can be previewed only from their start"
            raise TasktrailError("too_large", message, "after")
        earlier = zip(range(started, counted), self.occurrences(since, started), strict=False)
        started = next((number for number, at in earlier if at > after), counted)
        return self.occurrences(max(after, since), started)

    def _next(self, pattern: Pattern, after: int) -> int | None:
        last = moments.last_instant(pattern["until"], self.zone) if "until" in pattern else _END
        try:
            found = self._match(pattern, after)
        except (OverflowError, ValueError):  # The calendar has run out.
            return None
        return found if found and found <= last else None

    def _match(self, pattern: Pattern, after: int) -> int | None:
        if seconds := ELAPSED.get(pattern.get("frequency", "")):
            step = times.span(seconds * pattern["interval"])
            return after + step - (after - self.start) % step
        if "cron" in pattern:
            ticks = cron.ticks(pattern["cron"], moments.local(after, self.zone))
            # Like `hourly`, such a pattern also fires in an hour that the clocks repeat.
            if len(ticks.hours) == 24:
                return next((at for at in map(times.from_datetime, ticks) if at > after), None)

        # Just after the clocks jump forward, a skipped time is still to come although the wall
        # clock is past it. So the search starts from the wall time by yesterday's offset.
        since = min(self._wall(after), self._wall(after - _DAY) + timedelta(days=1))
        walls = (
            cron.ticks(pattern["cron"], since) if "cron" in pattern else self._walls(pattern, since)
        )
        best = None
        for wall in walls:
            if (at := moments.on_the_wall(wall, self.zone)) > after:
                best = min(best or at, at)
            if best and wall >= self._wall(best):
                break
        return best

    def _wall(self, at: int) -> datetime:
        return moments.local(at, self.zone).replace(tzinfo=None, fold=0)

    def _walls(self, pattern: Pattern, since: datetime) -> Iterator[datetime]:
        clock = pattern.get("time_of_day")
        of_day = time.fromisoformat(clock) if clock else self.anchor.time()
        return (datetime.combine(day, of_day) for day in self._days(pattern, since.date()))

    def _days(self, pattern: Pattern, since: date) -> Iterator[date]:
        """Yield the pattern's days, starting with the period that contains `since`."""
        first = self.anchor.date()
        frequency = pattern["frequency"]
        step = pattern["interval"]
        if frequency in _MONTHS:
            step *= _MONTHS[frequency]
            counted_from = date.fromisoformat(f"{self.month}-01")
            origin, now = (12 * day.year + day.month - 1 for day in (counted_from, since))
            for months in count(now - (now - origin) % step, step):
                year, month = months // 12, months % 12 + 1
                yield date(year, month, min(self.day, monthrange(year, month)[1]))
        origin = first.toordinal()
        now = since.toordinal()
        offsets = [0]
        if frequency == "weekly":
            origin, step = origin - first.weekday(), 7 * step
            offsets = list(map(WEEKDAYS.index, pattern.get("weekdays", ()))) or [first.weekday()]
        for period in count(now - (now - origin) % step, step):
            yield from (date.fromordinal(period + offset) for offset in offsets)


def sets_time(definition: Mapping[str, Any]) -> bool:
    return any(
        "time_of_day" in pattern or "cron" in pattern for pattern in definition.get("repeat", ())
    )


def _counts_months(definition: Mapping[str, Any]) -> bool:
    return any(pattern.get("frequency") in _MONTHS for pattern in definition.get("repeat", ()))


def anchor_for(
    definition: Mapping[str, Any], now: int, kept: Series | None = None
) -> Anchor | None:
    """Find the anchor of a definition's series.

    The first occurrence is `start_at`. If that is absent, or is only a date and the patterns set
    the time, it is the patterns' next match. Monthly and yearly patterns count from the day on
    which the search for that match begins. If `kept` is given, they count as they do in that
    series.
    """
    given = start_at(definition)
    patterns = definition.get("repeat", ())
    counting = (kept.day, kept.month) if kept else (None, None)
    if not patterns or (given and not (moments.is_date(given) and sets_time(definition))):
        return Anchor(given, *counting) if given else None
    zone = zone_of(definition)
    origin = given or moments.local(now - now % times.SECOND, zone).isoformat()
    trial = Series.from_definition({**definition, "repeat": ()}, Anchor(origin, *counting))
    after = trial.start - 1 if given else now
    # The interval counts from the first match, so it plays no part in finding that.
    matches = []
    for pattern in patterns:
        loosened = pattern
        if "time_of_day" in pattern or "weekdays" in pattern:
            loosened = {**pattern, "interval": 1}
        if at := trial._next(loosened, after):
            matches.append((at, pattern, loosened))
    if not matches:
        return None
    at, pattern, loosened = min(matches, key=lambda match: match[0])
    first = moments.local(at, zone)
    if not _counts_months(definition):
        return Anchor(first.isoformat())
    counts_from_first = pattern.get("frequency") in _MONTHS and pattern != loosened
    return Anchor(
        first.isoformat(),
        None if trial.day == first.day else trial.day,
        None if counts_from_first or trial.month == _month_of(first) else trial.month,
    )


def anchor_after_edit(
    before: Mapping[str, Any], anchor: Anchor | None, after: Mapping[str, Any], now: int
) -> Anchor | None:
    """Find the anchor after an edit. A series without `start_at` must not restart from today."""
    if anchor is None or "schedule" in before or "schedule" in after:
        return anchor_for(after, now)
    kept = (
        Series.from_definition(before, anchor)
        if _counts_months(before) and _counts_months(after)
        else None
    )
    if _periods(before) != _periods(after):
        return anchor_for(after, now, kept)
    # In another zone the same instant can be another day of the month, so the wall clock is kept.
    first = kept.anchor.isoformat() if kept else anchor.first
    schedule = {"start_at": first[:10] if sets_time(after) else first}
    return anchor_for({**after, "schedule": schedule}, now, kept)


def _periods(definition: Mapping[str, Any]) -> list[tuple[str | None, int | None]]:
    return [
        (pattern.get("frequency"), pattern.get("interval"))
        for pattern in definition.get("repeat", ())
    ]
