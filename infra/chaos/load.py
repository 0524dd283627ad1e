"""Steady work of all three kinds, with a record of what was acknowledged."""

import asyncio
import time
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from itertools import count

from infra.chaos.app import STEPS
from infra.cli_process import Failure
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
    is_ending: bool = False

    async def run(self, lanes: int, pause_s: float) -> None:
        """Each lane waits for its work to end, so one that is stuck shows in the amount done."""
        await asyncio.gather(*(self._lane(pause_s) for _ in range(lanes)))

    async def _lane(self, pause_s: float) -> None:
        for number in count():
            if self.is_ending:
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
            raise Failure(f"job {job_id} has made {output} of {n}")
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

    def recovery_s(self, harmed: float, mended: float, has_spare: bool) -> float:
        """Until the jobs that were under way, and one submitted since, have all ended."""
        first = min(ended for began, ended in self.times if began >= harmed)
        caught = [ended for began, ended in self.times if began < harmed < ended]
        return max(0, max([first, *caught]) - (harmed if has_spare else mended))
