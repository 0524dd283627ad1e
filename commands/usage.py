"""`lease.record_usage`."""

from collections.abc import Iterable
from typing import Annotated

from pydantic import Field

from tasktrail.commands.jobs.guards import LeaseCommand, leased_job
from tasktrail.commands.requests import Reply
from tasktrail.commands.unit import Unit
from tasktrail.domain import usage
from tasktrail.domain.messages import Name
from tasktrail.domain.tasks import run
from tasktrail.domain.trees import node

_Tokens = Annotated[int, Field(ge=0, lt=2**32)]


class RecordUsage(LeaseCommand):
    """Record what one model call of the leased job has cost. The first record of a `key` stands."""

    key: Name
    model: Name
    input_tokens: _Tokens = 0
    output_tokens: _Tokens = 0
    cached_tokens: _Tokens = 0


def reads(log_id: str, principal: str, command: RecordUsage) -> Iterable[str]:
    return [usage.stream(command.job_id, command.key)]


def record(unit: Unit, command: RecordUsage) -> Reply:
    job = leased_job(unit, command)
    name = usage.stream(job.identity, command.key)
    if not unit.world.state.find(name):
        tree_id, _ = node.called_at(unit.known_job(job.root_id).origin) or (None, None)
        figures = command.model_dump(exclude={"command_id", "token", "key"})
        recorded = usage.UsageRecorded(**figures, tree_id=tree_id, run_key=run.key_in(job.scope))
        unit.emit(name, recorded, job.owner, job.tags)
    return {}
