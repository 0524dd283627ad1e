"""A handler's asyncio tasks, and whether any of them is busy with something besides its context.

This reads two private attributes of `asyncio.Task`, `_fut_waiter` and `_callbacks`, because nothing
public says what a task waits for. `tests/adapters/worker/test_concurrency.py` fails without them.
"""

import asyncio
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from types import FrameType
from typing import Any, Literal

from tasktrail.adapters.worker.journal import CallId

Blocked = Literal["call", "tasks", "primitive", "outside"]
"""On a call of its context, on other tasks, on a lock, event or queue, or on anything else."""

_JOINS = ("asyncio.tasks", "asyncio.taskgroups")
_PRIMITIVES = ("asyncio.locks", "asyncio.queues")
_ANYIO_INNER = ("TaskGroup.", "Event.", "Lock.", "Semaphore.", "CapacityLimiter.")
_SAMPLED = 64


class Turn(asyncio.Future[None]):
    """What a call of the context waits on."""

    def give(self) -> None:
        if not self.done():
            self.set_result(None)


@dataclass(slots=True, eq=False)
class Branch:
    """One task of a handler."""

    task: asyncio.Task[Any]
    parent: "Branch | None"
    place: tuple[Any, ...]
    """Where it is in the code, in terms that every entry shares. What it starts is named so."""
    started: dict[str, int] | None = None
    mishaps: list[CallId] = field(default_factory=list)
    """What has gone wrong in its sight, with no effect of its own since."""
    is_calling: bool = False
    was_awaited: bool = False

    def move_to(self, place: tuple[Any, ...]) -> None:
        self.place = place
        self.started = None

    def name_next(self, what: str) -> tuple[Any, ...]:
        started = self.started = self.started or {}
        started[what] = started.get(what, 0) + 1
        return (self.place, what, started[what])

    def saw_mishap(self, call_id: CallId) -> None:
        for branch in self.lineage():
            branch.mishaps.append(call_id)

    def lineage(self) -> Iterator["Branch"]:
        branch: Branch | None = self
        while branch:
            yield branch
            branch = branch.parent


def _frames(task: asyncio.Task[Any]) -> list[FrameType]:
    """From the task's coroutine to the one that is waiting."""
    frames: list[FrameType] = []
    coroutine: object = task.get_coro()
    while frame := getattr(coroutine, "cr_frame", None):
        frames.append(frame)
        coroutine = getattr(coroutine, "cr_await", None)
    return frames


def _module(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__"))


def blocked_on(task: asyncio.Task[Any]) -> Blocked:
    waiter = task._fut_waiter  # type: ignore[attr-defined]
    if waiter is None or waiter.done():
        return "outside"
    if isinstance(waiter, Turn):
        return "call"
    frames = _frames(task)
    # `gather` gives a future of its own, and `shield` one that is told when the inner one ends.
    if isinstance(waiter, asyncio.Task) or _is_combined(waiter):
        return "tasks"
    for frame in reversed(frames):
        module, function = _module(frame), frame.f_code.co_qualname
        if module in _JOINS:
            return "outside" if function == "sleep" else "tasks"
        if module.startswith("anyio._backends"):
            # Its sockets wait on events too.
            return "primitive" if function.startswith(_ANYIO_INNER) else "outside"
        if module not in _PRIMITIVES:
            return "outside" if frame is frames[-1] else "primitive"
    return "primitive" if frames else "outside"


def _is_combined(future: asyncio.Future[Any]) -> bool:
    callbacks = (getattr(one, "__module__", None) for one in _callbacks(future))
    return type(future).__module__ == "asyncio.tasks" or "asyncio.tasks" in callbacks


def _callbacks(future: asyncio.Future[Any]) -> list[Any]:
    callbacks = (callback for callback, _ in future._callbacks or ())
    return [one.func if isinstance(one, partial) else one for one in callbacks]


def _is_awaited(task: asyncio.Task[Any]) -> bool:
    return any(
        isinstance(getattr(callback, "__self__", None), asyncio.Task)
        or (getattr(callback, "__module__", None) or "").startswith(("asyncio.", "anyio."))
        for callback in _callbacks(task)
    )


class Branches:
    def __init__(self, root: asyncio.Task[Any], loop: asyncio.AbstractEventLoop) -> None:
        self._loop = loop
        self._has_lost_one = False
        self.root = Branch(root, None, (), was_awaited=True)
        self.live = {root: self.root}
        self.context: object = None
        """The handler's `ctx`. A task that has it at hand may yet make a call."""
        self._unawaited: dict[Branch, None] = {}

    def current(self) -> Branch | None:
        task = asyncio.current_task(self._loop)
        return self.live.get(task) if task else None

    def add(self, task: asyncio.Task[Any]) -> Branch:
        parent = self.current() or self.root
        name = getattr(task.get_coro(), "__qualname__", "")
        branch = self.live[task] = Branch(task, parent, parent.name_next(name))
        branch.mishaps += parent.mishaps
        self._unawaited[branch] = None
        return branch

    def discard(self, task: asyncio.Task[Any]) -> None:
        if branch := self.live.pop(task, None):
            self._unawaited.pop(branch, None)
            self._has_lost_one |= task.cancelled()

    def has_lost_one(self) -> bool:
        """Whether any task of the handler has been cancelled."""
        return self._has_lost_one or any(task.cancelling() for task in list(self.live))

    def note_awaited(self) -> None:
        """A race's loser differs from work that was left to run only in having been awaited."""
        if not self._unawaited:
            return
        for branch in list(islice(self._unawaited, _SAMPLED)):
            if _is_awaited(branch.task):
                branch.was_awaited = True
                del self._unawaited[branch]

    def that_matter(self) -> dict[Branch, Blocked]:
        """The tasks on which the handler may depend. A library's background task is not one."""
        states = {one: blocked_on(one.task) for one in self.live.values() if not one.task.done()}
        found: dict[Branch, Blocked] = {}
        for branch, state in states.items():
            parent_joins = branch.parent not in states or found.get(branch.parent) == "tasks"
            if (
                branch is self.root
                or branch.is_calling
                or (parent_joins and _is_awaited(branch.task))
                or self.can_call(branch)
            ):
                found[branch] = state
        # Nothing tells who will release a lock or fill a queue.
        return states if "primitive" in found.values() else found

    def can_call(self, branch: Branch) -> bool:
        for frame in _frames(branch.task) if self.context else ():
            names = frame.f_locals
            members = getattr(names.get("self"), "__dict__", {})
            if any(value is self.context for value in (*names.values(), *members.values())):
                return True
        return False
