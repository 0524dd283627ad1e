"""A worker's hold on one job: the calls made under its token, and how that hold ends."""

import asyncio
from collections.abc import Awaitable
from typing import Any, NoReturn, TypeVar

import orjson

from tasktrail.adapters.sdk.connection import Connection, Fields
from tasktrail.adapters.sdk.fetching import all_items
from tasktrail.adapters.worker.journal import Entry, Journal
from tasktrail.domain.caches import SizedCache
from tasktrail.domain.errors import TasktrailError
from tasktrail.domain.jobs.views import JobResult
from tasktrail.domain.tasks.views import RunContext

T = TypeVar("T")


class Lease:
    """When it ends, the handler's task is cancelled, which `except Exception` does not catch."""

    def __init__(
        self, connection: Connection, claim: Fields, journals: SizedCache[Journal]
    ) -> None:
        self.claim = claim
        self.job_id: str = claim["job_id"]
        self.token: int = claim["token"]
        self.proof: Fields = {"job_id": self.job_id, "token": self.token}
        self.journal = journals.take(self.job_id) or Journal()
        self.task: asyncio.Task[None] | None = None
        self.run: RunContext | None = None
        self.over = self.paused = self.draining = False
        self.never_awaited: str | None = None
        self.contexts = connection.contexts
        self._connection = connection
        self._journals = journals
        self._unanswered = 0

    def end(self) -> None:
        if not self.over:
            self.over = True
            if self.task and self.task is not asyncio.current_task():
                self.task.cancel()

    def stop(self) -> NoReturn:
        self.end()
        raise asyncio.CancelledError

    def require_held(self) -> None:
        if self.over:
            raise asyncio.CancelledError

    def require_running(self) -> None:
        """Before the handler goes any further, or is said to have succeeded."""
        self.require_held()
        if self.never_awaited:
            message = f"ctx.{self.never_awaited}(…) was called without `await`, so it did nothing"
            raise TasktrailError("invalid", message)

    async def command(self, name: str, fields: Fields) -> Any:
        """Each lease command is safe to repeat."""
        self.require_held()
        # If the caller is cancelled meanwhile, this stays raised: the journal may have a gap.
        self._unanswered += 1
        try:
            result = await self._connection.call(f"command.lease.{name}", fields | self.proof)
        except TasktrailError as error:
            self._unanswered -= 1
            self._refused(error)
        self._unanswered -= 1
        return result

    def _refused(self, error: TasktrailError) -> NoReturn:
        if error.code == "stale":
            self.stop()
        raise error

    async def _read(self, reading: Awaitable[T]) -> T:
        try:
            return await reading
        except TasktrailError as error:
            self._refused(error)

    def suspended(self, journal_end: int | None = None) -> NoReturn:
        """The server has taken the job back. Keep the journal for its return."""
        if journal_end is not None and not self._unanswered:
            self.journal.end = journal_end
        self._journals.put(self.job_id, self.journal, self.journal.size)
        self.stop()

    async def yield_if_asked(self) -> None:
        """Between steps, a paused job or a stopping worker hands the job back."""
        if self.paused or self.draining:
            await self.command("release", {})
            self.suspended()

    async def spawn_batch(self, fields: Fields) -> str:
        started = await self.command("spawn_children", fields)
        self._unanswered += 1
        await self._fetch_journal(started["after"])
        self._unanswered -= 1
        return str(started["batch_id"])

    async def catch_up(self) -> None:
        if self.claim["scope"]:
            self.run = RunContext(**await self.filled_in(await self.query("lease.run", {})))
        if self.claim["journal_end"] > self.journal.end:
            await self._fetch_journal(self.journal.end)
            self.journal.end = self.claim["journal_end"]

    async def _fetch_journal(self, after: int) -> None:
        for fields in await all_items(self, "lease.journal", {"after": after}):
            self.journal.add(fields)

    async def query(self, name: str, fields: Fields, wait_s: float = 0) -> Any:
        self.require_held()
        return await self._read(self._connection.query(name, fields | self.proof, wait_s))

    async def download(self, ref: Fields) -> bytes:
        return await self._read(self._connection.download(ref, self.proof))

    async def upload(self, data: bytes) -> str:
        return await self._connection.upload(data)

    async def filled_in(self, item: Fields) -> Fields:
        return await self._read(self._connection.fill_in(item, self.proof))

    async def value(self, entry: Entry) -> Any:
        text = entry.text
        if text is None:
            text = self.journal.keep(entry, (await self.filled_in(dict(entry.fields)))["value"])
        return orjson.loads(text)

    async def results(self, entry: Entry) -> dict[str, JobResult]:
        """The results of the join that `entry` resolved, by alias."""
        text = entry.text
        if text is None:
            items = await all_items(self, "lease.results", {"entry": entry.fields["entry"]})
            text = self.journal.keep(entry, [await self.filled_in(item) for item in items])
        return {item["alias"]: JobResult.model_validate(item) for item in orjson.loads(text)}
