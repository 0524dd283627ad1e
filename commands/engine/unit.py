"""A unit of work: one command or timer, with its reactions. All of it is kept, or none."""

import hashlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, TypeVar

import orjson

from tasktrail.commands.engine.checks import Check, NeedsChecks, Verdicts
from tasktrail.commands.engine.index.index import Index
from tasktrail.commands.engine.settings import Settings
from tasktrail.commands.engine.state import State
from tasktrail.domain import limits
from tasktrail.domain.access import access, quotas
from tasktrail.domain.access.callers import Caller
from tasktrail.domain.jobs import events as e
from tasktrail.domain.jobs import handlers
from tasktrail.domain.jobs.downtime import Downtime
from tasktrail.domain.jobs.job import Job, stream
from tasktrail.domain.log import chain, parking
from tasktrail.domain.log.events import Blob, Body, Event
from tasktrail.domain.log.reader import Log
from tasktrail.domain.log.restrictions import Restriction
from tasktrail.domain.tasks.task import Task
from tasktrail.domain.trees.inputs import Inputs
from tasktrail.domain.trees.tree import Tree
from tasktrail.domain.wire import schemas
from tasktrail.domain.wire.errors import TasktrailError
from tasktrail.domain.wire.values import compact_json

_INLINE_CHECK_BUDGET = 5_000_000
_NO_EFFECT_ON_INDEX = frozenset(
    {e.StepCompleted, e.StepAttemptFailed, e.ChildSpawned, e.Signalled, e.TimeRecorded, e.Kept}
)


@dataclass(slots=True)
class World:
    """What every unit of a batch works on."""

    log: Log
    log_id: str
    entropy: Callable[[int], bytes]
    state: State
    index: Index
    head: Event
    downtime: Downtime
    settings: Settings
    now: int = 0
    staged_bytes: int = 0
    blobs: dict[str, bytes] = field(default_factory=dict)

    @property
    def position(self) -> int:
        """Of the newest event, staged or committed."""
        return self.head.position + len(self.state.staged)

    @property
    def access(self) -> access.Access:
        found = self.state.live.get(access.STREAM)
        return found if isinstance(found, access.Access) else access.Access()


