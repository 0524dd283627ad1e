"""What a retry keeps of the journal of the job that it follows.

Two places in the journal decide. Nothing is kept from the *cut* on. Before it, whatever went well
is kept. What went badly is tried again, unless a kept step or command came after it: the arguments
of that one may rest on the mishap, so the retry has to reach it by the same path.
"""

from collections.abc import Iterator
from functools import partial

from tasktrail.commands.unit import Unit
from tasktrail.domain.errors import TasktrailError
from tasktrail.domain.events import Blob, Event
from tasktrail.domain.jobs import events as e
from tasktrail.domain.jobs import journal
from tasktrail.domain.jobs.job import Job
from tasktrail.domain.jobs.views import View

_EFFECTS = ("step", "command")
_PROGRESS = (*_EFFECTS, "child", "batch", "elapsed")


def kept_of(unit: Unit, failed: Job, from_step: str | None = None) -> list[e.Kept]:
    """Children are not among these: each is looked for when the retry spawns its key."""
    versions, recall = range(2, failed.version), partial(unit.recall, failed)
    unit.world.state.prefetch((failed.stream, version) for version in versions)
    events = list(map(recall, versions))
    entries = [entry for event in events if (entry := journal.entry(event, recall))]
    cut = _place_of(failed, entries, from_step) if from_step else _end_of_progress(events, entries)
    entries = [entry for entry in entries if entry["entry"] < cut]
    effects = (one["entry"] for one in entries if one["kind"] in _EFFECTS and "error" not in one)
    last_effect = max(effects, default=0)

    kept = [(one["entry"], _kept(one)) for one in entries if _is_kept(one, last_effect)]
    standing: dict[str, int] = {}
    for event in events:
        if event.version < last_effect:
            for job_id in _failures_seen(unit, failed, event):
                standing.setdefault(job_id, event.version)
    kept += [(place, e.Kept(kind="failure", key=job_id)) for job_id, place in standing.items()]
    return [one for _, one in sorted(kept, key=lambda placed: placed[0])]


def _what(entry: View) -> str:
    return str(entry.get("outcome") or entry["kind"])


def _place_of(failed: Job, entries: list[View], key: str) -> int:
    for entry in entries:
        if entry["kind"] in _EFFECTS and entry["key"] == key:
            return int(entry["entry"])
    message = f"job {failed.id} has no step {key!r}; job.steps lists those that it has"
    raise TasktrailError("not_found", message, "from_step")


def _end_of_progress(events: list[Event], entries: list[View]) -> int:
    """A signal or a time that led to nothing but the failure, such as a refusal, is asked anew."""
    inherited = [event.version for event in events if isinstance(event.body, e.Kept)]
    own: list[int] = [entry["entry"] for entry in entries if _what(entry) in _PROGRESS]
    return 1 + max(inherited + own, default=0)


def _is_kept(entry: View, last_effect: int) -> bool:
    is_built_on = bool(entry["entry"] < last_effect)
    match _what(entry):
        case "step":
            return "error" not in entry or (entry["final"] and is_built_on)
        case "command" | "cancel" | "time" | "elapsed" | "signalled":
            return True
        case "timed_out" | "finished":
            return is_built_on
    return False


def _failures_seen(unit: Unit, failed: Job, event: Event) -> Iterator[str]:
    """The jobs that had failed or were cancelled, as far as the handler knew from this event."""
    match body := event.body:
        case e.Kept(kind="failure"):
            yield body.key
        case e.CancelRequested(status="cancelled"):
            yield body.job_id
        case e.WaitResolved(kind="dependencies") if body.key:
            join = unit.recall(failed, body.asked_version).body_as(e.WaitStarted).join
            assert join
            unit.load_jobs(join.dependencies.values())
            for job in map(unit.known_job, join.dependencies.values()):
                if job.status in ("failed", "cancelled") and job.status_position < event.position:
                    yield job.id


def _kept(entry: View) -> e.Kept:
    fields = {name: entry[name] for name in entry.keys() & e.Kept.model_fields.keys()}
    if ref := entry.get("value_blob"):
        fields["value_blob"] = Blob(digest=ref["digest"], size=ref["size"])
    return e.Kept(**fields)
