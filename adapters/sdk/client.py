"""The typed client."""

import time
from collections.abc import Callable, Mapping, Sequence
from datetime import datetime
from functools import partial
from typing import Any, TypeVar, Unpack

from pydantic import BaseModel

from tasktrail.adapters.sdk.connection import Connection, Fields, new_command_id, validated
from tasktrail.adapters.sdk.exceptions import JobFailed
from tasktrail.adapters.sdk.heartbeats import Connect
from tasktrail.adapters.sdk.options import SpawnOptions
from tasktrail.adapters.sdk.tasks.client import Tasks
from tasktrail.adapters.sdk.trees.client import Trees
from tasktrail.adapters.sdk.trees.client_tools import Tools
from tasktrail.adapters.sdk.trees.files import Files
from tasktrail.commands.jobs.control import Cancellation
from tasktrail.commands.jobs.spawning import Spawn, SpawnResult
from tasktrail.domain import limits
from tasktrail.domain.errors import TasktrailError
from tasktrail.domain.jobs.events import Status
from tasktrail.domain.jobs.job import LIVE
from tasktrail.domain.jobs.views import JobInfo
from tasktrail.domain.messages import Page
from tasktrail.domain.own_projection import ProjectedRow
from tasktrail.domain.reports import (
    EventInfo,
    HandlerInfo,
    Head,
    LogReport,
    ProjectionsReport,
    ProjectionStatus,
    Shown,
    StepInfo,
)
from tasktrail.domain.usage import Usage
from tasktrail.domain.values import checked

R = TypeVar("R", bound=BaseModel)
Progress = Callable[[int, int], None]


class Client:
    """Commands and queries as one principal. Get one from `connect` or `embedded`."""

    def __init__(self, connection: Connection, connect_apart: Connect | None = None) -> None:
        self._connection = connection
        self.jobs = Jobs(self)
        self.files = Files(connection, partial(connection.call, "command.file.register"))
        self.trees = Trees(connection, self.files)
        self.tools = Tools(connection, connect_apart)
        self.tasks = Tasks(self)
        self.audit = Audit(self)
        self.projections = Projections(self)

    async def command(self, name: str, /, **fields: Any) -> dict[str, Any]:
        """Any command by its wire name. It is retried under one id, so it happens once."""
        result: Fields = (await self._exchange("command", name, fields))["result"]
        return result

    async def query(self, name: str, /, **fields: Any) -> dict[str, Any]:
        """Any query by its wire name. Large values stay as references."""
        result: Fields = (await self._exchange("query", name, fields))["result"]
        return result

    async def usage(
        self, *, tree_id: str | None = None, run_key: str | None = None, task_id: str | None = None
    ) -> Usage:
        """The tokens of the model calls of a tree, run or task, or of all that are visible."""
        return await self._one(
            Usage, "usage.get", tree_id=tree_id, run_key=run_key, task_id=task_id
        )

    async def _exchange(self, kind: str, name: str, fields: Mapping[str, Any]) -> Fields:
        if not name.replace(".", "").replace("_", "").isalnum():
            raise TasktrailError("invalid", f"there is no {kind} {name!r}", reason="unknown_name")
        sent = {field: checked(value, field) for field, value in fields.items()}
        if kind == "command" and name != "worker.claim" and sent.get("command_id") is None:
            sent["command_id"] = new_command_id()
        may_wait = name.endswith((".wait", ".claim", ".heartbeat")) or (
            "timeout_s" in sent and kind == "query"
        )
        return await self._connection.exchange(
            f"{kind}.{name}", sent, limits.WAIT_S if may_wait else 0
        )

    async def _one(self, model: type[R], name: str, /, **fields: Any) -> R:
        return model.model_validate(
            await self._connection.fill_in(await self.query(name, **fields))
        )

    async def _page(self, model: type[Page[R]], name: str, /, **fields: Any) -> Page[R]:
        page = await self.query(name, **fields)
        for item in page["items"]:
            await self._connection.fill_in(item)
        return model.model_validate(page)

    async def _operate(self, name: str, progress: Progress | None, /, **fields: Any) -> Fields:
        started = await self.command(name, **fields)
        while True:
            operation = await self.query(
                "operation.get", **started, timeout_s=0.2 if progress else 5
            )
            if progress:
                progress(operation["done"], operation["total"])
            if error := operation["error"]:
                raise TasktrailError.from_wire(error)
            if operation["status"] == "succeeded":
                return dict(operation["result"])


