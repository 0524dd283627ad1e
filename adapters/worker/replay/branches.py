"""A handler's asyncio tasks, and what each of them is waiting for.

This reads two private attributes of `asyncio.Task`, `_fut_waiter` and `_callbacks`, because nothing
public says what a task waits for. The tests of replay fail without them.

It also recognizes code by the names of its modules and functions. If one of ours that is named here
moves or is renamed, change the string too.
"""

import asyncio
import gc
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from types import AsyncGeneratorType, CoroutineType, FrameType, GeneratorType
from typing import Any, Literal

from tasktrail.adapters.worker.replay.journal import CallId

Blocked = Literal["call", "tasks", "primitive", "outside"]
"""What a task waits for: a call of its context, other tasks, a lock, event or queue, or anything
else, such as a socket.
"""

_JOINS = ("asyncio.tasks", "asyncio.taskgroups")
_PRIMITIVES = ("asyncio.locks", "asyncio.queues")
_ANYIO_INNER = ("TaskGroup.", "Event.", "Lock.", "Semaphore.", "CapacityLimiter.")
_INTERNAL_MODULES = (
    "asyncio.",
    "anyio.",
    "async_timeout",
    "contextlib",
    "tasktrail.adapters.worker.",
)
_TOOL_SOURCES = ("tasktrail.adapters.worker.mcp.", "tasktrail.adapters.worker.sandbox.")
_WRAPPERS = (
    "async_generator_asend",
    "async_generator_athrow",
    "anext_awaitable",
    "coroutine_wrapper",
)
"""Awaitables that wrap another one. Only `gc.get_referents` can find what is inside them."""
_SAMPLED = 64


class Wakeup(asyncio.Future[None]):
    """The future on which a call waits. Its class tells `blocked_on` that a task is in a call."""

    def wake(self) -> None:
        if not self.done():
            self.set_result(None)


@dataclass(slots=True, eq=False)
class Branch:
    """One task of a handler."""

    task: asyncio.Task[Any]
    parent: "Branch | None"
    place: tuple[Any, ...]
    """Where the task is in the handler's code, in terms that are the same in every invocation. The
    tasks and timers that it starts are named after this, and those names go into stored keys.
    """
    started: dict[str, int] | None = None
    failures_seen: set[CallId] = field(default_factory=set)
    """The failures and timeouts that this task has seen since its last call with an effect."""
    is_own: bool = True
    """False if a library has started it."""
    is_calling: bool = False
    awaits_sequencer: bool = False
    """True while it is in an `asyncio.sleep` that only waits for the sequencer to end it."""
    was_awaited: bool = False

    def move_to(self, place: tuple[Any, ...]) -> None:
        self.place = place
        self.started = None

    def name_next(self, what: str) -> tuple[Any, ...]:
        """Name the next task or timer of this kind that starts at the present place."""
        started = self.started = self.started or {}
        started[what] = started.get(what, 0) + 1
        return (self.place, what, started[what])

    def saw_failure(self, call_id: CallId) -> None:
        for branch in self.lineage():
            branch.failures_seen.add(call_id)

    def lineage(self) -> Iterator["Branch"]:
        """This branch, the one that started it, and so on up to the handler's own task."""
        branch: Branch | None = self
        while branch:
            yield branch
            branch = branch.parent


def _frames(task: asyncio.Task[Any]) -> list[FrameType]:
    """The task's stack, from its own coroutine to the innermost one, which is waiting."""
    frames: list[FrameType] = []
    awaited: object = task.get_coro()
    while awaited is not None and not isinstance(awaited, asyncio.Future):
        if isinstance(awaited, CoroutineType):
            frame, awaited = awaited.cr_frame, awaited.cr_await
        elif isinstance(awaited, AsyncGeneratorType):
            frame, awaited = awaited.ag_frame, awaited.ag_await
        elif isinstance(awaited, GeneratorType):
            frame, awaited = awaited.gi_frame, awaited.gi_yieldfrom
        elif type(awaited).__name__ in _WRAPPERS:
            frame, awaited = None, next(iter(gc.get_referents(awaited)), None)
        else:
            break
        if frame:
            frames.append(frame)
    return frames


