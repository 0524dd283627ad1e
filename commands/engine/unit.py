"""A unit of work: one command or timer, with its reactions. All of it is kept, or none."""

import hashlib
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, MutableMapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, TypeVar

import orjson

from tasktrail.commands.engine.checks import Check, NeedsChecks, Verdicts
from tasktrail.commands.engine.index.index import Index
from tasktrail.commands.engine.settings import Settings
from tasktrail.commands.engine.slices import Again, Preparation, Steps
from tasktrail.commands.engine.world import World
from tasktrail.domain import limits
from tasktrail.domain.access.access import Access
from tasktrail.domain.access.callers import Caller
from tasktrail.domain.jobs import handlers
from tasktrail.domain.jobs.job import Job, stream
from tasktrail.domain.log import chain, forgetting
from tasktrail.domain.log.events import Aggregate, Blob, Body, Event
from tasktrail.domain.log.reader import Ref
from tasktrail.domain.log.restrictions import Restriction
from tasktrail.domain.trees.inputs import ToolInputReader
from tasktrail.domain.usage.lineage import Lineage
from tasktrail.domain.wire import schemas
from tasktrail.domain.wire.errors import TasktrailError
from tasktrail.domain.wire.values import compact_json

_INLINE_CHECK_BUDGET = 5_000_000
A = TypeVar("A", bound=Aggregate)
T = TypeVar("T")


