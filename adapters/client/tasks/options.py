"""The keyword options of the methods on tasks."""

from collections.abc import Mapping, Sequence
from datetime import date
from typing import Any, TypedDict

from tasktrail.domain.tasks.definition import Missed, Overlap, Priority

When = date | str
"""A `datetime` is a `date` too."""
Patterns = Mapping[str, Any] | Sequence[Mapping[str, Any]]


class _Details(TypedDict, total=False):
    schedule: Mapping[str, When] | None
    timezone: str | None
    repeat: Patterns | None
    trigger: Mapping[str, Any] | None
    priority: Priority | None
    deadline: When | None
    response_policy: str | None
    entrypoint: str | None
    input: Any
    entry_node: str | None
    missed: Missed | None
    overlap: Overlap | None
    offline_timeout_s: float | None
    tags: Mapping[str, str] | None


class TaskOptions(_Details, total=False):
    key: str | None
    destination: str | None


class TaskChanges(_Details, total=False):
    """`None` clears a field."""

    name: str
    description: str


class InstanceChanges(TypedDict, total=False):
    status: str
    start_at: When | None
    name: str | None
    description: str | None
    priority: Priority | None
    response_policy: str | None
    input: Any


class Filters(TypedDict, total=False):
    task_id: str | None
    destination: str | None
    tags: Mapping[str, str] | None
    where: Sequence[Mapping[str, Any]]
    any_of: Sequence[Sequence[Mapping[str, Any]]]
    newest_first: bool
    cursor: str | None
    limit: int | None
