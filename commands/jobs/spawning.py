"""Spawning jobs: from outside, and from inside a job."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Annotated

from pydantic import Field

from tasktrail.commands.access import quotas
from tasktrail.commands.engine import declare
from tasktrail.commands.engine.checks import Check, schema_check, value_check
from tasktrail.commands.engine.requests import Reply
from tasktrail.commands.engine.unit import Unit
from tasktrail.commands.jobs import children, debouncing, new_jobs
from tasktrail.commands.jobs.call_records import earlier_call
from tasktrail.commands.jobs.guards import LeaseCommand, readable_job
from tasktrail.commands.jobs.journaling import journaled_command
from tasktrail.commands.jobs.new_jobs import NewJob, may_call
from tasktrail.domain import limits
from tasktrail.domain.access.callers import Caller
from tasktrail.domain.access.who import ANYONE
from tasktrail.domain.jobs import events as e
from tasktrail.domain.jobs.handlers import Handler, SpawnableName
from tasktrail.domain.jobs.job import Job, keyed_id, stream
from tasktrail.domain.jobs.rates import RateLimitField
from tasktrail.domain.jobs.retry import RetryField
from tasktrail.domain.wire import times
from tasktrail.domain.wire.errors import TasktrailError
from tasktrail.domain.wire.messages import (
    Command,
    Concurrency,
    Delay,
    Destination,
    Instant,
    Line,
    Message,
    Name,
    Result,
    Schema,
    Tags,
    Text,
    Timeout,
    Value,
    small_tags,
)
from tasktrail.domain.wire.values import BadValue

NOT_IDENTITY = frozenset({"job_id", "token", "key"})
"""Fields left out of a keyed call's fingerprint, since they only say where the call is made."""

Dependencies = Annotated[dict[Name, Name], Field(max_length=limits.JOIN_SIZE)]


class JoinFields(Message):
    dependencies: Dependencies | None = None
    condition: e.Condition = "all"
    failure_policy: e.FailurePolicy = "require_success"


class JobSpec(JoinFields):
    handler: SpawnableName
    key: Name | None = None
    input: Value = None
    title: Line | None = None
    objective: Text | None = None
    input_schema: Schema = None
    output_schema: Schema = None
    priority: int = Field(default=0, ge=-(2**63), lt=2**63)
    concurrency_key: Name | None = None
    concurrency_limit: Concurrency | None = None
    rate_key: Name | None = None
    rate_limit: RateLimitField | None = None
    delay_s: Delay | None = None
    start_at: Instant | None = None
    retry: RetryField | None = None
    timeout_s: Timeout | None = None
    tags: Tags = Field(default_factory=dict, json_schema_extra={"default": {}})
    destination: Destination | None = None


class Spawn(JobSpec, Command):
    """Start a job. With a `key`, the same request always gives the same job.

    With a `debounce_key`, it merges into a like job that still waits out its `delay_s`. That job
    takes this input, and waits anew, but at most until `max_delay_s` after its first spawn.
    """

    debounce_key: Name | None = None
    max_delay_s: Timeout | None = None


class SpawnChild(JobSpec, LeaseCommand):
    """Spawn a child of the leased job."""

    key: Name


class SpawnResult(Result):
    """A spawned job. `status` is as of the reply, or with `ctx.spawn`, as of the first spawn."""

    job_id: str
    key: str | None = None
    status: e.Status | None = None
    handler_known: bool | None = None


def prefetch_for_spawn(log_id: str, principal: str, command: Spawn) -> Iterable[str]:
    keyed = [keyed_id(log_id, principal, command.key)] if command.key else []
    return map(stream, [*keyed, *(command.dependencies or {}).values()])


