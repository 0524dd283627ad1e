"""Answering `nats micro ls`, `info` and `stats`.

We do not use `nats.micro`, because it puts endpoints in a queue group. A server that has frozen and
been replaced would stay in that group, and swallow its share of the requests.
"""

import secrets
from importlib.metadata import version
from typing import Any

import orjson
from nats.aio.client import Client
from nats.aio.msg import Msg

from tasktrail.adapters.nats import subjects
from tasktrail.adapters.server.server import Server
from tasktrail.domain.wire import times

_NAME = "tasktrail"


async def answer_discovery(server: Server, client: Client) -> None:
    """Subscribe to the subjects of NATS's service discovery, until the client is closed."""
    namespace = server.store.namespace
    started = times.rfc3339(server.clock())
    service_id = secrets.token_hex(11)
    metadata = {"namespace": namespace}
    service = {"name": _NAME, "id": service_id, "version": version(_NAME), "metadata": metadata}
    endpoint = {
        "name": "requests",
        "subject": subjects.request(namespace),
        "queue_group": "",
        "metadata": metadata,
    }

    async def answer(message: Msg) -> None:
        if not (server.is_reachable and message.reply.startswith("_INBOX")):
            return
        verb = message.subject.split(".")[1]
        reply: dict[str, Any] = {"type": f"io.nats.micro.v1.{verb.lower()}_response", **service}
        if verb == "INFO":
            reply |= {"description": "Durable jobs, trees and tasks", "endpoints": [endpoint]}
        elif verb == "STATS":
            reply |= {"started": started, "endpoints": [endpoint | _statistics(server)]}
        await client.publish(message.reply, orjson.dumps(reply))

    for verb in ("PING", "INFO", "STATS"):
        # A caller may ask all services, all that have our name, or this one.
        for suffix in ("", f".{_NAME}", f".{_NAME}.{service_id}"):
            await client.subscribe(f"$SRV.{verb}{suffix}", cb=answer)


def _statistics(server: Server) -> dict[str, Any]:
    requests = server.counters.requests.total()
    busy_ns = round(server.busy_s * 1e9)
    return {
        "num_requests": requests,
        "num_errors": server.counters.errors.total(),
        "processing_time": busy_ns,
        "average_processing_time": busy_ns // (requests or 1),
        "last_error": "",
        "data": None,
    }