@dataclass(slots=True)
class Unit:
    """All that a handler has: who is asking, the state to decide on, and a way to record events.

    Reads see the events that this unit, and earlier ones of its batch, have recorded.
    """

    _world: World
    principal: str
    command: str
    command_id: str | None = None
    verdicts: Verdicts = field(default_factory=dict)
    time_is_up: bool = False
    cause: int | None = None
    acting: Job | None = None
    """Set while a command from inside a job is decided. `caller` is then the job's owner."""
    traceparent: str | None = None
    """The trace context to give every job that this unit spawns, including in its reactions."""
    blobs: dict[str, bytes] = field(default_factory=dict)
    follow_up: Callable[["Unit"], None] | None = None
    """A handler can set this. It is called once all reactions have run, and may set it again."""
    preparation: Preparation | None = None
    awaited: tuple[str, ...] = ()
    """The chores that must end before the reply is sent."""
    amend_reply: Callable[["Unit"], dict[str, Any]] | None = None
    """Gives the fields of the reply that are known only once those chores have ended."""
    is_indivisible: bool = False
    """If set, the unit leaves nothing to a chore, however much it has to do."""

    @property
    def now(self) -> int:
        return self._world.now

    @property
    def position(self) -> int:
        """The position of the newest event."""
        return self._world.position

    @property
    def log_id(self) -> str:
        return self._world.log_id

    @property
    def settings(self) -> Settings:
        return self._world.settings

    @property
    def index(self) -> Index:
        return self._world.index

    @property
    def lineages(self) -> MutableMapping[str, Lineage]:
        """A cache by job id. A job's lineage never changes, and can take long to find."""
        return self._world.lineages

    def uptime_since(self, then: int) -> int:
        """The time since `then`, not counting time when the server was down or stalled."""
        return self._world.downtime.served(then, self.now)

    def new_id(self) -> str:
        return self._world.entropy(16).hex()

    # Rights

    @property
    def access(self) -> Access:
        return self._world.access

    @property
    def caller(self) -> Caller:
        if self.acting:
            return self.rights_of(self.acting.owner)
        return self._world.access.caller(self.principal)

    def rights_of(self, owner: str, restriction: Restriction | None = None) -> Caller:
        """The rights of work that is done for this owner. They never include the owner's roles."""
        return self._world.access.acting_for(owner, restriction)

    def acting_for(self, job: Job) -> Caller:
        """The rights of a job's code."""
        return self.rights_of(job.owner, job.restriction)

    # Reading

    def find(self, stream: str, kind: type[A]) -> A | None:
        """The aggregate of a stream. One that is not in memory is read from the log."""
        found = self._world.state.find(stream)
        return found if isinstance(found, kind) else None

    def find_live(self, stream: str | None, kind: type[A]) -> A | None:
        """The aggregate of a stream, if it has work under way."""
        found = self._world.state.find_live(stream) if stream else None
        return found if isinstance(found, kind) else None

    def exists(self, stream: str) -> bool:
        return self._world.state.find(stream) is not None

    def is_live(self, stream: str) -> bool:
        return stream in self._world.state.live

    def listing_of(self, stream: str) -> Event | None:
        """The `data.forgotten` that took this stream, if it is forgotten."""
        state = self._world.state
        return None if not self.has_forgotten or state.find(stream) else state.forgotten.get(stream)

    @property
    def has_forgotten(self) -> bool:
        return self._world.log.has_forgotten

    def absent(self, stream: str) -> Exception:
        """The error for a stream that another one refers to, and that has no events."""
        if listing := self.listing_of(stream):
            return forgetting.was_forgotten(stream.replace("/", " ", 1), listing)
        return AssertionError(f"{stream} is referred to, but is not in the log")

    def events_after(self, position: int) -> Iterator[Event]:
        """Every later event, whether committed or staged."""
        head = self._world.head.position
        while position < head:
            events = self._world.log.commits(position, head)
            yield from events
            position = events[-1].position
        yield from self._world.state.staged[position - head :]

    def events_of(self, stream: str) -> list[Event]:
        """All events of a short stream, which may have gaps."""
        found = self._world.state.find(stream)
        refs = [(stream, version + 1) for version in range(found.version if found else 0)]
        return self._world.state.events(refs)

    def event(self, stream: str, version: int) -> Event:
        return self._world.state.event(stream, version)

    def load(self, streams: Iterable[str]) -> None:
        """Fetch in one round trip the aggregates that `find` is about to be asked for."""
        self._world.state.load(streams)

    def load_events(self, refs: Iterable[Ref]) -> None:
        """Fetch in one round trip the events that `event` is about to be asked for."""
        self._world.state.load_events(refs)

    # Shortcuts for jobs, since nearly every handler deals with them.

    def job(self, job_id: str) -> Job | None:
        found = self._world.state.find(stream(job_id))
        return found if isinstance(found, Job) else None

    def known_job(self, job_id: str) -> Job:
        """A job that the index or another job refers to."""
        job = self.job(job_id)
        if job is None:
            raise self.absent(stream(job_id))
        return job

    def load_jobs(self, job_ids: Iterable[str]) -> None:
        self.load(map(stream, job_ids))

    def handler(self, name: str) -> handlers.Handler | None:
        return self.find_live(handlers.stream(name), handlers.Handler)

    @property
    def handlers_stamp(self) -> tuple[str, int]:
        """It changes whenever a handler does, and no other writer has had it."""
        return self._world.first_seal, self._world.handler_changes

    def registration(self, handler: handlers.Handler, version: str) -> handlers.HandlerRegistered:
        """Only the current one is in memory. It stands in for one that a client has outgrown."""
        if version == handler.current.version or version not in handler.versions:
            return handler.current
        event = self.event(handlers.stream(handler.name), handler.versions[version])
        return event.body_as(handlers.HandlerRegistered)

    def job_event(self, job: Job, version: int) -> Event:
        return self._world.state.event(job.stream, version)

    def stored_json(self, inline: Any, blob: Blob | None) -> bytes:
        """The JSON of a value that an event holds or names."""
        return compact_json(inline) if blob is None else self._blob(blob.digest)

    def _blob(self, digest: str) -> bytes:
        world = self._world
        found = self.blobs.get(digest) or world.blobs.get(digest) or world.log.blob(digest)
        assert found is not None, f"blob {digest} is missing"
        return found

    @property
    def inputs(self) -> ToolInputReader:
        return ToolInputReader(lambda stream: self.event(stream, 1), self._blob)

    # Checking

    def violations(self, checks: Iterable[Check]) -> list[TasktrailError | None]:
        """The error of each check, or None where it passes.

        Call this before emitting any event. It may raise `NeedsChecks`, which discards the unit.
        """
        checks = list(checks)
        if len(checks) == 1 and not self.verdicts:
            # A fast path: most commands have only one check, against their handler's schema.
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

    def prepared(self, steps: Callable[[], Steps[T]]) -> T:
        """The result of `steps`. Until there is one, this takes a step and raises `Again`.

        Call it before emitting any event, and at most once in a handler.
        """
        if self.preparation is None or self.preparation.world is not self._world:
            self.preparation = Preparation(self._world, steps())
        preparation = self.preparation
        if not (preparation.result or preparation.checks):
            try:
                preparation.checks = next(preparation.steps)
            except StopIteration as end:
                preparation.result.append(end.value)
        if preparation.result:
            result: T = preparation.result[0]
            return result
        self.require(preparation.checks)
        preparation.checks = ()
        self.verdicts.clear()
        raise Again

    # Writing

    def on_behalf_of(self, principal: str, command: str, cause: int | None) -> "Unit":
        """A way to record, within this unit, events that an earlier command has decided on."""
        return Unit(self._world, principal, command, cause=cause)

    @contextmanager
    def because(self, cause: Event) -> Iterator[None]:
        """Record the events inside the block as caused by this event."""
        outer, self.cause = self.cause, cause.position
        try:
            yield
        finally:
            self.cause = outer

    def inline_or_blob(self, value: Any) -> tuple[Any, Blob | None]:
        """Returns `(value, None)` if the value is small, or else stores it as `(None, blob)`."""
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
        world = self._world
        state = world.state
        if state.forgotten and (listing := state.forgotten.get(stream)):
            raise forgetting.cannot_begin_again(stream, listing)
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
        world.handler_changes += type(aggregate) is handlers.Handler
        world.index.follow(aggregate, event)
        return event

    def end_batch_and_evict(self, streams: Collection[str]) -> None:
        """For an erasure, as its last step: these streams lose events once the batch commits."""
        self._world.forgetting = streams

    def request_checkpoint(self) -> None:
        self._world.wants_checkpoint = True

    def record(self, job: Job, body: Body, cause: Event | None = None) -> Event:
        """Emit an event in the job's stream, with the job's owner, tags and readers."""
        return self.emit(job.stream, body, job.owner, job.tags, cause, job.restriction)

    def record_in_stream(self, job: Job, stream: str, body: Body) -> Event:
        """Emit an event in another stream, with the job's owner, tags and readers."""
        return self.emit(stream, body, job.owner, job.tags, restriction=job.restriction)


Work = Callable[[Unit], T]
