"""Spawning the jobs that judge whether an inbound message should start a task."""

from itertools import takewhile
from typing import Any

from tasktrail.commands.engine.unit import Unit
from tasktrail.commands.jobs import new_jobs
from tasktrail.commands.jobs.new_jobs import NewJob
from tasktrail.commands.tasks.candidates import agreeing_tags, attempts_of
from tasktrail.commands.tasks.guards import defined, known_task
from tasktrail.domain import limits
from tasktrail.domain.jobs import events as jobs
from tasktrail.domain.jobs.job import derived_id
from tasktrail.domain.log.events import Event
from tasktrail.domain.tasks import inbound
from tasktrail.domain.tasks.definition import NO_JUDGE


def ask(
    unit: Unit, judge: str, received: Event, content: Any, attempts: list[inbound.Attempt]
) -> None:
    owner, body = received.owner or "", received.body_as(inbound.Received)
    message = body.model_dump(include={"medium", "source_ref", "contact_id", "address"})
    candidates, tags = [], dict(received.tags)
    for attempt in attempts:
        task = known_task(unit, attempt.task_id)
        # The job's input describes the task, so it must not appear in another customer's extract.
        tags = agreeing_tags(tags, task.tags)
        definition = defined(unit, task).definition
        about = {name: definition[name] for name in ("name", "description")}
        candidates.append(attempt.model_dump(exclude={"judge"}) | about)
    spawned = new_jobs.describe(
        unit,
        judge,
        spawned_by=owner,
        origin=received.stream,
        input={"message": message | {"content": content}, "candidates": candidates},
    )
    new_jobs.spawn(unit, NewJob(_judge_id(received, judge, 0), spawned, owner, tags))


def _judge_id(received: Event, judge: str, number: int) -> str:
    return derived_id("judge", received.subject, judge, str(number))


def restart_failed(unit: Unit, name: str) -> None:
    """For a message that is received again: spawn a new job for each judge that has failed."""
    if not unit.exists(name):
        return
    received = unit.event(name, 1)
    if unit.now >= received.body_as(inbound.Received).expires:
        return

    handlers = {one.judge for one in attempts_of(unit, name).values() if one.judge}
    for judge in sorted(handlers - {NO_JUDGE}):
        ids = [_judge_id(received, judge, number) for number in range(limits.JUDGE_JOBS)]
        earlier = list(takewhile(bool, map(unit.job, ids)))
        last = earlier[-1] if 0 < len(earlier) < len(ids) else None
        if last and last.status == "failed":
            spawned = unit.job_event(last, 1).body_as(jobs.Spawned).model_copy()
            again = NewJob(ids[len(earlier)], spawned, last.owner, last.tags)
            with unit.because(received):
                new_jobs.spawn(unit, again)
