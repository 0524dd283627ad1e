"""`ctx.tasks`: a job's keyed commands on tasks, as its owner."""

from typing import Any, Unpack

from tasktrail.adapters.client.tasks.options import TaskChanges, TaskOptions
from tasktrail.adapters.client.tasks.reading import TaskReader
from tasktrail.adapters.worker.context.journaled_calls import JournaledCalls
from tasktrail.adapters.worker.replay.awaiting import must_be_awaited
from tasktrail.adapters.worker.replay.replay import Replay
from tasktrail.commands.tasks.defining import TaskSaved
from tasktrail.commands.tasks.executing import RunStarted
from tasktrail.commands.tasks.from_jobs import CommandFromJob


class JobTasks(TaskReader, JournaledCalls):
    """Reads are not replayed. Put one in a step if a re-entry must get the same answer."""

    def __init__(self, replay: Replay) -> None:
        super().__init__(replay.lease)
        self._lease, self._replay = replay.lease, replay

    @must_be_awaited
    async def command(self, key: str, name: str, /, **fields: Any) -> dict[str, Any]:
        """Any command on tasks, runs, contacts, functions or reviews, once for this key."""
        call = {"key": key, "name": name, "fields": fields}
        return dict(await self._once("command", CommandFromJob, call))

    @must_be_awaited
    async def create(
        self, key: str, /, name: str, description: str, **options: Unpack[TaskOptions]
    ) -> TaskSaved:
        fields = {"name": name, "description": description, **options}
        return TaskSaved(**await self.command(key, "task.create", **fields))

    @must_be_awaited
    async def edit(self, key: str, /, task_id: str, **changes: Unpack[TaskChanges]) -> TaskSaved:
        return TaskSaved(**await self.command(key, "task.update", task_id=task_id, **changes))

    @must_be_awaited
    async def execute(
        self, key: str, /, task_id: str, *, trigger_attempt_token: str | None = None
    ) -> RunStarted:
        """The run is its own work, and is not cancelled with this job."""
        fields = {"task_id": task_id, "trigger_attempt_token": trigger_attempt_token}
        return RunStarted(**await self.command(key, "task.execute", **fields))
