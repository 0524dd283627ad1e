"""Checks that forgetting takes all that it should and nothing else, by the full history."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from infra.simulation.checks.families import WORK, Families, matches, member
from infra.simulation.checks.violations import (
    ALL_GOES,
    CHAIN,
    HELD,
    NOT_AGAIN,
    NOTHING_ELSE,
    UNCHANGED,
    Violation,
    require_none,
    require_unique,
)
from infra.simulation.history import History, listed_by
from tasktrail.domain.jobs.events import ENDS
from tasktrail.domain.log import chain
from tasktrail.domain.log.events import Event
from tasktrail.domain.wire import times
from tasktrail.projections.audit import verification

_HEADS = 4


class _Erasure(NamedTuple):
    begun: Event
    before: Families
    """Of the events that were in the log when it began."""
    listed: set[int]


def _erasures(history: History) -> Iterator[_Erasure]:
    gone: set[int] = set()
    for begun in history.named("erasure.begun"):
        listings = history.events[begun.position : begun.position + begun.body.listings]
        listed = {position for listing in listings for position in listed_by(listing)}
        earlier = history.events[: begun.position - 1]
        before = [one for one in earlier if one.position not in gone and one.stream != chain.SEALS]
        yield _Erasure(begun, Families(before), listed)
        gone |= listed


def _rules(events: Sequence[Event], name: str) -> list[tuple[dict[str, Any], Event]]:
    newest = {event.stream: event for event in events}
    in_force = (event for event in newest.values() if event.name == name)
    return [(event.body.covers.model_dump(exclude_none=True), event) for event in in_force]


def erasures_take_the_right_events(history: History) -> None:
    for begun, before, listed in _erasures(history):
        what, selector = f"erasure {begun.version}", history.selectors.get(begun.body.reason)
        for covers, hold in _rules(before.events, "hold.set"):
            held = before.positions(before.selected(covers), covers)
            require_none(HELD, f"{what} has ignored {hold.stream} on {covers}", held & listed)
        if selector is None:
            planned = max(position for position in history.sweeps if position < begun.position)
            members = _retired(history.sweeps[planned], before, listed)
        else:
            members = before.selected(selector)
            for kind in ("job", "tree"):
                members |= before.with_parts(before.run_of(f"{kind}/{selector.get(f'{kind}_id')}"))
        theirs = before.positions(members, selector)
        left = (_named(history, one) for one in sorted(theirs - listed))
        require_none(ALL_GOES, f"{what} of {selector} has left", left)
        own = [event for event in before.events if event.position in theirs]
        others = [one for one in before.events if one.position in listed - theirs]
        # The receipt of a command goes with any event that it caused, also in a shared stream.
        own += [
            one for one in others if _goes_with(one, own, {}) and one.name != "command.accepted"
        ]
        unrelated = (one for one in others if not _goes_with(one, own, selector or {}))
        found = (_named(history, one.position) for one in unrelated)
        require_none(NOTHING_ELSE, f"{what} of {selector} has taken", found)


def _named(history: History, position: int) -> str:
    event = history.events[position - 1]
    return f"{event.name} of {event.stream} at {position}"


def _retired(now: int, before: Families, listed: set[int]) -> set[str]:
    """The families that a round has taken. Each must have been ended, old and of no more use."""
    firsts = [one for one in before.events if one.version == 1 and one.stream.startswith(WORK)]
    taken = [one for one in firsts if one.position in listed]
    members = before.with_parts(one.stream for one in taken)
    policies = _rules(before.events, "retention.set")
    newest = {member(event.stream): event for event in before.events}
    covered: set[str] = set()
    for first in taken:
        family = before.with_parts([first.stream])
        idle_s = (now - max(newest[one].at for one in family if one in newest)) / times.SECOND
        fitting = [(covers, one.body.days) for covers, one in policies if matches(covers, first)]
        days = [days for covers, days in fitting if covers] or [days for _, days in fitting]
        if days and idle_s >= max(days) * 86_400 - 0.001:
            covered |= family
    require_none(NOTHING_ELSE, "no policy had given up", sorted(members - covered))

    ended = {one.stream for one in before.events if type(one.body) in ENDS}
    live = {one.stream for one in firsts if one.name == "job.spawned"} - ended
    require_none(NOTHING_ELSE, "live jobs were retired", sorted(live & members))
    for event in before.events:
        if event.stream in live and (join := getattr(event.body, "join", None)):
            needed = {f"job/{one}" for one in join.dependencies.values()}
            require_none(NOTHING_ELSE, f"{event.stream} still needs", sorted(needed & members))
    return members


def _goes_with(event: Event, own: Sequence[Event], selector: dict[str, Any]) -> bool:
    """Whether this event of a stream that others share, or this receipt, is about those events."""
    body = event.body
    if event.stream.startswith("receipt/"):
        return selector.get("owner") == event.principal or any(
            one.command_id == event.command_id
            or one.subject.encode() in event.state
            or (one.name == "contact.saved" and one.body.contact_id.encode() in event.state)
            for one in own
        )
    if event.name == "chore.part_stored":
        # A part of a batch has a copy of its children's inputs.
        spawns = (one.body for one in own if one.name == "job.spawned")
        return bool(body.batch_id) and any(one.batch_id == body.batch_id for one in spawns)
    if event.name == "contact.erased":
        return any(one.stream == event.stream for one in own)
    if event.name == "task.skipped":
        return any(one.position == event.cause for one in own)
    return any(
        member(event.stream) == f"task/{run.body.task_id}"
        and (
            getattr(body, "instance_id", None) == run.body.instance_id
            or getattr(body, "run_key", None) == run.subject
        )
        for run in own
        if run.name == "run.started"
    )


def the_rest_is_unchanged(history: History) -> None:
    """Once every purge has finished, the store holds what is not listed, and only that."""
    stored = {row[0]: row for row in history.log.recorder.rows(None, len(history.events))}
    blobs: dict[str, bool] = {}
    for event in history.events:
        position, row = event.position, stored.get(event.position)
        stays = position not in history.forgotten or position in history.kept
        stream = chain.KEPT * (position in history.kept) + event.stream
        if stays and row != (position, stream, event.version, event.name, event.state):
            if row or not _ends_a_forgotten_commit(history, event):
                raise Violation(UNCHANGED, _named(history, position))
        elif not stays and row and event.stream != chain.SEALS:
            raise Violation(ALL_GOES, f"{_named(history, position)} is still stored")
        for digest in chain.named_blobs(event.state):
            blobs[digest] = stays or blobs.get(digest, False)
    for digest, is_named in blobs.items():
        if is_named != bool(history.log.blob(digest)):
            raise Violation(UNCHANGED if is_named else ALL_GOES, f"blob {digest}")


def _ends_a_forgotten_commit(history: History, event: Event) -> bool:
    return event.stream == chain.SEALS and event.position - 1 in history.forgotten


def earlier_heads_verify(history: History) -> None:
    """Each head is a check of the whole chain, so this takes a few, spread over the log."""
    seals = history.named("log.sealed") if history.forgotten else []
    for seal in seals[:: len(seals) // _HEADS + 1]:
        head = verification.KeptHead(seal.body.log_id, seal.position, seal.body.hash)
        if fault := verification.verify(history.log, history.log.log_id, 0, head).fault:
            raise Violation(CHAIN, f"with the head at {seal.position}: {fault.message}")


def nothing_forgotten_runs_again(history: History) -> None:
    firsts = [one for one in history.events if one.version == 1 and one.stream.startswith(WORK)]
    require_unique(NOT_AGAIN, "streams", (one.stream for one in firsts))
    spawns = (one for one in firsts if one.command == "job.spawn" and one.name == "job.spawned")
    require_unique(NOT_AGAIN, "keys", ((one.owner, one.body.key) for one in spawns if one.body.key))
    gone = {one.stream for one in firsts if one.position in history.forgotten}
    later = (one for one in history.events if one.position not in history.forgotten)
    found = (_named(history, one.position) for one in later if member(one.stream) in gone)
    require_none(NOT_AGAIN, "added to what is forgotten", found)


def all_work_is_retired(history: History) -> None:
    firsts = history.named("job.spawned", "tree.created", "run.started", "inbound.received")
    left = (one.stream for one in firsts if one.position not in history.forgotten)
    require_none(ALL_GOES, "retention has left", left)
