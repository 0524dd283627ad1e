"""Runs a program without Tasktrail, on a `ctx` of bare futures, and ends its calls at random.

The order in which they end is the script that the other runs follow, and the result is the one that
they must reach.
"""

import asyncio
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from random import Random
from types import SimpleNamespace
from typing import Any, NamedTuple

from infra.differential.handler import Handler, Trace, long_s, outcome
from infra.differential.programs import Part
from tasktrail import SignalTimeout, Step, StepFailed, TasktrailError
from tasktrail.domain.jobs.views import ErrorInfo

_LOOP_TURNS_UNTIL_IDLE = 40


class OpenCall(NamedTuple):
    """A call or a timeout that waits for the script to end it."""

    kind: str
    key: str
    number: int = 0
    """A step's attempt, or a timeout's seconds."""


class Move(NamedTuple):
    """Ends the call `what`, as soon as exactly the calls `when_open` are open."""

    when_open: frozenset[OpenCall] | None
    """None means right after the previous move, before the handler has reacted to that one."""
    what: OpenCall


@dataclass
class Script:
    moves: list[Move]
    result: Any
    effects: Counter[str]


class _PlainContext:
    def __init__(self, never: set[str]) -> None:
        self.never = never
        self.open: dict[OpenCall, asyncio.Future[None]] = {}

    async def until(self, what: OpenCall) -> None:
        future = self.open[what] = asyncio.get_running_loop().create_future()
        try:
            await future
        finally:
            del self.open[what]

    async def step(self, key: str, callback: Any, retry: Any, timeout_s: Any = None) -> Any:
        if timeout_s:
            await self.until(OpenCall("at once", key))
            raise StepFailed(key, 1, ErrorInfo(code="timeout", message=""))
        try:
            return await callback(Step(None, 1, key))
        except Exception as error:
            if retry is None:
                raise StepFailed(key, 1, ErrorInfo(code="exception", message="")) from error
        await self.until(OpenCall("retry", key))
        return await callback(Step(None, 2, key))

    async def wait_for_signal(self, key: str, name: str, timeout_s: Any) -> Any:
        await self.until(OpenCall("expiry" if timeout_s else "signal", key))
        if timeout_s:
            raise SignalTimeout
        return SimpleNamespace(payload=key)

    async def sleep(self, key: str, seconds: float) -> None:
        await self.until(OpenCall("sleep", key))

    async def wait_for_dependencies(self, key: str, dependencies: Any) -> Any:
        await self.until(OpenCall("dependencies", key))
        return {"it": SimpleNamespace(output=key)}

    async def spawn(self, handler: str, key: str) -> Any:
        await self.now(key)
        return SimpleNamespace(job_id=key)

    async def now(self, key: str) -> None:
        await self.until(OpenCall("at once", key))

    patched = now

    async def send_once(self, key: str, callback: Any) -> Any:
        await self.now(key)
        return await callback(None)

    async def cancel(self, key: str) -> None:
        await self.now(key)
        raise TasktrailError("not_found", key)


class _Gate:
    def __init__(self, ctx: _PlainContext, step: tuple[str, int]) -> None:
        self.wait = partial(ctx.until, OpenCall("step", *step))


class _Gates(dict[tuple[str, int], Any]):
    """Stands in for `Trace.gates`, so that a step waits for the script like any other call."""

    def __init__(self, ctx: _PlainContext) -> None:
        self._ctx = ctx

    def __missing__(self, step: tuple[str, int]) -> _Gate:
        return _Gate(self._ctx, step)


class _PlainHandler(Handler):
    """Time does not pass here. The script says when a timeout has run out."""

    async def _pause(self, part: Part) -> None:
        await self._ctx.now(part.key)

    async def with_timeout(self, part: Part, body: Callable[[], Any]) -> Any:
        is_short = part.kind == "short"
        due = (
            OpenCall("at once", part.key)
            if is_short
            else OpenCall("timeout", part.key, long_s(part))
        )
        work, timer = asyncio.create_task(body()), asyncio.create_task(self._ctx.until(due))
        try:
            await asyncio.wait([work, timer], return_when=asyncio.FIRST_COMPLETED)
            if not work.done():
                raise TimeoutError
            return work.result()
        finally:
            work.cancel()
            timer.cancel()


def _keys_that_never_end(part: Part) -> set[str]:
    own = {part.key} if part.option == "never" else set()
    return own.union(*map(_keys_that_never_end, part.parts))


async def _until_idle() -> None:
    for _ in range(_LOOP_TURNS_UNTIL_IDLE):
        await asyncio.sleep(0)


async def write_script(program: Part, seed: int) -> Script:
    rng = Random(seed)
    ctx = _PlainContext(_keys_that_never_end(program))
    trace = Trace(gates=_Gates(ctx))
    moves: list[Move] = []
    running = asyncio.create_task(outcome(_PlainHandler(ctx, trace), program))
    before: frozenset[OpenCall] = frozenset()
    while True:
        await _until_idle()
        if running.done():
            break
        if at_once := [one for one in ctx.open if one.kind == "at once"]:
            ctx.open[at_once[0]].set_result(None)
            before = frozenset()
            continue
        # A long timeout has a durable sleep only once its job has nothing else to do.
        has_steps = any(one.kind == "step" for one in ctx.open)
        choices = sorted(one for one in ctx.open if not (has_steps and one.kind == "timeout"))
        what = rng.choice([one for one in choices if one.key not in ctx.never])
        is_open = frozenset(one for one in ctx.open if one.kind != "timeout")
        # Two simple waits that were both open may end back to back, but never three.
        is_simple_wait = what.kind in ("signal", "sleep", "expiry")
        follows_at_once = is_simple_wait and what in before and rng.random() < 0.5
        moves.append(Move(None if follows_at_once else is_open, what))
        before = is_open if is_simple_wait and not follows_at_once else frozenset()
        ctx.open[what].set_result(None)
    while ctx.open:
        for future in list(ctx.open.values()):
            future.cancel()
        await _until_idle()
    return Script(moves, running.result(), trace.effects.copy())
