"""Threads for users' plain functions. A function that hangs does not stop the process exiting."""

import asyncio
import contextvars
import inspect
import threading
from collections.abc import Callable
from concurrent.futures import Executor, Future
from functools import partial
from queue import SimpleQueue
from types import FunctionType
from typing import Any, ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")

_ASYNC = inspect.CO_COROUTINE


class Threads(Executor):
    """A pool of daemon threads. The standard pool would wait for its threads at exit."""

    def __init__(self, most: int) -> None:
        self._most = most
        self._count = 0
        self._idle = threading.Semaphore(0)
        self._work: SimpleQueue[tuple[Future[Any], Callable[[], Any]] | None] = SimpleQueue()

    def submit(self, function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> Future[T]:
        future: Future[T] = Future()
        self._work.put((future, partial(function, *args, **kwargs)))
        if not self._idle.acquire(blocking=False) and self._count < self._most:
            self._count += 1
            name = f"tasktrail-step-{self._count}"
            threading.Thread(target=self._serve, name=name, daemon=True).start()
        return future

    def _serve(self) -> None:
        while work := self._work.get():
            _run(*work)
            del work
            self._idle.release()

    def shutdown(self, wait: bool = False, *, cancel_futures: bool = False) -> None:
        for _ in range(self._count):
            self._work.put(None)


def _run(future: Future[Any], function: Callable[[], Any]) -> None:
    if not future.set_running_or_notify_cancel():
        return
    try:
        future.set_result(function())
    except StopIteration as error:
        # An asyncio future cannot hold StopIteration, and whoever awaits it would hang.
        failure = RuntimeError("the function raised StopIteration")
        failure.__cause__ = error
        future.set_exception(failure)
    except BaseException as error:
        future.set_exception(error)


async def invoke(threads: Executor, function: Callable[..., Any], *arguments: Any) -> Any:
    """Call a user's function. A plain one runs in a thread, so it cannot block other jobs."""
    is_plainly_async = type(function) is FunctionType and function.__code__.co_flags & _ASYNC
    if is_plainly_async or inspect.iscoroutinefunction(function):
        return await function(*arguments)
    run = contextvars.copy_context().run
    result = await asyncio.get_running_loop().run_in_executor(threads, run, function, *arguments)
    return await result if inspect.isawaitable(result) else result
