"""The outbound ledger, which makes sure that a message is sent at most once.

A job reserves a key, sends, and then records the outcome. If it dies in between, the send stays
`pending`. It may have gone out, so it is not sent again unless a person settles it as not sent.
"""

from typing import Any

from tasktrail.commands.engine import declare
from tasktrail.commands.engine.requests import Reply
from tasktrail.commands.engine.unit import Unit
from tasktrail.commands.jobs.guards import LeaseCommand
from tasktrail.commands.jobs.journaling import journaled_command
from tasktrail.domain.access.who import OWNER
from tasktrail.domain.jobs import job as jobs
from tasktrail.domain.jobs import outbound
from tasktrail.domain.jobs.events import CallAbandoned, SendEnded, SendReserved
from tasktrail.domain.jobs.job import Job
from tasktrail.domain.jobs.retry import FailureField
from tasktrail.domain.jobs.views import ErrorInfo, blob_ref
from tasktrail.domain.wire.blobs import BlobRef
from tasktrail.domain.wire.errors import TasktrailError
from tasktrail.domain.wire.messages import Command, Done, Message, Name, Result, Value


class ReserveSend(LeaseCommand):
    """Reserve `key` before sending. Send only if the result says `reserved`.

    All jobs of one run, or under one root job, share their keys. The same key with another
    `fingerprint` is a `conflict`.

    To make a repeat of this command safe, give either a `command_id` or a `use`. `use` tells this
    call from the job's other calls with the same key, and puts the outcome in the job's journal.
    """

    key: Name
    fingerprint: Name | None = None
    use: Name | None = None


class Reservation(Result):
    """If `under_way` is true, another job is sending it now. Ask again a little later."""

    send_id: str
    reserved: bool
    under_way: bool = False
    status: outbound.Status
    output: Any = None
    output_blob: BlobRef | None = None
    error: ErrorInfo | None = None


class _Outcome(Message):
    send_id: Name
    output: Value = None
    error: FailureField | None = None


class RecordSend(_Outcome, LeaseCommand):
    """Record the outcome of a send that this lease reserved."""


class Settle(_Outcome, Command):
    """Settle a `pending` send. Give its `output` if it went out, or an `error` if it did not."""


def _find(unit: Unit, send_id: str) -> outbound.Operation | None:
    return unit.find(outbound.stream(send_id), outbound.Operation)


@journaled_command("lease.reserve_send", returns=Reservation)
def reserve(unit: Unit, command: ReserveSend, job: Job) -> Reply:
    ledger = job.scope or jobs.stream(unit.known_job(job.root_id).identity)
    send_id = outbound.id_in(ledger, job.owner, command.key)
    stream, operation = outbound.stream(send_id), _find(unit, send_id)
    reply: Reply = {"send_id": send_id, "reserved": True, "status": "pending"}
    if operation is None or _is_free_again(operation, job):
        about = command.model_dump(include={"key", "fingerprint", "use"})
        unit.record_in_stream(job, stream, outbound.Reserved(**about, scope=ledger, job_id=job.id))
        unit.record(job, SendReserved(key=command.key))
        return reply
    if not unit.acting_for(job).may_read(operation.owner, operation.restriction):
        message = f"send {command.key!r} was used by a call with other readers; use another key"
        raise TasktrailError("conflict", message, "key")
    both_given = operation.fingerprint is not None and command.fingerprint is not None
    if both_given and operation.fingerprint != command.fingerprint:
        message = (
            f"send {command.key!r} was used before with other input, by job {operation.job_id}; "
            "all jobs of one run or root share their keys, so put what differs in the key, as in "
            f'f"{command.key}-{{recipient}}"'
        )
        raise TasktrailError("conflict", message, "key")
    if operation.status != "pending":
        event = unit.event(stream, operation.version)
        reply |= event.body.model_dump() | {"output_blob": blob_ref(event)}
    elif command.use and (operation.token, operation.use) == (command.token, command.use):
        return reply
    elif operation.job_id != job.id and _is_still_leased(unit, operation):
        return reply | {"reserved": False, "under_way": True}
    _note_outcome(unit, job, send_id, command.key, command.use, command.fingerprint)
    return reply | {"reserved": False, "status": operation.status}


