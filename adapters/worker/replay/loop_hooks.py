"""Watching what a handler does on the event loop, which it shares with everything else.

Replay has to know a handler's tasks and timeouts, and when the handler has run as far as it can.
asyncio has no interface for that, so while a worker runs, some methods of its loop are wrapped.
A context variable says whose code is calling. For all other code the wrappers only pass it on.
"""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import Context, ContextVar
from typing import Any, Protocol

_TIMEOUT_MODULES = ("asyncio.timeouts", "asyncio.tasks", "anyio.", "async_timeout")
_MOST_ITERATIONS = 1_000
"""A task that spins on `asyncio.sleep(0)` is never idle, and must not hold up the others."""


class Watcher(Protocol):
    """Is told what some code does on the loop. That code is a handler, or a step's callback."""

    def note_activity(self) -> None:
        """The watched code has scheduled something for the loop's next iteration."""

    def task_created(self, task: asyncio.Task[Any]) -> None: ...

    def timer_set(self, when: float, callback: Callable[..., Any], args: Any) -> Any | None:
        """Return a handle to take charge of the timer, or None to leave it to the loop."""


WATCHER: ContextVar[Watcher | None] = ContextVar("tasktrail_watcher", default=None)


def is_sleep(callback: Callable[..., Any]) -> bool:
    return getattr(callback, "__module__", None) == "asyncio.futures"


def _ends_a_wait(callback: Callable[..., Any]) -> bool:
    """Whether a timer is a timeout or a sleep, and not a library's background work."""
    if isinstance(getattr(callback, "__self__", None), asyncio.Future | asyncio.Event):
        return True
    if (getattr(callback, "__module__", None) or "").startswith(_TIMEOUT_MODULES):
        return True
    return is_sleep(callback) or getattr(callback, "__name__", "") == "<lambda>"


class LoopHooks:
    """The wrappers on one loop. Its workers share them."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self.loop = loop
        self.outside = Context()
        """A context without a watcher, for our own callbacks."""
        self._users = self._settling = 0
        self._own = dict(vars(loop))
        """The loop's attributes from before, in case another library has wrapped a method too."""
        self._create_task, self._call_soon = loop.create_task, loop.call_soon
        self._call_at, self._call_later = loop.call_at, loop.call_later

    def _wrap(self, name: str) -> None:
        setattr(self.loop, name, getattr(self, name))

    def _unwrap(self, name: str) -> None:
        if name in self._own:
            setattr(self.loop, name, self._own[name])
        else:
            delattr(self.loop, name)

    def create_task(self, coro: Any, **options: Any) -> asyncio.Task[Any]:
        task: asyncio.Task[Any] = self._create_task(coro, **options)
        context = options.get("context")
        if watcher := WATCHER.get() if context is None else context.get(WATCHER):
            watcher.task_created(task)
        return task

    def call_at(self, when: float, callback: Any, *args: Any, context: Any = None) -> Any:
        watcher = WATCHER.get()
        handle = watcher and _ends_a_wait(callback) and watcher.timer_set(when, callback, args)
        return handle or self._call_at(when, callback, *args, context=context)

    def call_later(self, delay: float, callback: Any, *args: Any, context: Any = None) -> Any:
        if (watcher := WATCHER.get()) and _ends_a_wait(callback):
            if handle := watcher.timer_set(self.loop.time() + delay, callback, args):
                return handle
            # asyncio's `call_later` calls `call_at`, and the watcher must not be asked twice.
            with unwatched():
                return self._call_later(delay, callback, *args, context=context)
        return self._call_later(delay, callback, *args, context=context)

    def call_soon(self, callback: Any, *args: Any, context: Any = None) -> asyncio.Handle:
        if watcher := WATCHER.get() if context is None else context.get(WATCHER):
            watcher.note_activity()
        return self._call_soon(callback, *args, context=context)

    async def settle(self, take_activity: Callable[[], bool]) -> None:
        """Wait until a handler is idle: a whole loop iteration passes in which it schedules
        nothing.

        The loop runs callbacks in order, so all that the handler had scheduled has run by then.
        `call_soon` is the loop's busiest method, so it is wrapped only during this wait.
        """
        self._settling += 1
        if self._settling == 1:
            self._wrap("call_soon")
        try:
            take_activity()
            for _ in range(_MOST_ITERATIONS):
                await asyncio.sleep(0)
                if not take_activity():
                    return
        finally:
            self._settling -= 1
            if not self._settling:
                self._unwrap("call_soon")


_HOOKS: dict[asyncio.AbstractEventLoop, LoopHooks] = {}
_ALWAYS_WRAPPED = ("create_task", "call_at", "call_later")


@contextmanager
def watching() -> Iterator[LoopHooks]:
    """Wrap the running loop's methods, for as long as anyone is inside this block."""
    loop = asyncio.get_running_loop()
    if loop not in _HOOKS:
        _HOOKS[loop] = LoopHooks(loop)
        for name in _ALWAYS_WRAPPED:
            _HOOKS[loop]._wrap(name)
    hooks = _HOOKS[loop]
    hooks._users += 1
    try:
        yield hooks
    finally:
        hooks._users -= 1
        if not hooks._users:
            del _HOOKS[loop]
            for name in _ALWAYS_WRAPPED:
                hooks._unwrap(name)


@contextmanager
def unwatched() -> Iterator[None]:
    """Hide our own work inside a handler's task, such as talking to the server, from replay."""
    token = WATCHER.set(None)
    try:
        yield
    finally:
        WATCHER.reset(token)
