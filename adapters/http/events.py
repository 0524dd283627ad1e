"""`GET /v1/<namespace>/events`: the query `audit.log` as a stream of server-sent events."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Any

import orjson
from starlette.requests import Request

from tasktrail.adapters.http.authentication import Bearer
from tasktrail.domain import limits
from tasktrail.domain.wire.errors import TasktrailError, shorten

FILTERS = ("job_id", "tree_id", "task_id", "run_key", "by")
_GATHER_S = 0.1
_KEEP_ALIVE_S = 15


def query_of(request: Request, position: int) -> dict[str, Any]:
    query: dict[str, Any] = {"after": position}
    resumed = [("after", one) for one in request.headers.getlist("last-event-id")]
    for name, text in [*request.query_params.multi_items(), *resumed]:
        if name in FILTERS:
            query[name] = text
        elif name == "type":
            query.setdefault("type", []).append(text)
        elif name == "tag" and "=" in text:
            tag, _, value = text.partition("=")
            query.setdefault("tags", {})[tag] = value
        elif name == "after" and text.isascii() and text.isdigit() and len(text) <= 18:
            query["after"] = int(text)
        elif name == "latest" and text in ("true", "false"):
            query["newest_first"] = text == "true"
        else:
            message = (
                f"cannot use {shorten(name)}={shorten(text)!r}; there are {', '.join(FILTERS)}, "
                "type, tag=NAME=VALUE, after=POSITION and latest=true"
            )
            raise TasktrailError("invalid", message, shorten(name))
    return query | {"limit": 1 if query.get("newest_first") else limits.PAGE_ITEMS}


async def read(bearer: Bearer, query: dict[str, Any]) -> dict[str, Any]:
    reply: dict[str, Any] = orjson.loads(await bearer.ask("query.audit.log", orjson.dumps(query)))
    if error := reply.get("error"):
        raise TasktrailError.from_wire(error)
    return reply


async def stream(
    bearer: Bearer, query: dict[str, Any], reply: dict[str, Any]
) -> AsyncIterator[bytes]:
    """Send the events of `reply`, and then all later ones. It reads only as fast as its client."""
    server, after = bearer.server, query["after"]
    # An id with no data is not an event. It gives a client a place to resume from before the first.
    yield b"id: %d\n\n" % after
    try:
        while True:
            items = reply["result"]["items"]
            for one in items:
                yield b"id: %d\ndata: %b\n\n" % (one["position"], orjson.dumps(one))
            if reply["result"]["next"] and not query.get("newest_first"):
                after = items[-1]["position"]
            else:
                after = max(after, reply["position"])
                yield b": up to date\n\n"
                with suppress(TimeoutError):
                    await asyncio.wait_for(server.wait_for_event_after(after), _KEEP_ALIVE_S)
                await asyncio.sleep(_GATHER_S)
            reply = await read(bearer, query | {"after": after})
    except TasktrailError as error:
        yield b"event: error\ndata: %b\n\n" % orjson.dumps({"error": error.to_wire()})
