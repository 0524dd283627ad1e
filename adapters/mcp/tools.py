"""The tools: one for each featured query and allowed command, and three that reach the rest."""

from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from difflib import get_close_matches
from functools import partial
from typing import Any

from pydantic import Field

from tasktrail.adapters.client.connection import Fields
from tasktrail.adapters.mcp import results, schemas
from tasktrail.adapters.mcp.routes import Routes
from tasktrail.adapters.sdk.client import Client
from tasktrail.domain.access.endpoints import Endpoint
from tasktrail.domain.wire.errors import TasktrailError, shorten
from tasktrail.domain.wire.messages import Count, Message, parse

Connect = Callable[[], AbstractAsyncContextManager[Client]]


class _Describe(Message):
    """Get the description and the fields of a query, to ask it with the tool `query`."""

    name: str


class _Ask(Message):
    """Ask any query by its name. `describe_query` gives its fields."""

    name: str
    fields: dict[str, Any] = Field(default={})


class _Read(_Ask):
    """Read a value that a query's result has cut short, or gives only as `NAME_blob`.

    Give the query's name, such as job.get, and its fields. `path` leads to the value, as in
    ["output"] or ["items", "0", "input"]. The text comes in parts; go on from `next_offset`.
    """

    path: list[str | int]
    offset: Count = 0


@dataclass(frozen=True)
class Tool:
    description: str
    schema: schemas.Schema
    run: Callable[[Fields], Awaitable[Fields]]
    is_read_only: bool = True


def tool_name(route_name: str) -> str:
    """Most providers of models allow no dot in a tool's name."""
    return route_name.replace(".", "_")


class Toolbox:
    def __init__(self, routes: Routes, connect: Connect) -> None:
        """Each call connects by itself, so the assistant may start before the server does."""
        self._queries = routes.queries
        self._connect = connect
        self.tools = {
            tool_name(name): _tool_for(endpoint, partial(self._ask, endpoint))
            for name, endpoint in routes.featured.items()
        }
        others = ", ".join(name for name in routes.queries if name not in routes.featured)
        listing = f" These have no tool of their own: {others}." if others else ""
        self.tools |= {
            "query": _general(_Ask, self._ask_by_name, listing),
            "describe_query": _general(_Describe, self._describe),
            "read_value": _general(_Read, self._read),
        }
        self.tools |= {
            tool_name(name): _tool_for(endpoint, partial(self._send, endpoint), is_read_only=False)
            for name, endpoint in routes.commands.items()
        }

    async def call(self, name: str, arguments: Fields) -> Fields:
        if name not in self.tools:
            message = (
                f"there is no tool {shorten(name)!r}; a command is a tool only if "
                "`tasktrail mcp` was started with --allow for it"
            )
            raise TasktrailError("invalid", message, reason="unknown_name")
        return await self.tools[name].run(arguments)

    def _query_named(self, name: str) -> Endpoint:
        for endpoint in self._queries.values():
            if name in (endpoint.name, tool_name(endpoint.name)):
                return endpoint
        close = get_close_matches(shorten(name), self._queries, n=1)
        advice = f"; did you mean {close[0]}?" if close else ""
        message = f"there is no query {shorten(name)!r}{advice}"
        raise TasktrailError("invalid", message, "name", "unknown_name")

    async def _describe(self, arguments: Fields) -> Fields:
        endpoint = self._query_named(parse(_Describe, arguments).name)
        return {
            "name": endpoint.name,
            "description": schemas.description_of(endpoint),
            "fields": schemas.fields_of(endpoint),
        }

    async def _ask_by_name(self, arguments: Fields) -> Fields:
        asked = parse(_Ask, arguments)
        return await self._ask(self._query_named(asked.name), asked.fields)

    async def _ask(self, endpoint: Endpoint, arguments: Fields) -> Fields:
        fields = _fields(endpoint, arguments)
        async with self._connect() as client:
            result = results.tidied(await client.query(endpoint.name, **fields))
            # A shorter page has a cursor for the rest, which a page that was cut would skip.
            while schemas.has_pages(endpoint) and not results.fits(result):
                fields["limit"] = min(fields["limit"], len(result.get("items", ()))) // 2
                if not fields["limit"]:
                    break
                result = results.tidied(await client.query(endpoint.name, **fields))
        return results.shortened(result)

    async def _read(self, arguments: Fields) -> Fields:
        asked = parse(_Read, arguments)
        endpoint = self._query_named(asked.name)
        fields = _fields(endpoint, asked.fields)
        async with self._connect() as client:
            result = results.tidied(await client.query(endpoint.name, **fields))
            value = await results.value_at(result, asked.path, client._connection.download)
        return results.window(value, asked.offset)

    async def _send(self, endpoint: Endpoint, arguments: Fields) -> Fields:
        _refuse_hidden(endpoint, arguments)
        async with self._connect() as client:
            result = await client.command(endpoint.name, **arguments)
        return results.shortened(results.tidied(result))


def _tool_for(
    endpoint: Endpoint, run: Callable[[Fields], Awaitable[Fields]], *, is_read_only: bool = True
) -> Tool:
    return Tool(schemas.description_of(endpoint), schemas.fields_of(endpoint), run, is_read_only)


def _general(
    message: type[Message], run: Callable[[Fields], Awaitable[Fields]], more: str = ""
) -> Tool:
    return Tool(schemas.summary_of(message) + more, schemas.schema_of(message), run)


def _fields(endpoint: Endpoint, arguments: Fields) -> Fields:
    _refuse_hidden(endpoint, arguments)
    fields = dict(arguments)
    if schemas.has_pages(endpoint) and fields.get("limit") is None:
        fields["limit"] = schemas.PAGE_ITEMS
    return fields


def _refuse_hidden(endpoint: Endpoint, arguments: Fields) -> None:
    if hidden := schemas.hidden_fields(endpoint) & arguments.keys():
        raise TasktrailError("invalid", f"unknown field {min(hidden)!r}", min(hidden))
