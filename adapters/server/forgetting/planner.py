"""Making a plan off the writer's thread, and handing it to the writer."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, TypeVar

from tasktrail.adapters.server.background import Pace, giving_way
from tasktrail.adapters.server.forgetting.surroundings import Surroundings
from tasktrail.commands.engine.requests import Decision, Reply, Request
from tasktrail.commands.forgetting.erasing import Forget
from tasktrail.domain import limits
from tasktrail.domain.access.callers import Caller
from tasktrail.domain.forgetting.plan import OUTDATED, Plan
from tasktrail.domain.log.events import ENGINE
from tasktrail.domain.wire.errors import TasktrailError
from tasktrail.domain.wire.messages import Done, Query
from tasktrail.projections.audit.index import AuditIndex
from tasktrail.projections.engine.lookups import Lookup, run_lookup
from tasktrail.projections.engine.query_context import QueryContext

T = TypeVar("T")
_TRIES = 5
_SHORT_TAIL = 2_000
"""The writer reads a tail of this many events itself."""
_ENGINE = Caller(ENGINE, frozenset(), frozenset(["auditor"]))


class Planner:
    def __init__(self, server: Surroundings) -> None:
        self._server = server
        self._thread = ThreadPoolExecutor(1, "tasktrail-planner")
        self.turn = asyncio.Lock()
        """A listing outdates every other plan, so plans are made and carried out one at a time."""

    async def read(self, work: Callable[[QueryContext], T]) -> T:
        """Run `work` on the audit index, once that has every event up to now."""
        server = self._server
        position, log = server.position, server.store.log
        try:
            async with asyncio.timeout(limits.PROJECTION_WAIT_S):
                await server.projected(position, [AuditIndex])
        except TimeoutError:
            raise TasktrailError(
                "unavailable", "the audit projection is behind; try again"
            ) from None

        def handler(context: QueryContext, query: Query) -> dict[str, Any]:
            return {"found": work(context)}

        lookup = Lookup("plan", Query, Done, handler, [AuditIndex], sees_hidden=True)
        context = QueryContext(_ENGINE, log, log.log_id, position, server.clock())
        context.rest = Pace(server.counters.requests.total).rest
        answer, _ = await self._in_thread(
            partial(run_lookup, server.store.generations, lookup, Query(), context)
        )
        found: T = answer["found"]
        return found

    async def _in_thread(self, work: Callable[[], T]) -> T:
        with giving_way():
            return await asyncio.get_running_loop().run_in_executor(self._thread, work)

    async def erase(
        self,
        decision: Decision,
        principal: str,
        command: Forget,
        make: Callable[[QueryContext], Plan],
    ) -> Reply:
        async with self.turn:
            for _ in range(_TRIES - 1):
                try:
                    return await self._try(decision, principal, command, make)
                except TasktrailError as error:
                    if error.reason != OUTDATED:
                        raise
            return await self._try(decision, principal, command, make)

    async def _try(
        self,
        decision: Decision,
        principal: str,
        command: Forget,
        make: Callable[[QueryContext], Plan],
    ) -> Reply:
        copies: list[str] = []
        try:
            plan = await self.read(make)
            await self.catch_up(plan)
        except TasktrailError as error:
            command._plan = error
        else:
            command._plan, copies = plan, sorted(plan.readers)[: limits.LISTED_COPIES]
        command_id = None if command.dry_run else command.command_id
        reply: Reply = await self._server.submit(Request(decision, principal, command, command_id))
        # These are added here since the writer's reply stays in the log, as the command's receipt.
        return reply | {"copies": copies}

    async def catch_up(self, plan: Plan) -> None:
        log = self._server.store.log
        while (head := self._server.position) - plan.position > _SHORT_TAIL:
            await self._in_thread(lambda: plan.follow(log.commits(plan.position, head)))

    def close(self) -> None:
        self._thread.shutdown(cancel_futures=True)
