"""The reactions that concern trees. Each checks the current state, so it can run late or twice."""

from tasktrail.commands.engine.unit import Unit
from tasktrail.commands.jobs.lifecycle import resolve
from tasktrail.commands.trees import advancing, call_jobs, control, outcomes
from tasktrail.commands.trees.from_jobs import turn_subject
from tasktrail.commands.trees.guards import known_tree, record
from tasktrail.domain.jobs import events as jobs
from tasktrail.domain.jobs.handlers import JobKind, kind_of
from tasktrail.domain.log.events import Event
from tasktrail.domain.trees import events as e
from tasktrail.domain.trees import node, tools


def advance_tree(unit: Unit, event: Event) -> None:
    advancing.advance(unit, known_tree(unit, event.subject))


def close_call(unit: Unit, ended: Event) -> None:
    """When the job of a call fails or is cancelled, end the call with an error."""
    if place := node.called_at(unit.known_job(ended.subject).origin):
        tree, node_id = known_tree(unit, place[0]), place[1]
        if node_id not in tree.calls or tree.calls[node_id].state == "ended":
            return
        if isinstance(body := ended.body, jobs.Failed):
            outcomes.fail(unit, tree, node_id, body.error.code, body.error.message)
        else:
            message = f"cancelled by {ended.principal}"
            outcomes.fail(unit, tree, node_id, "cancelled", message, "cancelled")


def cancel_started_trees(unit: Unit, cancelled: Event) -> None:
    """Cancel the trees that a cancelled job has created, including those of its earlier tries."""
    job_id: str | None = cancelled.subject
    while job_id:
        for tree_id in unit.index.started_trees.of(job_id):
            control.cancel_all(unit, known_tree(unit, tree_id), cancelled.principal)
        job_id = unit.known_job(job_id).retry_of


def start_stalled_calls(unit: Unit, registered: Event) -> None:
    if kind_of(registered.subject) is not JobKind.TOOL:
        return
    tool, stalled = tools.tool_of(registered.subject), unit.index.stalled_calls
    for tree_id, node_id in stalled.everyone() if tool == tools.SANDBOX else stalled.of(tool):
        call_jobs.try_again(unit, tree_id, node_id)


def note_open_wait(unit: Unit, started: Event) -> None:
    """Record in the tree that a call waits for a signal, so that the turn's watchers are told.

    The conversation may then be able to go on past the call.
    """
    job = unit.known_job(started.subject)
    wait = job.waits.get(started.version) if job.live else None
    if not (wait and wait.kind == "signal"):
        return
    if place := node.called_at(unit.known_job(job.root_id).origin):
        tree = known_tree(unit, place[0])
        if (call := tree.calls.get(place[1])) and call.turn:
            asked = e.CallAsked(
                node_id=place[1], job_id=job.id, wait_position=wait.position, turn=call.turn
            )
            record(unit, tree, asked)
        if tree.talks or tree.rejoining:
            advancing.advance(unit, tree)


def wake_tree_waiters(unit: Unit, event: Event) -> None:
    subject, answer = event.subject, None
    if isinstance(event.body, e.TurnEnded):
        subject = turn_subject(subject, event.body.turn)
    elif (tree := known_tree(unit, subject)).busy:
        return
    else:
        answer = tree.answer
    for job_id, asked in unit.index.waiters.of(subject):
        job = unit.known_job(job_id)
        resolve(unit, job, job.waits[asked], "finished", decided_by=answer)