class Jobs:
    def __init__(self, client: Client) -> None:
        self._client = client

    async def spawn(
        self,
        handler: str,
        *,
        key: str | None = None,
        command_id: str | None = None,
        **options: Unpack[SpawnOptions],
    ) -> SpawnResult:
        """Start a job. With a `key`, the same request always gives the same job."""
        # A key already makes a repeat harmless, and for ever.
        if key is None and command_id is None:
            command_id = new_command_id()
        fields = validated(
            Spawn, {"handler": handler, "key": key, "command_id": command_id, **options}
        )
        return SpawnResult(**await self._client._connection.call("command.job.spawn", fields))

    async def get(
        self, job_id: str | None = None, *, key: str | None = None, stale: bool = False
    ) -> JobInfo:
        return await self._client._one(JobInfo, "job.get", job_id=job_id, key=key, stale=stale)

    async def wait(self, job_id: str, *, timeout: float | None = None) -> JobInfo:
        """The job as soon as it has ended, or as it is when `timeout` seconds have passed."""
        deadline = None if timeout is None else time.monotonic() + timeout
        while True:
            left = (
                limits.DEFAULT_WAIT_S if deadline is None else max(0, deadline - time.monotonic())
            )
            wait_s = min(left, limits.DEFAULT_WAIT_S)
            fields = {"job_id": checked(job_id, "job_id"), "timeout_s": wait_s}
            job = await self._client._connection.call("query.job.wait", fields, wait_s)
            if job["status"] not in LIVE or (deadline and time.monotonic() >= deadline):
                return JobInfo.model_validate(await self._client._connection.fill_in(job))
            if "handler" not in job:
                raise TasktrailError("forbidden", f"you may answer job {job_id}, but not await it")

    async def result(self, job_id: str, *, timeout: float | None = None) -> Any:
        """The job's output. Raises `JobFailed`, or `TimeoutError` while the job goes on."""
        job = await self.wait(job_id, timeout=timeout)
        if job.status in LIVE:
            why = f"; it waits for: {job.waiting_for.kind}" if job.waiting_for else ""
            if (
                job.status == "queued"
                and not (await self.handlers(name=job.handler, limit=1)).items
            ):
                why = f"; no worker has ever offered handler {job.handler!r}"
            raise TimeoutError(f"job {job_id} is still {job.status} after {timeout:g} s{why}")
        if job.status != "succeeded":
            raise JobFailed(job)
        return job.output

    async def cancel(self, job_id: str) -> Cancellation:
        """Cancel the job and all that it spawned. The result's `status` is how it has ended."""
        return Cancellation(**await self._client.command("job.cancel", job_id=job_id))

    async def retry(self, job_id: str, *, from_step: str | None = None) -> SpawnResult:
        """Start a new job from a failed one. It keeps the completed steps before `from_step`."""
        fields = {"job_id": job_id, "from_step": from_step}
        return SpawnResult(**await self._client.command("job.retry", **fields))

    async def signal(
        self, job_id: str, name: str, payload: Any = None, *, command_id: str | None = None
    ) -> None:
        fields = {"job_id": job_id, "name": name, "payload": payload, "command_id": command_id}
        await self._client.command("job.signal", **fields)

    async def pause(self, job_id: str) -> None:
        await self._client.command("job.pause", job_id=job_id)

    async def resume(self, job_id: str) -> None:
        await self._client.command("job.resume", job_id=job_id)

    async def list(
        self,
        *,
        status: Status | None = None,
        handler: str | None = None,
        parent_id: str | None = None,
        tags: Mapping[str, str] | None = None,
        waiting_for: str | None = None,
        newest_first: bool = False,
        cursor: str | None = None,
        limit: int | None = None,
        stale: bool = False,
    ) -> Page[JobInfo]:
        filters = {"status": status, "handler": handler, "parent_id": parent_id, "tags": tags}
        paging = {"newest_first": newest_first, "cursor": cursor, "limit": limit, "stale": stale}
        return await self._client._page(
            Page[JobInfo], "job.list", waiting_for=waiting_for, **filters, **paging
        )

    async def steps(
        self, job_id: str, *, cursor: str | None = None, limit: int | None = None
    ) -> Page[StepInfo]:
        return await self._client._page(
            Page[StepInfo], "job.steps", job_id=job_id, cursor=cursor, limit=limit
        )

    async def handlers(
        self, *, name: str | None = None, cursor: str | None = None, limit: int | None = None
    ) -> Page[HandlerInfo]:
        return await self._client._page(
            Page[HandlerInfo], "handler.list", name=name, cursor=cursor, limit=limit
        )


