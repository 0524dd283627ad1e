"""The two ways to make a task run offline: a review's certificate, and an admin's waiver."""

from typing import Annotated, Any

from pydantic import AfterValidator, Field

from tasktrail.commands.engine import declare
from tasktrail.commands.engine.declare import Guard
from tasktrail.commands.engine.requests import Reply
from tasktrail.commands.engine.unit import Unit
from tasktrail.commands.tasks import instances, revisions
from tasktrail.commands.tasks.guards import (
    TASK_OWNER,
    TaskCommand,
    changeable_task,
    defined,
    prefetch_task,
    record,
)
from tasktrail.domain.jobs.handlers import SpawnableName
from tasktrail.domain.tasks import certification
from tasktrail.domain.tasks import events as e
from tasktrail.domain.tasks.definition import Description
from tasktrail.domain.tasks.task import Task
from tasktrail.domain.wire.errors import TasktrailError
from tasktrail.domain.wire.messages import Done, Result, inline_value

_Inline = AfterValidator(inline_value)


class OpenReview(TaskCommand):
    """Open a review of a task, unless one is open. This cannot be sent from inside a job."""


class CloseReview(TaskCommand):
    """End the open review with no certificate."""


class AttachEntrypoint(TaskCommand):
    """In a review, make a stored function or a handler the entrypoint. The task stays live."""

    entrypoint: SpawnableName
    rationale: Description
    equivalence_manifest: Annotated[dict[str, Any], Field(min_length=1), _Inline]
    anti_oversimplification_checklist: Annotated[
        dict[str, Any] | list[Any], Field(min_length=1), _Inline
    ]


class SubmitCertification(TaskCommand):
    """In a review, submit the evidence that lets the task run offline.

    If `entrypoint` is given, the task must still have that entrypoint.
    """

    certification_evidence: Annotated[dict[str, Any], _Inline]
    promotion_rationale: Description
    entrypoint: SpawnableName | None = None


class Verdict(Result):
    """A rejection is recorded and uses up a submission, so it is a result and not an error."""

    certified: bool
    reasons: list[str]
    submissions_left: int


class WaiveCertification(TaskCommand):
    """Move a task, even an agentic one, to the offline lane with no evidence."""

    reason: Description


@declare.command("review.open", who=TASK_OWNER, returns=Done)
def open_review(unit: Unit, command: OpenReview, task: Task) -> Reply:
    if not task.submissions_left:
        record(unit, task, e.ReviewOpened())
    return {}


def _require_review(task: Task) -> None:
    if not task.submissions_left:
        message = f"task {task.id} has no open review; its owner can open one with review.open"
        raise TasktrailError("conflict", message, "task_id", "no_review")


@declare.command("review.close", who=TASK_OWNER, returns=Done, open_to_jobs=True)
def close_review(unit: Unit, command: CloseReview, task: Task) -> Reply:
    _require_review(task)
    record(unit, task, e.ReviewEnded(status="closed"))
    return {}


@declare.command("review.attach_entrypoint", who=TASK_OWNER, returns=Done, open_to_jobs=True)
def attach(unit: Unit, command: AttachEntrypoint, task: Task) -> Reply:
    _require_review(task)
    definition = revisions.merged(unit, task, {"entrypoint": command.entrypoint})
    revision = revisions.plan(unit, task.id, task.owner, task, definition)
    unit.require(revision.checks)
    attached = e.EntrypointAttached(**command.model_dump(exclude={"task_id", "command_id"}))
    with unit.because(record(unit, task, attached)):
        revisions.update(unit, task, revision, in_review=True)
    return {}


@declare.command("review.submit_certification", who=TASK_OWNER, returns=Verdict, open_to_jobs=True)
def submit(unit: Unit, command: SubmitCertification, task: Task) -> Reply:
    _require_review(task)
    entrypoint = defined(unit, task).definition.get("entrypoint")
    if entrypoint is None or command.entrypoint not in (None, entrypoint):
        message = f"task {task.id} does not have that entrypoint; send review.attach_entrypoint"
        raise TasktrailError("conflict", message, "entrypoint", "no_candidate")
    reasons = list(certification.rejection_reasons(command.certification_evidence))
    left = task.submissions_left - 1 if reasons else 0
    submitted = e.EvidenceSubmitted(
        entrypoint=entrypoint,
        certification_evidence=command.certification_evidence,
        promotion_rationale=command.promotion_rationale,
        reasons=reasons,
        submissions_left=left,
    )
    with unit.because(record(unit, task, submitted)):
        if not reasons:
            instances.move_offline(unit, task, "certificate", command.promotion_rationale)
        if not left:
            record(unit, task, e.ReviewEnded(status="rejected" if reasons else "certified"))
    return {"certified": not reasons, "reasons": reasons, "submissions_left": left}


def _task_for_an_admin(unit: Unit, command: TaskCommand) -> Task:
    """Find the task first, so that a caller who may not read it gets `not_found`."""
    found = changeable_task(unit, command.task_id)
    unit.caller.require("admin", unit.command)
    return found


_TASK_ADMIN = Guard(description="An admin", find=_task_for_an_admin, prefetch=prefetch_task)


@declare.command("task.waive_certification", who=_TASK_ADMIN, returns=Done)
def waive(unit: Unit, command: WaiveCertification, task: Task) -> Reply:
    instances.move_offline(unit, task, "waiver", command.reason)
    return {}
