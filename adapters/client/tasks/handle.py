"""A handle with which to follow and steer one run of a task."""

from typing import Any

from tasktrail.adapters.client.connection import Connection
from tasktrail.adapters.client.deadlines import deadline_in, next_wait_s
from tasktrail.adapters.client.exceptions import RunFailed
from tasktrail.adapters.client.jobs import Jobs
from tasktrail.adapters.client.trees.client import Trees
from tasktrail.domain.tasks.run import State
from tasktrail.domain.tasks.views import RunInfo


class RunHandle:
    """It holds only the run's key. The run goes on whether or not anyone keeps a handle."""

    run_key: str

    def __init__(self, connection: Connection, jobs: Jobs, trees: Trees, run_key: str) -> None:
        self._connection = connection
        self._jobs = jobs
        self._trees = trees
        self.run_key = run_key

    async def get(self) -> RunInfo:
        return RunInfo(**await self._connection.query("run.get", {"run_key": self.run_key}))

    async def pause(self) -> None:
        await self._connection.command("run.pause", run_key=self.run_key)

    async def resume(self) -> None:
        await self._connection.command("run.resume", run_key=self.run_key)

    async def interject(self, message: str) -> None:
        """Give a message to an agentic run's next model call, or signal `interject` to a job."""
        await self._connection.command("run.interject", run_key=self.run_key, message=message)

    async def stop(self, reason: str | None = None) -> State:
        """Stop the run, and return its final state. One that had already ended keeps its state."""
        stopped = await self._connection.command("run.stop", run_key=self.run_key, reason=reason)
        state: State = stopped["state"]
        return state

    async def wait(self, *, timeout: float | None = None) -> RunInfo:
        """The run as soon as it has ended, or as it is when `timeout` seconds have passed."""
        deadline = deadline_in(timeout)
        while True:
            wait_s = next_wait_s(deadline)
            fields = {"run_key": self.run_key, "timeout_s": wait_s}
            run = RunInfo(**await self._connection.query("run.wait", fields, wait_s))
            if run.state != "running" or not next_wait_s(deadline):
                return run

    async def result(self, *, timeout: float | None = None) -> Any:
        """Its job's output, or its answer's data. Raises `RunFailed`, or `TimeoutError`."""
        run = await self.wait(timeout=timeout)
        if run.state == "running":
            raise TimeoutError(f"run {run.run_key} has not ended after {timeout:g} s")
        if run.state != "completed":
            raise RunFailed(run)
        if run.job_id:
            return await self._jobs.result(run.job_id)
        if run.answer_id is None:
            return None
        [answer] = await self._trees.context(run.tree_id or "", run.answer_id, limit=1)
        return answer.content.data
