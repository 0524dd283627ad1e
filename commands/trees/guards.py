"""Finding the tree and the nodes that a command is about, if its sender may act on them."""

from collections.abc import Iterable
from typing import Any

from tasktrail.commands.engine import chores
from tasktrail.commands.engine.declare import Guard
from tasktrail.commands.engine.slices import Busy
from tasktrail.commands.engine.unit import Unit
from tasktrail.domain.access.callers import Caller
from tasktrail.domain.access.who import Who
from tasktrail.domain.log.events import Body, Event
from tasktrail.domain.log.restrictions import Restriction
from tasktrail.domain.trees import node, tree, views
from tasktrail.domain.trees.node import Node
from tasktrail.domain.trees.tree import Tree
from tasktrail.domain.wire.errors import TasktrailError
from tasktrail.domain.wire.messages import Command, Name


class TreeCommand(Command):
    tree_id: Name


def prefetch_tree(log_id: str, principal: str, message: Any) -> Iterable[str]:
    if message.tree_id:
        return [tree.stream(message.tree_id)]
    return [tree.stream(tree.keyed_id(log_id, principal, message.key))] if message.key else []


def find_tree(unit: Unit, tree_id: str) -> Tree | None:
    return unit.find(tree.stream(tree_id), Tree)


def known_tree(unit: Unit, tree_id: str) -> Tree:
    found = find_tree(unit, tree_id)
    if found is None:
        raise unit.absent(tree.stream(tree_id))
    return found


def readable_tree(unit: Unit, caller: Caller, tree_id: str) -> Tree:
    found = find_tree(unit, tree_id)
    if found is None or not caller.may_read(found.owner, found.restriction):
        raise views.no_such_tree(tree_id)
    return found


def changeable_tree(unit: Unit, caller: Caller, tree_id: str) -> Tree:
    found = readable_tree(unit, caller, tree_id)
    if not caller.may_change(found.owner):
        message = f"only {found.owner} or an admin may change tree {tree_id}"
        raise TasktrailError("forbidden", message)
    for chore in chores.under_way(unit, "import"):
        if chore.subject == found.stream:
            raise Busy(chore.stream)
    return found


TREE_OWNER = Guard(
    description="The tree's owner, or an admin",
    find=lambda unit, message: changeable_tree(unit, unit.caller, message.tree_id),
    prefetch=prefetch_tree,
)
TREE_WRITER = Who(description="The tree's owner or an admin. Anyone may begin a new tree")
TREE_READER = Guard(
    description="Whoever may read the tree",
    find=lambda unit, message: readable_tree(unit, unit.caller, message.tree_id),
    prefetch=prefetch_tree,
)


def find_node(unit: Unit, tree_id: str, node_id: str) -> Node | None:
    return unit.find(node.stream(tree_id, node_id), Node)


def known_node(unit: Unit, tree_id: str, node_id: str) -> Node:
    found = find_node(unit, tree_id, node_id)
    assert found, f"node {node_id} is referred to, but is not in tree {tree_id}"
    return found


def readable_node(unit: Unit, caller: Caller, tree_id: str, node_id: str, field: str) -> Node:
    found = find_node(unit, tree_id, node_id)
    if found is None or not found.is_readable_by(caller):
        raise views.no_such_node(node_id, field)
    return found


def record(unit: Unit, tree: Tree, body: Body, cause: Event | None = None) -> Event:
    """Emit an event in the tree's stream. An event about a call has that call's readers."""
    node_id = body.__dict__.get("node_id")
    return record_for(
        unit, tree, body, (tree.calls[node_id] if node_id else tree).restriction, cause
    )


def record_for(
    unit: Unit, tree: Tree, body: Body, restriction: Restriction | None, cause: Event | None = None
) -> Event:
    return unit.emit(tree.stream, body, tree.owner, tree.tags, cause, restriction)
