"""Submits a steady flow of jobs, trees and tasks, and records which were acknowledged."""

import asyncio
import secrets
import time
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from itertools import count

from infra.chaos.app import STEPS
from infra.exiting import Failure
from tasktrail import Client, drafts

SLOTS = 2
_SHORT_LIVED = {"keep": "briefly"}
_RETENTION_S = 2
_BLOB_BYTES = 300_000
_KNOCK_S = 0.2


@dataclass
class Load:
    client: Client
    jobs: list[str] = field(default_factory=list)
    trees: list[str] = field(default_factory=list)
    tasks: list[str] = field(default_factory=list)
    times: list[tuple[float, float]] = field(default_factory=list)
    """When each job was submitted, and when its result was read."""
    commands: list[tuple[float, float]] = field(default_factory=list)
    """When each command of `_knock` was sent, and when it was acknowledged."""
    erased: dict[str, int] = field(default_factory=dict)
    """The id of each erasure that was acknowledged, by its customer."""
    short_lived: list[str] = field(default_factory=list)
    """The jobs that retention is to take."""
    is_stopping: bool = False

    async def run(self, lanes: int, pause_s: float) -> None:
        """A lane submits more only when its last work has ended, so stuck work stops the lane."""
        await self.client.data.set_retention(_RETENTION_S / 86_400, tags=_SHORT_LIVED)
        working = [self._lane(pause_s) for _ in range(lanes)]
        await asyncio.gather(self._customers(), self._knock(), *working)

    async def _customers(self) -> None:
        """Each customer is erased while the next one is served. Nobody waits for the purge."""
        while not self.is_stopping:
            customer = f"customer-{secrets.token_hex(8)}"
            tags, jobs = {"customer": customer}, self.client.jobs
            await jobs.spawn("order", key=customer, input=customer, tags=tags)
            await jobs.spawn("note", input=customer.ljust(_BLOB_BYTES), tags=tags)
            await self.client.trees.append(drafts.message(customer), tags=tags)
            self.short_lived.append((await jobs.spawn("note", input="", tags=_SHORT_LIVED)).job_id)
            await asyncio.sleep(1)
            erasure = await self.client.data.erase(tags=tags, reason="a request")
            assert erasure.erasure_id
            self.erased[customer] = erasure.erasure_id

    async def _lane(self, pause_s: float) -> None:
        for number in count():
            if self.is_stopping:
                return
            await self._job(number)
            if number % 5 == 0:
                await self._tree()
                await self._task()
            await asyncio.sleep(pause_s)

    async def _job(self, n: int) -> None:
        began = time.monotonic()
        job_id = (await self.client.jobs.spawn("parent", input=n)).job_id
        self.jobs.append(job_id)
        if (output := await self.client.jobs.result(job_id)) != 2 * (n + STEPS):
            raise Failure(f"job {job_id} returned {output} for the input {n}")
        self.times.append((began, time.monotonic()))

    async def _tree(self) -> None:
        tree_id = (await self.client.trees.append(drafts.tool_call("fan_out"))).tree_id
        self.trees.append(tree_id)
        await self.client.trees.wait(tree_id)

    async def _task(self) -> None:
        now = datetime.now(UTC).replace(microsecond=0)
        slots = [now + timedelta(seconds=2 + 3 * number) for number in range(SLOTS)]
        repeat = [
            {"frequency": "daily", "time_of_day": f"{slot:%H:%M:%S}", "count": SLOTS}
            for slot in slots
        ]
        series = {"schedule": {"start_at": slots[0]}, "repeat": repeat, "missed": "all"}
        task = {"name": "n", "description": "d", "entrypoint": "double", "input": 1, **series}
        self.tasks += [saved.task_id for saved in await self.client.tasks.create_many([task])]

    async def _knock(self) -> None:
        """Sends one command after another, and waits for no worker."""
        while True:
            is_last, began = self.is_stopping, time.monotonic()
            await self.client.jobs.spawn("double", input=0)
            self.commands.append((began, time.monotonic()))
            if is_last:
                return
            await asyncio.sleep(began + _KNOCK_S - time.monotonic())

    def takeover_s(self, since: float) -> float:
        """The time until a command that was sent after this moment had been acknowledged."""
        return min(ended for began, ended in self.commands if began >= since) - since

    def recovery_s(self, since: float) -> float:
        """The time until the jobs that were under way, and one submitted since, had all ended."""
        first = min(ended for began, ended in self.times if began >= since)
        caught = [ended for began, ended in self.times if began < since < ended]
        return max([first, *caught]) - since