class Audit:
    def __init__(self, client: Client) -> None:
        self._client = client

    async def log(
        self,
        *,
        job_id: str | None = None,
        tree_id: str | None = None,
        task_id: str | None = None,
        run_key: str | None = None,
        tags: Mapping[str, str] | None = None,
        by: str | None = None,
        type: str | None = None,
        since: datetime | str | None = None,
        until: datetime | str | None = None,
        after: int | None = None,
        cursor: str | None = None,
        limit: int | None = None,
    ) -> Page[EventInfo]:
        """Events in order. A job, tree, task or run includes all that it started."""
        filters = {
            "job_id": job_id,
            "tree_id": tree_id,
            "task_id": task_id,
            "run_key": run_key,
            "tags": tags,
            "by": by,
            "type": type,
            "since": since,
            "until": until,
        }
        paging = {"after": after, "cursor": cursor, "limit": limit}
        return await self._client._page(Page[EventInfo], "audit.log", **filters, **paging)

    async def why(
        self,
        subject: str | int,
        node_id: str | None = None,
        *,
        cursor: str | None = None,
        limit: int | None = None,
    ) -> Page[EventInfo]:
        """Causes, newest first: of a position, of the latest event of an id, or of a node."""
        start = {"position" if isinstance(subject, int) else "id": subject, "node_id": node_id}
        return await self._client._page(
            Page[EventInfo], "audit.why", **start, cursor=cursor, limit=limit
        )

    async def show(self, id: str, *, at: int | datetime | str | None = None) -> Shown:
        """The job, tree or task as it was at a position or a time."""
        when = {"position" if isinstance(at, int) else "time": at}
        shown = await self._client.query("audit.show", id=id, **when)
        await self._client._connection.fill_in(shown.get("job") or shown.get("task") or {})
        return Shown.model_validate(shown)

    async def head(self) -> Head:
        return await self._client._one(Head, "audit.head")

    async def verify(
        self, *, head: str | None = None, progress: Progress | None = None
    ) -> LogReport:
        """Recompute the hash chain, and check it against a `head` that was kept elsewhere."""
        return LogReport(**await self._client._operate("audit.verify", progress, head=head))


class Projections:
    def __init__(self, client: Client) -> None:
        self._client = client

    async def rows(
        self,
        name: str,
        *,
        owner: str | None = None,
        prefix: str | None = None,
        cursor: str | None = None,
        limit: int | None = None,
    ) -> Page[ProjectedRow]:
        """Of a projection of your own, by owner and then by key."""
        fields = {"name": name, "owner": owner, "prefix": prefix, "cursor": cursor, "limit": limit}
        return Page[ProjectedRow](**await self._client.query("projections.rows", **fields))

    async def status(self) -> list[ProjectionStatus]:
        return (await self._client._page(Page[ProjectionStatus], "projections.status")).items

    async def rebuild(
        self, names: Sequence[str] | None = None, *, progress: Progress | None = None
    ) -> int:
        """Rebuild from the log while the server goes on. Returns the position that was reached."""
        return int(
            (await self._client._operate("projections.rebuild", progress, names=names))["position"]
        )

    async def verify(
        self, names: Sequence[str] | None = None, *, progress: Progress | None = None
    ) -> ProjectionsReport:
        return ProjectionsReport(
            **await self._client._operate("projections.verify", progress, names=names)
        )
