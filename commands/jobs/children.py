"""Which job a parent's key names. Under a retry it can be one from an earlier try."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from tasktrail.commands import scopes
from tasktrail.commands.jobs import keeping
from tasktrail.commands.jobs.lifecycle import settle_join
from tasktrail.commands.unit import Unit
from tasktrail.domain.events import Event
from tasktrail.domain.jobs import events as e
from tasktrail.domain.jobs.job import Job, Mark, derived_id, mark_key, successor_id
from tasktrail.domain.values import canonical


@dataclass(slots=True)
class Newcomer:
    """A job that is decided on, and not yet recorded."""

    job_id: str
    spawned: e.Spawned
    owner: str
    tags: dict[str, str]
    kept: Iterable[e.Kept] = ()
    exists: bool = False
    """True for a child that a retry takes over as it is."""


def start(unit: Unit, new: Newcomer, cause: Event | None = None) -> Job:
    event = scopes.record_spawn(unit, new.job_id, new.spawned, new.owner, new.tags, cause)
    job = unit.known_job(new.job_id)
    for kept in new.kept:
        unit.record(job, kept, event)
    if new.spawned.join:
        with unit.because(event):
            settle_join(unit, job)
    return job


def _first_id(parent: Job, key: str) -> str:
    return derived_id("child", parent.identity, key)


def prefetch(unit: Unit, parent: Job, keys: Iterable[str]) -> None:
    if parent.retry_of:
        first_ids = [_first_id(parent, key) for key in keys]
        unit.load_jobs([*first_ids, *map(successor_id, first_ids)])
        unit.world.state.prefetch((job.stream, 1) for job in map(unit.job, first_ids) if job)


def plan(unit: Unit, parent: Job, spawned: e.Spawned, owner: str, tags: dict[str, str]) -> Newcomer:
    assert spawned.key
    child = Newcomer(_first_id(parent, spawned.key), spawned, owner, tags)
    tries = []
    while parent.retry_of and (found := unit.job(child.job_id)):
        tries.append(found)
        child.job_id = successor_id(found.id)
    if not tries:
        return child
    standing = [one for one in tries if mark_key("failure", one.id) in parent.marks]
    earlier = (standing or tries)[-1]
    before = unit.recall(earlier, 1).body_as(e.Spawned)
    if earlier.owner != owner or _work(unit, before) != _work(unit, spawned):
        return child
    if standing or earlier.live or earlier.status == "succeeded":
        child.job_id, child.exists = earlier.id, True
    else:
        spawned.retry_of, spawned.first_id = earlier.id, earlier.identity
        child.kept = keeping.kept_of(unit, earlier)
    return child


def _work(unit: Unit, spawned: e.Spawned) -> Any:
    """What a job is asked to do, apart from how and when it is run."""
    dependencies = spawned.join.dependencies if spawned.join else {}
    needs = {alias: unit.known_job(job_id).identity for alias, job_id in dependencies.items()}
    input = unit.inputs.value(spawned.input, spawned.input_blob)
    return spawned.handler, spawned.objective, needs, canonical(input)


def record(unit: Unit, parent: Job, child: Newcomer, fingerprint: str) -> Job:
    key, batch_id = child.spawned.key or "", child.spawned.batch_id
    note = e.ChildSpawned(
        key=key, child_id=child.job_id, fingerprint=fingerprint, batch_id=batch_id
    )
    noted = unit.record(parent, note)
    return unit.known_job(child.job_id) if child.exists else start(unit, child, noted)


def marked(unit: Unit, parent: Job, mark: Mark) -> Job:
    return unit.known_job(unit.recall(parent, mark.version).body_as(e.ChildSpawned).child_id)
