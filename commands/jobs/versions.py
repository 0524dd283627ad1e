"""Changing the current version of a handler, and moving live jobs between its versions."""

from collections.abc import Iterable

from pydantic import Field, model_validator

from tasktrail.commands.engine import declare
from tasktrail.commands.engine.requests import Reply
from tasktrail.commands.engine.unit import Unit
from tasktrail.commands.jobs.guards import changeable_job, still_live
from tasktrail.commands.jobs.new_jobs import may_call
from tasktrail.domain import limits
from tasktrail.domain.access.who import ADMIN, OWNER
from tasktrail.domain.jobs import events as e
from tasktrail.domain.jobs import handlers
from tasktrail.domain.jobs.job import Job, stream
from tasktrail.domain.wire.errors import TasktrailError
from tasktrail.domain.wire.messages import Command, Done, Name, Result
from tasktrail.domain.wire.values import BadValue


class RollBack(Command):
    """Make a registered version the current one, whose schema and callers apply to new spawns.

    A tool's name is `tool:<name>`.
    """

    name: Name
    version: Name


class MoveJobs(Command):
    """Move live jobs to `to_version` of their handler. A running job moves at its next claim.

    Give either `job_ids`, or a `handler` and `version` to move all its jobs that the caller may
    change.
    """

    to_version: Name
    job_ids: list[Name] | None = Field(default=None, min_length=1, max_length=limits.JOIN_SIZE)
    handler: Name | None = None
    version: Name | None = None

    @model_validator(mode="after")
    def _one_way(self) -> "MoveJobs":
        given = (self.job_ids is not None, self.handler is not None, self.version is not None)
        if given not in ((True, False, False), (False, True, True)):
            raise BadValue("needs either job_ids, or handler and version")
        return self


class JobsMoved(Result):
    """Jobs that were on that version already are not counted."""

    moved_count: int


def _registered(unit: Unit, name: str, version: str, field: str) -> handlers.HandlerRegistered:
    handler = unit.handler(name)
    if handler is None or version not in handler.versions:
        message = f"no worker has registered version {version!r} of handler {name!r}"
        raise TasktrailError("not_found", message, field)
    return unit.registration(handler, version)


@declare.command("handler.rollback", who=ADMIN, returns=Done)
def roll_back(unit: Unit, command: RollBack) -> Reply:
    registration = _registered(unit, command.name, command.version, "version")
    handler = unit.handler(command.name)
    if handler and handler.current.version != command.version:
        rolled_back = handlers.HandlerRolledBack(registration=registration)
        unit.emit(handlers.stream(command.name), rolled_back, handlers.client_of(command.name))
    return {}


def prefetch_for_move(log_id: str, principal: str, command: MoveJobs) -> Iterable[str]:
    return map(stream, command.job_ids or ())


@declare.command("job.move", who=OWNER, returns=JobsMoved, prefetch=prefetch_for_move)
def move(unit: Unit, command: MoveJobs) -> Reply:
    caller = unit.caller
    jobs = [job for job in _chosen(unit, command) if job.handler_version != command.to_version]
    for job in jobs:
        callers = _registered(unit, job.handler, command.to_version, "to_version").callers
        if not (caller.has("admin") or may_call(caller, callers)):
            message = (
                f"{caller.name} is not among the callers of version {command.to_version!r} of "
                f"handler {job.handler!r}"
            )
            raise TasktrailError("forbidden", message, "to_version")
    for job in jobs:
        unit.record(job, e.Moved(handler_version=command.to_version))
    return {"moved_count": len(jobs)}


def _chosen(unit: Unit, command: MoveJobs) -> list[Job]:
    if command.handler and command.version:
        _registered(unit, command.handler, command.version, "version")
        _registered(unit, command.handler, command.to_version, "to_version")
        job_ids = unit.index.pinned.of(handlers.pin(command.handler, command.version))
        unit.load_jobs(job_ids)
        pinned = map(unit.known_job, job_ids)
        return sorted(
            (job for job in pinned if unit.caller.may_change(job.owner, job.restriction)),
            key=lambda job: job.position,
        )
    named = dict.fromkeys(command.job_ids or ())
    return [still_live(changeable_job(unit, unit.caller, one, "job_ids")) for one in named]
