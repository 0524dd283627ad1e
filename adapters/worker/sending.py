"""`ctx.send_once`: reserve, send, record."""

from collections.abc import Callable
from concurrent.futures import Executor
from typing import Any

from tasktrail.adapters.sdk.connection import Fields, with_command_id
from tasktrail.adapters.sdk.exceptions import SendFailed, SendPending
from tasktrail.adapters.worker.failures import as_failure
from tasktrail.adapters.worker.lease import Lease
from tasktrail.adapters.worker.steps import Step, invoke
from tasktrail.commands.outbound import ReserveSend
from tasktrail.domain.errors import TasktrailError
from tasktrail.domain.jobs.views import ErrorInfo
from tasktrail.domain.values import checked


async def send_once(
    lease: Lease, threads: Executor, key: str, callback: Callable[[Step], Any], input: Any
) -> Any:
    if not callable(callback):
        raise TypeError(f"send {key!r} needs a function to call, not a {type(callback).__name__}")
    # With an id, a reservation whose reply was lost is still known to be this call's own.
    reserve = with_command_id(ReserveSend, {"key": key, **lease.proof})
    input = checked(input, "input")
    lease.require_running()
    await lease.yield_if_asked()
    found = await lease.command("reserve_send", reserve)
    operation: Fields = {"send_id": found["send_id"]}
    if not found["reserved"]:
        if found["status"] == "pending":
            raise SendPending(key, found["send_id"])
        if found["error"]:
            raise SendFailed(key, ErrorInfo(**found["error"]))
        return (await lease.filled_in(found))["output"]

    try:
        returned = await invoke(threads, callback, Step(input, 1, found["send_id"]))
    except Exception as error:
        cause, failure = error, as_failure(error)
    else:
        try:
            output = checked(returned, "output")
        except TasktrailError as error:
            cause, failure = error, as_failure(error, "invalid_output")
        else:
            await lease.command("record_send", operation | {"output": output})
            return output
    await lease.command("record_send", operation | {"error": failure})
    raise SendFailed(key, ErrorInfo(**failure)) from cause
