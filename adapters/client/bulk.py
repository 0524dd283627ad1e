"""Cancelling, retrying, pausing or resuming all the jobs that a filter selects.

The client lists the jobs, and then sends the ordinary command for each. So the caller's rights,
shares and turns apply as they always do, and the server keeps no state that a crash could strand.
The list is complete before the first command, so it never has a job that the operation has made.
"""

import asyncio
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, TypedDict

from tasktrail.adapters.client.connection import Connection, Fields
from tasktrail.domain import limits
from tasktrail.domain.access import quotas
from tasktrail.domain.jobs.events import LIVE, Status
from tasktrail.domain.jobs.handlers import JobKind, kind_of
from tasktrail.domain.jobs.job import successor_id
from tasktrail.domain.wire.errors import TasktrailError
from tasktrail.domain.wire.paging import chunks

Action = Literal["cancel", "retry", "pause", "resume"]

_FILTERS = ("status", "handler", "parent_id", "tags", "waiting_for")
_RETRIABLE = frozenset({"failed", "cancelled"})


class BulkOptions(TypedDict, total=False):
    status: Status | None
    handler: str | None
    parent_id: str | None
    tags: Mapping[str, str] | None
    waiting_for: str | None
    roots: bool
    everything: bool
    """Needed if there is no filter."""
    dry_run: bool
    progress: Callable[[int, int], None] | None
    """Is told how many jobs are done, and how many there are."""


@dataclass
class BulkResult:
    """What became of the jobs that a bulk operation selected, by their ids."""

    changed: list[str] = field(default_factory=list)
    """The jobs that it has acted on. In a dry run, those that it would act on."""
    skipped: list[str] = field(default_factory=list)
    """The jobs that had ended or moved on by the time of their command."""
    refused: dict[str, str] = field(default_factory=dict)
    """Why the server has refused each of the other jobs."""


class _Job(NamedTuple):
    job_id: str
    parent_id: str | None
    root_id: str | None


async def run(
    connection: Connection, action: Action, options: BulkOptions, from_step: str | None = None
) -> BulkResult:
    filters = _filters(action, options)
    job_ids = _in_order(action, await _select(connection, action, filters))
    if options.get("dry_run"):
        return BulkResult(changed=job_ids)

    fields: Fields = {"from_step": from_step} if action == "retry" else {}
    if action == "cancel":
        # Whoever cancels what is queued does not mean to interrupt a job that has started since.
        fields["if_status"] = filters["status"]
    result, done = BulkResult(), 0
    progress = options.get("progress") or (lambda done, total: None)
    progress(0, len(job_ids))
    for some in chunks(job_ids, limits.BULK_COMMANDS):
        sent = (connection.command(f"job.{action}", job_id=one, **fields) for one in some)
        answers = await asyncio.gather(*sent, return_exceptions=True)
        for job_id, answer in zip(some, answers, strict=True):
            _note(result, action, job_id, answer)
        done += len(some)
        progress(done, len(job_ids))
    return result


def _filters(action: Action, options: BulkOptions) -> Fields:
    """The fields for `job.list`. A misspelt or empty filter must not widen the selection."""
    for name in options:
        if name not in BulkOptions.__annotations__:
            raise TasktrailError("invalid", f"unknown field {name!r}", name)
    filters: Fields = {name: options.get(name) for name in _FILTERS}
    if all(one in (None, {}) for one in filters.values()) and options.get("everything") is not True:
        message = (
            f"no filter is given, which would {action} every job; "
            "give one, or say that you mean everything"
        )
        raise TasktrailError("invalid", message, "everything")
    statuses = _RETRIABLE if action == "retry" else LIVE
    if filters["status"] not in (None, *statuses):
        message = f"to {action} jobs, status must be one of {', '.join(sorted(statuses))}"
        raise TasktrailError("invalid", message, "status")
    if action == "retry":
        # Someone has stopped a cancelled job on purpose, so it must be asked for by that status.
        filters["status"] = filters["status"] or "failed"
    return filters | {"roots": options.get("roots")}


async def _select(connection: Connection, action: Action, filters: Fields) -> list[_Job]:
    """Newest first, so that the list ends however fast new jobs come."""
    selected: list[_Job] = []
    paging: Fields = {"newest_first": True, "limit": limits.PAGE_ITEMS}
    while True:
        page = await connection.query("job.list", filters | paging)
        jobs = [
            _Job(one["job_id"], one["parent_id"], one["root_id"])
            for one in page["items"]
            if _applies(action, one)
        ]
        selected += await _without_a_retry(connection, jobs) if action == "retry" else jobs
        if page["next"] is None:
            return selected
        paging["cursor"] = page["next"]


def _applies(action: Action, job: Fields) -> bool:
    # Someone who may only answer a job is not told its handler.
    if not job.get("handler"):
        return False
    if action == "retry":
        return kind_of(job["handler"]) is JobKind.ORDINARY
    return job["status"] in LIVE and (action == "cancel" or job["paused"] == (action == "resume"))


async def _without_a_retry(connection: Connection, jobs: list[_Job]) -> list[_Job]:
    """A job stays `failed` after it has been retried."""
    left: list[_Job] = []
    for some in chunks(jobs, limits.BULK_COMMANDS):
        asked = (connection.query("job.get", {"job_id": successor_id(one.job_id)}) for one in some)
        answers = await asyncio.gather(*asked, return_exceptions=True)
        for job, answer in zip(some, answers, strict=True):
            if isinstance(answer, TasktrailError) and answer.code == "not_found":
                left.append(job)
            elif isinstance(answer, BaseException):
                raise answer
    return left


def _in_order(action: Action, newest_first: list[_Job]) -> list[str]:
    """Retries and resumes go oldest first, which keeps the queue's order and the dependencies.

    A cancel goes to a job before the jobs that it waits for, whose ends would set it going. So
    parents come before their children, and otherwise the newest comes first.
    """
    if action != "cancel":
        return [job.job_id for job in reversed(newest_first)]
    selected = {job.job_id for job in newest_first}
    tops, below = [], []
    for job in newest_first:
        if job.parent_id and not selected.isdisjoint((job.parent_id, job.root_id)):
            below.append(job.job_id)
        else:
            tops.append(job.job_id)
    return tops + below[::-1]


def _note(result: BulkResult, action: Action, job_id: str, answer: Fields | BaseException) -> None:
    """Raises an error that is not about this one job, such as a lost connection."""
    if not isinstance(answer, BaseException):
        came_too_late = action == "cancel" and answer["status"] != "cancelled"
        (result.skipped if came_too_late else result.changed).append(job_id)
    elif not isinstance(answer, TasktrailError):
        raise answer
    elif answer.code == "conflict" and answer.field in ("job_id", "if_status"):
        went_with_its_parent = action == "cancel" and answer.reason == "cancelled"
        (result.changed if went_with_its_parent else result.skipped).append(job_id)
    elif answer.code in ("forbidden", "not_found", "too_large") or answer.reason == quotas.REASON:
        result.refused[job_id] = answer.message
    else:
        raise answer
