"""What a retry keeps of the journal of the job that it follows.

Two places in the journal decide. Nothing is kept from the *cut* on. Before it, whatever went well
is kept. What went badly is tried again, unless an *effect* came after it: a step, command, child,
send or cancel. That may be the fallback for the mishap, so the retry has to reach it the same way.
Where calls ran side by side, a later effect may belong to another branch, so the worker says which
mishaps the handler has acted on.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

from tasktrail.commands.engine.unit import Unit
from tasktrail.domain.jobs import events as e
from tasktrail.domain.jobs import journal
from tasktrail.domain.jobs.job import Job
from tasktrail.domain.jobs.views import View
from tasktrail.domain.log.events import Blob, Body, Event
from tasktrail.domain.wire.errors import TasktrailError

_EFFECTS = (e.StepCompleted, e.CommandSent, e.ChildSpawned, e.BatchSpawned, e.SendReserved)
_KEPT_EFFECTS = ("step", "command", "effect")
_SLEPT = ("sleep", "elapsed")
_MISHAPS = ("timed_out", "finished")  # A tree that has finished may have failed.


Call = tuple[str, str, str]
"""A kind, a key and a version."""


class _Mishaps(NamedTuple):
    last_effect: int
    acted_on: frozenset[Call] | None

    def stands(self, place: int, call: Call | None) -> bool:
        """Whether what went badly at this place has to happen again as it did."""
        if call and call[0] == "timeout":
            call = (*call[:2], "")  # The pauses of one series count as one.
        was_acted_on = call is None or self.acted_on is None or call in self.acted_on
        return place <= self.last_effect and was_acted_on


def outcomes_to_keep(unit: Unit, failed: Job, from_step: str | None = None) -> list[Body]:
    """Children are not among these: each is looked for when the retry spawns its key."""
    versions, recall = (
        range(failed.input_version + 1, failed.version),
        partial(unit.job_event, failed),
    )
    unit.load_events((failed.stream, version) for version in versions)
    events = list(map(recall, versions))
    if from_step:
        events = events[: _place_of(failed, events, from_step)]
    # A patch that applied says which code wrote all that follows, so it is kept past the cut.
    kept: list[tuple[float, Body]] = [
        (event.version, event.body)
        for event in events
        if isinstance(event.body, e.PatchDecided) and event.body.applies
    ]
    last_effect = _last_effect(unit, failed, events)
    if not from_step:
        # A signal or a time that led to nothing but the failure, such as a refusal, is asked anew.
        cut = max([last_effect, *(event.version for event in events if _is_progress(event))])
        events = [event for event in events if event.version <= cut]

    ending = recall(failed.version).body
    acted_on = ending.acted_on if isinstance(ending, e.Failed) else None
    mishaps = _Mishaps(last_effect, None if acted_on is None else frozenset(acted_on))
    entries = list(filter(None, (journal.entry(event, recall) for event in events)))
    kept += _kept_entries(entries, recall, mishaps)
    standing: dict[str, int] = {}
    for event in events:
        body = event.body
        call = ("wait", body.key or "", "") if isinstance(body, e.WaitResolved) else None
        if mishaps.stands(event.version, call):
            for job_id in _failures_seen(unit, failed, event):
                standing.setdefault(job_id, event.version)
    kept += [(place, e.Kept(kind="failure", key=job_id)) for job_id, place in standing.items()]
    if standing or any(_is_mishap(one) for _, one in kept):
        # Children and sends are not copied, and a retry of the retry must know of them too.
        kept.append((last_effect, e.Kept(kind="effect", key=failed.id)))
    round_began = [recall(failed.input_version).body] if failed.round else []
    return round_began + [one for _, one in sorted(kept, key=lambda placed: placed[0])]


def _kept_entries(
    entries: list[View], recall: Callable[[int], Event], mishaps: _Mishaps
) -> Iterator[tuple[float, Body]]:
    """Each with its place in the order in which the handler met it."""
    abandoned = {
        _call(one): mishaps.stands(one["entry"], _call(one))
        for one in entries
        if one["kind"] == "abandoned"
    }
    is_concurrent = mishaps.acted_on is not None or any("seen" in one for one in entries)
    for entry in entries:
        source, place, call = recall(entry["entry"]), entry["entry"], _call(entry)
        if isinstance(note := source.body, e.Note):
            if isinstance(note, e.CallBegun | e.CallPlaced) or mishaps.stands(place, call):
                fields = note.model_dump(exclude={"seen", "returned", "attempts"})
                yield place if note.seen is None else note.seen + 0.5, type(note)(**fields)
        elif call in abandoned and (abandoned[call] or entry["kind"] == "wait"):
            # Such a wait has given its signal back. A step's output is good if it is wanted again.
            continue
        elif _is_kept(entry, mishaps.stands(place, call)):
            yield place, _kept(entry, source)
        elif is_concurrent and _is_asked_anew(entry) and mishaps.stands(place, None):
            yield place, e.CallPlaced(call=entry["kind"], key=call[1], version=call[2] or None)


def _call(entry: View) -> Call:
    return entry.get("call") or entry["kind"], entry["key"], entry.get("version") or ""


def _is_asked_anew(entry: View) -> bool:
    is_lone_child = entry["kind"] == "child" and not entry["batch_id"]
    return is_lone_child or _what(entry) in ("batch", "send", "joined", "join_failed")


def _is_mishap(kept: Body) -> bool:
    if isinstance(kept, e.Kept):
        return bool(kept.error) or kept.outcome in _MISHAPS
    return isinstance(kept, e.CallAbandoned | e.CallRefused | e.TimeoutFired)


def _what(entry: View) -> str:
    return str(entry.get("outcome") or entry["kind"])


def _place_of(failed: Job, events: list[Event], key: str) -> int:
    """A step's key goes before the same key of another kind."""
    keyed = [
        (not _is_step(event), place)
        for place, event in enumerate(events)
        if getattr(event.body, "key", None) == key
    ]
    if not keyed:
        message = f"job {failed.id} has no step {key!r}, and no other call with that key"
        raise TasktrailError("not_found", f"{message}; job.steps lists its steps", "from_step")
    return min(keyed)[1]


