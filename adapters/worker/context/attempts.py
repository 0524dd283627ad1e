"""One attempt of a step or a send: running its callback, and describing the result."""

import asyncio
from collections.abc import Callable, Coroutine
from concurrent.futures import Executor
from dataclasses import dataclass
from typing import Any

import orjson

from tasktrail.adapters.client.connection import Fields
from tasktrail.adapters.worker.context.failures import as_failure
from tasktrail.adapters.worker.replay.branches import Wakeup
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
    """It starts at 1, and rises only when a failure has been recorded."""
    idempotency_key: str
    """For services that accept one. It is the same across attempts, crashes, waits and `job.retry`.
    """
    is_budgeted: bool = False
    """True if the step has a reservation in some budget, and so must keep to what it reserved."""


Callback = Callable[[Step], Any]
_CallbackResult = tuple[Any, BaseException | None]
"""What a callback has returned, and the exception if it has raised one."""


class _StepTimedOut(Exception):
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
        """Run the callback once. The result has either an `output` or an `error`."""
        replay, is_alone = self._replay, self._replay.sequencer.is_alone(call)
        task = call.branch.task if call.branch else asyncio.current_task()
        assert task
        cancellations = task.cancelling()
        work = self._call_back(call, callback, step, timeout_s, is_alone)
        try:
            returned, error = await (work if is_alone else self._in_own_task(call, work))
        finally:
            if call.branch:
                # A re-entry skips the callback, and must give later tasks and timers the same
                # names. So forget what the callback has started.
                call.branch.move_to(call.use)
        if is_alone and not isinstance(error, asyncio.CancelledError):
            # No other task can have cancelled this one. But in Python 3.11 a failed task group
            # leaves the count of cancellations raised, so undo that.
            while task.cancelling() > cancellations and not replay.lease.has_ended:
                task.uncancel()
        # A cancelled call is abandoned even if its callback swallows the cancellation, because that
        # is what a re-entry will do.
        if task.cancelling() > cancellations or replay.lease.has_ended:
            raise error if isinstance(error, asyncio.CancelledError) else asyncio.CancelledError
        if error is None:
            return _encode_output(returned, codec, output_schema)
        if isinstance(error, _StepTimedOut):
            late = TimeoutError(f"the step ran for longer than its timeout_s of {timeout_s:g}")
            return {"error": as_failure(late, "timeout")}
        if isinstance(error, Exception | asyncio.CancelledError):
            return {"error": as_failure(error)}
        raise error

    async def _in_own_task(
        self, call: Call, work: Coroutine[Any, Any, _CallbackResult]
    ) -> _CallbackResult:
        """Run the callback in its own task, so a cancellation is noted before its clean-up runs."""
        task, ended = asyncio.create_task(work), Wakeup()
        task.add_done_callback(lambda _: ended.wake())
        try:
            await ended
        except asyncio.CancelledError:
            if not self._replay.lease.has_ended:
                self._replay.notes.add_abandonment(call)
            if call.inner:
                call.inner.watch()
            task.cancel()
            await asyncio.wait([task])
            raise
        return task.result()

    async def _call_back(
        self, call: Call, callback: Callback, step: Step, timeout_s: float | None, is_alone: bool
    ) -> _CallbackResult:
        """`Branches.site` knows this method by its name, which is also part of stored keys."""
        replay = self._replay
        branch = call.branch if is_alone else replay.branches.current()
        region = replay.begin_attempt(call, step.attempt, branch)
        watcher = WATCHER.set(region)
        try:
            if timeout_s is None:
                return await invoke(self._threads, callback, step), None
            return await self._with_timeout(callback, step, timeout_s), None
        except (KeyboardInterrupt, GeneratorExit):
            raise
        except BaseException as error:
            return None, error
        finally:
            WATCHER.reset(watcher)
            replay.end_attempt(call, region)

    async def _with_timeout(self, callback: Callback, step: Step, timeout_s: float) -> Any:
        deadline, deadlines = asyncio.timeout(timeout_s), self._replay.step_deadlines
        try:
            async with deadline:
                deadlines.add(deadline)
                return await invoke(self._threads, callback, step)
        except Exception:
            if deadline.expired():
                raise _StepTimedOut from None
            raise
        finally:
            deadlines.discard(deadline)


def _encode_output(returned: Any, codec: Codec | None, schema: Any) -> Fields:
    try:
        output = checked(returned, "output") if codec is None else codec.write(returned, "output")
        require_match(schema, output, "output")
    except TasktrailError as error:
        return {"error": as_failure(error, "invalid_output")}
    return {"output": output}


def read(call: Call, codec: Codec | None, where: str = "output") -> Any:
    """A call's value, converted to the type that the handler has asked for."""
    return codec.read(call.value(), where) if codec else call.value()
