"""The causes of an event that have been forgotten, and the listings that say when."""

from bisect import bisect_right
from collections.abc import Iterator
from typing import Any

from tasktrail.domain.log import forgetting
from tasktrail.domain.log.events import Event
from tasktrail.domain.log.reader import Log
from tasktrail.domain.wire.times import rfc3339
from tasktrail.projections.audit.other_causes import awaited_work


def listing_at(log: Log, position: int) -> Event | None:
    """The listing that has forgotten this position, if one has."""
    if not log.has_forgotten or log.at([position]):
        return None
    newest = log.newest([forgetting.STREAM])[forgetting.STREAM]

    def position_of(version: int) -> int:
        return log.recall([(forgetting.STREAM, version)])[forgetting.STREAM, version].position

    older = bisect_right(range(1, newest.version + 1), position, key=position_of)
    for event in log.stream(forgetting.STREAM, older):
        if isinstance(body := event.body, forgetting.Listing) and any(
            first <= position <= last for first, last in body.positions
        ):
            return event
    return None


def forgotten_causes(log: Log, event: Event, every_cause: bool) -> list[dict[str, Any]]:
    """One entry for each erasure that has taken a cause. That of the direct cause comes first."""
    found: dict[int, dict[str, Any]] = {}
    for position, listing in _listings(log, event, every_cause):
        erasure_id = listing.body_as(forgetting.Listing).erasure_id
        entry = {"position": position, "erasure_id": erasure_id, "at": rfc3339(listing.at)}
        found.setdefault(erasure_id, entry)
    return list(found.values())


def _listings(log: Log, event: Event, every_cause: bool) -> Iterator[tuple[int | None, Event]]:
    if event.cause and (listing := listing_at(log, event.cause)):
        yield event.cause, listing
    if every_cause and log.has_forgotten and (streams := awaited_work(log, event)):
        missing = set(streams) - log.newest(streams).keys()
        for listing in sorted(log.forgotten(missing).values(), key=lambda one: one.position):
            yield None, listing
