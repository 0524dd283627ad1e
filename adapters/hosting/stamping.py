"""Stamping signed heads in the background, so that signing never waits for the authority."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from contextlib import suppress
from threading import Thread

from tasktrail.adapters.hosting.authority import TIMEOUT_S, Authority
from tasktrail.domain.log.heads import SignedHead
from tasktrail.domain.wire.errors import TasktrailError

logger = logging.getLogger(__name__)

_LAST_STAMP_S = 2
_LONGEST_RETRY_S = 60


class Stamper:
    """Only the newest head waits for a stamp, since its stamp covers all earlier heads."""

    def __init__(
        self, authority: Authority, publish: Callable[[SignedHead], Awaitable[bool]], every_s: float
    ) -> None:
        self._authority = authority
        self._publish = publish
        self._retry_s = min(every_s, _LONGEST_RETRY_S)
        self._newest: SignedHead | None = None
        self._task: asyncio.Task[None] | None = None
        self._is_failing = False

    def offer(self, head: SignedHead) -> None:
        self._newest = head
        if self._task is None or self._task.done():
            self._task = asyncio.create_task(self._catch_up())

    async def close(self) -> None:
        """Give an authority that has been working a moment to stamp the last head."""
        if self._task is None:
            return
        with suppress(TimeoutError):
            await asyncio.wait_for(self._task, 0 if self._is_failing else _LAST_STAMP_S)
        if self._newest:
            logger.warning("the last signed head has no stamp; `tasktrail audit stamp` adds one")

    async def _catch_up(self) -> None:
        while head := self._newest:
            stamped = await self._try(head)
            if not (stamped and await self._publish(stamped)):
                await asyncio.sleep(self._retry_s)
            elif self._newest is head:
                self._newest = None

    async def _try(self, head: SignedHead) -> SignedHead | None:
        try:
            stamped = await asyncio.wait_for(self._ask(head), 2 * TIMEOUT_S)
        except (TasktrailError, TimeoutError) as error:
            if not self._is_failing:
                problem = str(error) or "the authority is too slow to give a stamp"
                logger.warning("%s; trying until it works", problem)
            self._is_failing = True
            return None
        if self._is_failing:
            logger.info("the authority gives stamps again")
        self._is_failing = False
        return stamped

    def _ask(self, head: SignedHead) -> asyncio.Future[SignedHead]:
        """The process would wait for a pool's thread before it ends, so this has its own."""
        answer: Future[SignedHead] = Future()
        answer.set_running_or_notify_cancel()

        def ask() -> None:
            try:
                answer.set_result(self._authority.stamp(head))
            except Exception as error:
                answer.set_exception(error)

        Thread(target=ask, name="tasktrail-stamp", daemon=True).start()
        return asyncio.wrap_future(answer)
