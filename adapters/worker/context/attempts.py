"""One attempt of a step or a send: calling back, and saying what came of it."""

import asyncio
from collections.abc import Callable, Coroutine
from concurrent.futures import Executor
from dataclasses import dataclass
from typing import Any

import orjson

from tasktrail.adapters.client.connection import Fields
from tasktrail.adapters.worker.context.failures import as_failure
from tasktrail.adapters.worker.replay.branches import Turn
from tasktrail.adapters.worker.replay.calls import Call
from tasktrail.adapters.worker.replay.loop_hooks import WATCHER
from tasktrail.adapters.worker.replay.replay import Replay
from tasktrail.adapters.worker.threads import invoke
from tasktrail.domain.wire import schemas
from tasktrail.domain.wire.annotations import Codec
from tasktrail.domain.wire.errors import TasktrailError
from tasktrail.domain.wire.values import checked


@dataclass(frozen=True, slots=True)
class Step:
    """What a step's callback is given."""

    input: Any
    attempt: int
    """From 1. It rises only when a failure has been recorded."""
    idempotency_key: str
    """The same across attempts, crashes, waits and `job.retry`. For services that accept one."""


Callback = Callable[[Step], Any]
_Ending = tuple[Any, BaseException | None]
"""What a callback has returned, or else raised."""


class _Late(Exception):
    """The attempt has outlasted its `timeout_s`."""


def require_match(schema: Any, value: Any, where: str) -> None:
    if schema is not None:
        text = orjson.dumps(schema)
        violation = schemas.violation(text, None, f"{where}_schema")
        if violation := violation or schemas.violation(text, orjson.dumps(value), where):
            raise violation


class Attempts:
    def __init__(self, replay: Replay, threads: Executor) -> None:
        self._replay = replay
        self._threads = threads

    async def run(
        self,
        call: Call,
        callback: Callback,
        step: Step,
        codec: Codec | None,
        output_schema: Any = None,
        timeout_s: float | None = None,
    ) -> Fields:
        """The `output`, or the `error`."""
        replay, is_alone = self._replay, self._replay.conductor.is_alone(call)
        task = call.branch.task if call.branch else asyncio.current_task()
        assert task
        cancellations = task.cancelling()
        work = self._call_back(call, callback, step, timeout_s, is_alone)
        try:
            returned, error = await (work if is_alone else self._apart(call, work))
        finally:
            if call.branch:
                # A re-entry skips the callback, and has to name what follows in the same way.
                call.branch.move_to(call.use)
        if is_alone and not isinstance(error, asyncio.CancelledError):
            # No other task has cancelled it. In Python 3.11 a failed task group leaves this raised.
            while task.cancelling() > cancellations and not replay.lease.over:
                task.uncancel()
        # A callback that swallows its cancellation is given up all the same, as a re-entry's is.
        if task.cancelling() > cancellations or replay.lease.over:
            raise error if isinstance(error, asyncio.CancelledError) else asyncio.CancelledError
        if error is None:
            return _written(returned, codec, output_schema)
        if isinstance(error, _Late):
            late = TimeoutError(f"the step ran for longer than its timeout_s of {timeout_s:g}")
            return {"error": as_failure(late, "timeout")}
        if isinstance(error, Exception | asyncio.CancelledError):
            return {"error": as_failure(error)}
        raise error

    async def _apart(self, call: Call, work: Coroutine[Any, Any, _Ending]) -> _Ending:
        """In a task of its own, so that a cancellation is noted at once, and not after clean-up."""
        task, ended = asyncio.create_task(work), Turn()
        task.add_done_callback(lambda _: ended.give())
        try:
            await ended
        except asyncio.CancelledError:
            if not self._replay.lease.over:
                self._replay.notes.add_abandonment(call)
            if call.inner:
                call.inner.watch()
            task.cancel()
            await asyncio.wait([task])
            raise
        return task.result()

    async def _call_back(
        self, call: Call, callback: Callback, step: Step, timeout_s: float | None, is_alone: bool
    ) -> _Ending:
        replay = self._replay
        branch = call.branch if is_alone else replay.branches.current()
        scope = replay.begin_attempt(call, step.attempt, branch)
        watcher = WATCHER.set(scope)
        try:
            if timeout_s is None:
                return await invoke(self._threads, callback, step), None
            return await self._in_time(callback, step, timeout_s), None
        except (KeyboardInterrupt, GeneratorExit):
            raise
        except BaseException as error:
            return None, error
        finally:
            WATCHER.reset(watcher)
            replay.end_attempt(call, scope)

    async def _in_time(self, callback: Callback, step: Step, timeout_s: float) -> Any:
        deadline, deadlines = asyncio.timeout(timeout_s), self._replay.step_deadlines
        try:
            async with deadline:
                deadlines.add(deadline)
                return await invoke(self._threads, callback, step)
        except Exception:
            if deadline.expired():
                raise _Late from None
            raise
        finally:
            deadlines.discard(deadline)


def _written(returned: Any, codec: Codec | None, schema: Any) -> Fields:
    try:
        output = checked(returned, "output") if codec is None else codec.write(returned, "output")
        require_match(schema, output, "output")
    except TasktrailError as error:
        return {"error": as_failure(error, "invalid_output")}
    return {"output": output}


def read(call: Call, codec: Codec | None, where: str = "output") -> Any:
    return codec.read(call.value(), where) if codec else call.value()
