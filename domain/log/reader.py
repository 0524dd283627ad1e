"""The interface for reading the log. A failure of the database is raised as `unavailable`."""

from collections.abc import Collection, Iterator, Sequence
from typing import Protocol

from tasktrail.domain.log.chain import Sealed
from tasktrail.domain.log.events import Event

Ref = tuple[str, int]
"""A stream and a version."""

Row = tuple[int, str, int, str, bytes]
"""An event as stored: position, stream, version, name and state."""


class Log(Protocol):
    def head(self) -> Event | None:
        """The newest seal."""

    def commits(self, after: int, upto: int | None = None) -> Sequence[Event]:
        """Return the next few whole commits after the seal at position `after`."""

    def rows(self, after: int | None = None) -> Iterator[Row]:
        """Every stored event in order, undecoded."""

    def stream(self, stream: str, after: int = 0) -> Iterator[Event]:
        """One stream's events with a version above `after`."""

    def openings(self, streams: Collection[str], length: int) -> Sequence[Event]:
        """The first `length` events of each stream that exists, each stream's in order."""

    def newest(self, streams: Collection[str]) -> dict[str, Event]:
        """The last event of each stream that exists."""

    def recall(self, refs: Collection[Ref]) -> dict[Ref, Event]:
        """Return the events with these streams and versions. Missing ones are left out."""

    def at(self, positions: Collection[int]) -> Sequence[Event]:
        """The events at these positions, in log order."""

    def blob(self, digest: str) -> bytes | None: ...


def has_seal(log: Log, position: int, seal_hash: str) -> bool:
    """Whether the log has this seal. If not, a checkpoint at it is of another or a longer log."""
    bodies = [event.body for event in log.at([position])]
    return any(isinstance(body, Sealed) and body.hash == seal_hash for body in bodies)
