"""Regions tell whose code is running: the handler's own, or one attempt of a callback."""

import asyncio
from collections.abc import Callable
from typing import Any, Protocol

from tasktrail.adapters.worker.replay.branches import Branch, Branches
from tasktrail.adapters.worker.replay.journal import CallId
from tasktrail.adapters.worker.replay.lease import Lease
from tasktrail.adapters.worker.replay.loop_hooks import WATCHER
from tasktrail.domain.wire.errors import shorten


class Owner(Protocol):
    """What a region reports to. This is the sequencer, which imports this module."""

    lease: Lease
    branches: Branches
    was_active: bool

    def task_created(self, region: "Region", task: asyncio.Task[Any]) -> None: ...

    def timer_set(
        self, region: "Region", when: float, callback: Callable[..., Any], args: Any
    ) -> Any | None: ...


class Region:
    """The handler's own code if `call_id` is None, and else one attempt of that call's callback.

    It is the `Watcher` to which the event loop's hooks report while that code runs.
    """

    __slots__ = (
        "_is_watched",
        "_uses",
        "attempt",
        "branch",
        "call_id",
        "ended",
        "open_calls",
        "outer",
        "owner",
        "step",
        "step_run",
        "tasks",
    )

    def __init__(
        self,
        owner: Owner,
        outer: "Region | None" = None,
        call_id: CallId | None = None,
        attempt: int = 1,
    ) -> None:
        self.owner, self.outer, self.call_id, self.attempt = owner, outer, call_id, attempt
        self.step: CallId | None = outer.step if outer else None
        """The step that it is inside, if any."""
        self.step_run: str | None = outer.step_run if outer else None
        """A name for this run of that step's callback. No other run of it has the same."""
        if call_id and call_id[0] == "step":
            self.step = call_id
        self.open_calls = 0
        self.ended = False
        self.tasks: list[asyncio.Task[Any]] = []
        self.branch: Branch | None = None
        """The branch that runs the callback."""
        self._is_watched = call_id is None
        self._uses: dict[tuple[str, str], int] = {}

    @property
    def within(self) -> str | None:
        """The attempt's name in notes. All attempts share the part before the last `#`."""
        if self.call_id is None:
            return None
        version = shorten(self.call_id[2], 100).replace("#", "")
        return f"{_callback(self.call_id)}#{version}/{self.attempt}"

    def next_use(self, kind: str, key: str) -> str:
        """Number the calls that share a key, such as two spawns of the same child."""
        number = self._uses[kind, key] = self._uses.get((kind, key), 0) + 1
        return f"{self.within or ''}/{number}"

    def note_activity(self) -> None:
        # What a callback does by itself cannot change the order that the handler sees.
        if self._is_watched:
            self.owner.was_active = True

    def watch(self) -> None:
        """Its callback has made a call or is being cancelled, so it can now affect the order."""
        self._is_watched = True

    def task_created(self, task: asyncio.Task[Any]) -> None:
        if not self.ended:
            self.owner.task_created(self, task)

    def timer_set(self, when: float, callback: Callable[..., Any], args: Any) -> Any | None:
        return None if self.ended else self.owner.timer_set(self, when, callback, args)


def current_region() -> Region | None:
    region = WATCHER.get()
    return region if isinstance(region, Region) else None


def _callback(call_id: CallId) -> str:
    return f"{call_id[0]}/{shorten(call_id[1])}"


def is_attempt_of(within: str, call_id: CallId) -> bool:
    return within.rpartition("#")[0] == _callback(call_id)


def same_callback(within: str | None, other: str | None) -> bool:
    """Whether two attempts are of the same step."""
    return bool(within and other and within.rpartition("#")[0] == other.rpartition("#")[0])
