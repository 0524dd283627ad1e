"""How an exception becomes a recorded failure."""

import traceback
from typing import Any

from tasktrail.adapters.sdk.exceptions import (
    DependencyFailed,
    NonRetryable,
    SendFailed,
    SendPending,
    SignalTimeout,
    StepFailed,
    SubprocessEnded,
    Unrecoverable,
)
from tasktrail.domain import limits, quotas
from tasktrail.domain.errors import TasktrailError, shorten
from tasktrail.domain.trees.tools import BAD_ARGUMENTS, UNRECOVERABLE

_PLUMBING = ("tasktrail.", "concurrent.futures.")
_CODES: dict[type[BaseException], str] = {
    StepFailed: "step_failed",
    DependencyFailed: "dependency_failed",
    SignalTimeout: "signal_timeout",
    SendFailed: "send_failed",
    SendPending: "send_pending",
    SubprocessEnded: "subprocess_ended",
}


def _trace(error: BaseException) -> str:
    """From the user's first frame."""
    frames = error.__traceback__
    while frames and frames.tb_frame.f_globals.get("__name__", "").startswith(_PLUMBING):
        frames = frames.tb_next
    return "".join(traceback.format_exception(type(error), error, frames))


def as_failure(error: BaseException, code: str = "exception") -> dict[str, Any]:
    """The `error` of `lease.fail` and `lease.fail_step`."""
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
    trace = _trace((error.__cause__ or error) if isinstance(error, StepFailed) else error)
    return {
        "code": code,
        "message": shorten(message, limits.TEXT_CHARS // 4),
        "retryable": retryable,
        "traceback": shorten(trace, limits.TEXT_CHARS),
    }
