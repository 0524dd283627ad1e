"""`tree.import`: making a tree of nodes that have their ids and links already."""

from typing import Annotated, Any, ClassVar

from pydantic import AfterValidator

from tasktrail.commands.engine import chores, declare
from tasktrail.commands.engine.requests import Reply
from tasktrail.commands.engine.slices import Steps, slices
from tasktrail.commands.engine.unit import Unit
from tasktrail.commands.jobs.spawning import NOT_IDENTITY
from tasktrail.commands.trees.appending import require_repeat
from tasktrail.commands.trees.guards import known_tree
from tasktrail.commands.trees.new_nodes import NodeRecorder
from tasktrail.commands.trees.target_tree import NewTree, find_target
from tasktrail.commands.trees.validation import checks_of_nodes, validate_nodes
from tasktrail.domain import limits
from tasktrail.domain.access.callers import Caller
from tasktrail.domain.access.who import ANYONE
from tasktrail.domain.log.chores import Advanced, Begun, Chore
from tasktrail.domain.trees.drafts import Draft, checked_draft, require_at_most
from tasktrail.domain.trees.linking import ImportLinker
from tasktrail.domain.wire.bulk import BulkCommand
from tasktrail.domain.wire.messages import Result


def _drafts(tasks: list[Any]) -> list[Draft]:
    require_at_most(len(tasks), limits.NODES_AT_ONCE, "tasks")
    return [checked_draft(task, ("tasks", number)) for number, task in enumerate(tasks)]


class Import(NewTree, BulkCommand):
    """Make a tree of `tasks`, which keep their ids and links, and execute nothing.

    A draft that has neither an id nor a link follows the one before it.
    """

    bulk_field: ClassVar[str] = "tasks"

    tasks: Annotated[list[Any], AfterValidator(_drafts)]


class Imported(Result):
    tree_id: str
    size: int


@declare.command("tree.import", who=ANYONE, returns=Imported)
def import_tree(unit: Unit, command: Import) -> Reply:
    target = find_target(unit, unit.caller, command, None)
    fingerprint = command.content_fingerprint(without=NOT_IDENTITY) if command.key else None
    if target.tree:
        require_repeat(unit, target, fingerprint)
    elif command.is_large:
        parts = unit.prepared(lambda: _check_in_slices(unit, target.owner, command.tasks))
        tree = target.create_if_new(unit, fingerprint, imports=True)
        begun = Begun(kind="import", for_owner=tree.owner, parts=len(parts))
        chores.begin(unit, tree.stream, begun, parts)
    else:
        linker = ImportLinker(unit.now // 1000)
        linker.link(command.tasks)
        linker.check_links(linker.nodes)
        nodes = list(linker.in_order())
        validate_nodes(unit, target.caller, target.owner, nodes)
        tree = target.create_if_new(unit, fingerprint, imports=True)
        if nodes:
            recorder = NodeRecorder(unit, tree, target.caller)
            recorder.add_history([node for _, node in nodes], linker.tip_path())
    return {"tree_id": target.tree_id, "size": len(command.tasks)}


def _check_in_slices(unit: Unit, owner: str, drafts: list[Draft]) -> Steps[list[chores.Part]]:
    linker = ImportLinker(unit.now // 1000)
    for some in slices(drafts):
        linker.link(some)
        yield ()
    for linked in slices(linker.nodes):
        linker.check_links(linked)
        yield ()
    parts, ordered = [], linker.in_order()
    for numbers in slices(range(len(drafts))):
        nodes = [next(ordered) for _ in numbers]
        tip_path = linker.tip_path() if numbers[-1] + 1 == len(drafts) else []
        parts.append(chores.pack({"nodes": [node for _, node in nodes], "tip_path": tip_path}))
        yield checks_of_nodes(unit, unit.caller, owner, nodes)
    return parts


def import_slice(unit: Unit, chore: Chore) -> Advanced:
    tree = known_tree(unit, chore.subject.removeprefix("tree/"))
    part = chores.next_part(unit, chore)
    # The importer may have left the tree's team since the import took effect.
    caller = Caller(unit.principal, unit.caller.parties | {tree.owner}, unit.caller.roles)
    NodeRecorder(unit, tree, caller).add_history(part["nodes"], part["tip_path"])
    return Advanced()
