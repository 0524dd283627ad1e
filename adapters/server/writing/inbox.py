"""Admitting requests to the writer's queue within its limits, and sending back the answers."""

import asyncio
from collections.abc import Iterable
from dataclasses import dataclass, replace

from tasktrail.adapters.server.codec import encode_error, encode_result
from tasktrail.adapters.server.request_tasks import RequestTasks, Respond
from tasktrail.adapters.server.writing.schema_checks import SchemaChecker
from tasktrail.adapters.server.writing.writer_thread import WriterThread
from tasktrail.commands.engine.checks import Check, NeedsChecks
from tasktrail.commands.engine.index.counts import Counts
from tasktrail.commands.engine.requests import Outcome, Request
from tasktrail.domain import limits
from tasktrail.domain.wire.errors import TasktrailError


@dataclass(slots=True)
class _Waiter:
    respond: Respond
    size: int
    timer: asyncio.TimerHandle | None = None
    counts_in_share: bool = False


class Inbox:
    def __init__(self, writer: WriterThread, checker: SchemaChecker, tasks: RequestTasks) -> None:
        self._writer = writer
        self._checker = checker
        self._tasks = tasks
        self._loop = asyncio.get_running_loop()
        self._waiting: dict[Request, _Waiter] = {}
        self._bytes = 0
        self._shares = Counts()
        """How many requests each principal has in the queue, not counting polls and waits."""
        self._is_stopping = False

    def __len__(self) -> int:
        return len(self._waiting)

    def admit(self, request: Request, size: int, respond: Respond, wait_s: float | None) -> None:
        """`wait_s` is for a request that the writer may hold: a poll or a wait."""
        if self._writer.is_stuck:
            message = "the database is taking no writes; the server's log has the cause"
            raise TasktrailError("unavailable", message, reason="database")
        # One principal may fill three quarters of the queue. The rest is reserved for other
        # principals, and for workers' commands, which finish work.
        is_greedy = self._shares[request.principal] >= limits.QUEUED_REQUESTS * 3 / 4
        if (
            self._writer.queued >= limits.QUEUED_REQUESTS
            or (is_greedy and not request.decision.name.startswith(("lease.", "worker.")))
            or self._bytes + size > limits.QUEUED_BYTES
            or (wait_s and len(self._waiting) >= limits.HELD_REQUESTS)
        ):
            raise TasktrailError("overloaded", "the server's queue is full; try again shortly")
        self.push(request, respond, size)
        if wait_s is None:
            self._waiting[request].counts_in_share = True
            self._shares.change(request.principal, 1)
        elif wait_s and not self._is_stopping:
            self._waiting[request].timer = self._loop.call_later(wait_s, self._time_is_up, request)
        else:
            self._time_is_up(request)

    def push(self, request: Request, respond: Respond, size: int = 0) -> None:
        """Queue a request regardless of the limits: the server's own, or one admitted before."""
        self._waiting[request] = _Waiter(respond, size)
        self._bytes += size
        self._writer.submit(request)

    def _time_is_up(self, request: Request) -> None:
        request.time_is_up = True
        self._writer.submit(request)

    def deliver(self, outcomes: Iterable[Outcome]) -> None:
        for request, answer, position in outcomes:
            waiter = self._forget(request)
            if waiter is None:
                continue
            if isinstance(answer, dict):
                waiter.respond(encode_result(answer, position))
            elif isinstance(answer, NeedsChecks):
                self._tasks.start(
                    self._check_and_retry(request, answer.checks, waiter), waiter.respond
                )
            else:
                waiter.respond(encode_error(answer))

    async def _check_and_retry(
        self, request: Request, checks: list[Check], waiter: _Waiter
    ) -> None:
        self._bytes += waiter.size
        try:
            request.verdicts |= await self._checker.check(checks)
        finally:
            self._bytes -= waiter.size
        self.push(replace(request, answered=False), waiter.respond, waiter.size)

    def _forget(self, request: Request) -> _Waiter | None:
        waiter = self._waiting.pop(request, None)
        if waiter:
            self._bytes -= waiter.size
            if waiter.timer:
                waiter.timer.cancel()
            if waiter.counts_in_share:
                self._shares.change(request.principal, -1)
        return waiter

    def answer_now(self) -> None:
        """End every poll and wait, because the server is stopping."""
        self._is_stopping = True
        for request, waiter in self._waiting.items():
            if waiter.timer:
                self._time_is_up(request)

    def abandon(self, error: TasktrailError) -> None:
        self.deliver([Outcome(request, error, 0) for request in self._waiting])
