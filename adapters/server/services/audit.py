"""The command `audit.verify`."""

from tasktrail.adapters.server.operations import OperationStarted
from tasktrail.adapters.server.runtime import Runtime
from tasktrail.adapters.server.services import declare
from tasktrail.commands.engine.requests import Reply
from tasktrail.domain.access.callers import Caller
from tasktrail.domain.access.who import AUDITOR
from tasktrail.domain.wire.messages import Command, Name
from tasktrail.projections.audit import verification


class VerifyLog(Command):
    """Start recomputing the hash chain. Give a `head` that you saved earlier to check it too."""

    head: Name | None = None


@declare.command("audit.verify", who=AUDITOR, returns=OperationStarted)
async def verify_log(server: Runtime, caller: Caller, command: VerifyLog) -> Reply:
    log = server.store.log
    kept = verification.KeptHead.parse(command.head) if command.head else None
    return server.operations.start(
        caller.name,
        command,
        lambda progress: verification.verify(
            log, log.log_id, log.size(), kept, progress
        ).model_dump(),
    )
