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
from collections.abc import Iterable, Iterator, Sequence
from itertools import count, filterfalse

from tasktrail.commands.engine import chores
from tasktrail.commands.engine.slices import Busy, Steps, slices
from tasktrail.commands.engine.unit import Unit
from tasktrail.commands.jobs import dooming, kept_outcomes, new_jobs
from tasktrail.commands.jobs.new_jobs import NewJob
from tasktrail.domain import limits
from tasktrail.domain.jobs import events as e
from tasktrail.domain.jobs.job import (
    CallRecord,
    Job,
    call_key,
    derived_id,
    first_status,
    stream,
    successor_id,
)
from tasktrail.domain.log import forgetting
from tasktrail.domain.wire.canonical import fingerprint


def _first_id(parent: Job, key: str) -> str:
    return derived_id("child", parent.key_space, key)


def prefetch(unit: Unit, parent: Job, keys: Iterable[str]) -> None:
    if parent.retry_of:
        first_ids = [_first_id(parent, key) for key in keys]
        unit.load_jobs([*first_ids, *map(successor_id, first_ids)])
        unit.load_events((job.stream, 1) for job in map(unit.job, first_ids) if job)


def wait_for_batches(unit: Unit, parent: Job) -> None:
    """Which keys are taken is not known while any try of this job is spawning a large batch."""
    for chore in chores.under_way(unit, "batch"):
        if unit.known_job(chore.subject.removeprefix("job/")).identity == parent.identity:
            raise Busy(chore.stream)


def plan(unit: Unit, parent: Job, spawned: e.Spawned, owner: str, tags: dict[str, str]) -> NewJob:
    assert spawned.key
    child = NewJob(_first_id(parent, spawned.key), spawned, owner, tags)
    tries = _tries(unit, parent, spawned.key)
    if not tries:
        return child

    child.job_id = successor_id(tries[-1].id)
    earlier = _earlier(unit, parent, tries, owner, work_of(unit, spawned))
    if earlier is None:
        return child
    if _is_reused(unit, parent, earlier):
        child.job_id, child.exists = earlier.id, True
        return child

    dooming.cancel_if_doomed(unit, earlier)
    spawned.retry_of, spawned.first_id = earlier.id, earlier.identity
    child.kept = kept_outcomes.outcomes_to_keep(unit, earlier)
    if child.kept:
        # The kept outcomes may depend on the results of the earlier try's dependencies.
        spawned.join = _spawned_event(unit, earlier).join
    return child


def reused(unit: Unit, parent: Job, key: str, owner: str, work: str) -> str | None:
    """The id of the child that `plan` would reuse. Refuses a key whose next job is forgotten."""
    tries = _tries(unit, parent, key)
    earlier = _earlier(unit, parent, tries, owner, work)
    if earlier and _is_reused(unit, parent, earlier):
        return earlier.id
    name = stream(successor_id(tries[-1].id) if tries else _first_id(parent, key))
    if listing := unit.listing_of(name):
        raise forgetting.cannot_begin_again(name, listing)
    return None


def _earlier(unit: Unit, parent: Job, tries: list[Job], owner: str, work: str) -> Job | None:
    """The try that the same work goes on from."""
    same = [
        one
        for one in tries
        if one.owner == owner and work_of(unit, _spawned_event(unit, one)) == work
    ]
    kept_failures = [one for one in same if call_key("failure", one.id) in parent.call_records]
    return (kept_failures or same)[-1] if same else None


def _is_reused(unit: Unit, parent: Job, earlier: Job) -> bool:
    if earlier.status == "succeeded" or call_key("failure", earlier.id) in parent.call_records:
        return True
    return earlier.live and not dooming.doom_of(unit, earlier.id)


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


def renumber(
    unit: Unit, parent_id: str, batch_id: str, size: int, works: Sequence[str]
) -> Steps[list[str]]:
    """In a retry, give each keyless child of a batch the key that the same work had before.

    Such a child's key is its number in the batch. Without this, a batch that comes in another order
    would run all its children again. New work gets the numbers that are left.
    """
    keys_of: dict[str, dict[str, None]] = defaultdict(dict)
    for number in count():
        if number % limits.SLICE_ITEMS == 0:
            yield ()
            parent, ahead = unit.known_job(parent_id), range(number, size)[: limits.SLICE_ITEMS]
            prefetch(unit, parent, (numbered_key(batch_id, one) for one in ahead))
        tries = _tries(unit, parent, key := numbered_key(batch_id, number))
        if not tries and number >= size:
            break
        for one in tries:
            keys_of[work_of(unit, _spawned_event(unit, one))][key] = None

    taken: set[str] = set()
    unused_keys: dict[str, Iterator[str]] = {}
    known: list[str | None] = []
    for some in slices(works):
        for work in some:
            if work not in unused_keys:
                # These iterators are lazy, so they also skip the keys that are taken later.
                unused_keys[work] = filterfalse(taken.__contains__, keys_of.get(work, ()))
            known.append(found := next(unused_keys[work], None))
            if found:
                taken.add(found)
        yield ()
    free = filterfalse(taken.__contains__, (numbered_key(batch_id, number) for number in count()))
    return [found or next(free) for found in known]


def work_of(unit: Unit, spawned: e.Spawned) -> str:
    """A hash that is equal for jobs that do the same work, however they are scheduled."""
    dependencies = spawned.join.dependencies if spawned.join else {}
    needs = {alias: unit.known_job(job_id).identity for alias, job_id in dependencies.items()}
    input = unit.inputs.value(spawned.input, spawned.input_blob)
    return fingerprint([spawned.handler, spawned.objective, needs, input])


def record(unit: Unit, parent: Job, child: NewJob, identity: str) -> Job:
    key, batch_id = child.spawned.key or "", child.spawned.batch_id
    note = e.ChildSpawned(key=key, child_id=child.job_id, fingerprint=identity, batch_id=batch_id)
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
