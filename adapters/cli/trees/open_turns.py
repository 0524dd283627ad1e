"""Following a conversation's turns until they end. Several may be open, if some wait for people."""

import asyncio
from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import Any, NamedTuple, TypeVar

from tasktrail.adapters.cli import output
from tasktrail.adapters.cli.trees import questions
from tasktrail.adapters.cli.trees.keyboard import Keyboard
from tasktrail.adapters.cli.trees.screen import Screen
from tasktrail.adapters.sdk.client import Client
from tasktrail.domain.jobs.views import WaitInfo
from tasktrail.domain.trees import approvals
from tasktrail.domain.trees.views import Turn
from tasktrail.domain.wire.errors import TasktrailError

T = TypeVar("T")

_RECHECK_S = 1
_RESUMED_TURNS = 200


class _News(NamedTuple):
    """A turn that has ended, or that has waits which the user has not heard of."""

    turn: Turn
    waits: list[WaitInfo]


class OpenTurns:
    def __init__(
        self, client: Client, tree_id: str, screen: Screen, on_end: Callable[[Turn], None]
    ) -> None:
        self._client = client
        self._tree_id = tree_id
        self._screen = screen
        self._on_end = on_end
        self._keyboard = Keyboard()
        self._open: dict[int, bool] = {}
        """For each open turn, whether it has been left to wait for someone else."""
        self._told: set[int | None] = set()
        self.last_ended: Turn | None = None

    @property
    def count(self) -> int:
        return len(self._open)

    async def resume(self) -> None:
        """Follow the recent turns that an earlier chat has left open."""
        tree = await self._client.trees.info(self._tree_id)
        numbers = range(1, tree.turns + 1)[-_RESUMED_TURNS:] if tree.status == "busy" else ()
        for number in numbers:
            turn = await self._client.trees.turn(self._tree_id, number, timeout=0)
            if turn.status in ("queued", "running", "waiting"):
                # A queued turn may be behind an approval, and must not keep the user from typing.
                self._open[number] = turn.status == "queued"
        await self._until_all_wait()

    async def follow(self, number: int) -> None:
        """Follow a turn until it has ended or waits for someone else."""
        self._open[number] = False
        await self._until_all_wait()

    async def finish(self) -> None:
        """Follow every turn to its end, however long it waits. Ctrl-C cancels them all."""
        try:
            while self._open:
                await self._take(await self._next())
        except asyncio.CancelledError:
            with suppress(TasktrailError):
                await self._client.trees.cancel(self._tree_id)
            raise

    async def next_line(self) -> str | None:
        """Read a line, and meanwhile print the answers that come late."""
        while isinstance(found := await self._next(self._keyboard.line("> ")), _News):
            await self._take(found)
        return found

    async def _until_all_wait(self) -> None:
        """Follow the turns until each has ended or waits for someone else. Ctrl-C spares those."""
        try:
            while not all(self._open.values()):
                await self._take(await self._next())
        except asyncio.CancelledError:
            with suppress(TasktrailError):
                await self._cancel_active()
            raise

    async def _cancel_active(self) -> None:
        trees, tree_id = self._client.trees, self._tree_id
        active = [number for number, waits in self._open.items() if not waits]
        turns = [await trees.turn(tree_id, number, timeout=0) for number in active]
        # A queued turn has no call yet, and can only be cancelled with the whole tree.
        if len(active) == len(self._open) or not all(turn.node_ids for turn in turns):
            await trees.cancel(tree_id)
            return
        for turn in turns:
            await trees.cancel(tree_id, turn.node_ids[-1])

    async def _next(self, *others: Coroutine[Any, Any, T]) -> T | _News:
        """The first news of any open turn, or the result of one of `others`."""
        # If two have ended, the older one has the later answer, so the newest goes first.
        awaited: list[Coroutine[Any, Any, T | _News]]
        awaited = [*others, *map(self._news_of, reversed(self._open))]
        tasks = [asyncio.create_task(one) for one in awaited]
        try:
            await self._screen.during(asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED))
            return next(task for task in tasks if task.done()).result()
        finally:
            for task in tasks:
                task.cancel()

    async def _news_of(self, number: int) -> _News:
        while (turn := await self._client.trees.turn(self._tree_id, number)).wait:
            waits = (await self._client.jobs.get(turn.wait.job_id)).waits
            signals = (wait for wait in waits if wait.kind == "signal")
            if untold := [wait for wait in signals if wait.position not in self._told]:
                return _News(turn, untold)
            await asyncio.sleep(_RECHECK_S)
        return _News(turn, [])

    async def _take(self, news: _News) -> None:
        turn = news.turn
        if turn.wait is None:
            del self._open[turn.turn]
            self.last_ended = turn
            self._on_end(turn)
            return
        for wait in news.waits:
            if questions.form_of(wait):
                self._open[turn.turn] = False
                await questions.fill_in(self._client, self._keyboard, turn.wait.job_id, wait)
                return
            self._told.add(wait.position)
            output.print_notice(_waiting_notice(turn.wait.job_id, wait))
        self._open[turn.turn] = True


def _waiting_notice(job_id: str, wait: WaitInfo) -> str:
    who = ", ".join(wait.senders or ["someone"])
    if wait.key == approvals.KEY and isinstance(wait.details, dict):
        return f"Waiting for {who} to approve {wait.details.get('tool')}, in job {job_id}"
    return f"{wait.prompt or ''}\nWaiting for {who} to send {wait.name!r} to job {job_id}"
