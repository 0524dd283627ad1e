"""Spawning a batch of children: in one unit, or as a chore if it is large.

A large batch is spawned whole whatever becomes of its parent. The parent's journal gets the
children's entries for as long as the parent is live and in the same round.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Annotated, Any, ClassVar, NamedTuple

from pydantic import BaseModel, Field

from tasktrail.commands.access import quotas
from tasktrail.commands.engine import chores
from tasktrail.commands.engine.checks import Check
from tasktrail.commands.engine.requests import Reply
from tasktrail.commands.engine.slices import Steps, at_once, slices
from tasktrail.commands.engine.unit import Unit
from tasktrail.commands.jobs import children, new_jobs, spawning
from tasktrail.commands.jobs.call_records import earlier_call, key_conflict
from tasktrail.commands.jobs.guards import LeaseCommand
from tasktrail.commands.jobs.journaling import journaled_command
from tasktrail.commands.jobs.new_jobs import NewJob
from tasktrail.commands.jobs.spawning import NOT_IDENTITY, JobSpec, Plan
from tasktrail.domain import limits
from tasktrail.domain.jobs import events as e
from tasktrail.domain.jobs.job import Job, call_key, derived_id
from tasktrail.domain.log.chores import Advanced, Begun, Chore
from tasktrail.domain.wire.bulk import BulkCommand
from tasktrail.domain.wire.errors import TasktrailError
from tasktrail.domain.wire.messages import (
    Concurrency,
    Name,
    Nested,
    Result,
    fingerprint_of,
    parse,
)


class SpawnChildren(LeaseCommand, BulkCommand):
    """Spawn a batch of children, all or none. The journal then lists them, in order."""

    bulk_field: ClassVar[str] = "children"

    key: Name
    children: list[Annotated[JobSpec, Nested]] = Field(max_length=limits.JOIN_SIZE)
    max_concurrency: Concurrency | None = None


class BatchStarted(Result):
    batch_id: str
    after: int
    """The journal entries of the batch's children come after this one."""


class _Batch(BaseModel):
    """The details of a batch's chore."""

    key: str
    batch_id: str
    fingerprint: str
    size: int
    max_concurrency: int | None = None
    after: int
    round: int
    traceparent: str | None = None


class _Child(NamedTuple):
    """An item in a part of a batch's chore."""

    key: str
    owner: str
    spec: dict[str, Any]
    reused_id: str | None


@dataclass
class _Checked:
    keys: list[str]
    """The keys as they were asked for. A retry may spawn its keyless children under others."""
    parts: list[chores.Part] = field(default_factory=list)
    coming: Counter[str] = field(default_factory=Counter)


@journaled_command("lease.spawn_children", returns=BatchStarted)
def spawn_children(unit: Unit, command: SpawnChildren, parent: Job) -> Reply:
    batch = _Batch(
        key=command.key,
        batch_id=derived_id("batch", parent.key_space, command.key),
        fingerprint=command.content_fingerprint(without=NOT_IDENTITY),
        size=len(command.children),
        max_concurrency=command.max_concurrency,
        after=parent.version,
        round=parent.round,
        traceparent=unit.traceparent,
    )
    if (after := _earlier_start(unit, parent, batch)) is not None:
        return {"batch_id": batch.batch_id, "after": after}
    children.wait_for_batches(unit, parent)
    spawning.require_room(unit, parent, batch.size)
    if command.is_large:
        _begin_chore(unit, command, parent, batch)
    else:
        _spawn_all(unit, command.children, parent, batch)
    return {"batch_id": batch.batch_id, "after": batch.after}


def _earlier_start(unit: Unit, parent: Job, batch: _Batch) -> int | None:
    """If the command is a repeat, the `after` of the first reply."""
    if call_record := earlier_call(parent, "batch", batch.key, batch.fingerprint):
        spawned = unit.job_event(parent, call_record.version).body_as(e.BatchSpawned)
        return spawned.after or call_record.version - batch.size - 1
    for chore in chores.under_way(unit, "batch"):
        if chore.subject == parent.stream and chore.details["batch_id"] == batch.batch_id:
            if chore.details["fingerprint"] != batch.fingerprint:
                raise key_conflict("batch", batch.key)
            unit.awaited += (chore.stream,)
            return int(chore.details["after"])
    return None


def _check(
    unit: Unit, parent: Job, batch_id: str, specs: Sequence[JobSpec], keys: dict[str, None]
) -> tuple[list[Plan], list[Check]]:
    """Check the next children. `keys` has those of the children before, and gets these too."""
    actor = unit.acting_for(parent)
    plans: list[Plan] = []
    checks: list[Check] = []
    for number, spec in enumerate(specs, len(keys)):
        key = spec.key or children.numbered_key(batch_id, number)
        if key in keys or call_key("child", key) in parent.call_records:
            raise _taken(number, key)
        keys[key] = None
        plans.append(spawning.plan_of(actor, parent, spec, f"children[{number}]."))
        checks += spawning.validate(unit, plans[-1])
    return plans, checks


def _taken(number: int, key: str) -> TasktrailError:
    where = f"children[{number}].key"
    return TasktrailError("conflict", f"{where} {key!r} is taken", where)


