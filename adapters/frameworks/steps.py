"""A framework's units of work as steps, and its questions as waits."""

from collections import Counter
from collections.abc import Awaitable, Callable, Sequence
from typing import Any, TypeVar

from tasktrail.adapters.client.exceptions import StepFailed
from tasktrail.adapters.worker.context.attempts import Step
from tasktrail.adapters.worker.context.context import Context
from tasktrail.adapters.worker.context.steps import Reservation
from tasktrail.domain.jobs.retry import Retry
from tasktrail.domain.trees import approvals
from tasktrail.domain.wire.errors import TasktrailError, shorten
from tasktrail.domain.wire.values import compact_json

T = TypeVar("T")


def current_job(what: str) -> Context:
    if ctx := Context.current():
        return ctx
    message = (
        f"{what} works only inside a job; call it from a function that has @app.job, and start "
        "that with client.jobs.spawn"
    )
    raise TasktrailError("invalid", message)


class Keys:
    """The keys of one run of an agent. Those with the same name are numbered in order."""

    def __init__(self, run: str) -> None:
        self.run = run
        self._uses = Counter[str]()

    def next(self, name: str) -> str:
        name = shorten(name, 200)
        self._uses[name] += 1
        return f"{self.run}: {name} #{self._uses[name]}"


async def run_step(
    ctx: Context,
    key: str,
    callback: Callable[[Step], Awaitable[Any]],
    reserve: Reservation | None = None,
    retry: Retry | None = None,
) -> Any:
    """As `ctx.step`, but it raises the callback's own class of error, which a framework expects."""
    try:
        return await ctx.step(key, callback, retry=retry, reserve=reserve)
    except StepFailed as failed:
        cause, failed.__cause__ = failed.__cause__, None
        if cause is None or failed.error.code == "invalid_output":
            raise
        raise cause from failed


async def run_once(ctx: Context, key: str, work: Callable[[], Awaitable[T]]) -> T:
    """Run it as a step, unless it is a part of one already. Its result must be JSON."""
    if ctx.in_step:
        return await work()

    async def callback(step: Step) -> T:
        return await work()

    result: T = await run_step(ctx, key, callback)
    return result


async def ask_approval(
    ctx: Context, key: str, tool: str, arguments: Any, approvers: Sequence[str] | None
) -> tuple[bool, str | None]:
    """Whether the call may run, and the reason given. By default, the job's owner is asked."""
    answer = await ctx.wait_for_signal(
        key,
        approvals.SIGNAL,
        prompt=f"May {tool} be called?",
        schema=approvals.ANSWER,
        senders=list(approvers or [ctx.owner]),
        details=approvals.details(tool, compact_json(arguments)),
    )
    return approvals.verdict(answer.payload)


def approver_list(approvers: Sequence[str] | None) -> list[str] | None:
    if approvers is not None and (isinstance(approvers, str) or not approvers):
        raise TypeError('approvers must list principals or teams, such as ["bob", "team:ops"]')
    return None if approvers is None else list(approvers)
