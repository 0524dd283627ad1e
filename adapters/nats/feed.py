"""Copying the log to a JetStream stream, in which an event's sequence number is its position.

Each message names the sequence number that must come before it, and JetStream refuses it otherwise.
So the stream itself says where to resume, and neither a retry nor a second server can repeat, skip
or reorder an event.

A forgotten event is deleted from the stream before its listing is published. One that was forgotten
before it was published gets a placeholder, which is deleted in the same way.
"""

import asyncio
import logging
from collections.abc import Iterator, Sequence
from contextlib import suppress

import nats.errors
import orjson
from nats.aio.client import Client
from nats.js.errors import APIError, NotFoundError

from tasktrail.adapters.nats import subjects
from tasktrail.adapters.server.server import Server
from tasktrail.domain.log.events import Event
from tasktrail.domain.log.forgetting import FORGOTTEN, Listing
from tasktrail.domain.log.positions import Positions
from tasktrail.domain.wire.errors import TasktrailError
from tasktrail.domain.wire.paging import chunks
from tasktrail.projections.audit.queries import describe

logger = logging.getLogger(__name__)

_POLL_S = 0.1
_RETRY_S = 1
_IDLE_CHECK_S = 10
_IN_FLIGHT = 256

_Message = tuple[int, Event | None]
"""A position, and its event unless that is forgotten."""


async def feed(replicas: int, server: Server, client: Client) -> None:
    last_error = None
    server.has_feed = True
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
        for some in _batches(events, server.counters.fed):
            if isinstance(first := some[0][1], Event) and isinstance(first.body, Listing):
                await _delete(client, server.store.namespace, first.body)
            await _publish(client, server.store.namespace, some)
            server.counters.fed, quiet_s = some[-1][0], 0


def _batches(events: Sequence[Event], after: int) -> Iterator[list[_Message]]:
    """A listing begins a batch, since what it lists must be in the stream to be deleted."""
    batch: list[_Message] = []
    for event in events:
        for position in range(after + 1, event.position + 1):
            found = event if position == event.position else None
            if batch and (len(batch) >= _IN_FLIGHT or (found and isinstance(found.body, Listing))):
                yield batch
                batch = []
            batch.append((position, found))
        after = event.position
    yield batch


async def _delete(client: Client, namespace: str, listing: Listing) -> None:
    """JetStream overwrites each message that it deletes."""

    streams, name = client.jetstream(), subjects.feed_stream(namespace)

    async def delete(position: int) -> None:
        try:
            await streams.delete_msg(name, position)
        except APIError as error:
            # One code stands both for a message that is gone and for a refusal, so look.
            with suppress(NotFoundError):
                await streams.get_msg(name, position)
                message = f"stream {name} does not delete a forgotten event: {error.description}"
                raise TasktrailError("conflict", message) from None

    for some in chunks(Positions(listing.positions), _IN_FLIGHT):
        await asyncio.gather(*map(delete, some))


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
        last = None
        with suppress(NotFoundError):
            last = await streams.get_msg(name, state.last_seq) if ours else None
        differs = last and orjson.loads(last.data or b"{}").get("at") != _at(ours[0])
        if differs or state.last_seq > server.position:
            message = f"stream {name} holds another history, as after a restore; delete it"
            raise TasktrailError("conflict", message)
    return int(state.last_seq)


def _at(event: Event) -> str:
    return str(describe(event)["at"])


async def _publish(client: Client, namespace: str, messages: list[_Message]) -> None:
    """Wait only for the last acknowledgement: that event is stored only if all before it were."""
    for position, event in messages:
        fields = describe(event) if event else {"position": position, "type": FORGOTTEN}
        subject, data = f"{subjects.feed(namespace)}.{fields['type']}", orjson.dumps(fields)
        headers = {"Nats-Expected-Last-Sequence": str(position - 1)}
        if position == messages[-1][0]:
            await client.jetstream().publish(subject, data, headers=headers)
        else:
            await client.publish(subject, data, headers=headers)
