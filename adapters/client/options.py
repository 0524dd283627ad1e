"""The keyword options that several methods share."""

import asyncio
import threading
from collections.abc import Mapping
from typing import Any, TypedDict

from tasktrail.commands.trees.appending import OnError
from tasktrail.domain.jobs.events import Condition, FailurePolicy
from tasktrail.domain.jobs.retry import Retry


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
    retry: Retry | None
    timeout_s: float | None
    tags: dict[str, str] | None
    destination: str | None


class TreeOptions(TypedDict, total=False):
    """Those of a new tree."""

    entry_node: str | None
    tool_settings: dict[str, dict[str, Any]] | None
    destination: str | None
    tags: dict[str, str] | None


class AppendOptions(TreeOptions, total=False):
    tree_id: str | None
    key: str | None
    after: str | None
    on_error: OnError
    command_id: str | None


class SettleOptions(AppendOptions, total=False):
    """`timeout` or `abort` is required. `cancel_rest` stops the work once it has settled."""

    timeout: float | None
    abort: asyncio.Event | threading.Event | None
    throw_on_error: bool
    cancel_rest: bool
