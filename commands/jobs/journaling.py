"""Declaring a lease command that adds to its job's journal.

Its reply can say how far the journal has grown, so that the worker notices any entry it has missed.
"""

from collections.abc import Callable
from functools import cache, partial, wraps
from typing import Any, TypeVar, Unpack

from pydantic import BaseModel, create_model

from tasktrail.commands.engine import declare
from tasktrail.commands.engine.requests import Reply
from tasktrail.commands.engine.unit import Unit
from tasktrail.commands.jobs.guards import LEASE_HOLDER, LeaseCommand
from tasktrail.domain.jobs.job import Job
from tasktrail.domain.wire.messages import Result

Handler = TypeVar("Handler", bound=Callable[[Unit, Any, Job], Reply])


class Journaled(Result):
    journal: list[int] | None = None
    """If `with_journal` was set: the end of the journal before the command, and after it."""


def journaled_command(
    name: str, *, returns: type[BaseModel], **options: Unpack[declare.Options]
) -> Callable[[Handler], Handler]:
    """Like `declare.command`, for a command that only the holder of a job's lease may send."""

    def add(handler: Handler) -> Handler:
        @declare.command(name, who=LEASE_HOLDER, returns=_with_journal(returns), **options)
        @wraps(handler)
        def decide(unit: Unit, command: LeaseCommand, job: Job) -> Reply:
            before = job.journal_end
            reply = handler(unit, command, job)
            if unit.awaited and command.with_journal:
                unit.amend_reply = partial(_journal_now, job.id, before)
            return reply | {"journal": [before, job.journal_end]} if command.with_journal else reply

        return handler

    return add


def _journal_now(job_id: str, before: int, unit: Unit) -> Reply:
    job = unit.job(job_id)
    return {"journal": [before, job.journal_end]} if job else {}


@cache
def _with_journal(result: type[BaseModel]) -> type[BaseModel]:
    name = f"Journaled{result.__name__}"
    return create_model(name, __base__=(Journaled, result), __doc__=result.__doc__)
