"""What a handler can do. Every call is keyed, so that running it again is safe."""

import logging
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property, lru_cache, partial
from typing import Any, Unpack

from tasktrail.adapters.sdk.connection import Fields
from tasktrail.adapters.sdk.exceptions import DependencyFailed, SignalTimeout
from tasktrail.adapters.sdk.options import SpawnOptions
from tasktrail.adapters.sdk.trees.files import Files
from tasktrail.adapters.worker import sending
from tasktrail.adapters.worker.awaiting import must_be_awaited
from tasktrail.adapters.worker.job_tasks import JobTasks
from tasktrail.adapters.worker.job_trees import JobTrees
from tasktrail.adapters.worker.keyed import Keyed
from tasktrail.adapters.worker.lease import Lease
from tasktrail.adapters.worker.steps import Step, StepCall, Steps
from tasktrail.commands.jobs import control, spawning, waits
from tasktrail.commands.trees import running
from tasktrail.commands.usage import RecordUsage
from tasktrail.domain.access import destination_of
from tasktrail.domain.errors import TasktrailError
from tasktrail.domain.jobs.events import Condition, FailurePolicy
from tasktrail.domain.jobs.retry import Retry
from tasktrail.domain.jobs.views import JobResult
from tasktrail.domain.messages import parse
from tasktrail.domain.tasks.views import RunContext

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


