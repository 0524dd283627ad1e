"""One run of a handler from its top, and the report of how it ended."""

import asyncio
import logging
from concurrent.futures import Executor
from contextlib import suppress

from tasktrail.adapters.sdk import tracing
from tasktrail.adapters.sdk.connection import Fields
from tasktrail.adapters.worker.failures import as_failure
from tasktrail.adapters.worker.lease import Lease
from tasktrail.adapters.worker.offers import Offer
from tasktrail.domain.errors import TasktrailError, shorten

logger = logging.getLogger(__name__)


async def run(lease: Lease, offer: Offer, threads: Executor) -> None:
    try:
        with suppress(asyncio.CancelledError), tracing.invocation(lease.claim):
            outcome = await _outcome(lease, offer, threads)
            # News of the lease's end can overtake the reply, and that interrupts no handler.
            with suppress(asyncio.CancelledError):
                await _report(lease, *outcome)
    except TasktrailError as error:
        # The lease will run out, and the job's count of lost leases keeps this from looping.
        message = "could not report the end of job %s: %s"
        logger.error(message, lease.job_id, error, extra=_log_fields(lease))
    finally:
        lease.over = True


def _log_fields(lease: Lease) -> dict[str, str]:
    return {"job_id": lease.job_id, "handler": lease.claim["handler"]}


async def _outcome(lease: Lease, offer: Offer, threads: Executor) -> tuple[str, Fields]:
    try:
        await lease.catch_up()
        returned = await offer.run(lease, threads)
        lease.require_running()
    except (KeyboardInterrupt, GeneratorExit):
        raise
    except BaseException as error:
        # Even SystemExit, or a cancellation that did not come from the lease, fails only this job.
        lease.require_held()
        if isinstance(error, asyncio.CancelledError) and lease.task and lease.task.cancelling():
            raise
        return "fail", {"error": as_failure(error)}
    try:
        return offer.report(lease, returned)
    except TasktrailError as error:
        return "fail", {"error": as_failure(error, "invalid_output")}


async def _report(lease: Lease, name: str, fields: Fields) -> None:
    if name == "fail":
        handler, cause = lease.claim["handler"], shorten(fields["error"]["message"])
        message = "job %s of %r failed: %r"
        logger.warning(message, lease.job_id, handler, cause, extra=_log_fields(lease))
        tracing.failed(fields["error"]["code"])
    try:
        await lease.command(name, fields)
    except TasktrailError as error:
        tracing.failed(error.code)
        await lease.command("fail", {"error": as_failure(error)})
