"""The handler registry: one stream for each handler name."""

from dataclasses import dataclass, field
from enum import Enum
from typing import Annotated, Any

from pydantic import AfterValidator

from tasktrail.domain import limits
from tasktrail.domain.jobs.rates import RateLimit
from tasktrail.domain.jobs.retry import Retry
from tasktrail.domain.log.events import Body, Event, unchanged
from tasktrail.domain.wire.messages import Name
from tasktrail.domain.wire.values import BadValue


class JobKind(Enum):
    """What a job is for. The value is the prefix of its handler's name, which the log stores."""

    ORDINARY = ""
    """It runs a handler that a user has declared with `@app.job`."""
    TOOL = "tool:"
    """It runs a tool, for a node of a tree or for another job. Only the engine spawns it."""
    SUPERVISOR = "offline:"
    """It supervises the subprocess of an offline run. Only the engine spawns it."""

    @property
    def prefix(self) -> str:
        return self.value


_KINDS = {kind.prefix: kind for kind in JobKind}


def kind_of(handler: str) -> JobKind:
    return _KINDS.get(handler[: handler.find(":") + 1], JobKind.ORDINARY)


def stream(name: str) -> str:
    return f"handler/{name}"


def client_of(name: str) -> str | None:
    """If the handler is a client's own tool, return that client. Offering one needs no role."""
    return (name.partition("@")[2] or None) if kind_of(name) is JobKind.TOOL else None


def _unreserved(name: str) -> str:
    if kind_of(name) is JobKind.TOOL:
        raise BadValue(f"must not begin with {JobKind.TOOL.prefix!r}; a tool is called from a tree")
    return name


def _spawnable(name: str) -> str:
    if kind_of(name) is JobKind.SUPERVISOR:
        raise BadValue(
            f"must not begin with {JobKind.SUPERVISOR.prefix!r}, which is for the engine's own jobs"
        )
    return name


def pin(name: str, version: str) -> str:
    """Return a key that stands for one version of one handler."""
    return f"{name}\0{version}"


def in_lane(name: str, lane: str | None) -> str:
    """Return the name of the handler's queue in this lane."""
    return f"{name}\0{lane}" if lane else name


HandlerName = Annotated[Name, AfterValidator(_unreserved)]
SpawnableName = Annotated[HandlerName, AfterValidator(_spawnable)]


class HandlerRegistered(Body, event="handler.registered"):
    upcasters = (unchanged,)  # Version 2 adds `rate_limit`.

    version: str
    description: str | None = None
    input_schema: Any = None
    output_schema: Any = None
    retry: Retry | None = None
    timeout_s: float | None = None
    callers: list[str] | None = None
    concurrency: int | None = None
    rate_limit: RateLimit | None = None
    render_options: dict[str, bool] | None = None
    worker_id: str | None = None
    """If the handler is a client's own tool, the connection that offers it."""


class HandlerWithdrawn(Body, event="handler.withdrawn"):
    """One of a client's connections stopped offering the handler. `last` means that all have."""

    worker_id: str
    last: bool


class HandlerRolledBack(Body, event="handler.rolled_back"):
    """An earlier version is the current one again, so new spawns are checked against it."""

    registration: HandlerRegistered


def takes_over(name: str, is_known: bool) -> bool:
    """Whether a registration makes its version the current one.

    A version that is already known does not, or an old worker that restarts would bring back its
    old schema and callers. A client's own tools affect nobody else, so their latest registration
    always wins.
    """
    return not is_known or client_of(name) is not None


@dataclass(slots=True)
class Handler:
    version: int = 0
    name: str = ""
    versions: dict[str, int] = field(default_factory=dict)
    """For each version of the handler, the version of the event that has registered it."""
    current: HandlerRegistered = field(default_factory=lambda: HandlerRegistered(version=""))
    """The newest version, or the one rolled back to. Spawns are checked against it."""
    size: int = 0
    """The bytes of the last registration."""
    connections: list[str] = field(default_factory=list)

    @property
    def live(self) -> bool:
        return bool(self.connections if client_of(self.name) else self.versions)

    def apply(self, event: Event) -> None:
        self.version, self.name = event.version, event.subject
        match body := event.body:
            case HandlerRegistered():
                is_current = body.version == self.current.version
                if is_current or takes_over(self.name, body.version in self.versions):
                    self.current = body
                self.versions[body.version], self.size = event.version, len(event.state)
                if body.worker_id and len(self.versions) > limits.CLIENT_TOOL_VERSIONS:
                    del self.versions[min(self.versions, key=self.versions.__getitem__)]
                if body.worker_id and body.worker_id not in self.connections:
                    self.connections.append(body.worker_id)
            case HandlerRolledBack():
                self.current = body.registration
            case HandlerWithdrawn():
                self.connections.remove(body.worker_id)
