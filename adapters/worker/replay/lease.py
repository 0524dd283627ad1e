"""A worker's right to run one job: the requests made under its token, and how that right ends."""

import asyncio
import contextvars
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from typing import Any, NoReturn, TypeVar

from tasktrail.adapters.client.connection import Connection, Fields, with_values
from tasktrail.adapters.client.fetching import all_items
from tasktrail.adapters.worker.replay.journal import CallId, Entry, Journal
from tasktrail.adapters.worker.replay.loop_hooks import WATCHER
from tasktrail.domain import limits
from tasktrail.domain.tasks.views import RunContext
from tasktrail.domain.wire.errors import TasktrailError
from tasktrail.domain.wire.values import compact_json

T = TypeVar("T")
_NOTICE_S = 0.1


def _nothing() -> None:
    pass


class Lease:
    """An invocation has one lease. If it is held through a suspension, the next claim renews it."""

    is_dry = False
    """True if the handler is only being checked, and nothing may take effect."""

    def __init__(self, connection: Connection, claim: Fields, journal: Journal) -> None:
        self.job_id: str = claim["job_id"]
        self.journal = journal
        self.run: RunContext | None = None
        self.has_ended = self.paused = self.draining = False
        self.answered: int = 0
        """The newest journal entry that the server has reported, in a claim or a heartbeat."""
        self.on_end: Callable[[], None] = _nothing
        self.is_suspending = False
        self.after_suspending: list[Callable[[], None]] = []
        self.contexts = connection.contexts
        self._connection = connection
        self._renewed: asyncio.Event | None = None
        self._fetching: asyncio.Lock | None = None
        self.renew(claim)

    def can_simulate(self, call_id: CallId) -> bool:
        """Whether a dry lease can work out this new call's outcome without the server."""
        return False

    def renew(self, claim: Fields) -> None:
        self.claim = claim
        self.token: int = claim["token"]
        self.credentials: Fields = {"job_id": self.job_id, "token": self.token}
        """A command begins with these, so the server knows whose it is without parsing it all."""
        self.paused, self.answered = False, claim["journal_end"]
        self.note_budgets(claim)
        if self._renewed:
            self._renewed.set()
            self._renewed = None

    def note_budgets(self, reply: Fields) -> None:
        self._unbudgeted_until = 0 if reply.get("has_budgets") else time.monotonic() + _NOTICE_S

    @property
    def needs_reserving(self) -> bool:
        """False if the server has just said that there is no budget.

        That is as good as a reservation that was granted then: the call follows a moment later.
        """
        return time.monotonic() >= self._unbudgeted_until

    @contextmanager
    def suspending(self) -> Iterator[None]:
        """Wrap a command that may suspend the job.

        Only its reply says whether the lease goes on. So other news of the job waits meanwhile, in
        `after_suspending`.
        """
        self.is_suspending = True
        try:
            yield
        finally:
            self.is_suspending = False
            while self.after_suspending:
                then = self.after_suspending.pop(0)
                asyncio.get_running_loop().call_soon(then, context=contextvars.Context())

    def mark_suspended(self) -> None:
        """The job has suspended and is held. Requests now wait for the next claim."""
        self._renewed = asyncio.Event()

    @property
    def is_suspended(self) -> bool:
        return self._renewed is not None

    async def renewal(self) -> None:
        while self._renewed:
            await self._renewed.wait()
        self.require_active()

    def end(self) -> None:
        if not self.has_ended:
            self.has_ended = True
            if self._renewed:
                self._renewed.set()
                self._renewed = None
            on_end, self.on_end = self.on_end, _nothing
            on_end()

    def stop(self) -> NoReturn:
        """End the lease, and leave the handler. `except Exception` does not catch this."""
        self.end()
        raise asyncio.CancelledError

    def require_active(self) -> None:
        if self.has_ended:
            raise asyncio.CancelledError

    # Commands

    async def command(self, name: str, fields: Fields) -> Any:
        """Send `lease.<name>`. It needs no command id, since each of these is safe to repeat."""
        if self._renewed or self.has_ended:
            await self.renewal()
        watcher = WATCHER.set(None)
        try:
            reply = await self._connection.exchange(
                f"command.lease.{name}", self.credentials | fields
            )
            return reply["result"]
        except TasktrailError as error:
            self._refused(error)
        finally:
            WATCHER.reset(watcher)

    def send(self, name: str, fields: Fields) -> Awaitable[Any]:
        """Like `command`, but it is sent even if the lease has ended or the job is suspended."""
        return self._connection.call(f"command.lease.{name}", self.credentials | fields)

    async def record(
        self, name: str, fields: Fields, made: Callable[[Any], Fields | None] | None = None
    ) -> Any:
        """Send a command that adds to the journal, and bring the worker's copy up to date.

        `made` builds the new entry from the command's result, which saves reading it back.
        """
        result = await self.command(name, fields | {"with_journal": True})
        (before, end), journal = result.pop("journal"), self.journal
        if before == journal.end < end and (entry := made and made(result)):
            journal.add(entry | {"entry": end})
            journal.end = end
        elif journal.end < end and not result.get("suspended"):
            await self.catch_up(end)
        return result

    async def yield_if_asked(self) -> None:
        """If the job is paused or the worker is stopping, release the job and leave the handler."""
        if self.paused or self.draining:
            await self.command("release", {})
            self.stop()

    async def _ask(self, asking: Awaitable[T]) -> T:
        # The connection's tasks and timers must not be taken for the handler's.
        watcher = WATCHER.set(None)
        try:
            return await asking
        except TasktrailError as error:
            self._refused(error)
        finally:
            WATCHER.reset(watcher)

    def _refused(self, error: TasktrailError) -> NoReturn:
        if error.code == "stale" and error.field == "token":
            self.stop()
        raise error

    # Reading

    async def read_run(self) -> None:
        if self.claim["scope"]:
            self.run = RunContext(**await self.filled_in(await self.query("lease.run", {})))

    async def catch_up(self, end: int) -> None:
        """Read the journal, at least up to this entry."""
        journal = self.journal
        if journal.end >= end:
            return
        self._fetching = self._fetching or asyncio.Lock()
        async with self._fetching:
            if journal.end >= end:
                return
            for fields in await all_items(self, "lease.journal", {"after": journal.end}):
                if fields["entry"] > journal.end:
                    journal.add(fields)
                    journal.end = fields["entry"]
            journal.end = max(journal.end, end)

    async def query(self, name: str, fields: Fields, wait_s: float = 0) -> Any:
        if self._renewed or self.has_ended:
            await self.renewal()
        return await self._ask(self._connection.query(name, fields | self.credentials, wait_s))

    async def download(self, ref: Fields) -> bytes:
        await self.renewal()
        return await self._ask(self._connection.download(ref, self.credentials))

    async def upload(self, data: bytes) -> str:
        return await self._ask(self._connection.upload(data, self.job_id))

    def filled_in(self, item: Fields) -> Awaitable[Fields]:
        return with_values(item, self.download)

    async def load(self, entry: Entry) -> bytes:
        """Fetch an outcome's value as JSON. The value of a join is the list of its results."""
        if entry.fields.get("outcome") in ("joined", "join_failed"):
            text = compact_json(await self.results(entry.fields["entry"]))
        elif ref := entry.fields.get("value_blob"):
            text = await self.download(ref)
        else:
            return b"null"
        # A large value is not kept, so that a long history of them fits in memory.
        if len(text) <= limits.INLINE_VALUE_BYTES:
            entry.text = text
            self.journal.size += len(text)
        return text

    async def results(self, entry: int) -> list[Fields]:
        items = await all_items(self, "lease.results", {"entry": entry})
        return [await self.filled_in(item) if item["output_blob"] else item for item in items]