def _is_step(event: Event) -> bool:
    body = event.body
    is_kept = isinstance(body, e.Kept) and body.kind == "step"
    is_abandoned = isinstance(body, e.CallAbandoned) and body.call == "step"
    return is_kept or is_abandoned or isinstance(body, e.StepCompleted | e.StepAttemptFailed)


def _is_effect(event: Event) -> bool:
    if isinstance(body := event.body, e.Kept):
        return body.kind in _KEPT_EFFECTS and not body.error
    return isinstance(body, _EFFECTS)


def _is_progress(event: Event) -> bool:
    body = event.body
    has_slept = isinstance(body, e.WaitResolved) and (body.kind, body.outcome) == _SLEPT
    return has_slept or isinstance(body, e.Kept | e.StepAttemptFailed)


def _last_effect(unit: Unit, failed: Job, events: list[Event]) -> int:
    """A cancel is an effect too, unless it only tidies up after something has gone badly."""
    last = max((event.version for event in events if _is_effect(event)), default=0)
    for event in [one for one in events if one.version > last]:
        body = event.body
        if isinstance(body, e.CancelRequested):
            last = event.version
        elif (
            (isinstance(body, e.StepAttemptFailed) and body.final)
            or (isinstance(body, e.WaitResolved) and body.outcome in _MISHAPS)
            or any(_failures_seen(unit, failed, event))
        ):
            break
    return last


def _is_kept(entry: View, is_built_on: bool) -> bool:
    match _what(entry):
        case "step":
            return "error" not in entry or (entry["final"] and is_built_on)
        case "command" | "cancel" | "time" | "elapsed" | "signalled":
            return True
    return is_built_on and _what(entry) in _MISHAPS


def _failures_seen(unit: Unit, failed: Job, event: Event) -> Iterator[str]:
    """The jobs that had failed or were cancelled, as far as the handler knew from this event."""
    match body := event.body:
        case e.Kept(kind="failure"):
            yield body.key
        case e.CancelRequested(status="cancelled"):
            yield body.job_id
        case e.WaitResolved(kind="dependencies") if body.key and body.outcome != "abandoned":
            join = unit.job_event(failed, body.asked_version).body_as(e.WaitStarted).join
            assert join
            unit.load_jobs(join.dependencies.values())
            for job in map(unit.known_job, join.dependencies.values()):
                if job.status in ("failed", "cancelled") and job.status_position < event.position:
                    yield job.id


def _kept(entry: View, source: Event) -> e.Kept:
    fields = {name: entry[name] for name in entry.keys() & e.Kept.model_fields.keys()}
    if ref := entry.get("value_blob"):
        fields["value_blob"] = Blob(digest=ref["digest"], size=ref["size"])
    if entry["kind"] == "step":
        fields["ran_in"] = source.body.ran_in if isinstance(source.body, e.Kept) else source.subject
    return e.Kept(**fields)
