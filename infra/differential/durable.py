"""The program as a job of the real engine, with the world moving as its script says."""

import asyncio
import contextvars
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

from pydantic import BaseModel

from infra.differential.handler import LONG_S, Handler, World, outcome
from infra.differential.plain import Open, Script
from infra.differential.programs import Part
from tasktrail import App, Context, TasktrailError
from tasktrail.adapters.sdk.testing import Engine
from tasktrail.adapters.server.writing.writer_thread import wall_clock
from tasktrail.adapters.worker.replay.journal import TIMEOUT_KEY
from tasktrail.adapters.worker.replay.lease import Lease
from tasktrail.commands import timers
from tasktrail.commands.engine.requests import Decision, Reply
from tasktrail.commands.engine.unit import Unit
from tasktrail.domain import limits
from tasktrail.domain.caches import SizedCache
from tasktrail.domain.jobs.events import CallAbandoned
from tasktrail.domain.jobs.job import Job, Wait, mark_key, note_key, stream
from tasktrail.domain.wire import times

PATIENCE_S = 90
"""Only turns a hang into a failure."""


class Difference(AssertionError):
    pass


class _Timer(BaseModel):
    name: str


def _fire(unit: Unit, timer: _Timer) -> Reply:
    timers.fire(unit, timer.name)
    return {}


_FIRE = Decision("timer", _Timer, _Timer, _fire)
"""The clock stands still, so that many programs can share it. Each fires its own timers."""


class Runner:
    """A `cold` one ends each invocation after each thing that it records, and keeps nothing."""

    def __init__(self, db: str, *, cold: bool) -> None:
        self.cold = cold
        self._runs: dict[int, tuple[Part, World]] = {}
        self._worlds: dict[str, World] = {}
        self._releases: set[asyncio.Task[None]] = set()
        app = App(sandbox=False)

        @app.job
        async def program(ctx: Context, seed: int) -> Any:
            part, world = self._runs[seed]
            self._worlds[ctx.job_id] = world
            return await outcome(Handler(ctx, world), part)

        @app.job
        async def child(ctx: Context) -> Any:
            return (await ctx.wait_for_signal("end", "end")).payload

        options = {"embeddings": None, "hold_s": 0 if cold else 3600}
        self.engine = Engine(app, db, wall_clock(), options)

    def interrupt(self, lease: Lease, name: str, fields: Any) -> None:
        """Unless that would repeat an effect, as any crash between it and its record does."""
        world = self._worlds.get(lease.job_id)
        invocation = self.engine._workers[0]._running.get(lease.job_id)
        if world is None or invocation is None or invocation.lease is not lease:
            return
        if name in ("complete_step", "fail_step"):
            world.unreported.discard(fields["key"])
        is_sending = any(
            call_id[0] == "send" and calls[0].state == "performing"
            for call_id, calls in invocation.replay.calls.by_id.items()
        )
        if world.unreported or is_sending:
            return

        async def release() -> None:
            with suppress(TasktrailError):
                await lease.send("release", {})

        task = asyncio.create_task(release(), context=contextvars.Context())
        self._releases.add(task)
        task.add_done_callback(self._releases.discard)
        lease.stop()

    async def run(self, seed: int, program: Part, script: Script) -> tuple[Any, World]:
        world, jobs = World(), self.engine.client.jobs
        self._runs[seed] = program, world
        job_id = (await jobs.spawn("program", input=seed)).job_id
        for when_open, what in script.moves:
            if when_open is not None:
                await self._until(
                    job_id,
                    world,
                    lambda found, wanted=when_open: _steady(found) == wanted,
                    when_open,
                )
            wanted = Open("timeout", "", what.number) if what.kind == "timeout" else what
            wait = (
                await self._until(job_id, world, lambda found, one=wanted: one in found, {wanted})
            )[wanted]
            await self._move(job_id, world, what, wait)
        job = await jobs.wait(job_id, timeout=PATIENCE_S)
        await jobs.cancel(job_id)
        del self._runs[seed], self._worlds[job_id]
        if job.status != "succeeded":
            raise Difference(f"the job is {job.status}: {job.error or job.waits}")
        return job.output, world

    async def _move(self, job_id: str, world: World, what: Open, wait: Wait | None) -> None:
        jobs = self.engine.client.jobs
        if wait is None:
            world.gates[what.key, what.number].set()
        elif what.kind == "signal":
            await jobs.signal(job_id, what.key, what.key)
        elif what.kind == "dependencies":
            await jobs.signal(wait.dependencies[0], "end", what.key)
        else:
            await self.engine._server.decide(_FIRE, _Timer(name=f"{stream(job_id)}#{wait.asked}"))

    async def _until(
        self, job_id: str, world: World, is_met: Callable[[Any], bool], wanted: Any
    ) -> dict[Open, Wait | None]:
        deadline = time.monotonic() + PATIENCE_S
        while True:
            job = self.engine._server._world.state.live.get(stream(job_id))
            if not isinstance(job, Job):
                ended = await self.engine.client.jobs.get(job_id)
                raise Difference(f"the job has ended early, with {ended.error or ended.output}")
            if is_met(found := self._open(job, world)):
                return found
            if time.monotonic() > deadline:
                raise Difference(f"{sorted(wanted)} should be open, and {sorted(found)} are")
            await asyncio.sleep(0.01)

    def _open(self, job: Job, world: World) -> dict[Open, Wait | None]:
        """By the log, so that an invocation's end in between changes nothing."""
        found: dict[Open, Wait | None] = {}
        for key, attempt in world.started:
            mark = job.marks.get(mark_key("step", key, "1"))
            is_over = mark and (mark.settled or mark.failures >= attempt)
            if not (is_over or note_key(CallAbandoned, "step", key, "1") in job.marks):
                found[Open("step", key, attempt)] = None
        for wait in list(job.waits.values()):
            key = wait.key or ""
            if key.startswith(TIMEOUT_KEY):
                left_s = ((wait.until or 0) - self.engine._now) / times.span(1)
                found[Open("timeout", "", round(left_s / LONG_S) * LONG_S)] = wait
            else:
                found[Open("expiry" if wait.signal_name and wait.until else wait.kind, key)] = wait
        return found


def _steady(found: dict[Open, Wait | None]) -> set[Open]:
    return {one for one in found if one.kind != "timeout"}


@asynccontextmanager
async def runners() -> AsyncIterator[list[Runner]]:
    """One that runs straight through, and a cold one."""
    record = Lease.record

    async def record_and_interrupt(lease: Lease, name: str, fields: Any, made: Any = None) -> Any:
        result = await record(lease, name, fields, made)
        cold.interrupt(lease, name, fields)
        return result

    with (
        TemporaryDirectory(prefix="tasktrail-differential-") as folder,
        patch.object(Lease, "record", record_and_interrupt),
        patch.object(limits, "HELD_AFTER_CALLS", 0),
    ):
        straight = Runner(f"sqlite:///{folder}/straight.db", cold=False)
        cold = Runner(f"sqlite:///{folder}/cold.db", cold=True)
        async with straight.engine._running, cold.engine._running:
            for runner in (straight, cold):
                runner.engine._server = await runner.engine._start()
            cold.engine._workers[0]._held._journals = SizedCache(0)
            yield [straight, cold]
