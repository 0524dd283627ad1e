"""What both databases' recorders add to the eventsourcing library's."""

from abc import abstractmethod
from collections.abc import Collection, Sequence
from typing import Any, ClassVar, Literal

import orjson
from eventsourcing.persistence import ApplicationRecorder, Notification

from tasktrail.domain.log.reader import Ref, Row

Tenure = Literal["held", "doubtful", "lost"]


class LogRecorder(ApplicationRecorder):
    """A recorder whose writer assigns the positions, and which looks up many streams at once."""

    # Each statement gives whole rows. A list arrives as one JSON parameter.
    SELECT: ClassVar[str]
    OPENINGS: ClassVar[str]
    NEWEST: ClassVar[str]
    RECALL: ClassVar[str]
    AT: ClassVar[str]

    @abstractmethod
    def fetch(self, statement: str, *parameters: Any) -> list[Row]: ...

    @abstractmethod
    def insert_rows(self, rows: list[Row]) -> None:
        """One transaction, tried once. Raises `Collision` if a position or version is taken."""

    @abstractmethod
    def lock_out_other_writers(self) -> bool:
        """Take the writer's lock until `close`, if nobody has it. The seal is the real fence."""

    @property
    def tenure(self) -> Tenure:
        """After the lock was taken: whether this is sure to be the writer still."""
        return "held"

    @abstractmethod
    def close(self) -> None: ...

    def insert_events(self, stored_events: Sequence[Any], **kwargs: Any) -> None:
        self.insert_rows(list(stored_events))

    def select_notifications(
        self,
        start: int | None,
        limit: int,
        stop: int | None = None,
        topics: Sequence[str] = (),
        *,
        inclusive_of_start: bool = True,
    ) -> list[Notification]:
        assert not topics, "the log is always read whole"
        after = start - inclusive_of_start if start is not None else None
        return [notification(row) for row in self.rows(after, limit, stop)]

    def rows(self, after: int | None, limit: int, upto: int | None = None) -> list[Row]:
        statement = "WHERE notification_id > ? AND notification_id <= ? ORDER BY 1 LIMIT ?"
        bounds = (-(2**63) if after is None else after, 2**63 - 1 if upto is None else upto)
        return self.fetch(f"{self.SELECT} {statement}", *bounds, limit)

    def stream(self, stream: str, after: int, limit: int) -> list[Row]:
        statement = "WHERE originator_id = ? AND originator_version > ? ORDER BY 3 LIMIT ?"
        return self.fetch(f"{self.SELECT} {statement}", stream, after, limit)

    def openings(self, streams: Collection[str], length: int) -> list[Row]:
        return sorted(self.fetch(self.OPENINGS, _listed(streams), length))

    def newest(self, streams: Collection[str]) -> list[Row]:
        return self.fetch(self.NEWEST, _listed(streams))

    def recall(self, refs: Collection[Ref]) -> list[Row]:
        return self.fetch(self.RECALL, _listed(refs))

    def at(self, positions: Collection[int]) -> list[Row]:
        return sorted(self.fetch(self.AT, _listed(positions)))


def notification(row: Row) -> Notification:
    position, stream, version, name, state = row
    return Notification(stream, version, name, state, position)


def _listed(items: Collection[Any]) -> str:
    return orjson.dumps(list(items)).decode()
