"""Deciding which job a parent's key refers to.

A child's id is derived from its parent and its key, so the same key always gives the same child.

A retry of the parent derives the same ids, and so finds the children of the earlier tries. Each key
has a chain of tries: the first id, its `successor_id`, and so on. When the retry spawns a key:

- If an earlier child did the same work and is live or has succeeded, it is reused.
- If that child failed or was cancelled, it is retried. The exception is a failure that the parent
  has already acted on, which is reused as it is (see `kept_outcomes`).
- If no earlier child did the same work, a new job takes the next id in the chain.
"""

from collections import defaultdict
from collections.abc import Iterable
from itertools import count, filterfalse
from typing import Any

from tasktrail.commands.engine.unit import Unit
from tasktrail.commands.jobs import kept_outcomes, new_jobs
from tasktrail.commands.jobs.new_jobs import NewJob
from tasktrail.domain.jobs import events as e
from tasktrail.domain.jobs.job import (
    CallRecord,
    Job,
    call_key,
    derived_id,
    first_status,
    successor_id,
)
from tasktrail.domain.wire.canonical import canonical


def _first_id(parent: Job, key: str) -> str:
    return derived_id("child", parent.key_space, key)


def prefetch(unit: Unit, parent: Job, keys: Iterable[str]) -> None:
    if parent.retry_of:
        first_ids = [_first_id(parent, key) for key in keys]
        unit.load_jobs([*first_ids, *map(successor_id, first_ids)])
        unit.load_events((job.stream, 1) for job in map(unit.job, first_ids) if job)


def plan(unit: Unit, parent: Job, spawned: e.Spawned, owner: str, tags: dict[str, str]) -> NewJob:
    assert spawned.key
    child = NewJob(_first_id(parent, spawned.key), spawned, owner, tags)
    tries = _tries(unit, parent, spawned.key)
    if not tries:
        return child

    child.job_id = successor_id(tries[-1].id)
    work = _work(unit, spawned)
    same = [
        one
        for one in tries
        if one.owner == owner and _work(unit, _spawned_event(unit, one)) == work
    ]
    if not same:
        return child

    kept_failures = [one for one in same if call_key("failure", one.id) in parent.call_records]
    earlier = (kept_failures or same)[-1]
    if kept_failures or earlier.live or earlier.status == "succeeded":
        child.job_id, child.exists = earlier.id, True
        return child

    spawned.retry_of, spawned.first_id = earlier.id, earlier.identity
    child.kept = kept_outcomes.outcomes_to_keep(unit, earlier)
    if child.kept:
        # The kept outcomes may depend on the results of the earlier try's dependencies.
        spawned.join = _spawned_event(unit, earlier).join
    return child


def _tries(unit: Unit, parent: Job, key: str) -> list[Job]:
    """The children that earlier tries of the parent spawned under this key, oldest first."""
    if not parent.retry_of:
        return []
    tries = []
    job_id = _first_id(parent, key)
    while found := unit.job(job_id):
        tries.append(found)
        job_id = successor_id(found.id)
    return tries


def _spawned_event(unit: Unit, job: Job) -> e.Spawned:
    return unit.job_event(job, 1).body_as(e.Spawned)


def numbered_key(batch_id: str, number: int) -> str:
    return f"{batch_id}/{number}"


def renumber(unit: Unit, parent: Job, batch_id: str, size: int, keyless: list[e.Spawned]) -> None:
    """In a retry, give each keyless child of a batch the key that the same work had before.

    Such a child's key is its number in the batch. Without this, a batch that comes in another order
    would run all its children again. New work gets the numbers that are left.
    """
    keys_of: dict[Any, dict[str, None]] = defaultdict(dict)
    for number in count():
        tries = _tries(unit, parent, key := numbered_key(batch_id, number))
        if not tries and number >= size:
            break
        for one in tries:
            keys_of[_work(unit, _spawned_event(unit, one))][key] = None
    taken: set[str] = set()
    # These iterators are lazy, so they also skip the keys that are taken later.
    unused_keys = {work: filterfalse(taken.__contains__, keys) for work, keys in keys_of.items()}
    new = []
    for spawned in keyless:
        if known := next(unused_keys.get(_work(unit, spawned), iter(())), None):
            spawned.key = known
            taken.add(known)
        else:
            new.append(spawned)
    free = filterfalse(taken.__contains__, (numbered_key(batch_id, number) for number in count()))
    for spawned, key in zip(new, free, strict=False):
        spawned.key = key


def _work(unit: Unit, spawned: e.Spawned) -> Any:
    """A value that is equal for jobs that do the same work, however they are scheduled."""
    dependencies = spawned.join.dependencies if spawned.join else {}
    needs = {alias: unit.known_job(job_id).identity for alias, job_id in dependencies.items()}
    input = unit.inputs.value(spawned.input, spawned.input_blob)
    return spawned.handler, spawned.objective, frozenset(needs.items()), canonical(input)


def record(unit: Unit, parent: Job, child: NewJob, fingerprint: str) -> Job:
    key, batch_id = child.spawned.key or "", child.spawned.batch_id
    note = e.ChildSpawned(
        key=key, child_id=child.job_id, fingerprint=fingerprint, batch_id=batch_id
    )
    status = unit.known_job(child.job_id).status if child.exists else first_status(child.spawned)
    if status != "queued":
        note.status = status
    if not child.spawned.handler_known:
        note.handler_unknown = True
    noted = unit.record(parent, note)
    return unit.known_job(child.job_id) if child.exists else new_jobs.spawn(unit, child, noted)


def recorded_child(unit: Unit, parent: Job, call_record: CallRecord) -> Job:
    """The child that the parent has already spawned with this call."""
    return unit.known_job(
        unit.job_event(parent, call_record.version).body_as(e.ChildSpawned).child_id
    )
