"""The outbound ledger: reserve, send, record. A key that is there is never sent again."""

from typing import Any

from tasktrail.commands.jobs.guards import LeaseCommand, leased_job
from tasktrail.commands.requests import Reply
from tasktrail.commands.unit import Unit
from tasktrail.domain import outbound
from tasktrail.domain.errors import TasktrailError
from tasktrail.domain.jobs import job as jobs
from tasktrail.domain.jobs.events import SendReserved
from tasktrail.domain.jobs.retry import FailureField
from tasktrail.domain.jobs.views import BlobRef, ErrorInfo, blob_ref
from tasktrail.domain.messages import Command, Message, Name, Result, Value


class ReserveSend(LeaseCommand):
    """Reserve `key` in the leased job's run, or root. Give a `command_id`; send if `reserved`."""

    key: Name


class Reservation(Result):
    send_id: str
    reserved: bool
    status: outbound.Status
    output: Any = None
    output_blob: BlobRef | None = None
    error: ErrorInfo | None = None


class _Outcome(Message):
    send_id: Name
    output: Value = None
    error: FailureField | None = None


class RecordSend(_Outcome, LeaseCommand):
    """Record what came of a send that this lease reserved."""


class Settle(_Outcome, Command):
    """Say what came of a `pending` send: its `output`, or with `error`, that it failed."""


def _find(unit: Unit, send_id: str) -> outbound.Operation | None:
    found = unit.world.state.find(outbound.stream(send_id))
    return found if isinstance(found, outbound.Operation) else None


def reserve(unit: Unit, command: ReserveSend) -> Reply:
    job = leased_job(unit, command)
    scope = job.scope or jobs.stream(unit.known_job(job.root_id).identity)
    send_id = jobs.derived_id("outbound", scope, job.owner, command.key)
    stream, operation = outbound.stream(send_id), _find(unit, send_id)
    reply: Reply = {"send_id": send_id, "reserved": not operation, "status": "pending"}
    if operation is None:
        reserved = outbound.Reserved(key=command.key, scope=scope, job_id=job.id)
        unit.emit(stream, reserved, job.owner, job.tags)
        unit.record(job, SendReserved(key=command.key))
    elif operation.status != "pending":
        event = unit.world.state.recall(stream, operation.version)
        reply |= event.body.model_dump() | {"output_blob": blob_ref(event)}
        reply["status"] = operation.status
    return reply


def record(unit: Unit, command: RecordSend) -> Reply:
    leased_job(unit, command)
    operation = _find(unit, command.send_id)
    if operation is None or operation.token != command.token:
        raise _no_such_operation(command)
    if operation.status == "pending":
        _record(unit, command)
    return {}


def settle(unit: Unit, command: Settle) -> Reply:
    operation = _find(unit, command.send_id)
    if operation is None or not unit.caller.may_read(operation.owner):
        raise _no_such_operation(command)
    if not unit.caller.may_change(operation.owner):
        raise TasktrailError("forbidden", f"only {operation.owner} or an admin may settle it")
    if operation.status != "pending":
        message = f"send {command.send_id} is already recorded as {operation.status}"
        raise TasktrailError("conflict", message, "send_id", operation.status)
    _record(unit, command)
    return {}


def _no_such_operation(command: _Outcome) -> TasktrailError:
    return TasktrailError("not_found", f"there is no send {command.send_id!r}", "send_id")


def _record(unit: Unit, command: _Outcome) -> None:
    stream = outbound.stream(command.send_id)
    reserved = unit.world.state.recall(stream, 1)
    inline, blob = unit.keep(command.output)
    recorded = outbound.Recorded(output=inline, output_blob=blob, error=command.error)
    unit.emit(stream, recorded, reserved.owner, reserved.tags)
