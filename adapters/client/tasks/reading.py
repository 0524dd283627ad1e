"""Reading tasks, as a client or under a job's lease."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any, Literal, Unpack

from tasktrail.adapters.client import fetching
from tasktrail.adapters.client.connection import Source
from tasktrail.adapters.client.fetching import all_items
from tasktrail.adapters.client.tasks.options import Filters, Patterns, When
from tasktrail.domain import limits
from tasktrail.domain.jobs import outbound
from tasktrail.domain.projections.views import Figure
from tasktrail.domain.search.views import Hits
from tasktrail.domain.tasks import events as e
from tasktrail.domain.tasks import run, views
from tasktrail.domain.tasks.definition import Priority
from tasktrail.domain.wire.messages import Page

Subject = Literal["task", "activation", "run", "outbound", "usage"]
# Inside `TaskReader`, the name `list` is its method.
Times = list[datetime]
Figures = list[Figure]


class TaskReader:
    def __init__(self, source: Source) -> None:
        self._source = source

    async def get(
        self, task_id: str | None = None, *, key: str | None = None, destination: str | None = None
    ) -> views.TaskInfo:
        fields = {"task_id": task_id, "key": key, "destination": destination}
        return await fetching.one(self._source, views.TaskInfo, "task.get", **fields)

    async def list(
        self,
        *,
        status: e.Status | None = None,
        priority: Priority | None = None,
        paused: bool | None = None,
        overdue: bool | None = None,
        text: str | None = None,
        **filters: Unpack[Filters],
    ) -> Page[views.TaskInfo]:
        own = {"status": status, "priority": priority, "paused": paused, "overdue": overdue}
        return await fetching.page(
            self._source, Page[views.TaskInfo], "task.list", **own, text=text, **filters
        )

    async def search(self, text: str, *, limit: int | None = None) -> Hits:
        """The tasks that are nearest in meaning."""
        fields = {"kind": "task", "text": text, "limit": limit}
        return Hits(**await self._source.query("search.find", fields, limits.WAIT_S))

    async def instances(
        self,
        task_id: str,
        *,
        newest_first: bool = False,
        cursor: str | None = None,
        limit: int | None = None,
    ) -> Page[views.InstanceInfo]:
        fields = {
            "task_id": task_id,
            "newest_first": newest_first,
            "cursor": cursor,
            "limit": limit,
        }
        return await fetching.page(
            self._source, Page[views.InstanceInfo], "task.instances", **fields
        )

    async def activations(
        self,
        *,
        kind: views.Kind | None = None,
        execution_mode: e.Mode | None = None,
        medium: str | None = None,
        soonest: bool = False,
        **filters: Unpack[Filters],
    ) -> Page[views.ActivationInfo]:
        own = {"kind": kind, "execution_mode": execution_mode, "medium": medium}
        fields = {**own, "soonest": soonest, **filters}
        return await fetching.page(
            self._source, Page[views.ActivationInfo], "activation.list", **fields
        )

    async def runs(
        self,
        *,
        state: run.State | None = None,
        source_type: e.Source | None = None,
        execution_mode: e.Mode | None = None,
        **filters: Unpack[Filters],
    ) -> Page[views.RunInfo]:
        fields = {"state": state, "source_type": source_type, "execution_mode": execution_mode}
        return await fetching.page(
            self._source, Page[views.RunInfo], "run.list", **fields, **filters
        )

    async def outbound(
        self,
        *,
        status: outbound.Status | None = None,
        run_key: str | None = None,
        **filters: Unpack[Filters],
    ) -> Page[outbound.SendInfo]:
        fields = {"status": status, "run_key": run_key, **filters}
        return await fetching.page(self._source, Page[outbound.SendInfo], "outbound.list", **fields)

    async def aggregate(
        self,
        /,
        of: Subject,
        metric: Literal["count", "sum", "mean", "min", "max"] = "count",
        field: str | None = None,
        *,
        group_by: str | Sequence[str] = (),
        **filters: Any,
    ) -> Figures:
        """Compute one figure for each group of the tasks, runs or other items that match."""
        fields = {"metric": metric, "field": field, "group_by": group_by, **filters}
        found = await all_items(self._source, f"{of}.aggregate", fields)
        return [Figure(**one) for one in found]

    async def preview(
        self,
        task_id: str | None = None,
        *,
        start_at: When | None = None,
        repeat: Patterns | None = None,
        timezone: str | None = None,
        after: When | None = None,
        limit: int | None = None,
    ) -> Times:
        """The next times of a task, or of a pattern."""
        pattern = {"start_at": start_at, "repeat": repeat, "timezone": timezone}
        fields = {"task_id": task_id, "after": after, "limit": limit, **pattern}
        found = await self._source.query("task.preview", fields)
        return [datetime.fromisoformat(one) for one in found["items"]]

    async def contacts(
        self,
        text: str | None = None,
        *,
        destination: str | None = None,
        cursor: str | None = None,
        limit: int | None = None,
    ) -> Page[views.ContactInfo]:
        fields = {"text": text, "destination": destination, "cursor": cursor, "limit": limit}
        return await fetching.page(self._source, Page[views.ContactInfo], "contact.list", **fields)

    async def function(self, function_id: str) -> views.FunctionInfo:
        return await fetching.one(
            self._source, views.FunctionInfo, "function.get", function_id=function_id
        )
