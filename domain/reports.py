"""What queries and verifications give back. They are here so that a client needs no database."""

from datetime import datetime
from typing import Any, Literal

from tasktrail.domain.jobs.retry import Retry
from tasktrail.domain.jobs.views import BlobRef, ErrorInfo, JobInfo
from tasktrail.domain.messages import Page, Result
from tasktrail.domain.tasks.views import TaskInfo
from tasktrail.domain.trees.views import TreeInfo


class StepInfo(Result):
    """A step, as of its latest attempt. A `kept` one ran in a job that this one retries.

    `input` is there if the step was called with `record_input`.
    """

    key: str
    version: str
    status: Literal["completed", "retrying", "failed", "abandoned"]
    attempt: int
    at: datetime
    output: Any = None
    output_blob: BlobRef | None = None
    error: ErrorInfo | None = None
    kept: bool = False
    input: Any = None
    input_blob: BlobRef | None = None


class HandlerInfo(Result):
    """One version of a handler. The `current` one judges new spawns.

    `live_jobs` counts the caller's readable jobs that stay with this version. They are
    `stranded_jobs` if no worker offers it. That and `workers` are null without a running server.
    """

    name: str
    version: str
    current: bool
    registered_at: datetime
    description: str | None = None
    input_schema: Any = None
    output_schema: Any = None
    retry: Retry | None = None
    timeout_s: float | None = None
    callers: list[str] | None = None
    concurrency: int | None = None
    live_jobs: int = 0
    workers: int | None = None
    stranded_jobs: int | None = None


class BlobPart(Result):
    data: str
    parts: int


class EventInfo(Result):
    """One event. A body that is too large for a message is left out, and `body_bytes` says so."""

    position: int
    type: str
    stream: str
    version: int
    at: datetime
    by: str
    command: str
    command_id: str | None = None
    cause: int | None = None
    owner: str | None = None
    tags: dict[str, str]
    readers: list[list[str]] | None = None
    """If an `acl` restricts it: lists, of which a reader must be on every one."""
    body: dict[str, Any] | None = None
    body_bytes: int | None = None


class Shown(Result):
    """One of the three. `open_calls` has the state of a tree's first 1,000 unfinished calls."""

    job: JobInfo | None = None
    tree: TreeInfo | None = None
    task: TaskInfo | None = None
    open_calls: dict[str, str] | None = None


class Hit(Result):
    """A task or a node, with the beginning of its text. `score` is the cosine."""

    score: float
    text: str
    task_id: str | None
    tree_id: str | None
    node_id: str | None


class Hits(Page[Hit]):
    """`lag` counts the events that the index has yet to see."""

    lag: int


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
    """Where the chain first fails."""

    commit: int
    position: int
    message: str


class LogReport(Result):
    """What `verify` found. The counts and `head` are of the part that is intact."""

    ok: bool
    events: int
    commits: int
    blobs: int
    head: str | None
    fault: Fault | None = None


class ProjectionStatus(Result):
    name: str
    version: int
    position: int
    lag: int
    error: str | None = None
    rebuilding: int | None = None
    """The position that a rebuild has reached, if one is under way or was interrupted."""


class Difference(Result):
    projection: str
    table: str
    key: dict[str, Any]
    problem: Literal["missing", "extra", "changed"]
    columns: list[str]


class ProjectionsReport(Result):
    """What `verify` found. `differences` lists the first 1,000."""

    ok: bool
    difference_count: int
    differences: list[Difference]