def _module(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__"))


def _is_internal(module: str) -> bool:
    return module.startswith(_INTERNAL_MODULES) and not module.startswith(_TOOL_SOURCES)


def _package(module: str) -> str:
    return module.partition(".")[0]


def blocked_on(task: asyncio.Task[Any]) -> Blocked:
    waiter = task._fut_waiter  # type: ignore[attr-defined]
    if waiter is None or waiter.done():
        return "outside"
    if isinstance(waiter, Wakeup):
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
            # anyio's sockets wait on events too, so only these classes count as primitives.
            return "primitive" if function.startswith(_ANYIO_INNER) else "outside"
        if module not in _PRIMITIVES:
            return "outside" if frame is frames[-1] else "primitive"
    return "primitive" if frames else "outside"


def _reachable_from(frame: FrameType) -> tuple[object, ...]:
    """The frame's local variables, and the attributes of its `self`."""
    names = frame.f_locals
    return (*names.values(), *getattr(names.get("self"), "__dict__", {}).values())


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
    """All the tasks of one invocation."""

    def __init__(self, root: asyncio.Task[Any], loop: asyncio.AbstractEventLoop) -> None:
        self._loop = loop
        self._has_cancelled_task = False
        self.root = Branch(root, None, (), was_awaited=True)
        self.live = {root: self.root}
        self.context: object = None
        """The handler's `ctx`. A task that can reach it may still make a call."""
        self._unawaited: dict[Branch, None] = {}
        self._package: str | None = None

    def set_handler(self, function: object) -> None:
        """From now on, code in this function's package counts as the handler's, not a library's."""
        self._package = _package(getattr(function, "__module__", None) or "")

    def current(self) -> Branch | None:
        task = asyncio.current_task(self._loop)
        return self.live.get(task) if task else None

    def add(self, task: asyncio.Task[Any]) -> Branch:
        parent = self.current() or self.root
        name = getattr(task.get_coro(), "__qualname__", "")
        branch = self.live[task] = Branch(task, parent, parent.name_next(name))
        branch.failures_seen |= parent.failures_seen
        branch.is_own = not self.site()
        self._unawaited[branch] = None
        return branch

    def discard(self, task: asyncio.Task[Any]) -> None:
        if branch := self.live.pop(task, None):
            self._unawaited.pop(branch, None)
            self._has_cancelled_task |= task.cancelled()

    def has_cancelled_task(self) -> bool:
        """Whether any task of the handler has been cancelled."""
        return self._has_cancelled_task or any(task.cancelling() for task in list(self.live))

    def note_awaited(self) -> None:
        """Mark the tasks that something awaits now.

        When the handler ends, this mark is all that tells the loser of a race from a task that was
        left to run in the background.
        """
        if not self._unawaited:
            return
        for branch in list(islice(self._unawaited, _SAMPLED)):
            if _is_awaited(branch.task):
                branch.was_awaited = True
                del self._unawaited[branch]

    def relevant(self) -> dict[Branch, Blocked]:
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
        # Any task might release the lock or fill the queue, so then all of them are relevant.
        return states if "primitive" in found.values() else found

    def is_relevant(self, branch: Branch) -> bool:
        """A cheaper form of `relevant` for one task, which does not look at all the others."""
        for one in branch.lineage():
            if one is self.root or self.can_call(one):
                return True
            if not (one.was_awaited or _is_awaited(one.task)):
                break
        return False

    def can_call(self, branch: Branch) -> bool:
        return any(map(self._has_context, _frames(branch.task)))

    def _has_context(self, frame: FrameType) -> bool:
        return bool(self.context) and any(value is self.context for value in _reachable_from(frame))

    def site(self) -> str:
        """Name the library function that is starting a task or a timer, or "" for the handler.

        Timers are numbered for each site. So a library's timers do not shift the numbers of the
        handler's, and renaming a function of the handler changes no key.
        """
        frame: FrameType | None = sys._getframe(1)
        while frame and _is_internal(_module(frame)):
            # Stop at these frames. The ones above them vary with the event loop, and with whether a
            # step has a task of its own.
            if frame.f_code.co_qualname == "Attempts._call_back":
                return ""
            if frame.f_code.co_qualname in ("Handle._run", "Runner.run"):
                return "" if (self.current() or self.root).is_own else "task"
            frame = frame.f_back
        if frame is None or _package(_module(frame)) == self._package or self._has_context(frame):
            return ""
        return frame.f_code.co_qualname
