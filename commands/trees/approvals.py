"""`lease.await_approval`: holding a tool's call until someone has seen it and said yes."""

from tasktrail.commands.engine.requests import Reply
from tasktrail.commands.engine.unit import Unit
from tasktrail.commands.jobs import waits
from tasktrail.commands.jobs.journaling import journaled_command
from tasktrail.commands.jobs.lifecycle import begin_wait
from tasktrail.commands.trees.tool_calls import prepared_arguments, require_tool
from tasktrail.domain.jobs.events import WaitStarted
from tasktrail.domain.jobs.job import Job
from tasktrail.domain.tasks.run import Run
from tasktrail.domain.trees import approvals
from tasktrail.domain.wire.canonical import fingerprint
from tasktrail.domain.wire.errors import TasktrailError
from tasktrail.domain.wire.messages import Parties


class AwaitApproval(waits.OpenWait):
    """Show the call's tool and final arguments to `approvers`, and suspend until one answers.

    The `key` is `call-approval`. A repeat needs no `approvers`: those who were asked first decide.
    Run the tool only if the entry's value is `true`, or has `"approved": true`.
    """

    approvers: Parties | None = None

    def identity(self) -> str:
        # A deploy may change the approvers, or drop them, while the call waits.
        return fingerprint(["approval"])


@journaled_command("lease.await_approval", returns=waits.WaitAnswer)
def await_approval(unit: Unit, command: AwaitApproval, job: Job) -> Reply:
    require_tool(job)
    if command.key != approvals.KEY:
        raise TasktrailError("invalid", f"key must be {approvals.KEY!r}", "key")
    if waits.is_new(job, command, command.identity()):
        _ask(unit, command, job)
    return waits.answer(unit, job, command)


def _ask(unit: Unit, command: AwaitApproval, job: Job) -> None:
    if command.approvers is None:
        raise TasktrailError("invalid", "approvers is required", "approvers")
    if (run := unit.find_live(job.scope, Run)) and run.mode == "offline":
        message = "the tool needs an approval, and an offline run has nobody to ask"
        raise TasktrailError("forbidden", message, reason="offline")
    tool, arguments = prepared_arguments(unit, job)
    started = WaitStarted(
        kind="signal",
        key=command.key,
        fingerprint=command.identity(),
        name=approvals.SIGNAL,
        prompt=f"May {job.owner} call {tool}?",
        details=approvals.details(tool, arguments),
        payload_schema=approvals.ANSWER,
        senders=command.approvers,
    )
    # Signals that came earlier are not looked at, since their senders had seen no arguments.
    begin_wait(unit, job, started)
