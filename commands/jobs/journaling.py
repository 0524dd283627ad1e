"""Telling a worker what its command has added to the journal, so that it notices any gap."""

from dataclasses import replace
from functools import cache
from typing import Any

from pydantic import BaseModel, create_model

from tasktrail.commands.engine.requests import Decision, Hold, Poll, Reply
from tasktrail.commands.engine.unit import Unit
from tasktrail.domain.jobs.job import Job, stream
from tasktrail.domain.wire.messages import Result


class Journaled(Result):
    journal: list[int] | None = None
    """With `with_journal`: where the journal ended before the command, and where it ends now."""


def journaled(decision: Decision) -> Decision:
    """The same lease command, whose result can also say how far the journal has grown."""

    def handler(unit: Unit, command: Any) -> Reply | Hold | Poll:
        if not command.with_journal:
            return decision.handler(unit, command)
        job = unit.world.state.live.get(stream(command.job_id))
        before = job.journal_end if isinstance(job, Job) else 0
        result = decision.handler(unit, command)
        assert isinstance(result, dict) and isinstance(job, Job)
        return result | {"journal": [before, job.journal_end]}

    return replace(decision, handler=handler, result=_with_journal(decision.result))


@cache
def _with_journal(result: type[BaseModel]) -> type[BaseModel]:
    name = f"Journaled{result.__name__}"
    return create_model(name, __base__=(Journaled, result), __doc__=result.__doc__)