@dataclass(slots=True)
class Unit:
    world: World
    principal: str
    command: str
    command_id: str | None = None
    verdicts: Verdicts = field(default_factory=dict)
    time_is_up: bool = False
    cause: int | None = None
    acting: Job | None = None
    """The job that has sent the command being decided, which then acts for that job's owner."""
    traceparent: str | None = None
    """For every job that the unit spawns, in its reactions too."""
    blobs: dict[str, bytes] = field(default_factory=dict)

    @property
    def now(self) -> int:
        return self.world.now

    @property
    def index(self) -> Index:
        return self.world.index

    @property
    def caller(self) -> Caller:
        if self.acting:
            return self.world.access.acting_for(self.acting.owner)
        return self.world.access.caller(self.principal)

    def acting_for(self, job: Job) -> Caller:
        """The rights of a job's code."""
        return self.world.access.acting_for(job.owner, job.restriction)

    def new_id(self) -> str:
        return self.world.entropy(16).hex()

    # Reading

    def job(self, job_id: str) -> Job | None:
        found = self.world.state.find(stream(job_id))
        return found if isinstance(found, Job) else None

    def known_job(self, job_id: str) -> Job:
        """A job that the index or another job refers to."""
        job = self.job(job_id)
        assert job, f"job {job_id} is referred to, but is not in the log"
        return job

    def load_jobs(self, job_ids: Iterable[str]) -> None:
        self.world.state.load(map(stream, job_ids))

    def handler(self, name: str) -> handlers.Handler | None:
        found = self.world.state.live.get(handlers.stream(name))
        return found if isinstance(found, handlers.Handler) else None

    def recall(self, job: Job, version: int) -> Event:
        return self.world.state.recall(job.stream, version)

    def stored_json(self, inline: Any, blob: Blob | None) -> bytes:
        """The JSON of a value that an event holds or names."""
        return compact_json(inline) if blob is None else self._blob(blob.digest)

    def _blob(self, digest: str) -> bytes:
        world = self.world
        found = self.blobs.get(digest) or world.blobs.get(digest) or world.log.blob(digest)
        assert found is not None, f"blob {digest} is missing"
        return found

    @property
    def inputs(self) -> Inputs:
        return Inputs(lambda stream: self.world.state.recall(stream, 1), self._blob)

    # Checking

    def violations(self, checks: Iterable[Check]) -> list[TasktrailError | None]:
        """The verdict on each check. Call it before emitting anything: it may start over."""
        checks = list(checks)
        if len(checks) == 1 and not self.verdicts:
            # As for most commands, which have just their handler's schema to meet.
            cost = schemas.cost(checks[0].schema, checks[0].value)
            if cost is not None and cost <= _INLINE_CHECK_BUDGET:
                return [schemas.violation(*checks[0])]
        budget = _INLINE_CHECK_BUDGET
        costly = []
        for check in dict.fromkeys(checks):
            if check in self.verdicts:
                continue
            cost = schemas.cost(check.schema, check.value)
            if cost is None or cost > budget:
                costly.append(check)
            else:
                budget -= cost
                self.verdicts[check] = schemas.violation(*check)
        if costly:
            raise NeedsChecks(costly)
        return [self.verdicts[check] for check in checks]

    def require(self, checks: Iterable[Check]) -> None:
        for violation in self.violations(checks):
            if violation:
                raise violation

    # Writing

    @contextmanager
    def because(self, cause: Event) -> Iterator[None]:
        outer, self.cause = self.cause, cause.position
        try:
            yield
        finally:
            self.cause = outer

    def keep(self, value: Any) -> tuple[Any, Blob | None]:
        """A value as its event will hold it: itself, or the name of a blob."""
        if not isinstance(value, str | list | dict):
            return value, None
        text = orjson.dumps(value)
        if len(text) <= limits.INLINE_VALUE_BYTES:
            return value, None
        digest = hashlib.sha256(text).hexdigest()
        self.blobs[digest] = text
        return None, Blob(digest=digest, size=len(text))

    def emit(
        self,
        stream: str,
        body: Body,
        owner: str | None = None,
        tags: Mapping[str, str] | None = None,
        cause: Event | None = None,
        restriction: Restriction | None = None,
    ) -> Event:
        world = self.world
        state = world.state
        event = Event(
            world.position + 1,
            stream,
            state.version(stream) + 1,
            body,
            world.now,
            self.principal,
            self.command,
            self.command_id,
            cause.position if cause else self.cause,
            owner,
            tags or {},
            restriction,
        )
        event.state = chain.encode(event, world.entropy(chain.SALT_BYTES))
        aggregate = state.stage(event)
        world.staged_bytes += len(event.state)
        if isinstance(aggregate, Job):
            if type(body) is e.WaitStarted:
                world.index.track_wait(aggregate, event.version)
            elif type(body) is e.WaitResolved:
                world.index.track_wait(aggregate, body.asked_version)
            elif type(body) not in _NO_EFFECT_ON_INDEX:
                world.index.track(aggregate)
        elif isinstance(aggregate, Tree):
            world.index.track_tree(aggregate, body.__dict__.get("node_id"))
        elif isinstance(aggregate, Task):
            world.index.track_task(aggregate)
        elif isinstance(aggregate, handlers.Handler):
            world.index.track_handler(aggregate)
        elif isinstance(aggregate, quotas.Quota):
            world.index.track_quota(aggregate)
        elif isinstance(aggregate, parking.Parking):
            world.index.track_parked(aggregate)
        return event

    def record(self, job: Job, body: Body, cause: Event | None = None) -> Event:
        return self.emit(job.stream, body, job.owner, job.tags, cause, job.restriction)

    def record_beside(self, job: Job, stream: str, body: Body) -> Event:
        """An event that belongs to the job, in a stream of its own."""
        return self.emit(stream, body, job.owner, job.tags, restriction=job.restriction)


T = TypeVar("T")
Work = Callable[[Unit], T]
