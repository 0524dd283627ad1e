"""The injected faults: in the database, in the writer's process, and inside one command."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from random import Random
from typing import Any, NoReturn

from tasktrail.adapters.store.database import Store
from tasktrail.adapters.store.log import EventLog
from tasktrail.adapters.store.snapshots import StoredSnapshots
from tasktrail.commands.engine.requests import Decision
from tasktrail.commands.engine.retrying_log import WriterStopped
from tasktrail.commands.engine.staging import Reactions
from tasktrail.commands.engine.storage import Checkpoint, Collision, Snapshot
from tasktrail.commands.engine.unit import Unit
from tasktrail.commands.reactions import REACTIONS
from tasktrail.domain.log.events import Event
from tasktrail.domain.wire.errors import TasktrailError

LOG_ID = "51" * 16

CHANCES = {
    "failed commit": 0.04,
    "lost acknowledgement": 0.04,
    "late commit": 0.04,
    "crash before commit": 0.01,
    "crash after commit": 0.015,
    "crash while retrying": 0.1,
    "failed read": 0.02,
    "rival writer": 0.01,
    "crashing command": 0.03,
    "crashing reaction": 0.03,
    "crash between steps of a purge": 0.05,
    "clock leaps ahead": 0.05,
    "clock steps back": 0.03,
}
"""The chance of each fault, for each commit, read, command or turn at which it can occur."""


class Crash(WriterStopped):
    """The writer's process has died."""


class Faults:
    def __init__(self, rng: Random) -> None:
        self._rng = rng
        self.enabled = False
        self.counts: Counter[str] = Counter()
        self.in_flight: list[Sequence[Event]] = []
        """Commits that their writer has given up on, and that the database may yet store."""
        self._crashed_unit: Unit | None = None

    def occurs(self, kind: str) -> bool:
        if self.enabled and self._rng.random() < CHANCES[kind]:
            self.counts[kind] += 1
            return True
        return False

    def pause(self) -> None:
        if self.occurs("crash while retrying"):
            raise Crash

    def reactions(self) -> Reactions:
        return {kind: [*reactions, self._maybe_crash] for kind, reactions in REACTIONS.items()}

    def _maybe_crash(self, unit: Unit, event: Event) -> None:
        # A unit crashes only once, so the writer runs the reaction again and does not park it.
        if unit is not self._crashed_unit and self.occurs("crashing reaction"):
            self._crashed_unit = unit
            raise InjectedError


class InjectedError(Exception):
    """A crash that the simulation has caused."""


def crashing(decision: Decision) -> Decision:
    """A copy of the command that does all of its work, and then crashes."""

    def handler(unit: Unit, message: Any) -> NoReturn:
        decision.handler(unit, message)
        raise InjectedError

    return replace(decision, handler=handler)


def _unavailable() -> TasktrailError:
    return TasktrailError("unavailable", "the database is unavailable")


class FaultyLog(EventLog):
    """The real log as one process sees it, over a connection that fails."""

    def __init__(self, store: Store, faults: Faults) -> None:
        super().__init__(store.log.recorder, store.blobs, store.transactions, LOG_ID)
        self._faults = faults

    def append(self, events: Sequence[Event], blobs: Mapping[str, bytes]) -> None:
        faults = self._faults
        while faults.in_flight:
            with suppress(Collision):
                super().append(faults.in_flight.pop(), {})
        if faults.occurs("crash before commit"):
            raise Crash
        if faults.occurs("failed commit"):
            raise _unavailable()
        if faults.occurs("late commit"):
            self._blobs.store(blobs)
            faults.in_flight.append(events)
            raise _unavailable()
        super().append(events, blobs)
        if faults.occurs("crash after commit"):
            raise Crash
        if faults.occurs("lost acknowledgement"):
            raise _unavailable()

    def openings(self, streams: Collection[str], length: int) -> Sequence[Event]:
        if self._faults.occurs("failed read"):
            raise _unavailable()
        return super().openings(streams, length)


class SynchronousSnapshots(StoredSnapshots):
    """Saves without a background thread, which would make a seed depend on timing."""

    def save(
        self, epoch: int, checkpoint: Checkpoint, changed: Mapping[str, Snapshot | None]
    ) -> None:
        self._save(epoch, checkpoint, changed)
