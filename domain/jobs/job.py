"""The job aggregate: what the writer needs in order to decide a job's next command.

It holds the status, the lease, the open waits, and one small record for each keyed call, such as a
step or a child. A worker may repeat a call after a crash, and the record lets the writer give the
first outcome again. Inputs, outputs, payloads and schemas stay in their events, which are read by
version when they are needed.
"""

import hashlib
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from typing import NamedTuple

from tasktrail.domain import limits
from tasktrail.domain.jobs import events as e
from tasktrail.domain.jobs.events import LIVE, TRANSITIONS
from tasktrail.domain.jobs.handlers import JobKind, kind_of
from tasktrail.domain.jobs.rates import RateLimit
from tasktrail.domain.jobs.retry import Retry
from tasktrail.domain.log.events import Body, Event
from tasktrail.domain.log.restrictions import Restriction

_AMENDMENTS = frozenset(e.AMENDMENTS)
_ENDS_OF_A_LEASE = frozenset({e.Suspended, e.Released, e.LeaseExpired, *e.ENDS})


def stream(job_id: str) -> str:
    return f"job/{job_id}"


def derived_id(*identity: str) -> str:
    """Hash the parts into an id. No part holds U+0000, so different parts give different ids."""
    return hashlib.sha256("\0".join(identity).encode()).hexdigest()[:32]


def keyed_id(log_id: str, principal: str, key: str) -> str:
    """The id of the job that `principal` spawns under `key`, outside any job."""
    return derived_id("job", log_id, principal, key)


def unforgotten_id(first_id: str, is_forgotten: Callable[[str], object]) -> str:
    """The id that a tree's or a task's key stands for. Once that is forgotten, it gets a new one.

    So no cache can take the new tree for the old.
    """
    while is_forgotten(first_id):
        first_id = derived_id("again", first_id)
    return first_id


def successor_id(job_id: str) -> str:
    """The id that a retry of this job gets. It is derived, so a job has at most one retry."""
    return derived_id("retry", job_id)


def call_key(kind: str, key: str, version: str = "") -> str:
    """The key of a call in `Job.call_records`. Calls of different kinds can share a user's key."""
    return f"{kind}\0{key}\0{version}"


SPAWN_JOIN = call_key("wait", "")
"""The key in `Job.call_records` of the dependencies that the job was spawned with."""


def note_key(kind: type[e.Note], call: str, key: str, version: str | None = None) -> str:
    return f"{kind.event_name}\0{call_key(call, key, version or '')}"


def in_round(identity: str, round: int) -> str:
    """Return the base for derived ids in this round, so that each round can reuse its keys."""
    return derived_id("round", identity, str(round)) if round else identity


class CallRecord(NamedTuple):
    """What the writer remembers of one keyed call that the job has made."""

    fingerprint: str
    version: int
    """The version of the event with the call's outcome, or of the one that began its wait."""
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
    handler_version: str


@dataclass(slots=True)
class HeldRoom:
    """A step's reservation. The fields are those of `BudgetReserved` and its event."""

    key: str
    version: str
    demand: e.Demand
    place: int
    amounts: dict[str, int]
    position: int
    at: int


