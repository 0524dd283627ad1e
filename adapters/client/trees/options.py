"""The keyword options of the methods on trees."""

import asyncio
import threading
from typing import Any, TypedDict

from tasktrail.commands.trees.appending import OnError


class TreeOptions(TypedDict, total=False):
    """The options of a new tree."""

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
