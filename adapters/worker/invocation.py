"""One run of a handler from its top, and the report of how it ended."""

import asyncio
import contextvars
import logging
from collections.abc import Callable
from concurrent.futures import Executor
from contextlib import suppress

from tasktrail.adapters.client import tracing
from tasktrail.adapters.client.connection import Fields
from tasktrail.adapters.worker.context.failures import as_failure, call_site
from tasktrail.adapters.worker.offers import Offer
from tasktrail.adapters.worker.replay.calls import Call
from tasktrail.adapters.worker.replay.lease import Lease
from tasktrail.adapters.worker.replay.loop_hooks import WATCHER, LoopHooks
from tasktrail.adapters.worker.replay.replay import Replay
from tasktrail.domain.wire.errors import TasktrailError, shorten

logger = logging.getLogger(__name__)

Report = tuple[str, Fields]
"""The name and the fields of the lease command that ends an invocation."""


class Invocation:
    def __init__(
        self,
        lease: Lease,
        offer: Offer,
        threads: Executor,
        hooks: LoopHooks,
        hold: Callable[["Invocation"], bool],
    ) -> None:
        """`hold` is asked when the job suspends. If it says no, the invocation ends."""
        self.lease = lease
        self.offer = offer
        self._threads = threads
        self.task = hooks.loop.create_task(self._run())
        self.replay = Replay(lease, self.task, hooks, lambda: hold(self), self._fail_now)
        self.failing: asyncio.Task[None] | None = None

    async def _run(self) -> None:
        lease = self.lease
        try:
            with suppress(asyncio.CancelledError), tracing.invocation(lease.claim):
                report = await self.outcome()
                # A heartbeat may report that the lease has ended before this reply arrives. The
                # handler has finished by then, so the span must not count as interrupted.
                with suppress(asyncio.CancelledError):
                    await self._report(*report)
        except TasktrailError as error:
            self._could_not_report(error)
        finally:
            lease.end()
            self.replay.break_cycles()

    async def outcome(self) -> Report:
        """Run the handler, and return the command that reports how it has ended."""
        lease, replay = self.lease, self.replay
        try:
            if lease.claim["scope"] or lease.claim["journal_end"]:
                await lease.read_run()
                await lease.catch_up(lease.claim["journal_end"])
            WATCHER.set(replay.top)
            returned = await self.offer.run(replay, self._threads)
            lease.require_active()
            replay.require_awaited()
        except (KeyboardInterrupt, GeneratorExit):
            raise
        except BaseException as error:
            # Whatever the handler raises fails only this job, even SystemExit or a stray
            # cancellation.
            lease.require_active()
            if isinstance(error, asyncio.CancelledError) and self.task.cancelling():
                raise
            if replay.continuation is None:
                return await self._failure(as_failure(error))
        WATCHER.set(None)
        await replay.sequencer.finish(_was_left_to_run)
        if replay.calls.count or replay.notes.unsent:
            await replay.abandon_open_calls()
        if replay.continuation:
            return "continue", replay.continuation
        try:
            return self.offer.report(lease, returned)
        except TasktrailError as error:
            return "fail", {"error": as_failure(error, "invalid_output")}

    async def _failure(self, error: Fields) -> Report:
        """Report a failure. Cancelled calls are not noted, so a retry can make them again."""
        WATCHER.set(None)
        sequencer = self.replay.sequencer
        await sequencer.finish(_is_being_sent)
        acted_on = sorted(self.replay.acted_on) if sequencer.has_started else None
        return "fail", {"error": error, "acted_on": acted_on}

    async def _report(self, name: str, fields: Fields) -> None:
        if name == "fail":
            self._log_failure(fields["error"])
        try:
            await self.lease.command(name, fields)
        except TasktrailError as error:
            tracing.failed(error.code)
            await self.lease.command("fail", {"error": as_failure(error)})

    def _fail_now(self, error: TasktrailError) -> None:
        """Report a failure from a new task, since the handler's own task may never finish."""
        failure = as_failure(error)
        failure["traceback"] = call_site() or failure["traceback"]
        self._log_failure(failure)

        async def report() -> None:
            try:
                await self.lease.send("fail", {"error": failure})
            except TasktrailError as refusal:
                self._could_not_report(refusal)

        self.failing = asyncio.create_task(report(), context=contextvars.Context())

    def _log_failure(self, error: Fields) -> None:
        lease, message = self.lease, "job %s of %r failed: %r"
        cause = shorten(error["message"])
        logger.warning(
            message, lease.job_id, lease.claim["handler"], cause, extra=self._log_fields()
        )
        tracing.failed(error["code"])

    def _could_not_report(self, error: TasktrailError) -> None:
        # The lease will expire and the job be claimed again, up to its limit of lost leases.
        message = "could not report the end of job %s: %s"
        logger.error(message, self.lease.job_id, error, extra=self._log_fields())

    def _log_fields(self) -> dict[str, str]:
        return {"job_id": self.lease.job_id, "handler": self.lease.claim["handler"]}


def _is_being_sent(call: Call) -> bool:
    """A send must not be interrupted, or it stays pending until a person settles it."""
    return call.id[0] == "send" and call.state == "performing"


def _was_left_to_run(call: Call) -> bool:
    """Whether the job must finish this call although its handler has returned.

    That holds for an effect in a task that nothing has awaited. A task that was awaited and is
    still running has lost a race, and is no longer wanted.
    """
    if call.id[0] in ("wait", "timeout") or call.state not in ("new", "performing", "ready"):
        return False
    was_awaited = call.branch is not None and all(one.was_awaited for one in call.branch.lineage())
    return _is_being_sent(call) or not was_awaited