@dataclass(slots=True)
class Wait:
    kind: e.WaitKind
    asked_version: int
    position: int
    key: str | None = None
    fingerprint: str | None = None
    until: int | None = None
    signal_name: str | None = None
    senders: list[str] | None = None
    subject: str | None = None
    turn: e.BudgetTurn | None = None
    dependencies: tuple[str, ...] = ()
    condition: e.Condition = "all"
    failure_policy: e.FailurePolicy = "require_success"

    @property
    def holds_job(self) -> bool:
        """Whether this is the backoff of the whole job. No other wait's end can cut it short."""
        return self.kind == "retry" and self.key is None

    def with_join(self, join: e.Join | None) -> "Wait":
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
    input_bytes: int = 0
    handler: str = ""
    handler_version: str | None = None
    owner: str = ""
    restriction: Restriction | None = None
    unchecked_caller: str | None = None
    """Who spawned the job, if its handler was unknown then. The claim checks their permission."""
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
    rate_key: str | None = None
    rate_limit: RateLimit | None = None
    debounce_group: str | None = None
    latest_start: int | None = None
    retry_of: str | None = None
    first_id: str | None = None
    traceparent: str | None = None

    status: e.Status = "queued"
    status_position: int = 0
    paused: bool = False
    held: bool = False
    waits: dict[int, Wait] = field(default_factory=dict)
    """The unresolved waits by `asked_version`, oldest first. They stay when the job ends."""
    backing_off: bool = False
    lease: Lease | None = None
    last_token: int = 0
    claims: int = 0
    attempt: int = 1
    recoveries: int = 0
    """How many leases in a row were lost without any progress."""
    ran_us: int = 0
    started_at: int | None = None

    round: int = 0
    input_version: int = 1
    """The version of the event that began this round. The journal starts after that event."""
    amendments: dict[str, int] | None = None
    """The version of the latest `Amendment` of each type, by the event's name."""
    call_records: dict[str, CallRecord] = field(default_factory=dict)
    journal_end: int = 0
    """The version of the last event that a worker needs in order to replay the job."""
    signals: dict[int, tuple[str, str]] = field(default_factory=dict)
    """The name and sender of each signal that no wait has taken, by version."""
    asked_senders: dict[str, list[str]] = field(default_factory=dict)
    """For each signal name, everyone whom a wait has ever named as a sender."""
    reservations: dict[str, HeldRoom] | None = None
    """What its steps hold in budgets, by `call_key`, oldest first."""
    unsettled: list[HeldRoom] | None = None
    """The reservations that were open when a lease ended, with the event `unsettled_version`."""
    unsettled_version: int = 0

    @property
    def live(self) -> bool:
        return self.status in LIVE

    @property
    def kind(self) -> JobKind:
        return kind_of(self.handler)

    @property
    def identity(self) -> str:
        """The id of the original job. All its retries share it, and so share one ledger."""
        return self.first_id or self.id

    @property
    def key_space(self) -> str:
        """The base from which the ids of the job's children and steps are derived."""
        return in_round(self.identity, self.round)

    @property
    def open_waits(self) -> Collection[Wait]:
        return self.waits.values() if self.live else ()

    @property
    def delay(self) -> Wait | None:
        """The wait that puts off the job's start, unless that time has come."""
        return next((wait for wait in self.waits.values() if wait.kind == "delay"), None)

    @property
    def current_input_version(self) -> int:
        """The version of the event that has the input of this round."""
        if self.round or not self.amendments:
            return self.input_version
        return self.amendments.get(e.Debounced.event_name, 1)

    @property
    def is_suspect(self) -> bool:
        """Whether the job has lost so many workers that it may be what crashes them."""
        return self.recoveries >= limits.RECOVERIES // 2

    def reservation(self, step: str) -> HeldRoom | None:
        return self.reservations.get(step) if self.reservations else None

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
            self._apply_status_change(event)
        else:
            self._apply_other(event)
        if self.reservations:
            self._end_reservations(self.reservations, body)
        if type(body) in _AMENDMENTS:
            self.amendments = {**(self.amendments or {}), event.name: event.version}

    def _spawned(self, event: Event, body: e.Spawned) -> None:
        self.version = event.version
        self.id = event.subject
        self.stream = event.stream
        self.position = self.status_position = event.position
        self.spawn_bytes = len(event.state)
        self.handler = body.handler
        self.owner = event.owner or ""
        self.restriction = event.restriction
        self.unchecked_caller = None if body.handler_known else body.spawned_by
        self.parent_id = body.parent_id
        self.root_id = body.root_id or self.id
        self.origin = body.origin
        self.scope = body.scope
        self.lane = body.lane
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
        self.rate_key, self.rate_limit = body.rate_key, body.rate_limit
        self.debounce_group, self.latest_start = body.debounce_group, body.latest_start
        self.retry_of = body.retry_of
        self.first_id = body.first_id
        self.traceparent = body.traceparent
        self.held = bool(body.held)
        self.status = first_status(body)
        if body.join:
            self.waits[1] = Wait("dependencies", 1, event.position).with_join(body.join)

    def _apply_status_change(self, event: Event) -> None:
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
                    body.handler_version,
                )
                self.last_token = event.position
                self.claims = body.number
                self.handler_version = body.handler_version
                self.unchecked_caller = None
                if self.started_at is None:
                    self.started_at = event.at
            case e.Succeeded() | e.Failed() | e.Cancelled():
                self.paused = self.held = False
                self.call_records, self.signals = {}, {}
            case e.Suspended() | e.Released():
                self.ran_us += body.ran_us
            case e.LeaseExpired():
                self.ran_us += body.ran_us
                self.recoveries += body.counted
                if body.never_started:
                    self.claims = 0
                    self.handler_version = None
                    self.started_at = None

    def _apply_other(self, event: Event) -> None:
        """Apply an event that leaves the status as it is."""
        version = event.version
        match body := event.body:
            case e.StepCompleted():
                key = call_key("step", body.key, body.version)
                self._record_call(key, version, body.fingerprint, body.attempt - 1)
            case e.ChildSpawned():
                self._record_call(call_key("child", body.key), version, body.fingerprint)
            case e.StepAttemptFailed():
                key = call_key("step", body.key, body.version)
                self._record_call(key, version, body.fingerprint, body.attempt, body.final)
            case e.BatchSpawned():
                self._record_call(call_key("batch", body.key), version, body.fingerprint)
            case e.TimeRecorded():
                self._record_call(call_key("time", body.key), version)
            case e.CancelRequested():
                self._record_call(call_key("cancel", body.job_id), version)
            case e.CommandSent():
                self._record_call(call_key("command", body.key), version, body.fingerprint)
            case e.WaitStarted():
                self._wait_started(event, body)
            case e.WaitResolved():
                self._wait_resolved(version, body)
            case e.SendEnded():
                key = call_key("send", body.key, body.use)
                is_settled = body.status in ("sent", "failed")
                self._record_call(key, version, body.fingerprint, settled=is_settled)
            case e.StepInputRecorded():
                # A replay does not need the input, so the journal's end stays where it is.
                key = call_key("input", body.key, body.version)
                self.call_records[key] = CallRecord("", version)
            case e.PatchDecided():
                self._record_call(call_key("patch", body.key), version)
            case e.Note():
                key = note_key(type(body), body.call, body.key, body.version)
                self._record_call(key, version)
                if isinstance(body, e.CallAbandoned) and (signal := body.returned):
                    self.signals[signal.version] = (signal.name, signal.sender)
                    self.signals = dict(sorted(self.signals.items()))
            case e.Continued():
                self._continued(event, body)
            case e.Debounced():
                self.input_bytes = len(event.state)
            case e.Moved():
                self.handler_version = body.handler_version
            case e.AttemptFailed():
                self.attempt = body.attempt + 1
                self.ran_us = 0
            case e.Signalled():
                self.signals[version] = (body.name, event.principal)
            case e.Kept():
                key = call_key(body.kind, body.key, body.version or "")
                self._record_call(key, version, body.fingerprint or "")
            case e.BudgetReserved():
                self.reservations = self.reservations or {}
                self.reservations[call_key("step", body.key, body.version)] = HeldRoom(
                    body.key,
                    body.version,
                    body.demand,
                    body.place,
                    body.amounts,
                    event.position,
                    event.at,
                )
            case e.Admitted():
                self.held = False
            case e.Paused() | e.Resumed():
                self.paused = isinstance(body, e.Paused)

    def _end_reservations(self, reservations: dict[str, HeldRoom], body: Body) -> None:
        """A reservation ends with its step or its lease, and when a job without one is paused."""
        if type(body) in _ENDS_OF_A_LEASE:
            self.unsettled, self.unsettled_version = list(reservations.values()), self.version
        if type(body) in _ENDS_OF_A_LEASE or (self.paused and self.lease is None):
            self.reservations = None
        elif (step := reserving_step(body)) and not isinstance(body, e.BudgetReserved):
            reservations.pop(step, None)

    def _wait_started(self, event: Event, body: e.WaitStarted) -> None:
        version = event.version
        self.recoveries = 0
        wait = self.waits[version] = Wait(
            body.kind,
            version,
            event.position,
            body.key,
            body.fingerprint,
            body.until,
            body.name,
            body.senders,
            body.subject,
            body.turn,
        ).with_join(body.join)
        self.backing_off |= wait.holds_job
        if key := _wait_key(body):
            self._record_call(key, version, body.fingerprint or "", settled=False)
        if body.name and body.senders:
            known = self.asked_senders.get(body.name, ())
            self.asked_senders[body.name] = sorted({*known, *body.senders})

    def _wait_resolved(self, version: int, body: e.WaitResolved) -> None:
        if self.waits.pop(body.asked_version).holds_job:
            self.backing_off = False
        if body.signal_version:
            del self.signals[body.signal_version]
        if key := _wait_key(body):
            self._record_call(key, version, body.fingerprint or "")

    def _continued(self, event: Event, body: e.Continued) -> None:
        version = event.version
        self.round = body.round
        self.input_version = version
        self.journal_end = version
        self.input_bytes = len(event.state)
        spawn_join = self.call_records.get(SPAWN_JOIN)
        self.call_records = {SPAWN_JOIN: spawn_join} if spawn_join else {}
        self.attempt, self.ran_us, self.recoveries = 1, 0, 0
        # The new round has nothing to replay, so any version of the handler may claim it.
        self.handler_version = None

    def _record_call(
        self, key: str, version: int, fingerprint: str = "", failures: int = 0, settled: bool = True
    ) -> None:
        self.call_records[key] = CallRecord(fingerprint, version, failures, settled)
        self.journal_end = version
        self.recoveries = 0


def reserving_step(body: Body) -> str | None:
    """The `call_key` of the step whose reservation this event begins or ends, if there is one."""
    match body:
        case e.BudgetReserved() | e.ReservationEnded() | e.StepCompleted() | e.StepAttemptFailed():
            return call_key("step", body.key, body.version)
        case e.CallAbandoned(call="step") | e.CallRefused(call="step"):
            return call_key("step", body.key, body.version or "")
    return None


def _wait_key(body: e.WaitStarted | e.WaitResolved) -> str | None:
    if body.kind not in e.BEFORE_AN_ATTEMPT:
        return call_key("wait", body.key or "")
    if body.key and body.fingerprint:
        return call_key("backoff", body.key, body.fingerprint)
    return None


def first_status(spawned: e.Spawned) -> e.Status:
    return "blocked" if spawned.join or spawned.held or spawned.start_at else "queued"
