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


def marked_entry(unit: Unit, job: Job, mark: CallRecord) -> View:
    recall = partial(unit.job_event, job)
    entry = journal.entry(recall(mark.version), recall)
    assert entry
    return entry


def earlier_mark(job: Job, kind: str, key: str, fingerprint: str) -> CallRecord | None:
    """The job's earlier call under this key, which must have had the same arguments."""
    mark = job.call_records.get(call_key(kind, key))
    if mark and mark.fingerprint != fingerprint:
        raise key_conflict(kind, key)
    return mark
