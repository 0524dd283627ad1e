"""What a handler can do. Every call is keyed, so that running it again is safe."""

import logging
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property, lru_cache, partial
from itertools import count
from operator import itemgetter
from typing import Any, NoReturn, Unpack

from tasktrail.adapters.client.connection import Fields
from tasktrail.adapters.client.exceptions import DependencyFailed, SignalTimeout
from tasktrail.adapters.client.jobs import SpawnOptions
from tasktrail.adapters.client.threads import Threads
from tasktrail.adapters.client.trees.files import Files
from tasktrail.adapters.worker.context.attempts import Attempts, Step, read
from tasktrail.adapters.worker.context.causes import cause_of
from tasktrail.adapters.worker.context.job_tasks import JobTasks
from tasktrail.adapters.worker.context.job_trees import JobTrees
from tasktrail.adapters.worker.context.journaled_calls import fields_of
from tasktrail.adapters.worker.context.model_calls import ModelCalls
from tasktrail.adapters.worker.context.sends import Sends
from tasktrail.adapters.worker.context.steps import (
    Reservation,
    StepCall,
    Steps,
    reservation_fields,
)
from tasktrail.adapters.worker.replay.awaiting import must_be_awaited
from tasktrail.adapters.worker.replay.calls import Call
from tasktrail.adapters.worker.replay.regions import current_region
from tasktrail.adapters.worker.replay.replay import Replay
from tasktrail.commands.jobs import control, spawning, waits
from tasktrail.commands.jobs.batches import SpawnChildren
from tasktrail.commands.jobs.notes import DecidePatch
from tasktrail.commands.trees import tool_calls
from tasktrail.domain import limits
from tasktrail.domain.access.callers import destination_of
from tasktrail.domain.jobs.events import Condition, FailurePolicy
from tasktrail.domain.jobs.retry import Retry
from tasktrail.domain.jobs.views import JobResult
from tasktrail.domain.tasks.views import RunContext
from tasktrail.domain.wire.annotations import Codec, codec_of
from tasktrail.domain.wire.canonical import fingerprint
from tasktrail.domain.wire.errors import TasktrailError, shorten
from tasktrail.domain.wire.messages import fingerprint_of, parse
from tasktrail.domain.wire.values import checked

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Signal:
    """A signal that answered a wait: what was sent, by whom, and when."""

    payload: Any
    principal: str
    at: datetime


@dataclass(frozen=True)
class Batch:
    """Children that were spawned together."""

    batch_id: str
    job_ids: list[str]


class ContinueAsNew(BaseException):
    """Raised by `ctx.continue_as_new` to leave the handler. `except Exception` lets it pass."""


