"""Appending to a thread, as a client or from a job."""

from collections.abc import Iterable
from typing import Annotated, Any

from pydantic import AfterValidator, Field

from tasktrail.commands.engine import declare
from tasktrail.commands.engine.requests import Reply
from tasktrail.commands.engine.unit import Unit
from tasktrail.commands.jobs.guards import LEASE_HOLDER, LeaseCommand
from tasktrail.domain.access.who import ANYONE
from tasktrail.domain.jobs.job import Job, unforgotten_id
from tasktrail.domain.log import restrictions
from tasktrail.domain.threads import thread
from tasktrail.domain.wire import values
from tasktrail.domain.wire.errors import TasktrailError
from tasktrail.domain.wire.messages import Command, Destination, Message, Name, Result, Tags


class NewEntries(Message):
    name: Name
    append_id: Name
    after: Annotated[str, Field(max_length=600)] | None = None
    entries: Annotated[list[Any], AfterValidator(values.plain)]


class AppendToThread(NewEntries, Command):
    """Add `entries` at the thread's end, which must be `after`. Without `after`, make the thread.

    If the end is elsewhere, this is a `conflict` with the reason `thread_moved_on`. Give each
    append a new `append_id`, which makes it safe to repeat.
    """

    destination: Destination | None = None
    tags: Tags | None = None


class AppendToThreadFromJob(LeaseCommand, NewEntries):
    """As `thread.append`, for the leased job's owner and with the job's tags."""


class ThreadEnd(Result):
    thread_id: str
    cursor: str


def _prefetch(log_id: str, principal: str, command: AppendToThread) -> Iterable[str]:
    is_personal = command.destination in (None, "personal")
    owner = principal if is_personal else str(command.destination)
    return [thread.stream(thread.named_id(log_id, owner, command.name))]


@declare.command("thread.append", who=ANYONE, returns=ThreadEnd, prefetch=_prefetch)
def append(unit: Unit, command: AppendToThread) -> Reply:
    owner = unit.caller.owner_for(command.destination)
    return _append(unit, command, owner, command.tags or {}, None)


@declare.command("lease.append_to_thread", who=LEASE_HOLDER, returns=ThreadEnd)
def append_from_job(unit: Unit, command: AppendToThreadFromJob, job: Job) -> Reply:
    if restrictions.hides_from(job.restriction, job.owner):
        message = (
            f"a call with an acl cannot append to a thread, since all of {job.owner} would read it"
        )
        raise TasktrailError("forbidden", message, "name")
    return _append(unit, command, job.owner, job.tags, job.id)


def _append(
    unit: Unit, command: NewEntries, owner: str, tags: dict[str, str], job_id: str | None
) -> Reply:
    first_id = thread.named_id(unit.log_id, owner, command.name)
    thread_id = unforgotten_id(first_id, lambda one: unit.listing_of(thread.stream(one)))
    stream = thread.stream(thread_id)
    found = unit.find(stream, thread.Thread)
    version = 1 + (thread.version_in(command.after, "after") if command.after else 1)
    reply = {"thread_id": thread_id, "cursor": thread.cursor_at(version, command.append_id)}

    if command.after != (found.end if found else None):
        is_taken = found is not None and version <= found.version
        if is_taken and thread.cursor_of(unit.event(stream, version)) == reply["cursor"]:
            return reply
        message = f"thread {command.name!r} does not end at `after`; read it, and append again"
        raise TasktrailError("conflict", message, "after", thread.MOVED_ON)

    if found is None:
        unit.emit(stream, thread.Created(name=command.name), owner, tags)
    inline, blob = unit.inline_or_blob(command.entries)
    appended = thread.Appended(
        append_id=command.append_id, entries=inline, entries_blob=blob, job_id=job_id
    )
    # An erasure by tags takes the thread if any of its events has them.
    unit.emit(stream, appended, owner, (found.tags if found else {}) | tags)
    return reply
