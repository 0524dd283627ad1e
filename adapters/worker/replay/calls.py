"""One call of a context, from the moment that it is made until the handler has its outcome."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, Literal

import orjson

from tasktrail.adapters.worker.replay.branches import Branch, Wakeup
from tasktrail.adapters.worker.replay.journal import CallId, Entry, Rank
from tasktrail.adapters.worker.replay.regions import Region
from tasktrail.domain.wire.errors import TasktrailError

State = Literal["new", "performing", "waiting", "ready", "abandoned", "over"]
"""
    new ──▶ performing ──▶ ready ──▶ over
     ▲          │            ▲
     └──────  waiting ───────┘

A call whose outcome is in the journal begins as ready. One that waits has an open wait on the
server. After a wait for a backoff or a budget, a step is new again. One that an earlier invocation
has abandoned stays abandoned until the handler cancels it again.
"""


@dataclass(slots=True, eq=False)
class Call:
    id: CallId
    """The id of its outcome in the journal."""
    fingerprint: str | None
    perform: Callable[["Call"], Awaitable[None]]
    """Does the call's work, and returns when the journal has its outcome or its open wait."""
    use: CallId
    """Like `id`, but different for each of the calls that share one outcome. Notes use this."""
    region: Region
    branch: Branch | None = None
    runs_callback: bool = False
    signal: str | None = None
    """For a signal wait, the signal's name."""
    state: State = "new"
    wakeup: Wakeup | None = None
    rank: Rank | None = None
    entry: Entry | None = None
    text: bytes | None = None
    """Its outcome's value, as JSON."""
    refusal: TasktrailError | None = None
    inner: Region | None = None
    """The region of its callback, while that runs."""
    fire: Callable[[], None] | None = None
    """Set for a timer. No task waits in such a call, so handing it over means calling this."""

    @property
    def waits_for_inner_calls(self) -> bool:
        """Whether this is a step whose callback has calls open, and may only be waiting for them.

        A send never counts, because it could not be continued after a suspension.
        """
        return self.id[0] == "step" and self.inner is not None and self.inner.open_calls > 0

    @property
    def is_cancelled(self) -> bool:
        """True as soon as it is cancelled. Its task learns of that one loop iteration later."""
        return self.wakeup is not None and self.wakeup.cancelled()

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
        if self.wakeup:
            self.wakeup.wake()
