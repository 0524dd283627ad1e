"""One call of a context, from the moment that it is made until the handler has its outcome."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, Literal

import orjson

from tasktrail.adapters.worker.replay.branches import Branch, Turn
from tasktrail.adapters.worker.replay.journal import CallId, Entry, Rank
from tasktrail.adapters.worker.replay.scopes import Scope
from tasktrail.domain.wire.errors import TasktrailError

State = Literal["new", "performing", "waiting", "ready", "abandoned", "over"]
"""
    new ──▶ performing ──▶ ready ──▶ over
     ▲          │            ▲
     └──────  waiting ───────┘

A call whose outcome is in the journal begins as ready. One that waits has an open wait on the
server. After the wait of a step's backoff, the step is new again. One that an earlier entry has
abandoned stays so until the handler cancels it once more.
"""


@dataclass(slots=True, eq=False)
class Call:
    id: CallId
    """Of its outcome in the journal."""
    fingerprint: str | None
    perform: Callable[["Call"], Awaitable[None]]
    """Does what the call stands for, until the journal has its outcome or its open wait."""
    use: CallId
    """As `id`, but it tells apart the calls that share one outcome. Notes are about this."""
    scope: Scope
    branch: Branch | None = None
    runs_callback: bool = False
    signal: str | None = None
    """The name that it waits for."""
    state: State = "new"
    turn: Turn | None = None
    rank: Rank | None = None
    entry: Entry | None = None
    text: bytes | None = None
    """Its outcome's value, as JSON."""
    refusal: TasktrailError | None = None
    inner: Scope | None = None
    """While its callback runs."""
    fire: Callable[[], None] | None = None
    """For a timer, which has no task waiting for it."""

    @property
    def is_parked(self) -> bool:
        """Whether it is a step that may be doing nothing but wait for calls of its own.

        A send is never parked: it could not be taken up again after a suspension.
        """
        return self.id[0] == "step" and self.inner is not None and self.inner.open_calls > 0

    @property
    def is_cancelled(self) -> bool:
        """Its task hears of that only in the loop's next turn."""
        return self.turn is not None and self.turn.cancelled()

    @property
    def needs_loading(self) -> bool:
        return self.text is None and self.entry is not None and self.refusal is None

    @property
    def fields(self) -> dict[str, Any]:
        assert self.entry
        return self.entry.fields

    def value(self) -> Any:
        assert self.text
        return orjson.loads(self.text)

    def wake(self) -> None:
        if self.turn:
            self.turn.give()
