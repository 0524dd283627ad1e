"""A job's journal: the outcomes of its keyed calls.

When a worker runs the handler again, it answers the calls from the journal instead of repeating
them.
"""

from collections.abc import Callable
from datetime import datetime
from typing import Any, Literal

from tasktrail.domain.jobs import events as e
from tasktrail.domain.jobs.views import ErrorInfo, View, blob_ref
from tasktrail.domain.log.events import Event
from tasktrail.domain.wire.blobs import BlobRef
from tasktrail.domain.wire.messages import Result
from tasktrail.domain.wire.times import rfc3339


class JournalEntry(Result):
    """The outcome of one keyed call. A later entry for the same call replaces an earlier one.

    An entry with a `call` is not an outcome. It is a note about a call of that kind, for example
    that the call was abandoned.
    """

    entry: int
    kind: Literal[
        "step",
        "child",
        "batch",
        "wait",
        "time",
        "cancel",
        "command",
        "send",
        "patch",
        "open",
        "closed",
        "begun",
        "placed",
        "refused",
        "abandoned",
        "fired",
    ]
    key: str
    version: str | None = None
    fingerprint: str | None = None
    value: Any = None
    value_blob: BlobRef | None = None
    attempt: int | None = None
    error: ErrorInfo | None = None
    final: bool | None = None
    outcome: e.Outcome | None = None
    batch_id: str | None = None
    principal: str | None = None
    at: datetime | None = None
    call: e.CallKind | None = None
    seen: int | None = None
    within: str | None = None
    send_id: str | None = None
    status: str | None = None
    handler_unknown: bool | None = None


NOTES: dict[str, type[e.Note]] = {
    "begun": e.CallBegun,
    "placed": e.CallPlaced,
    "refused": e.CallRefused,
    "abandoned": e.CallAbandoned,
    "fired": e.TimeoutFired,
}
_NOTE_KINDS = {body: kind for kind, body in NOTES.items()}


def entry(event: Event, recall: Callable[[int], Event]) -> View | None:
    """Return the event's journal entry, if it has one. `recall` reads a job's event by version."""
    fields = _fields(event, recall)
    return {"entry": event.version, **fields} if fields else None


def _fields(event: Event, recall: Callable[[int], Event]) -> View | None:
    match body := event.body:
        case e.StepCompleted():
            return {"kind": "step", **_step(body), "value": body.output, **_blob(event)}
        case e.StepAttemptFailed():
            failure = {"error": body.error.model_dump(), "final": body.final}
            return {"kind": "step", **_step(body), **failure}
        case e.ChildSpawned():
            child = {"value": body.child_id, "batch_id": body.batch_id}
            child |= body.model_dump(include={"status", "handler_unknown"}, exclude_none=True)
            return {"kind": "child", "key": body.key, "fingerprint": body.fingerprint, **child}
        case e.BatchSpawned():
            batch = {"fingerprint": body.fingerprint, "batch_id": body.batch_id}
            return {"kind": "batch", "key": body.key, **batch}
        case e.TimeRecorded():
            return {"kind": "time", "key": body.key, "at": rfc3339(event.at)}
        case e.CancelRequested():
            value = body.model_dump(exclude={"job_id"})
            return {"kind": "cancel", "key": body.job_id, "value": value}
        case e.CommandSent():
            sent = {"fingerprint": body.fingerprint, "value": body.result}
            return {"kind": "command", "key": body.key, **sent}
        case e.Kept() if body.kind not in ("failure", "effect"):
            kept = body.model_dump(exclude={"value", "value_blob", "ran_in"}, exclude_none=True)
            if body.error:
                return {**kept, "error": body.error.model_dump(), "final": True}
            return {**kept, "value": body.value, **_blob(event)}
        case e.SendEnded():
            ended = body.model_dump(include={"key", "fingerprint", "send_id", "status", "error"})
            return {
                "kind": "send",
                "version": body.use,
                "value": body.output,
                **ended,
                **_blob(event),
            }
        case e.PatchDecided():
            return {"kind": "patch", "key": body.key, "value": body.applies}
        case e.Note():
            note = body.model_dump(include=set(e.Note.model_fields))
            refusal = {"value": body.refusal} if isinstance(body, e.CallRefused) else {}
            return {"kind": _NOTE_KINDS[type(body)], **note, **refusal}
        case e.WaitStarted():
            return _wait_fields("open", body)
        case e.WaitResolved() if body.kind in e.BEFORE_AN_ATTEMPT or body.outcome == "abandoned":
            return _wait_fields("closed", body)
        case e.WaitResolved():
            fields: View = {
                "kind": "wait",
                "key": body.key or "",
                "fingerprint": body.fingerprint,
                "outcome": body.outcome,
            }
            if body.outcome == "finished":
                return fields | {"value": body.decided_by}
            if body.signal_version:
                return fields | _signal(recall(body.signal_version))
            return fields
    return None


def _wait_fields(kind: str, body: e.WaitStarted | e.WaitResolved) -> View | None:
    if body.kind not in e.BEFORE_AN_ATTEMPT:
        return {"kind": kind, "call": "wait", "key": body.key, "fingerprint": body.fingerprint}
    if body.key and body.fingerprint:
        return {"kind": kind, "call": "step", "key": body.key, "version": body.fingerprint}
    return None


def _step(body: e.StepCompleted | e.StepAttemptFailed) -> View:
    return {
        "key": body.key,
        "version": body.version,
        "fingerprint": body.fingerprint,
        "attempt": body.attempt,
    }


def _signal(event: Event) -> View:
    sent = {"principal": event.principal, "at": rfc3339(event.at)}
    return {"value": event.body_as(e.Signalled).payload, **_blob(event), **sent}


def _blob(event: Event) -> View:
    ref = blob_ref(event)
    return {"value_blob": ref} if ref else {}
