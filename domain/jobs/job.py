"""The job aggregate.

It holds the job's open frontier and small references. Inputs, outputs, payloads and schemas stay
in their events, and are recalled by version when they are needed.
"""

import hashlib
from dataclasses import dataclass, field
from typing import NamedTuple

from tasktrail.domain import limits
from tasktrail.domain.events import Body, Event
from tasktrail.domain.jobs import events as e
from tasktrail.domain.jobs.retry import Retry

LIVE: frozenset[e.Status] = frozenset({"blocked", "queued", "running", "suspended"})
_RUNNING: frozenset[e.Status] = frozenset({"running"})

# event: (the statuses in which it can happen, the status that it leads to or None for the same)
TRANSITIONS: dict[type[Body], tuple[frozenset[e.Status], e.Status | None]] = {
    e.Kept: (frozenset({"blocked", "queued"}), None),
    e.Admitted: (frozenset({"blocked"}), None),
    e.Queued: (frozenset({"blocked", "suspended"}), "queued"),
    e.Claimed: (frozenset({"queued"}), "running"),
    e.Released: (_RUNNING, "queued"),
    e.LeaseExpired: (_RUNNING, "queued"),
    e.StepCompleted: (_RUNNING, None),
    e.StepAttemptFailed: (_RUNNING, None),
    e.ChildSpawned: (_RUNNING, None),
    e.BatchSpawned: (_RUNNING, None),
    e.TimeRecorded: (_RUNNING, None),
    e.CancelRequested: (_RUNNING, None),
    e.CommandSent: (_RUNNING, None),
    e.SendReserved: (_RUNNING, None),
    e.AttemptFailed: (_RUNNING, None),
    e.WaitStarted: (_RUNNING, None),
    e.Suspended: (_RUNNING, "suspended"),
    e.WaitResolved: (frozenset({"blocked", "running", "suspended"}), None),
    e.Signalled: (LIVE, None),
    e.Paused: (LIVE, None),
    e.Resumed: (LIVE, None),
    e.Succeeded: (_RUNNING, "succeeded"),
    e.Failed: (LIVE, "failed"),
    e.Cancelled: (LIVE, "cancelled"),
}


def stream(job_id: str) -> str:
    return f"job/{job_id}"


def derived_id(*identity: str) -> str:
    """An id that follows from what it names. No part holds U+0000, so parts cannot run together."""
    return hashlib.sha256("\0".join(identity).encode()).hexdigest()[:32]


def keyed_id(log_id: str, principal: str, key: str) -> str:
    """The id of the job that `principal` spawns under `key`, outside any job."""
    return derived_id("job", log_id, principal, key)


def successor_id(job_id: str) -> str:
    """The id of the one job that may take the place of this one."""
    return derived_id("retry", job_id)


def mark_key(kind: str, key: str, version: str = "") -> str:
    """Each kind of keyed call has keys of its own."""
    return f"{kind}\0{key}\0{version}"


class Mark(NamedTuple):
    """A keyed call that the job has made."""

    fingerprint: str
    version: int
    """Of the event that holds its outcome."""
    failures: int = 0
    settled: bool = True


@dataclass(slots=True)
class Lease:
    token: int
    principal: str
    worker_id: str
    since: int
    version: int
    retry: Retry | None
    timeout_s: float | None
    time_left_us: int | None


@dataclass(slots=True)
class Wait:
    kind: e.WaitKind
    asked: int
    position: int
    key: str | None = None
    fingerprint: str | None = None
    until: int | None = None
    signal_name: str | None = None
    senders: list[str] | None = None
    subject: str | None = None
    dependencies: tuple[str, ...] = ()
    condition: e.Condition = "all"
    failure_policy: e.FailurePolicy = "require_success"

    def on(self, join: e.Join | None) -> "Wait":
        if join:
            self.dependencies = tuple(dict.fromkeys(join.dependencies.values()))
            self.condition = join.condition
            self.failure_policy = join.failure_policy
        return self


