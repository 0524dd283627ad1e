"""How an exception becomes a recorded failure."""

import traceback
from types import FrameType
from typing import Any

from tasktrail.adapters.client.exceptions import (
    BudgetExhausted,
    DependencyFailed,
    NonRetryable,
    SendFailed,
    SendPending,
    SignalTimeout,
    StepFailed,
    SubprocessEnded,
    Unrecoverable,
)
from tasktrail.adapters.worker.context.causes import record_of
from tasktrail.domain import limits
from tasktrail.domain.access import quotas
from tasktrail.domain.trees.tools import BAD_ARGUMENTS, UNRECOVERABLE
from tasktrail.domain.wire.errors import TasktrailError, shorten

_INTERNAL_MODULES = ("tasktrail.", "concurrent.futures.")
_CODES: dict[type[BaseException], str] = {
    StepFailed: "step_failed",
    BudgetExhausted: "budget_exhausted",
    DependencyFailed: "dependency_failed",
    SignalTimeout: "signal_timeout",
    SendFailed: "send_failed",
    SendPending: "send_pending",
    SubprocessEnded: "subprocess_ended",
}


def _trace(error: BaseException) -> str:
    """Format the traceback, starting at the first frame of the user's code."""
    frames = error.__traceback__
    while frames and frames.tb_frame.f_globals.get("__name__", "").startswith(_INTERNAL_MODULES):
        frames = frames.tb_next
    return "".join(traceback.format_exception(type(error), error, frames))


def call_site() -> str:
    """Format the user's part of the current stack, for an error that is reported but not raised."""
    frames: list[tuple[FrameType, int]] = []
    for frame, line in traceback.walk_stack(None):
        module = frame.f_globals.get("__name__", "")
        if module.startswith("asyncio.") or (frames and module.endswith("worker.invocation")):
            break
        if not module.startswith(_INTERNAL_MODULES):
            frames.append((frame, line))
    lines = traceback.StackSummary.extract(reversed(frames)).format()
    return shorten("".join(lines), limits.TEXT_CHARS)


def as_failure(error: BaseException, code: str = "exception") -> dict[str, Any]:
    """Describe an exception for the `error` field of `lease.fail` or `lease.fail_step`."""
    if isinstance(error, BaseExceptionGroup):
        # A task group wraps what its tasks raise. The job should fail as it would without the
        # wrapper.
        inside = [as_failure(one, code) for one in error.exceptions]
        retryable = all(one["retryable"] for one in inside)
        return inside[0] | {"retryable": retryable, "raised": record_of(error)}
    retryable = not isinstance(error, NonRetryable)
    if isinstance(error, TasktrailError):
        if code == "exception":
            code = BAD_ARGUMENTS if error.reason == BAD_ARGUMENTS else error.code
        message, retryable = error.message, error.retryable or error.reason == quotas.REASON
    elif type(error) in _CODES:
        code, message = _CODES[type(error)], str(error)
        retryable = error.error.retryable if isinstance(error, StepFailed) else retryable
    else:
        message = "".join(traceback.format_exception_only(error)).strip()
        message = message.removeprefix(f"{type(error).__module__}.")
    inner = error.error.code if isinstance(error, StepFailed | SendFailed) else None
    if isinstance(error, Unrecoverable) or inner == UNRECOVERABLE:
        code = UNRECOVERABLE
    trace, raised = _trace(error), record_of(error)
    if isinstance(error, StepFailed | SendFailed):
        trace = error.error.traceback or trace
        raised = error.error.raised.model_dump() if error.error.raised else raised
    return {
        "code": code,
        "message": shorten(message, limits.TEXT_CHARS // 4),
        "retryable": retryable,
        "traceback": shorten(trace, limits.TEXT_CHARS),
        "raised": raised,
    }
