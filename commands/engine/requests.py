"""What goes into the writer, and what comes out."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from tasktrail.commands.engine.checks import NeedsChecks, Verdicts
from tasktrail.commands.engine.slices import Preparation
from tasktrail.commands.engine.unit import Unit
from tasktrail.domain.access.endpoints import Endpoint
from tasktrail.domain.log.events import Event
from tasktrail.domain.wire.errors import TasktrailError

Reply = dict[str, Any]


class Hold(NamedTuple):
    """A handler returns this to wait. It is called again when `stream` ends or time is up."""

    stream: str


class Poll:
    """A handler returns this to make a worker wait until there are jobs for it."""


Answer = Reply | Hold | Poll
Prefetch = Callable[[str, str, Any], Iterable[str]]
"""Given the log's id, the sender and the message, lists the streams that a handler may need."""


def no_streams(log_id: str, principal: str, message: Any) -> Iterable[str]:
    return ()


@dataclass(frozen=True)
class Decision(Endpoint):
    """A command or query that the writer answers."""

    handler: Callable[[Unit, Any], Answer]
    prefetch: Prefetch = no_streams
    """Only for speed: a batch loads the streams of all its requests in one round trip."""
    may_hold: bool = False
    """Whether the answer can be `Hold` or `Poll`. The message then has a `timeout_s`."""
    open_to_jobs: bool = False
    """Whether code inside a job may send it too, through `lease.command`."""


@dataclass(slots=True, eq=False)
class Request:
    decision: Decision
    principal: str
    message: Any
    command_id: str | None = None
    verdicts: Verdicts = field(default_factory=dict)
    time_is_up: bool = False
    """When a held request times out, the server sets this and submits the request again."""
    answered: bool = False
    held_on: str | None = None
    preparation: Preparation | None = None


class Outcome(NamedTuple):
    request: Request
    answer: Reply | TasktrailError | NeedsChecks
    position: int


class Commit(NamedTuple):
    """A batch that has been stored. `events` ends with the seal, or is empty."""

    events: list[Event]
    outcomes: list[Outcome]
    accepted: Sequence[Request] = ()
    """Their replies wait for a chore. The writer has no more use for their messages."""
