"""Putting requests in the writer's queue, and sending back the answers."""

import asyncio
from collections.abc import Iterable
from dataclasses import dataclass, replace

from tasktrail.adapters.server.codec import encode_error, encode_result
from tasktrail.adapters.server.request_tasks import RequestTasks, Respond
from tasktrail.adapters.server.shares import SERVER, Account, current_account
from tasktrail.adapters.server.writing.schema_checks import SchemaChecker
from tasktrail.adapters.server.writing.writer_thread import WriterThread
from tasktrail.commands.engine.checks import Check, NeedsChecks
from tasktrail.commands.engine.requests import Outcome, Request
from tasktrail.domain.wire.errors import TasktrailError


@dataclass(slots=True)
class _Waiter:
    respond: Respond
    account: Account
    timer: asyncio.TimerHandle | None = None


class Inbox:
    def __init__(self, writer: WriterThread, checker: SchemaChecker, tasks: RequestTasks) -> None:
        self._writer = writer
        self._checker = checker
        self._tasks = tasks
        self._loop = asyncio.get_running_loop()
        self._waiting: dict[Request, _Waiter] = {}
        self._is_stopping = False

    def __len__(self) -> int:
        return len(self._waiting)

    def admit(
        self, request: Request, account: Account, respond: Respond, wait_s: float | None
    ) -> None:
        """`wait_s` is for a request that the writer may hold: a poll or a wait."""
        if self._writer.is_stuck:
            message = "the database is taking no writes; the server's log has the cause"
            raise TasktrailError("unavailable", message, reason="database")
        self.push(request, respond, account)
        if wait_s is None:
            return
        if wait_s and not self._is_stopping:
            self._waiting[request].timer = self._loop.call_later(wait_s, self._time_is_up, request)
        else:
            self._time_is_up(request)

    def push(self, request: Request, respond: Respond, account: Account = SERVER) -> None:
        """Queue a request whatever the database does: the server's own, or one admitted before."""
        self._waiting[request] = _Waiter(respond, account)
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
        current_account.set(waiter.account)
        request.verdicts |= await self._checker.check(checks)
        self.push(replace(request, answered=False), waiter.respond, waiter.account)

    def _forget(self, request: Request) -> _Waiter | None:
        waiter = self._waiting.pop(request, None)
        if waiter and waiter.timer:
            waiter.timer.cancel()
        return waiter

    def answer_now(self) -> None:
        """End every poll and wait, because the server is stopping."""
        self._is_stopping = True
        for request, waiter in self._waiting.items():
            if waiter.timer:
                self._time_is_up(request)

    def abandon(self, error: TasktrailError) -> None:
        self.deliver([Outcome(request, error, 0) for request in self._waiting])
