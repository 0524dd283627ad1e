"""The task aggregate.

Each firing of a task is an instance. An instance is first armed, which means that it waits for its
time, its trigger or a request. It is then active while its run lasts.

The aggregate holds the one armed instance and the active ones, and nothing of the past. The
definition stays in its event, so that an idle task costs a few hundred bytes.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

from tasktrail.domain import limits
from tasktrail.domain.jobs.job import derived_id
from tasktrail.domain.log.events import Event
from tasktrail.domain.tasks import events as e

# For each status of an instance, the statuses that can follow. Nothing follows an ending.
TRANSITIONS: dict[e.Status, frozenset[e.Status]] = {
    "scheduled": frozenset({"triggerable", "scheduled", "active", "cancelled"}),
    "triggerable": frozenset({"scheduled", "triggerable", "active", "cancelled"}),
    "active": frozenset({"completed", "failed", "cancelled"}),
}


def stream(task_id: str) -> str:
    return f"task/{task_id}"


def keyed_id(log_id: str, owner: str, key: str) -> str:
    return derived_id("task", log_id, owner, key)


def slot_stream(task_id: str, revision: str, due: int) -> str:
    """The stream of one firing. It is unique, since the due time only rises within a revision."""
    return f"activation/{task_id}/{revision}/{due}"


def mode_of(revision: str) -> e.Mode:
    """Return the mode that a revision names, which shows what mode a stale delivery expected."""
    return "offline" if revision.endswith(".offline") else "live"


def revision_after(revision: str, mode: e.Mode | None = None) -> str:
    return f"{int(revision.partition('.')[0]) + 1}.{mode or mode_of(revision)}"


class Instance(NamedTuple):
    id: int
    status: e.Waiting
    due: int | None
    slot: int | None
    overrides: int | None
    """The version of the event that holds the instance's overrides, if it has any."""


class Filter(NamedTuple):
    """The part of a trigger that needs no judge: the medium and the contacts."""

    medium: str
    allowed: tuple[str, ...]
    omitted: tuple[str, ...]

    def passes(self, medium: str, contact_id: str | None) -> bool:
        is_allowed = not self.allowed or contact_id in self.allowed
        return medium == self.medium and is_allowed and contact_id not in self.omitted


@dataclass(slots=True)
class Task:
    version: int = 0
    id: str = ""
    owner: str = ""
    author: str = ""
    tags: dict[str, str] = field(default_factory=dict)
    fingerprint: str | None = None
    position: int = 0
    definition_version: int = 0
    """The version of the event that holds the definition."""
    revision: str = "0.live"
    filter: Filter | None = None

    status: e.Status = "scheduled"
    paused: bool = False
    cancelled: bool = False
    deleted: bool = False
    instances: int = 0
    armed: Instance | None = None
    active: dict[int, str] = field(default_factory=dict)
    """The run key of each active instance, by instance id."""
    started: int = 0
    last_slot: int = 0
    late_runs: int = 0
    """How many runs in a row have been catching up on missed times."""
    submissions_left: int = 0
    """How many more times evidence can be submitted in the open review. 0 if none is open."""

    @property
    def live(self) -> bool:
        return bool(self.armed or self.active)

    @property
    def stream(self) -> str:
        return stream(self.id)

    @property
    def due(self) -> int | None:
        return self.armed.due if self.armed and not self.paused else None

    @property
    def listens_for(self) -> Filter | None:
        return self.filter if self.armed and not self.paused else None

    def status_after(self, instance_id: int, ending: e.Ending) -> e.Status:
        """Return the task's status once this instance has ended.

        It is the status of the armed instance, or else of an active one, or else this ending.
        """
        if self.armed and self.armed.id != instance_id:
            return self.armed.status
        if self.cancelled:
            return "cancelled"
        has_other_active = any(other != instance_id for other in self.active)
        return "active" if has_other_active else ending

    def apply(self, event: Event) -> None:
        self.version = event.version
        match body := event.body:
            case e.Updated():
                self._defined(event, body)
            case e.Armed():
                self._armed(event, body)
            case e.Activated():
                armed = self._leave(body.instance_id, "active")
                self.active[body.instance_id] = body.run_key
                self.status = "active"
                if armed and body.activated_by == "schedule":
                    self.started = body.started
                    self.last_slot = armed.slot or armed.due or 0
                    self.late_runs = self.late_runs + 1 if body.late else 0
            case e.InstanceEnded():
                self._leave(body.instance_id, body.status)
                self.status = body.task_status
            case e.Skipped():
                self.late_runs = 0
            case e.Restated():
                self.status, self.revision = body.status, body.revision
                self.instances, self.started = body.instances, body.started
                self.last_slot, self.late_runs = body.last_slot, body.late_runs
            case e.Paused() | e.Resumed():
                self.paused = isinstance(body, e.Paused)
            case e.Cancelled():
                self.cancelled, self.status = True, "cancelled"
            case e.Deleted():
                self.deleted = True
            case e.ModeChanged():
                self.revision = body.revision
            case e.ReviewOpened():
                self.submissions_left = limits.REVIEW_SUBMISSIONS
            case e.EvidenceSubmitted():
                self.submissions_left = body.submissions_left
            case e.ReviewEnded():
                self.submissions_left = 0

    def _defined(self, event: Event, body: e.Updated) -> None:
        self.id = event.subject
        self.owner = event.owner or ""
        self.tags = dict(event.tags)
        self.author = body.author
        self.definition_version = event.version
        self.revision = body.revision
        self.filter = None
        if trigger := body.definition.get("trigger"):
            allowed = tuple(trigger.get("from_contact_ids", ()))
            omitted = tuple(trigger.get("omit_contact_ids", ()))
            self.filter = Filter(trigger["medium"], allowed, omitted)
        if isinstance(body, e.Created):
            self.position = event.position
            self.fingerprint = body.fingerprint
            self.paused = False
            self.deleted = False
            self.started = self.last_slot = self.late_runs = self.submissions_left = 0

    def _armed(self, event: Event, body: e.Armed) -> None:
        overrides = None
        if isinstance(body, e.Rearmed):
            self._leave(body.instance_id, body.status)
            self.revision = body.revision or self.revision
            overrides = event.version if body.overrides or body.overrides_blob else None
        assert self.armed is None, f"task {self.id} would have two armed instances"
        self.armed = Instance(body.instance_id, body.status, body.due, body.slot, overrides)
        self.instances = body.instance_id + 1
        self.status = body.status
        self.cancelled = False

    def _leave(self, instance_id: int, status: e.Status) -> Instance | None:
        armed = self.armed if self.armed and self.armed.id == instance_id else None
        before: e.Status = armed.status if armed else "active"
        assert status in TRANSITIONS[before], (
            f"instance {instance_id} is {before}, not for {status}"
        )
        if armed:
            self.armed = None
        else:
            del self.active[instance_id]
        return armed
