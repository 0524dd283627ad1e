"""Tasks, and what belongs to them, as readers see them."""

from datetime import datetime
from typing import Any, Literal

from tasktrail.domain.access.callers import destination_of
from tasktrail.domain.jobs.views import ErrorInfo, View
from tasktrail.domain.log.events import Event
from tasktrail.domain.log.forgetting import Missing
from tasktrail.domain.tasks import events as e
from tasktrail.domain.tasks import run
from tasktrail.domain.tasks.definition import Missed, Overlap, Priority
from tasktrail.domain.wire.blobs import BlobRef
from tasktrail.domain.wire.errors import TasktrailError
from tasktrail.domain.wire.messages import Result
from tasktrail.domain.wire.times import SECOND, rfc3339

Kind = Literal["scheduled", "triggered"]


class SkipInfo(Result):
    """No run started for the times from `first` through `through`, or for one inbound message."""

    reason: e.SkipReason
    first: datetime | None = None
    through: datetime | None = None
    source_ref: str | None = None


class ReviewInfo(Result):
    """A task's latest review. `reasons` says why its latest submission was rejected."""

    status: Literal["open", e.ReviewEnd]
    submissions_left: int
    reasons: list[str]


class TaskInfo(Result):
    """A task. `instance_id` and `next_due_at` describe its armed instance."""

    task_id: str
    key: str | None
    name: str
    description: str
    status: e.Status
    paused: bool
    overdue: bool
    instance_id: int | None
    next_due_at: datetime | None
    owner: str
    destination: str
    author: str
    schedule: dict[str, str] | None
    timezone: str | None
    repeat: list[dict[str, Any]] | None
    trigger: dict[str, Any] | None
    priority: Priority
    deadline: datetime | None
    response_policy: str | None
    entrypoint: str | None
    input: Any
    input_blob: BlobRef | None
    entry_node: str | None
    missed: Missed
    overlap: Overlap
    offline_timeout_s: float
    tags: dict[str, str]
    activation_revision: str
    execution_mode: e.Mode
    offline_basis: Literal["certificate", "waiver"] | None
    review: ReviewInfo | None
    last_skip: SkipInfo | None
    created_at: datetime
    updated_at: datetime


class InstanceInfo(Result):
    task_id: str
    instance_id: int
    status: e.Status
    start_at: datetime | None
    overrides: dict[str, Any] | None
    overrides_blob: BlobRef | None
    activated_by: e.Source | None
    run_key: str | None
    info: str | None


class ActivationInfo(Result):
    """When an armed task fires. An outside scheduler sends these fields back in `task.due`.

    `execution_mode` is that of the armed instance. It is `live` if the instance overrides what the
    task runs.
    """

    task_id: str
    instance_id: int
    kind: Kind
    execution_mode: e.Mode
    next_due_at: datetime | None
    trigger: dict[str, Any] | None
    destination: str
    activation_revision: str


class _RunFacts(Result):
    run_key: str
    task_id: str
    instance_id: int
    name: str
    source_type: e.Source
    execution_mode: e.Mode
    activation_revision: str
    owner: str
    destination: str
    scheduled_for: datetime | None
    visibility_policy: str | None
    medium: str | None
    source_ref: str | None
    contact_id: str | None
    tree_id: str | None
    job_id: str | None
    tags: dict[str, str]
    started_at: datetime


class RunContext(_RunFacts):
    """What code inside a run knows about the run. `content` is that of the inbound message.

    `response_policy` is the task's policy, or else the sender's. If both have one, the sender's is
    in `contact_policy`, and applies where the two do not conflict.
    """

    response_policy: str | None
    contact_policy: str | None
    content: Any
    content_blob: BlobRef | None


class RunInfo(_RunFacts):
    """One firing of a task. `answer_id` is the node that ended an agentic run."""

    state: run.State
    paused: bool
    ended_at: datetime | None
    duration_s: float | None
    result_summary: str | None
    answer_id: str | None
    error: ErrorInfo | None


class ContactInfo(Result):
    contact_id: str
    name: str
    addresses: list[str]
    response_policy: str | None
    destination: str


class FunctionInfo(Result):
    function_id: str
    name: str
    code: str
    description: str | None
    input_schema: Any
    tools: list[str] | None
    destination: str


NOT_ENDED: View = {"state": "running"} | dict.fromkeys(
    ["ended_at", "duration_s", "result_summary", "answer_id", "error"]
)


def no_such_task(task_id: str) -> TasktrailError:
    return Missing(f"there is no task with the id {task_id!r}", "task_id", f"task/{task_id}")


def no_such_run(run_key: str) -> TasktrailError:
    return Missing(f"there is no run {run_key!r}", "run_key", f"run/{run_key}")


def start_fields(event: Event) -> View:
    body = event.body_as(run.Started)
    return {
        "run_key": event.subject,
        **body.model_dump(include=set(_RunFacts.model_fields)),
        "scheduled_for": rfc3339(body.scheduled_for),
        "owner": event.owner,
        "destination": destination_of(event.owner or ""),
        "tags": event.tags,
        "started_at": rfc3339(event.at),
    }


def end_fields(event: Event) -> View:
    body = event.body_as(run.Ended)
    return {
        **body.model_dump(exclude={"duration_us"}),
        "ended_at": rfc3339(event.at),
        "duration_s": body.duration_us / SECOND,
    }
