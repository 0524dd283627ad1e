"""The relay, which turns the outbox's rows into jobs."""

import asyncio
import logging
import math
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

import orjson
from sqlalchemy import Engine

from tasktrail.adapters.client.connection import Fields
from tasktrail.adapters.outbox import pending
from tasktrail.adapters.outbox.database import AppDatabase
from tasktrail.adapters.outbox.pending import Pending
from tasktrail.adapters.sdk.client import Client
from tasktrail.domain.log.forgetting import RETIRED
from tasktrail.domain.wire.errors import TasktrailError

logger = logging.getLogger(__name__)

DEFAULT_POLL_S = 0.2
_AFTER_FAILURE_S = 1
_QUIET_S = 60


@asynccontextmanager
async def relaying(
    client: Client, db: str | Engine, *, poll_s: float = DEFAULT_POLL_S
) -> AsyncIterator[None]:
    """Inside this block, the rows of the outbox in `db` become jobs of the client's principal."""
    if not 0 < poll_s < math.inf:
        raise TasktrailError("invalid", "poll_s must be a number of seconds above 0", "poll_s")
    with await asyncio.to_thread(AppDatabase, db) as database:
        running = asyncio.create_task(_Relay(client, database).run(poll_s))
        try:
            yield
        finally:
            running.cancel()
            await asyncio.wait([running])


async def relay_once(client: Client, db: str | Engine) -> int:
    """Send the rows that are due until none is left, and return how many have got their job."""
    with await asyncio.to_thread(AppDatabase, db) as database:
        return await _Relay(client, database).send_due()


class _Relay:
    def __init__(self, client: Client, database: AppDatabase) -> None:
        self._client = client
        self._database = database
        self._quiet_until: dict[str, float] = {}

    async def run(self, poll_s: float) -> None:
        """Nobody awaits this, so it outlasts every failure and only logs it."""
        while True:
            try:
                await self.send_due()
            except TasktrailError as error:
                self._warn_at_times("failure", f"the outbox's relay is held up: {error}")
                await asyncio.sleep(_AFTER_FAILURE_S)
            except Exception:
                logger.exception("the outbox's relay has failed, and will try again")
                await asyncio.sleep(_AFTER_FAILURE_S)
            await asyncio.sleep(poll_s)

    async def send_due(self) -> int:
        count = 0
        while await asyncio.to_thread(pending.has_any_due, self._database):
            # Asking each time also keeps an outage or a bad login from being blamed on the rows.
            sender = await self._sender()
            rows = await asyncio.to_thread(pending.take, self._database, sender)
            if not rows:
                await self._warn_of_other_senders(sender)
                break
            count += await self._send_batch(rows)
        return count

    async def _sender(self) -> str:
        status = await self._client.query("server.status")
        caller = await self._client.query("access.whoami")
        return f"{status['namespace']}/{caller['principal']}"

    async def _send_batch(self, rows: list[Pending]) -> int:
        errors = await asyncio.gather(*map(self._send, rows))
        failed = {row: error for row, error in zip(rows, errors, strict=True) if error}
        done = [row for row in rows if row not in failed]
        await asyncio.to_thread(pending.record, self._database, done, failed)
        # The server's message may quote the input, so it stays out of the app's logs.
        for row, error in failed.items():
            text = f"row {row.id} of the outbox, for {row.handler!r}, got {error.code}"
            advice = "see `tasktrail outbox list`"
            if pending.may_pass(error):
                self._warn_at_times(error.code, f"{text}, and will be sent again; {advice}")
            else:
                logger.error("%s, and is set aside as refused; %s", text, advice)
        return len(done)

    async def _send(self, row: Pending) -> TasktrailError | None:
        try:
            await self._client._connection.call("command.job.spawn", _fields_of(row))
        except TasktrailError as error:
            # No other row has this id. So this one had its job, which has since been erased.
            if (error.reason, error.field) == (RETIRED, "command_id"):
                return None
            return error
        return None

    async def _warn_of_other_senders(self, sender: str) -> None:
        if others := await asyncio.to_thread(pending.other_senders, self._database, sender):
            text = (
                f"the outbox has rows that only a relay as {' or '.join(others)} may finish, "
                f"and this one is {sender}"
            )
            self._warn_at_times("senders", text)

    def _warn_at_times(self, subject: str, text: str) -> None:
        if time.monotonic() >= self._quiet_until.get(subject, 0):
            self._quiet_until[subject] = time.monotonic() + _QUIET_S
            logger.warning("%s", text)


def _fields_of(row: Pending) -> Fields:
    """The table is the app's, so a row may have been changed by hand."""
    with suppress(orjson.JSONDecodeError):
        if isinstance(fields := orjson.loads(row.request), dict) and fields.get("command_id"):
            return fields
    raise TasktrailError("invalid", "the row's request is not a JSON object with a command_id")
