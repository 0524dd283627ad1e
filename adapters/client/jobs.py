"""`client.jobs`: starting, awaiting, steering and listing jobs."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any, TypedDict, TypeVar, Unpack, overload

from tasktrail.adapters.client import bulk, fetching
from tasktrail.adapters.client.bulk import BulkOptions, BulkResult
from tasktrail.adapters.client.connection import Connection, new_command_id, validated
from tasktrail.adapters.client.deadlines import deadline_in, next_wait_s
from tasktrail.adapters.client.exceptions import JobFailed
from tasktrail.commands.jobs.control import Cancellation
from tasktrail.commands.jobs.retrying import Retried
from tasktrail.commands.jobs.spawning import Spawn, SpawnResult
from tasktrail.domain import limits
from tasktrail.domain.jobs.events import LIVE, Condition, FailurePolicy, Status
from tasktrail.domain.jobs.rates import RateLimit
from tasktrail.domain.jobs.retry import Retry
from tasktrail.domain.jobs.views import HandlerInfo, JobInfo, JobPieces, StepInfo, WaitInfo
from tasktrail.domain.wire.annotations import codec_of
from tasktrail.domain.wire.errors import TasktrailError
from tasktrail.domain.wire.messages import Page

T = TypeVar("T")


class SpawnOptions(TypedDict, total=False):
    input: Any
    title: str | None
    objective: str | None
    input_schema: Mapping[str, Any] | bool | None
    output_schema: Mapping[str, Any] | bool | None
    dependencies: dict[str, str] | None
    condition: Condition
    failure_policy: FailurePolicy
    priority: int
    concurrency_key: str | None
    concurrency_limit: int | None
    rate_key: str | None
    rate_limit: RateLimit | None
    delay_s: float | None
    start_at: datetime | str | None
    retry: Retry | None
    timeout_s: float | None
    tags: dict[str, str] | None
    destination: str | None


class Jobs:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    async def spawn(
        self,
        handler: str,
        *,
        key: str | None = None,
        command_id: str | None = None,
        debounce_key: str | None = None,
        max_delay_s: float | None = None,
        **options: Unpack[SpawnOptions],
    ) -> SpawnResult:
        """Start a job. With a `key`, the same request always gives the same job.

        With a `debounce_key`, it merges into a like job that still waits out its `delay_s`.
        """
        # A key already makes a repeat harmless, so a command id is needed only without one.
        if key is None and command_id is None:
            command_id = new_command_id()
        named = {"handler": handler, "key": key, "command_id": command_id}
        debouncing = {"debounce_key": debounce_key, "max_delay_s": max_delay_s}
        fields = validated(Spawn, {**named, **debouncing, **options})
        return SpawnResult(**await self._connection.call("command.job.spawn", fields))

    async def get(
        self, job_id: str | None = None, *, key: str | None = None, stale: bool = False
    ) -> JobInfo:
        return await fetching.one(
            self._connection, JobInfo, "job.get", job_id=job_id, key=key, stale=stale
        )

    async def wait(self, job_id: str, *, timeout: float | None = None) -> JobInfo:
        """The job as soon as it has ended, or as it is when `timeout` seconds have passed."""
        deadline = deadline_in(timeout)
        while True:
            wait_s = next_wait_s(deadline)
            fields = {"job_id": job_id, "timeout_s": wait_s}
            job = await self._connection.query("job.wait", fields, wait_s)
            if job["status"] not in LIVE or not next_wait_s(deadline):
                return JobInfo.model_validate(await self._connection.fill_in(job))
            if "handler" not in job:
                raise TasktrailError("forbidden", f"you may answer job {job_id}, but not await it")

    @overload
    async def result(self, job_id: str, *, returns: type[T], timeout: float | None = None) -> T: ...

    @overload
    async def result(
        self, job_id: str, *, returns: Any = Any, timeout: float | None = None
    ) -> Any: ...

    async def result(self, job_id: str, *, returns: Any = Any, timeout: float | None = None) -> Any:
        """The job's output: plain JSON, or a value of the type that `returns` names.

        Raises `JobFailed`, or `TimeoutError` while the job goes on.
        """
        codec = codec_of(returns)
        job = await self.wait(job_id, timeout=timeout)
        if job.status in LIVE:
            kinds = ", ".join(dict.fromkeys(wait.kind for wait in job.waits))
            why = f"; it waits for: {kinds}" if kinds else ""
            if (
                job.status == "queued"
                and not (await self.handlers(name=job.handler, limit=1)).items
            ):
                why = f"; no worker has ever offered handler {job.handler!r}"
            raise TimeoutError(f"job {job_id} is still {job.status} after {timeout:g} s{why}")
        if job.status != "succeeded":
            raise JobFailed(job)
        return codec.read(job.output, "output")

    async def stream(
        self, job_id: str, cursor: int = 0, *, timeout: float = limits.DEFAULT_WAIT_S
    ) -> JobPieces:
        """Wait for text that the job streams. Pass the result's `cursor` to the next call.

        It also returns when the job suspends or ends, which its `status` tells.
        """
        fields = {"job_id": job_id, "cursor": cursor, "timeout_s": timeout}
        return JobPieces(**await self._connection.query("job.stream", fields, timeout))

    async def cancel(self, job_id: str) -> Cancellation:
        """Cancel the job and all that it spawned. The result's `status` is how it has ended."""
        return Cancellation(**await self._connection.command("job.cancel", job_id=job_id))

    async def retry(self, job_id: str, *, from_step: str | None = None) -> Retried:
        """Start a new job from a failed one. It keeps the completed steps before `from_step`."""
        fields = {"job_id": job_id, "from_step": from_step}
        return Retried(**await self._connection.command("job.retry", **fields))

    async def signal(
        self,
        job_id: str,
        name: str,
        payload: Any = None,
        *,
        wait_key: str | None = None,
        command_id: str | None = None,
    ) -> None:
        """Send a signal. With `wait_key` it goes only to that wait, or fails as `stale`."""
        fields = {"job_id": job_id, "name": name, "payload": payload, "wait_key": wait_key}
        await self._connection.command("job.signal", **fields, command_id=command_id)

    async def answer(self, job_id: str, wait: WaitInfo, payload: Any = None) -> None:
        """Answer one of the job's `waits`. If that wait has closed, this fails as `stale`."""
        if wait.kind != "signal":
            message = f"wait {wait.key!r} is of kind {wait.kind}; only a signal can be answered"
            raise TasktrailError("invalid", message, "wait")
        asked = {"name": wait.name, "wait_key": wait.key, "wait_position": wait.position}
        await self._connection.command("job.signal", job_id=job_id, payload=payload, **asked)

    async def move(
        self,
        job_ids: str | Sequence[str] | None = None,
        *,
        to_version: str,
        handler: str | None = None,
        version: str | None = None,
    ) -> int:
        """Give live jobs to another version of their handler, and return how many have moved.

        Name them by their ids, or take all of one `handler` and `version` that you may change.
        """
        ids = [job_ids] if isinstance(job_ids, str) else job_ids
        chosen = {"job_ids": ids, "handler": handler, "version": version}
        moved = await self._connection.command("job.move", to_version=to_version, **chosen)
        count: int = moved["moved_count"]
        return count

    async def roll_back(self, name: str, version: str) -> None:
        """Make an earlier version of a handler the one that validates new spawns. For admins."""
        await self._connection.command("handler.rollback", name=name, version=version)

    async def pause(self, job_id: str) -> None:
        await self._connection.command("job.pause", job_id=job_id)

    async def resume(self, job_id: str) -> None:
        await self._connection.command("job.resume", job_id=job_id)

    async def cancel_many(self, **options: Unpack[BulkOptions]) -> BulkResult:
        """Cancel the live jobs that the filters of `list` select, with all that they spawned."""
        return await bulk.run(self._connection, "cancel", options)

    async def retry_many(
        self, *, from_step: str | None = None, **options: Unpack[BulkOptions]
    ) -> BulkResult:
        """Retry the selected jobs that have no retry yet. The default `status` is `failed`."""
        return await bulk.run(self._connection, "retry", options, from_step)

    async def pause_many(self, **options: Unpack[BulkOptions]) -> BulkResult:
        """Pause the live jobs that the filters of `list` select."""
        return await bulk.run(self._connection, "pause", options)

    async def resume_many(self, **options: Unpack[BulkOptions]) -> BulkResult:
        """Resume the paused jobs that the filters of `list` select."""
        return await bulk.run(self._connection, "resume", options)

    async def list(
        self,
        *,
        status: Status | None = None,
        handler: str | None = None,
        parent_id: str | None = None,
        tags: Mapping[str, str] | None = None,
        waiting_for: str | None = None,
        text: str | None = None,
        retry_of: str | Sequence[str] | None = None,
        newest_first: bool = False,
        cursor: str | None = None,
        limit: int | None = None,
        stale: bool = False,
    ) -> Page[JobInfo]:
        filters = {"status": status, "handler": handler, "parent_id": parent_id, "tags": tags}
        paging = {"newest_first": newest_first, "cursor": cursor, "limit": limit, "stale": stale}
        return await fetching.page(
            self._connection,
            Page[JobInfo],
            "job.list",
            waiting_for=waiting_for,
            text=text,
            retry_of=retry_of,
            **filters,
            **paging,
        )

    async def steps(
        self, job_id: str, *, cursor: str | None = None, limit: int | None = None
    ) -> Page[StepInfo]:
        return await fetching.page(
            self._connection, Page[StepInfo], "job.steps", job_id=job_id, cursor=cursor, limit=limit
        )

    async def handlers(
        self, *, name: str | None = None, cursor: str | None = None, limit: int | None = None
    ) -> Page[HandlerInfo]:
        return await fetching.page(
            self._connection,
            Page[HandlerInfo],
            "handler.list",
            name=name,
            cursor=cursor,
            limit=limit,
        )