@declare.command("job.spawn", who=ANYONE, returns=SpawnResult, prefetch=prefetch_for_spawn)
def spawn(unit: Unit, command: Spawn) -> Reply:
    caller = unit.caller
    job_id, fingerprint = unit.new_id(), None
    if command.key is not None:
        job_id = keyed_id(unit.log_id, unit.principal, command.key)
        fingerprint = command.content_fingerprint(without=NOT_IDENTITY)
    plan = plan_of(caller, None, command)
    if fingerprint and (job := unit.job(job_id)):
        if job.fingerprint != fingerprint:
            message = f"key {command.key!r} names a job that was spawned with other fields"
            raise TasktrailError("conflict", message, "key")
        return result_of(unit, job, command.key)
    unit.require(validate(unit, plan))
    group = command.debounce_key and debouncing.group_of(plan.owner, command)
    if group and (job := debouncing.waiting_job(unit, group)):
        debouncing.merge(unit, job, command.input, _start_of(unit, command))
        return result_of(unit, job, None)
    quotas.require_jobs(unit, plan.owner)
    spawned = spawned_of(unit, plan, command.key, fingerprint)
    if group:
        spawned.debounce_key, spawned.debounce_group = command.debounce_key, group
        if command.max_delay_s:
            spawned.latest_start = unit.now + times.span(command.max_delay_s)
    job = new_jobs.spawn(unit, NewJob(job_id, spawned, plan.owner, plan.tags))
    return result_of(unit, job, command.key)


def _check_debouncing(command: Spawn) -> None:
    if not command.debounce_key:
        if command.max_delay_s:
            raise _invalid("max_delay_s", "needs a debounce_key, since only merges prolong a delay")
    elif command.key:
        problem = "stands for one job with one input, so it cannot go with a debounce_key"
        raise _invalid("key", f"{problem}; give a command_id to make the spawn safe to repeat")
    elif not command.delay_s:
        raise _invalid("debounce_key", "needs a delay_s above 0, in which later spawns can merge")
    elif command.max_delay_s and command.max_delay_s < command.delay_s:
        raise _invalid("max_delay_s", f"must be at least delay_s, which is {command.delay_s:g}")


def _invalid(field: str, problem: str) -> TasktrailError:
    return TasktrailError("invalid", f"{field} {problem}", field)


@journaled_command("lease.spawn", returns=SpawnResult)
def spawn_child(unit: Unit, command: SpawnChild, parent: Job) -> Reply:
    fingerprint = command.content_fingerprint(without=NOT_IDENTITY)
    if call_record := earlier_call(parent, "child", command.key, fingerprint):
        return result_of(unit, children.recorded_child(unit, parent, call_record), command.key)
    children.wait_for_batches(unit, parent)
    require_room(unit, parent, 1)
    plan = plan_of(unit.acting_for(parent), parent, command)
    unit.require(validate(unit, plan))
    child = children.plan(unit, parent, spawned_of(unit, plan, command.key), plan.owner, plan.tags)
    quotas.require_jobs(unit, plan.owner, 0 if child.exists else 1)
    return result_of(unit, children.record(unit, parent, child, fingerprint), command.key)


def checked_join(unit: Unit, reader: Caller, fields: JoinFields, where: str = "") -> e.Join:
    _require_possible_join(fields, where)
    dependencies = fields.dependencies or {}
    unit.load_jobs(dependencies.values())
    for alias, job_id in dependencies.items():
        readable_job(unit, reader, job_id, f"{where}dependencies.{alias}")
    return join_of(fields)


def _require_possible_join(fields: JoinFields, where: str) -> None:
    if fields.condition == "any" and not fields.dependencies:
        message = f"{where}condition 'any' needs at least one dependency"
        raise TasktrailError("invalid", message, f"{where}dependencies")


def join_of(fields: JoinFields) -> e.Join:
    return e.Join(
        dependencies=fields.dependencies or {},
        condition=fields.condition,
        failure_policy=fields.failure_policy,
    )


@dataclass(slots=True)
class Plan:
    """A job that has been asked for. `where` is its place in the request, for error messages."""

    spec: JobSpec
    actor: Caller
    parent: Job | None
    owner: str
    tags: dict[str, str]
    where: str
    join: e.Join | None = None


def plan_of(actor: Caller, parent: Job | None, spec: JobSpec, where: str = "") -> Plan:
    owner = actor.owner_for(spec.destination, f"{where}destination")
    return Plan(spec, actor, parent, owner, inherited_tags(parent, spec.tags, where), where)


def inherited_tags(parent: Job | None, own: dict[str, str], where: str = "") -> dict[str, str]:
    if not (parent and own):
        return parent.tags if parent else own
    try:
        return small_tags(parent.tags | own)
    except BadValue as bad:
        raise bad.refusal(f"{where}tags") from None


