"""Runs a generated program in ordinary asyncio, with either the real `ctx` or the plain one."""

import asyncio
import time
from collections import Counter, defaultdict
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any

from infra.differential.programs import Part
from tasktrail import Retry, SignalTimeout, StepFailed, TasktrailError

SHORT_S = 0.004
_PAUSE_S = SHORT_S / 2
LONG_S = 1000
"""A long timeout lasts this times its number, so its durable sleep is known by its length."""
_FAILURES = (StepFailed, SignalTimeout, ExceptionGroup)


class Declined(Exception):
    pass


@dataclass
class Trace:
    """What one run of a program has done, and the gates at which its steps wait."""

    effects: Counter[str] = field(default_factory=Counter)
    started: set[tuple[str, int]] = field(default_factory=set)
    unreported: set[str] = field(default_factory=set)
    gates: dict[tuple[str, int], asyncio.Event] = field(
        default_factory=lambda: defaultdict(asyncio.Event)
    )
    recovered_stalls: set[str] = field(default_factory=set)
    """The keys of the stalls whose fallback has ended. On a later entry they do not stall."""
    entries: list[list[str]] = field(default_factory=list)
    """For each entry of the handler, the outcomes that it saw, in order."""


def long_s(part: Part) -> int:
    return LONG_S * int(part.key.rpartition("-")[2])


def _describe(error: BaseException) -> str:
    if isinstance(error, ExceptionGroup):
        return " and ".join(map(_describe, error.exceptions))
    return f"{type(error).__name__} from {error.__cause__!r}"


class Handler:
    def __init__(self, ctx: Any, trace: Trace) -> None:
        self._ctx, self._trace = ctx, trace
        self._seen: list[str] = []
        trace.entries.append(self._seen)

    async def run(self, part: Part) -> Any:
        return await getattr(self, f"_{part.kind.replace(' ', '_')}")(part)

    async def _call(self, part: Part, call: Awaitable[Any]) -> Any:
        try:
            value = await call
        except Exception as error:
            self._seen.append(f"{part.key}: {_describe(error)}")
            raise
        self._seen.append(f"{part.key}: {value!r}")
        return value

    # Calls

    async def _step(self, part: Part, **options: Any) -> Any:
        trace = self._trace

        async def callback(step: Any) -> Any:
            # A re-entry skips a finished step, so what it sees inside is not compared.
            inside = Handler(self._ctx, Trace())
            asked = [await inside.run(one) for one in part.parts]
            trace.started.add((part.key, step.attempt))
            await trace.gates[part.key, step.attempt].wait()
            trace.effects[f"{part.key}/{step.attempt}"] += 1
            trace.unreported.add(part.key)
            if part.option == "declines":
                raise Declined(part.key, 402)
            if part.option == "fails" or (part.option == "flaky" and step.attempt == 1):
                raise OSError(part.key)
            return [part.key, *asked]

        retry = Retry(2) if part.option == "flaky" else None
        return await self._call(part, self._ctx.step(part.key, callback, retry=retry, **options))

    async def _signal(self, part: Part) -> Any:
        timeout_s = 60 if part.option == "times out" else None
        return (
            await self._call(part, self._ctx.wait_for_signal(part.key, part.key, timeout_s))
        ).payload

    async def _sleep(self, part: Part) -> Any:
        return await self._call(part, self._ctx.sleep(part.key, 60))

    async def _child(self, part: Part) -> Any:
        child = await self._call(part, self._ctx.spawn("child", key=part.key))
        joined = self._ctx.wait_for_dependencies(part.key, {"it": child.job_id})
        return (await self._call(part, joined))["it"].output

    async def _now(self, part: Part) -> None:
        await self._call(part, self._ctx.now(part.key))

    async def _send(self, part: Part) -> Any:
        async def send(step: Any) -> str:
            self._trace.effects[part.key] += 1
            return "sent"

        return await self._call(part, self._ctx.send_once(part.key, send))

    async def _patched(self, part: Part) -> None:
        await self._call(part, self._ctx.patched(part.key))

    async def _refused(self, part: Part) -> Any:
        try:
            return await self._call(part, self._ctx.cancel(part.key))
        except TasktrailError as error:
            return error.code

    async def _pause(self, part: Part) -> None:
        await asyncio.sleep(_PAUSE_S)

    async def _stall(self, part: Part) -> Any:
        """Acts like a request outside any step that first times out, and is fast on a re-entry."""
        if part.key not in self._trace.recovered_stalls:
            await asyncio.get_running_loop().create_future()
        await asyncio.to_thread(time.sleep, _PAUSE_S)
        return await self.run(part.parts[0])

    # Constructs

    async def _sequence(self, part: Part) -> Any:
        return [await self.run(one) for one in part.parts]

    async def _gather(self, part: Part) -> Any:
        room = asyncio.Semaphore(1 if part.option == "limited" else len(part.parts))

        async def in_turn(one: Part) -> Any:
            async with room:
                return await self.run(one)

        branches = map(in_turn, part.parts)
        results = await asyncio.gather(*branches, return_exceptions=part.option != "raises")
        return [_describe(one) if isinstance(one, Exception) else one for one in results]

    async def _group(self, part: Part) -> Any:
        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(self.run(one)) for one in part.parts]
        return [task.result() for task in tasks]

    def _tasks(self, parts: tuple[Part, ...]) -> list[asyncio.Task[Any]]:
        tasks = [asyncio.create_task(self.run(one)) for one in parts]
        for task in tasks:
            task.add_done_callback(lambda task: task.cancelled() or task.exception())
        return tasks

    async def _race(self, part: Part) -> Any:
        tasks = self._tasks(part.parts)
        try:
            await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            return [task.result() if task.done() else "open" for task in tasks]
        finally:
            for task in tasks if part.option == "cancels" else ():
                task.cancel()

    async def _in_turn(self, part: Part) -> Any:
        return [await ended for ended in asyncio.as_completed(self._tasks(part.parts))]

    async def _try(self, part: Part) -> Any:
        body, if_declined, otherwise = part.parts
        try:
            return await self.run(body)
        except _FAILURES as error:
            is_declined = isinstance(error.__cause__, Declined)
            return [_describe(error), await self.run(if_declined if is_declined else otherwise)]

    async def _long(self, part: Part) -> Any:
        body, fallback = part.parts
        try:
            return await self.with_timeout(part, lambda: self.run(body))
        except TimeoutError:
            instead = await self.run(fallback)
            self._trace.recovered_stalls.add(body.key)
            return ["late", instead]

    async def _short(self, part: Part) -> Any:
        if part.option != "timeout_s":
            return await self._long(part)
        try:
            return await self._step(part.parts[0], timeout_s=SHORT_S)
        except StepFailed as failed:
            return [failed.error.code, await self.run(part.parts[1])]

    async def with_timeout(self, part: Part, body: Callable[[], Any]) -> Any:
        seconds = SHORT_S if part.kind == "short" else long_s(part)
        if part.option == "timeout":
            async with asyncio.timeout(seconds):
                return await body()
        if part.option == "wait_for":
            return await asyncio.wait_for(body(), seconds)
        tasks = [asyncio.create_task(body())]
        try:
            if part.option == "wait":
                await asyncio.wait(tasks, timeout=seconds)
            else:
                tasks.append(asyncio.create_task(asyncio.sleep(seconds)))
                await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            if not tasks[0].done():
                raise TimeoutError
            return tasks[0].result()
        finally:
            for task in tasks:
                task.cancel()


async def outcome(handler: Handler, program: Part) -> Any:
    try:
        return await handler.run(program)
    except _FAILURES as error:
        return _describe(error)
