"""Answering `nats micro ls`, `info` and `stats`.

nats-py's own service would put its endpoints in a queue group, where a frozen server that has been
replaced would go on taking its share of the requests.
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


async def be_discoverable(server: Server, client: Client) -> None:
    namespace, started = server.store.namespace, times.rfc3339(server.clock())
    identity = {"name": _NAME, "id": secrets.token_hex(11), "version": version(_NAME)}
    metadata = {"metadata": {"namespace": namespace}}
    place = {"subject": subjects.request(namespace), "queue_group": ""}
    endpoint = {"name": "requests", **place, **metadata}

    def stats() -> dict[str, Any]:
        requests, busy_ns = server.counters.requests.total(), round(server.busy_s * 1e9)
        counts = {"num_requests": requests, "num_errors": server.counters.errors.total()}
        spent = {"processing_time": busy_ns, "average_processing_time": busy_ns // (requests or 1)}
        return {
            "started": started,
            "endpoints": [endpoint | counts | spent | {"last_error": "", "data": None}],
        }

    answers = {
        "PING": dict[str, Any],
        "INFO": lambda: {"description": "Durable jobs, trees and tasks", "endpoints": [endpoint]},
        "STATS": stats,
    }

    async def answer(message: Msg) -> None:
        verb = message.subject.split(".")[1]
        if server.is_reachable and message.reply.startswith("_INBOX"):
            kind = {"type": f"io.nats.micro.v1.{verb.lower()}_response"}
            reply = {**kind, **identity, **metadata, **answers[verb]()}
            await client.publish(message.reply, orjson.dumps(reply))

    for verb in answers:
        for whom in ("", f".{_NAME}", f".{_NAME}.{identity['id']}"):
            await client.subscribe(f"$SRV.{verb}{whom}", cb=answer)