class Context(Keyed):
    """One invocation of one job. A wait that cannot be answered ends the invocation."""

    def __init__(self, lease: Lease, threads: Executor, dependencies: dict[str, JobResult]) -> None:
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
        self._lease = lease
        self._threads = threads
        self._steps = Steps(lease, threads)
        self._latest_step: Fields = {}

    @cached_property
    def trees(self) -> JobTrees:
        return JobTrees(self._lease)

    @cached_property
    def tasks(self) -> JobTasks:
        return JobTasks(self._lease)

    @cached_property
    def files(self) -> Files:
        return Files(self._lease, partial(self._lease.command, "register_file"))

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
    ) -> Any:
        """Run `callback` until its output is recorded, and from then on return that output.

        It runs at least once: a crash between its effect and the commit repeats the effect.
        """
        if not callable(callback):
            raise TypeError(
                f"step {key!r} needs a function to call, not a {type(callback).__name__}"
            )
        fields = {"key": key, "version": version, "input": input, "retry": retry}
        schemas = {"input_schema": input_schema, "output_schema": output_schema}
        call = parse(StepCall, fields | schemas)
        self._latest_step = {"step_key": call.key, "step_version": call.version}
        return await self._steps.run(call, callback)

    @must_be_awaited
    async def spawn(
        self, handler: str, *, key: str, **options: Unpack[SpawnOptions]
    ) -> spawning.SpawnResult:
        """Start a child, or find the one that this key has started. Spawns may be gathered."""
        command = parse(
            spawning.SpawnChild, {"handler": handler, "key": key, **options, **self._lease.proof}
        )
        fingerprint = command.content_fingerprint(without=spawning.NOT_IDENTITY)
        if entry := self._earlier("child", key, fingerprint):
            return spawning.SpawnResult(job_id=await self._lease.value(entry), key=key)
        result = await self._send("spawn", command)
        if not result["handler_known"]:
            _warn_once_of(handler)
        child = {"kind": "child", "key": key, "fingerprint": fingerprint, "value": result["job_id"]}
        self._lease.journal.add(child)
        return spawning.SpawnResult(**result)

    @must_be_awaited
    async def send_once(self, key: str, callback: Callable[[Step], Any], input: Any = None) -> Any:
        """Run `callback` at most once for this key, among all the jobs of one run, or root.

        Later calls return its output, or raise `SendFailed`. After a crash between the reservation
        and the record they raise `SendPending`, until a person has settled it.
        """
        return await sending.send_once(self._lease, self._threads, key, callback, input)

    @must_be_awaited
    async def record_usage(
        self,
        key: str,
        model: str,
        *,
        input_tokens: int = 0,
        output_tokens: int = 0,
        cached_tokens: int = 0,
    ) -> None:
        """Record what one model call has cost, once for this key.

        It belongs to the step that it is in or follows. A retry that runs that step records again.
        """
        tokens = {"input_tokens": input_tokens, "output_tokens": output_tokens}
        fields = {"key": key, "model": model, "cached_tokens": cached_tokens, **tokens}
        command = parse(RecordUsage, fields | self._latest_step | self._lease.proof)
        await self._send("record_usage", command)

    @must_be_awaited
    async def call_tool(
        self,
        key: str,
        name: str,
        arguments: Mapping[str, Any] | None = None,
        *,
        once: str | None = None,
    ) -> Any:
        """Run a tool as a child job, and give its value. Raises `DependencyFailed` if it fails.

        With `once`, the tool runs as in `send_once`, under that key.
        """
        given = dict(arguments) if isinstance(arguments, Mapping) else arguments
        fields = {"key": key, "name": name, "arguments": given, "once": once}
        command = parse(running.CallTool, fields | self._lease.proof)
        child = {"kind": "child", "key": key, "fingerprint": command.identity()}
        entry = self._earlier("child", key, child["fingerprint"])
        if entry is None:
            job_id = (await self._send("call_tool", command))["job_id"]
            entry = self._lease.journal.add({**child, "value": job_id})
        job_id = await self._lease.value(entry)
        return (await self._join(f"tool/{job_id}", {name: job_id}, {}))[name].output

    @must_be_awaited
    async def cancel(self, job_id: str) -> control.Cancellation:
        """Cancel a job and all that it spawned. A re-entry gets the first result."""
        command = parse(control.CancelFromJob, {"target_id": job_id, **self._lease.proof})
        entry = self._earlier("cancel", job_id)
        if entry is None:
            result = await self._send("cancel", command)
            if self.job_id in result["cancelled_job_ids"]:
                self._lease.stop()
            entry = self._lease.journal.add({"kind": "cancel", "key": job_id, "value": result})
        return control.Cancellation(**await self._lease.value(entry))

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
    ) -> Signal:
        """Wait for `job.signal`, or raise `SignalTimeout`. With `senders`, only theirs count."""
        fields = {
            "key": key,
            "name": name,
            "timeout_s": timeout_s,
            "prompt": prompt,
            "payload_schema": schema,
            "senders": list(senders) if isinstance(senders, tuple) else senders,
        }
        entry = await self._wait("wait_for_signal", waits.WaitForSignal, fields)
        if entry.fields["outcome"] == "timed_out":
            raise SignalTimeout(f"no signal {name!r} came within {timeout_s:g} s")
        sent_at = datetime.fromisoformat(entry.fields["at"])
        return Signal(await self._lease.value(entry), entry.fields["principal"], sent_at)

    @must_be_awaited
    async def now(self, key: str) -> datetime:
        """The time at which the job first reached this key."""
        command = parse(waits.RecordTime, {"key": key, **self._lease.proof})
        entry = self._earlier("time", key)
        entry = entry or self._lease.journal.add((await self._send("now", command))["entry"])
        return datetime.fromisoformat(entry.fields["at"])

    @must_be_awaited
    async def spawn_children(
        self, key: str, children: Sequence[Mapping[str, Any]], max_concurrency: int | None = None
    ) -> Batch:
        """Spawn all of these or none. Each has `worker_kind`, its handler, and any spawn option."""
        specs = [_child_spec(number, child) for number, child in enumerate(children)]
        fields = {"key": key, "children": specs, "max_concurrency": max_concurrency}
        command = parse(spawning.SpawnChildren, fields | self._lease.proof)
        if entry := self._earlier(
            "batch", key, command.content_fingerprint(without=spawning.NOT_IDENTITY)
        ):
            batch_id = entry.fields["batch_id"]
        else:
            batch_id = await self._lease.spawn_batch(command.model_dump(exclude_defaults=True))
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
        entry = await self._wait("wait_for_dependencies", waits.WaitForDependencies, fields)
        results = await self._lease.results(entry)
        if entry.fields["outcome"] == "join_failed":
            raise DependencyFailed(*results.popitem())
        return {alias: results[alias] for alias in aliases if alias in results}


@lru_cache(maxsize=256)
def _warn_once_of(handler: str) -> None:
    logger.warning("no worker has ever offered handler %r, so its jobs stay queued", handler)


def _child_spec(number: int, child: Mapping[str, Any]) -> Fields:
    if not isinstance(child, Mapping) or ("worker_kind" in child) == ("handler" in child):
        field = f"children[{number}].worker_kind"
        raise TasktrailError("invalid", f"{field} must name the handler, once", field)
    return {"handler" if name == "worker_kind" else name: value for name, value in child.items()}
