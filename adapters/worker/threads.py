"""Threads for users' plain functions. A function that hangs does not stop the process exiting."""

import asyncio
import contextvars
import inspect
import threading
import time
from collections import Counter, deque
from collections.abc import Callable
from concurrent.futures import Executor, Future
from functools import partial
from queue import SimpleQueue
from types import FunctionType
from typing import Any, ParamSpec, TypeVar

from tasktrail.adapters.worker.replay.loop_hooks import WATCHER
from tasktrail.adapters.worker.replay.regions import Region

P = ParamSpec("P")
T = TypeVar("T")

_ASYNC = inspect.CO_COROUTINE


class Work(Future[Any]):
    """One call of a function, for the job whose code has asked for it."""

    def __init__(self, function: Callable[[], Any]) -> None:
        super().__init__()
        self.function = function
        region = WATCHER.get()
        claim = region.owner.lease.claim if isinstance(region, Region) else {}
        self.job_id: str = claim.get("job_id", "")
        self.handler: str = claim.get("handler", "")
        self.thread_id = 0
        self.abandoned_at: float | None = None
        """When its caller stopped waiting, because of a timeout or a cancellation."""

    def cancel(self) -> bool:
        self.abandoned_at = time.monotonic()
        return super().cancel()


class Threads(Executor):
    """A pool of daemon threads. The standard pool would wait for its threads at exit.

    When `most` are busy, work waits, and jobs take turns. But a job that has no thread still gets
    one, up to twice `most` in all, so that jobs whose threads hang do not hold up the others.
    """

    def __init__(self, most: int) -> None:
        self._most = most
        self._count = 0
        self._lock = threading.Lock()
        self._running: set[Work] = set()
        self._threads_of: Counter[str] = Counter()
        self._waiting: dict[str, deque[Work]] = {}
        self._started: SimpleQueue[Work | None] = SimpleQueue()

    def submit(self, function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> Future[T]:
        work = Work(partial(function, *args, **kwargs))
        with self._lock:
            if self._has_room_for(work.job_id):
                self._start(work)
            else:
                self._waiting.setdefault(work.job_id, deque()).append(work)
        return work

    def _has_room_for(self, job_id: str) -> bool:
        return len(self._running) < (self._most if job_id in self._threads_of else 2 * self._most)

    def _start(self, work: Work) -> None:
        if len(self._running) == self._count:
            name = f"tasktrail-step-{self._count + 1}"
            threading.Thread(target=self._serve, name=name, daemon=True).start()
            self._count += 1
        self._running.add(work)
        self._threads_of[work.job_id] += 1
        self._started.put(work)

    def _serve(self) -> None:
        while work := self._started.get():
            work.thread_id = threading.get_ident()
            _run(work, work.function)
            with self._lock:
                self._finish(work)
            del work

    def _finish(self, work: Work) -> None:
        self._running.remove(work)
        self._threads_of[work.job_id] -= 1
        if not self._threads_of[work.job_id]:
            del self._threads_of[work.job_id]
        for job_id, line in self._waiting.items():
            if self._has_room_for(job_id):
                self._start(line.popleft())
                # The job goes to the back, so that jobs take turns.
                del self._waiting[job_id]
                if line:
                    self._waiting[job_id] = line
                return

    def hung(self, seconds: float) -> list[Work]:
        """The calls that were abandoned this long ago, if they are at least half of a full pool."""
        with self._lock:
            running = list(self._running) if len(self._running) >= self._most else []
        moment = time.monotonic() - seconds
        found = [work for work in running if work.abandoned_at and work.abandoned_at <= moment]
        return found if 2 * len(found) >= self._most else []

    def shutdown(self, wait: bool = False, *, cancel_futures: bool = False) -> None:
        for _ in range(self._count):
            self._started.put(None)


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
