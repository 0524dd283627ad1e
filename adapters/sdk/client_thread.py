"""Running the async client on a thread of its own, for callers that have no event loop."""

import asyncio
import os
import threading
from collections.abc import Callable, Coroutine
from contextlib import AbstractAsyncContextManager, AsyncExitStack
from typing import Any, TypeVar

from tasktrail.adapters.sdk.client import Client

T = TypeVar("T")
OpenClient = Callable[[], AbstractAsyncContextManager[Client]]


class ClientThread:
    """An async client, with the thread and the event loop that it runs on."""

    def __init__(self, open_client: OpenClient) -> None:
        self.pid = os.getpid()
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._serve, name="tasktrail-client", daemon=True)
        self._thread.start()
        self._stack = AsyncExitStack()
        try:
            self.client = self.run(self._stack.enter_async_context(open_client()))
        except BaseException:
            self.close()
            raise

    def _serve(self) -> None:
        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.get_loop().run_forever()

    def run(self, work: Coroutine[Any, Any, T]) -> T:
        """Block until the work is done. If the caller is interrupted, the work is cancelled."""
        future = asyncio.run_coroutine_threadsafe(work, self._loop)
        try:
            return future.result()
        finally:
            future.cancel()

    def close(self) -> None:
        self.run(self._stack.aclose())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
