"""Inside the engine a time is whole microseconds since 1970, UTC. On the wire it is RFC 3339."""

from datetime import UTC, datetime, timedelta
from functools import lru_cache

SECOND = 1_000_000
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)


def span(seconds: float) -> int:
    return round(seconds * SECOND)


def from_datetime(moment: datetime) -> int:
    """A time without an offset is in UTC."""
    if moment.tzinfo is None:
        moment = moment.replace(tzinfo=UTC)
    return (moment - _EPOCH) // _MICROSECOND


def to_datetime(at: int) -> datetime:
    return _EPOCH + timedelta(microseconds=at)


def rfc3339(at: int | None) -> str | None:
    if at is None:
        return None
    second, fraction = divmod(at, SECOND)
    return f"{_spell_second(second)}.{fraction:06}Z"


@lru_cache(maxsize=256)
def _spell_second(second: int) -> str:
    return to_datetime(second * SECOND).isoformat()[:19]
