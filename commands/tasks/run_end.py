"""Ending a run when its job or tree ends, or when it is stopped.

The reactions check the current state, so they can run late or twice.
"""

from typing import Any

from tasktrail.commands.engine.unit import Unit
from tasktrail.commands.jobs import dooming
from tasktrail.commands.tasks import agent_jobs, instances
from tasktrail.commands.tasks.guards import known_task, record
from tasktrail.commands.trees import control as tree_control
from tasktrail.commands.trees.guards import known_node, known_tree
from tasktrail.domain import limits
from tasktrail.domain.jobs import events as jobs
from tasktrail.domain.jobs.retry import Failure
from tasktrail.domain.log import restrictions
from tasktrail.domain.log.events import Event
from tasktrail.domain.tasks import events as e
from tasktrail.domain.tasks.run import Ended, Run, instance_of
from tasktrail.domain.tasks.task import Task
from tasktrail.domain.trees import agent, node
from tasktrail.domain.trees.events import NodeAppended
from tasktrail.domain.trees.placeholders import as_text
from tasktrail.domain.wire.errors import shorten


def end_run_of_job(unit: Unit, ended: Event) -> None:
    job = unit.known_job(ended.subject)
    run = unit.find_live(job.origin, Run)
    # A job that comes from the run but has no scope is its classifier, which does not end it.
    if run is None or job.scope is None:
        return
    if job.handler == agent.SUMMARIZE and run.tree_id:
        tree, body = known_tree(unit, run.tree_id), ended.body
        if job.id == agent_jobs.summary_id(run, tree) and not tree.busy:
            summary = body.output if isinstance(body, jobs.Succeeded) else None
            result = summary or unit.inputs.data(tree.id, tree.answer or "")
            _end(unit, run, "completed", result, answer_id=tree.answer)
        return
    match body := ended.body:
        case jobs.Failed():
            _end(unit, run, "failed", error=body.error)
        case jobs.Succeeded() if job.id == run.job_id:
            _end(unit, run, "completed", unit.inputs.value(body.output, body.output_blob))
        case _:
            _end(unit, run, "cancelled", error=_cancelled(ended.principal, None))


def end_run_of_tree(unit: Unit, finished: Event) -> None:
    tree = known_tree(unit, finished.subject)
    run = unit.find_live(tree.scope, Run)
    if run is None or run.tree_id != tree.id or tree.busy:
        return
    if tree.answer is None:
        _end(unit, run, "completed")
        return
    answer = unit.inputs.data(tree.id, tree.answer)
    event = unit.event(node.stream(tree.id, tree.answer), 1)
    appended = event.body_as(NodeAppended)
    if is_hidden := restrictions.hides_from(event.restriction, run.owner):
        # The whole team can read a run's result, so a restricted answer is not copied there.
        answer = "the answer has readers of its own"
    if agent.GAVE_UP in appended.node.get("label", ()):
        answer = {"code": "gave_up", "message": answer}
    elif appended.type != "error":
        if is_hidden or not agent_jobs.summarize(unit, run, tree):
            _end(unit, run, "completed", answer, answer_id=tree.answer)
        return
    # A tool may append an error node with any data.
    fields = answer if isinstance(answer, dict) else {}
    code = str(fields.get("code", ""))
    error = Failure(
        code=code if code.isidentifier() and len(code) <= limits.NAME_CHARS else "error",
        message=shorten(as_text(fields.get("message", answer)), limits.TEXT_CHARS),
    )
    state: e.Ending = "cancelled" if code == "cancelled" else "failed"
    _end(unit, run, state, error=error, answer_id=tree.answer)


def stop(unit: Unit, run: Run, reason: str | None) -> None:
    _end(unit, run, "cancelled", error=_cancelled(unit.caller.name, reason))


def _cancelled(by: str, reason: str | None) -> Failure:
    return Failure(code="cancelled", message=f"cancelled by {by}{f': {reason}' if reason else ''}")


def _end(
    unit: Unit,
    run: Run,
    state: e.Ending,
    result: Any = None,
    *,
    error: Failure | None = None,
    answer_id: str | None = None,
) -> None:
    summary = None if result is None else shorten(as_text(result), limits.SUMMARY_CHARS)
    ended = Ended(
        state=state,
        duration_us=max(0, unit.now - run.started_at),
        result_summary=summary,
        answer_id=answer_id,
        error=error,
    )
    task_id, instance_id = instance_of(run.key)
    task = known_task(unit, task_id)
    with unit.because(record(unit, run, ended)):
        info = shorten(error.message, limits.SUMMARY_CHARS) if error else summary
        instances.end_instance(unit, task, instance_id, state, info)
        if state == "cancelled" or run.supervisor_id:
            _close_work(unit, run)
        if state == "completed":
            _open_review_if_due(unit, task, run)


def _open_review_if_due(unit: Unit, task: Task, run: Run) -> None:
    can_open = task.armed and not task.submissions_left and run.reviewable_revision == task.revision
    if not (can_open and run.tree_id):
        return

    # A review acts for the whole of the run's owner, so it cannot continue from a restricted node.
    tree = known_tree(unit, run.tree_id)
    restriction = known_node(unit, tree.id, tree.tip).restriction if tree.tip else None
    if not restrictions.hides_from(restriction, tree.owner):
        with unit.because(record(unit, task, e.ReviewOpened(run_key=run.key))):
            agent_jobs.review(unit, run, tree)


def _close_work(unit: Unit, run: Run) -> None:
    """End the run's remaining jobs and trees.

    This is for a cancelled run, and for an offline run, whose subprocess ends with it.
    """
    for tree_id in unit.index.scoped_trees.of(run.stream):
        tree_control.cancel_all(unit, known_tree(unit, tree_id), unit.principal)
    job_ids = dooming.not_yet_doomed(unit, unit.index.scoped_jobs.of(run.stream))
    now, later = dooming.split(unit, job_ids)
    dooming.doom(unit, run.stream, run.owner, later)
    dooming.overrule(unit, dooming.unfinished_batches(unit, lambda job: job.scope == run.stream))
    unit.load_jobs(now)
    for job in map(unit.known_job, now):
        supervisor_is_done = job.id == run.supervisor_id and job.lease and run.state != "cancelled"
        unit.record(job, jobs.Succeeded() if supervisor_is_done else jobs.Cancelled())
