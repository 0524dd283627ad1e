"""Giving a job back to the server while it only waits, and continuing it afterwards."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from tasktrail.adapters.client.connection import Fields
from tasktrail.adapters.worker.replay.lease import Lease
from tasktrail.adapters.worker.replay.loop_hooks import unwatched
from tasktrail.adapters.worker.replay.notes import Notes
from tasktrail.adapters.worker.replay.open_calls import OpenCalls
from tasktrail.adapters.worker.replay.regions import is_attempt_of
from tasktrail.domain.wire.errors import TasktrailError


class Suspension:
    def __init__(
        self, lease: Lease, notes: Notes, calls: OpenCalls, hold: Callable[[], bool]
    ) -> None:
        """`hold` is asked when the job has suspended. If it says no, the invocation ends."""
        self._lease, self._notes, self._calls, self._hold = lease, notes, calls, hold

    def abandon_unwanted_waits(self) -> None:
        """Abandon the waits that older code has left open, and that this code does not make.

        The waits inside an open step are kept, since its callback may still come to them.
        """
        journal, wanted = self._lease.journal, self._calls.by_id
        for call_id in [one for one in journal.open if one not in wanted]:
            within = journal.inner.get(call_id)
            if not (within and any(is_attempt_of(within, one) for one in wanted)):
                self._notes.add("abandoned", call_id, within)

    async def suspend(self) -> None:
        """Ask the server to suspend the job. It declines if a wait has resolved meanwhile."""
        lease = self._lease
        with lease.suspending():
            result = await lease.record("suspend", {"journal_end": lease.journal.end})
            if result["suspended"]:
                if self.has_new_work():
                    await self._wake()
                self._hold_or_end()

    async def suspend_with(
        self,
        name: str,
        fields: Fields,
        has_suspended: Callable[[Fields], bool],
        made: Callable[[Fields], Fields] | None,
    ) -> Any:
        """Send the command of a call that is alone. If that opens a wait, it also suspends the job.

        This then returns at the job's next claim, provided that the invocation is still held.
        """
        lease = self._lease
        with lease.suspending():
            try:
                result = await lease.record(name, fields, made)
            except asyncio.CancelledError:
                if not lease.has_ended:
                    await self._wake()
                raise
            if not has_suspended(result):
                return result
            self._hold_or_end()
        await lease.renewal()
        await lease.catch_up(lease.claim["journal_end"])
        return result

    def _hold_or_end(self) -> None:
        if not self._hold():
            self._lease.stop()

    def has_new_work(self) -> bool:
        """Whether a task that seemed idle has moved on, as when another job has released a lock."""
        return bool(self._notes.unsent) or self._calls.has_startable()

    async def reclaim(self) -> None:
        """For a held invocation that has new work: have the job queued, and wait for its claim."""
        lease = self._lease
        known = len(lease.journal.entries)
        await self._wake()
        await lease.renewal()
        await lease.catch_up(lease.claim["journal_end"])
        kinds = {entry.fields["kind"] for entry in lease.journal.entries[known:]}
        if self._notes.unsent and kinds - {"wait", "closed"}:
            # Another worker has run the job meanwhile, and this invocation no longer agrees with
            # the journal. Release the job, so that it is replayed from the top.
            await lease.command("release", {})
            lease.stop()

    async def _wake(self) -> None:
        with suppress(TasktrailError), unwatched():
            await self._lease.send("wake", {})
