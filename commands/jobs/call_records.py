"""Finding the outcome of a keyed call that a job has made before."""

from functools import partial

from tasktrail.commands.engine.unit import Unit
from tasktrail.domain.jobs import journal
from tasktrail.domain.jobs.job import CallRecord, Job, call_key
from tasktrail.domain.jobs.views import View
from tasktrail.domain.wire.errors import TasktrailError


def key_conflict(kind: str, key: str) -> TasktrailError:
    message = f"{kind} key {key!r} was used before with other arguments; give this call another key"
    return TasktrailError("conflict", message, "key")


def recorded_entry(unit: Unit, job: Job, call_record: CallRecord) -> View:
    event_at = partial(unit.job_event, job)
    entry = journal.entry(event_at(call_record.version), event_at)
    assert entry
    return entry


def earlier_call(job: Job, kind: str, key: str, fingerprint: str) -> CallRecord | None:
    """The job's earlier call under this key, if any. It is a conflict if its arguments differ."""
    call_record = job.call_records.get(call_key(kind, key))
    if call_record and call_record.fingerprint != fingerprint:
        raise key_conflict(kind, key)
    return call_record
