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
        """Store the blobs, then all the events or none. After `unavailable`, either may be true."""

    def remember(self, commit: Sequence[Event]) -> None:
        """These are known to be committed, so reads of them need not reach the database."""


class Snapshot(NamedTuple):
    stream: str
    live: bool
    state: bytes


@dataclass(frozen=True)
class Checkpoint:
    """The snapshots as they stand at one seal."""

    position: int
    seal_hash: str
    layout: str
    """Changes with the fields of the aggregates. Snapshots of another layout are thrown away."""
    live_count: int


class Snapshots(Protocol):
    """Disposable copies of aggregates, which spare the writer from reading history."""

    def take_over(self, epoch: int) -> Checkpoint | None:
        """Fence off earlier writers, and give the checkpoint that they left."""

    def live(self) -> Iterator[Snapshot]: ...

    def get(self, streams: Collection[str]) -> Sequence[Snapshot]: ...

    def clear(self) -> None: ...

    def save(
        self, epoch: int, checkpoint: Checkpoint, changed: Mapping[str, Snapshot | None]
    ) -> None:
        """Write or remove snapshots and move the checkpoint, at once, off the commit path."""
