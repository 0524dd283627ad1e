"""Holding a call until it is approved."""

from typing import cast

from tasktrail.adapters.worker.tools.tool_context import ToolContext
from tasktrail.commands.trees.approvals import AwaitApproval
from tasktrail.domain.trees import approvals
from tasktrail.domain.trees.tools import REFUSED
from tasktrail.domain.wire.errors import Code, TasktrailError

_WAIT = ("wait", approvals.KEY, "")


async def require(ctx: ToolContext, tool: str, approvers: list[str] | None) -> None:
    """Return if the call may run. One that was asked about stays held if `approvers` is dropped."""
    journal = ctx._lease.journal
    if not (approvers or _WAIT in journal.open or _WAIT in journal.outcomes):
        return
    fields = {"key": approvals.KEY, "approvers": approvers}
    answer = await ctx._wait("await_approval", AwaitApproval, fields)
    is_approved, reason = approvals.verdict(answer.value())
    if not is_approved:
        message = f"{answer.fields['principal']} refused this call of {tool}, so it did not run"
        # This becomes the job's failure, which allows more codes than the wire does.
        raise TasktrailError(cast(Code, REFUSED), f"{message}: {reason}" if reason else message)
