"""Merging a spawn into a job that still waits out its delay.

Only spawns that are alike merge: they may differ in their input and their timing, and in nothing
else. So a job never holds an input that came under other tags or for another owner. Whatever goes
by those, such as an erasure, a legal hold or a budget, covers each input that it should.
"""

from typing import Any

from tasktrail.commands.engine.unit import Unit
from tasktrail.commands.jobs import lifecycle
from tasktrail.domain.jobs import events as e
from tasktrail.domain.jobs.job import Job, derived_id
from tasktrail.domain.wire.messages import Message

_MAY_DIFFER = frozenset({"input", "delay_s", "max_delay_s", "destination"})
"""The owner stands in for `destination`, which has two ways to say `personal`."""


def group_of(owner: str, spawn: Message) -> str:
    """A hash that is equal for the spawns that may merge."""
    return derived_id("debounce", owner, spawn.content_fingerprint(without=_MAY_DIFFER))


def waiting_job(unit: Unit, group: str) -> Job | None:
    for job in map(unit.known_job, unit.index.debouncing.of(group)):
        # If its handler was unknown, the claim checks only the first caller's permission. Nobody
        # else may get an input in on that permission, or lose one for the lack of it.
        if job.unchecked_caller in (None, unit.caller.name):
            return job
    return None


def merge(unit: Unit, job: Job, input: Any, start_at: int) -> None:
    inline, blob = unit.inline_or_blob(input)
    debounced = unit.record(job, e.Debounced(input=inline, input_blob=blob))
    delay, until = job.delay, min(start_at, job.latest_start or start_at)
    assert delay
    if until != delay.until:
        unit.record(job, lifecycle.resolution(delay, "abandoned"), debounced)
        unit.record(job, e.WaitStarted(kind="delay", until=until), debounced)
