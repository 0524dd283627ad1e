"""Submits a steady flow of jobs, trees and tasks, and records which were acknowledged."""

import asyncio
import time
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from itertools import count

from infra.chaos.app import STEPS
from infra.exiting import Failure
from tasktrail import Client, drafts

SLOTS = 2


@dataclass
class Load:
    client: Client
    jobs: list[str] = field(default_factory=list)
    trees: list[str] = field(default_factory=list)
    tasks: list[str] = field(default_factory=list)
    times: list[tuple[float, float]] = field(default_factory=list)
    """When each job was submitted, and when its result was read."""
    is_stopping: bool = False

    async def run(self, lanes: int, pause_s: float) -> None:
        """A lane submits more only when its last work has ended, so stuck work stops the lane."""
        await asyncio.gather(*(self._lane(pause_s) for _ in range(lanes)))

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

    def recovery_s(self, fault_began: float, fault_ended: float, has_spare: bool) -> float:
        """The time until the jobs that the fault caught, and one submitted since, had all ended.

        It counts from the start of the fault. For a part with no spare, it counts from the end.
        """
        first = min(ended for began, ended in self.times if began >= fault_began)
        caught = [ended for began, ended in self.times if began < fault_began < ended]
        return max(0, max([first, *caught]) - (fault_began if has_spare else fault_ended))
