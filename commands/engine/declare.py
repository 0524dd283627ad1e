"""Declaring a command, or a query that is answered from the writer's memory.

    @declare.command("job.pause", who=JOB_OWNER, returns=Done)
    def pause(unit: Unit, command: Pause, job: Job) -> Reply: ...

The message is the annotation of `command`. If `who` is a `Guard`, the handler gets the object
that the guard has found as its third argument.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Generic, TypedDict, TypeVar, Unpack

from pydantic import BaseModel

from tasktrail.commands.engine.requests import Answer, Decision, Prefetch, no_streams
from tasktrail.commands.engine.unit import Unit
from tasktrail.domain.access import endpoints
from tasktrail.domain.access.who import Who

Found = TypeVar("Found")
Handler = TypeVar("Handler", bound=Callable[..., Answer])


@dataclass(frozen=True, kw_only=True)
class Guard(Who, Generic[Found]):
    """Finds what a message is about, and refuses a sender who may not act on it."""

    find: Callable[[Unit, Any], Found]
    prefetch: Prefetch = no_streams


class Options(TypedDict, total=False):
    """These are explained on `Decision`."""

    prefetch: Prefetch
    may_hold: bool
    open_to_jobs: bool


def command(
    name: str, *, who: Who, returns: type[BaseModel], **options: Unpack[Options]
) -> Callable[[Handler], Handler]:
    return _declare("command", name, who, returns, options)


def query(
    name: str, *, who: Who, returns: type[BaseModel], **options: Unpack[Options]
) -> Callable[[Handler], Handler]:
    return _declare("query", name, who, returns, options)


def _declare(
    kind: endpoints.Kind, name: str, who: Who, returns: type[BaseModel], options: Options
) -> Callable[[Handler], Handler]:
    if isinstance(who, Guard):
        options.setdefault("prefetch", who.prefetch)

    def add(handler: Handler) -> Handler:
        message, guarded = endpoints.message_of(handler), _guarded(name, who, handler)
        endpoints.add(kind, Decision(name, message, returns, guarded, who=who, **options))
        return handler

    return add


def _guarded(name: str, who: Who, handler: Callable[..., Answer]) -> Callable[[Unit, Any], Answer]:
    role, find = who.role, who.find if isinstance(who, Guard) else None

    def decide(unit: Unit, message: Any) -> Answer:
        if role:
            unit.caller.require(role, name)
        return handler(unit, message, find(unit, message)) if find else handler(unit, message)

    return decide