def own_checks(spec: JobSpec, where: str = "") -> list[Check]:
    """Refuse a spec that is invalid whatever the log holds, and return its schemas' checks."""
    _require_possible_join(spec, where)
    checks = schema_check(spec.input_schema, f"{where}input_schema")
    checks += schema_check(spec.output_schema, f"{where}output_schema")
    _check_limits(spec, where)
    if spec.start_at and spec.delay_s is not None:
        raise _invalid(f"{where}start_at", "cannot go with delay_s; give one of them")
    if isinstance(spec, Spawn):
        _check_debouncing(spec)
    return checks + value_check(spec.input_schema, spec.input, f"{where}input")


def validate(unit: Unit, plan: Plan) -> list[Check]:
    """Refuse an invalid plan, fill in its join, and return the schema checks still to be run."""
    spec, where = plan.spec, plan.where
    checks = own_checks(spec, where)
    _check_start(unit, spec, where)
    if handler := require_caller(unit, plan.actor, spec.handler, where):
        checks += value_check(handler.current.input_schema, spec.input, f"{where}input")
    if spec.dependencies:
        reader = unit.rights_of(plan.owner, plan.actor.restriction)
        plan.join = checked_join(unit, reader, spec, where)
    return checks


def _check_limits(spec: JobSpec, where: str) -> None:
    if spec.concurrency_limit and not spec.concurrency_key:
        problem = "needs a concurrency_key, to say which jobs share it"
        raise _invalid(f"{where}concurrency_limit", problem)
    if spec.rate_limit and not spec.rate_key:
        raise _invalid(f"{where}rate_limit", "needs a rate_key, to say which jobs share it")
    if spec.rate_key and not spec.rate_limit:
        raise _invalid(f"{where}rate_key", "needs a rate_limit, with its starts and period_s")
    # Otherwise one key could span any number of the index's lines, and each claim would visit all.
    if spec.rate_key and spec.concurrency_key not in (None, spec.rate_key):
        problem = "must equal the concurrency_key; put the wider of the two limits on the handler"
        raise _invalid(f"{where}rate_key", problem)


def _check_start(unit: Unit, spec: JobSpec, where: str) -> None:
    if spec.start_at and _start_of(unit, spec) > unit.now + times.span(limits.DELAY_S):
        raise _invalid(f"{where}start_at", "must be at most 100 years ahead")


def _start_of(unit: Unit, spec: JobSpec) -> int:
    if spec.start_at:
        return times.from_datetime(spec.start_at)
    return unit.now + times.span(spec.delay_s or 0)


def require_caller(unit: Unit, actor: Caller, name: str, where: str = "") -> Handler | None:
    handler = unit.handler(name)
    if handler and not may_call(actor, handler.current.callers):
        message = f"{actor.name} is not among the callers of handler {name!r}"
        raise TasktrailError("forbidden", message, f"{where}handler")
    return handler


def require_room(unit: Unit, parent: Job, count: int) -> None:
    count += unit.index.chores.coming_under[parent.root_id]
    if unit.index.families.live_under[parent.root_id] + count > limits.LIVE_JOBS_UNDER_ROOT:
        message = (
            f"a root may have {limits.LIVE_JOBS_UNDER_ROOT:,} live jobs under it; "
            "wait for some to end before spawning more"
        )
        raise TasktrailError("too_large", message)


def spawned_of(
    unit: Unit, plan: Plan, key: str | None, fingerprint: str | None = None
) -> e.Spawned:
    spec, start_at = plan.spec, _start_of(unit, plan.spec)
    return new_jobs.describe(
        unit,
        spec.handler,
        spawned_by=plan.actor.name,
        parent=plan.parent,
        input=spec.input,
        key=key,
        fingerprint=fingerprint,
        title=spec.title,
        objective=spec.objective,
        input_schema=spec.input_schema,
        output_schema=spec.output_schema,
        join=plan.join,
        priority=spec.priority or None,
        retry=spec.retry,
        timeout_s=spec.timeout_s,
        concurrency_key=spec.concurrency_key,
        concurrency_limit=(spec.concurrency_limit or 1) if spec.concurrency_key else None,
        rate_key=spec.rate_key,
        rate_limit=spec.rate_limit,
        start_at=start_at if start_at > unit.now else None,
    )


def result_of(unit: Unit, job: Job, key: str | None) -> Reply:
    known = unit.handler(job.handler) is not None
    return {"job_id": job.id, "key": key, "status": job.status, "handler_known": known}
