"""Copying the log to a JetStream stream, in which an event's sequence number is its position.

Each message names the sequence number that must come before it, and JetStream refuses it otherwise.
So the stream itself says where to resume, and neither a retry nor a second server can repeat, skip
or reorder an event.
"""

import asyncio
import logging

import nats.errors
import orjson
from nats.aio.client import Client
from nats.js.errors import NotFoundError

from tasktrail.adapters.nats import subjects
from tasktrail.adapters.server.server import Server
from tasktrail.domain.log.events import Event
from tasktrail.domain.wire.errors import TasktrailError
from tasktrail.domain.wire.paging import chunks
from tasktrail.projections.audit.queries import describe

logger = logging.getLogger(__name__)

_POLL_S = 0.1
_RETRY_S = 1
_IDLE_CHECK_S = 10
_IN_FLIGHT = 256


async def feed(replicas: int, server: Server, client: Client) -> None:
    last_error = None
    while True:
        try:
            await _feed_until_idle(server, client, replicas)
            last_error = None
        except (nats.errors.Error, TimeoutError, TasktrailError) as error:
            cause = str(error) or type(error).__name__
            if cause != last_error:
                hint = "" if isinstance(error, TasktrailError) else "; is JetStream on?"
                logger.warning("the feed is waiting: %s%s", cause, hint)
            last_error = cause
            await asyncio.sleep(_RETRY_S)


async def _feed_until_idle(server: Server, client: Client, replicas: int) -> None:
    """Return when the log has been idle for a while, so the caller checks the stream again."""
    server.counters.fed = await _last_fed(server, client, replicas)
    quiet_s = 0.0
    while quiet_s < _IDLE_CHECK_S:
        if server.counters.fed >= server.position:
            await asyncio.sleep(_POLL_S)
            quiet_s += _POLL_S
            continue
        events = await asyncio.to_thread(
            server.store.log.commits, server.counters.fed, server.position
        )
        for some in chunks(events, _IN_FLIGHT):
            await _publish(client, server.store.namespace, some)
            server.counters.fed, quiet_s = some[-1].position, 0


async def _last_fed(server: Server, client: Client, replicas: int) -> int:
    """Return the position of the stream's last event. A stream that is missing is created."""
    namespace, streams = server.store.namespace, client.jetstream()
    name = subjects.feed_stream(namespace)
    try:
        state = (await streams.stream_info(name)).state
    except NotFoundError:
        wildcard = f"{subjects.feed(namespace)}.>"
        created = await streams.add_stream(name=name, subjects=[wildcard], num_replicas=replicas)
        state = created.state
    if state.last_seq:
        ours = await asyncio.to_thread(server.store.log.at, [state.last_seq])
        last = await streams.get_msg(name, state.last_seq) if state.messages else None
        if not ours or (last and orjson.loads(last.data or b"{}").get("at") != _at(ours[0])):
            message = f"stream {name} holds another history, as after a restore; delete it"
            raise TasktrailError("conflict", message)
    return int(state.last_seq)


def _at(event: Event) -> str:
    return str(describe(event)["at"])


async def _publish(client: Client, namespace: str, events: list[Event]) -> None:
    """Wait only for the last acknowledgement: that event is stored only if all before it were."""
    for event in events:
        subject = f"{subjects.feed(namespace)}.{event.name}"
        data = orjson.dumps(describe(event))
        headers = {"Nats-Expected-Last-Sequence": str(event.position - 1)}
        if event is events[-1]:
            await client.jetstream().publish(subject, data, headers=headers)
        else:
            await client.publish(subject, data, headers=headers)
