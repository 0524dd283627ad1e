"""The part of the log's recorder that SQLite and PostgreSQL share.

A recorder is the eventsourcing library's name for the class that speaks to the database. Ours
implements the library's interface, so its event store, repository and notification log work on it.
"""

from abc import abstractmethod
from collections.abc import Collection, Sequence
from typing import Any, ClassVar, Literal
from uuid import UUID

import orjson
from eventsourcing.persistence import ApplicationRecorder, Notification, Subscription

from tasktrail.adapters.store.subscription import PollingSubscription
from tasktrail.domain.log.reader import Ref, Row

LeaseState = Literal["held", "doubtful", "lost"]
"""A lease is doubtful while it cannot be renewed, and lost once another writer has taken it."""

# These stand in for a bound that is left out, so that one prepared statement serves every call.
_LOWEST = -(2**63)
_HIGHEST = 2**63 - 1


class LogRecorder(ApplicationRecorder):
    """It differs from the library's own recorders in three ways.

    The writer assigns the positions, and not the database. An event that is read from a stream
    comes with its position. And many streams can be looked up in one round trip.
    """

    # Each database fills these in. They select whole rows, and have a `?` for each parameter.
    # A list is passed as one parameter, in JSON.
    SELECT: ClassVar[str]
    SELECT_FIRST_ROWS: ClassVar[str]
    SELECT_LAST_ROWS: ClassVar[str]
    SELECT_BY_VERSION: ClassVar[str]
    SELECT_BY_POSITION: ClassVar[str]
    SELECT_TOMBSTONES: ClassVar[str]
    """This gives the hash and the listing in the places of a row's position and version."""

    @abstractmethod
    def fetch(self, statement: str, *parameters: Any) -> list[Row]: ...

    @abstractmethod
    def insert_rows(self, rows: list[Row]) -> None:
        """Insert all or none, in one try. Raises `Collision` if a position or version is taken."""

    @abstractmethod
    def try_writer_lock(self) -> bool:
        """Take the writer's lock if it is free, and keep it until `close`.

        The lock only saves a second writer from trying. If one does try, its seal collides.
        """

    @property
    def lease_state(self) -> LeaseState:
        """Whether the process that took the writer's lock can be sure that it still has it."""
        return "held"

    @abstractmethod
    def close(self) -> None: ...

    # The library's interface.

    def insert_events(self, stored_events: Sequence[Any], **kwargs: Any) -> None:
        self.insert_rows(list(stored_events))

    def select_events(
        self,
        originator_id: UUID | str,
        *,
        gt: int | None = None,
        lte: int | None = None,
        desc: bool = False,
        limit: int | None = None,
    ) -> list[Notification]:
        statement = (
            f"{self.SELECT} WHERE originator_id = ? "
            "AND originator_version > ? AND originator_version <= ? "
            f"ORDER BY originator_version {'DESC' if desc else 'ASC'} LIMIT ?"
        )
        most = _HIGHEST if limit is None else limit
        return _notifications(self.fetch(statement, str(originator_id), *_bounds(gt, lte), most))

    def select_notifications(
        self,
        start: int | None,
        limit: int,
        stop: int | None = None,
        topics: Sequence[str] = (),
        *,
        inclusive_of_start: bool = True,
    ) -> list[Notification]:
        after = start - 1 if start is not None and inclusive_of_start else start
        return _notifications(self.rows(after, limit, stop, topics))

    def subscribe(
        self, gt: int | None = None, topics: Sequence[str] = ()
    ) -> Subscription[ApplicationRecorder]:
        return PollingSubscription(self, gt, topics)

    # Reads that the library has no method for.

    def rows(
        self, after: int | None, limit: int, upto: int | None = None, names: Sequence[str] = ()
    ) -> list[Row]:
        """A page of the log. With `names`, it has only the events that have one of them."""
        statement = f"{self.SELECT} WHERE notification_id > ? AND notification_id <= ?"
        if names:
            statement += f" AND topic IN ({', '.join('?' * len(names))})"
        statement += " ORDER BY notification_id LIMIT ?"
        return self.fetch(statement, *_bounds(after, upto), *names, limit)

    def tombstones(self, hashes: Collection[int]) -> list[tuple[int, int]]:
        """Each of these hashes that is there, with the version of its listing."""
        return [(row[0], row[2]) for row in self.fetch(self.SELECT_TOMBSTONES, _json_list(hashes))]

    def first_rows(self, streams: Collection[str], length: int) -> list[Row]:
        """The first `length` rows of each stream, in log order."""
        return sorted(self.fetch(self.SELECT_FIRST_ROWS, _json_list(streams), length))

    def last_rows(self, streams: Collection[str]) -> list[Row]:
        """The last row of each stream."""
        return self.fetch(self.SELECT_LAST_ROWS, _json_list(streams))

    def rows_by_version(self, refs: Collection[Ref]) -> list[Row]:
        return self.fetch(self.SELECT_BY_VERSION, _json_list(refs))

    def rows_by_position(self, positions: Collection[int]) -> list[Row]:
        return self.fetch(self.SELECT_BY_POSITION, _json_list(positions))


def _bounds(after: int | None, upto: int | None) -> tuple[int, int]:
    return _LOWEST if after is None else after, _HIGHEST if upto is None else upto


def _notifications(rows: list[Row]) -> list[Notification]:
    return [
        Notification(stream, version, name, state, position)
        for position, stream, version, name, state in rows
    ]


def _json_list(items: Collection[Any]) -> str:
    return orjson.dumps(list(items)).decode()
