"""The requests that are being answered by a task of the event loop, and not by the writer."""

import asyncio
from collections.abc import Callable, Coroutine
from typing import Any

from tasktrail.adapters.server.codec import encode_failure
from tasktrail.domain.wire.errors import TasktrailError

Respond = Callable[[bytes], None]

STOPPED = TasktrailError("unavailable", "the server is stopping; try again")


class RequestTasks:
    def __init__(self) -> None:
        self._tasks: set[asyncio.Task[None]] = set()

    def __len__(self) -> int:
        return len(self._tasks)

    def start(self, work: Coroutine[Any, Any, Any], respond: Respond) -> None:
        """`work` sends its own reply. `respond` is called only if it fails or is cancelled."""

        def finished(task: asyncio.Task[None]) -> None:
            self._tasks.discard(task)
            if error := STOPPED if task.cancelled() else task.exception():
                respond(encode_failure(error))

        task = asyncio.create_task(work)
        task.add_done_callback(finished)
        self._tasks.add(task)

    def cancel(self) -> None:
        for task in self._tasks:
            task.cancel()