def _is_free_again(operation: outbound.Operation, job: jobs.Job) -> bool:
    """Whether the key can be reserved again, because a person has settled it as not sent.

    A send without a `use` leaves no outcome in the journal, so a job that was already running may
    have acted on the old state. Only a job that started later, such as a retry, may send it again.
    """
    settled = operation.unsent_since
    return settled is not None and (operation.use is not None or job.position > settled)


def _is_still_leased(unit: Unit, operation: outbound.Operation) -> bool:
    sender = unit.known_job(operation.job_id)
    if sender.lease is None or sender.lease.token != operation.token:
        return False
    return (
        jobs.note_key(CallAbandoned, "send", operation.key, operation.use)
        not in sender.call_records
    )


def _note_outcome(
    unit: Unit, job: jobs.Job, send_id: str, key: str, use: str | None, fingerprint: str | None
) -> None:
    """Copy the send's status to the job's journal, unless this call has an outcome there."""
    operation = _find(unit, send_id)
    if use is None or operation is None:
        return
    call_record = job.call_records.get(jobs.call_key("send", key, use))
    if (
        call_record
        and unit.job_event(job, call_record.version).body_as(SendEnded).status != "settled"
    ):
        return
    ended = SendEnded(
        key=key, use=use, fingerprint=fingerprint or "", send_id=send_id, status=operation.status
    )
    latest = unit.event(outbound.stream(send_id), operation.version).body
    if isinstance(latest, outbound.Recorded):
        ended.output = latest.output
        ended.output_blob = latest.output_blob
        ended.error = latest.error
    unit.record(job, ended)


def take_back_pending(unit: Unit, job: jobs.Job) -> bool:
    """Void the journal's `pending` outcomes of sends that have been settled since.

    Returns True if there were any. The job can then run again instead of failing on them.
    """
    sends = [
        call_record
        for key, call_record in job.call_records.items()
        if key.startswith("send\0") and not call_record.settled
    ]
    journal_end = job.journal_end
    for ended in [
        unit.job_event(job, call_record.version).body_as(SendEnded) for call_record in sends
    ]:
        operation = _find(unit, ended.send_id)
        if ended.status == "pending" and operation and operation.status != "pending":
            unit.record(job, ended.model_copy(update={"status": "settled"}))
    return job.journal_end > journal_end


@journaled_command("lease.record_send", returns=Done)
def record(unit: Unit, command: RecordSend, job: Job) -> Reply:
    operation = _find(unit, command.send_id)
    if operation is None or operation.token != command.token:
        raise _no_such_operation(command)
    if operation.status == "pending":
        _record(unit, command, operation)
    _note_outcome(unit, job, command.send_id, operation.key, operation.use, operation.fingerprint)
    return {}


@declare.command("outbound.settle", who=OWNER, returns=Done)
def settle(unit: Unit, command: Settle) -> Reply:
    operation = _find(unit, command.send_id)
    if operation is None or not unit.caller.may_read(operation.owner, operation.restriction):
        raise _no_such_operation(command)
    if not unit.caller.may_change(operation.owner):
        raise TasktrailError("forbidden", f"only {operation.owner} or an admin may settle it")
    if operation.status != "pending":
        message = f"send {command.send_id} is already recorded as {operation.status}"
        raise TasktrailError("conflict", message, "send_id", operation.status)
    _record(unit, command, operation)
    return {}


def _no_such_operation(command: _Outcome) -> TasktrailError:
    return TasktrailError("not_found", f"there is no send {command.send_id!r}", "send_id")


def _record(unit: Unit, command: _Outcome, operation: outbound.Operation) -> None:
    stream = outbound.stream(command.send_id)
    reserved = unit.event(stream, 1)
    inline, blob = unit.inline_or_blob(command.output)
    recorded = outbound.Recorded(output=inline, output_blob=blob, error=command.error)
    unit.emit(stream, recorded, reserved.owner, reserved.tags, restriction=operation.restriction)
