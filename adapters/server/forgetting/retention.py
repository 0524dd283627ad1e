"""Sweeping for work that its retention policy has given up. Without a policy, this does nothing."""

import asyncio
import logging
from copy import copy

from tasktrail.adapters.server.forgetting.planner import Planner
from tasktrail.adapters.server.forgetting.surroundings import Surroundings
from tasktrail.commands.forgetting.erasing import RETIRE, Forget
from tasktrail.domain import limits
from tasktrail.domain.forgetting.plan import OUTDATED, RETENTION, Plan
from tasktrail.domain.forgetting.selectors import Rule
from tasktrail.domain.wire import times
from tasktrail.domain.wire.errors import TasktrailError
from tasktrail.projections.engine.query_context import QueryContext
from tasktrail.projections.forgetting.retiring import Retiring, Sweep

logger = logging.getLogger(__name__)

_LOOK_EVERY_S = 1
_POLL_S = 0.02


class Retention:
    def __init__(self, server: Surroundings, planner: Planner) -> None:
        self._server = server
        self._planner = planner
        self._sweep = Sweep({})
        self._due = 0
        self._turn = asyncio.Lock()

    async def run(self) -> None:
        while True:
            await asyncio.sleep(_LOOK_EVERY_S)
            try:
                await self.sweep_if_due()
            except Exception as error:
                is_expected = isinstance(error, TasktrailError)
                logger.warning(
                    "retention waits for its next turn: %s", error, exc_info=not is_expected
                )

    def _policies(self) -> dict[str, Rule]:
        return {name: copy(rule) for name, rule in dict(self._server.world.index.policies).items()}

    async def sweep_if_due(self) -> None:
        async with self._turn:
            if (policies := self._policies()) != self._sweep.policies:
                self._sweep, self._due = Sweep(policies), 0
            now = self._server.clock()
            if not policies or now < self._due:
                return
            shortest_s = min(policy.days or 0 for policy in policies.values()) * 86_400
            self._due = now + times.span(min(limits.RETENTION_EVERY_S, shortest_s / 10))
            self._sweep.begin()
            try:
                while self._policies() == policies and await self._round():
                    while self._server.store.log.unpurged():
                        await asyncio.sleep(_POLL_S)
            except BaseException:
                # The sweep has moved past the families of the round that failed.
                self._sweep = Sweep(policies)
                raise

    async def _round(self) -> bool:
        """Returns False if nothing was left."""
        async with self._planner.turn:
            if (plan := await self._planner.read(self._plan)) is None:
                return False
            command = Forget(reason=RETENTION)
            command._plan, command._policies = plan, self._sweep.policies
            try:
                await self._planner.catch_up(plan)
                await self._server.decide(RETIRE, command)
            except TasktrailError as error:
                if error.reason not in (OUTDATED, "held"):
                    raise
                self._sweep.put_off_round()
            return True

    def _plan(self, context: QueryContext) -> Plan | None:
        server = self._server
        keeps = server.store.generations.kept_types(server.projections)
        holds = list(server.world.index.holds.values())
        return Retiring(
            context, self._sweep, holds, keeps, server.world.state.live.__contains__
        ).next_plan()
