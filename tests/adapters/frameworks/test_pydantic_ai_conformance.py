"""Pydantic AI's own suite for durable engines."""

import pytest
from pydantic_ai.durable_exec.conformance import DurableEngineSuite, EngineRun

from tasktrail import App, Retry, testing
from tasktrail.pydantic_ai import TasktrailDurability


class Tasktrail:
    """Each run fails at its end, so that `job.retry` can take it up again from any step."""

    name = "Tasktrail"

    def __init__(self, db):
        self.app = App(sandbox=False)
        self.db = db
        self.agents, self.outputs, self.newest = {}, {}, {}
        self.app.job(name="run", retry=Retry(1))(self.handle)

    async def handle(self, ctx, input: list):
        try:
            self.outputs[ctx.job_id] = (await self.agents[input[0]].run(input[1])).output
        except Exception as error:
            self.outputs[ctx.job_id] = error
        await ctx.step("end", lambda step: None)
        raise RuntimeError("the run is over")

    def durability(self):
        return TasktrailDurability()

    async def run(self, agent, prompt):
        name = str(len(self.agents))
        self.agents[name] = agent
        return await self.recorded(name, lambda jobs: jobs.spawn("run", input=[name, prompt]))

    async def recover(self, run, *, after=None):
        step = None if after is None else run.units[after]
        job_id = self.newest[run.id]
        return await self.recorded(run.id, lambda jobs: jobs.retry(job_id, from_step=step))

    async def recorded(self, name, start):
        """Each run has a new engine, which knows only what the store has."""
        async with testing.engine(self.app, db=self.db) as engine:
            jobs = engine.client.jobs
            job_id = self.newest[name] = (await start(jobs)).job_id
            ended = await jobs.wait(job_id, timeout=90)
            assert ended.status == "failed" and "the run is over" in ended.error.message, ended
            steps = [one for one in (await jobs.steps(job_id)).items if one.key != "end"]
        units = [one.key for one in steps if one.status == "completed"]
        failed = [one.key for one in steps if one.status != "completed"]
        return EngineRun(name, self.outputs[job_id], units, failed=failed)


class TestTasktrail(DurableEngineSuite):
    @pytest.fixture
    def engine(self, monkeypatch, sqlite_db):
        monkeypatch.setenv("PYDANTIC_AI_REQUIRE_CONFORMANCE_EXTRAS", "1")
        return Tasktrail(sqlite_db)
