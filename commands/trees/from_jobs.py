"""Commands on trees from inside a job. They act for the job's owner, once for each key."""

from tasktrail.commands.engine.requests import Reply
from tasktrail.commands.engine.unit import Unit
from tasktrail.commands.jobs import waits
from tasktrail.commands.jobs.journaling import journaled_command
from tasktrail.commands.jobs.lifecycle import begin_wait, resolve
from tasktrail.commands.jobs.spawning import inherited_tags
from tasktrail.commands.trees import appending, control, messages
from tasktrail.commands.trees.guards import changeable_tree, readable_tree
from tasktrail.commands.trees.target_tree import TargetTree, find_target
from tasktrail.domain.jobs import events as e
from tasktrail.domain.jobs.job import Job
from tasktrail.domain.trees import node, views
from tasktrail.domain.wire.errors import TasktrailError
from tasktrail.domain.wire.messages import Count, Name


class AppendFromJob(appending.Append, waits.KeyedCall):
    """As `tree.append`. A new tree is cancelled with the job."""

    key: Name


class SayFromJob(messages.Say, waits.KeyedCall):
    """As `tree.say`. A new tree is cancelled with the job."""

    key: Name


class CancelTreeFromJob(control.CancelTree, waits.KeyedCall):
    """As `tree.cancel`."""


class WaitForTreeFromJob(waits.OpenWait):
    """Suspend the leased job until the tree has no open call, or until its `turn` has ended."""

    tree_id: Name
    turn: Count | None = None


def turn_subject(tree_id: str, turn: int) -> str:
    return f"{tree_id}/{turn}"


def _target(unit: Unit, job: Job, command: AppendFromJob | SayFromJob) -> TargetTree:
    inherited_tags(job, command.tags or {})  # Refuses too many tags, before any other check.
    return find_target(unit, unit.acting_for(job), command, command.tree_id, job)


@journaled_command("lease.append", returns=appending.Appended)
def append(unit: Unit, command: AppendFromJob, job: Job) -> Reply:
    def act() -> Reply:
        return appending.append_to(unit, _target(unit, job, command), command)

    return waits.once(unit, job, command, act)


@journaled_command("lease.say", returns=messages.Said)
def say(unit: Unit, command: SayFromJob, job: Job) -> Reply:
    def act() -> Reply:
        return messages.say_to(unit, _target(unit, job, command), command)

    return waits.once(unit, job, command, act)


@journaled_command("lease.cancel_tree", returns=control.TreeCancellation)
def cancel(unit: Unit, command: CancelTreeFromJob, job: Job) -> Reply:
    def act() -> Reply:
        caller = unit.acting_for(job)
        tree = changeable_tree(unit, caller, command.tree_id)
        return control.cancel_as(unit, caller, command, tree)

    return waits.once(unit, job, command, act)


@journaled_command("lease.wait_for_tree", returns=waits.WaitAnswer)
def wait(unit: Unit, command: WaitForTreeFromJob, job: Job) -> Reply:
    fingerprint, turn = command.identity(), command.turn
    if waits.is_new(job, command, fingerprint):
        tree = readable_tree(unit, unit.acting_for(job), command.tree_id)
        if turn is not None and not 1 <= turn <= tree.turns:
            raise views.no_such_turn(turn)
        is_open = tree.busy
        if turn:
            is_open = turn in tree.queued_turns or turn in tree.turn_calls
        place = node.called_at(unit.known_job(job.root_id).origin)
        if is_open and place and place[0] == tree.id and place[1] in tree.calls:
            message = f"wait {command.key!r} would make a cycle: the job serves a call of that tree"
            raise TasktrailError("invalid", message, "tree_id", "cycle")
        subject = turn_subject(tree.id, turn) if turn else tree.id
        started = e.WaitStarted(
            kind="tree", key=command.key, fingerprint=fingerprint, subject=subject
        )
        opened = begin_wait(unit, job, started)
        if not is_open:
            resolve(unit, job, opened, "finished", decided_by=None if turn else tree.answer)
    return waits.answer(unit, job, command)
