"""Notes on a handler's calls that no outcome shows, such as that a call was abandoned.

They go in the journal, so that the handler takes the same path when it is replayed.
"""

from typing import Annotated, Any, Literal

from pydantic import Field, model_validator

from tasktrail.commands.engine.requests import Reply
from tasktrail.commands.engine.unit import Unit
from tasktrail.commands.jobs import signals
from tasktrail.commands.jobs.call_records import recorded_entry
from tasktrail.commands.jobs.guards import LeaseCommand
from tasktrail.commands.jobs.journaling import journaled_command
from tasktrail.commands.jobs.lifecycle import resolve
from tasktrail.commands.jobs.waits import WaitAnswer, answer_from
from tasktrail.domain import limits
from tasktrail.domain.jobs import events as e
from tasktrail.domain.jobs.job import Job, call_key, note_key
from tasktrail.domain.jobs.journal import NOTES
from tasktrail.domain.wire.errors import Code
from tasktrail.domain.wire.messages import Count, Done, Message, Name, Nested, Text
from tasktrail.domain.wire.values import BadValue


class RefusalFields(Message):
    code: Code
    message: Text
    field: Name | None = None
    reason: Name | None = None


class NoteFields(Message):
    """`seen` is the last journal entry that the handler had been given."""

    kind: Literal["begun", "refused", "abandoned", "fired"]
    call: e.CallKind
    key: Name
    version: Name | None = None
    seen: Count = 0
    within: Name | None = None
    refusal: Annotated[RefusalFields, Nested] | None = None

    @model_validator(mode="after")
    def _refusal_fits(self) -> "NoteFields":
        if (self.kind == "refused") != (self.refusal is not None):
            raise BadValue("needs a refusal if its kind is refused, and otherwise none")
        return self

    @model_validator(mode="before")
    @classmethod
    def _step_has_version(cls, fields: Any) -> Any:
        """Default a step's version as its report does, so that the note matches the step."""
        if isinstance(fields, dict) and fields.get("call") == "step" and not fields.get("version"):
            return fields | {"version": "1"}
        return fields


class RecordNotes(LeaseCommand):
    """Record notes on the leased job's calls. A repeat changes nothing.

    An abandoned wait is closed, and a signal that it had taken is unread again.
    """

    notes: list[Annotated[NoteFields, Nested]] = Field(max_length=limits.NOTES_AT_ONCE)


class DecidePatch(LeaseCommand):
    """Record whether a code change applies to the leased job. The first answer for a key stays."""

    key: Name
    applies: bool


@journaled_command("lease.note", returns=Done)
def record_notes(unit: Unit, command: RecordNotes, job: Job) -> Reply:
    returned: set[str] = set()
    for note in command.notes:
        kind = NOTES[note.kind]
        if note_key(kind, note.call, note.key, note.version) not in job.call_records:
            body = kind(**note.model_dump(exclude={"kind"}, exclude_none=True))
            if isinstance(body, e.CallAbandoned):
                _abandon(unit, job, body)
                if body.returned:
                    returned.add(body.returned.name)
            else:
                unit.record(job, body)
    if returned:
        _offer_unread(unit, job, returned)
    return {}


def _abandon(unit: Unit, job: Job, note: e.CallAbandoned) -> None:
    call_record = None
    if note.call == "step":
        call_record = job.call_records.get(call_key("backoff", note.key, note.version or ""))
        if step := job.call_records.get(call_key("step", note.key, note.version or "")):
            note.attempts = recorded_entry(unit, job, step).get("attempt") or 1
    elif note.call == "wait":
        call_record = job.call_records.get(call_key("wait", note.key))
        note.returned = _taken_signal(unit, job, call_record.version) if call_record else None
    abandoned = unit.record(job, note)
    if call_record and not call_record.settled:
        resolve(unit, job, job.waits[call_record.version], "abandoned", cause=abandoned)


def _taken_signal(unit: Unit, job: Job, version: int) -> e.ReturnedSignal | None:
    """The signal that answered a wait, unless it was meant for that wait alone."""
    resolved = unit.job_event(job, version).body
    if not (isinstance(resolved, e.WaitResolved) and resolved.signal_version):
        return None
    sent = unit.job_event(job, resolved.signal_version)
    signalled = sent.body_as(e.Signalled)
    if signalled.wait_key:
        return None
    return e.ReturnedSignal(version=sent.version, name=signalled.name, sender=sent.principal)


def _offer_unread(unit: Unit, job: Job, names: set[str]) -> None:
    """Offer the signals that abandoned waits have given back to the waits that are still open."""
    for wait in list(job.open_waits):
        if wait.signal_name in names:
            schema = unit.job_event(job, wait.asked_version).body_as(e.WaitStarted).payload_schema
            if kept := signals.oldest_kept(unit, job, wait.signal_name, wait.senders, schema):
                signals.take_kept(unit, job, wait, kept)


@journaled_command("lease.patch", returns=WaitAnswer)
def decide_patch(unit: Unit, command: DecidePatch, job: Job) -> Reply:
    key = call_key("patch", command.key)
    if key not in job.call_records:
        unit.record(job, e.PatchDecided(key=command.key, applies=command.applies))
    return answer_from(unit, job, job.call_records[key])
