"""Events, heads and verifications, as an auditor sees them."""

from datetime import datetime
from typing import Any

from tasktrail.domain.jobs.views import JobInfo
from tasktrail.domain.tasks.views import TaskInfo
from tasktrail.domain.trees.views import TreeInfo
from tasktrail.domain.wire.messages import Result


class ForgottenCause(Result):
    """A cause that an erasure or retention has taken. Only a direct cause has a `position`."""

    position: int | None
    erasure_id: int
    at: datetime


class EventInfo(Result):
    """One event. If the body is too large for a message, `body_bytes` has its size instead."""

    position: int
    type: str
    stream: str
    version: int
    at: datetime
    by: str
    command: str
    command_id: str | None = None
    cause: int | None = None
    other_causes: list[int] | None = None
    """Only in `audit.why` with `every_cause`: the positions of the event's further causes."""
    forgotten_causes: list[ForgottenCause] | None = None
    """Only in `audit.why`: one entry for each erasure that has taken a cause of the event."""
    owner: str | None = None
    tags: dict[str, str]
    readers: list[list[str]] | None = None
    """Lists of readers, if an `acl` restricts the event. A reader must be on every list."""
    body: dict[str, Any] | None = None
    body_bytes: int | None = None


class Shown(Result):
    """A job, a tree or a task as it was at some moment. Only one of the three is set.

    For a tree, `open_calls` has the states of its first 1,000 unfinished calls.
    """

    job: JobInfo | None = None
    tree: TreeInfo | None = None
    task: TaskInfo | None = None
    open_calls: dict[str, str] | None = None


class Head(Result):
    """The newest seal. Keep `head` somewhere else, and give it to `verify` later."""

    head: str
    log_id: str
    position: int
    commit: int
    epoch: int
    hash: str
    at: datetime


class Fault(Result):
    """Where the chain first fails. `commit` is 0 if the fault is a gap that no erasure lists."""

    commit: int
    position: int
    message: str


class LogReport(Result):
    """What `verify` found. The counts and `head` describe the part of the log that is intact."""

    ok: bool
    events: int
    commits: int
    blobs: int
    forgotten: int = 0
    """How many of the positions are left only as digests."""
    head: str | None
    fault: Fault | None = None
