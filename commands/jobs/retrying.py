"""`job.retry`: a new job that goes on from a failed one."""

from collections.abc import Iterable

from tasktrail.commands.access import quotas
from tasktrail.commands.engine import declare
from tasktrail.commands.engine.requests import Reply
from tasktrail.commands.engine.unit import Unit
from tasktrail.commands.jobs import kept_outcomes, new_jobs, spawning
from tasktrail.commands.jobs.guards import JOB_OWNER, JobCommand
from tasktrail.commands.jobs.new_jobs import NewJob
from tasktrail.domain.jobs import events as e
from tasktrail.domain.jobs.handlers import JobKind
from tasktrail.domain.jobs.job import Job, stream, successor_id
from tasktrail.domain.wire.errors import TasktrailError
from tasktrail.domain.wire.messages import Name

_NOT_INHERITED = dict.fromkeys(
    (
        *("fingerprint", "lane", "batch_id", "max_concurrency", "held"),
        *("start_at", "debounce_key", "debounce_group", "latest_start"),
    )
)


class RetryJob(JobCommand):
    """Start a new job from one that has failed or was cancelled. A repeat gives the same job.

    It keeps the completed steps before `from_step`, or all of them. `from_step` may also be the key
    of another call, such as a spawn or a wait.
    """

    from_step: Name | None = None


class Retried(spawning.SpawnResult):
    """The new job. `is_new` is false if an earlier `job.retry` has started it."""

    is_new: bool = True


def prefetch_for_retry(log_id: str, principal: str, command: RetryJob) -> Iterable[str]:
    return [stream(command.job_id), stream(successor_id(command.job_id))]


@declare.command("job.retry", who=JOB_OWNER, returns=Retried, prefetch=prefetch_for_retry)
def retry(unit: Unit, command: RetryJob, failed: Job) -> Reply:
    _require_retriable(failed)
    earlier = unit.job(successor_id(failed.id))
    job = earlier or _start(unit, failed, command.from_step)
    spawned = unit.job_event(job, 1).body_as(e.Spawned)
    if (spawned.retry_of, spawned.from_step) != (failed.id, command.from_step):
        message = f"job {failed.id} is already followed by job {job.id}; retry that if it fails"
        raise TasktrailError("conflict", message, "job_id", "retried")
    return spawning.result_of(unit, job, spawned.key) | {"is_new": earlier is None}


def _require_retriable(job: Job) -> None:
    if job.kind is not JobKind.ORDINARY:
        message = (
            f"job {job.id} serves a tool call or an offline run, and cannot be retried alone; "
            "retry the job that made the call, append the call again, or execute the task"
        )
        raise TasktrailError("invalid", message, "job_id")
    if job.status not in ("failed", "cancelled"):
        message = f"only a failed or cancelled job can be retried, and {job.id} is {job.status}"
        raise TasktrailError("conflict", message, "job_id", job.status)


def _start(unit: Unit, failed: Job, from_step: str | None) -> Job:
    spawned = unit.job_event(failed, 1).body_as(e.Spawned).model_copy(update=_NOT_INHERITED)
    spawned.retry_of, spawned.first_id, spawned.from_step = failed.id, failed.identity, from_step
    spawned.handler_known = unit.handler(failed.handler) is not None
    if not failed.round:
        given = unit.job_event(failed, failed.current_input_version).body
        assert isinstance(given, e.Spawned | e.Debounced)
        spawned.input, spawned.input_blob = given.input, given.input_blob
    if (delay := failed.delay) and delay.until and delay.until > unit.now:
        spawned.start_at = delay.until
    # When an admin retries someone else's job, the job must not gain the admin's rights.
    if failed.owner in unit.caller.parties:
        spawned.spawned_by = unit.caller.name
    spawning.require_caller(unit, unit.rights_of(spawned.spawned_by), failed.handler)
    kept = kept_outcomes.outcomes_to_keep(unit, failed, from_step)
    if spawned.join:
        # Kept outcomes may depend on the results of the original dependencies, so those are
        # replaced only if nothing is kept.
        join = spawned.join if kept else _with_latest_retries(unit, spawned.join)
        reader = unit.acting_for(failed)
        spawned.join = spawning.checked_join(unit, reader, spawning.JoinFields(**join.model_dump()))
    if failed.parent_id:
        spawning.require_room(unit, failed, 1)
    else:
        spawned.key = None
    quotas.require_jobs(unit, failed.owner)
    new = NewJob(successor_id(failed.id), spawned, failed.owner, failed.tags, kept=kept)
    return new_jobs.spawn(unit, new, unit.job_event(failed, failed.version))


def _with_latest_retries(unit: Unit, join: e.Join) -> e.Join:
    """The same join, with each dependency that has been retried replaced by its latest retry."""
    ids = join.dependencies.values()
    unit.load_jobs([*ids, *map(successor_id, ids)])
    latest = {}
    for alias, job_id in join.dependencies.items():
        while (later := unit.job(successor_id(job_id))) and later.retry_of:
            job_id = later.id
        latest[alias] = job_id
    return join.model_copy(update={"dependencies": latest})
