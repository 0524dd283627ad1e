"""Declaring a command or a query that the server answers itself, on its event loop.

@declare.query("server.status", who=ANYONE, returns=ServerStatus)
async def server_status(server: Runtime, caller: Caller, query: GetServerStatus) -> Reply: ...
"""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, TypeVar

from pydantic import BaseModel

from tasktrail.adapters.server.runtime import Runtime
from tasktrail.adapters.store.database import Store
from tasktrail.commands.engine.requests import Reply
from tasktrail.domain.access import endpoints
from tasktrail.domain.access.callers import Caller
from tasktrail.domain.access.who import Who

Serve = Callable[[Runtime, Caller, Any], Awaitable[Reply]]
FromStore = Callable[[Store, Caller, Any], tuple[Reply, int]]
Handler = TypeVar("Handler", bound=Serve)


@dataclass(frozen=True)
class Service(endpoints.Endpoint):
    handler: Serve
    from_store: FromStore | None = None
    """Gives the answer and its position when there is no server, as with `--db`."""
    needs_transport: bool = True
    """If false, `--db` can start a server for this one command."""


def command(
    name: str,
    *,
    who: Who,
    returns: type[BaseModel],
    from_store: FromStore | None = None,
    needs_transport: bool = True,
) -> Callable[[Handler], Handler]:
    return _declare("command", name, who, returns, from_store, needs_transport)


def query(
    name: str, *, who: Who, returns: type[BaseModel], from_store: FromStore | None = None
) -> Callable[[Handler], Handler]:
    return _declare("query", name, who, returns, from_store)


def _declare(
    kind: endpoints.Kind,
    name: str,
    who: Who,
    returns: type[BaseModel],
    from_store: FromStore | None,
    needs_transport: bool = True,
) -> Callable[[Handler], Handler]:
    def add(handler: Handler) -> Handler:
        message = endpoints.message_of(handler)
        endpoints.add(
            kind, Service(name, message, returns, handler, from_store, needs_transport, who=who)
        )
        return handler

    return add