class Context(ModelCalls):
    """One invocation of one job. Its calls may be open together, under any asyncio construct."""

    def __init__(
        self, replay: Replay, threads: Executor, dependencies: dict[str, JobResult]
    ) -> None:
        lease = replay.lease
        claim = lease.claim
        self.job_id: str = lease.job_id
        self.owner: str = claim["owner"]
        self.destination: str = destination_of(self.owner)
        self.tags: dict[str, str] = claim["tags"]
        self.title: str | None = claim["title"]
        self.objective: str | None = claim["objective"]
        self.output_schema: Any = claim["output_schema"]
        self.dependencies = dependencies
        """The results of the dependencies that the job was spawned with, by alias."""
        self.run: RunContext | None = lease.run
        """The run of a task that the job is part of."""
        self._lease, self._replay, self._threads = lease, replay, threads
        self._attempts = Attempts(replay, threads)
        self._steps = Steps(replay, self._attempts)
        self._streamed: dict[str, tuple[int, int]] = {}
        """The latest attempt of each part that has streamed text."""
        replay.branches.context = self

    @staticmethod
    def current() -> "Context | None":
        """The context of the job whose code is running, or None outside any job."""
        region = current_region()
        context = region.owner.branches.context if region else None
        return context if isinstance(context, Context) else None

    @property
    def in_step(self) -> bool:
        """Whether the running code is inside the callback of a step or a send."""
        return self._replay.region.call_id is not None

    def new_key(self, name: str) -> str:
        """A key that no other call has, and that this place in the handler gets on each entry.

        It is for libraries, which cannot ask their users for keys. It depends on the calls that the
        same task has made before.
        """
        return f"{shorten(name, 200)} {fingerprint(repr(self._replay.name_next(name)))[:12]}"

    @cached_property
    def _sends(self) -> Sends:
        return Sends(self._replay, self._attempts)

    @cached_property
    def trees(self) -> JobTrees:
        return JobTrees(self._replay)

    @cached_property
    def tasks(self) -> JobTasks:
        return JobTasks(self._replay)

    @cached_property
    def files(self) -> Files:
        return Files(self._lease, partial(self._lease.command, "register_file"))

    @cached_property
    def threads(self) -> Threads:
        """The threads of the job's owner. Nothing here is replayed, so use it inside a step."""
        append = partial(self._lease.command, "append_to_thread")
        return Threads(self._lease, append, self.destination)

    async def stream(self, text: str, *, attempt: int = 1, part: str | None = None) -> None:
        """Show text to whoever watches the job now. It is not stored.

        `part` sets it apart from other text, and is by default the key of the running step. Raise
        `attempt` to have watchers drop what that part has streamed. The text may then be empty.
        """
        region = self._replay.region
        if part is None:
            part = region.step[1] if region.step else ""
        is_replaced = self._streamed.get(part, (1, 1)) != (attempt, region.attempt)
        self._streamed[part] = (attempt, region.attempt)
        tries = {"attempt": attempt, "step_attempt": region.attempt}
        for start in range(0, max(len(text), is_replaced), limits.TEXT_CHARS):
            piece = text[start : start + limits.TEXT_CHARS].encode(errors="replace").decode()
            fields = {"text": piece, "part": part or None, **tries, **self._place_in_tree()}
            await self._lease.command("stream", fields)

    def _place_in_tree(self) -> Fields:
        return {}

    @must_be_awaited
    async def step(
        self,
        key: str,
        callback: Callable[[Step], Any],
        input: Any = None,
        version: str = "1",
        input_schema: Mapping[str, Any] | bool | None = None,
        output_schema: Mapping[str, Any] | bool | None = None,
        retry: Retry | None = None,
        *,
        timeout_s: float | None = None,
        returns: Any = None,
        record_input: bool = False,
        reserve: Reservation | None = None,
    ) -> Any:
        """Run `callback` until its output is recorded, and from then on return that output.

        It runs at least once: a crash between its effect and the commit repeats the effect. The
        output is plain JSON, or of the type `returns`. An attempt that outlasts `timeout_s` fails.

        With `reserve`, each attempt first takes that much room in the job's budgets. It may wait
        for the room, or raise `BudgetExhausted`.
        """
        if not callable(callback):
            raise TypeError(
                f"step {key!r} needs a function to call, not a {type(callback).__name__}"
            )
        fields = {"key": key, "version": version, "input": input, "retry": retry}
        schemas = {"input_schema": input_schema, "output_schema": output_schema}
        options: Fields = {"timeout_s": timeout_s, "record_input": record_input}
        if reserve is not None:
            options["reserve"] = reservation_fields(reserve)
        call = parse(StepCall, fields | schemas | options)
        return await self._steps.run(call, callback, _codec(returns))

    @must_be_awaited
    async def spawn(
        self, handler: str, *, key: str, **options: Unpack[SpawnOptions]
    ) -> spawning.SpawnResult:
        """Start a child, or find the one that this key has started. Spawns may be gathered."""
        command = parse(
            spawning.SpawnChild,
            {"handler": handler, "key": key, **options, **self._lease.credentials},
        )
        fields = fields_of(command)
        fingerprint = fingerprint_of(fields, spawning.NOT_IDENTITY)

        def child_id(result: Fields) -> str | None:
            if not result["handler_known"]:
                _warn_once_of(handler)
            is_usual = result["handler_known"] and result["status"] == "queued"
            return result["job_id"] if is_usual and not command.dependencies else None

        child = await self._send("spawn", fields, "child", key, fingerprint, child_id)
        status, is_known = child.fields.get("status"), not child.fields.get("handler_unknown")
        return spawning.SpawnResult(
            job_id=child.value(), key=key, status=status or "queued", handler_known=is_known
        )

    @must_be_awaited
    async def send_once(
        self, key: str, callback: Callable[[Step], Any], input: Any = None, *, returns: Any = None
    ) -> Any:
        """Run `callback` at most once for this key, among all the jobs of one run, or root.

        Later calls with the same input return its output, or raise `SendFailed`. After a crash
        between the reservation and the record they raise `SendPending`, until a person settles it.
        """
        if not callable(callback):
            raise TypeError(
                f"send {key!r} needs a function to call, not a {type(callback).__name__}"
            )
        return await self._sends.run(key, callback, input, _codec(returns))

    @must_be_awaited
    async def call_tool(
        self,
        key: str,
        name: str,
        arguments: Mapping[str, Any] | None = None,
        *,
        once: str | None = None,
        returns: Any = None,
    ) -> Any:
        """Run a tool as a child job, and give its value. Raises `DependencyFailed` if it fails.

        With `once`, the tool runs as in `send_once`, under that key.
        """
        given = dict(arguments) if isinstance(arguments, Mapping) else arguments
        fields = {"key": key, "name": name, "arguments": given, "once": once}
        command = parse(tool_calls.CallTool, fields | self._lease.credentials)
        codec, identity = _codec(returns), command.identity()
        child = await self._send(
            "call_tool", fields_of(command), "child", key, identity, itemgetter("job_id")
        )
        job_id = child.value()
        output = (await self._join(f"tool/{job_id}", {name: job_id}, {}))[name].output
        return codec.read(output, "output") if codec else output

    @must_be_awaited
    async def cancel(self, job_id: str) -> control.Cancellation:
        """Cancel a job and all that it spawned. A re-entry gets the first result."""
        command = parse(control.CancelFromJob, {"target_id": job_id, **self._lease.credentials})

        def result_of(result: Fields) -> Fields:
            if self.job_id in result["cancelled_job_ids"]:
                self._lease.stop()
            return result

        cancelled = await self._send(
            "cancel", fields_of(command), "cancel", job_id, None, result_of
        )
        return control.Cancellation(**cancelled.value())

    @must_be_awaited
    async def wait_for_dependencies(
        self,
        key: str,
        dependencies: Mapping[str, str],
        *,
        condition: Condition = "all",
        failure_policy: FailurePolicy = "require_success",
    ) -> dict[str, JobResult]:
        """Join jobs, given as alias → job id. Raises `DependencyFailed` if the join fails."""
        settings = {"condition": condition, "failure_policy": failure_policy}
        return await self._join(key, dependencies, settings)

    @must_be_awaited
    async def sleep(self, key: str, seconds: float) -> None:
        """Wait on a durable timer, holding no worker."""
        await self._wait("sleep", waits.Sleep, {"key": key, "seconds": seconds})

    @must_be_awaited
    async def wait_for_signal(
        self,
        key: str,
        name: str,
        timeout_s: float | None = None,
        prompt: str | None = None,
        schema: Mapping[str, Any] | bool | None = None,
        senders: Sequence[str] | None = None,
        *,
        details: Any = None,
        returns: Any = None,
    ) -> Signal:
        """Wait for `job.signal`, or raise `SignalTimeout`. With `senders`, only theirs count.

        `details` is a value that is shown with the prompt. With `returns`, the payload has that
        type, which is also the default `schema`. A payload that passes the schema and is not of the
        type is passed over, and the wait opens again.
        """
        codec = _codec(returns)
        fields = {
            "key": key,
            "name": name,
            "timeout_s": timeout_s,
            "prompt": prompt,
            "details": details,
            "payload_schema": codec.input_schema() if codec and schema is None else schema,
            "senders": list(senders) if isinstance(senders, tuple) else senders,
        }
        tries = count(2)
        while True:
            wait = await self._wait("wait_for_signal", waits.WaitForSignal, fields)
            if wait.fields["outcome"] == "timed_out":
                self._replay.note_failure(wait)
                raise SignalTimeout(f"no signal {name!r} came within {timeout_s:g} s")
            sender, sent_at = wait.fields["principal"], datetime.fromisoformat(wait.fields["at"])
            try:
                return Signal(read(wait, codec, "payload"), sender, sent_at)
            except TasktrailError as error:
                # A payload can pass the schema and still not fit the type. A sender's typo must not
                # fail the job, so ask again under a new key.
                reason = f"The answer of {sender} was not accepted: {error.message}"
                fields |= {"key": f"{shorten(key, 400)}~{next(tries)}", "asks_again": wait.id[1]}
                fields["reason"] = shorten(reason, 1000)

    @must_be_awaited
    async def now(self, key: str) -> datetime:
        """The time at which the job first reached this key."""
        command = parse(waits.RecordTime, {"key": key, **self._lease.credentials})
        recorded = await self._send("now", fields_of(command), "time", key, None)
        return datetime.fromisoformat(recorded.fields["at"])

    @must_be_awaited
    async def patched(self, key: str) -> bool:
        """False for a job that has passed this point on older code, and true otherwise."""
        lease, replay = self._lease, self._replay
        parse(DecidePatch, {"key": key, "applies": True, **lease.credentials})

        async def decide(call: Call) -> None:
            # If the journal has entries that this invocation has not reached, then older code has
            # already gone past this point.
            applies = not any(replay.notes.missing(after=replay.calls.replayed))
            await lease.record("patch", {"key": key, "applies": applies}, itemgetter("entry"))

        return bool((await replay.call(("patch", key, ""), None, decide)).value())

    def continue_as_new(self, input: Any = None) -> NoReturn:
        """Start the handler afresh with this input and an empty history, under the same job id."""
        if step := self._replay.region.call_id:
            message = f"ctx.continue_as_new was called inside {step[0]} {step[1]!r}; call it after"
            raise TasktrailError("invalid", message)
        self._replay.continuation = {"input": checked(input, "input")}
        raise ContinueAsNew

    @must_be_awaited
    async def spawn_children(
        self, key: str, children: Sequence[Mapping[str, Any]], max_concurrency: int | None = None
    ) -> Batch:
        """Spawn all of these or none. Each has `worker_kind`, its handler, and any spawn option."""
        specs = [_child_spec(number, child) for number, child in enumerate(children)]
        fields: Fields = {"key": key, "children": specs, "max_concurrency": max_concurrency}
        command = parse(SpawnChildren, fields | self._lease.credentials)
        fields = fields_of(command)
        identity = fingerprint_of(fields, spawning.NOT_IDENTITY)
        batch = await self._send("spawn_children", fields, "batch", key, identity)
        batch_id = batch.fields["batch_id"]
        return Batch(batch_id, list(self._lease.journal.batches[batch_id]))

    @must_be_awaited
    async def wait_for_batch(self, batch_id: str) -> list[JobResult]:
        """Wait until every child has ended. Gives all results in order, failures included."""
        return await self._batch_results(batch_id, suspend=True)

    @must_be_awaited
    async def get_batch_results(self, batch_id: str) -> list[JobResult]:
        """As `wait_for_batch`, but an unfinished batch is a `conflict` error rather than a wait."""
        return await self._batch_results(batch_id, suspend=False)

    async def _batch_results(self, batch_id: str, *, suspend: bool) -> list[JobResult]:
        children = self._lease.journal.batches.get(batch_id)
        if children is None:
            raise TasktrailError(
                "not_found", f"this job has spawned no batch {batch_id!r}", "batch_id"
            )
        aliases = {str(number): job_id for number, job_id in enumerate(children)}
        settings = {"failure_policy": "all_settled", "suspend": suspend}
        return list((await self._join(f"batch/{batch_id}", aliases, settings)).values())

    async def _join(
        self, key: str, dependencies: Mapping[str, str], settings: Fields
    ) -> dict[str, JobResult]:
        aliases = dict(dependencies) if isinstance(dependencies, Mapping) else dependencies
        fields = {"key": key, "dependencies": aliases, **settings}
        wait = await self._wait("wait_for_dependencies", waits.WaitForDependencies, fields)
        results = by_alias(wait.value())
        if any(result.status != "succeeded" for result in results.values()):
            self._replay.note_failure(wait)
        if wait.fields["outcome"] == "join_failed":
            alias, result = results.popitem()
            cause = cause_of(result.error) if result.error else None
            raise DependencyFailed(alias, result) from cause
        return {alias: results[alias] for alias in aliases if alias in results}


def by_alias(results: list[Fields]) -> dict[str, JobResult]:
    return {result["alias"]: JobResult.model_validate(result) for result in results}


def _codec(returns: Any) -> Codec | None:
    return None if returns is None else codec_of(returns)


@lru_cache(maxsize=256)
def _warn_once_of(handler: str) -> None:
    logger.warning("no worker has ever offered handler %r, so its jobs stay queued", handler)


def _child_spec(number: int, child: Mapping[str, Any]) -> Fields:
    if not isinstance(child, Mapping) or ("worker_kind" in child) == ("handler" in child):
        field = f"children[{number}].worker_kind"
        raise TasktrailError("invalid", f"{field} must name the handler, once", field)
    return {"handler" if name == "worker_kind" else name: value for name, value in child.items()}
