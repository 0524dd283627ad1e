"""`tree.say`: a user's message at the tip of a conversation, and a call of the entry node."""

from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from tasktrail.commands.access import quotas
from tasktrail.commands.engine import declare
from tasktrail.commands.engine.requests import Reply
from tasktrail.commands.engine.unit import Unit
from tasktrail.commands.trees import advancing, control, files, overtaking, questions, turns
from tasktrail.commands.trees.guards import TREE_WRITER, prefetch_tree, record_for
from tasktrail.commands.trees.new_nodes import Overtaking
from tasktrail.commands.trees.target_tree import NewTree, TargetTree, find_target
from tasktrail.domain import limits
from tasktrail.domain.log import restrictions
from tasktrail.domain.trees import events as e
from tasktrail.domain.wire.errors import TasktrailError
from tasktrail.domain.wire.messages import Base64Digest, Command, Name, Result
from tasktrail.domain.wire.values import plain

OnBusy = Literal["queue", "talk", "interject", "cancel", "fork"]


class Say(NewTree, Command):
    """Add a user's message to the tree with this `tree_id` or `key`, and call its entry node.

    The message goes at the tip, after a node for its `files` if it has any. If the tree is busy,
    `on_busy` decides: `queue` the turn, `cancel` the work, or `fork` from the last answer.
    `interject` queues the turn too, but the next call that takes interjections picks it up.
    `talk` answers an open clarifying question, or starts the turn as soon as the open calls only
    wait for signals, such as an approval.
    """

    text: Annotated[str, AfterValidator(plain)]
    tree_id: Name | None = None
    files: list[Base64Digest] | None = Field(default=None, max_length=limits.FILES_IN_NODE)
    on_busy: OnBusy = "queue"


class Said(Result):
    """`node_ids` has one chain, or none while the turn is queued. Follow it with `tree.turn`.

    If the text has answered a question, there is no chain, and `turn` is the turn that asked.
    """

    tree_id: str
    node_ids: list[list[str]]
    turn: int


@declare.command("tree.say", who=TREE_WRITER, returns=Said, prefetch=prefetch_tree)
def say(unit: Unit, command: Say) -> Reply:
    return say_to(unit, find_target(unit, unit.caller, command, command.tree_id), command)


def say_to(unit: Unit, target: TargetTree, command: Say) -> Reply:
    caller, file_ids = target.caller, command.files or None
    fields = {file_id: f"files[{number}]" for number, file_id in enumerate(file_ids or ())}
    files.require_registered(unit, caller, target.owner, fields)

    is_busy, on_busy, overtakes = bool(target.tree and target.tree.busy), command.on_busy, False
    if target.tree and is_busy and on_busy == "talk":
        question = questions.newest_open(unit, target.tree, caller)
        if question and question.turn and not file_ids and len(command.text) <= limits.TEXT_CHARS:
            questions.answer(unit, question, command.text)
            return {"tree_id": target.tree_id, "node_ids": [], "turn": question.turn}
        if question:
            on_busy = "interject"  # It cannot be an answer, so it takes the place of one.
        elif not target.tree.entry_node:
            on_busy = "queue"
        else:
            overtakes = overtaking.may_talk(unit, target.tree)

    queues = is_busy and on_busy in ("queue", "interject", "talk") and not overtakes
    if queues and target.tree and len(target.tree.queued_turns) >= limits.QUEUED_TURNS:
        message = f"tree {target.tree_id} already has {limits.QUEUED_TURNS} turns queued"
        raise TasktrailError("too_large", message)
    # A turn that follows or replaces the current work adds no job to those that are live.
    if not is_busy or on_busy == "fork" or overtakes:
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
            interjects=on_busy == "interject" or None,
            talks=on_busy == "talk" or None,
        )
        with unit.because(record_for(unit, tree, queued, restriction)):
            if queued.interjects:
                questions.close_all(unit, tree, restriction)
        return {"tree_id": tree.id, "node_ids": [], "turn": turn}

    if tree.busy and on_busy == "cancel":
        control.cancel_all(unit, tree, caller.name)
        advancing.advance(unit, tree)
    after = tree.idle_tip if tree.busy and not overtakes else tree.tip
    how = Overtaking() if overtakes else None
    node_ids = turns.begin(unit, tree, turn, caller, target.author, content, file_ids, after, how)
    return {"tree_id": tree.id, "node_ids": [node_ids], "turn": turn}
