"""Running one named step, or answering it from the journal."""

import asyncio
import contextvars
import inspect
from collections.abc import Callable, Coroutine
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import partial
from typing import Any, NoReturn

import orjson

from tasktrail.adapters.sdk import tracing
from tasktrail.adapters.sdk.connection import Fields
from tasktrail.adapters.sdk.exceptions import StepFailed
from tasktrail.adapters.worker.failures import as_failure
from tasktrail.adapters.worker.lease import Lease
from tasktrail.commands.jobs.running import step_conflict
from tasktrail.domain import schemas
from tasktrail.domain.errors import TasktrailError
from tasktrail.domain.jobs.job import derived_id
from tasktrail.domain.jobs.retry import RetryField
from tasktrail.domain.jobs.views import ErrorInfo
from tasktrail.domain.messages import Message, Name, Schema, Value
from tasktrail.domain.values import checked, fingerprint


@dataclass(frozen=True, slots=True)
class Step:
    """What a step's callback is given."""

    input: Any
    attempt: int
    """From 1. It rises only when a failure has been recorded."""
    idempotency_key: str
    """The same across attempts, crashes, waits and `job.retry`. For services that accept one."""


class StepCall(Message):
    key: Name
    version: Name
    input: Value = None
    input_schema: Schema = None
    output_schema: Schema = None
    retry: RetryField | None = None


async def invoke(threads: Executor, function: Callable[..., Any], *arguments: Any) -> Any:
    """Plain functions get a thread, so that they can block without holding up other jobs."""
    if inspect.iscoroutinefunction(function):
        return await function(*arguments)
    run = contextvars.copy_context().run
    result = await asyncio.get_running_loop().run_in_executor(
        threads, run, _call, function, arguments
    )
    return await result if inspect.isawaitable(result) else result


def _call(function: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
    try:
        return function(*arguments)
    except StopIteration as error:
        # A future cannot carry this one, and its waiter would hang.
        raise RuntimeError("the function raised StopIteration") from error


def _require_match(schema: Any, value: Any, where: str) -> None:
    if schema is not None:
        text = orjson.dumps(schema)
        violation = schemas.violation(text, None, f"{where}_schema")
        if violation := violation or schemas.violation(text, orjson.dumps(value), where):
            raise violation


class Steps:
    def __init__(self, lease: Lease, threads: Executor) -> None:
        self._lease = lease
        self._threads = threads
        self._active: str | None = None
        self._unfinished_report: asyncio.Task[None] | None = None

    async def run(self, call: StepCall, callback: Callable[[Step], Any]) -> Any:
        if self._active is not None:
            message = (
                f"step {call.key!r} was started while step {self._active!r} is active; a job runs "
                "one step at a time, so use ctx.spawn for parallel work"
            )
            raise TasktrailError("conflict", message, "key")
        self._active = call.key
        try:
            return await self._run(call, callback)
        finally:
            self._active = None

    async def _run(self, call: StepCall, callback: Callable[[Step], Any]) -> Any:
        lease = self._lease
        if self._unfinished_report:
            await asyncio.shield(self._unfinished_report)
            self._unfinished_report = None
        lease.require_running()
        retry = (
            call.model_dump(include={"retry"}, exclude_defaults=True)["retry"]
            if call.retry
            else None
        )
        identity = {
            "key": call.key,
            "version": call.version,
            "fingerprint": fingerprint([call.input, call.input_schema, call.output_schema, retry]),
        }
        attempt = 1
        if entry := lease.journal.get("step", call.key, call.version):
            past = entry.fields
            if past["fingerprint"] != identity["fingerprint"]:
                raise step_conflict(call.key, call.version)
            if "error" not in past:
                return await lease.value(entry)
            if past["final"]:
                raise StepFailed(call.key, past["attempt"], ErrorInfo(**past["error"]))
            attempt = past["attempt"] + 1

        _require_match(call.input_schema, call.input, "input")
        await lease.yield_if_asked()
        first_id = lease.claim.get("first_id") or lease.job_id
        step = Step(call.input, attempt, derived_id("step", first_id, call.key, call.version))
        with tracing.step(lease.claim, call.key, attempt):
            try:
                returned = await invoke(self._threads, callback, step)
            except Exception as error:
                await self._fail(identity | {"attempt": attempt}, retry, error, "exception")
            try:
                output = checked(returned, "output")
                _require_match(call.output_schema, output, "output")
            except TasktrailError as error:
                await self._fail(identity | {"attempt": attempt}, retry, error, "invalid_output")
            await self._report(partial(self._record_output, identity, output))
        return output

    async def _fail(
        self, attempt: Fields, retry: Fields | None, cause: Exception, code: str
    ) -> NoReturn:
        report: Fields = attempt | {"error": as_failure(cause, code)}
        tracing.failed(report["error"]["code"])
        await self._report(partial(self._record_failure, report, retry))
        raise StepFailed(report["key"], report["attempt"], ErrorInfo(**report["error"])) from cause

    async def _report(self, record: Callable[[], Coroutine[Any, Any, None]]) -> None:
        try:
            await record()
        except asyncio.CancelledError:
            # The handler has stopped waiting, as `asyncio.timeout` does, but the commit may land.
            # The next step must know, or it would run a committed step again.
            if not self._lease.over:
                self._unfinished_report = asyncio.create_task(record())
            raise

    async def _record_output(self, identity: Fields, output: Any) -> None:
        recorded = await self._lease.command("complete_step", identity | {"output": output})
        self._lease.paused = recorded["paused"]
        self._lease.journal.add({"kind": "step", **identity, "value": output})

    async def _record_failure(self, report: Fields, retry: Fields | None) -> None:
        recorded = await self._lease.command("fail_step", report | {"retry": retry})
        self._lease.journal.add({"kind": "step", **report, "final": not recorded["suspended"]})
        if recorded["suspended"]:
            self._lease.suspended(recorded["journal_end"])
