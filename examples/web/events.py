"""Following a turn as server-sent events."""

import asyncio
import json
import logging
from collections.abc import AsyncIterator

from tasktrail import Client, TasktrailError, Turn

logger = logging.getLogger(__name__)

_KEEP_ALIVE_S = 15


async def end_of_text(client: Client, tree_id: str) -> int:
    """The cursor after all that was streamed so far. The server keeps text for a minute."""
    cursor = 0
    while (pieces := await client.trees.stream(tree_id, cursor, timeout=0)).items:
        cursor = pieces.cursor
    return cursor


async def follow(client: Client, tree_id: str, number: int, cursor: int) -> AsyncIterator[str]:
    """Give the model's text as it comes, and then the turn's answer or its question."""
    yield _event("turn", turn=number)
    ending = asyncio.create_task(client.trees.turn(tree_id, number))
    reading = None
    try:
        while not ending.done():
            reading = asyncio.create_task(
                client.trees.stream(tree_id, cursor, timeout=_KEEP_ALIVE_S)
            )
            await asyncio.wait([ending, reading], return_when=asyncio.FIRST_COMPLETED)
            if reading.done():
                pieces = reading.result()
                cursor = pieces.cursor
                yield "".join(_event("text", **one.model_dump()) for one in pieces.items) or ":\n\n"
        for piece in (await client.trees.stream(tree_id, cursor, timeout=0)).items:
            yield _event("text", **piece.model_dump())
        yield _outcome(ending.result())
    except TasktrailError as error:
        # The response has begun, so its status can no longer say this.
        yield _event("interrupted", code=error.code)
    finally:
        # This also runs when the browser leaves. The turn itself goes on.
        ending.cancel()
        if reading:
            reading.cancel()


def _outcome(turn: Turn) -> str:
    if turn.wait:
        return _event("approval", id=turn.wait.job_id, call=turn.wait.waiting_for.details)
    if turn.answer and turn.answer.content.type != "error":
        return _event("answer", text=turn.answer.content.data)
    # An error's message is for you, and not for your customer.
    logger.error(
        "a turn of tree %s has failed: %r", turn.tree_id, turn.answer and turn.answer.content.data
    )
    return _event("failed", status=turn.status)


def _event(name: str, /, **data: object) -> str:
    return f"event: {name}\ndata: {json.dumps(data)}\n\n"