@dataclass(slots=True)
class Job:
    version: int = 0
    id: str = ""
    stream: str = ""
    position: int = 0
    spawn_bytes: int = 0
    handler: str = ""
    handler_version: str | None = None
    owner: str = ""
    unvetted_caller: str | None = None
    """Who spawned it, if its handler's callers were not known then."""
    parent_id: str | None = None
    root_id: str = ""
    origin: str | None = None
    scope: str | None = None
    lane: str | None = None
    fingerprint: str | None = None
    tags: dict[str, str] = field(default_factory=dict)
    priority: int = 0
    has_output_schema: bool = False
    retry: Retry | None = None
    timeout_s: float | None = None
    batch_id: str | None = None
    max_concurrency: int | None = None
    concurrency_key: str | None = None
    concurrency_limit: int = 1
    retry_of: str | None = None
    first_id: str | None = None
    traceparent: str | None = None

    status: e.Status = "queued"
    status_position: int = 0
    paused: bool = False
    held: bool = False
    wait: Wait | None = None
    lease: Lease | None = None
    last_token: int = 0
    claims: int = 0
    attempt: int = 1
    recoveries: int = 0
    """Leases lost in a row without progress."""
    ran_us: int = 0
    started_at: int | None = None

    marks: dict[str, Mark] = field(default_factory=dict)
    journal_end: int = 0
    """The version of the last event that a re-entry must know of."""
    signals: dict[int, tuple[str, str]] = field(default_factory=dict)
    """The name and sender of each signal that no wait has taken, by version."""

    @property
    def live(self) -> bool:
        return self.status in LIVE

    @property
    def identity(self) -> str:
        """What its children, idempotency keys and ledger derive from. All its retries share it."""
        return self.first_id or self.id

    @property
    def is_suspect(self) -> bool:
        """Whether it has lost so many workers that it may be what kills them."""
        return self.recoveries >= limits.RECOVERIES // 2

    def apply(self, event: Event) -> None:
        body = event.body
        if self.version == 0:
            self._spawned(event, event.body_as(e.Spawned))
            return
        allowed, status = TRANSITIONS[type(body)]
        assert self.status in allowed, f"{event.name} on job {self.id}, which is {self.status}"
        self.version = event.version
        if status:
            self.status = status
            self.status_position = event.position
            self.lease = None
            self._moved(event)
        else:
            self._noted(event)

    def _spawned(self, event: Event, body: e.Spawned) -> None:
        self.version = event.version
        self.id = event.subject
        self.stream = event.stream
        self.position = self.status_position = event.position
        self.spawn_bytes = len(event.state)
        self.handler = body.handler
        self.owner = event.owner or ""
        self.unvetted_caller = None if body.handler_known else body.spawned_by
        self.parent_id = body.parent_id
        self.root_id = body.root_id or self.id
        self.origin, self.scope, self.lane = body.origin, body.scope, body.lane
        self.fingerprint = body.fingerprint
        self.tags = dict(event.tags)
        self.priority = body.priority or 0
        self.has_output_schema = body.output_schema is not None
        self.retry = body.retry
        self.timeout_s = body.timeout_s
        self.batch_id = body.batch_id
        self.max_concurrency = body.max_concurrency
        self.concurrency_key = body.concurrency_key
        self.concurrency_limit = body.concurrency_limit or 1
        self.retry_of, self.first_id = body.retry_of, body.first_id
        self.traceparent = body.traceparent
        self.held = bool(body.held)
        self.status = first_status(body)
        if body.join:
            self.wait = Wait("dependencies", event.version, event.position).on(body.join)

    def _moved(self, event: Event) -> None:
        """Apply an event that changes the status."""
        match body := event.body:
            case e.Claimed():
                self.lease = Lease(
                    event.position,
                    event.principal,
                    body.worker_id,
                    event.at,
                    event.version,
                    body.retry,
                    body.timeout_s,
                    body.time_left_us,
                )
                self.last_token = event.position
                self.claims = body.number
                self.handler_version = body.handler_version
                self.unvetted_caller = None
                if self.started_at is None:
                    self.started_at = event.at
            case e.Succeeded() | e.Failed() | e.Cancelled():
                self.wait = None
                self.paused = self.held = False
                self.marks, self.signals = {}, {}
            case e.Suspended() | e.Released():
                self.ran_us += body.ran_us
            case e.LeaseExpired():
                self.ran_us += body.ran_us
                self.recoveries += body.counted
                if body.never_started:
                    self.claims, self.handler_version, self.started_at = 0, None, None

    def _noted(self, event: Event) -> None:
        """Apply an event that leaves the status as it is."""
        at = event.version
        match body := event.body:
            case e.StepCompleted():
                mark = Mark(body.fingerprint, at, body.attempt - 1)
                self._mark(mark_key("step", body.key, body.version), mark)
            case e.ChildSpawned():
                self._mark(mark_key("child", body.key), Mark(body.fingerprint, at))
            case e.StepAttemptFailed():
                mark = Mark(body.fingerprint, at, body.attempt, body.final)
                self._mark(mark_key("step", body.key, body.version), mark)
            case e.BatchSpawned():
                self._mark(mark_key("batch", body.key), Mark(body.fingerprint, at))
            case e.TimeRecorded():
                self._mark(mark_key("time", body.key), Mark("", at))
            case e.CancelRequested():
                self._mark(mark_key("cancel", body.job_id), Mark("", at))
            case e.CommandSent():
                self._mark(mark_key("command", body.key), Mark(body.fingerprint, at))
            case e.WaitStarted():
                self.recoveries = 0
                self.wait = Wait(
                    body.kind,
                    at,
                    event.position,
                    body.key,
                    body.fingerprint,
                    body.until,
                    body.name,
                    body.senders,
                    body.subject,
                ).on(body.join)
            case e.WaitResolved():
                self.wait = None
                if body.signal_version:
                    del self.signals[body.signal_version]
                if body.kind != "retry":
                    self._mark(mark_key("wait", body.key or ""), Mark(body.fingerprint or "", at))
            case e.AttemptFailed():
                self.attempt = body.attempt + 1
                self.ran_us = 0
            case e.Signalled():
                self.signals[at] = (body.name, event.principal)
            case e.Kept():
                mark = Mark(body.fingerprint or "", at)
                self._mark(mark_key(body.kind, body.key, body.version or ""), mark)
            case e.Admitted():
                self.held = False
            case e.Paused() | e.Resumed():
                self.paused = isinstance(body, e.Paused)

    def _mark(self, key: str, mark: Mark) -> None:
        self.marks[key] = mark
        self.journal_end = mark.version
        self.recoveries = 0


def first_status(spawned: e.Spawned) -> e.Status:
    return "blocked" if spawned.join or spawned.held else "queued"
