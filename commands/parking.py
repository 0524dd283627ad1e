"""Listing and retrying what was parked because it kept crashing."""

from tasktrail.commands.engine import declare
from tasktrail.commands.engine.requests import Reply
from tasktrail.commands.engine.unit import Unit
from tasktrail.commands.jobs import expiry
from tasktrail.commands.reactions import REACTIONS
from tasktrail.domain.access.who import ADMIN
from tasktrail.domain.log import parking
from tasktrail.domain.wire.errors import TasktrailError
from tasktrail.domain.wire.messages import Command, Count, Done, ListQuery, Page, Result
from tasktrail.domain.wire.paging import numeric_cursor, page


class ListParked(ListQuery):
    """What was set aside after crashing: timers, claims, reactions, lease expiries and timeouts."""


class ParkedInfo(Result):
    parked_id: int
    kind: parking.Kind
    stream: str
    reaction: str | None
    error: str


class RetryParked(Command):
    """Run something parked again."""

    parked_id: Count


def _entries(unit: Unit) -> dict[int, parking.Parked]:
    found = unit.find_live(parking.STREAM, parking.Parking)
    return found.entries if found else {}


@declare.query("parked.list", who=ADMIN, returns=Page[ParkedInfo])
def list_parked(unit: Unit, query: ListParked) -> Reply:
    after = numeric_cursor(query.cursor) or 0
    items = (
        (parked_id, {"parked_id": parked_id, **entry.model_dump(exclude={"trigger_version"})})
        for parked_id, entry in _entries(unit).items()
        if parked_id > after
    )
    return page(items, query.limit)


@declare.command("parked.retry", who=ADMIN, returns=Done)
def retry_parked(unit: Unit, command: RetryParked) -> Reply:
    entry = _entries(unit).get(command.parked_id)
    if entry is None:
        raise TasktrailError("not_found", f"nothing is parked as {command.parked_id}", "parked_id")
    # This event is enough for a timer or a claim, because the index then schedules it again.
    unit.emit(parking.STREAM, parking.Unparked(parked_id=command.parked_id))
    if entry.kind in ("lease_expiry", "timeout"):
        expiry.retry_parked(unit, entry)
    elif entry.trigger_version is not None:
        trigger = unit.event(entry.stream, entry.trigger_version)
        unit.cause = trigger.position
        for reaction in REACTIONS.get(type(trigger.body), ()):
            if reaction.__name__ == entry.reaction:
                reaction(unit, trigger)
    return {}
