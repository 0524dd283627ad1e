"""A run: one firing of a task.

The work is done by a tree or a job. That, and everything that it starts, has the run's stream as
its `scope`.
"""

from dataclasses import dataclass, field
from typing import Literal

from tasktrail.domain.jobs.retry import Failure
from tasktrail.domain.log.events import Body, Event, unchanged
from tasktrail.domain.tasks.events import Ending, Mode, Source

State = Literal["running", Ending]
SILENT = "silent_by_default"
INTERJECTION = "interject"
"""The signal by which a message reaches a symbolic run."""


def run_key(task_id: str, instance_id: int, source: Source) -> str:
    return f"{task_id}-{instance_id}-{source}"


def instance_of(key: str) -> tuple[str, int]:
    task_id, instance_id, _ = key.split("-")
    return task_id, int(instance_id)


def stream(key: str) -> str:
    return f"run/{key}"


def key_in(name: str | None) -> str | None:
    """Return the run's key if `name` is the stream of a run, and otherwise None."""
    return name.removeprefix("run/") if name and name.startswith("run/") else None


class Started(Body, event="run.started"):
    upcasters = (unchanged,)  # Version 2 adds `parent_job_id`.

    task_id: str
    instance_id: int
    name: str
    source_type: Source
    activation_revision: str
    execution_mode: Mode
    priority: int
    scheduled_for: int | None = None
    visibility_policy: str | None = None
    response_policy: str | None = None
    """The task's policy, or else that of the contact who sent the message."""
    contact_policy: str | None = None
    """The contact's policy, if the task has one too. The task's wins where they conflict."""
    inbound_id: str | None = None
    medium: str | None = None
    source_ref: str | None = None
    contact_id: str | None = None
    tree_id: str | None = None
    job_id: str | None = None
    supervisor_id: str | None = None
    """The job that supervises the run's subprocess, if there is one."""
    reviewable: bool | None = None
    """True if a review can open when the run succeeds."""
    parent_job_id: str | None = None
    """The job that has executed the task. Its budgets cover the run."""


class Paused(Body, event="run.paused"):
    pass


class Resumed(Body, event="run.resumed"):
    pass


class Interjected(Body, event="run.interjected"):
    """A message was passed to the run, as a turn of its tree or as a signal to its job."""


class Ended(Body, event="run.ended"):
    state: Ending
    duration_us: int
    result_summary: str | None = None
    answer_id: str | None = None
    error: Failure | None = None


@dataclass(slots=True)
class Run:
    version: int = 0
    key: str = ""
    owner: str = ""
    tags: dict[str, str] = field(default_factory=dict)
    started_at: int = 0
    mode: Mode = "live"
    priority: int = 0
    tree_id: str | None = None
    job_id: str | None = None
    supervisor_id: str | None = None
    parent_job_id: str | None = None
    reviewable_revision: str | None = None
    """The task's revision to review if the run succeeds. None if no review can follow."""
    state: State = "running"
    paused: bool = False

    @property
    def live(self) -> bool:
        return self.state == "running"

    @property
    def stream(self) -> str:
        return stream(self.key)

    def apply(self, event: Event) -> None:
        assert self.live, f"{event.name} on run {self.key}, which is {self.state}"
        self.version = event.version
        match body := event.body:
            case Started():
                self.key = event.subject
                self.owner = event.owner or ""
                self.tags = dict(event.tags)
                self.started_at = event.at
                self.mode = body.execution_mode
                self.tree_id, self.job_id = body.tree_id, body.job_id
                self.priority = body.priority
                self.supervisor_id, self.parent_job_id = body.supervisor_id, body.parent_job_id
                self.reviewable_revision = body.activation_revision if body.reviewable else None
            case Paused() | Resumed():
                self.paused = isinstance(body, Paused)
            case Ended():
                self.state, self.paused = body.state, False
