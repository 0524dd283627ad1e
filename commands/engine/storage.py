"""What the writer needs from storage, beyond reading the log."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from tasktrail.domain.log.events import Event
from tasktrail.domain.log.reader import Log


class Collision(Exception):
    """The log already holds an event at one of the batch's positions or versions."""


class WritableLog(Log, Protocol):
    @property
    def log_id(self) -> str: ...

    def append(self, events: Sequence[Event], blobs: Mapping[str, bytes]) -> None:
        """Store the blobs, and then either all the events or none.

        If this raises `unavailable`, the events may or may not have been stored.
        """

    def find_listings(self) -> None:
        """Read again what has been forgotten, since another writer may have added to it."""

    def remember(self, commit: Sequence[Event]) -> None:
        """Cache events that have been committed, so that reading them needs no database."""


class Snapshot(NamedTuple):
    stream: str
    live: bool
    state: bytes


@dataclass(frozen=True)
class Checkpoint:
    """Says which seal the stored snapshots are up to date with."""

    position: int
    seal_hash: str
    layout: str
    """A fingerprint of the aggregates' fields. Snapshots with another layout are thrown away."""
    live_count: int


class Snapshots(Protocol):
    """Disposable copies of aggregates, which spare the writer from reading history."""

    def take_over(self, epoch: int) -> Checkpoint | None:
        """Stop earlier writers from saving snapshots, and return their last checkpoint."""

    def live(self) -> Iterator[Snapshot]: ...

    def get(self, streams: Collection[str]) -> Sequence[Snapshot]: ...

    def clear(self) -> None: ...

    def flush(self) -> None:
        """Wait until all that was given to `save` is stored, or raise `unavailable`."""

    def save(
        self, epoch: int, checkpoint: Checkpoint, changed: Mapping[str, Snapshot | None]
    ) -> None:
        """Write or remove snapshots and move the checkpoint, atomically and in the background."""
