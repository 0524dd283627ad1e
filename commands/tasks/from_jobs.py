"""`lease.command`: lets a job send a command on tasks, through that command's usual handler."""

from typing import Annotated, Any

from pydantic import AfterValidator, Field

from tasktrail.commands.engine.requests import Decision, Reply
from tasktrail.commands.engine.unit import Unit
from tasktrail.commands.jobs import waits
from tasktrail.commands.jobs.journaling import journaled_command
from tasktrail.domain.access import endpoints
from tasktrail.domain.jobs.job import Job
from tasktrail.domain.log import restrictions
from tasktrail.domain.wire.errors import TasktrailError
from tasktrail.domain.wire.messages import Name, Result, parse
from tasktrail.domain.wire.values import plain

_WITHOUT_CONTENT = frozenset(
    {"task.pause", "task.resume", "task.delete", "run.pause", "run.resume", "contact.remove"}
)
"""These record no text from their sender, so they cannot leak what a restricted call has read."""


class CommandFromJob(waits.KeyedCall):
    """Send a command on tasks as the leased job's owner, once for each `key`.

    `task.due`, `review.open` and `task.waive_certification` cannot be sent from a job.
    """

    name: Name
    fields: Annotated[dict[str, Any], AfterValidator(plain)] = Field(default={})


class CommandResult(Result):
    """The result of the command that was sent."""


@journaled_command("lease.command", returns=CommandResult)
def send(unit: Unit, command: CommandFromJob, job: Job) -> Reply:
    def act() -> Reply:
        decision = endpoints.DECLARED.get(f"command.{command.name}")
        if not (isinstance(decision, Decision) and decision.open_to_jobs):
            message = f"code inside a job cannot send {command.name!r}"
            raise TasktrailError("forbidden", message, "name")
        if command.name not in _WITHOUT_CONTENT and restrictions.hides_from(
            job.restriction, job.owner
        ):
            message = (
                f"a call with an acl cannot send {command.name!r}, since all of {job.owner} "
                "would read it; send it from a call that has none"
            )
            raise TasktrailError("forbidden", message, "name")
        unit.acting = job
        try:
            result = decision.handler(unit, parse(decision.message, command.fields))
        finally:
            unit.acting = None
        assert isinstance(result, dict)
        return result

    return waits.once(unit, job, command, act)
