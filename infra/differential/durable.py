"""Runs a program as a job of the real engine, and ends its calls in the order of the script."""

import asyncio
import contextvars
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from itertools import takewhile
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

from cachetools import LRUCache
from pydantic import BaseModel

from infra.differential.handler import LONG_S, Handler, Trace, outcome
from infra.differential.plain import OpenCall, Script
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
from tasktrail.domain.jobs.events import CallAbandoned
from tasktrail.domain.jobs.job import Job, Wait, call_key, note_key, stream
from tasktrail.domain.wire import times

TIMEOUT_S = 90
"""After this long, a hang counts as a difference. No passing run depends on the value."""


class Difference(AssertionError):
    pass


class _Timer(BaseModel):
    name: str


def _fire(unit: Unit, timer: _Timer) -> Reply:
    timers.fire(unit, timer.name)
    return {}


_FIRE = Decision("timer", _Timer, _Timer, _fire)
"""Fires one timer. The clock stands still, so that many programs can share one engine."""


def _forget_unrecorded_refusals(trace: Trace, unsent_notes: list[Any]) -> None:
    """A refusal is recorded only before a later call takes effect, so an interruption can lose it.

    Nothing has depended on it by then, and the next entry may get it in another order.
    """
    lost = {note["key"] for note in unsent_notes if note["kind"] == "refused"}
    seen = trace.entries[-1]
    seen[:] = takewhile(lambda outcome: outcome.partition(":")[0] not in lost, seen)


class Runner:
    """Runs programs on an engine of its own.

    A `cold` runner stops the handler each time that it records something, and caches no journal.
    So the job must be replayed from the log again and again.
    """

    def __init__(self, db: str, *, cold: bool) -> None:
        self.cold = cold
        self._runs: dict[int, tuple[Part, Trace]] = {}
        self._traces: dict[str, Trace] = {}
        self._releases: set[asyncio.Task[None]] = set()
        app = App(sandbox=False)

        @app.job
        async def program(ctx: Context, seed: int) -> Any:
            part, trace = self._runs[seed]
            self._traces[ctx.job_id] = trace
            return await outcome(Handler(ctx, trace), part)

        @app.job
        async def child(ctx: Context) -> Any:
            return (await ctx.wait_for_signal("end", "end")).payload

        options = {"embeddings": None, "hold_s": 0 if cold else 3600}
        self.engine = Engine(app, db, wall_clock(), options)

    def interrupt(self, lease: Lease, name: str, fields: Any) -> None:
        """Stops the handler and releases its job, unless an effect has not been recorded yet.

        Stopping between an effect and its record would repeat the effect, as any crash there does.
        """
        trace = self._traces.get(lease.job_id)
        invocation = self.engine._workers[0]._running.get(lease.job_id)
        if trace is None or invocation is None or invocation.lease is not lease:
            return
        if name in ("complete_step", "fail_step"):
            trace.unreported.discard(fields["key"])
        is_sending = any(
            call_id[0] == "send" and calls[0].state == "performing"
            for call_id, calls in invocation.replay.calls.by_id.items()
        )
        if trace.unreported or is_sending:
            return
        _forget_unrecorded_refusals(trace, invocation.replay.notes.unsent)

        async def release() -> None:
            with suppress(TasktrailError):
                await lease.send("release", {})

        task = asyncio.create_task(release(), context=contextvars.Context())
        self._releases.add(task)
        task.add_done_callback(self._releases.discard)
        lease.stop()

    async def run(self, seed: int, program: Part, script: Script) -> tuple[Any, Trace]:
        trace, jobs = Trace(), self.engine.client.jobs
        self._runs[seed] = program, trace
        job_id = (await jobs.spawn("program", input=seed)).job_id
        for when_open, what in script.moves:
            if when_open is not None:
                await self._until(
                    job_id,
                    trace,
                    lambda found, wanted=when_open: _without_timeouts(found) == wanted,
                    when_open,
                )
            wanted = OpenCall("timeout", "", what.number) if what.kind == "timeout" else what
            waits = await self._until(
                job_id, trace, lambda found, one=wanted: one in found, {wanted}
            )
            await self._move(job_id, trace, what, waits[wanted])
        job = await jobs.wait(job_id, timeout=TIMEOUT_S)
        await jobs.cancel(job_id)
        del self._runs[seed], self._traces[job_id]
        if job.status != "succeeded":
            raise Difference(f"the job is {job.status}: {job.error or job.waits}")
        return job.output, trace

    async def _move(self, job_id: str, trace: Trace, what: OpenCall, wait: Wait | None) -> None:
        jobs = self.engine.client.jobs
        if wait is None:
            trace.gates[what.key, what.number].set()
        elif what.kind == "signal":
            await jobs.signal(job_id, what.key, what.key)
        elif what.kind == "dependencies":
            await jobs.signal(wait.dependencies[0], "end", what.key)
        else:
            await self.engine._server.decide(
                _FIRE, _Timer(name=f"{stream(job_id)}#{wait.asked_version}")
            )

    async def _until(
        self, job_id: str, trace: Trace, is_met: Callable[[Any], bool], wanted: Any
    ) -> dict[OpenCall, Wait | None]:
        deadline = time.monotonic() + TIMEOUT_S
        while True:
            job = self.engine._server.world.state.live.get(stream(job_id))
            if not isinstance(job, Job):
                ended = await self.engine.client.jobs.get(job_id)
                raise Difference(f"the job has ended early, with {ended.error or ended.output}")
            if is_met(found := self._open(job, trace)):
                return found
            if time.monotonic() > deadline:
                raise Difference(f"{sorted(wanted)} should be open, and {sorted(found)} are")
            await asyncio.sleep(0.01)

    def _open(self, job: Job, trace: Trace) -> dict[OpenCall, Wait | None]:
        """The job's open calls according to the log, whether or not its handler is running now."""
        found: dict[OpenCall, Wait | None] = {}
        for key, attempt in trace.started:
            mark = job.call_records.get(call_key("step", key, "1"))
            is_over = mark and (mark.settled or mark.failures >= attempt)
            if not (is_over or note_key(CallAbandoned, "step", key, "1") in job.call_records):
                found[OpenCall("step", key, attempt)] = None
        for wait in list(job.waits.values()):
            key = wait.key or ""
            if key.startswith(TIMEOUT_KEY):
                left_s = ((wait.until or 0) - self.engine._now) / times.span(1)
                found[OpenCall("timeout", "", round(left_s / LONG_S) * LONG_S)] = wait
            else:
                kind = "expiry" if wait.signal_name and wait.until else wait.kind
                found[OpenCall(kind, key)] = wait
        return found


def _without_timeouts(found: dict[OpenCall, Wait | None]) -> set[OpenCall]:
    return {one for one in found if one.kind != "timeout"}


@asynccontextmanager
async def runners() -> AsyncIterator[list[Runner]]:
    """Yields a runner that never interrupts a handler, and a cold one."""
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
            cold.engine._workers[0]._suspended._journals = LRUCache(
                0, getsizeof=lambda journal: journal.size
            )
            yield [straight, cold]
