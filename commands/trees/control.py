"""Steering a tree from outside: cancel, pause, resume, and wait until no call is open."""

from collections.abc import Iterator

from tasktrail.commands.engine import declare
from tasktrail.commands.engine.requests import Hold, Reply
from tasktrail.commands.engine.unit import Unit
from tasktrail.commands.jobs.control import cancel_family
from tasktrail.commands.trees import outcomes
from tasktrail.commands.trees.guards import (
    TREE_OWNER,
    TREE_READER,
    TreeCommand,
    readable_node,
    record,
)
from tasktrail.domain import limits
from tasktrail.domain.access.callers import Caller
from tasktrail.domain.jobs import events as jobs
from tasktrail.domain.jobs.job import Job
from tasktrail.domain.trees import events as e
from tasktrail.domain.trees.node import job_id_of
from tasktrail.domain.trees.tree import Tree
from tasktrail.domain.wire.errors import TasktrailError
from tasktrail.domain.wire.messages import Base64Digest, Done, Name, Query, Result, WaitTimeout


class CancelTree(TreeCommand):
    """Cancel the tree's open calls and queued turns. Each such call gets an `error` node.

    With `node_id`, cancel only that call and those under it.
    """

    node_id: Base64Digest | None = None


class TreeCancellation(Result):
    cancelled_count: int


class PauseTree(TreeCommand):
    """Pause the jobs of the tree's calls, and those that become ready."""


class ResumeTree(TreeCommand):
    """Let a paused tree go on."""


class WaitForTree(Query):
    """Wait until the tree has no open call, or `timeout_s` passes."""

    tree_id: Name
    timeout_s: WaitTimeout = limits.DEFAULT_WAIT_S


class TreeWaited(Result):
    """`answer_id` is the last value under the call that finished last."""

    finished: bool
    answer_id: str | None


@declare.command("tree.cancel", who=TREE_OWNER, returns=TreeCancellation)
def cancel(unit: Unit, command: CancelTree, tree: Tree) -> Reply:
    return cancel_as(unit, unit.caller, command, tree)


def cancel_as(unit: Unit, caller: Caller, command: CancelTree, tree: Tree) -> Reply:
    if command.node_id is None:
        return {"cancelled_count": cancel_all(unit, tree, caller.name)}
    node = readable_node(unit, caller, tree.id, command.node_id, "node_id")
    if node.type != "functioncall":
        message = f"node {node.id} is a {node.type}, and only a functioncall can be cancelled"
        raise TasktrailError("invalid", message, "node_id")
    to_cancel = tree.unfinished_below(node.id) if node.id in tree.calls else []
    return {"cancelled_count": _close(unit, tree, to_cancel, caller.name)}


def cancel_all(unit: Unit, tree: Tree, by: str) -> int:
    for turn in list(tree.queued_turns):
        record(unit, tree, e.TurnEnded(turn=turn, status="cancelled"))
    return _close(unit, tree, list(tree.calls), by)


def _close(unit: Unit, tree: Tree, node_ids: list[str], by: str) -> int:
    """Cancel these calls. The tree advances only afterwards, so closing one starts no other."""
    for job in list(_jobs(unit, tree, node_ids)):
        cancel_family(unit, job)
    still_open = [node_id for node_id in node_ids if tree.calls[node_id].state != "ended"]
    for node_id in still_open:
        outcomes.fail(unit, tree, node_id, "cancelled", f"cancelled by {by}", "cancelled")
    return len(still_open)


def _jobs(unit: Unit, tree: Tree, node_ids: list[str]) -> Iterator[Job]:
    """The jobs of these calls that are live or have a live descendant."""
    index = unit.index
    for node_id in node_ids:
        job_id = job_id_of(tree.id, node_id)
        has_family = job_id in index.families.live_under or job_id in index.chores.coming_under
        if tree.calls[node_id].state == "started" or has_family:
            yield unit.known_job(job_id)


@declare.command("tree.pause", who=TREE_OWNER, returns=Done)
def pause(unit: Unit, command: PauseTree, tree: Tree) -> Reply:
    return _set_paused(unit, tree, True)


@declare.command("tree.resume", who=TREE_OWNER, returns=Done)
def resume(unit: Unit, command: ResumeTree, tree: Tree) -> Reply:
    return _set_paused(unit, tree, False)


def _set_paused(unit: Unit, tree: Tree, paused: bool) -> Reply:
    if tree.paused != paused:
        cause = record(unit, tree, e.Paused() if paused else e.Resumed())
        for job in _jobs(unit, tree, list(tree.calls)):
            if job.live and job.paused != paused:
                unit.record(job, jobs.Paused() if paused else jobs.Resumed(), cause)
    return {}


@declare.query("tree.wait", who=TREE_READER, returns=TreeWaited, may_hold=True)
def wait(unit: Unit, query: WaitForTree, tree: Tree) -> Reply | Hold:
    if tree.busy and not unit.time_is_up:
        return Hold(tree.stream)
    return {"finished": not tree.busy, "answer_id": None if tree.busy else tree.answer}
