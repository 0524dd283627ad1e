"""A thread: a named list of JSON entries that only grows.

A *cursor* names a point in one thread. It holds the id of the append that ended there, so it fits
no other thread: not one that has the same name after an erasure, and not one in a restored backup.
"""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from tasktrail.domain.jobs.job import derived_id
from tasktrail.domain.log.events import Blob, Body, Event
from tasktrail.domain.wire.blobs import BlobRef
from tasktrail.domain.wire.errors import TasktrailError
from tasktrail.domain.wire.messages import Page, Result

MOVED_ON = "thread_moved_on"
"""The reason for refusing an append whose cursor is not the thread's end."""


def stream(thread_id: str) -> str:
    return f"thread/{thread_id}"


def named_id(log_id: str, owner: str, name: str) -> str:
    return derived_id("thread", log_id, owner, name)


def cursor_at(version: int, append_id: str) -> str:
    return f"{version}.{append_id}"


def version_in(cursor: str, field: str) -> int:
    number, dot, _ = cursor.partition(".")
    if not (dot and number.isascii() and number.isdigit() and len(number) <= 18):
        raise TasktrailError("invalid", f"{field} must be a cursor that the thread gave", field)
    return int(number)


class Created(Body, event="thread.created"):
    name: str


class Appended(Body, event="thread.appended"):
    append_id: str
    entries: list[Any] | None = None
    entries_blob: Blob | None = None
    job_id: str | None = None
    """The job that has appended them, if it was not a client."""

    def blob(self) -> Blob | None:
        return self.entries_blob


def cursor_of(event: Event | None) -> str | None:
    if event and isinstance(event.body, Appended):
        return cursor_at(event.version, event.body.append_id)
    return None


@dataclass(slots=True)
class Thread:
    version: int = 0
    tags: dict[str, str] = field(default_factory=dict)
    end: str | None = None

    @property
    def live(self) -> bool:
        return False

    def apply(self, event: Event) -> None:
        self.version, self.end = event.version, cursor_of(event)
        if isinstance(event.body, Created):
            self.tags = dict(event.tags)


class ThreadInfo(Result):
    thread_id: str
    name: str
    owner: str
    tags: dict[str, str]
    created_at: datetime


class Append(Result):
    """The entries of one append, as a list, and the cursor at their end."""

    cursor: str
    value: Any = None
    value_blob: BlobRef | None = None


class Appends(Page[Append]):
    """`thread_id` is null if there is no such thread. `tags` are those of these appends.

    If `from_start` is true, the given cursor was not one of this thread. Drop what you have of it.
    """

    thread_id: str | None
    tags: dict[str, str]
    from_start: bool
