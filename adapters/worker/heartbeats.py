"""Keeping a worker's leases alive.

A heartbeat is a long poll. Its reply comes as soon as one of the jobs is cancelled, is paused or
has a wait resolved.
"""

import asyncio
import logging
import threading
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, suppress

from tasktrail.adapters.client.connection import Connection, Fields
from tasktrail.domain import limits
from tasktrail.domain.wire.errors import TasktrailError

logger = logging.getLogger(__name__)

Connect = Callable[[], AbstractAsyncContextManager[Connection]]


class Heartbeats:
    def __init__(self, worker_id: str, on_reply: Callable[[Fields, dict[str, int]], None]) -> None:
        """`on_reply` gets each reply and the leases that it is about, on this event loop."""
        self.leases: dict[str, int] = {}
        self.blocker: str | None = None
        """The job that is blocking the event loop, and so holds up all the others."""
        self._worker_id = worker_id
        self._on_reply = on_reply
        self._loop = asyncio.get_running_loop()

    async def beat(self, connection: Connection) -> None:
        paused: list[str] = []
        answered: dict[str, int] = {}
        lost: dict[str, int] = {}
        while True:
            # A lost lease stays in `self.leases` while a handler blocks the worker's loop. Leave it
            # out, or the server would answer every heartbeat at once.
            leases = self.leases.copy()
            lost = {job_id: token for job_id, token in lost.items() if leases.get(job_id) == token}
            valid = {job_id: token for job_id, token in leases.items() if job_id not in lost}
            beat: Fields = {"worker_id": self._worker_id, "leases": valid, "paused": paused}
            beat["answered"] = {job_id: answered[job_id] for job_id in answered.keys() & valid}
            if blocker := self.blocker:
                beat["held_up"] = [job_id for job_id in valid if job_id != blocker]
            try:
                reply = await connection.call(
                    "command.worker.heartbeat", beat | {"timeout_s": limits.WAIT_S}
                )
            except TasktrailError as error:
                logger.error("a heartbeat was refused: %s", error)
                await asyncio.sleep(1)
                continue
            paused, answered = reply["paused"], reply["answered"]
            lost |= reply["lost"]
            self._loop.call_soon_threadsafe(self._on_reply, reply, valid)

    async def beat_on_own_thread(self, connect: Connect) -> None:
        """Send heartbeats from another thread and connection, which no handler can block."""
        loop = asyncio.new_event_loop()

        async def beat() -> None:
            async with connect() as connection:
                await self.beat(connection)

        def run() -> None:
            with (
                asyncio.Runner(loop_factory=lambda: loop) as runner,
                suppress(asyncio.CancelledError),
            ):
                runner.get_loop().run_until_complete(task)

        task = loop.create_task(beat())
        thread = threading.Thread(target=run, name="tasktrail-heartbeats", daemon=True)
        thread.start()
        try:
            await self._loop.create_future()
        finally:
            with suppress(RuntimeError):  # The thread has crashed, and has printed its error.
                loop.call_soon_threadsafe(task.cancel)
            await asyncio.to_thread(thread.join, 2)