def _spawn_all(unit: Unit, specs: list[JobSpec], parent: Job, batch: _Batch) -> None:
    keys: dict[str, None] = {}
    plans, checks = _check(unit, parent, batch.batch_id, specs, keys)
    unit.require(checks)
    children.prefetch(unit, parent, keys)
    spawns = [spawning.spawned_of(unit, plan, key) for plan, key in zip(plans, keys, strict=True)]
    if parent.retry_of:
        keyless = [one for one, spec in zip(spawns, specs, strict=True) if not spec.key]
        works = [children.work_of(unit, one) for one in keyless]
        renumbered = at_once(children.renumber(unit, parent.id, batch.batch_id, batch.size, works))
        for one, key in zip(keyless, renumbered, strict=True):
            one.key = key
    planned = [
        children.plan(unit, parent, one, plan.owner, plan.tags)
        for one, plan in zip(spawns, plans, strict=True)
    ]
    quotas.require_each(unit, "live_jobs", (child.owner for child in planned if not child.exists))
    for child, spec in zip(planned, specs, strict=True):
        _place(unit, child, batch)
        children.record(unit, parent, child, spec.content_fingerprint(without=NOT_IDENTITY))
    unit.record(parent, _spawned(batch))


def _place(unit: Unit, child: NewJob, batch: _Batch) -> None:
    child.spawned.batch_id = batch.batch_id
    if limit := batch.max_concurrency:
        child.spawned.max_concurrency = limit
        child.spawned.held = unit.index.batches.is_full(batch.batch_id, limit) or None


def _spawned(batch: _Batch) -> e.BatchSpawned:
    return e.BatchSpawned(
        key=batch.key, batch_id=batch.batch_id, fingerprint=batch.fingerprint, size=batch.size
    )


# A large batch


def _begin_chore(unit: Unit, command: SpawnChildren, parent: Job, batch: _Batch) -> None:
    checked = unit.prepared(lambda: _check_in_slices(unit, parent.id, batch, command.children))
    # The parent may have spawned other children while these were checked.
    for number, key in enumerate(checked.keys):
        if call_key("child", key) in parent.call_records:
            raise _taken(number, key)
    for owner, count in checked.coming.items():
        quotas.require_jobs(unit, owner, count)
    begun = Begun(
        kind="batch",
        for_owner=parent.owner,
        parts=len(checked.parts),
        details=batch.model_dump(exclude_none=True),
        root_id=parent.root_id,
        coming=checked.coming,
    )
    chores.begin(unit, parent.stream, begun, checked.parts, batch.batch_id)


def _check_in_slices(
    unit: Unit, parent_id: str, batch: _Batch, specs: list[JobSpec]
) -> Steps[_Checked]:
    is_retry = bool(unit.known_job(parent_id).retry_of)
    keys: dict[str, None] = {}
    owners: list[str] = []
    works: list[str] = []
    for some in slices(specs):
        plans, checks = _check(unit, unit.known_job(parent_id), batch.batch_id, some, keys)
        owners += [plan.owner for plan in plans]
        if is_retry:
            works += [children.work_of(unit, spawning.spawned_of(unit, one, None)) for one in plans]
            unit.blobs.clear()
        yield checks

    checked, final_keys = _Checked(list(keys)), list(keys)
    if is_retry:
        keyless = [number for number, spec in enumerate(specs) if not spec.key]
        renumbered = yield from children.renumber(
            unit, parent_id, batch.batch_id, batch.size, [works[number] for number in keyless]
        )
        for number, key in zip(keyless, renumbered, strict=True):
            final_keys[number] = key

    for numbers in slices(range(len(specs))):
        parent, part = unit.known_job(parent_id), []
        children.prefetch(unit, parent, (final_keys[number] for number in numbers))
        for number in numbers:
            key, owner = final_keys[number], owners[number]
            reused = children.reused(unit, parent, key, owner, works[number]) if is_retry else None
            checked.coming[owner] += reused is None
            part.append([key, owner, specs[number].model_dump(exclude_defaults=True), reused])
        checked.parts.append(chores.pack(part))
        yield ()
    return checked


def spawn_slice(unit: Unit, chore: Chore) -> Advanced:
    batch = _Batch(**chore.details)
    unit.traceparent = batch.traceparent
    parent = unit.known_job(chore.subject.removeprefix("job/"))
    has_journal = parent.live and parent.round == batch.round
    as_it_was = replace(parent, round=batch.round)
    part = [_Child(*item) for item in chores.next_part(unit, chore)]
    children.prefetch(unit, as_it_was, (one.key for one in part))
    unit.load_jobs(one.reused_id for one in part if one.reused_id)

    for one in part:
        child = _new_job(unit, as_it_was, one)
        _place(unit, child, batch)
        child.is_cancelled = bool(chore.overruled_by)
        if has_journal:
            children.record(unit, parent, child, fingerprint_of(one.spec, NOT_IDENTITY))
        elif not child.exists:
            new_jobs.spawn(unit, child)
        if chore.overruled_by and not child.exists:
            cancel = unit.event(chore.stream, chore.overruled_by)
            canceller = unit.on_behalf_of(cancel.principal, cancel.command, cancel.position)
            if (job := unit.known_job(child.job_id)).live:
                canceller.record(job, e.Cancelled())

    if has_journal and chores.is_at_last_part(chore):
        unit.record(parent, _spawned(batch).model_copy(update={"after": batch.after}))
    return Advanced(spawned=Counter(one.owner for one in part if not one.reused_id))


def _new_job(unit: Unit, parent: Job, child: _Child) -> NewJob:
    """The child was checked before the commit point, so nothing here may refuse it."""
    spec = parse(JobSpec, child.spec)
    tags = spawning.inherited_tags(parent, spec.tags)
    plan = Plan(spec, unit.acting_for(parent), parent, child.owner, tags, "")
    if spec.dependencies:
        plan.join = spawning.join_of(spec)
    spawned = spawning.spawned_of(unit, plan, child.key)
    if child.reused_id:
        return NewJob(child.reused_id, spawned, child.owner, tags, exists=True)
    return children.plan(unit, parent, spawned, child.owner, tags)
