"""Running a unit with its reactions, and containing a crash in either.

When a reaction crashes, the whole unit is discarded and run again. If the reaction keeps crashing,
the next run records a `Parked` event in its place, so the command itself still succeeds.
"""

import logging
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import TypeVar

from tasktrail.commands.engine.unit import Unit, Work
from tasktrail.commands.engine.world import World
from tasktrail.domain.log import parking
from tasktrail.domain.log.events import ENGINE, Body, Event
from tasktrail.domain.wire.errors import shorten

logger = logging.getLogger(__name__)

Reaction = Callable[[Unit, Event], None]
Reactions = Mapping[type[Body], Sequence[Reaction]]
T = TypeVar("T")

TRIES = 2
_RERUNS_BEFORE_PARKING_ALL = 20


class _ReactionCrashed(Exception):
    def __init__(self, name: str, offset: int) -> None:
        self.name = name
        self.offset = offset


class _Crashes:
    """Counts the crashes in one unit, by the reaction's name and its event's offset in the unit."""

    def __init__(self) -> None:
        self._counts: Counter[tuple[str, int]] = Counter()
        self.errors: dict[str, str] = {}

    def add(self, crash: _ReactionCrashed) -> None:
        self._counts[crash.name, crash.offset] += 1
        self.errors[crash.name] = shorten(repr(crash.__cause__), 2000)

    def should_park(self, name: str, offset: int) -> bool:
        if self._counts[name, offset] >= TRIES:
            return True
        # Each crash reruns the whole unit. To bound that, after many reruns a reaction that has
        # crashed is parked for every event without being tried.
        return name in self.errors and self._counts.total() >= _RERUNS_BEFORE_PARKING_ALL


def run(world: World, reactions: Reactions, unit: Unit, work: Work[T]) -> T:
    """Stage `work` and its reactions. If this raises, it has left no trace."""
    start, staged_bytes, cause = len(world.state.staged), world.staged_bytes, unit.cause
    crashes: _Crashes | None = None
    while True:
        try:
            result = work(unit)
            done = _react(world, reactions, unit, start, 0, crashes)
            while follow_up := unit.follow_up:
                unit.follow_up, unit.cause = None, cause
                follow_up(unit)
                done = _react(world, reactions, unit, start, done, crashes)
        except Exception as error:
            if len(world.state.staged) > start:
                dropped = world.state.staged[start:]
                world.index.undo(world.state.discard(start), dropped)
            world.staged_bytes, unit.cause, unit.blobs = staged_bytes, cause, {}
            unit.follow_up, unit.awaited = None, ()
            if not isinstance(error, _ReactionCrashed):
                raise
            logger.error("reaction %s crashed", error.name, exc_info=error.__cause__)
            crashes = crashes or _Crashes()
            crashes.add(error)
        else:
            if unit.blobs:
                world.blobs |= unit.blobs
                world.staged_bytes += sum(map(len, unit.blobs.values()))
            return result


def _react(
    world: World,
    reactions: Reactions,
    unit: Unit,
    start: int,
    offset: int,
    crashes: _Crashes | None,
) -> int:
    """React to the unit's events from `offset` on, and return how many it has in the end."""
    staged = world.state.staged
    while start + offset < len(staged):
        event = staged[start + offset]
        for reaction in reactions.get(type(event.body), ()):
            name = reaction.__name__
            unit.cause = event.position
            if crashes and crashes.should_park(name, offset):
                parked = parking.Parked(
                    kind="reaction",
                    stream=event.stream,
                    reaction=name,
                    trigger_version=event.version,
                    error=crashes.errors[name],
                )
                unit.emit(parking.STREAM, parked)
                continue
            try:
                reaction(unit, event)
            except Exception as error:
                raise _ReactionCrashed(name, offset) from error
        offset += 1
    return offset


def run_or_park(
    world: World,
    reactions: Reactions,
    unit: Unit,
    work: Work[T],
    kind: parking.Kind,
    stream: str,
    trigger_version: int | None = None,
) -> T | None:
    """Run a timer or a claim. No caller could be told of a crash, so repeated crashes park it."""
    crash = ""
    for _ in range(TRIES):
        try:
            return run(world, reactions, unit, work)
        except Exception as error:
            logger.exception("the %s of %s crashed", kind, stream)
            crash = shorten(repr(error), 2000)
    parked = parking.Parked(kind=kind, stream=stream, trigger_version=trigger_version, error=crash)
    Unit(world, ENGINE, kind).emit(parking.STREAM, parked)
    return None


def park_if_crashing(
    unit: Unit, work: Work[object], kind: parking.Kind, stream: str, trigger_version: int
) -> None:
    """`run_or_park` from inside a handler. The reactions follow when that handler returns."""
    run_or_park(unit._world, {}, unit, work, kind, stream, trigger_version)
