"""Running one named step, or answering it from the journal."""

import asyncio
import time
from collections.abc import Callable
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import partial
from operator import itemgetter
from typing import Any

import orjson

from tasktrail.adapters.sdk import tracing
from tasktrail.adapters.sdk.connection import Fields
from tasktrail.adapters.sdk.exceptions import StepFailed
from tasktrail.adapters.worker.calls import Call
from tasktrail.adapters.worker.causes import cause_of
from tasktrail.adapters.worker.failures import as_failure
from tasktrail.adapters.worker.replay import Replay
from tasktrail.adapters.worker.threads import invoke
from tasktrail.domain import schemas, times
from tasktrail.domain.annotations import Codec
from tasktrail.domain.errors import TasktrailError
from tasktrail.domain.jobs.job import derived_id
from tasktrail.domain.jobs.retry import RetryField
from tasktrail.domain.jobs.views import ErrorInfo
from tasktrail.domain.messages import Message, Name, Schema, Timeout, Value
from tasktrail.domain.values import checked, fingerprint


@dataclass(frozen=True, slots=True)
class Step:
    """What a step's callback is given."""

    input: Any
    attempt: int
    """From 1. It rises only when a failure has been recorded."""
    idempotency_key: str
    """The same across attempts, crashes, waits and `job.retry`. For services that accept one."""


Callback = Callable[[Step], Any]


class StepCall(Message):
    key: Name
    version: Name
    input: Value = None
    input_schema: Schema = None
    output_schema: Schema = None
    retry: RetryField | None = None
    timeout_s: Timeout | None = None
    record_input: bool = False


def _require_match(schema: Any, value: Any, where: str) -> None:
    if schema is not None:
        text = orjson.dumps(schema)
        violation = schemas.violation(text, None, f"{where}_schema")
        if violation := violation or schemas.violation(text, orjson.dumps(value), where):
            raise violation


class Attempts:
    """Calls back, and says what came of it: an `output` or an `error`."""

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
        task = asyncio.current_task()
        assert task
        cancellations, deadline = task.cancelling(), None
        try:
            with self._replay.attempt(call, step.attempt):
                if timeout_s is None:
                    returned = await invoke(self._threads, callback, step)
                else:
                    deadline = asyncio.timeout(timeout_s)
                    returned = await self._within(deadline, callback, step)
        except (Exception, asyncio.CancelledError) as error:
            outcome = {"error": as_failure(error)}
            if deadline and deadline.expired():
                late = TimeoutError(f"the step ran for longer than its timeout_s of {timeout_s:g}")
                outcome = {"error": as_failure(late.with_traceback(error.__traceback__), "timeout")}
        else:
            outcome = _written(returned, codec, output_schema)
        # A callback that swallows its cancellation is given up all the same, as a re-entry's is.
        if task.cancelling() > cancellations or self._replay.lease.over:
            raise asyncio.CancelledError
        return outcome

    async def _within(self, deadline: asyncio.Timeout, callback: Callback, step: Step) -> Any:
        deadlines = self._replay.step_deadlines
        async with deadline:
            deadlines.add(deadline)
            try:
                return await invoke(self._threads, callback, step)
            finally:
                deadlines.remove(deadline)


def _written(returned: Any, codec: Codec | None, schema: Any) -> Fields:
    try:
        if codec is None:
            output = checked(returned, "output")
        else:
            output = codec.write(returned, "output")
            # Once it is recorded, a value that cannot be read would fail every entry.
            codec.read(output, "output")
        _require_match(schema, output, "output")
    except TasktrailError as error:
        return {"error": as_failure(error, "invalid_output")}
    return {"output": output}


def read(call: Call, codec: Codec | None, where: str = "output") -> Any:
    return codec.read(call.value(), where) if codec else call.value()


class Steps:
    def __init__(self, replay: Replay, attempts: Attempts) -> None:
        self._replay = replay
        self._lease = replay.lease
        self._attempts = attempts

    async def run(self, step: StepCall, callback: Callback, codec: Codec | None) -> Any:
        replay, call_id = self._replay, ("step", step.key, step.version)
        if outer := replay.scope.step:
            message = (
                f"step {step.key!r} was started while step {outer[1]!r} is active, inside its "
                "callback; start it from the handler, or use ctx.spawn for work that has steps"
            )
            raise TasktrailError("conflict", message, "key")
        replay.use_once(call_id, "step")
        retry = None
        if step.retry:
            retry = step.model_dump(include={"retry"}, exclude_defaults=True)["retry"]
        identity = fingerprint([step.input, step.input_schema, step.output_schema, retry])
        if call_id not in self._lease.journal.outcomes:
            _require_match(step.input_schema, step.input, "input")

        call = await replay.call(
            call_id, identity, partial(self._attempt, step, callback, codec, retry)
        )
        replay.latest_step = call_id
        if "error" not in call.fields:
            return read(call, codec)
        replay.went_wrong(call)
        error = ErrorInfo(**call.fields["error"])
        raise StepFailed(step.key, call.fields["attempt"], error) from cause_of(error, callback)

    async def _attempt(
        self,
        step: StepCall,
        callback: Callback,
        codec: Codec | None,
        retry: Fields | None,
        call: Call,
    ) -> None:
        lease, named = self._lease, {"key": step.key, "version": step.version}
        past = lease.journal.outcomes.get(call.id)
        attempt = past.fields["attempt"] + 1 if past else 1
        if step.record_input:
            await lease.command("record_input", named | {"input": step.input})
        first_id = lease.claim["first_id"] or lease.job_id
        # An attempt may change its input, and the next must not see that.
        input = orjson.loads(orjson.dumps(step.input)) if retry else step.input
        given = Step(input, attempt, derived_id("step", first_id, step.key, step.version))
        began = time.monotonic()
        with tracing.step(lease.claim, step.key, attempt):
            outcome = await self._attempts.run(
                call, callback, given, codec, step.output_schema, step.timeout_s
            )
            report: Fields = named | {"fingerprint": call.fingerprint}
            if self._replay.conductor.has_conducted:
                # Otherwise it began with the job's event before it.
                report["ran_us"] = times.span(time.monotonic() - began)
            if "output" in outcome:
                entry = {"kind": "step", **report, "value": outcome["output"]}
                recorded = await lease.record("complete_step", report | outcome, lambda _: entry)
                lease.paused = recorded["paused"]
                return
            tracing.failed(outcome["error"]["code"])
        failure = report | outcome | {"attempt": attempt, "retry": retry}
        conductor = self._replay.conductor
        recorded = await conductor.send_wait(call, "fail_step", failure, itemgetter("suspended"))
        if not recorded["suspended"]:
            lease.paused = recorded["paused"]
