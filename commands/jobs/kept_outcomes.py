"""Choosing which outcomes a retry takes over from the journal of the job that failed.

A retry runs the handler from the start. A call whose outcome was kept returns that outcome, and any
other call runs again. The rules use three terms:

- An *effect* changes the world: a completed step, a command, a spawn, a send or a cancel.
- A *bad outcome* is a failed step or child, a timeout, or a refused or abandoned call.
- The *cut* is the place in the journal after which nothing is kept. It is `from_step` if that is
  given, and otherwise the job's last effect or other progress.

Before the cut, every good outcome is kept. A bad outcome is normally dropped, so that the call is
tried again. But if an effect came after it, that effect may have been the handler's fallback. The
retry has to take the same path, so such a bad outcome is kept.

If calls ran concurrently, a later effect may belong to an unrelated branch. The worker therefore
reports which bad outcomes the handler acted on, and only those are kept.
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
# A wait for a tree says only "finished", even if the tree failed, so it counts as bad.
_BAD_WAIT_OUTCOMES = ("timed_out", "finished")


Call = tuple[str, str, str]
"""The kind, key and version that identify a call."""


Placed = tuple[float, Body]
"""An event to keep, with a sort key for the order in which the handler came to it."""


class _BadOutcomes(NamedTuple):
    last_effect: int
    acted_on: frozenset[Call] | None

    def must_keep(self, place: int, call: Call | None) -> bool:
        """Whether a bad outcome at this place in the journal is kept, and not tried again."""
        if call and call[0] == "timeout":
            call = (*call[:2], "")  # All uses of one timeout key count as one call.
        was_acted_on = call is None or self.acted_on is None or call in self.acted_on
        return place <= self.last_effect and was_acted_on


def outcomes_to_keep(unit: Unit, failed: Job, from_step: str | None = None) -> list[Body]:
    """The events that the retry's journal starts with.

    Children are not among them. `children.plan` finds each one when the retry spawns its key.
    """
    event_at = partial(unit.job_event, failed)
    versions = range(failed.input_version + 1, failed.version)
    unit.load_events((failed.stream, version) for version in versions)
    events = [event_at(version) for version in versions]
    if from_step:
        events = events[: _place_of(failed, events, from_step)]

    # An applied patch says which version of the code the job ran, so it is kept even if it comes
    # after the last progress.
    kept: list[Placed] = [
        (event.version, event.body)
        for event in events
        if isinstance(event.body, e.PatchDecided) and event.body.applies
    ]

    last_effect = _last_effect(unit, failed, events)
    if not from_step:
        # A signal or time after the last progress led only to the failure, as when an approval was
        # refused. The retry should get a new one.
        cut = max([last_effect, *(event.version for event in events if _is_progress(event))])
        events = [event for event in events if event.version <= cut]

    ending = event_at(failed.version).body
    acted_on = ending.acted_on if isinstance(ending, e.Failed) else None
    bad_outcomes = _BadOutcomes(last_effect, None if acted_on is None else frozenset(acted_on))

    entries = [entry for event in events if (entry := journal.entry(event, event_at))]
    kept += _kept_entries(entries, event_at, bad_outcomes)
    kept += _kept_failures(unit, failed, events, bad_outcomes)
    if any(_is_bad_outcome(body) for _, body in kept):
        # Spawns and sends are not copied. This marker lets a retry of the retry see that an effect
        # followed the bad outcomes.
        kept.append((last_effect, e.Kept(kind="effect", key=failed.id)))

    kept.sort(key=lambda placed: placed[0])
    round_began = [event_at(failed.input_version).body] if failed.round else []
    return round_began + [body for _, body in kept]


def _kept_failures(
    unit: Unit, failed: Job, events: list[Event], bad_outcomes: _BadOutcomes
) -> list[Placed]:
    """Markers for the failed or cancelled jobs that the retry must not start again."""
    places: dict[str, int] = {}
    for event in events:
        body = event.body
        call = ("wait", body.key or "", "") if isinstance(body, e.WaitResolved) else None
        if bad_outcomes.must_keep(event.version, call):
            for job_id in _failures_seen(unit, failed, event):
                places.setdefault(job_id, event.version)
    return [(place, e.Kept(kind="failure", key=job_id)) for job_id, place in places.items()]


def _kept_entries(
    entries: list[View], event_at: Callable[[int], Event], bad_outcomes: _BadOutcomes
) -> Iterator[Placed]:
    abandoned = {
        _call(one): bad_outcomes.must_keep(one["entry"], _call(one))
        for one in entries
        if one["kind"] == "abandoned"
    }
    is_concurrent = bad_outcomes.acted_on is not None or any("seen" in one for one in entries)
    for entry in entries:
        source, place, call = event_at(entry["entry"]), entry["entry"], _call(entry)
        if isinstance(note := source.body, e.Note):
            if isinstance(note, e.CallBegun | e.CallPlaced) or bad_outcomes.must_keep(place, call):
                fields = note.model_dump(exclude={"seen", "returned", "attempts"})
                # A note belongs just after the last entry that the handler had seen.
                order = place if note.seen is None else note.seen + 0.5
                yield order, type(note)(**fields)
        elif call in abandoned and (abandoned[call] or entry["kind"] == "wait"):
            # An abandoned wait has given its signal back, so its outcome is void. Any other outcome
            # can still be used if the retry does not abandon the call again.
            continue
        elif _is_kept(entry, bad_outcomes.must_keep(place, call)):
            yield place, _kept(entry, source)
        elif is_concurrent and _is_always_resent(entry) and bad_outcomes.must_keep(place, None):
            yield place, e.CallPlaced(call=entry["kind"], key=call[1], version=call[2] or None)


def _call(entry: View) -> Call:
    return entry.get("call") or entry["kind"], entry["key"], entry.get("version") or ""


def _is_always_resent(entry: View) -> bool:
    """Whether the retry always sends this call to the server, so only its place is kept."""
    is_lone_child = entry["kind"] == "child" and not entry["batch_id"]
    return is_lone_child or _outcome_or_kind(entry) in ("batch", "send", "joined", "join_failed")


def _is_bad_outcome(kept: Body) -> bool:
    if isinstance(kept, e.Kept):
        return kept.kind == "failure" or bool(kept.error) or kept.outcome in _BAD_WAIT_OUTCOMES
    return isinstance(kept, e.CallAbandoned | e.CallRefused | e.TimeoutFired)


def _outcome_or_kind(entry: View) -> str:
    return str(entry.get("outcome") or entry["kind"])


def _place_of(failed: Job, events: list[Event], key: str) -> int:
    """The index of the first event with this key. A step wins over other calls with that key."""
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
    """The version of the last effect. A cancel that cleans up after a bad outcome is not one."""
    last = max((event.version for event in events if _is_effect(event)), default=0)
    for event in [one for one in events if one.version > last]:
        body = event.body
        if isinstance(body, e.CancelRequested):
            last = event.version
        elif (
            (isinstance(body, e.StepAttemptFailed) and body.final)
            or (isinstance(body, e.WaitResolved) and body.outcome in _BAD_WAIT_OUTCOMES)
            or any(_failures_seen(unit, failed, event))
        ):
            break
    return last


def _is_kept(entry: View, keep_if_bad: bool) -> bool:
    match _outcome_or_kind(entry):
        case "step":
            return "error" not in entry or (entry["final"] and keep_if_bad)
        case "command" | "cancel" | "time" | "elapsed" | "signalled":
            return True
    return keep_if_bad and _outcome_or_kind(entry) in _BAD_WAIT_OUTCOMES


def _failures_seen(unit: Unit, failed: Job, event: Event) -> Iterator[str]:
    """The ids of the jobs that this event showed the handler to be failed or cancelled."""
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
