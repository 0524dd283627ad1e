"""The program with no Tasktrail: a `ctx` of bare futures. This run writes the world's script."""

import asyncio
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from random import Random
from types import SimpleNamespace
from typing import Any, NamedTuple

from infra.differential.handler import Handler, World, long_s, outcome
from infra.differential.programs import Part
from tasktrail import SignalTimeout, Step, StepFailed, TasktrailError
from tasktrail.domain.jobs.views import ErrorInfo

_TURNS_TO_REST = 40


class Open(NamedTuple):
    """Something that the world can move."""

    kind: str
    key: str
    number: int = 0
    """A step's attempt, or a timeout's seconds."""


class Move(NamedTuple):
    when_open: frozenset[Open] | None
    """None if it follows the last move at once, before the handler has reacted to that."""
    what: Open


@dataclass
class Script:
    moves: list[Move]
    result: Any
    effects: Counter[str]


class _PlainContext:
    def __init__(self, never: set[str]) -> None:
        self.never = never
        self.open: dict[Open, asyncio.Future[None]] = {}

    async def until(self, what: Open) -> None:
        future = self.open[what] = asyncio.get_running_loop().create_future()
        try:
            await future
        finally:
            del self.open[what]

    async def step(self, key: str, callback: Any, retry: Any, timeout_s: Any = None) -> Any:
        if timeout_s:
            await self.until(Open("at once", key))
            raise StepFailed(key, 1, ErrorInfo(code="timeout", message=""))
        try:
            return await callback(Step(None, 1, key))
        except Exception as error:
            if retry is None:
                raise StepFailed(key, 1, ErrorInfo(code="exception", message="")) from error
        await self.until(Open("retry", key))
        return await callback(Step(None, 2, key))

    async def wait_for_signal(self, key: str, name: str, timeout_s: Any) -> Any:
        await self.until(Open("expiry" if timeout_s else "signal", key))
        if timeout_s:
            raise SignalTimeout
        return SimpleNamespace(payload=key)

    async def sleep(self, key: str, seconds: float) -> None:
        await self.until(Open("sleep", key))

    async def wait_for_dependencies(self, key: str, dependencies: Any) -> Any:
        await self.until(Open("dependencies", key))
        return {"it": SimpleNamespace(output=key)}

    async def spawn(self, handler: str, key: str) -> Any:
        await self.now(key)
        return SimpleNamespace(job_id=key)

    async def now(self, key: str) -> None:
        await self.until(Open("at once", key))

    patched = now

    async def send_once(self, key: str, callback: Any) -> Any:
        await self.now(key)
        return await callback(None)

    async def cancel(self, key: str) -> None:
        await self.now(key)
        raise TasktrailError("not_found", key)


class _Gate:
    def __init__(self, ctx: _PlainContext, step: tuple[str, int]) -> None:
        self.wait = partial(ctx.until, Open("step", *step))


class _Gates(dict[tuple[str, int], Any]):
    ctx: _PlainContext

    def __missing__(self, step: tuple[str, int]) -> _Gate:
        return _Gate(self.ctx, step)


class _PlainHandler(Handler):
    """Time does not pass here. The world says when a timeout has run out."""

    async def _pause(self, part: Part) -> None:
        await self._ctx.now(part.key)

    async def limited(self, part: Part, body: Callable[[], Any]) -> Any:
        is_short = part.kind == "short"
        due = Open("at once", part.key) if is_short else Open("timeout", part.key, long_s(part))
        work, timer = asyncio.create_task(body()), asyncio.create_task(self._ctx.until(due))
        try:
            await asyncio.wait([work, timer], return_when=asyncio.FIRST_COMPLETED)
            if not work.done():
                raise TimeoutError
            return work.result()
        finally:
            work.cancel()
            timer.cancel()


def _never(part: Part) -> set[str]:
    own = {part.key} if part.option == "never" else set()
    return own.union(*map(_never, part.parts))


async def write_script(program: Part, seed: int) -> Script:
    dice, ctx, gates = Random(seed), _PlainContext(_never(program)), _Gates()
    gates.ctx = ctx
    world, moves = World(gates=gates), list[Move]()
    running = asyncio.create_task(outcome(_PlainHandler(ctx, world), program))
    before: frozenset[Open] = frozenset()
    while True:
        for _ in range(_TURNS_TO_REST):
            await asyncio.sleep(0)
        if running.done():
            break
        if at_once := [one for one in ctx.open if one.kind == "at once"]:
            ctx.open[at_once[0]].set_result(None)
            before = frozenset()
            continue
        # A long timeout has a durable sleep only once its job has nothing else to do.
        has_steps = any(one.kind == "step" for one in ctx.open)
        choices = sorted(one for one in ctx.open if not (has_steps and one.kind == "timeout"))
        what = dice.choice([one for one in choices if one.key not in ctx.never])
        is_open = frozenset(one for one in ctx.open if one.kind != "timeout")
        can_follow = what in before and what.kind in ("signal", "sleep", "expiry")
        moves.append(Move(None if can_follow and dice.random() < 0.5 else is_open, what))
        before = is_open if what.kind in ("signal", "sleep", "expiry") else frozenset()
        if moves[-1].when_open is None:
            before = frozenset()
        ctx.open[what].set_result(None)
    while ctx.open:
        for future in list(ctx.open.values()):
            future.cancel()
        for _ in range(_TURNS_TO_REST):
            await asyncio.sleep(0)
    return Script(moves, running.result(), world.effects.copy())
