"""`tree.say`: a user's message at the tip of a conversation, and a call of the entry node."""

from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from tasktrail.commands.access import quotas
from tasktrail.commands.engine import declare
from tasktrail.commands.engine.requests import Reply
from tasktrail.commands.engine.unit import Unit
from tasktrail.commands.jobs.signals import deliver
from tasktrail.commands.trees import advancing, control, files, turns
from tasktrail.commands.trees.guards import TREE_WRITER, prefetch_tree, record_for
from tasktrail.commands.trees.target_tree import NewTree, TargetTree, find_target
from tasktrail.domain import limits
from tasktrail.domain.log import restrictions
from tasktrail.domain.log.restrictions import Restriction
from tasktrail.domain.trees import agent
from tasktrail.domain.trees import events as e
from tasktrail.domain.trees.node import job_id_of
from tasktrail.domain.trees.tree import Tree
from tasktrail.domain.wire.errors import TasktrailError
from tasktrail.domain.wire.messages import Base64Digest, Command, Name, Result
from tasktrail.domain.wire.values import plain

OnBusy = Literal["queue", "interject", "cancel", "fork"]


class Say(NewTree, Command):
    """Add a user's message to the tree with this `tree_id` or `key`, and call its entry node.

    The message goes at the tip, after a node for its `files` if it has any. If the tree is busy,
    `on_busy` decides: `queue` the turn, `cancel` the work, or `fork` from the last answer.
    `interject` queues the turn too, but the next call that takes interjections picks it up.
    """

    text: Annotated[str, AfterValidator(plain)]
    tree_id: Name | None = None
    files: list[Base64Digest] | None = Field(default=None, max_length=limits.FILES_IN_NODE)
    on_busy: OnBusy = "queue"


class Said(Result):
    """`node_ids` has one chain, or none while the turn is queued. Follow it with `tree.turn`."""

    tree_id: str
    node_ids: list[list[str]]
    turn: int


@declare.command("tree.say", who=TREE_WRITER, returns=Said, prefetch=prefetch_tree)
def say(unit: Unit, command: Say) -> Reply:
    return say_to(unit, find_target(unit, unit.caller, command, command.tree_id), command)


def _close_questions(unit: Unit, tree: Tree, restriction: Restriction | None) -> None:
    """End the agent's open questions without an answer, so that it reads the interjection."""
    for node_id, call in list(tree.calls.items()):
        is_asking = call.tool == agent.CLARIFY and call.state == "started"
        if is_asking and turns.may_take_interjection(call.restriction, tree, restriction):
            job = unit.known_job(job_id_of(tree.id, node_id))
            if job.live and not job.signals:
                deliver(unit, job, agent.ANSWERS, None)


def say_to(unit: Unit, target: TargetTree, command: Say) -> Reply:
    caller, file_ids = target.caller, command.files or None
    fields = {file_id: f"files[{number}]" for number, file_id in enumerate(file_ids or ())}
    files.require_registered(unit, caller, target.owner, fields)

    is_busy = bool(target.tree and target.tree.busy)
    queues = is_busy and command.on_busy in ("queue", "interject")
    if queues and target.tree and len(target.tree.queued_turns) >= limits.QUEUED_TURNS:
        message = f"tree {target.tree_id} already has {limits.QUEUED_TURNS} turns queued"
        raise TasktrailError("too_large", message)
    # A turn that follows or replaces the current work adds no job to those that are live.
    if not is_busy or command.on_busy == "fork":
        quotas.require_jobs(unit, target.owner)

    tree = target.create_if_new(unit)
    turn, content = tree.turns + 1, {"type": "message", "data": command.text}
    if queues:
        restriction = restrictions.narrowed(tree.restriction, caller.restriction)
        files.share(unit, caller, tree, fields, restriction)
        inline, blob = unit.inline_or_blob(content)
        queued = e.TurnQueued(
            turn=turn,
            author=target.author,
            content=inline,
            content_blob=blob,
            files=file_ids,
            interjects=command.on_busy == "interject" or None,
        )
        with unit.because(record_for(unit, tree, queued, restriction)):
            if queued.interjects:
                _close_questions(unit, tree, restriction)
        return {"tree_id": tree.id, "node_ids": [], "turn": turn}

    if tree.busy and command.on_busy == "cancel":
        control.cancel_all(unit, tree, caller.name)
        advancing.advance(unit, tree)
    after = tree.idle_tip if tree.busy else tree.tip
    node_ids = turns.begin(unit, tree, turn, caller, target.author, content, file_ids, after)
    return {"tree_id": tree.id, "node_ids": [node_ids], "turn": turn}
