"""The interface for reading the log. A failure of the database is raised as `unavailable`."""

from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple, Protocol

from tasktrail.domain.log.chain import Sealed
from tasktrail.domain.log.events import Event

Ref = tuple[str, int]
"""A stream and a version."""

Row = tuple[int, str, int, str, bytes]
"""An event as stored: position, stream, version, name and state."""


class Remnant(NamedTuple):
    """What is left of forgotten positions: one event's digest, or a whole commit's hash."""

    first: int
    last: int
    """For a commit, the position of its seal. So it equals `first` only for an event."""
    digest: bytes


class Log(Protocol):
    """Forgotten events are left out, from the commit that lists them on."""

    @property
    def has_forgotten(self) -> bool:
        """Whether anything was ever forgotten."""

    def unpurged(self) -> Sequence[Event]:
        """The listings whose events may still be stored, oldest first."""

    def forgotten(self, streams: Collection[str]) -> dict[str, Event]:
        """Of these streams, which have no events, give each forgotten one with its listing."""

    def hidden_at(self, positions: Collection[int]) -> Sequence[Event]:
        """As `at`, but with the forgotten events that are still stored."""

    def stored(self, after: int = 0) -> Iterator[Row | Remnant]:
        """All that the chain is computed from, in order. Forgotten events may be among it."""

    def head(self) -> Event | None:
        """The newest seal."""

    def commits(self, after: int, upto: int | None = None) -> Sequence[Event]:
        """Return the next few whole commits after the seal at position `after`.

        If the seal at `upto` has been forgotten, they may end at the first seal after it.
        """

    def rows(self, after: int | None = None) -> Iterator[Row]:
        """Every event in order, undecoded."""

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
