"""`client.audit`: reading the log's history, and verifying it."""

from collections.abc import Mapping
from datetime import datetime

from tasktrail.adapters.client import fetching
from tasktrail.adapters.client.connection import Connection
from tasktrail.adapters.client.operations import Progress, run_operation
from tasktrail.domain.audit.views import EventInfo, Head, LogReport, Shown
from tasktrail.domain.wire.messages import Page


class Audit:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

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
        return await fetching.page(
            self._connection, Page[EventInfo], "audit.log", **filters, **paging
        )

    async def why(
        self,
        subject: str | int,
        node_id: str | None = None,
        *,
        every_cause: bool = False,
        cursor: str | None = None,
        limit: int | None = None,
    ) -> Page[EventInfo]:
        """The chain of causes, newest first, of a position, an id's latest event, or a node.

        With `every_cause`, it also follows the `other_causes` of each event.
        """
        start = {"position" if isinstance(subject, int) else "id": subject, "node_id": node_id}
        options = {"every_cause": every_cause or None, "cursor": cursor, "limit": limit}
        return await fetching.page(
            self._connection, Page[EventInfo], "audit.why", **start, **options
        )

    async def show(self, id: str, *, at: int | datetime | str | None = None) -> Shown:
        """The job, tree or task as it was at a position or a time."""
        when = {"position" if isinstance(at, int) else "time": at}
        shown = await self._connection.query("audit.show", {"id": id, **when})
        await self._connection.fill_in(shown.get("job") or shown.get("task") or {})
        return Shown.model_validate(shown)

    async def head(self) -> Head:
        return await fetching.one(self._connection, Head, "audit.head")

    async def verify(
        self, *, head: str | None = None, progress: Progress | None = None
    ) -> LogReport:
        """Recompute the hash chain, and check it against a `head` that was kept elsewhere."""
        return LogReport(
            **await run_operation(self._connection, "audit.verify", progress, head=head)
        )
